"""How long the identity provider's groups count, for signals and grants too."""

from datetime import timedelta
from functools import partial

import pytest

from tests.support.payments import task
from tests.support.provider_people import GROUPS, GUID, PAIR, PEOPLE, ZOE, groups, sign_in_through
from tests.support.visitor import words


@pytest.fixture
async def stack(sayso, books, provider):
    oidc = provider.options | {"groups": GROUPS}
    stack = await sayso(books.agent, people=PEOPLE, oidc=oidc, rules=[PAIR])
    provider.redirect_uri = f"{stack.url}/sign-in/oidc/callback"
    return stack


@pytest.fixture
def sign_in(stack, provider):
    return partial(sign_in_through, provider, stack)


async def test_a_member_decides_until_the_provider_or_the_config_drops_them(stack, sign_in):
    request = await stack.pending(await stack.start(task(5)))
    zoe, page = await sign_in(ZOE)
    assert "zoe@example.com" in page
    await sign_in(ZOE | {"sub": "b", "email": "ben@example.com"})
    assert groups(stack, "ben") == ("finance",)
    assert "Vote counted" in words(
        await zoe.submit(await zoe.http.get(f"/requests/{request['id']}"), "approve")
    )
    await stack.signal(request, "approve", by="ben")
    await stack.ended(request["run_id"])

    assert (await stack.get("/v1/me", "zoe@example.com")).status_code == 200
    await sign_in(ZOE | {"groups": ["Everyone"]})
    assert (await zoe.http.get("/")).url.path == "/sign-in"
    assert (await stack.get("/v1/me", "zoe@example.com")).status_code == 401
    await stack.deploy(oidc=stack.config["oidc"] | {"groups": {GUID: "finance"}})
    assert groups(stack, "ben") == ()


async def test_groups_count_for_a_vote_only_while_a_sign_in_would_hold(stack, sign_in, books):
    await stack.deploy(rules=[PAIR | {"quorum": 1}], delegation=True)
    zoe, ben = "zoe@example.com", ZOE | {"sub": "b", "email": "ben@example.com"}
    await sign_in(ZOE), await sign_in(ben)
    first = await stack.pending(await stack.start(task(1)))
    await stack.approve(first, zoe, grant={"scope": "agent"})
    await stack.ended(first["run_id"])

    def thirteen_hours_ago(name):
        def age(known):
            member = next(each for each in known if each.name == name)
            return member.but(renewed_at=member.renewed_at - timedelta(hours=13))

        return age

    for name in (zoe, "ben"):
        await stack.ledger.people.admit(stack.config["oidc"]["issuer"], thirteen_hours_ago(name))
    await stack.worker_runtime.people.fresh()
    request = await stack.pending(run := await stack.start(task(2)))  # The grant did not count.
    for name in (zoe, "ben"):
        refused = await stack.approve(request, name)
        assert refused.status_code == 403 and "/sign-in/oidc" in refused.json()["detail"]
        away = {"to": "ana", "until": request["expires_at"]}
        assert (await stack.send("PUT", "/v1/me/away", name, json=away)).status_code == 403
        await stack.signal(request, "approve", by=name)
        await stack.event(run, "decision.refused", name)
        assert groups(stack, name) == ("finance",)  # So they are still told.
    await sign_in(ZOE)
    await stack.approve(request, zoe)
    await stack.ended(run)
    assert books.paid == [1, 2]
