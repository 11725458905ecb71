"""External requests: opening one, claiming its approval, and recording what the call did."""

import uuid
from collections.abc import Collection

from temporalio.client import WorkflowExecutionStatus

from sayso.core import ids
from sayso.core.base import JsonObject
from sayso.core.calls.external import (
    Approved,
    NewClaim,
    NewRequest,
    OpenedRequest,
    Report,
    body_digest,
    by_policy,
    first_state,
)
from sayso.core.errors import Conflict, Forbidden, Unavailable
from sayso.core.masking.masks import scrub
from sayso.core.people.principals import Principal
from sayso.core.requests.state import Request
from sayso.core.wire.names import REQUEST_WORKFLOW
from sayso.core.wire.workflow_inputs import ExternalInput
from sayso.ledger.calls.budgets import Overdrawn
from sayso.runtime import reports
from sayso.runtime.granting import meeting
from sayso.runtime.runtime import Runtime
from sayso.services.refusals import state_of
from sayso.services.request_reads import find_request
from sayso.services.starts import check_may_vouch, is_same_body, start_workflow, starter

OPEN_SECONDS = 10


class Opening:
    """Opens one external request, or finds the one that the caller opened before."""

    def __init__(self, runtime: Runtime, caller: Principal, new: NewRequest) -> None:
        self._runtime, self._new, self._opener = runtime, new, caller.name
        self._starter = starter(runtime, caller, new.agent, new.on_behalf_of)
        new.check_sizes()
        check_may_vouch(caller, context=new.context, facts=new.facts)
        self._store = runtime.ledger.external
        self._subject = runtime.assess_external(new, self._starter, caller.name)
        self._owner = new.claim_id or uuid.uuid4().hex
        self.created = False
        """Whether `open` created the request, rather than finding it."""

    async def open(self) -> OpenedRequest:
        """Open the request, or return the earlier request that this one repeats or joins.

        No workflow is started if policy allows or denies the call outright, and every worker has
        the same policy as this process.
        """
        new, verdict = self._new, self._subject.verdict
        plain = verdict is not None and verdict.effect != "ask"
        # Policy allows this call, but an earlier try may have been over budget and so have asked
        # people. Join that request if it is still pending or approved.
        if new.join and self._subject.charges and isinstance(live := await self._live(()), Request):
            return await self._claim_if_plain(live)
        id = new.id or self._derived_id()
        try:
            if plain and (recorded := await self._record(id)):
                return recorded
        except Overdrawn:
            plain = False
        if not (plain or new.may_ask or await self._is_granted()):
            raise Conflict("It would ask someone, and `may_ask` is false.", code="would_ask")
        if new.join and not plain:
            return await self._claim_if_plain(await self._join())
        found = await self._store.opened(id) or await self._start(id)
        if found is None:
            raise Conflict(f"The workflow for {id!r} ended before it opened. Use another id.")
        self._check_body(id, found[1])
        return await self._claim_if_plain(found[0])

    async def _is_granted(self) -> bool:
        """Tell whether the current grants meet every rule that asks."""
        runtime, subject = self._runtime, self._subject
        terms = subject.verdict.terms if subject.verdict else ()
        meets, now = meeting(runtime), await runtime.now()
        met = await runtime.ledger.grants.would_meet(subject, meets, self._starter, now)
        return bool(met) and all(rule.name in met for rule in terms)

    def _derived_id(self) -> str:
        """Derive the request's id from the claim's id, so that a retry finds the same request."""
        return f"req_{ids.digest([self._opener, self._owner, self._subject.public_digest])[:24]}"

    async def _record(self, id: str) -> OpenedRequest | None:
        """Store a call that policy allows or denies outright, in one transaction with no workflow.

        Return the request only if it is new and allowed. On None, `open` reads the request from the
        ledger, or has a worker open it. Nothing is stored unless every worker has this process's
        policy. Raises `Overdrawn` if the call does not fit a budget.
        """
        runtime, subject = self._runtime, self._subject
        now = await runtime.now()
        if runtime.processes.worker_versions != {runtime.config.policy.version}:
            if subject.charges and (
                found := await runtime.ledger.budgets.shortfalls(subject, None, now)
            ):
                raise Overdrawn({id: found})
            return None
        question = runtime.config.policy.question_terms()
        state = first_state(id, self._new, subject, question, self._starter, now)
        claimed = self._new.claim and state.status == "approved"
        owner = self._owner if claimed else None
        if not await self._store.record(state, subject, self._opener, owner):
            return None
        self.created = True
        if state.status != "approved":
            return None
        # An allowed call is the hot path, so its request is not read back.
        fields = {**dict(state), **dict(subject.shown)}
        fields["call_status"] = "running" if claimed else "waiting"
        return OpenedRequest(**fields, opened_by=self._opener, claimed=claimed)

    async def _live(self, dead: Collection[str]) -> Request | str:
        """Return an earlier request that this call can join, or else the id for a new request.

        `dead` has the ids not to use, because their workflows ended without opening a request.
        """
        choices = tuple(scrub(choice, ()) for choice in self._new.choices or ()) or None
        now = await self._runtime.now()
        return await self._store.to_join(
            self._subject, choices, self._new.multiple, self._opener, self._starter, now, dead
        )

    async def _join(self) -> Request:
        dead: set[str] = set()
        while True:
            live = await self._live(dead)
            if isinstance(live, Request):
                return live
            if found := await self._start(live):
                return found[0]
            dead.add(live)

    async def _start(self, id: str) -> tuple[Request, str] | None:
        """Have a worker open the request. Return None if its workflow ended without doing so."""
        runtime, new = self._runtime, self._new
        if not await runtime.processes.finds_worker():
            raise Unavailable(
                "No worker is running on the default task queue, so the request cannot be opened. "
                "Start `sayso worker`."
            )
        workflow, body = ids.workflow_id(None, id), new.model_dump(mode="json", exclude_unset=True)
        (body_ref,) = await runtime.ledger.values.put(workflow, body)
        start = ExternalInput(
            agent=new.agent, body_ref=body_ref, started_by=self._starter, opened_by=self._opener
        )
        earlier = await start_workflow(
            runtime, REQUEST_WORKFLOW, start, workflow, new.agent, self._body
        )
        self.created = earlier is None
        if earlier is not None:
            if not new.join:
                self._check_body(id, earlier)
            status = (await runtime.temporal.describe(workflow)).status
            if status != WorkflowExecutionStatus.RUNNING:
                return await self._store.opened(id)
        found = await runtime.watcher.until(id, lambda: self._store.opened(id), bool, OPEN_SECONDS)
        if found is None:
            again = "Send it again" if new.id or new.join else f"Send it again with the id {id}"
            message = f"Temporal has the request, but no worker has opened it yet. {again}."
            raise Unavailable(message, request_id=id)
        return found

    @property
    def _body(self) -> str:
        return body_digest(self._subject, self._opener, self._starter)

    def _check_body(self, id: str, earlier: str) -> None:
        if not is_same_body(self._runtime, earlier, self._body):
            raise Conflict(f"The id {id!r} belongs to a request with another body or opener.")

    async def _claim_if_plain(self, request: Request) -> OpenedRequest:
        claimed = None
        if self._new.claim and request.status == "approved" and by_policy(request):
            claimed = await _claim(self._runtime, request.id, self._owner)
        return OpenedRequest(**dict(request), claimed=isinstance(claimed, Approved))


async def claim(runtime: Runtime, caller: Principal, id: str, body: NewClaim) -> Approved:
    """Claim the approval of the caller's own request, or raise `Conflict` with the reason."""
    request = await _own(runtime, caller, id)
    # The caller may have lost the right to use this agent.
    starter(runtime, caller, request.agent, None)
    if body.arguments is not None:
        await _require_arguments(runtime, request, body.arguments)
    claimed = await _claim(runtime, id, body.claim_id or uuid.uuid4().hex)
    if isinstance(claimed, Conflict):
        raise claimed
    return claimed


async def _require_arguments(runtime: Runtime, request: Request, arguments: JsonObject) -> None:
    """Refuse a claim whose arguments differ from those approved, leaving the approval unclaimed."""
    if request.pending:  # Otherwise an edit could be approved between this check and the claim.
        message = f"Request {request.id} is pending, so there is no approval to claim."
        raise Conflict(message, code="unapproved", request_status=request.status)
    if request.status == "approved" and not request.erased_at:
        call = (await runtime.ledger.values.subject(request.subject)).call
        if call and not ids.same_json(call.arguments, arguments):
            message = f"Request {request.id} is approved with other arguments."
            raise Conflict(message, code="edited", arguments=call.arguments)


async def report(runtime: Runtime, caller: Principal, id: str, body: Report) -> Request:
    """Record the outcome of a call that the caller has claimed."""
    request = await _own(runtime, caller, id)
    await reports.record(runtime.ledger, request, body)
    return request


async def withdraw(runtime: Runtime, caller: Principal, id: str) -> Request:
    """Take back a request that is pending, or approved and not claimed. Doing it again is safe."""
    request, reason = await _own(runtime, caller, id), f"withdrawn by {caller.name}"
    if request.status not in ("pending", "approved", "cancelled"):
        message = f"Request {id} is {request.outcome}, so there is nothing to withdraw."
        raise Conflict(message, code="settled", **state_of(request))
    await runtime.ledger.external.withdraw(id, reason)
    await runtime.courier.flush(request.workflow_id)
    return await _own(runtime, caller, id)


async def _claim(runtime: Runtime, id: str, owner: str) -> Approved | Conflict:
    return await runtime.ledger.external.claim(id, owner, await runtime.today())


async def _own(runtime: Runtime, caller: Principal, id: str) -> Request:
    """Return an external request that the caller opened. Raises `Forbidden` or `NotFound`."""
    request = await runtime.ledger.requests.get(id)
    if request is None or not caller.was(request.opened_by, request.created_at):
        # Raises `NotFound` unless the caller may see it.
        request = await find_request(runtime, caller, id)
    if request.run_id or request.opened_by is None:
        raise Forbidden(f"Request {id} belongs to a workflow, which makes the call itself.")
    if not caller.was(request.opened_by, request.created_at):
        raise Forbidden(f"Only {request.opened_by}, who opened request {id}, may act on its call.")
    return request
