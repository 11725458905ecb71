"""What starting a run and opening an external request have in common."""

from contextlib import suppress

from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDConflictPolicy,
    WorkflowIDReusePolicy,
)
from temporalio.exceptions import WorkflowAlreadyStartedError

from sayso.core.base import Record
from sayso.core.errors import Forbidden, Unavailable
from sayso.core.ids import keyed
from sayso.core.people.principals import Principal
from sayso.core.runs import timeline
from sayso.core.wire import names
from sayso.runtime.runtime import Runtime


def starter(runtime: Runtime, caller: Principal, agent: str, on_behalf_of: str | None) -> str:
    """Return the name to record as `started_by`. Raises if the caller may not start this agent."""
    if not caller.may_use(agent):
        allowed = ", ".join(caller.agents) or "none"
        raise Forbidden(f"{caller.name} may not use the agent {agent!r}. It may use: {allowed}.")
    if on_behalf_of is None or on_behalf_of == caller.name:
        return caller.name
    if caller.role != "service":
        raise Forbidden("on_behalf_of: only a service may act for someone else.")
    runtime.roster.check_on_behalf_of(on_behalf_of)
    return on_behalf_of


def check_may_vouch(caller: Principal, **fields: object) -> None:
    """Refuse fields that policy trusts, such as `context`, unless from a service or an admin."""
    for name, value in fields.items():
        if value and not (caller.admin or caller.role == "service"):
            raise Forbidden(f"{name}: policy trusts it, so only a service or an admin may set it.")


async def start_workflow(
    runtime: Runtime, workflow: str, argument: Record, id: str, agent: str, body_digest: str
) -> str | None:
    """Start a workflow, unless its id has been used before.

    Return None if it was started. Otherwise return the digest of the body that started the earlier
    workflow, so that the caller can tell a retry from a clash of ids. That is "" if the earlier
    workflow has no digest, or is on another deployment's task queue.
    """
    temporal, queues = runtime.temporal, runtime.queues
    queue = queues.of_agent(agent) if workflow == names.RUN_WORKFLOW else queues.default
    labels = {names.AGENT: agent, names.STATUS: "running"} if temporal.indexed else {}
    pairs = [SearchAttributePair(SearchAttributeKey.for_keyword(k), v) for k, v in labels.items()]
    async with temporal.calling() as client:
        try:
            await client.start_workflow(
                workflow,
                argument,
                id=id,
                task_queue=queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                id_conflict_policy=WorkflowIDConflictPolicy.FAIL,
                memo={"body": keyed(runtime.ledger.values.digest_key, body_digest)},
                search_attributes=TypedSearchAttributes(pairs),
                static_summary=f"Agent {agent}"[:100],
                request_eager_start=True,
            )
        except WorkflowAlreadyStartedError:
            described = await client.get_workflow_handle(id).describe()
            ours = described.task_queue in queues.in_use
            return str(await described.memo_value("body", "")) if ours else ""
    return None


def is_same_body(runtime: Runtime, earlier: str, body_digest: str) -> bool:
    """Tell whether a start has the same body as an earlier start under the same id.

    `earlier` is a plain digest if it came from the ledger, and keyed if it came from Temporal's
    memo.
    """
    return earlier in (body_digest, keyed(runtime.ledger.values.digest_key, body_digest))


async def note_if_no_worker(
    runtime: Runtime,
    event: timeline.NewEvent,
    agent: str,
    run_id: str | None,
    request_id: str | None = None,
) -> None:
    """Say on the timeline why nothing is happening, if that is because no worker has the agent."""
    with suppress(Unavailable):
        if not await runtime.processes.finds_worker(agent if run_id else None):
            await runtime.ledger.events.add_unless_said(event, run_id, request_id)
