"""Who gets into the inbox, and when that ends."""

import pytest
from joserfc.jwk import RSAKey

from tests.support.oidc_server import OidcServer
from tests.support.shop import REFUND
from tests.support.stack import PEOPLE
from tests.support.visitor import Visitor, words


async def is_in(visitor):
    return (await visitor.http.get("/")).url.path == "/"


async def test_a_token_signs_a_person_in_and_never_off_the_site(sayso, shop):
    stack = await sayso(shop.agent())
    visitor = Visitor(stack)
    form = await visitor.http.get("/runs?status=failed")
    for token, fault in [("nope", "unknown"), (await stack.token("backend"), "is a service")]:
        assert fault in words(await visitor.submit(form, "token", token=token))
    assert not await is_in(visitor)

    token = await stack.token("ben")
    page = await visitor.submit(form, "token", token=f" {token}\n")
    assert page.url == f"{stack.url}/runs?status=failed"
    cookie = page.history[0].headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, token in cookie) == (True, True, False)
    visitor.http.follow_redirects = False
    for next in ["//other.invalid", "/\\other.invalid", "/\t/other.invalid", "http://x.invalid"]:
        response = await visitor.submit(form, "token", token=token, next=next)
        assert response.headers["location"] == "/"


async def test_behind_https_cookies_are_secure(sayso, shop):
    stack = await sayso(shop.agent())
    await stack.stop_api()
    stack.settings = stack.settings.model_copy(update={"public_url": "https://sayso.invalid"})
    await stack.start_api()
    cookie = (await stack.http.get("/sign-in")).headers["set-cookie"]
    assert cookie.startswith("__Host-")
    assert "Secure" in cookie


async def test_a_link_is_spent_by_its_button_and_only_once(sayso, shop):
    stack = await sayso(shop.agent())
    link = "/sign-in/link/" + await stack.ledger.links.create("sign-in", {"name": "ben"}, 600)
    first, second = Visitor(stack), Visitor(stack)
    pages = [await visitor.http.get(link) for visitor in (first, second)]
    assert not await is_in(first)
    await first.submit(pages[0], "csrf")
    assert (await second.submit(pages[1], "csrf")).status_code == 410
    assert (await is_in(first), await is_in(second)) == (True, False)
    assert (await first.http.get(link)).url.path == "/"


async def test_signing_out_revoking_and_removing_each_end_a_sign_in(sayso, shop):
    stack = await sayso(shop.agent())
    ana, ben, cy, dee = [await Visitor(stack).sign_in(name) for name in PEOPLE]
    copy = Visitor(stack)
    copy.http.cookies.update(ana.http.cookies)
    assert await is_in(copy)
    await ana.submit(await ana.http.get("/"), "csrf")
    await stack.ledger.tokens.revoke("ben")
    await stack.deploy(people={name: PEOPLE[name] for name in ("ana", "ben", "dee")})
    assert [await is_in(visitor) for visitor in (copy, ben, cy, dee)] == [False, False, False, True]
    assert (await ben.http.get("/v1/events")).status_code == 401


async def test_the_cookie_decides_nothing_without_our_own_form(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    request = await stack.pending(await stack.start())
    path = f"/requests/{request['id']}"
    ana, ben = await Visitor(stack).sign_in(), await Visitor(stack).sign_in("ben")
    page = await ana.http.get(path)

    assert (await ana.submit(page, "approve", csrf="")).status_code == 403
    assert (await ben.submit(page, "approve")).status_code == 403
    assert "nothing was sent" in words(await Visitor(stack).submit(page, "approve"))
    assert (await ana.http.post(f"/v1{path}/approve")).status_code == 401
    assert (await ana.http.get(f"/v1{path}")).status_code == 401
    assert (await ana.http.post("/sign-in", data={"token": await stack.token()})).status_code == 403
    async with ana.http.stream("GET", "/v1/events") as stream:
        assert stream.status_code == 200
    ana.http.headers["Sec-Fetch-Site"] = "same-site"
    assert (await ana.submit(page, "approve")).status_code == 403
    assert (await stack.request(request))["decisions"] == []

    policy = page.headers["content-security-policy"]
    assert "frame-ancestors 'none'" in policy
    assert "script-src 'self';" in policy
    assert (await ana.http.get("/docs")).headers["content-security-policy"] == policy


async def test_a_provider_must_prove_a_verified_address_of_someone_known(sayso, shop):
    people = {"ana": {"email": "ana@example.com"}, "kim": {"email": "kim@example.com"}}
    async with OidcServer() as provider:
        stack = await sayso(shop.agent(), people=people, oidc=provider.options)
        provider.redirect_uri = f"{stack.url}/sign-in/oidc/callback"
        sound = provider.claims

        async def attempt(claims):
            provider.claims, visitor = claims, Visitor(stack)
            consent = await visitor.http.get("/sign-in/oidc")
            return words(await visitor.http.post(consent.url)), visitor

        for claims, fault in [
            ({"email_verified": False}, "has not verified"),
            ({"email_verified": "false"}, "has not verified"),
            ({"email": "eve@example.com"}, "Nobody in the config"),
            ({"email": "\N{KELVIN SIGN}im@example.com"}, "Nobody in the config"),
            ({"iss": "http://other.invalid"}, "iss"),
            ({"aud": "another-client"}, "aud"),
            ({"nonce": "another"}, "nonce"),
            ({"exp": 1}, "expired"),
        ]:
            said, visitor = await attempt(sound | claims)
            assert fault in said
            assert not await is_in(visitor)

        provider.userinfo = sound
        _, ana = await attempt({})
        assert await is_in(ana)

        other = Visitor(stack)
        await other.http.get("/sign-in/oidc")
        consent = await Visitor(stack).http.get("/sign-in/oidc")
        assert "began in another browser" in words(await other.http.post(consent.url))

        provider.key = RSAKey.generate_key(2048)
        assert "signature" in (await attempt(sound))[0]

    await stack.deploy(people={"ana": {"email": "new@example.com"}})
    assert not await is_in(ana)
    down = await ana.http.get("/sign-in/oidc")
    assert (down.status_code, "did not answer" in words(down)) == (503, True)


ANA, KIM = {"email": "ana@example.com"}, {"email": "kim@example.com"}
TENANT = "0c1d5e4a-7b3f-4c2e-9a61-5f8d2b7e3c90"
NO_PROOF, DENIED = "did not say that it has verified", "has not verified"


@pytest.fixture
async def provider():
    async with OidcServer() as server:
        yield server


@pytest.fixture
def through(sayso, shop, provider):
    """Start with these `oidc` options. Gives a function that tries one sign-in."""

    async def start(**options):
        people = {"ana": ANA, "kim": KIM}
        stack = await sayso(shop.agent(), people=people, oidc=provider.options | options)
        provider.redirect_uri = f"{stack.url}/sign-in/oidc/callback"

        async def refusal(claims, userinfo=None):
            """Return what the page says, or None if the visitor got in."""
            provider.claims, provider.userinfo, visitor = claims, userinfo or {}, Visitor(stack)
            page = await visitor.http.get("/sign-in/oidc")
            if page.is_success:
                page = await visitor.http.post(page.url)
            return None if await is_in(visitor) else words(page)

        return refusal

    return start


async def test_entras_word_that_the_domain_is_verified_counts_in_each_of_its_forms(through):
    refusal = await through()
    # Entra's userinfo repeats the address, and says nothing of verifying it.
    for yes in (True, "true", "True", "1", 1):
        assert await refusal(ANA | {"xms_edov": yes}, ANA) is None
    for no in (False, "false", "0", 0, "", [], "maybe"):
        assert DENIED in await refusal(ANA | {"xms_edov": no}, ANA)
    for silent in ({}, {"xms_edov": None}):
        said = await refusal(ANA | silent, ANA)
        assert NO_PROOF in said and "xms_edov" in said and "oidc.trust_email" in said


async def test_a_proof_holds_only_for_the_address_and_person_that_it_came_with(through):
    refusal = await through()
    assert NO_PROOF in await refusal({"xms_edov": True}, KIM)
    assert NO_PROOF in await refusal(KIM, {"email_verified": True})
    assert "Nobody in the config" in await refusal({"email": "e@example.com", "xms_edov": 1}, KIM)
    assert "sub" in await refusal({}, KIM | {"email_verified": True, "sub": "2"})


@pytest.mark.parametrize("trust", [False, True])
async def test_an_address_that_the_provider_calls_unverified_never_passes(through, trust):
    refusal = await through(**{"trust_email": True} if trust else {})
    for claims, userinfo in [
        ({"email_verified": False}, ANA | {"email_verified": True}),
        (ANA | {"email_verified": False, "xms_edov": True}, ANA),
        (ANA | {"email_verified": True, "xms_edov": "0"}, ANA),
        (ANA, ANA | {"email_verified": False}),
        (ANA, {"email_verified": "false"}),
    ]:
        assert DENIED in await refusal(claims, userinfo)


async def test_trust_email_takes_the_word_of_the_tenant_for_its_members_only(through):
    refusal = await through(trust_email=True)
    okta, entra = {"idp": "00o1a2b3c4"}, ANA | {"tid": TENANT}
    for claims, userinfo in [(ANA | okta, {}), (okta, ANA), (entra, ANA)]:
        assert await refusal(claims, userinfo) is None
    assert await refusal(entra | {"idp": f"https://sts.windows.net/{TENANT}/"}) is None
    assert "did not give your e-mail" in await refusal({"preferred_username": ANA["email"]})

    guest = entra | {"idp": "https://sts.windows.net/another-tenant/"}
    assert "guest" in await refusal(guest, ANA)
    assert await refusal(guest | {"xms_edov": True}, ANA) is None


async def test_trust_email_does_not_follow_an_alias_to_another_issuer(through, provider):
    provider.named_issuer += "/some-tenant"
    refusal = await through(trust_email=True)
    assert provider.named_issuer in await refusal(ANA, ANA)
