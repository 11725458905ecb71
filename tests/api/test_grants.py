"""Giving a grant, and which later calls it covers."""

from datetime import datetime, timedelta

import pytest

from sayso.agents.scripted import call
from tests.support.stack import PEOPLE

MEDIUM = {"name": "medium", "tool": "refund", "effect": "ask", "approvers": ["finance"]}
LARGE = {**MEDIUM, "name": "large", "when": "args.amount > 1000", "approvers": ["directors"]}


def refund(amount):
    return call("refund", order_id="A1", amount=amount)


@pytest.fixture
def granted(new_api, shop):
    async def granted(grant, rules=(MEDIUM,)):
        """An API whose runs refund the amount in their input, after ben has given a grant."""
        api = await new_api(shop.agent(lambda seen: refund(seen.input)), rules=list(rules))
        response = await api.approve(await api.ask("1"), "ben", grant={"scope": "agent", **grant})
        assert response.status_code == 200, response.text
        return api

    return granted


async def asks(api, amount, **start):
    """Whether a new run has to wait for a person. If not, a grant must have approved its call."""
    run = await api.start(str(amount), **start)
    (request,) = (await api.read("/v1/requests", run_id=run))["items"]
    outcome = request["status"], [vote["role"] for vote in request["decisions"]]
    assert outcome in [("pending", []), ("approved", ["grant"])]
    return request["status"] == "pending"


async def test_a_grant_keeps_to_its_condition_and_its_uses(granted):
    api = await granted({"when": "args.amount < 10", "uses": 1})
    assert [await asks(api, amount) for amount in (10, 9, 8)] == [True, False, True]
    (grant,) = (await api.read("/v1/grants", "ben"))["items"]
    assert (grant["used"], grant["status"]) == (1, "spent")


async def test_a_grant_for_the_agent_lasts_a_day(granted):
    api = await granted({})
    await api.skip(hours=23)
    assert not await asks(api, 2)
    await api.skip(hours=2)
    assert await asks(api, 3)


async def test_a_grant_is_given_once_and_lasts_from_the_approval(new_api, shop):
    api = await new_api(shop.agent(refund(5000)), rules=[MEDIUM, LARGE])
    request = await api.ask()
    assert (await api.approve(request, "ben", grant={"for": "1h"})).status_code == 200
    again = await api.approve(request, "ben", grant={"for": "2h"})
    assert (again.status_code, "already given" in again.text) == (422, True)
    approved = (await api.approve(request, "dee")).json()
    (grant,) = (await api.read("/v1/grants"))["items"]
    ends, began = map(datetime.fromisoformat, (grant["expires_at"], approved["settled_at"]))
    assert ends - began == timedelta(hours=1)


async def test_a_grant_respects_self_approval(granted):
    api = await granted({}, rules=[{**MEDIUM, "self_approval": False}])
    assert [await asks(api, 2, by=name) for name in ("ben", "cy")] == [True, False]


async def test_a_grant_lapses_with_its_rule_or_its_givers_place(granted):
    api = await granted({})
    for change in ({"rules": [{**MEDIUM, "timeout": "2h"}]}, {"people": {**PEOPLE, "ben": {}}}):
        await api.deploy(**{"rules": [MEDIUM], **change})
        assert await asks(api, 2)
        assert (await api.read("/v1/grants"))["items"][0]["status"] == "lapsed"


async def test_only_its_giver_or_an_admin_revokes_a_grant(granted):
    api = await granted({})
    assert (await api.read("/v1/grants", "cy"))["items"] == []
    path = f"/v1/grants/{(await api.read('/v1/grants'))['items'][0]['id']}"
    assert (await api.send("DELETE", path, "cy")).status_code == 403
    assert (await api.send("DELETE", path, "ben")).json()["status"] == "revoked"
    assert await asks(api, 2)


async def test_a_grant_that_could_not_work_is_refused(new_api, shop):
    api = await new_api(shop.agent(refund(1)), rules=[{**MEDIUM, "quorum": 2}])
    request = await api.ask()
    for grant in ({}, {"uses": 0}, {"for": "soon"}, {"scope": "all"}):
        assert (await api.approve(request, "ben", grant=grant)).status_code == 422
    await api.deploy(rules=[MEDIUM])
    request = await api.ask()
    response = await api.approve(request, "ben", grant={"when": "args.amount <"})
    assert (response.status_code, response.json()["detail"][:10]) == (422, "grant.when")


async def test_a_bound_with_a_misspelt_argument_is_refused(new_api, shop):
    api = await new_api(shop.agent(refund(1)))
    request = await api.ask()
    response = await api.approve(request, grant={"when": "args.ammount < 600"})
    assert (response.status_code, "'amount'?" in response.text) == (422, True)
    assert (await api.request(request))["status"] == "pending"
