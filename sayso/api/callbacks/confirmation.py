"""The page that a mailed link opens. Opening it decides nothing; submitting its form does."""

import base64
import hashlib
import logging
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl

import jinja2
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from sayso.channels import wording
from sayso.core.base import JsonObject, validated
from sayso.core.errors import Conflict, Invalid, SaysoError, Unavailable
from sayso.core.json.exact import write_json
from sayso.core.requests.decisions import Approval, Body, Rejection, Reply
from sayso.core.wording import statements
from sayso.core.wording.layouts import lay_out
from sayso.core.wording.text import visible
from sayso.runtime.http.depends import RuntimeDep
from sayso.runtime.runtime import Runtime
from sayso.services.decisions import Decided, with_its_call
from sayso.services.links import DecisionLink, decided_by_link, news_of_link, open_link

log = logging.getLogger(__name__)
router = APIRouter(include_in_schema=False)


@router.api_route("/decide/{secret}", methods=["GET", "HEAD"])
async def show(runtime: RuntimeDep, secret: str) -> Response:
    """Show the request behind a mailed link, or what the link has decided. It changes nothing."""
    try:
        if earlier := await decided_by_link(runtime, secret):
            return _decided(runtime, *earlier)
        return _form(await open_link(runtime, "decide", secret))
    except SaysoError as error:
        return await _refusal(runtime, secret, error)


@router.post("/decide/{secret}")
async def confirm(runtime: RuntimeDep, secret: str, request: Request) -> Response:
    """Decide a request from the page of a mailed link, as the person who was mailed."""
    fields = dict(parse_qsl((await request.body()).decode(errors="replace")))
    link = None
    try:
        try:
            link = await open_link(runtime, "decide", secret)
            decided = await link.use(_decision(fields, link), "email")
            action = fields["action"].strip()
        except Conflict:
            if not (earlier := await decided_by_link(runtime, secret)):
                raise
            action, decided = earlier
    except SaysoError as error:
        if link and isinstance(error, Invalid | Unavailable):
            return _form(link, error, fields)
        return await _refusal(runtime, secret, error, link, fields)
    overruled = fields if action != fields.get("action", "").strip() else None
    return _decided(runtime, action, await with_its_call(runtime, decided), overruled)


def _decided(
    runtime: Runtime, action: str, decided: Decided, overruled: dict[str, str] | None = None
) -> Response:
    """Say what the link decided.

    `overruled` has the fields of a later submission that asked for something else, and was ignored.
    """
    said, request = decided.statement(results=False), decided.request
    used = f"This link has been used to {action}"
    page = _page(
        409 if overruled is not None else 200 if decided.confirmed else 202,
        heading=said.title,
        tone=said.kind,
        text=" ".join(filter(None, [said.detail, said.quoted])),
        used=f"{used}." if overruled is None else f"{used}, so your last click did nothing.",
        about=wording.title(request),
        inbox=runtime.settings.request_link(request.id),
        unsent=_unsent(overruled),
    )
    # The page has no script, so a header reloads it until the decision and the call are final.
    if overruled is None and (not decided.confirmed or said.kind == "working"):
        page.headers["Refresh"] = "3" if request.call_status == "running" else "10"
    return page


def _unsent(fields: dict[str, str] | None) -> str | None:
    """Return what the person typed, so that a page that refuses it can give it back."""
    return (fields.get("answer") or fields.get("reason")) if fields else None


def _decision(fields: dict[str, str], link: DecisionLink) -> Body:
    text = {name: value.replace("\r\n", "\n").strip() for name, value in fields.items()}
    choices = {str(n): choice for n, choice in enumerate(link.request.choices or (), 1)}
    match text.get("action"):
        case "approve":
            return Approval()
        case "reject":
            return validated(Rejection, {"reason": text.get("reason") or None})
        case "reply" if link.request.multiple:
            ticked = [choice for number, choice in choices.items() if f"choice {number}" in text]
            return Reply(value=ticked)
        case "reply":
            answer = choices.get(text.get("choice", ""), text.get("answer", ""))
            return validated(Reply, {"answer": answer})
    raise Invalid("Choose one of the buttons.")


def _form(
    link: DecisionLink, error: SaysoError | None = None, typed: dict[str, str] | None = None
) -> Response:
    request = link.request
    return _page(
        error.status if error else 200,
        heading=wording.title(request),
        request=request,
        voter=link.voter.name,
        parts=[part for part in wording.parts(request) if part[0] != "Choices"],
        arguments=_arguments(lay_out(request.tool, request.arguments)[1]),
        choices=[wording.one_line(choice) for choice in request.choices or ()],
        how_it_stands=wording.status(request),
        needs=wording.outcome(request),
        deadline=wording.moment(request.expires_at),
        footer=wording.footer(request),
        error=str(_explained(error, link)) if error else None,
        typed=typed or {},
        inbox=link.runtime.settings.request_link(request.id),
    )


def _arguments(arguments: JsonObject) -> list[tuple[str, str]]:
    """Write each argument as JSON, which shows its type. Text of several lines stays as it is."""

    def written(value: Any) -> str:
        lines = isinstance(value, str) and "\n" in value.strip()
        return visible(value if lines else write_json(value, indent=2, ensure_ascii=False))

    return [(wording.one_line(name), written(value)) for name, value in arguments.items()]


async def _refusal(
    runtime: Runtime,
    secret: str,
    error: SaysoError,
    link: DecisionLink | None = None,
    fields: dict[str, str] | None = None,
) -> Response:
    said, news = _explained(error, link), ""
    if error.code in ("settled", "stale"):
        with suppress(SaysoError):
            news = await news_of_link(runtime, secret)
    request_id = link.request.id if link else error.extra.get("request_id")
    return _page(
        error.status,
        heading=said.title,
        text=f"{said.detail} {news}".strip(),
        inbox=runtime.settings.request_link(request_id) if request_id else None,
        unsent=_unsent(fields),
    )


def _explained(error: SaysoError, link: DecisionLink | None) -> statements.Statement:
    if isinstance(error, Unavailable):
        log.warning("An e-mailed link could not be served. %s", error)
    return statements.of_refusal(error, link.voter.name if link else None, signed_in=False)


def _page(status: int, **values: Any) -> Response:
    template, headers = _assets()
    return HTMLResponse(template.render(values), status, headers)


@cache
def _assets() -> tuple[jinja2.Template, dict[str, str]]:
    folder = files("sayso.api.callbacks")
    style = (folder / "confirmation.css").read_text("utf-8")
    source = (folder / "confirmation.html").read_text("utf-8")
    jinja = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    jinja.filters["visible"] = visible
    hashed = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return jinja.from_string(source, {"style": style}), {
        "Content-Security-Policy": f"default-src 'none'; style-src 'sha256-{hashed}'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "X-Frame-Options": "DENY",
        "X-Robots-Tag": "noindex",
    }
