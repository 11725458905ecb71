"""Signing in by token, by one-time link and through a provider; and signing out."""

import re
import secrets
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from fastapi import Request, Response
from starlette.datastructures import QueryParams

from sayso.api.auth import holder_of
from sayso.api.context import Api, ApiDep
from sayso.api.inbox import sessions
from sayso.api.inbox.rendering import render
from sayso.api.inbox.visits import VisitDep, checked_form, page_router, redirect
from sayso.core.base import JsonObject
from sayso.core.errors import Forbidden, NotFound, SaysoError
from sayso.core.text import shorten

if TYPE_CHECKING:
    from sayso.api.inbox.oidc import Provider

router = page_router()

_FLOW_SECONDS = 600
_DEAD_LINK = (
    "That link has been used, or is no longer valid. "
    "Start `sayso dev` again for a new one, or sign in with a token."
)


@router.get("/sign-in")
async def form(api: ApiDep, request: Request, next: str = "", unsent: str = "") -> Response:
    fault = "Your sign-in had ended, so nothing was sent. Sign in, and send it again."
    return _page(api, request, 200, next=next, fault=fault if unsent else None)


@router.post("/sign-in")
async def by_token(api: ApiDep, request: Request) -> Response:
    form = await checked_form(request, sessions.cookie(api, request, "visit"))
    secret, next = form.get("token", "").strip(), form.get("next", "")
    try:
        person = await holder_of(api, secret)
        token = await api.ledger.tokens.find(secret)
        if token is None or person.role != "person":
            raise Forbidden(f"{person.name} is a service, and the inbox is for people.")
    except SaysoError as error:
        return _page(api, request, error.status, next=next, fault=str(error))
    return await _enter(api, request, {"name": person.name, "token_id": token.id}, next)


@router.get("/sign-in/link/{secret}")
async def link_page(api: ApiDep, request: Request, secret: str) -> Response:
    link = await api.ledger.links.find("sign-in", secret)
    if link and not link.spent and (person := await sessions.holder(api, link.data)):
        return _page(api, request, 200, invited=person)
    try:
        # Opening one's own link a second time is the easy way back to the inbox.
        if link and (await sessions.person_of(api, request)).name == link.data["name"]:
            return redirect("/")
    except SaysoError:
        pass
    return _page(api, request, 410, fault=_DEAD_LINK)


@router.post("/sign-in/link/{secret}")
async def by_link(api: ApiDep, request: Request, secret: str) -> Response:
    await checked_form(request, sessions.cookie(api, request, "visit"))
    link = await api.ledger.links.find("sign-in", secret)
    valid = link and await sessions.holder(api, link.data)
    if link and valid and await api.ledger.links.spend("sign-in", secret):
        return await _enter(api, request, link.data, "/")
    return _page(api, request, 410, fault=_DEAD_LINK)


@router.get("/sign-in/oidc")
async def to_provider(api: ApiDep, request: Request, next: str = "") -> Response:
    provider = _provider(api, request)
    try:
        url, flow = await provider.begin()
    except SaysoError as error:
        return _page(api, request, error.status, next=next, fault=str(error))
    response = redirect(url)
    # In a cookie, which ties the flow to this browser and lets no stranger write to the ledger.
    sessions.set_cookie(api, response, "flow", urlencode({**flow, "next": next}), _FLOW_SECONDS)
    return response


@router.get("/sign-in/oidc/callback")
async def from_provider(
    api: ApiDep, request: Request, state: str = "", code: str = "", error: str = ""
) -> Response:
    from sayso.api.inbox.oidc import person_with

    provider = _provider(api, request)
    flow = QueryParams(sessions.cookie(api, request, "flow"))
    nonce, verifier, next = (flow.get(name, "") for name in ("nonce", "code_verifier", "next"))
    try:
        if not (state and nonce and verifier and sessions.same(state, flow.get("state", ""))):
            raise Forbidden("This sign-in began in another browser, or took too long. Try again.")
        if error or not code:
            raise Forbidden(
                f"The provider did not sign you in ({shorten(error, 100) or 'no code'})."
            )
        email = await provider.verified_email(code, nonce, verifier)
        person = person_with(email, api.runtime.config.people)
        response = await _enter(api, request, {"name": person.name, "email": person.email}, next)
    except SaysoError as failure:
        response = _page(api, request, failure.status, next=next, fault=str(failure))
    sessions.set_cookie(api, response, "flow", "", 0)
    return response


@router.post("/sign-out")
async def sign_out(visit: VisitDep, request: Request) -> Response:
    response = redirect("/sign-in")
    await sessions.end(visit.api, request, response)
    return response


def _provider(api: Api, request: Request) -> "Provider":
    """Made on first use, since Authlib is slow to import."""
    if (options := api.runtime.config.oidc) is None:
        raise NotFound("The config has no `oidc` section, so there is no provider to sign in with.")
    from sayso.api.inbox.oidc import Provider

    state = request.app.state
    if not hasattr(state, "provider"):
        state.provider = Provider(options, api.runtime.settings.link("/sign-in/oidc/callback"))
    provider: Provider = state.provider
    return provider


async def _enter(api: Api, request: Request, proof: JsonObject, next: str) -> Response:
    # Browsers read "//host" and "/\host" as another site, and drop tabs and newlines first.
    response = redirect(next if re.fullmatch(r"/(?!/)[!-\[\]-~]*", next) else "/")
    await sessions.begin(api, request, response, proof)
    return response


def _page(api: Api, request: Request, status: int, **context: Any) -> Response:
    """Nobody has a session yet, so the form's CSRF token comes from a cookie of its own."""
    secret = sessions.cookie(api, request, "visit") or secrets.token_urlsafe(24)
    oidc = api.runtime.config.oidc
    response = render(
        "sign_in.html",
        status,
        csrf=sessions.sign(secret, "csrf"),
        provider=oidc and (oidc.label or "single sign-on"),
        **{"next": "", "fault": None, "invited": None, **context},
    )
    sessions.set_cookie(api, response, "visit", secret, None)
    return response
