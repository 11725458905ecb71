"""Who gets into the inbox, and when that ends."""

import pytest
from joserfc.jwk import RSAKey

from tests.support.oidc_server import OidcServer
from tests.support.stack import PEOPLE
from tests.support.visitor import Visitor, words


async def is_in(visitor):
    return (await visitor.http.get("/")).url.path == "/"


async def test_a_token_signs_a_person_in_and_never_off_the_site(api):
    visitor = Visitor(api)
    form = await visitor.http.get("/runs?status=failed")
    for token, fault in [("nope", "unknown"), (await api.token("backend"), "is a service")]:
        assert fault in words(await visitor.submit(form, "token", token=token))
    assert not await is_in(visitor)

    token = await api.token("ben")
    page = await visitor.submit(form, "token", token=f" {token}\n")
    assert page.url == f"{api.url}/runs?status=failed"
    cookie = page.history[0].headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, token in cookie) == (True, True, False)
    visitor.http.follow_redirects = False
    for next in ["//other.invalid", "/\\other.invalid", "/\t/other.invalid", "http://x.invalid"]:
        response = await visitor.submit(form, "token", token=token, next=next)
        assert response.headers["location"] == "/"


async def test_behind_https_cookies_are_secure(new_api):
    api = await new_api(settings={"public_url": "https://sayso.invalid"})
    cookie = (await api.http.get("/sign-in")).headers["set-cookie"]
    assert cookie.startswith("__Host-")
    assert "Secure" in cookie


async def test_a_link_is_spent_by_its_button_and_only_once(api):
    link = "/sign-in/link/" + await api.ledger.links.create("sign-in", {"name": "ben"}, 600)
    first, second = Visitor(api), Visitor(api)
    pages = [await visitor.http.get(link) for visitor in (first, second)]
    assert not await is_in(first)
    await first.submit(pages[0], "csrf")
    assert (await second.submit(pages[1], "csrf")).status_code == 410
    assert (await is_in(first), await is_in(second)) == (True, False)
    assert (await first.http.get(link)).url.path == "/"


async def test_signing_out_revoking_and_removing_each_end_a_sign_in(api):
    ana, ben, cy, dee = [await api.sign_in(name) for name in PEOPLE]
    copy = Visitor(api)
    copy.http.cookies.update(ana.http.cookies)
    assert await is_in(copy)
    await ana.submit(await ana.http.get("/"), "csrf")
    await api.ledger.tokens.revoke("ben")
    await api.deploy(people={name: PEOPLE[name] for name in ("ana", "ben", "dee")})
    assert [await is_in(visitor) for visitor in (copy, ben, cy, dee)] == [False, False, False, True]
    assert (await ben.http.get("/v1/events")).status_code == 401


async def test_a_provider_must_prove_a_verified_address_of_someone_known(new_api):
    people = {"ana": {"email": "ana@example.com"}, "kim": {"email": "kim@example.com"}}
    async with OidcServer() as provider:
        api = await new_api(people=people, oidc=provider.options)
        provider.redirect_uri = f"{api.url}/sign-in/oidc/callback"
        sound = provider.claims

        async def attempt(claims):
            provider.claims, visitor = claims, Visitor(api)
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

        other = Visitor(api)
        await other.http.get("/sign-in/oidc")
        consent = await Visitor(api).http.get("/sign-in/oidc")
        assert "began in another browser" in words(await other.http.post(consent.url))

        provider.key = RSAKey.generate_key(2048)
        assert "signature" in (await attempt(sound))[0]

    await api.deploy(people={"ana": {"email": "new@example.com"}})
    assert not await is_in(ana)
    down = await ana.http.get("/sign-in/oidc")
    assert (down.status_code, "did not answer" in words(down)) == (503, True)


ANA, KIM = {"email": "ana@example.com"}, {"email": "kim@example.com"}
TENANT = "0c1d5e4a-7b3f-4c2e-9a61-5f8d2b7e3c90"
NO_PROOF, DENIED = "did not say that it has verified", "has not verified"


@pytest.fixture
def through(new_api, provider):
    """Start with these `oidc` options. Gives a function that tries one sign-in."""

    async def start(**options):
        people = {"ana": ANA, "kim": KIM}
        api = await new_api(people=people, oidc=provider.options | options)
        provider.redirect_uri = f"{api.url}/sign-in/oidc/callback"

        async def refusal(claims, userinfo=None):
            """Return what the page says, or None if the visitor got in."""
            provider.claims, provider.userinfo, visitor = claims, userinfo or {}, Visitor(api)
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
