"""Starting and cancelling runs."""

import uuid

from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDConflictPolicy,
    WorkflowIDReusePolicy,
)
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from sayso.api.context import Api
from sayso.api.deciding import CONFIRM_SECONDS
from sayso.core import attributes
from sayso.core.base import Record
from sayso.core.errors import Conflict, Forbidden, Invalid
from sayso.core.ids import digest
from sayso.core.messages import INLINE_INPUT_CHARS, RUN_WORKFLOW, RunInput
from sayso.core.people import Principal
from sayso.core.runs import NewRun, Run
from sayso.core.text import did_you_mean
from sayso.ledger.runs import start_digest
from sayso.runtime.reconciler import abandon


async def start_run(api: Api, caller: Principal, new: NewRun) -> tuple[Run, bool]:
    """Returns the run, and whether this call started it."""
    long = len(new.input) > INLINE_INPUT_CHARS
    start = RunInput(
        agent=new.agent,
        input="" if long else new.input,
        input_ref=digest(new.input) if long else None,
        started_by=starter(api, caller, new.agent, new.on_behalf_of),
        opened_by=caller.name,
        ledger=api.ledger.id,
    )
    id, body = new.id or f"run_{uuid.uuid4().hex[:20]}", start_digest(start)
    earlier = await api.ledger.runs.digest(id) if new.id else None
    if earlier is None:
        await _check_agent(api, caller, new.agent)
        if long:
            await api.ledger.values.put(new.input)
        # Temporal first: a row with no workflow behind it would look like a run for ever.
        earlier = await start_workflow(api, RUN_WORKFLOW, start, id, new.agent, body)
    if earlier not in (None, body):
        raise Conflict(f"The id {id!r} belongs to a run that was started with another body.")
    run = await api.ledger.runs.create(id, start)
    if earlier is None:
        await api.note_if_unserved("run.delayed", "No worker is up. The run waits for one", id)
    return run, earlier is None


def starter(api: Api, caller: Principal, agent: str, on_behalf_of: str | None) -> str:
    """Who counts as having started something, if the caller may start it at all."""
    if not caller.may_use(agent):
        allowed = ", ".join(caller.agents) or "none"
        raise Forbidden(f"{caller.name} may not use the agent {agent!r}. It may use: {allowed}.")
    if on_behalf_of in (None, caller.name):
        return caller.name
    people = api.runtime.config.people
    if caller.role != "service":
        raise Forbidden("on_behalf_of: only a service may act for someone else.")
    if on_behalf_of not in people:
        hint = did_you_mean(str(on_behalf_of), people)
        raise Invalid(f"on_behalf_of: {on_behalf_of!r} is not among the config's people.{hint}")
    return str(on_behalf_of)


async def start_workflow(
    api: Api, workflow: str, argument: Record, id: str, agent: str, body_digest: str
) -> str | None:
    """Start it once, ever. If the id is taken, return the digest that it was started with."""
    temporal = api.runtime.temporal
    labels = {attributes.AGENT: agent, attributes.STATUS: "running"} if temporal.indexed else {}
    pairs = [SearchAttributePair(SearchAttributeKey.for_keyword(k), v) for k, v in labels.items()]
    async with temporal.calling() as client:
        try:
            await client.start_workflow(
                workflow,
                argument,
                id=id,
                task_queue=api.runtime.settings.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                id_conflict_policy=WorkflowIDConflictPolicy.FAIL,
                memo={"body": body_digest},
                search_attributes=TypedSearchAttributes(pairs),
                static_summary=f"Agent {agent}"[:100],
                request_eager_start=True,
            )
        except WorkflowAlreadyStartedError:
            described = await client.get_workflow_handle(id).describe()
            ours = described.task_queue == api.runtime.settings.task_queue
            return str(await described.memo_value("body", "")) if ours else ""
    return None


async def _check_agent(api: Api, caller: Principal, agent: str) -> None:
    fleet = api.runtime.fleet
    if agent not in fleet.agents:
        await fleet.refresh()
    if agent not in fleet.agents:
        known = sorted(name for name in fleet.agents if caller.may_use(name))
        listed = f"Known agents: {', '.join(known)}." if known else "No worker has published any."
        hint = did_you_mean(agent, known)
        raise Invalid(f"There is no agent {agent!r}.{hint} {listed}", known_agents=known)


def may_cancel(run: Run, caller: Principal) -> bool:
    return caller.admin or caller.name in (run.started_by, run.opened_by)


async def cancel_run(api: Api, caller: Principal, id: str) -> Run:
    """The run has not ended yet if no worker is up, or a tool with effects is still running."""
    run = await api.run(id, caller)
    if not may_cancel(run, caller):
        raise Forbidden(f"Only {run.started_by}, who started this run, or an admin may cancel it.")
    if not run.ended:
        reason = f"cancelled by {caller.name}"
        try:
            async with api.runtime.temporal.calling() as client:
                await client.get_workflow_handle(id).cancel(reason=reason)
        except RPCError:
            # It has just ended, or its workflow is gone and so can never record an end.
            if run.status == "stuck":
                await abandon(api.runtime, id, "cancelled", reason)
        run = await api.feed.until(
            id, lambda: api.run(id, caller), lambda run: run.ended, CONFIRM_SECONDS, kinds="run."
        )
    if run.ended and run.status != "cancelled":
        raise Conflict(f"This run has already {run.status}.")
    return run
