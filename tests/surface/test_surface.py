"""A program that was written against a release goes on working."""

import re
from pathlib import Path

import pytest

from tests.surface.facts import facts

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
    """What was required may become optional."""
    if taken := re.fullmatch(r"(python \S+ takes \w+)( at \d+|)", fact):
        return f"{taken[1]}=None{taken[2]}" in offered
    name, found, required = fact.partition(" requires (")
    now = [other.removeprefix(name + found) for other in offered if other.startswith(name + found)]
    return bool(found and now) and all(names(each) <= names(required) for each in now)


def names(listed):
    return set(listed.rstrip(")").split(", ")) - {""}


def test_requiring_more_is_a_break():
    assert asks_for_less("f requires (a, b)", {"f requires (a)"})
    assert not asks_for_less("f requires (a)", {"f requires (a, b)"})
    assert not asks_for_less("f requires (a)", set())
    assert asks_for_less("python f takes a at 1", {"python f takes a=None at 1"})
    assert not asks_for_less("python f takes a at 1", {"python f takes a=None at 2"})
