"""Measuring and revealing what was masked by a guess, through the API and the inbox."""

from typing import Annotated

import pytest
import sqlalchemy as sa
from pydantic import Field, SecretStr

from sayso import tool
from sayso.agents.scripted import call
from sayso.ledger.audit.export import Audit
from sayso.ledger.db import schema
from tests.support.visitor import words

TOKEN, WORD, PIN = "rm -rf\u202e /", "hunter22", "Zq9-declared"
DEPLOY = call("deploy", command=f"ship --password={WORD} now", token=TOKEN, pin=PIN, api_key=PIN)
GUESSES = [{"path": "command", "index": 0, "length": 8}, {"path": "token", "index": 1, "length": 9}]
ASK = {"tool": "*", "effect": "ask", "approvers": ["ben", "cy"], "quorum": 2}


@tool
async def deploy(command: str, token: str, pin: SecretStr, api_key: str) -> str:
    return "Deployed."


@tool(read_only=True, secret=["pin"])
async def unlock(pin: str) -> str:
    return "Open."


@tool
async def log_in(
    token: str,
    cookie: str = "crumb",
    password: Annotated[str, Field(json_schema_extra={"writeOnly": True})] = "",
) -> str:
    return "In."


@pytest.fixture
def asking(new_api, shop):
    async def asking(*turns, **config):
        agent = shop.agent(*turns or [DEPLOY], tools=[deploy, unlock, log_in])
        api = await new_api(agent, rules=[ASK | {"tool": ["deploy", "log_in"]}], **config)
        return api, await api.ask(by="dee")

    return asking


def reveal(api, request, by, **body):
    return api.post(f"/v1/requests/{request['id']}/reveal", by, **body)


async def revealed(api, request):
    events = await api.events(request["run_id"], "request.revealed")
    return [event["summary"] for event in events]


def count(api, table):
    with api.ledger.db.reading() as tx:
        return tx.execute(sa.select(sa.func.count()).select_from(table)).scalar()


async def test_a_reveal_is_recorded_without_its_values_and_is_no_vote(asking, database_url):
    api, request = await asking(database_url=database_url)
    assert request["guesses"] == GUESSES
    assert (await api.read("/v1/requests"))["items"][0]["guesses"] is None
    outgoing = count(api, schema.outbox)
    for _ in range(2):
        response = await reveal(api, request, "ben")
        assert [each["text"] for each in response.json()["values"]] == [WORD, TOKEN]
        assert response.headers["cache-control"] == "no-store"
    assert await revealed(api, request) == ["ben revealed what was masked in command and token"] * 2
    after = await api.request(request)
    assert [(each["by"], each["paths"]) for each in after["reveals"]] == [
        ("ben", ["command", "token"])
    ]
    assert (after["decisions"], after["rules"]) == ([], request["rules"])
    assert count(api, schema.outbox) == outgoing
    (record,) = [each async for each in Audit(api.ledger.db).records(person="ben")]
    assert [each.by for each in record.reveals] == ["ben"]
    assert WORD not in f"{after} {record} {await api.events(request['run_id'])}"


async def test_only_someone_who_may_vote_on_the_present_revision_can_reveal(asking):
    api, request = await asking()
    for outsider in ("ana", "dee", *api.config["services"]):
        assert (await reveal(api, request, outsider)).status_code == 403
    typed = request["arguments"] | {"token": "typed-by-cy"}
    assert (await api.edit(request, "cy", typed))["guesses"] == GUESSES[:1]
    assert (await reveal(api, request, "ben", revision=1)).json()["code"] == "stale"
    assert await revealed(api, request) == []
    (value,) = (await reveal(api, request, "ben", revision=2)).json()["values"]
    assert value["text"] == WORD
    await api.reject(request, "cy")
    assert (await reveal(api, request, "ben")).json()["code"] == "settled"


async def test_what_an_earlier_call_or_the_schema_declared_stays_masked(asking):
    api, request = await asking(call("unlock", pin=PIN), call("log_in", token=PIN, password=WORD))
    assert [each["path"] for each in request["guesses"]] == ["cookie"]
    (value,) = (await reveal(api, request, "ben")).json()["values"]
    assert value["text"] == "crumb"


@pytest.mark.parametrize("path", ["/requests/{id}", "/review?id={id}"])
async def test_a_page_labels_each_guess_and_offers_a_reveal_only_to_a_voter(asking, path):
    api, request = await asking()
    for name, is_offered in ("ben", True), ("ana", False):
        page = await (await api.sign_in(name)).http.get(path.format(**request))
        assert "--password=********guess, 8 characters now" in words(page)
        assert words(page).count("guess, ") == 2
        assert ('name="reveal"' in page.text) == is_offered


async def test_the_inbox_shows_the_values_once_and_only_to_the_sign_in_that_asked(asking):
    api, request = await asking()
    ben, cy, path = await api.sign_in("ben"), await api.sign_in("cy"), f"/requests/{request['id']}"
    page = await ben.http.get(f"{path}?status=pending")
    csrf = page.text.partition('name="csrf" value="')[2].partition('"')[0]
    data = {"csrf": csrf, "reveal": "1"}
    sent = await ben.http.post(f"{path}/reveal?status=pending", data=data, follow_redirects=False)
    url = sent.headers["location"]
    assert WORD not in (await cy.http.get(url)).text
    shown = await ben.http.get(url)
    assert WORD in words(shown)
    assert '"rm -rf\\u202e /"' in words(shown)
    assert PIN not in shown.text
    assert f'href="{path}?status=pending"' in shown.text
    assert "shown only once" in words(await ben.http.get(url))
    assert words(await cy.http.get(path)).count("ben revealed what was masked in command") == 1

    await api.reject(request, "cy")
    late = await ben.http.post(f"{path}/reveal", data=data)
    assert (late.status_code, WORD in late.text) == (409, False)
