"""Starting, reading and cancelling runs, and sending them messages."""

import uuid
from typing import Any

from sayso.core.errors import Conflict, Forbidden, Invalid, NotFound
from sayso.core.ids import same_json
from sayso.core.limits import LISTED_CHARS, check_context
from sayso.core.people.end_users import acting_for
from sayso.core.people.principals import Principal
from sayso.core.requests.permissions import may_manage
from sayso.core.runs import timeline
from sayso.core.runs.erasure import was_erased
from sayso.core.runs.run import Cursor, NewRun, Opening, Page, Run, start_of
from sayso.core.runs.transcript import Message, NewMessage
from sayso.core.runs.withholding import for_end_user, without_notes
from sayso.core.wire.names import RUN_WORKFLOW
from sayso.core.wire.workflow_inputs import RunInput
from sayso.core.wording.text import did_you_mean
from sayso.ledger.runs.runs import ERASED, start_digest
from sayso.runtime.runtime import Runtime
from sayso.runtime.telemetry import tracing
from sayso.services.decisions import CONFIRM_SECONDS
from sayso.services.starts import (
    check_may_vouch,
    is_same_body,
    note_if_no_worker,
    start_workflow,
    starter,
)


async def start_run(
    runtime: Runtime, caller: Principal, new: NewRun, message: Opening | None = None
) -> tuple[Run, bool]:
    """Start a run unless it exists. Return it, and whether this call started it.

    `message` names the conversation and the message, if the run is started by one.
    """
    agent, on_behalf_of, context = new.agent or "", new.on_behalf_of, new.context or None
    check_context(context)
    check_may_vouch(caller, context=context)
    sender = acting_for(caller, new.end_user)
    if new.continues:
        earlier_run = await _followed(runtime, caller, new, new.continues)
        agent, context = earlier_run.agent, None
        sender = acting_for(caller, earlier_run.end_user)
        # A service's follow-up keeps the earlier run's starter. Otherwise that person could get
        # round a ban on self-approval, and approve the follow-up's calls.
        if caller.role == "service":
            on_behalf_of = earlier_run.started_by
    opening = (message or Opening()).but(end_user=sender.end_user, files=new.files)
    extras = opening.model_dump(mode="json", exclude_defaults=True)
    values = runtime.ledger.values
    start = RunInput(
        agent=agent,
        input_ref=values.ref(new.input),
        started_by=starter(runtime, caller, agent, on_behalf_of),
        opened_by=caller.name,
        ledger=runtime.ledger.id,
        context_ref=values.ref(context) if context else None,
        opening_ref=values.ref(extras) if extras else None,
        continues=new.continues,
    )
    id, body = new.id or f"run_{uuid.uuid4().hex[:20]}", start_digest(start, new.input)
    earlier = await runtime.ledger.runs.digest(id) if new.id else None
    if earlier == ERASED:
        raise was_erased(id)
    if earlier is None:
        await _check_agent(runtime, caller, agent)
        if new.files and not message:  # A message reserves its files before it knows its run.
            await runtime.ledger.files.reserve(
                new.files, caller, sender.end_user, id, new.continues
            )
        await values.put(id, new.input, *filter(None, [context, extras]))
        # Start the workflow before creating the run's row. After a failure in between, a row with
        # no workflow would appear to be running for ever.
        with tracing.invoke_agent(agent, id):
            earlier = await start_workflow(runtime, RUN_WORKFLOW, start, id, agent, body)
    if earlier is not None and not is_same_body(runtime, earlier, body):
        taken = f"The id {id!r} belongs to a run that was started with another body."
        raise Conflict(taken, code="id_taken")
    run = await runtime.ledger.runs.create(id, start)
    if earlier is None:
        await note_if_no_worker(runtime, timeline.RUN_DELAYED, agent, id)
    return run, earlier is None


async def _followed(runtime: Runtime, caller: Principal, new: NewRun, id: str) -> Run:
    """Return the run that a follow-up continues, after checking that the follow-up is allowed.

    Whoever starts a follow-up becomes its starter, except that a service still acts for the same
    person as before. A sub-agent's run cannot be followed up.
    """
    run = await managed_run(runtime, caller, id, "follow it up")
    if run.parent_id:
        top = (await runtime.ledger.runs.above(id))[-1].id
        raise Invalid(f"continues: {id} is a sub-agent's run. Follow up {top} instead.")
    if run.erased_at:
        raise was_erased(id)
    if run.end_user and caller.name != run.opened_by:
        raise Forbidden(f"The run {id} is an end user's, so only {run.opened_by} may follow it up.")
    if new.end_user not in (None, run.end_user):
        raise Invalid(f"end_user: a follow-up keeps that of the run {id}. Leave it out.")
    if not run.ended:
        advice = "Send it a message instead, or wait for its end."
        raise Conflict(f"The run {id} is still {run.status}. {advice}", code="open")
    if new.agent not in (None, run.agent):
        raise Invalid(f"agent: the run {id} is of {run.agent!r}, and a follow-up keeps its agent.")
    if new.on_behalf_of not in (None, run.started_by, caller.name):
        raise Forbidden(f"on_behalf_of: the run {id} is {run.started_by}'s, and so is a follow-up.")
    if new.context and not same_json(new.context, await runtime.ledger.runs.context(id)):
        raise Invalid(f"context: a follow-up keeps that of the run {id}. Leave it out.")
    return run


async def _check_agent(runtime: Runtime, caller: Principal, agent: str) -> None:
    processes = runtime.processes
    if agent not in processes.agents:
        await processes.refresh()
    if agent in processes.agents and agent not in processes.startable:
        raise Invalid(
            f"{agent!r} is served only as a sub-agent, so it cannot be started by itself."
        )
    if agent not in processes.agents:
        known = [name for name in processes.startable if caller.may_use(name)]
        listed = f"Known agents: {', '.join(known)}." if known else "No worker has published any."
        hint = did_you_mean(agent, known)
        raise Invalid(f"There is no agent {agent!r}.{hint} {listed}", known_agents=known)


async def get_run(runtime: Runtime, viewer: Principal, id: str, wait: float = 0) -> Run:
    """Read a run, waiting up to `wait` seconds for its end.

    Raises `NotFound` if the viewer may not see the run.
    """

    async def read() -> Run:
        if run := await runtime.ledger.runs.get(id, viewer):
            return as_seen(run, viewer)
        raise NotFound(f"There is no run {id!r} that {viewer.name} can see.")

    return await runtime.watcher.until(id, read, lambda run: run.ended, wait, kinds="run.")


async def list_runs(runtime: Runtime, viewer: Principal, **query: Any) -> Page[Run]:
    page = await runtime.ledger.runs.list(viewer, **query)
    return page.map(lambda run: _as_listed(as_seen(run, viewer)))


def _as_listed(run: Run) -> Run:
    output = run.output and start_of(run.id, "output", run.output, LISTED_CHARS)
    return run.but(input=start_of(run.id, "input", run.input, LISTED_CHARS), output=output)


def as_seen(run: Run, viewer: Principal) -> Run:
    """Take reviewers' names and reasons out of a run's error, unless the viewer manages the run."""
    if viewer.end_user:
        return for_end_user(run)
    if run.error and not may_manage(run, viewer):
        return run.but(error=without_notes(run.error))
    return run


async def managed_run(runtime: Runtime, caller: Principal, id: str, act: str) -> Run:
    """Read a run for its starter or an admin. `act` is what they want, as in "cancel it"."""
    run = await get_run(runtime, caller, id)
    if not may_manage(run, caller):
        starter = f"{run.started_by}, who started this run, or " if run.started_by else ""
        raise Forbidden(f"Only {starter}an admin may {act}.")
    return run


async def cancel_run(runtime: Runtime, caller: Principal, id: str) -> Run:
    """Cancel a run. It ends at once, unless it must wait for a running tool that has effects."""
    run = await managed_run(runtime, caller, id, "cancel it")
    if not run.ended:
        await runtime.ledger.stopping.cancel(id, f"cancelled by {caller.name}", caller.name)
        await runtime.courier.flush(id)
        run = await get_run(runtime, caller, id, CONFIRM_SECONDS)
    if run.ended and run.status != "cancelled":
        raise Conflict(f"This run has already {run.status}.")
    return run


async def tell(
    runtime: Runtime, caller: Principal, id: str, new: NewMessage
) -> tuple[Message, bool]:
    """Store a message for the run's next turn. Return the message, and whether it is new.

    No signal is needed: each turn reads the ledger, and a run cannot complete with a message
    unread. If the run fails or is cancelled first, a follow-up reads the message.

    A message goes only to the run that is named, so a parent reads its messages once its sub-agent
    has answered.
    """
    run = await managed_run(runtime, caller, id, "send it a message")
    above = await runtime.ledger.runs.above(id)
    agent = above[-1].agent if above else run.agent
    starter(runtime, caller, agent, None)  # The caller may have lost the right to use this agent.
    message_id = new.id or f"msg_{uuid.uuid4().hex[:20]}"
    if new.files:
        purpose = f"{id} {message_id}"
        await runtime.ledger.files.reserve(new.files, caller, run.end_user, purpose, id)
    return await runtime.ledger.messages.add(id, message_id, caller.name, new.text, new.files)


async def transcript(
    runtime: Runtime, caller: Principal, id: str, limit: int, cursor: Cursor
) -> Page[Message]:
    await managed_run(runtime, caller, id, "read its transcript")
    return await runtime.ledger.transcripts.page(id, limit, cursor)
