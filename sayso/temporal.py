"""Asking for an approval or an answer, and reporting a call, from your own Temporal workflow.

Each is a child workflow on Sayso's task queue, so both must be in one namespace.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Unpack
from weakref import WeakKeyDictionary

from temporalio import exceptions, workflow
from temporalio.common import RawValue, WorkflowIDReusePolicy

with workflow.unsafe.imports_passed_through():
    from sayso.core import ids
    from sayso.core.base import JsonObject, validated
    from sayso.core.calls.external import Circumstances, NewRequest
    from sayso.core.calls.reporting import report_of
    from sayso.core.errors import SaysoError, TooLarge
    from sayso.core.json.exact import read_json, write_json
    from sayso.core.limits import MAX_BYTES, check_shape
    from sayso.core.wire.external_outcome import Outcome
    from sayso.core.wire.names import DEFAULT_TASK_QUEUE, REPORT_WORKFLOW, REQUEST_WORKFLOW

__all__ = ["Outcome", "ask", "report", "request_approval"]

_LONGEST_PAUSE_SECONDS = 3600

# Counts each workflow's identical requests, to give each its own id. A replay has a new event loop,
# and so counts from zero.
_asked: WeakKeyDictionary[asyncio.AbstractEventLoop, Counter[str]] = WeakKeyDictionary()


async def request_approval(
    tool: str,
    arguments: JsonObject | None = None,
    *,
    agent: str | None = None,
    server: str | None = None,
    on_behalf_of: str | None = None,
    timeout: timedelta | float | str | None = None,
    read_only: bool = False,
    parameters: JsonObject | None = None,
    secret: Sequence[str] = (),
    public: Sequence[str] = (),
    task_queue: str = DEFAULT_TASK_QUEUE,
    **circumstances: Unpack[Circumstances],
) -> Outcome:
    """Wait until policy or people decide on a call. Use this only in workflow code.

    The `Outcome` is truthy if the call is approved. Make the call with `outcome.arguments`, which
    include any edits, and guard it against a reset with `outcome.idempotency_key`. Otherwise
    `outcome.status` and `outcome.message` say why it must not be made. Sayso records the call as
    `handed_over` until you `report` its outcome.

    arguments: the call's arguments, as plain JSON only.
    agent: the agent's name for rules. By default, the workflow's type.
    task_queue: the task queue of Sayso's workers. Nothing needs registering on your own worker.

    The other arguments are as for `sayso.Client.request_approval`. If the workflow ends or is
    cancelled, the request is withdrawn. If the workflow is retried, or started again under the same
    id, it opens a new request.

    Bad input raises a non-retryable `ApplicationError` of type `SaysoInvalid`.
    """
    about = {"tool": tool, "arguments": arguments or {}, "server": server}
    options = {"read_only": read_only, "parameters": parameters, "secret": secret}
    options |= {"public": public} if public else {}
    options |= _given(circumstances)
    return await open_and_wait(
        about, options | {"timeout": timeout}, agent, on_behalf_of, task_queue
    )


async def ask(
    question: str,
    choices: Sequence[str] | None = None,
    *,
    multiple: bool = False,
    form: type | JsonObject | None = None,
    agent: str | None = None,
    on_behalf_of: str | None = None,
    timeout: timedelta | float | str | None = None,
    task_queue: str = DEFAULT_TASK_QUEUE,
    **circumstances: Unpack[Circumstances],
) -> Outcome:
    """Ask a person a question, and wait for the answer. Use this only in workflow code.

    The `Outcome` is truthy if the question was answered, and `outcome.answer` is then the text.
    With `multiple`, `outcome.value` is a list of the `choices`. With a `form`, which is a class or
    a JSON Schema, `outcome.value` is a dict. The other arguments are as for `request_approval`.
    """
    about = {"question": question, "choices": choices}
    # Options are not part of the request's id, so a deploy can change a form and still replay.
    shape = {name: given for name, given in (("multiple", multiple), ("form", form)) if given}
    options = {"timeout": timeout, **shape, **_given(circumstances)}
    return await open_and_wait(about, options, agent, on_behalf_of, task_queue)


async def report(
    outcome: Outcome | str,
    *,
    result: Any = None,
    error: str | None = None,
    unknown: bool = False,
    skipped: bool = False,
    task_queue: str | None = None,
) -> None:
    """Tell Sayso how an approved call went. Use this only in the workflow that got the approval.

    `outcome` is what `request_approval` returned, or its `request_id`. The other arguments are as
    for `sayso.Client.report`. The first report stands. `task_queue` is by default the one that the
    request went to, unless `outcome` is an id or has passed through a payload.

    This returns as soon as Temporal has the report, so the workflow goes on even if Sayso is down.
    A report that Sayso refuses shows as a failed child workflow.
    """
    try:
        if not outcome:
            raise ValueError("only a call that was approved has an outcome.")
        body = report_of(result, error, unknown=unknown, skipped=skipped)
    except (SaysoError, ValueError) as fault:
        raise _invalid(fault, "record the report") from None
    if isinstance(outcome, str):
        outcome = Outcome(request_id=outcome, status="approved")
    id, task_queue = outcome.request_id, task_queue or outcome._task_queue
    start = {"request_id": id, "report": body.model_dump(exclude_unset=True)}
    # Shielded, because the SDK swallows a cancellation that comes while a child is starting.
    await asyncio.shield(_start_report(ids.report_workflow_id(id), start, task_queue))


async def _start_report(id: str, start: JsonObject, task_queue: str) -> None:
    pause = 0.05
    while True:
        try:
            child = await workflow.start_child_workflow(
                REPORT_WORKFLOW,
                start,
                id=id,
                task_queue=task_queue,
                result_type=RawValue,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            )
        except exceptions.WorkflowAlreadyStartedError:
            # An earlier report is still being judged, and may not be this workflow's own.
            await workflow.sleep(pause := min(pause * 2, _LONGEST_PAUSE_SECONDS))
        else:
            return child.add_done_callback(_ignore_failure)


def _given(circumstances: Circumstances) -> JsonObject:
    for name in sorted(circumstances.keys() - Circumstances.__annotations__):
        raise _invalid(f"there is no option {name!r}.")
    return {name: value for name, value in circumstances.items() if value is not None}


async def open_and_wait(
    about: JsonObject,
    options: JsonObject,
    agent: str | None,
    person: str | None,
    task_queue: str,
    identity: Any = None,
) -> Outcome:
    """Open a request, and wait for its outcome. This is for Sayso's own integrations.

    `about` and `options` are fields of `NewRequest`. The request's id derives from `about`, or from
    `identity` if `about` could differ in a replay.
    """
    info = workflow.info()
    agent = agent or info.workflow_type
    body = _checked({"agent": agent, **about, **options})

    # Users' histories hold the request's id, so never change how it is derived. A reset keeps
    # `original_execution_run_id`, so a reset workflow gets the same request.
    what = ids.digest([agent, person, identity or {name: body[name] for name in about}])
    asked = _asked.setdefault(asyncio.get_running_loop(), Counter())
    asked[what] += 1
    id = ids.derive("req", info.workflow_id, info.original_execution_run_id, what, asked[what])

    # Plain JSON both ways, which every data converter reads alike.
    start = {"agent": agent, "body": body, "started_by": person, "claimant": info.run_id}
    try:
        result = await _in_a_child(id, start, task_queue)
    except exceptions.ChildWorkflowError as error:
        cause = error.cause
        if isinstance(cause, exceptions.CancelledError | exceptions.TerminatedError):
            message = "Cancelled: the request's workflow was stopped in Temporal."
            return Outcome(request_id=id, status="cancelled", message=message)
        while isinstance(cause, exceptions.ActivityError):
            cause = cause.cause
        raise _invalid(getattr(cause, "message", cause)) from None
    outcome = Outcome.model_validate_json(result.payload.data)
    outcome._task_queue = task_queue
    return outcome


async def _in_a_child(id: str, start: JsonObject, task_queue: str) -> Any:
    """Start the request's child workflow, and wait for its result.

    After a reset, the existing child belongs to the old Temporal run, which may already have made
    the call. So a new child replaces it, and checks in the ledger whether the approval is spent.
    """
    seed = workflow.random_seed()  # Workflow code can detect a reset only by a new seed.
    child = asyncio.create_task(
        workflow.execute_child_workflow(
            REQUEST_WORKFLOW,
            start,
            id=ids.workflow_id(None, id),
            task_queue=task_queue,
            result_type=RawValue,
            id_reuse_policy=WorkflowIDReusePolicy.TERMINATE_IF_RUNNING,
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            cancellation_type=workflow.ChildWorkflowCancellationType.TRY_CANCEL,
            static_summary=f"Agent {start['agent']}"[:30],
        )
    )
    child.add_done_callback(_ignore_failure)
    try:
        await workflow.wait_condition(lambda: child.done() or workflow.random_seed() != seed)
    except asyncio.CancelledError:
        child.cancel()
        raise
    if workflow.random_seed() != seed:
        return await _in_a_child(id, start, task_queue)
    return child.result()


def _ignore_failure(child: asyncio.Future[Any]) -> None:
    """Retrieve the exception of a child that nobody awaits, so that asyncio does not log it."""
    if not child.cancelled():
        child.exception()


def _checked(fields: JsonObject) -> JsonObject:
    """Validate the fields, and return them as plain JSON.

    This raises only `ApplicationError`. Temporal would retry the workflow task for ever after any
    other exception.
    """
    try:
        body = validated(NewRequest, fields).model_dump(exclude_unset=True)
        text = write_json(body)
        if len(text) > MAX_BYTES:
            raise TooLarge(f"{len(text):,} bytes is over the limit of 1 MiB.")
        plain: JsonObject = read_json(text)
        check_shape(plain.get("arguments"), "The arguments")
    except (SaysoError, TypeError, ValueError, RecursionError) as error:
        raise _invalid(error) from None
    return plain


def _invalid(fault: Any, step: str = "open the request") -> exceptions.ApplicationError:
    message = f"Sayso cannot {step}: {fault}"
    return exceptions.ApplicationError(message, type="SaysoInvalid", non_retryable=True)
