"""The client's methods for external requests, from an agent that runs outside Sayso."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any, Unpack

from sayso.client.methods import RunCalls
from sayso.client.transport import POLL_SECONDS, body_of, countdown, log, path_of, retry_unavailable
from sayso.core.arguments import forms
from sayso.core.base import JsonObject
from sayso.core.calls import external
from sayso.core.calls.external import Circumstances
from sayso.core.calls.external_claims import UNCLAIMABLE, claim_seconds, for_model
from sayso.core.calls.reporting import report_of
from sayso.core.errors import Conflict, NotFound, SaysoError, Unavailable
from sayso.core.requests.state import Request

# How long to retry through an outage when no deadline applies.
PATIENCE_SECONDS = 60
WITHDRAW_SECONDS = 5
_withdrawals: set[asyncio.Task[None]] = set()


class ExternalCalls(RunCalls):
    """The part of `Client` that opens, claims, reports and withdraws external requests."""

    _agent: str

    async def request_approval(
        self,
        tool: str,
        arguments: JsonObject | None = None,
        *,
        agent: str | None = None,
        id: str | None = None,
        server: str | None = None,
        on_behalf_of: str | None = None,
        timeout: float | str | None = None,
        read_only: bool = False,
        parameters: JsonObject | None = None,
        secret: Sequence[str] = (),
        public: Sequence[str] = (),
        omitted: Sequence[str] = (),
        **circumstances: Unpack[Circumstances],
    ) -> external.Approved:
        """Wait until policy or people allow a call, and claim the approval. Else raise `Refused`.

        Make the call with the returned `arguments`, which include any edits, and then `report` it.

        tool, arguments, server: the call, as rules and reviewers see it.
        agent: the agent's name for rules, in place of the client's.
        id: lets a program that restarts resume the same request. If the approval was claimed
            before, `Refused` has the code `spent`, and the call's `result` if that was reported
            whole. Without an id, cancelling the wait withdraws the request. If the program is
            killed instead, the request stays in the inbox, and approving it runs nothing.
        on_behalf_of: the person who counts as the starter.
        timeout: how long the request waits for people, if the config does not say.
        read_only, secret, public: as for `sayso.tool`.
        parameters: a JSON Schema that a reviewer's edit must fit.
        omitted: the paths of the arguments that only hold their defaults.
        task, last_words, preview: for reviewers, what the agent was asked to do, what the model
            said as it made the call, and what the call would do.
        context, facts: JSON objects for rules and reviewers. Only a service or an admin may send
            them.
        session: your name for the conversation. Grants and budgets treat a session as a run.
        """
        call = {"agent": agent, "server": server, "tool": tool, "arguments": arguments}
        hints = {"read_only": read_only, "parameters": parameters, "secret": secret}
        hints |= {"public": public, "omitted": omitted}
        terms = {"on_behalf_of": on_behalf_of, "timeout": timeout}
        async with self._settled(id, **call, **hints, **terms, **_known(circumstances)) as request:
            while request.status == "approved":
                claiming = partial(self.claim, request.id, claim_id=uuid.uuid4().hex)
                try:
                    return await retry_unavailable(claiming, claim_seconds(request.rules))
                except Conflict as error:
                    if code := UNCLAIMABLE.get(error.code):
                        extra: JsonObject = error.extra | {"code": code, "request_id": request.id}
                        raise external.Refused(for_model(error), **extra) from None
                    if error.code != "unapproved":
                        raise
                request = await self.wait_request(request.id)  # A stricter rule has reopened it.
            raise external.refusal_of(request)

    async def ask(
        self,
        question: str,
        choices: Sequence[str] | None = None,
        *,
        multiple: bool = False,
        form: forms.Form | None = None,
        agent: str | None = None,
        id: str | None = None,
        on_behalf_of: str | None = None,
        timeout: float | str | None = None,
        **circumstances: Unpack[Circumstances],
    ) -> Any:
        """Ask a person a question and wait for the answer. Raises `Refused` if none is given.

        The answer is text, a list of `choices` with `multiple`, or an instance of `form`. A form
        that is a JSON Schema gives a dict. The server checks only a form's schema, so the class's
        own validators may still raise `Invalid` here. The other arguments are as for
        `request_approval`.
        """
        about = {"agent": agent, "question": question, "choices": choices}
        shape = {"multiple": multiple, "form": form}
        terms = {"on_behalf_of": on_behalf_of, "timeout": timeout}
        async with self._settled(id, **about, **shape, **terms, **_known(circumstances)) as request:
            if request.answer is None:
                raise external.refusal_of(request)
        return forms.filled_in(form, request.answer) if isinstance(form, type) else request.value

    async def open_request(
        self,
        *,
        agent: str | None = None,
        tool: str | None = None,
        arguments: JsonObject | None = None,
        question: str | None = None,
        choices: Sequence[str] | None = None,
        multiple: bool = False,
        form: forms.Form | None = None,
        id: str | None = None,
        server: str | None = None,
        on_behalf_of: str | None = None,
        timeout: float | str | None = None,
        read_only: bool = False,
        parameters: JsonObject | None = None,
        secret: Sequence[str] = (),
        public: Sequence[str] = (),
        omitted: Sequence[str] = (),
        join: bool = False,
        claim: bool = False,
        **circumstances: Unpack[Circumstances],
    ) -> external.OpenedRequest:
        """Open an external request, and return without waiting for people.

        Give a `tool` as for `request_approval`, or a `question` as for `ask`. If policy allows or
        denies the call, the request comes back settled.

        join: return the live request for the same call, if there is one, and open no other.
        claim: if policy allows the call outright, claim it too. The reply then has `claimed`.

        After `Unavailable`, retry with `id=error.extra["id"]`, or with `join` as before.
        """
        body = body_of(
            external.NewRequest,
            agent=self._agent if agent is None else agent,
            tool=tool,
            arguments=arguments,
            question=question,
            choices=choices,
            multiple=multiple or None,
            form=form,
            id=_new_id() if id is None and not join else id,
            server=server,
            on_behalf_of=on_behalf_of,
            timeout=timeout,
            read_only=read_only,
            parameters=parameters,
            secret=secret,
            public=public or None,
            omitted=omitted or None,
            join=join,
            claim=claim,
            claim_id=uuid.uuid4().hex if claim else None,
            **_known(circumstances),
        )
        try:
            return await self._http.post(external.OpenedRequest, "/requests", body)
        except Unavailable as error:
            error.extra["id"] = body.id
            raise

    async def wait_request(
        self, request: Request | str, timeout: float | str | None = None
    ) -> Request:
        """Wait until a request is settled, and return it. Raises `TimeoutError` after `timeout`.

        The wait survives restarts of the API. An outage raises `Unavailable` only once it has
        outlasted `timeout` or the request's own deadline.
        """
        left = countdown(timeout)
        id = request if isinstance(request, str) else request.id
        if isinstance(request, str):
            request = await retry_unavailable(
                lambda: self.get_request(id), min(left(), PATIENCE_SECONDS)
            )
        while request.pending:
            if not left():
                raise TimeoutError(f"The request {id} is still pending.")
            open_for = max(0, (request.expires_at - datetime.now(UTC)).total_seconds())
            request = await retry_unavailable(
                lambda: self.get_request(id, wait=min(left(), POLL_SECONDS)),
                min(left(), open_for + PATIENCE_SECONDS),
            )
        return request

    async def claim(self, id: str, *, claim_id: str | None = None) -> external.Approved:
        """Take the right to make an approved call once, and get the arguments to make it with.

        If the reply is lost, repeat the claim with the same `claim_id`. Any other claim is refused.
        Raises `Conflict`, whose `code` is `unapproved`, `spent`, `lapsed`, `denied` or `withdrawn`.
        With `spent`, its `extra` has the call's `result` if that was reported whole.
        """
        claim_id = uuid.uuid4().hex if claim_id is None else claim_id
        body = body_of(external.NewClaim, claim_id=claim_id)
        return await self._http.post(external.Approved, f"{path_of('request', id)}/claim", body)

    async def report(
        self,
        id: str,
        *,
        result: Any = None,
        error: str | None = None,
        unknown: bool = False,
        skipped: bool = False,
    ) -> None:
        """Record the outcome of a claimed call: its `result`, or its `error`.

        `id` is the request's id. The result may be any value, and is cut if it is too large. With
        `error`, set `unknown` if nobody can tell whether the call had its effect, or `skipped` if
        it was not made.
        """
        await self._send_report(id, report_of(result, error, unknown=unknown, skipped=skipped))

    async def _send_report(self, id: str, report: external.Report) -> None:
        await self._http.post(Request, f"{path_of('request', id)}/outcome", report)

    async def withdraw(self, request: Request | str) -> Request:
        """Take back a request that is pending, or approved but unclaimed. Else raise `Conflict`."""
        return await self._http.post(Request, f"{path_of('request', request)}/withdraw")

    @asynccontextmanager
    async def _settled(self, id: str | None, **fields: Any) -> AsyncIterator[Request]:
        """Open a request, and yield it once it is settled. If cancelled, withdraw the request.

        A request with the caller's own `id` is left open, because the caller can resume it by that
        id.
        """
        own_id = _new_id() if id is None else id
        opening = asyncio.ensure_future(
            retry_unavailable(partial(self.open_request, id=own_id, **fields), PATIENCE_SECONDS)
        )
        try:
            # Shielded: a request cannot be withdrawn until the call that opens it has finished.
            yield await self.wait_request(await asyncio.shield(opening))
        except asyncio.CancelledError:
            if id is None:
                # In a task of its own, since some frameworks cancel a task again at each await.
                _withdrawals.add(task := asyncio.create_task(self._give_up(own_id, opening)))
                task.add_done_callback(_withdrawals.discard)
                await asyncio.shield(task)
            else:
                opening.cancel()
            raise

    async def _give_up(self, id: str, opening: "asyncio.Future[Any]") -> None:
        try:
            async with asyncio.timeout(WITHDRAW_SECONDS):
                await asyncio.wait([opening])
                await self.withdraw(id)
        except (Conflict, NotFound):
            pass  # It is settled already, or never opened.
        except (SaysoError, TimeoutError) as error:
            log.warning("Request %s was not withdrawn. %s", id, str(error) or "Sayso is slow.")
        finally:
            opening.cancel()


def _known(circumstances: Circumstances) -> JsonObject:
    for name in sorted(circumstances.keys() - Circumstances.__annotations__):
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    return dict(circumstances)


def _new_id() -> str:
    return f"req_{uuid.uuid4().hex[:24]}"
