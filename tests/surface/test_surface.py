"""A program that was written against a release goes on working."""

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
    assert sorted(promised - offered) == []
