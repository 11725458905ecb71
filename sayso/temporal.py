"""Asking for an approval or an answer from inside your own Temporal workflow.

The request is a child workflow on Sayso's task queue, so both must be in one namespace.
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
    from sayso.core.errors import SaysoError, TooLarge
    from sayso.core.json.exact import read_json, write_json
    from sayso.core.limits import MAX_BYTES, check_shape
    from sayso.core.wire.external_outcome import Outcome
    from sayso.core.wire.names import DEFAULT_TASK_QUEUE, REQUEST_WORKFLOW

__all__ = ["Outcome", "ask", "request_approval"]

# How often each workflow has asked each thing. A replay has a new loop, and so counts afresh.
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
    """Wait for a call's say-so. If the outcome is true, make the call with its `arguments`.

    `agent` defaults to the workflow's type. Bad input raises a non-retryable ApplicationError.
    """
    about = {"tool": tool, "arguments": arguments or {}, "server": server}
    options = {"read_only": read_only, "parameters": parameters, "secret": secret}
    options |= {"public": public} if public else {}
    options |= _given(circumstances)
    return await _request(about, options | {"timeout": timeout}, agent, on_behalf_of, task_queue)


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
    """Wait for a person's answer. If the outcome is true, it has the `answer`.

    With `multiple` or a `form`, its `value` is that answer as a list or a dict.
    """
    about = {"question": question, "choices": choices}
    # Among the options, so that a form which changes in a deploy changes no request's id.
    shape = {name: given for name, given in (("multiple", multiple), ("form", form)) if given}
    options = {"timeout": timeout, **shape, **_given(circumstances)}
    return await _request(about, options, agent, on_behalf_of, task_queue)


def _given(circumstances: Circumstances) -> JsonObject:
    for name in sorted(circumstances.keys() - Circumstances.__annotations__):
        raise _invalid(f"there is no option {name!r}.")
    return {name: value for name, value in circumstances.items() if value is not None}


async def _request(
    about: JsonObject, options: JsonObject, agent: str | None, person: str | None, task_queue: str
) -> Outcome:
    info = workflow.info()
    agent = agent or info.workflow_type
    body = _checked({"agent": agent, **about, **options})

    # The id is in users' histories, so its recipe is fixed. A reset keeps the original run id.
    what = ids.digest([agent, person, {name: body[name] for name in about}])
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
    return Outcome.model_validate_json(result.payload.data)


async def _in_a_child(id: str, start: JsonObject, task_queue: str) -> Any:
    """Wait for the request's child workflow.

    After a reset, an earlier child answers for the old run, which may have made the call. So a new
    child takes its place, and learns from the ledger whether the approval is spent.
    """
    seed = workflow.random_seed()  # A new seed is the one sign of a reset that workflow code gets.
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
    # The end of a child that was replaced or cancelled is of no interest.
    child.add_done_callback(lambda task: task.cancelled() or task.exception())
    try:
        await workflow.wait_condition(lambda: child.done() or workflow.random_seed() != seed)
    except asyncio.CancelledError:
        child.cancel()
        raise
    if workflow.random_seed() != seed:
        return await _in_a_child(id, start, task_queue)
    return child.result()


def _checked(fields: JsonObject) -> JsonObject:
    """Check the fields. Any exception but ours would retry the user's workflow task for ever."""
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


def _invalid(fault: Any) -> exceptions.ApplicationError:
    message = f"Sayso cannot open the request: {fault}"
    return exceptions.ApplicationError(message, type="SaysoInvalid", non_retryable=True)
