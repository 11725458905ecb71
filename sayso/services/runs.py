"""Starting, reading and cancelling runs."""

import uuid
from typing import Any

from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDConflictPolicy,
    WorkflowIDReusePolicy,
)
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from sayso.core import names, timeline
from sayso.core.base import Record
from sayso.core.errors import Conflict, Forbidden, Invalid, NotFound
from sayso.core.ids import digest
from sayso.core.limits import INLINE_INPUT_CHARS
from sayso.core.messages import RunInput
from sayso.core.names import RUN_WORKFLOW
from sayso.core.people import Principal
from sayso.core.runs import NewRun, Page, Run
from sayso.core.text import did_you_mean
from sayso.core.withholding import without_notes
from sayso.ledger.runs import start_digest
from sayso.runtime.reconciler import abandon
from sayso.runtime.runtime import Runtime
from sayso.services.decisions import CONFIRM_SECONDS, note_if_no_worker


async def start_run(runtime: Runtime, caller: Principal, new: NewRun) -> tuple[Run, bool]:
    """Start a run unless it exists. Return it, and whether this call started it."""
    long = len(new.input) > INLINE_INPUT_CHARS
    start = RunInput(
        agent=new.agent,
        input="" if long else new.input,
        input_ref=digest(new.input) if long else None,
        started_by=starter(runtime, caller, new.agent, new.on_behalf_of),
        opened_by=caller.name,
        ledger=runtime.ledger.id,
    )
    id, body = new.id or f"run_{uuid.uuid4().hex[:20]}", start_digest(start)
    earlier = await runtime.ledger.runs.digest(id) if new.id else None
    if earlier is None:
        await _check_agent(runtime, caller, new.agent)
        if long:
            await runtime.ledger.values.put(new.input, start.input_ref)
        # Temporal first: a row with no workflow behind it would look like a run for ever.
        earlier = await start_workflow(runtime, RUN_WORKFLOW, start, id, new.agent, body)
    if earlier not in (None, body):
        raise Conflict(f"The id {id!r} belongs to a run that was started with another body.")
    run = await runtime.ledger.runs.create(id, start)
    if earlier is None:
        await note_if_no_worker(runtime, timeline.RUN_DELAYED, id)
    return run, earlier is None


def starter(runtime: Runtime, caller: Principal, agent: str, on_behalf_of: str | None) -> str:
    """Name who counts as having started something, if the caller may start it at all."""
    if not caller.may_use(agent):
        allowed = ", ".join(caller.agents) or "none"
        raise Forbidden(f"{caller.name} may not use the agent {agent!r}. It may use: {allowed}.")
    if on_behalf_of is None or on_behalf_of == caller.name:
        return caller.name
    if caller.role != "service":
        raise Forbidden("on_behalf_of: only a service may act for someone else.")
    runtime.config.check_on_behalf_of(on_behalf_of)
    return on_behalf_of


async def start_workflow(
    runtime: Runtime, workflow: str, argument: Record, id: str, agent: str, body_digest: str
) -> str | None:
    """Start it once, ever. If the id is taken, return the digest that it was started with."""
    temporal = runtime.temporal
    labels = {names.AGENT: agent, names.STATUS: "running"} if temporal.indexed else {}
    pairs = [SearchAttributePair(SearchAttributeKey.for_keyword(k), v) for k, v in labels.items()]
    async with temporal.calling() as client:
        try:
            await client.start_workflow(
                workflow,
                argument,
                id=id,
                task_queue=runtime.settings.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                id_conflict_policy=WorkflowIDConflictPolicy.FAIL,
                memo={"body": body_digest},
                search_attributes=TypedSearchAttributes(pairs),
                static_summary=f"Agent {agent}"[:100],
                request_eager_start=True,
            )
        except WorkflowAlreadyStartedError:
            described = await client.get_workflow_handle(id).describe()
            ours = described.task_queue == runtime.settings.task_queue
            return str(await described.memo_value("body", "")) if ours else ""
    return None


async def _check_agent(runtime: Runtime, caller: Principal, agent: str) -> None:
    processes = runtime.processes
    if agent not in processes.agents:
        await processes.refresh()
    if agent not in processes.agents:
        known = sorted(name for name in processes.agents if caller.may_use(name))
        listed = f"Known agents: {', '.join(known)}." if known else "No worker has published any."
        hint = did_you_mean(agent, known)
        raise Invalid(f"There is no agent {agent!r}.{hint} {listed}", known_agents=known)


async def get_run(runtime: Runtime, viewer: Principal, id: str, wait: float = 0) -> Run:
    """Read a run, waiting up to `wait` seconds for its end. One that is hidden is not found."""

    async def read() -> Run:
        if run := await runtime.ledger.runs.get(id, viewer):
            return _as_seen(run, viewer)
        raise NotFound(f"There is no run {id!r} that {viewer.name} can see.")

    return await runtime.watcher.until(id, read, lambda run: run.ended, wait, kinds="run.")


async def list_runs(runtime: Runtime, viewer: Principal, **query: Any) -> Page[Run]:
    page = await runtime.ledger.runs.list(viewer, **query)
    return page.map(lambda run: _as_seen(run, viewer))


def _as_seen(run: Run, viewer: Principal) -> Run:
    """A run that a rejection stopped quotes it, and the viewer may be of another team."""
    if run.error and not may_cancel(run, viewer):
        return run.but(error=without_notes(run.error))
    return run


def may_cancel(run: Run, caller: Principal) -> bool:
    return caller.admin or caller.name in (run.started_by, run.opened_by)


async def cancel_run(runtime: Runtime, caller: Principal, id: str) -> Run:
    """Cancel a run. It has not ended while no worker is up, or a tool with effects runs."""
    run = await get_run(runtime, caller, id)
    if not may_cancel(run, caller):
        raise Forbidden(f"Only {run.started_by}, who started this run, or an admin may cancel it.")
    if not run.ended:
        reason = f"cancelled by {caller.name}"
        try:
            async with runtime.temporal.calling() as client:
                await client.get_workflow_handle(id).cancel(reason=reason)
        except RPCError:
            # It has just ended, or its workflow is gone and so can never record an end.
            if run.status == "stuck":
                await abandon(runtime, id, "cancelled", reason)
            await get_run(runtime, caller, id, CONFIRM_SECONDS)
        else:
            await _note_if_slow(runtime, caller, id)
        run = await get_run(runtime, caller, id)
    if run.ended and run.status != "cancelled":
        raise Conflict(f"This run has already {run.status}.")
    return run


async def _note_if_slow(runtime: Runtime, caller: Principal, id: str) -> None:
    """Give a worker a moment to end the run. If none does, record that the cancel is queued."""
    if await runtime.processes.finds_worker():
        await get_run(runtime, caller, id, CONFIRM_SECONDS)
    await runtime.ledger.runs.note_cancel(id, caller.name)
