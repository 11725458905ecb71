"""Replaying workflow histories under this release's code, for `sayso replay` and for tests."""

import json
import logging
import re
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from google.protobuf.json_format import ParseError
from temporalio.client import WorkflowHistory
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.worker import Replayer
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from sayso.core.limits import MAX_SAVED_BYTES
from sayso.core.wire.names import WORKFLOW_TYPES
from sayso.core.wording.text import describe, shorten
from sayso.runtime.migration.leftovers import is_current, leftovers
from sayso.runtime.temporal.codecs import ENCRYPTED, encoded_in
from sayso.runtime.temporal.payloads import CONVERTER
from sayso.workflows.registry import WORKFLOWS

Found = AsyncIterator[tuple[str, WorkflowHistory | str]]
"""Pairs of a name and a history. A `str` in place of the history says why it is unreadable."""

# Modules that the sandbox does not import again for each workflow. `sayso.core` is deterministic.
# `_pytest` is listed because pytest's import hook would otherwise import pytest again each time.
_SANDBOX = SandboxRestrictions.default.with_passthrough_modules("sayso.core", "_pytest")
# The SDK reports a failed workflow task as a Rust structure with the message inside.
_MESSAGE = re.compile(r'message: "((?:[^"\\]|\\.)+)"')


async def replayed(
    found: Found, workflows: Sequence[type] = WORKFLOWS
) -> AsyncIterator[tuple[str, str | None]]:
    """Replay each history, and yield its name with the failure, or with None if it passed."""
    # The SDK would log each failure again, at length.
    quiet = Runtime(telemetry=TelemetryConfig(logging=None))
    log = logging.getLogger("temporalio")
    log.addHandler(silence := logging.NullHandler())
    try:
        with ThreadPoolExecutor(2) as threads:
            replayer = Replayer(
                workflows=workflows,
                workflow_runner=SandboxedWorkflowRunner(_SANDBOX),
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
    if kind not in WORKFLOW_TYPES:
        return f"It is a history of {kind!r}, which is not one of Sayso's workflows."
    if [event.event_id for event in events] != list(range(1, len(events) + 1)):
        return "Some of its events are missing or out of order. Export it again."
    if any(each.metadata.get("encoding") == ENCRYPTED for _, each in encoded_in(history)):
        return "Some of its payloads are encrypted. `sayso history RUN` writes it with them."
    if not is_current(history):
        return _fault_in_moving(history)
    try:
        await replayer.replay_workflow(history)
    except Exception as error:
        inner = _MESSAGE.search(str(error))
        return shorten(" ".join((inner[1] if inner else str(error)).split()), 500)
    return None


def _fault_in_moving(history: WorkflowHistory) -> str | None:
    """Check that `sayso migrate` can read an old history. Migration does not replay it."""
    try:
        leftovers(history)
    except (LookupError, TypeError) as error:
        return f"`sayso migrate` could not read it: {describe(error)}"
    return None


async def in_files(paths: Sequence[Path]) -> Found:
    """Read the histories in these files, and in the .json files under these folders."""
    for path in paths:
        files = _files_at(path)
        if not files:
            yield str(path), "The folder has no .json file."
        for file in files:
            yield str(file), _read(file)


def _files_at(path: Path) -> list[Path]:
    return sorted(path.rglob("*.json")) if path.is_dir() else [path]


def _read(file: Path) -> WorkflowHistory | str:
    try:
        if file.stat().st_size > MAX_SAVED_BYTES:
            return f"It is over the limit of {MAX_SAVED_BYTES >> 20} MiB for a history."
        document = json.loads(file.read_bytes())
        events = WorkflowHistory.from_json("", document).events
    except OSError as error:
        return f"It cannot be read: {error.strerror}."
    except (ValueError, TypeError, AttributeError, RecursionError, ParseError):
        events = []
    if not events or not events[0].HasField("workflow_execution_started_event_attributes"):
        return "It is not a workflow history. `sayso history RUN` writes one."
    started = events[0].workflow_execution_started_event_attributes
    return WorkflowHistory(started.workflow_id or file.stem, events)
