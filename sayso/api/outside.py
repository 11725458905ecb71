"""Lone requests: opening one, claiming its approval, and recording what the call did."""

import uuid
from contextlib import AbstractAsyncContextManager
from typing import Any

from temporalio.client import WorkflowExecutionStatus

from sayso.activities.results import result_of
from sayso.api.context import Api
from sayso.api.starting import start_workflow, starter
from sayso.core import calls as endings
from sayso.core import ids
from sayso.core.calls import Ending, Subject
from sayso.core.errors import Conflict, Forbidden, Unavailable
from sayso.core.limits import check_json
from sayso.core.masking import scrub
from sayso.core.messages import REQUEST_WORKFLOW
from sayso.core.outside import (
    Approved,
    Assessed,
    LoneInput,
    NewRequest,
    OpenedRequest,
    Report,
    body_digest,
    by_policy,
)
from sayso.core.people import Principal
from sayso.core.requests import Request
from sayso.ledger.outside import LoneCalls
from sayso.runtime.background import beside, every

OPEN_SECONDS = 10
SWEEP_SECONDS = 60


class Opening:
    """One `POST /v1/requests`."""

    def __init__(self, api: Api, caller: Principal, new: NewRequest) -> None:
        self._api, self._new, self._opener = api, new, caller.name
        self._starter = starter(api, caller, new.agent, new.on_behalf_of)
        check_json(new.arguments)
        self._store = LoneCalls(api.ledger.db)
        self._subject = new.subject(self._starter, api.runtime.fleet.assess)
        self._owner = new.claim_id or uuid.uuid4().hex
        self.created = False
        """Whether this call made the request."""

    async def open(self) -> OpenedRequest:
        new, runtime, verdict = self._new, self._api.runtime, self._subject.verdict
        plain = verdict is not None and verdict.effect != "ask"
        if new.join and not plain:
            return await self._claim_if_plain(await self._join())
        # From the claim's id, so that a claimer whose reply was lost finds its request again.
        id = new.id or f"req_{ids.digest([self._opener, self._owner, self._subject.digest])[:24]}"
        agreed = runtime.fleet.worker_versions == {runtime.config.policy.version}
        if plain and agreed and (recorded := await self._record(id)):
            return recorded
        found = await self._store.opened(id) or await self._start(id)
        if found is None:
            raise Conflict(f"The workflow for {id!r} ended before it opened. Use another id.")
        self._check_body(id, found[1])
        return await self._claim_if_plain(found[0])

    async def _record(self, id: str) -> OpenedRequest | None:
        """The shortcut: no workflow, and one transaction."""
        subject, assessed = self._subject, Assessed.of(self._subject)
        state = assessed.settled(id, self._starter, await self._api.runtime.now())
        claimed = self._new.claim and assessed.allowed
        owner = self._owner if claimed else None
        if not await self._store.record(state, subject, self._opener, owner):
            return None
        self.created = True
        fields = {**dict(state), **dict(subject.shown)}
        return OpenedRequest(**fields, opened_by=self._opener, claimed=claimed)

    async def _join(self) -> Request:
        choices = tuple(scrub(choice) for choice in self._new.choices or ()) or None
        dead: set[str] = set()
        while True:
            now = await self._api.runtime.now()
            live = await self._store.to_join(
                self._subject, choices, self._opener, self._starter, now, dead
            )
            if isinstance(live, Request):
                return live
            if found := await self._start(live):
                return found[0]
            dead.add(live)

    async def _start(self, id: str) -> tuple[Request, str] | None:
        """Have a worker open it. None if its workflow has ended without doing so."""
        api, new, fleet = self._api, self._new, self._api.runtime.fleet
        if not fleet.has_worker:
            await fleet.refresh()
        if not fleet.has_worker:
            raise Unavailable(
                "No worker is running, so the request cannot be opened. Start `sayso worker`."
            )
        start = LoneInput(
            agent=new.agent,
            body_ref=await api.ledger.values.put(new.model_dump(mode="json", exclude_unset=True)),
            started_by=self._starter,
            opened_by=self._opener,
        )
        workflow = ids.workflow_id(None, id)
        earlier = await start_workflow(
            api, REQUEST_WORKFLOW, start, workflow, new.agent, self._body
        )
        self.created = earlier is None
        if earlier is not None:
            if not new.join:
                self._check_body(id, earlier)
            async with api.runtime.temporal.calling() as client:
                status = (await client.get_workflow_handle(workflow).describe()).status
            if status != WorkflowExecutionStatus.RUNNING:
                return await self._store.opened(id)
        found = await api.feed.until(id, lambda: self._store.opened(id), bool, OPEN_SECONDS)
        if found is None:
            again = "Send it again" if new.id or new.join else f"Send it again with the id {id}"
            raise Unavailable(
                f"Temporal has the request, but no worker has opened it yet. {again}.",
                request_id=id,
            )
        return found

    @property
    def _body(self) -> str:
        return body_digest(self._subject, self._opener, self._starter)

    def _check_body(self, id: str, earlier: str) -> None:
        if earlier != self._body:
            raise Conflict(f"The id {id!r} belongs to a request with another body or opener.")

    async def _claim_if_plain(self, request: Request) -> OpenedRequest:
        claimed = None
        if self._new.claim and request.status == "approved" and by_policy(request):
            claimed = await _claim(self._api, request.id, self._owner)
        return OpenedRequest(**dict(request), claimed=isinstance(claimed, Approved))


async def claim(api: Api, caller: Principal, id: str, claim_id: str | None) -> Approved:
    request = await _own(api, caller, id)
    starter(api, caller, request.agent, None)  # The config may have taken the agent from it.
    claimed = await _claim(api, id, claim_id or uuid.uuid4().hex)
    if isinstance(claimed, Conflict):
        raise claimed
    return claimed


async def report(api: Api, caller: Principal, id: str, body: Report) -> Request:
    def read(subject: Subject) -> tuple[Ending, Any, str | None]:
        if body.error is None:
            result = result_of(body.result, subject)
            return result.ending, result.output, result.shown
        harmless = bool(subject.call and subject.call.read_only)
        return endings.failed(body.error, harmless=harmless), body.error, None

    request = await _own(api, caller, id)
    await LoneCalls(api.ledger.db).report(request, read)
    return request


async def _claim(api: Api, id: str, owner: str) -> Approved | Conflict:
    fleet = api.runtime.fleet
    await fleet.refresh()  # A deny rule that was deployed a moment ago must count.
    return await LoneCalls(api.ledger.db).claim(id, owner, fleet.assess, await api.runtime.now())


async def _own(api: Api, caller: Principal, id: str) -> Request:
    request = await api.ledger.requests.get(id)
    if request is None or request.opened_by != caller.name:
        request = await api.request(id, caller)  # Slower, and hides what the caller may not see.
    if request.run_id or request.opened_by is None:
        raise Forbidden(f"Request {id} belongs to a workflow, which makes the call itself.")
    if request.opened_by != caller.name:
        raise Forbidden(f"Only {request.opened_by}, who opened request {id}, may act on its call.")
    return request


def closing_abandoned(api: Api) -> AbstractAsyncContextManager[None]:
    """No workflow watches an approved lone call, so one that its caller left is closed here."""
    since = None

    async def sweep() -> None:
        nonlocal since
        now = await api.runtime.now()
        await LoneCalls(api.ledger.db).close_abandoned(now, since)
        since = now

    return beside(every(SWEEP_SECONDS, sweep, "close abandoned calls"))
