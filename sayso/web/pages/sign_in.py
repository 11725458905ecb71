"""Signing in by token, by sign-in link and through an OIDC provider; and signing out."""

import re
import secrets
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from fastapi import Request, Response
from starlette.datastructures import QueryParams

from sayso.core.base import JsonObject
from sayso.core.errors import Forbidden, NotFound, SaysoError
from sayso.core.wording.text import shorten
from sayso.runtime.http.depends import RuntimeDep
from sayso.runtime.runtime import Runtime
from sayso.services import sign_in
from sayso.web import cookies, sent_forms
from sayso.web.rendering import render
from sayso.web.routing import PageDep, checked_form, page_router, redirect, typed_in

if TYPE_CHECKING:
    from sayso.web.oidc import Provider

router = page_router()

_FLOW_SECONDS = 600
_DEAD_LINK = "That link has been used, or is no longer valid."
_ENDED = "Your sign-in had ended, so nothing was sent. Sign in, and send it again."


@router.get("/sign-in")
async def form(runtime: RuntimeDep, request: Request, next: str = "", unsent: str = "") -> Response:
    with suppress(SaysoError):
        await sign_in.session_holder(runtime, cookies.get(runtime, request, "session"))
        return redirect(_local(next))
    return _page(runtime, request, 200, next=next, fault=_ENDED if unsent else None)


@router.post("/sign-in/unsent")
async def with_unsent_form(runtime: RuntimeDep, request: Request, next: str = "") -> Response:
    return _page(runtime, request, 200, next=next, fault=_ENDED, typed=await typed_in(request))


@router.post("/sign-in")
async def by_token(runtime: RuntimeDep, request: Request) -> Response:
    form = await checked_form(request, cookies.get(runtime, request, "visit"))
    next = form.get("next", "")
    try:
        proof = await sign_in.proof_of_token(runtime, form.get("token", "").strip())
    except SaysoError as error:
        return _page(runtime, request, error.status, next=next, fault=str(error))
    return await _enter(runtime, request, proof, next)


@router.get("/sign-in/link/{secret}")
async def link_page(runtime: RuntimeDep, request: Request, secret: str) -> Response:
    link = await runtime.ledger.links.find("sign-in", secret)
    if link and not link.spent and (person := await sign_in.holder(runtime, link.data)):
        return _page(runtime, request, 200, invited=person)
    with suppress(SaysoError):
        # A person who is signed in and opens their spent sign-in link again goes to the inbox.
        me = await sign_in.session_holder(runtime, cookies.get(runtime, request, "session"))
        if link and me.name == link.data["name"]:
            return redirect("/")
    return _page(runtime, request, 410, fault=_DEAD_LINK)


@router.post("/sign-in/link/{secret}")
async def by_link(runtime: RuntimeDep, request: Request, secret: str) -> Response:
    await checked_form(request, cookies.get(runtime, request, "visit"))
    if proof := await sign_in.spend_link(runtime, secret):
        return await _enter(runtime, request, proof, "/")
    return _page(runtime, request, 410, fault=_DEAD_LINK)


@router.get("/sign-in/oidc")
async def to_provider(runtime: RuntimeDep, request: Request, next: str = "") -> Response:
    provider = _provider(runtime, request)
    try:
        url, flow = await provider.begin()
    except SaysoError as error:
        return _page(runtime, request, error.status, next=next, fault=str(error))
    response = redirect(url)
    # Kept in a cookie, which binds the flow to this browser and spares the ledger anonymous writes.
    cookies.put(runtime, response, "flow", urlencode({**flow, "next": next}), _FLOW_SECONDS)
    return response


@router.get("/sign-in/oidc/callback")
async def from_provider(
    runtime: RuntimeDep, request: Request, state: str = "", code: str = "", error: str = ""
) -> Response:
    provider = _provider(runtime, request)
    flow = QueryParams(cookies.get(runtime, request, "flow"))
    nonce, verifier, next = (flow.get(name, "") for name in ("nonce", "code_verifier", "next"))
    try:
        if not (state and nonce and verifier and cookies.same(state, flow.get("state", ""))):
            raise Forbidden("This sign-in began in another browser, or took too long. Try again.")
        if error or not code:
            cause = shorten(error, 100) or "no code"
            raise Forbidden(f"The provider did not sign you in ({cause}).")
        proof = await sign_in.proof_of_account(
            runtime, await provider.account(code, nonce, verifier)
        )
        response = await _enter(runtime, request, proof, next)
    except SaysoError as failure:
        response = _page(runtime, request, failure.status, next=next, fault=str(failure))
    cookies.put(runtime, response, "flow", "", 0)
    return response


@router.post("/sign-out")
async def sign_out(ctx: PageDep) -> Response:
    response = redirect("/sign-in")
    await sign_in.end_session(ctx.runtime, ctx.secret)
    for name in ("session", sent_forms.COOKIE):
        cookies.put(ctx.runtime, response, name, "", 0)
    return response


def _provider(runtime: Runtime, request: Request) -> "Provider":
    """Make the OpenID provider on first use, since Authlib is slow to import."""
    if (options := runtime.config.oidc) is None:
        raise NotFound("The config has no `oidc` section, so there is no provider to sign in with.")
    from sayso.web.oidc import Provider

    state = request.app.state
    if not hasattr(state, "provider") or state.provider.options != options:
        state.provider = Provider(options, runtime.settings.link("/sign-in/oidc/callback"))
    provider: Provider = state.provider
    return provider


async def _enter(runtime: Runtime, request: Request, proof: JsonObject, next: str) -> Response:
    response = redirect(_local(next))
    await sign_in.end_session(runtime, cookies.get(runtime, request, "session"))
    cookies.put(runtime, response, "session", *await sign_in.begin_session(runtime, proof))
    return response


def _local(next: str) -> str:
    """Return `next` if it is a path on this site, or else "/". This prevents open redirects."""
    # Browsers read "//host" and "/\host" as another site, and drop tabs and newlines first.
    return next if re.fullmatch(r"/(?!/)[!-\[\]-~]*", next) else "/"


def _page(runtime: Runtime, request: Request, status: int, **context: Any) -> Response:
    """Render a sign-in page.

    There is no session yet, so the form's CSRF token is bound to a separate `visit` cookie.
    """
    secret = cookies.get(runtime, request, "visit") or secrets.token_urlsafe(24)
    oidc = runtime.config.oidc
    response = render(
        "sign_in.html",
        status,
        csrf=cookies.sign(secret, "csrf"),
        dev_command=getattr(request.app.state, "dev_command", None),
        people=list(runtime.config.people),
        provider=oidc and (oidc.label or "single sign-on"),
        **{"next": "", "fault": None, "invited": None, "typed": (), **context},
    )
    cookies.put(runtime, response, "visit", secret, None)
    return response
