"""What every page shares: the signed-in person, the CSRF check, and errors rendered as pages."""

import logging
import re
import secrets
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from starlette.datastructures import QueryParams

from sayso.core.errors import Forbidden, SaysoError, Unauthorized
from sayso.core.people.principals import Principal
from sayso.core.requests.permissions import Permissions, permissions
from sayso.core.requests.state import Request as SaysoRequest
from sayso.runtime.http.depends import RuntimeDep
from sayso.runtime.runtime import Runtime
from sayso.services import sign_in
from sayso.services.request_reads import find_request, get_request
from sayso.web import cookies, sent_forms
from sayso.web.rendering import HEADERS, render
from sayso.web.sent_forms import SentForm

log = logging.getLogger(__name__)

_TYPED = re.compile(
    r"answer|reason|comment|note|private|input|when|json|f-.*(?<!-keep)(?<!-rows)(?<!-secret)"
)

MOST_COUNTED = 999
_MOST_SUGGESTED = 500


@dataclass(frozen=True)
class PageContext:
    """One HTTP request for a page, from a person who is signed in."""

    runtime: Runtime
    person: Principal
    now: datetime
    path: str
    query: QueryParams
    form: QueryParams
    """What was posted. For a GET, what was posted to the page that redirected here, if anything."""
    refusal: SaysoError | None
    """For a GET, why that form was refused."""
    secret: str
    forms_cookie: str
    zone: tzinfo
    """The viewer's time zone, which forms.js puts in a cookie. Without scripts it is UTC."""

    async def request(self, id: str) -> SaysoRequest:
        return await find_request(self.runtime, self.person, id)

    async def request_to_show(self, id: str) -> SaysoRequest:
        """Read a request with its `guesses`, which can mean reading every call of its run."""
        return await get_request(self.runtime, self.person, id)

    def can(self, request: SaysoRequest) -> Permissions:
        return permissions(request, self.person, self.now)

    @property
    def colleagues(self) -> list[str]:
        """List names to suggest in a form, unless there are too many to send with a page."""
        people = self.runtime.roster.people
        return sorted(people.keys() - {self.person.name}) if len(people) <= _MOST_SUGGESTED else []

    async def queued(self, *requests: SaysoRequest) -> dict[str, list[str]]:
        """Describe the decisions that are queued for a worker's check, keyed by request id."""
        ids = [request.id for request in requests if request.queued]
        return await self.runtime.ledger.inbox.queued(ids) if ids else {}

    def typed(self, name: str) -> str:
        """Read a form's field, without the carriage returns that browsers add."""
        return self.form.get(name, "").replace("\r\n", "\n")

    def link(self, **changes: Any) -> str:
        """Return this page's URL with some query parameters changed. A value of None drops one."""
        return address(self.path, **{**self.query, "typed": None, "near": None, **changes})

    def with_form(self, form: QueryParams) -> "PageContext":
        return replace(self, form=form, refusal=None)

    async def send_back(self, refusal: SaysoError | None, to: str | None = None) -> Response:
        """Redirect to a page that shows the posted form again: this page, unless `to` is given."""
        cookie, form = self.forms_cookie or secrets.token_urlsafe(32), SentForm(self.form, refusal)
        name = await sent_forms.keep(self.runtime, cookie, self.person.name, form)
        to = to or self.link()
        response = redirect(f"{to}{'&' if '?' in to else '?'}typed={name}")
        cookies.put(self.runtime, response, sent_forms.COOKIE, cookie, None)
        return response

    async def render(
        self, template: str, status: int = 200, /, *, waiting: int | None = None, **context: Any
    ) -> Response:
        """Render a page.

        `waiting` is how many requests wait for this person. Pass it if known, to save a query.
        """
        if waiting is None:
            waiting = await self.runtime.ledger.inbox.count(self.person, self.now, MOST_COUNTED + 1)
        return render(
            template,
            status,
            ctx=self,
            address=address,
            me=self.person,
            now=self.now.astimezone(self.zone),
            csrf=cookies.sign(self.secret, "csrf"),
            # After a 503 the form keeps its nonce, so sending it again repeats the same decision.
            nonce=self.form.get("nonce") if status == 503 else secrets.token_hex(10),
            waiting=f"{MOST_COUNTED}+" if waiting > MOST_COUNTED else waiting,
            has_worker=self.runtime.processes.has_worker,
            delegation=self.runtime.config.policy.delegates,
            **context,
        )


async def _context(runtime: RuntimeDep, request: Request) -> PageContext:
    secret = cookies.get(runtime, request, "session")
    await runtime.people.fresh()  # Another API process may have just changed the people.
    person = await sign_in.session_holder(runtime, secret)
    path, query = request.url.path, request.query_params
    key = cookies.get(runtime, request, sent_forms.COOKIE)
    if request.method == "POST":
        sent = SentForm(await checked_form(request, secret))
    else:
        sent = await sent_forms.find(runtime, key, person.name, query.get("typed", ""))
    now, zone = await runtime.now(), cookies.zone_named(request.cookies.get("sayso_zone", ""))
    return PageContext(
        runtime, person, now, path, query, sent.fields, sent.refusal, secret, key, zone
    )


PageDep = Annotated[PageContext, Depends(_context)]


async def checked_form(request: Request, secret: str) -> QueryParams:
    """Read a posted form, or raise `Forbidden` if it fails the same-origin or CSRF check."""
    form = QueryParams(await request.body())
    ours = is_ours(request)
    if not (ours and secret and cookies.same(form.get("csrf", ""), cookies.sign(secret, "csrf"))):
        raise Forbidden(
            "This form is from another sign-in or another site, so nothing was done. "
            "Open the page again, with cookies allowed."
        )
    return form


def address(path: str, /, **query: Any) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def redirect(to: str) -> Response:
    return RedirectResponse(to, 303, HEADERS)


def error_page(
    status: int, message: str, retry: str | None = None, typed: Sequence[str] = ()
) -> Response:
    """Render an error page without reading the ledger, since the ledger may be what failed."""
    return render("error.html", status, code=status, message=message, retry=retry, typed=typed)


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            # Forms post to their own page, so this URL always works for a GET too.
            here = request.url.path + (f"?{request.url.query}" if request.url.query else "")
            try:
                return await handle(request)
            except Unauthorized:
                back = None if here in ("/", "/sign-out") else here
                if await typed_in(request):  # A 307 makes the browser post the form again.
                    return RedirectResponse(address("/sign-in/unsent", next=back), 307, HEADERS)
                return redirect(address("/sign-in", next=back, unsent=request.method == "POST"))
            except SaysoError as error:
                typed = [] if error.status == 413 else await typed_in(request)
                retry = here if error.status == 503 or typed else None
                return error_page(error.status, str(error), retry, typed)
            except Exception:
                log.exception("The inbox's page %s failed.", self.path)
                cause = "Sayso failed unexpectedly. The API's log has the cause."
                return error_page(500, cause, None, await typed_in(request))

        return guarded


def page_router() -> APIRouter:
    return APIRouter(route_class=_Route, include_in_schema=False)


async def typed_in(request: Request) -> list[str]:
    """Return the texts typed into a form that failed, so that the error page can show them.

    Returns nothing for a form from another site, which could otherwise put its words on our pages.
    """
    if request.method != "POST" or not is_ours(request):
        return []
    form = QueryParams(await request.body())
    texts = (text for name, text in form.items() if _TYPED.fullmatch(name) and text.strip())
    return [text.replace("\r\n", "\n") for text in texts]


def is_ours(request: Request) -> bool:
    """Tell whether the browser reports that this HTTP request came from no other site."""
    return request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
