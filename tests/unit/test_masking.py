import pytest

from sayso.core.errors import Invalid
from sayso.core.masking import MASK, mask, scrub, unmask
from sayso.core.text import visible


@pytest.mark.parametrize(
    "key", ["password", "DB_PASSWORD", "apiKey", "x-api-key", "access_token", "Authorization"]
)
def test_a_credential_is_known_by_its_key_at_any_depth(key):
    assert mask({"a": [{key: "s3cret"}]}) == ({"a": [{key: MASK}]}, ["s3cret"])


@pytest.mark.parametrize("key", ["max_tokens", "token_count", "key", "secretary", "passenger"])
def test_other_keys_are_left_alone(key):
    assert mask({key: "plain"}) == ({key: "plain"}, [])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Bearer abc", f"Bearer {MASK}"),
        ("curl -H 'Authorization: Bearer abc' x", f"curl -H 'Authorization: Bearer {MASK}' x"),
        ("use bearer eyJh.eyJz.sig; rm -rf /", f"use bearer {MASK}; rm -rf /"),
        ("postgresql://app:p@ss@db/shop", f"postgresql://app:{MASK}@db/shop"),
        ("redis://:pw@cache", f"redis://:{MASK}@cache"),
        ("https://x.example/?api_key=k123&page=2", f"https://x.example/?api_key={MASK}&page=2"),
        ("the bearer of this cheque", "the bearer of this cheque"),
        ("https://x.example:8443/a@b", "https://x.example:8443/a@b"),
    ],
)
def test_a_credential_in_text_is_masked_and_the_rest_stays(text, shown):
    assert mask({"text": text})[0] == {"text": shown}


@pytest.mark.parametrize(
    "command", ["$(reboot)", "`reboot`", "a;reboot;b", "a&&reboot&&b", "a|reboot|b"]
)
def test_masking_cannot_be_used_to_hide_a_command(command):
    assert "reboot" in mask({"script": f"echo x://u:{command}@h; Bearer {command}"})[0]["script"]


def test_an_echo_of_a_secret_is_scrubbed():
    assert scrub("tried hunter22 twice", ["hunter22"]) == f"tried {MASK} twice"


REAL = {"pin": 1234, "hosts": [{"token": "aaaa"}, {"token": "bbbb"}], "note": f"{MASK} banner"}
SHOWN = mask(REAL, ["pin"])[0]


def test_a_masked_value_sent_back_unchanged_keeps_the_real_one():
    assert unmask(SHOWN, SHOWN, REAL) == REAL
    edit = {"pin": 9, "note": f"{MASK} title"}
    assert unmask({**SHOWN, **edit}, SHOWN, REAL) == {**REAL, **edit}


@pytest.mark.parametrize(
    "edit", [{"hosts": [{"token": MASK}]}, {"other": MASK}, {"pin": f"{MASK}5"}]
)
def test_a_masked_value_that_was_moved_or_changed_is_refused(edit):
    with pytest.raises(Invalid, match="changed or moved"):
        unmask({**SHOWN, **edit}, SHOWN, REAL)


def test_control_characters_are_spelled_out():
    assert visible("a\x1b[2J\u202eb\r\n\té") == "a\\x1b[2J\\u202eb\\r\n\té"
