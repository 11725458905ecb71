"""A file that is refused still takes away the rights that it takes away, and grants none."""

import pytest

from sayso.config import load_config
from sayso.config.reloading.config_file import ConfigFile, RefusedFile
from sayso.config.reloading.narrowing import narrowed

BEN = "  ben: {groups: [finance, support], email: ben@example.com, slack: UBEN, admin: true}\n"
CY = "  cy: {groups: [finance]}\n"
PEOPLE = f"people:\n  ana: {{groups: [support]}}\n{BEN}{CY}"
SERVICES = "services:\n  shop: {agents: [clerk, 'help*']}\n"
REST = """\
channels:
  desk: {type: webhook, url: "https://a.invalid", can_decide: true}
rules:
  - {name: pay, tool: pay, effect: ask, approvers: [ben]}
  - {name: drop, tool: drop, effect: deny}
"""
GOOD = PEOPLE + SERVICES + REST
MISTAKES = [b"effect: aks", b"effect: [ask", b"effect: ! ask", b"effect: ${UNSET}", b"effect: \xe4"]


@pytest.fixture
def refuse(tmp_path):
    def change(after, before=GOOD):
        """Return who can act while `after` is refused, and who has left for good."""
        (path := tmp_path / "sayso.yaml").write_text(before)
        file, good = ConfigFile(path), load_config(path)
        with pytest.raises(RefusedFile) as refused:
            file.load(after if isinstance(after, bytes) else after.encode(), good)
        config = narrowed(good, refused.value.salvaged.sections)
        assert config.policy is good.policy
        return config.roster, refused.value.salvaged.leavers

    return change


def broken(text, mistake=MISTAKES[0]):
    return text.encode().replace(b"effect: ask", mistake)


def names(roster):
    return [*roster.people, *roster.services, *roster.channels]


@pytest.mark.parametrize("mistake", [b"effect: ask", *MISTAKES])
def test_whoever_is_deleted_is_out_whatever_is_wrong_with_the_rules(refuse, mistake):
    after = GOOD.replace(BEN, "  eve: {admin: true}\n").replace(SERVICES, "")
    roster, leavers = refuse(broken(after, mistake))
    assert (names(roster), leavers) == (["ana", "cy", "desk"], {"ben", "shop"})


@pytest.mark.parametrize("slip", ["rules", " rules:", "# rules:"])
def test_whoever_is_deleted_is_out_though_the_slip_is_in_the_next_sections_first_line(refuse, slip):
    before = PEOPLE + REST[REST.index("rules:") :]
    roster, _ = refuse(before.replace(BEN, "").replace("rules:", slip), before)
    assert names(roster) == ["ana", "cy"] and roster.people["cy"].groups == ("finance",)


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        ("finance, support", "support, directors", {"groups": ("support",)}),
        (", admin: true", "", {"admin": False}),
        ("ben@", "benjamin@", {"email": None}),
        ("UBEN", "UOTHER", {"slack": None}),
    ],
)
def test_a_person_keeps_only_what_both_files_give(refuse, old, new, left):
    whole = refuse(broken(GOOD))[0].people["ben"]
    roster, leavers = refuse(broken(GOOD.replace(old, new)))
    assert (roster.people["ben"], leavers) == (whole.but(**left), set())


def test_a_name_that_is_given_to_someone_else_is_out(refuse):
    after = GOOD.replace("ben@", "other@").replace("UBEN", "UOTHER")
    assert "ben" not in refuse(broken(after))[0].people


def test_a_service_and_a_channel_keep_only_what_both_files_give(refuse):
    after = GOOD.replace("clerk, 'help*'", "helper, boss").replace(", can_decide: true", "")
    roster, _ = refuse(broken(after))
    assert (roster.services["shop"].agents, roster.channels) == (("helper",), [])


def test_a_group_that_is_no_longer_mapped_is_lost(refuse):
    oidc = "oidc: {issuer: 'https://id.example', client_id: c, client_secret: s, groups: %s}\n"
    rules = "rules: [{tool: pay, effect: ask, approvers: [payers]}]\n"
    roster, _ = refuse(oidc % "{A: staff}" + rules, oidc % "{A: [staff, payers]}" + rules)
    assert roster.mapped == {"A": ("staff",)}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("  cy:", "cy:"),
        ("people:", "peple:"),
        ("services:", "servces:"),
        ("people:", "people:\n  eve: {}\npeople:"),
        ("[support]}", "[support}"),
    ],
)
def test_a_slip_that_deletes_nobody_locks_nobody_out(refuse, old, new):
    roster, leavers = refuse(GOOD.replace(old, new))
    assert (names(roster), leavers) == (["ana", "ben", "cy", "shop", "desk"], set())


def test_a_name_that_a_slip_only_hides_is_not_revoked_for_good(refuse):
    assert refuse(GOOD.replace("services:", "  services:"))[1] == set()


def test_no_beginning_of_the_file_locks_anybody_out(refuse):
    for size in range(0, len(GOOD) - 2, 3):
        roster, leavers = refuse(GOOD[:size])
        assert (names(roster), leavers) == (["ana", "ben", "cy", "shop", "desk"], set()), size


def test_the_last_entry_of_the_file_is_out_but_may_only_have_been_cut_off(refuse):
    roster, leavers = refuse((REST + PEOPLE).replace(CY, ""), REST + PEOPLE)
    assert (list(roster.people), leavers) == (["ana", "ben"], set())
