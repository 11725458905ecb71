"""Edits that keep masked values."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.core.errors import Invalid
from sayso.core.masking.masks import MASK, mask
from sayso.core.masking.unmasking import unmask

REAL = {"pin": 1234, "hosts": [{"token": "aaaa"}, {"token": "bbbb"}], "note": f"{MASK} banner"}
SHOWN = mask(REAL, ["pin"])[0]
LINK = "https://shop.example/reset?token=t0ps3cret"
BODY = f"Helo Lena,\n\nopen {LINK} today. Thanks"
HOOKS = [{"url": f"https://{n}.example/in", "token": n * 6, "tries": 1} for n in "abc"]


def edited(real, change, secret=()):
    """Change the masked arguments as a reviewer would, and return what the tool would get."""
    shown = mask(real, secret)[0]
    return unmask({**shown, **change(shown)}, shown, real)


def replacing(key, old, new):
    return lambda shown: {key: shown[key].replace(old, new)}


def test_a_masked_value_sent_back_unchanged_keeps_the_real_one():
    assert unmask(SHOWN, SHOWN, REAL) == REAL
    edit = {"pin": 9, "note": f"{MASK} title"}
    assert unmask({**SHOWN, **edit}, SHOWN, REAL) == {**REAL, **edit}


@pytest.mark.parametrize("edit", [{"other": MASK}, {"pin": f"{MASK}5"}, {"pin": f"a {MASK}"}])
def test_a_masked_value_that_was_moved_or_changed_is_refused(edit):
    with pytest.raises(Invalid, match="changed or moved"):
        unmask({**SHOWN, **edit}, SHOWN, REAL)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Helo", "Hello"),
        ("Thanks", "Thanks, and sorry! We owe you $12.50 (it's on its way).\nThe shop"),
        (" today.", ""),
        ("Lena", "Łucja 様"),
        ("Thanks", "By 12/25, 5 p.m. and/or later (e.g. in $USD)\n-Sam"),
    ],
)
def test_the_words_around_a_link_can_be_mended(old, new):
    real = {"to": "lena@example.com", "body": BODY}
    assert edited(real, replacing("body", old, new)) == {**real, "body": BODY.replace(old, new)}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("shop.example", "evil.example"),
        ("shop.example", "shop.example.evil.example"),
        ("/reset", "/other"),
        ("open ", "open https://evil.example/?next="),
        (MASK, f"{MASK}&cc=evil"),
        ("open ", 'open <img src="//evil.example/?'),
        ("open ", "open evil.example "),
        ("open ", "open 10.0.0.7 "),
        ("open ", "curl "),
        ("Thanks", f"https://shop.example/reset?token={MASK}"),
    ],
)
def test_a_link_that_holds_a_secret_cannot_be_steered_or_copied(old, new):
    with pytest.raises(Invalid, match=r"^body: "):
        edited({"body": BODY}, replacing("body", old, new))


@pytest.mark.parametrize(
    "real",
    [
        {"text": "mysql -h prod --password=hunter2222 shop"},
        {"command": f"fetch {LINK} prod"},
    ],
)
def test_a_command_that_holds_a_secret_cannot_be_changed(real):
    (key,) = real
    with pytest.raises(Invalid, match="any change to a command"):
        edited(real, replacing(key, "prod", "mine"))


def test_a_secret_cannot_be_uncovered_by_changing_what_gave_it_away():
    real = {"note": "Sign in with the password: hunter2222 please"}
    assert edited(real, replacing("note", "please", "soon"))["note"].endswith("hunter2222 soon")
    with pytest.raises(Invalid, match="would be shown"):
        edited(real, replacing("note", "password:", "word:"))


@pytest.mark.parametrize(
    ("real", "change"),
    [
        (
            {"url": "https://a.example/x", "headers": {"Authorization": "abcd"}},
            {"url": "https://b/x"},
        ),
        ({"host": "db", "password": "abcd"}, {"host": "mine"}),
        ({"smtpServer": "a", "password": "abcd"}, {"smtpServer": "mine"}),
        ({"where": "10.0.0.1", "password": "abcd"}, {"where": "10.0.0.2"}),
        ({"to_address": "lena", "message": {"body": BODY}}, {"to_address": "me"}),
        ({"customer_id": 1, "paragraphs": [LINK]}, {"customer_id": 2}),
        ({"who": "lena@example.com", "body": BODY}, {"who": "me@example.com"}),
        ({"command": "deploy", "env": {"API_TOKEN": "abcd"}}, {"command": "printenv"}),
        ({"password": "abcd", "options": {}}, {"options": {"proxy": "mine:80"}}),
        ({"to": ["lena@example.com"], "body": BODY}, {"to": ["lena@example.com", "me@x.example"]}),
        (
            {"urls": ["https://a", "https://b"], "api_keys": ["aaaa", "bbbb"]},
            {"urls": ["https://b"]},
        ),
    ],
)
def test_a_kept_secret_cannot_be_given_another_destination(real, change):
    with pytest.raises(Invalid, match="new destination"):
        edited(real, lambda shown: change)


@pytest.mark.parametrize(
    ("real", "change"),
    [
        ({"url": "https://a.example/x", "api_key": "abcd"}, {"url": "https://a.example/y?n=2"}),
        ({"to": "lena@example.com", "api_key": "abcd"}, {"to": "jon@example.com"}),
        (
            {"subject": "Hi", "send_email": False, "body": BODY},
            {"subject": "Yo", "send_email": True},
        ),
        ({"sql": "select 1", "password": "abcd"}, {"sql": "select 2"}),
        ({"host": "db", "password": "abcd"}, {"host": "other", "password": "its-own"}),
    ],
)
def test_what_does_not_steer_a_secret_can_be_changed(real, change):
    assert edited(real, lambda shown: change) == real | change


@given(st.lists(st.integers(0, 2), unique=True), st.booleans())
def test_items_keep_their_own_secrets_when_removed_moved_or_added_to(kept, add):
    added = [{"url": "https://new.example", "token": "its-own"}] * add
    got = edited({"hooks": HOOKS}, lambda s: {"hooks": [s["hooks"][n] for n in kept] + added})
    assert got == {"hooks": [HOOKS[n] for n in kept] + added}


ITEMS = st.fixed_dictionaries(
    {
        "url": st.sampled_from([f"https://{n}.example/in" for n in "abcx"]),
        "token": st.just(MASK),
        "tries": st.integers(1, 2),
    }
)


@given(st.lists(ITEMS, max_size=4))
def test_no_edit_of_a_list_pairs_a_secret_with_another_address(items):
    try:
        got = edited({"hooks": HOOKS}, lambda shown: {"hooks": items})
    except Invalid:
        return
    pairs = [(hook["url"], hook["token"]) for hook in got["hooks"]]
    assert set(pairs) <= {(hook["url"], hook["token"]) for hook in HOOKS}


def test_one_of_several_items_that_look_alike_cannot_be_removed():
    with pytest.raises(Invalid, match="look alike"):
        unmask({**SHOWN, "hosts": [{"token": MASK}]}, SHOWN, REAL)


def test_markup_and_signs_that_were_there_do_not_stop_a_typo_being_mended():
    real = {"html": f'<p>Helo</p> <a href="{LINK}">Reset</a> Shop | Support, `git` help'}
    got = edited(real, replacing("html", "Helo", "Hello"))
    assert got["html"] == real["html"].replace("Helo", "Hello")


def test_several_items_can_be_changed_and_one_removed_at_once():
    users = [{"name": n, "team": n * 2, "role": "user", "password": n * 6} for n in "abc"]
    got = edited({"users": users}, lambda s: {"users": [u | {"role": "x"} for u in s["users"][1:]]})
    assert got == {"users": [user | {"role": "x"} for user in users[1:]]}
