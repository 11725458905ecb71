"""Whoever gets a name next inherits nothing, however its last holder left the config."""

from datetime import UTC, datetime, timedelta

import pytest

from sayso.config import load_config
from sayso.core.errors import ConfigError
from sayso.ledger.db import schema
from sayso.runtime.live.truncated_config import note_whole
from sayso.runtime.runtime import open_runtime
from sayso.runtime.settings import Settings
from tests.support.payments import task
from tests.support.stack import ADDRESSED, PEOPLE, SERVICES

ANA = "people:\n  ana: {email: ana@example.com}\n"
BEN = "  ben: {email: ben@example.com}\n"
RULES = "rules:\n  - {tool: pay, effect: ask}\n"
DENY = "  - {tool: drop, effect: deny}\n"


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path / ".sayso")


@pytest.fixture
def start(tmp_path, settings):
    async def run(text, file="sayso.yaml", tokens_for=()):
        """Start on a config, stop again, and return the names that have a live token."""
        (path := tmp_path / file).write_text(text)
        async with open_runtime(settings, config := load_config(path)) as runtime:
            await note_whole(runtime.ledger, config)
            for name in tokens_for:
                await runtime.ledger.tokens.create(name)
            return [each.name for each in await runtime.ledger.tokens.list() if not each.revoked_at]

    return run


async def test_someone_deleted_while_sayso_was_stopped_leaves_nothing_behind(new_api, books):
    api = await new_api(books.agent, delegation=True)
    ben = await api.sign_in("ben")
    granting = await api.ask(task(1))
    await api.approve(granting, "ben", grant={"scope": "agent"})
    await api.send("PUT", "/v1/me/away", "cy", json={"to": "ben", "until": in_a_week()})
    assert (await api.read("/v1/me", "ben"))["stands_for"] and await api.token("backend")
    await api.ledger.links.create("sign-in", {"name": "ben"}, 600)

    await api.deploy(people={n: e for n, e in PEOPLE.items() if n != "ben"}, services={})
    await api.deploy(people=PEOPLE, services=SERVICES)
    statuses = [(await api.get("/v1/me", name)).status_code for name in ("ben", "backend", "cy")]
    assert statuses == [401, 401, 200]
    assert (await ben.http.get("/")).url.path == "/sign-in"
    assert (await api.read("/v1/grants"))["items"] == api.runtime.roster.deputies == []
    with api.ledger.db.reading() as tx:
        assert tx.execute(schema.links.select()).all() == []


async def test_someone_who_comes_back_with_their_address_has_their_runs_again(new_api, books):
    api = await new_api(books.agent, people=ADDRESSED)
    run = await api.start(task(1), by="dee")
    await api.deploy(people={"ana": ADDRESSED["ana"]})
    await api.deploy(people=ADDRESSED)
    await api.new_token("dee")
    assert (await api.get(f"/v1/runs/{run}/messages", "dee")).status_code == 200


async def test_a_command_with_another_view_of_someone_revokes_nothing_under_a_running_sayso(
    new_api, books, cli, tmp_path
):
    api = await new_api(books.agent, people=ADDRESSED)
    await api.token("ben")
    (tmp_path / "sayso.yaml").write_text(ANA + BEN.replace("example.com", "example.org"))
    refused = await cli("sign-in", "ben", "--data-dir", api.settings.data_dir, status=1)
    assert "The running Sayso has another `email`" in refused.err
    assert (await api.get("/v1/me", "ben")).status_code == 200


def in_a_week():
    return (datetime.now(UTC) + timedelta(days=7)).isoformat()


@pytest.mark.parametrize(
    ("entry", "left"),
    [
        ("  ben: {email: Ben@example.com, slack: UBEN, admin: true}\n", ["ana", "ben"]),
        ("  ben: {email: benedict@example.com}\n", ["ana"]),
        ("services:\n  ben: {}\n", ["ana"]),
    ],
)
async def test_a_name_that_changes_hands_in_one_edit_is_revoked(start, entry, left):
    await start(ANA + BEN + RULES, tokens_for=["ana", "ben"])
    assert await start(ANA + entry + RULES) == left


async def test_a_token_made_for_the_next_holder_before_the_start_is_kept(start, cli, tmp_path):
    await start(ANA + BEN, tokens_for=["ben"])
    (tmp_path / "sayso.yaml").write_text(text := ANA + BEN.replace("ben@", "benedict@"))
    await cli("token", "create", "ben")
    assert "revoked" in (await cli("token", "list")).out.splitlines()[1]
    assert await start(text) == ["ben"]


async def test_another_config_on_the_same_ledger_revokes_only_a_name_that_it_takes_up(start):
    await start(ANA + BEN, tokens_for=["ben"])
    assert await start(ANA, "other.yaml") == await start(ANA + BEN) == ["ben"]
    assert await start(ANA, "other.yaml") == ["ben"]
    assert await start(ANA + BEN, "next-release.yaml") == []


async def test_a_file_that_was_cut_short_starts_nothing_and_revokes_nothing(start):
    await start(whole := ANA + BEN + RULES + DENY, tokens_for=["ben"])
    for cut in ("", ANA, ANA + BEN + RULES, ANA + BEN[:-1]):
        with pytest.raises(ConfigError, match="may be half-written"):
            await start(cut)
    assert await start(whole) == await start(f"{ANA}{BEN}{RULES}...\n") == ["ben"]


async def test_a_cut_in_the_middle_of_a_line_is_seen_at_the_start_below_an_edit(start):
    await start(ANA + RULES + DENY)
    with pytest.raises(ConfigError, match="may be half-written"):
        await start(ANA + "  cy:\n" + RULES[:-1])


async def test_a_config_that_has_gone_is_not_replaced_by_the_defaults(
    start, settings, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    await start(ANA + RULES + DENY)
    (tmp_path / "sayso.yaml").unlink()
    with pytest.raises(ConfigError, match="is gone, so its rules would not apply"):
        async with open_runtime(settings, load_config()):
            pass
    assert await start("...\n") == []


async def test_a_rollback_is_not_taken_for_a_cut(start):
    await start(ANA + RULES, tokens_for=["ana"])
    assert await start(ANA + RULES + DENY) == await start(ANA + RULES) == ["ana"]
