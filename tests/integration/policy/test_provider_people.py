"""People and groups from the identity provider, in the shapes that real ones send."""

from datetime import timedelta

import pytest

from tests.support.oidc_server import OidcServer
from tests.support.payments import task
from tests.support.visitor import Visitor, words

GUID = "0b1f6c5e-8f1d-4a57-9a41-6f3c2d7e9b10"
GROUPS = {"Finance": "finance", GUID: ["finance", "payers"], "Board": "board"}
PEOPLE = {"ana": {"admin": True, "email": "ana@example.com"}, "ben": {"email": "ben@example.com"}}
ZOE = {"sub": "z", "email": "Zoe@example.com", "email_verified": True, "groups": ["Finance"]}
PAIR = {
    "tool": "pay",
    "effect": "ask",
    "approvers": ["finance"],
    "quorum": 2,
    "self_approval": False,
}


@pytest.fixture
async def provider():
    async with OidcServer() as server:
        yield server


@pytest.fixture
async def stack(sayso, books, provider):
    oidc = provider.options | {"groups": GROUPS}
    stack = await sayso(books.agent, people=PEOPLE, oidc=oidc, rules=[PAIR])
    provider.redirect_uri = f"{stack.url}/sign-in/oidc/callback"
    return stack


@pytest.fixture
def sign_in(stack, provider):
    async def through(claims, **userinfo):
        """Returns the visitor, and the words of the page that they end on."""
        provider.claims, provider.userinfo, visitor = claims, userinfo, Visitor(stack)
        consent = await visitor.http.get("/sign-in/oidc")
        return visitor, words(await visitor.http.post(consent.url))

    return through


def groups(stack, name):
    return (person := stack.runtime.roster.people.get(name)) and person.groups


async def test_each_providers_shape_gives_the_right_groups_or_a_cause(stack, provider, sign_in):
    entra = {
        "sub": "e",
        "email": "e@example.com",
        "xms_edov": True,
        "tid": "t",
        "groups": [GUID, "x"],
    }
    await sign_in(entra)
    assert groups(stack, "e@example.com") == ("finance", "payers")
    overage = {**entra, "groups": None, "_claim_names": {"groups": "src1"}}
    assert "in too many groups" in (await sign_in(overage))[1]
    assert groups(stack, "e@example.com") is None

    google = {"sub": "g", "email": "g@example.com", "email_verified": True, "hd": "example.com"}
    assert "sent no claim groups" in (await sign_in(google))[1].replace("`", "")
    assert "Sign out" in (await sign_in(google | {"email": "ben@example.com"}))[1]
    assert groups(stack, "ben") == ()

    for claim, cause in [
        *(
            (odd, "not a list of names")
            for odd in ["Finance", {"Finance": 1}, ["Finance", 1], True]
        ),
        *((none, "in no group") for none in [[], ["finance"], ["Finance "], ["Everyone"]]),
    ]:
        assert cause in (await sign_in(ZOE | {"groups": claim}))[1]
    assert "has not verified" in (await sign_in(ZOE | {"email_verified": False}))[1]
    assert "cannot serve as a name" in (await sign_in(ZOE | {"email": "ana"}))[1]
    assert list(stack.runtime.roster.people) == ["ana", "ben"]

    # Okta wants the scope, and may leave the groups out of the ID token.
    provider.scopes.append("groups")
    await stack.deploy()
    thin = {"sub": "o", "email": "o@example.com", "email_verified": True}
    await sign_in(thin, groups=["Everyone", "Board"])
    assert groups(stack, "o@example.com") == ("board",)


async def test_an_account_that_is_forgotten_and_signs_in_again_is_still_one_voter(stack, sign_in):
    request = await stack.pending(await stack.start(task(5)))
    await sign_in(ZOE | {"email": "ben@example.com"})
    await stack.approve(request, "ben")
    await stack.ledger.people.forget("ben")
    await sign_in(ZOE)
    voted = (await stack.approve(request, "zoe@example.com")).json()
    assert (voted["status"], voted["rules"][0]["votes"]) == ("pending", ["ben"])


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


async def test_nobody_takes_over_a_name(stack, sign_in):
    await sign_in(ZOE)
    assert "Another account has signed in as zoe@" in (await sign_in(ZOE | {"sub": "new"}))[1]
    assert "has signed in as zoe@" in (await sign_in(ZOE | {"email": "ana@example.com"}))[1]
    assert "zoe@example.com" in (await sign_in(ZOE | {"email": "zoe.new@example.com"}))[1]
    for email in ("zoe@example.com", "zoe.new@example.com"):
        assert "Another account" in (await sign_in(ZOE | {"sub": "new", "email": email}))[1]
    await sign_in(ZOE | {"sub": "b", "email": "ben@example.com"})
    for email in ("ana@example.com", "other@example.com"):
        assert "has signed in as ben" in (await sign_in(ZOE | {"sub": "b", "email": email}))[1]
    await stack.ledger.people.forget("zoe@example.com")
    assert "Sign out" in (await sign_in(ZOE | {"sub": "new"}))[1]


async def test_one_human_stays_one_voter_when_their_name_changes(stack, sign_in):
    await sign_in(ZOE)
    own = await stack.pending(await stack.start(task(5), by="zoe@example.com"))
    other = await stack.pending(await stack.start(task(6)))
    await stack.approve(other, "zoe@example.com")
    await stack.deploy(people=PEOPLE | {"zoe": {"email": "zoe@example.com"}})
    assert "zoe started this" in (await stack.approve(own, "zoe")).json()["detail"]
    assert (await stack.approve(other, "zoe")).json()["rules"][0]["votes"] == ["zoe@example.com"]

    zoe, _ = await sign_in(ZOE)
    listed = await stack.pending(await stack.start(task(7), by="zoe"))
    await stack.deploy(people=PEOPLE)
    assert (await zoe.http.get("/")).url.path == "/sign-in"
    assert groups(stack, "zoe") is groups(stack, "zoe@example.com") is None
    await sign_in(ZOE)
    assert "started this" in (await stack.approve(listed, "zoe@example.com")).json()["detail"]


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
