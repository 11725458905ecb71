"""Replaying histories against this release's workflows, in the sandbox that workers use."""

import logging
import re
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from temporalio.client import WorkflowHistory
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.worker import Replayer

from sayso.cli.histories import TYPES, Found
from sayso.core.text import shorten
from sayso.runtime.temporal import CONVERTER
from sayso.workflows.sandbox import WORKFLOWS, sandbox

# The SDK reports a failed workflow task as a Rust structure with the message inside.
_MESSAGE = re.compile(r'message: "((?:[^"\\]|\\.)+)"')


async def replayed(
    found: Found, workflows: Sequence[type] = WORKFLOWS
) -> AsyncIterator[tuple[str, str | None]]:
    """Each name, with what went wrong if anything did."""
    # The SDK would log each failure again, at length.
    quiet = Runtime(telemetry=TelemetryConfig(logging=None))
    log = logging.getLogger("temporalio")
    log.addHandler(silence := logging.NullHandler())
    try:
        with ThreadPoolExecutor(2) as threads, sandbox() as runner:
            replayer = Replayer(
                workflows=workflows,
                workflow_runner=runner,
                data_converter=CONVERTER,
                workflow_task_executor=threads,
                runtime=quiet,
            )
            async for name, history in found:
                yield name, history if isinstance(history, str) else await _fault(replayer, history)
    finally:
        log.removeHandler(silence)


async def _fault(replayer: Replayer, history: WorkflowHistory) -> str | None:
    events = history.events
    kind = events[0].workflow_execution_started_event_attributes.workflow_type.name
    if kind not in TYPES:
        return f"It is a history of {kind!r}, which is not one of Sayso's workflows."
    if [event.event_id for event in events] != list(range(1, len(events) + 1)):
        return "Some of its events are missing or out of order. Export it again."
    if not any(event.HasField("workflow_task_completed_event_attributes") for event in events):
        return None  # No worker has taken a step yet, so there is none to differ from.
    try:
        await replayer.replay_workflow(history)
    except Exception as error:
        inner = _MESSAGE.search(str(error))
        return shorten(" ".join((inner[1] if inner else str(error)).split()), 500)
    return None
