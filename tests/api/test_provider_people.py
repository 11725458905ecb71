"""People and groups from the identity provider, in the shapes that real ones send."""

from functools import partial

import pytest

from tests.support.payments import task
from tests.support.provider_people import GROUPS, GUID, PAIR, PEOPLE, ZOE, groups, sign_in_through


@pytest.fixture
async def api(new_api, books, provider):
    oidc = provider.options | {"groups": GROUPS}
    api = await new_api(books.agent, people=PEOPLE, oidc=oidc, rules=[PAIR])
    provider.redirect_uri = f"{api.url}/sign-in/oidc/callback"
    return api


@pytest.fixture
def sign_in(api, provider):
    return partial(sign_in_through, provider, api)


async def test_each_providers_shape_gives_the_right_groups_or_a_cause(api, provider, sign_in):
    entra = {
        "sub": "e",
        "email": "e@example.com",
        "xms_edov": True,
        "tid": "t",
        "groups": [GUID, "x"],
    }
    await sign_in(entra)
    assert groups(api, "e@example.com") == ("finance", "payers")
    overage = {**entra, "groups": None, "_claim_names": {"groups": "src1"}}
    assert "in too many groups" in (await sign_in(overage))[1]
    assert groups(api, "e@example.com") is None

    google = {"sub": "g", "email": "g@example.com", "email_verified": True, "hd": "example.com"}
    assert "sent no claim groups" in (await sign_in(google))[1].replace("`", "")
    assert "Sign out" in (await sign_in(google | {"email": "ben@example.com"}))[1]
    assert groups(api, "ben") == ()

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
    assert list(api.runtime.roster.people) == ["ana", "ben"]

    # Okta wants the scope, and may leave the groups out of the ID token.
    provider.scopes.append("groups")
    await api.deploy()
    thin = {"sub": "o", "email": "o@example.com", "email_verified": True}
    await sign_in(thin, groups=["Everyone", "Board"])
    assert groups(api, "o@example.com") == ("board",)


async def test_an_account_that_is_forgotten_and_signs_in_again_is_still_one_voter(api, sign_in):
    request = await api.ask(task(5))
    await sign_in(ZOE | {"email": "ben@example.com"})
    await api.approve(request, "ben")
    await api.ledger.people.forget("ben")
    await sign_in(ZOE)
    voted = (await api.approve(request, "zoe@example.com")).json()
    assert (voted["status"], voted["rules"][0]["votes"]) == ("pending", ["ben"])


async def test_nobody_takes_over_a_name(api, sign_in):
    await sign_in(ZOE)
    assert "Another account has signed in as zoe@" in (await sign_in(ZOE | {"sub": "new"}))[1]
    assert "has signed in as zoe@" in (await sign_in(ZOE | {"email": "ana@example.com"}))[1]
    assert "zoe@example.com" in (await sign_in(ZOE | {"email": "zoe.new@example.com"}))[1]
    for email in ("zoe@example.com", "zoe.new@example.com"):
        assert "Another account" in (await sign_in(ZOE | {"sub": "new", "email": email}))[1]
    await sign_in(ZOE | {"sub": "b", "email": "ben@example.com"})
    for email in ("ana@example.com", "other@example.com"):
        assert "has signed in as ben" in (await sign_in(ZOE | {"sub": "b", "email": email}))[1]
    await api.ledger.people.forget("zoe@example.com")
    assert "Sign out" in (await sign_in(ZOE | {"sub": "new"}))[1]


async def test_one_human_stays_one_voter_when_their_name_changes(api, sign_in):
    await sign_in(ZOE)
    own = await api.ask(task(5), by="zoe@example.com")
    other = await api.ask(task(6))
    await api.approve(other, "zoe@example.com")
    await api.deploy(people=PEOPLE | {"zoe": {"email": "zoe@example.com"}})
    assert "You started this" in (await api.approve(own, "zoe")).json()["detail"]
    assert (await api.approve(other, "zoe")).json()["rules"][0]["votes"] == ["zoe@example.com"]

    zoe, _ = await sign_in(ZOE)
    listed = await api.ask(task(7), by="zoe")
    await api.deploy(people=PEOPLE)
    assert (await zoe.http.get("/")).url.path == "/sign-in"
    assert groups(api, "zoe") is groups(api, "zoe@example.com") is None
    await sign_in(ZOE)
    assert "started this" in (await api.approve(listed, "zoe@example.com")).json()["detail"]
