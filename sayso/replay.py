"""Replaying workflow histories under this release's code."""

import json
import logging
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from google.protobuf.json_format import ParseError
from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowHistory
from temporalio.converter import WorkflowSerializationContext
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.worker import Replayer
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from sayso.core.limits import MAX_SAVED_BYTES
from sayso.core.names import NOTICE_WORKFLOW, REQUEST_WORKFLOW, RUN_WORKFLOW
from sayso.core.text import shorten
from sayso.runtime.codecs import ENCRYPTED, Codecs, unmarked
from sayso.runtime.payloads import CONVERTER, REFERENCE
from sayso.workflows.registry import WORKFLOWS

Found = AsyncIterator[tuple[str, WorkflowHistory | str]]
"""Names, each with its history or with why that cannot be read."""

TYPES = (RUN_WORKFLOW, REQUEST_WORKFLOW, NOTICE_WORKFLOW)
# The core is pure. Pytest's import hook, where there is one, imports pytest for each workflow.
_SANDBOX = SandboxRestrictions.default.with_passthrough_modules("sayso.core", "_pytest")
_HELD = {REFERENCE, ENCRYPTED}
# The SDK reports a failed workflow task as a Rust structure with the message inside.
_MESSAGE = re.compile(r'message: "((?:[^"\\]|\\.)+)"')


async def replayed(
    found: Found, workflows: Sequence[type] = WORKFLOWS
) -> AsyncIterator[tuple[str, str | None]]:
    """Replay each history, and yield its name with what went wrong, if anything did."""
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
    if kind not in TYPES:
        return f"It is a history of {kind!r}, which is not one of Sayso's workflows."
    if [event.event_id for event in events] != list(range(1, len(events) + 1)):
        return "Some of its events are missing or out of order. Export it again."
    if encodings := {each.metadata.get("encoding") for _, each in encoded_in(history)} & _HELD:
        where = "in the ledger" if REFERENCE in encodings else "encrypted"
        return f"Some of its payloads are {where}. `sayso history RUN` writes it with them."
    if not any(event.HasField("workflow_task_completed_event_attributes") for event in events):
        return None  # No worker has taken a step yet, so there is none to differ from.
    try:
        await replayer.replay_workflow(history)
    except Exception as error:
        inner = _MESSAGE.search(str(error))
        return shorten(" ".join((inner[1] if inner else str(error)).split()), 500)
    return None


async def in_files(paths: Sequence[Path]) -> Found:
    for path in paths:
        files = _files_at(path)
        if not files:
            yield str(path), "The folder has no .json file."
        for file in files:
            yield str(file), _read(file)


def encoded_in(history: WorkflowHistory) -> list[tuple[str, Payload]]:
    """List the payloads that a codec has changed, each with the workflow that it is for."""
    found = []
    for event in history.events:
        details = getattr(event, event.WhichOneof("attributes") or "", None)
        child = getattr(details, "workflow_execution", details)
        id = getattr(child, "workflow_id", "") or history.workflow_id
        found += [(id, each) for each in _payloads(event) if not _is_plain(each)]
    return found


async def decode(history: WorkflowHistory, codec: Codecs, namespace: str) -> None:
    """Decode a history in place."""
    for id, payload in encoded_in(history):
        context = WorkflowSerializationContext(namespace=namespace, workflow_id=id)
        (decoded,) = await codec.with_context(context).decode([payload])
        payload.CopyFrom(unmarked(decoded))


def _is_plain(payload: Payload) -> bool:
    others = payload.metadata.keys() - {"encoding", "type"}  # Search attributes have a `type`.
    return not others and payload.metadata.get("encoding") in (b"json/plain", b"binary/null", None)


def _payloads(value: object) -> Iterator[Payload]:
    """Find every payload in an event, wherever its kind keeps them."""
    if isinstance(value, Payload):
        yield value
    elif isinstance(value, Message):
        yield from (each for _, field in value.ListFields() for each in _payloads(field))
    elif isinstance(value, Mapping | Sequence) and not isinstance(value, str | bytes):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _payloads(item)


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
