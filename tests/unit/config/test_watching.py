"""Which changes to the file are taken, and how they are put into words."""

from contextlib import suppress

import pytest

from sayso.config import load_config
from sayso.config.reloading import changes
from sayso.config.reloading.config_file import ConfigFile
from sayso.core.errors import ConfigError

GOOD = """\
people:
  ana: {groups: [finance]}
  ben: {}
channels:
  hook: {type: webhook, url: "https://a.invalid/key-123456"}
rules:
  - {name: small, tool: pay, effect: allow}
  - name: large
    tool: pay
    effect: deny
    when: args.amount > 5000
"""


@pytest.fixture
def reload(tmp_path):
    def change(before, after, encoding="utf-8"):
        (path := tmp_path / "sayso.yaml").write_bytes(before.encode(encoding))
        file, present = ConfigFile(path), load_config(path)
        path.unlink() if after is None else path.write_bytes(after.encode(encoding))
        return changes.between(present.outline, file.load(file.read(), present).outline)

    return change


@pytest.mark.parametrize(
    ("after", "complaint"),
    [
        *((nothing, "is empty") for nothing in ["", "# Soon.\n", "{}\n", "\ufeff"]),
        (None, "Cannot read"),
        (GOOD.replace("deny", "dney"), r"sayso.yaml:10: rules\[1\].effect"),
        (GOOD[:-2], "ends in the middle of a line"),
        (GOOD[GOOD.index("rules") :], "has lost its `people`"),
    ],
)
def test_a_bad_empty_or_half_written_file_is_refused(reload, after, complaint):
    with pytest.raises(ConfigError, match=complaint):
        reload(GOOD, after)


def test_with_an_end_mark_no_beginning_of_the_file_is_ever_taken(reload):
    whole = GOOD + "...\n"
    for size in range(len(whole) - 1):
        with pytest.raises(ConfigError):
            reload(whole, whole[:size])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_change_is_summed_up_and_holds_no_secret(reload, encoding, ending):
    after = GOOD.replace("  ben: {}", "  eve:").replace("5000", "50").replace("123456", "abcdef")
    after += "delegation: true"
    found = reload(*(text.replace("\n", ending) for text in (GOOD, after)), encoding)
    assert changes.summary(found) == (
        "people: added eve, removed ben; rules: changed large; channels: changed hook; "
        "settings: changed delegation"
    )
    assert found["rules"]["large"]["after"]["when"] == "args.amount > 50"
    assert "key-" not in str(found)
    assert changes.summary(reload(GOOD, f"# A note.\n{GOOD}")) == "nothing differs"


LONGER = f"""{GOOD}\
  - name: reads
    effect: allow
    tool: look
    when: args.table == "orders"
  # The last.
  - {{name: lists, tool: list, effect: allow}}
"""


@pytest.mark.parametrize("edit", [str, lambda text: text.replace("ben", "bea")])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_cut_at_the_end_of_a_line_is_taken_only_if_it_lost_whole_allow_rules(
    reload, edit, ending
):
    before, taken = LONGER.replace("\n", ending), {}
    lines = edit(before).splitlines(keepends=True)
    for kept in range(4, len(lines)):
        with suppress(ConfigError):
            taken[kept] = list(reload(before, "".join(lines[:kept]))["rules"])
    assert taken == {11: ["reads", "lists"], 15: ["lists"], 16: ["lists"]}


def test_a_removed_last_rule_is_taken_once_it_is_confirmed(reload):
    shorter = GOOD[: GOOD.index("  - name: large")]
    with pytest.raises(ConfigError, match=r"half-written: .* last line of three dots"):
        reload(GOOD, shorter)
    assert changes.summary(reload(GOOD, f"{shorter}...\n")) == "rules: removed large"


def test_a_cut_is_seen_though_more_was_added_above_than_was_lost(reload):
    longer = GOOD.replace("  ben: {}\n", "".join(f"  p{n}: {{}}\n" for n in range(9)))
    for end in ("  - name: large", "name: large"):
        with pytest.raises(ConfigError, match="half-written"):
            reload(GOOD, longer[: longer.index(end)].removesuffix("- "))
    comment = "  # Never drop anything.\n"
    before, after = (
        text.replace("  - name: l", f"{comment}  - name: l") for text in (GOOD, longer)
    )
    with pytest.raises(ConfigError, match="half-written"):
        reload(before, after[: after.index(" anything")])


def test_a_rule_after_the_end_mark_says_where_the_mark_belongs(reload):
    with pytest.raises(ConfigError, match="move them to its last line"):
        reload(GOOD, f"{GOOD}...\n  - {{tool: drop, effect: deny}}\n")


def test_a_last_line_may_be_added_or_changed_to_one_that_is_also_above(reload):
    rule = "  - name: drops\n    tool: drop\n    effect: {}\n"
    assert list(reload(GOOD, GOOD + rule.format("deny"))["rules"]) == ["drops"]
    assert list(reload(GOOD + rule.format("ask"), GOOD + rule.format("deny"))["rules"]) == ["drops"]
    asking = GOOD + rule.format("ask\n    approvers: [ben]")
    for first in ("", "# A note.\n"):
        assert list(reload(first + asking, GOOD + rule.format("deny"))["rules"]) == ["drops"]


def test_moving_the_last_rule_or_removing_another_needs_no_confirming(reload):
    small = "  - {name: small, tool: pay, effect: allow}\n"
    assert reload(f"# A note.\n{GOOD}", GOOD.replace(small, "") + small) == {}
    assert list(reload(GOOD, GOOD.replace(small, ""))["rules"]) == ["small"]


def test_an_operators_signal_confirms_a_cut_only_at_the_end_of_a_line(tmp_path):
    (path := tmp_path / "sayso.yaml").write_text(GOOD)
    file, present = ConfigFile(path), load_config(path)
    file.confirmed = GOOD[: GOOD.index("  - name: large")].encode()
    assert list(file.load(file.confirmed, present).policy.rules) == ["small"]
    file.confirmed = GOOD[:-2].encode()
    with pytest.raises(ConfigError, match="middle of a line"):
        file.load(file.confirmed, present)
