"""A program that was written from a release's docs and examples goes on working."""

import re
from pathlib import Path

import pytest

from tests.surface.facts import facts
from tests.surface.manual import Manual

RELEASES = sorted(Path(__file__).with_name("released").glob("*.txt"))


@pytest.fixture(scope="module")
def offered():
    return set(facts())


@pytest.mark.parametrize("area", ["python", "command", "http", "temporal", "config"])
def test_all_that_a_release_offered_is_still_offered(offered, area):
    lines = {line for release in RELEASES for line in release.read_text().splitlines()}
    promised = {line for line in lines if line.startswith(area)}
    assert promised
    assert sorted(fact for fact in promised - offered if not asks_for_less(fact, offered)) == []


def asks_for_less(fact, offered):
    """What was required may become optional, and what might answer 202 may always be done.

    A reply that had no type may get one.
    """
    if route := re.match(r"(http \w+ \S+) (answers )?202\b", fact):
        return f"{route[1]} answers 200" in offered
    if reply := re.fullmatch(r"(http \w+ \S+ 200 may be )anything", fact):
        return any(other.startswith(reply[1]) for other in offered)
    if taken := re.fullmatch(r"(python \S+ takes \w+)( at \d+|)", fact):
        return f"{taken[1]}=None{taken[2]}" in offered
    name, found, required = fact.partition(" requires (")
    now = [other.removeprefix(name + found) for other in offered if other.startswith(name + found)]
    return bool(found and now) and all(names(each) <= names(required) for each in now)


def names(listed):
    return set(listed.rstrip(")").split(", ")) - {""}


@pytest.mark.parametrize(
    ("shown", "hidden"),
    [
        ("python sayso.Client.approve", "python sayso.Client.close"),
        ("python sayso.Client.approve takes comment=None", "python sayso.Client.approve takes via"),
        ("command sayso run requires (agent)", "command sayso show requires (id)"),
        ("command sayso run takes --detach, by default False", "command sayso run takes --id,"),
        ("http GET /v1/runs/{id} query wait may be number", "http GET /runs/{id}"),
        ("http model Run.comment may be string", "http model Run.close may be string"),
        ("temporal workflow sayso.run signal approve", "temporal workflow sayso.run signal close"),
        ("config rules.tool", "config rules.close"),
    ],
)
def test_only_what_the_manual_shows_as_code_is_promised(tmp_path, shown, hidden):
    (tmp_path / "README.md").write_text(
        "Call `Client.approve(comment=)`, and close it. `sayso run --detach` starts `sayso.run`.\n"
        "Read `GET /v1/runs/a1?wait=60`.\n```yaml\nrules: [{tool: pay}]  # close\n```\n"
    )
    assert Manual(tmp_path).shows(shown)
    assert not Manual(tmp_path).shows(hidden)


def test_requiring_more_is_a_break():
    assert asks_for_less("f requires (a, b)", {"f requires (a)"})
    assert not asks_for_less("f requires (a)", {"f requires (a, b)"})
    assert not asks_for_less("f requires (a)", set())
    assert asks_for_less("python f takes a at 1", {"python f takes a=None at 1"})
    assert not asks_for_less("python f takes a at 1", {"python f takes a=None at 2"})
