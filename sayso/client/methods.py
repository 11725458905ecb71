"""The client's methods for runs, decisions, deputies, budgets and grants."""

import uuid
from collections.abc import Mapping
from datetime import date, datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

from sayso.client import transport
from sayso.client.files import FileCalls, Files
from sayso.core.arguments import forms
from sayso.core.base import JsonObject
from sayso.core.calls.budgets import Budget
from sayso.core.errors import Unavailable
from sayso.core.people.principals import NewAway, Principal
from sayso.core.requests.decisions import BODIES, Action, GrantTerms
from sayso.core.requests.grants import Grant
from sayso.core.requests.reveals import NewReveal, Revelation
from sayso.core.requests.state import Request, RequestStatus
from sayso.core.runs.run import Event, NewRun, Page, Run, RunStatus
from sayso.core.runs.transcript import ConversationMessage, Message, NewMessage

T = TypeVar("T")

_DEFAULT_LIMIT = 50


class Decided(NamedTuple):
    """What `approve`, `reject`, `reply` and `reassign` return."""

    request: Request
    """The request after the decision. It is still pending if it needs more votes."""
    confirmed: bool
    """False if the decision is queued: no worker has checked it yet, and it may be refused."""


class RunCalls(FileCalls):
    """The part of `Client` that works with runs, decisions, deputies, budgets and grants."""

    async def me(self) -> Principal:
        """Return the person or service that the client's token belongs to."""
        return await self._http.get(Principal, "/me")

    async def start_run(
        self,
        agent: str | None,
        input: str,
        *,
        id: str | None = None,
        on_behalf_of: str | None = None,
        context: JsonObject | None = None,
        continues: Run | str | None = None,
        files: Files = (),
        end_user: str | None = None,
    ) -> Run:
        """Start a run of the named agent, and return without waiting for it to end.

        id: makes a retry safe, since one id starts only one run. If you give none, the client makes
            one, and `Unavailable` has it in `extra["id"]`.
        on_behalf_of: the person who counts as the starter.
        context: a JSON object that rules and tools can read.
        continues: an ended run to follow up. The new run takes over that run's conversation,
            context and agent, so `agent` may be None. Following up one run twice starts two
            separate branches.
        files: up to 8 to attach. Each is a `Path` to upload, what `upload` returned, or its id.
        end_user: for a service with `end_users`, the customer whose run this is.
        """
        id = f"run_{uuid.uuid4().hex[:20]}" if id is None else id
        earlier = continues.id if isinstance(continues, Run) else continues
        more = {"on_behalf_of": on_behalf_of, "context": context, "continues": earlier}
        new = partial(transport.body_of, NewRun, agent=agent, input=input, id=id, **more)
        try:
            body = new(end_user=end_user, files=await self._attachable(files, id, end_user))
            return await self._http.post(Run, "/runs", body)
        except Unavailable as error:
            error.extra["id"] = id
            raise

    async def get_run(self, id: Run | str, *, wait: float = 0) -> Run:
        """Read a run. With `wait`, first wait up to that many seconds (300 at most) for its end."""
        return await self._http.get(Run, transport.path_of("run", id), wait=wait)

    async def list_runs(
        self,
        *,
        status: RunStatus | None = None,
        agent: str | None = None,
        parent_id: str | None = None,
        q: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Run]:
        """List runs, newest first. Pass a page's `next_cursor` as `cursor` for the next.

        q: text to search for. The search goes on until the page is full or the runs end.
        since, until: when the runs started. A `date` is a whole day in UTC, and a `datetime` with
            no zone is this machine's time.
        """
        query = {"status": status, "agent": agent, "parent_id": parent_id}
        query |= {"since": _in_iso(since), "until": _in_iso(until)}
        return await self._search(Page[Run], "/runs", q, limit, cursor=cursor, **query)

    async def wait_run(self, id: Run | str, timeout: float | str | None = None) -> Run:
        """Wait until the run ends, and return it. Raises `TimeoutError` after `timeout`.

        The wait survives restarts of the API. A run that failed or was cancelled is returned too,
        so check its `status`.
        """
        left = transport.countdown(timeout)
        run = await self.get_run(id)
        while not run.ended:
            if not left():
                raise TimeoutError(f"The run {run.id} is still {run.status}.")
            run = await transport.retry_unavailable(
                lambda: self.get_run(id, wait=min(left(), transport.POLL_SECONDS)), left()
            )
        return run

    async def run_events(self, id: Run | str, *, after: int = 0, wait: float = 0) -> list[Event]:
        """Return a run's events after the event id `after`. If none, wait up to `wait` seconds."""
        return await self._events(transport.path_of("run", id), after, wait)

    async def cancel_run(self, id: Run | str) -> Run:
        """Cancel a run. The run may not have `ended` yet when this returns.

        It ends only once a worker is up, and any tool with effects has finished.
        """
        return await self._http.post(Run, f"{transport.path_of('run', id)}/cancel")

    async def tell(
        self, run: Run | str, text: str, *, id: str | None = None, files: Files = ()
    ) -> Message:
        """Send a message, which the model reads at its next turn.

        `id` and `files` are as for `start_run`. Raises `Conflict`, whose `code` is `ended` if the
        run has ended.
        """
        return await self._message(NewMessage, transport.path_of("run", run), id, files, text=text)

    async def send_message(
        self,
        conversation_id: str,
        text: str,
        *,
        agent: str | None = None,
        id: str | None = None,
        files: Files = (),
        context: JsonObject | None = None,
        end_user: str | None = None,
    ) -> Message:
        """Send a message, which starts a conversation's next run or steers its open one.

        Follow the answer with `stream(message.run_id)`. The agent answers even while a request
        waits.

        conversation_id: an id of your own choice, or that of any run in the conversation.
        agent: the agent's name, which the first message needs.
        id, files, context, end_user: as for `start_run`.
        """
        path = transport.path_of("conversation", conversation_id)
        fields = {"text": text, "agent": agent, "context": context, "end_user": end_user}
        return await self._message(ConversationMessage, path, id, files, **fields)

    async def conversation(
        self,
        id: str,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        end_user: str | None = None,
    ) -> Page[Message]:
        """Read a conversation, masked and newest first.

        With `end_user`, read only what that customer may see. Another's raises `NotFound`.
        """
        path = f"{transport.path_of('conversation', id)}/messages"
        query = {"limit": limit, "cursor": cursor, "end_user": end_user}
        return await self._http.get(Page[Message], path, **query)

    async def transcript(
        self, run: Run | str, *, limit: int | None = None, cursor: str | None = None
    ) -> Page[Message]:
        """Read a run's conversation, masked and oldest first."""
        path = f"{transport.path_of('run', run)}/messages"
        return await self._http.get(Page[Message], path, limit=limit, cursor=cursor)

    async def get_request(
        self,
        id: Request | str,
        *,
        wait: float = 0,
        wait_call: float = 0,
        end_user: str | None = None,
    ) -> Request:
        """Read a request. With `wait`, first wait up to that many seconds for it to be settled.

        `wait` is at most 300. If the request is approved, `wait_call` then waits up to that many
        seconds for the call to end or to need approval again. With `end_user`, read only what that
        customer may see.
        """
        path = transport.path_of("request", id)
        return await self._http.get(
            Request, path, wait=wait, wait_call=wait_call or None, end_user=end_user
        )

    async def list_requests(
        self,
        *,
        status: RequestStatus | None = None,
        run_id: str | None = None,
        tool: str | None = None,
        agent: str | None = None,
        q: str | None = None,
        wait: float = 0,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Request]:
        """List requests: pending ones by deadline, others newest first.

        `q` is text to search for. If nothing matches, wait up to `wait` seconds for a match. Pass a
        page's `next_cursor` as `cursor` for the next page.
        """
        filters = {"status": status, "run_id": run_id, "tool": tool, "agent": agent}
        return await self._search(
            Page[Request], "/requests", q, limit, wait=wait, cursor=cursor, **filters
        )

    async def request_events(self, id: Request | str) -> list[Event]:
        """Return a request's whole timeline."""
        return await self._events(transport.path_of("request", id), 0, 0)

    async def request_conversation(
        self, id: Request | str, *, limit: int | None = None, cursor: str | None = None
    ) -> Page[Message]:
        """Read what led to a request, newest first and without other teams' calls."""
        path = f"{transport.path_of('request', id)}/conversation"
        return await self._http.get(Page[Message], path, limit=limit, cursor=cursor)

    async def approve(
        self,
        request: Request | str,
        *,
        comment: str | None = None,
        arguments: JsonObject | None = None,
        grant: GrantTerms | Mapping[str, Any] | None = None,
        note: str | None = None,
        end_user: str | None = None,
        revision: int | None = None,
        decision_id: str | None = None,
    ) -> Decided:
        """Approve a request. It stays pending if it needs more votes.

        request: the `Request` that the person looked at. If the call has been edited since, this
            raises `Conflict`. An id alone approves revision 1, unless you give `revision`.
        comment: a comment to keep with the approval.
        arguments: edited arguments, to run in place of the call's.
        grant: the terms of a standing approval for later calls.
        note: a private note, which only the request's approvers and admins can read.
        end_user: for a service with `end_users`, the customer whose decision this is.
        decision_id: makes a retry safe. If you give none, the client makes one, and `Unavailable`
            has it in `extra["decision_id"]`.
        """
        fields = {"comment": comment, "arguments": arguments, "grant": grant}
        fields |= {"note": note, "end_user": end_user}
        return await self._decide("approve", request, revision, decision_id=decision_id, **fields)

    async def reject(
        self,
        request: Request | str,
        *,
        reason: str | None = None,
        stop_run: bool = False,
        note: str | None = None,
        end_user: str | None = None,
        revision: int | None = None,
        decision_id: str | None = None,
    ) -> Decided:
        """Reject a call, or decline a question. The other arguments are as for `approve`.

        The model is told the `reason` and goes on, unless `stop_run` ends the run.
        """
        fields = {"reason": reason, "stop_run": stop_run}
        fields |= {"note": note, "end_user": end_user}
        return await self._decide("reject", request, revision, decision_id=decision_id, **fields)

    async def reply(
        self,
        request: Request | str,
        answer: str | None = None,
        *,
        value: Any = None,
        note: str | None = None,
        end_user: str | None = None,
        revision: int | None = None,
        decision_id: str | None = None,
    ) -> Decided:
        """Answer a question. The other arguments are as for `approve`.

        Give text or a single choice as `answer`. Give a form's dict or model, or a list of several
        choices, as `value`.
        """
        fields = {"answer": answer, "value": forms.plain(value), "decision_id": decision_id}
        fields |= {"note": note, "end_user": end_user}
        return await self._decide("reply", request, revision, **fields)

    async def reassign(
        self,
        request: Request | str,
        to: str,
        *,
        reason: str | None = None,
        from_: str | None = None,
        revision: int | None = None,
        decision_id: str | None = None,
    ) -> Decided:
        """Hand your seat as an approver of this request to the person `to`.

        An admin may hand on the seat of the person `from_`. The other arguments are as for
        `approve`.
        """
        fields = {"to": to, "from": from_, "reason": reason, "decision_id": decision_id}
        return await self._decide("reassign", request, revision, **fields)

    async def reveal(self, request: Request | str, *, revision: int | None = None) -> Revelation:
        """Return the `values` that Sayso masked by a guess, each with its `path` and its `text`.

        You must be able to vote on the request, and its timeline records the reveal. If the call
        has been edited since `request` was read, this raises `Conflict`.
        """
        if isinstance(request, Request) and revision is None:
            revision = request.revision
        body = transport.body_of(NewReveal, revision=revision)
        path = f"{transport.path_of('request', request)}/reveal"
        return await self._http.post(Revelation, path, body)

    async def go_away(self, to: str, until: date | str) -> Principal:
        """Make `to` your deputy until a `datetime` with a zone, or the end of a `date` in UTC.

        A day as text may name its zone, as in `2030-01-31[America/Los_Angeles]`.
        """
        body = transport.body_of(NewAway, to=to, until=until)
        return self._http.read(Principal, await self._http.send("PUT", "/me/away", body))

    async def come_back(self) -> Principal:
        """End your absence, if there is one."""
        return self._http.read(Principal, await self._http.send("DELETE", "/me/away"))

    async def list_budgets(
        self, *, rule: str | None = None, limit: int | None = None
    ) -> Page[Budget]:
        """List how much of each budget is used: up to `limit` for each rule, the fullest first."""
        return await self._http.get(Page[Budget], "/budgets", rule=rule, limit=limit)

    async def list_grants(
        self, *, limit: int | None = None, cursor: str | None = None, revoked: bool = False
    ) -> Page[Grant]:
        """List the caller's grants, or everyone's for an admin. `revoked` adds the revoked ones."""
        query = {"limit": limit, "cursor": cursor, "revoked": revoked or None}
        return await self._http.get(Page[Grant], "/grants", **query)

    async def revoke_grant(self, id: str) -> Grant:
        """Revoke a grant, as its giver or an admin."""
        response = await self._http.send("DELETE", transport.path_of("grant", id))
        return self._http.read(Grant, response)

    async def _message(
        self, kind: type[NewMessage], path: str, id: str | None, files: Files, **fields: Any
    ) -> Message:
        id = f"msg_{uuid.uuid4().hex[:20]}" if id is None else id
        try:
            attached = await self._attachable(files, f"{path} {id}", fields.get("end_user"))
            body = transport.body_of(kind, id=id, files=attached, **fields)
            return await self._http.post(Message, f"{path}/messages", body)
        except Unavailable as error:
            error.extra["id"] = id
            raise

    async def _decide(
        self, action: Action, request: Request | str, revision: int | None, **fields: Any
    ) -> Decided:
        if isinstance(request, Request):
            revision = request.revision if revision is None else revision
            request = request.id
        if fields["decision_id"] is None:
            fields["decision_id"] = f"dec_{uuid.uuid4().hex}"
        body = transport.body_of(BODIES[action], revision=revision, **fields)
        try:
            response = await self._http.send(
                "POST", f"{transport.path_of('request', request)}/{action}", body
            )
        except Unavailable as error:
            error.extra["decision_id"] = body.decision_id
            raise
        return Decided(self._http.read(Request, response), confirmed=response.status_code == 200)

    async def _search(
        self, kind: type[Page[T]], path: str, q: str | None, limit: int | None, **query: Any
    ) -> Page[T]:
        """Read a page of a list. The API cuts a long search short, so ask on until it is full."""
        page = await self._http.get(kind, path, q=q, limit=limit, **query)
        query.pop("wait", None)
        while q and page.next_cursor and (room := (limit or _DEFAULT_LIMIT) - len(page)):
            query["cursor"] = page.next_cursor
            more = await self._http.get(kind, path, q=q, limit=room, **query)
            page = more.but(items=page.items + more.items)
        return page

    async def _events(self, path: str, after: int, wait: float) -> list[Event]:
        events: list[Event] = []
        cursor: str | None = str(after)
        while cursor:
            page = await self._http.get(
                Page[Event], f"{path}/events", cursor=cursor, wait=wait or None
            )
            events += page.items
            cursor = page.next_cursor
        return events


def _in_iso(when: date | str | None) -> str | None:
    if isinstance(when, datetime) and when.tzinfo is None:
        when = when.astimezone()
    return when.isoformat() if isinstance(when, date) else when
