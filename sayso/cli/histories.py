"""Finding workflow histories: in files, or on a Temporal cluster."""

import json
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from google.protobuf.json_format import ParseError
from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import WorkflowHistory
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from sayso.core.errors import ConfigError, NotFound
from sayso.core.ids import workflow_id
from sayso.core.names import NOTICE_WORKFLOW, REQUEST_WORKFLOW, RUN_WORKFLOW
from sayso.runtime.payloads import LedgerCodec, is_reference
from sayso.runtime.runtime import open_ledger
from sayso.runtime.settings import Settings
from sayso.runtime.temporal import Temporal

Found = AsyncIterator[tuple[str, WorkflowHistory | str]]
"""Names, each with its history or with why that cannot be read."""

TYPES = (RUN_WORKFLOW, REQUEST_WORKFLOW, NOTICE_WORKFLOW)
_OURS = f"WorkflowType IN {TYPES!r}"
_FETCH_SECONDS = 60
_LIST_SECONDS = 600


async def in_files(paths: Sequence[Path]) -> Found:
    for path in paths:
        files = _files_at(path)
        if not files:
            yield str(path), "The folder has no .json file."
        for file in files:
            yield str(file), _read(file)


def find_cluster(data_dir: Path | None) -> Temporal:
    """Find Temporal by a named data folder, else by its own settings, else a `sayso dev` here."""
    if data_dir is None:
        configured = Temporal()  # This also reports settings that are wrong.
        if ClientConfig.load_client_connect_config().get("target_host"):
            return configured
    path = (data_dir or Settings().data_dir).expanduser() / "dev.json"
    try:
        return Temporal(str(json.loads(path.read_bytes())["temporal_address"]))
    except (FileNotFoundError, NotADirectoryError):
        unset = "" if data_dir else "TEMPORAL_ADDRESS is not set, and "
        raise ConfigError(
            f"Cannot find Temporal: {unset}there is no {path}. "
            "Start `sayso dev` in this folder, or use the same TEMPORAL_* settings as the workers."
        ) from None
    except (OSError, ValueError, LookupError, TypeError):
        raise ConfigError(f"Cannot read {path}. Restart `sayso dev` to write it again.") from None


async def fetch(temporal: Temporal, id: str, data_dir: Path | None) -> WorkflowHistory:
    """Fetch a history that stands by itself, with any payloads that the ledger kept for it."""
    history = await _fetch(temporal, id)
    if references := [p for event in history.events for p in _payloads(event) if is_reference(p)]:
        async with open_ledger(Settings.at(data_dir), create=False) as ledger:
            loaded = await LedgerCodec(ledger).decode(references)
        for reference, payload in zip(references, loaded, strict=True):
            reference.CopyFrom(payload)
    return history


def _payloads(value: object) -> Iterator[Payload]:
    """Find every payload in an event, wherever its kind keeps them."""
    if isinstance(value, Payload):
        yield value
    elif isinstance(value, Message):
        yield from (each for _, field in value.ListFields() for each in _payloads(field))
    elif isinstance(value, Mapping | Sequence) and not isinstance(value, str | bytes):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _payloads(item)


async def _fetch(temporal: Temporal, id: str) -> WorkflowHistory:
    for workflow in (id, workflow_id(None, id)) if id else ():
        with suppress(RPCError):
            async with temporal.calling(_FETCH_SECONDS) as client:
                return await client.get_workflow_handle(workflow).fetch_history()
    raise NotFound(
        f"There is no workflow for {id!r} in {_place(temporal)}. Check the id with `sayso runs`. "
        "Temporal drops the history of an ended run after the namespace's retention period."
    )


async def open_on_cluster(temporal: Temporal, data_dir: Path | None) -> Found:
    queue = Settings().task_queue
    async with temporal.calling(_LIST_SECONDS) as client:
        listed = client.list_workflows(f"{_OURS} AND ExecutionStatus = 'Running'")
        running = [(each.id, each.task_queue) async for each in listed]
    ids = dict.fromkeys(id for id, its_queue in running if its_queue == queue)
    if not ids and not await _is_in_use(temporal, queue):
        others = ", ".join(sorted({its_queue for _, its_queue in running}))
        raise ConfigError(
            f"Nothing was checked: the task queue {queue!r} in {_place(temporal)} has no worker "
            "and no Sayso workflow, open or ended. Use the workers' TEMPORAL_* settings and "
            "SAYSO_TASK_QUEUE." + (f" Open runs are on: {others}." if others else "")
        )
    for id in ids:
        # By id alone: if it has continued as new since the list, the new execution is the open one.
        try:
            yield id, await fetch(temporal, id, data_dir)
        except NotFound as error:
            yield id, f"Temporal lists it as open, but its history cannot be read. {error}"


async def _is_in_use(temporal: Temporal, queue: str) -> bool:
    """Tell a task queue with nothing open from a queue that is the wrong one."""
    async with temporal.calling(_FETCH_SECONDS) as client:
        asking = DescribeTaskQueueRequest(
            namespace=client.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        if (await client.workflow_service.describe_task_queue(asking)).pollers:
            return True
        ever = await client.count_workflows(f"{_OURS} AND TaskQueue = {json.dumps(queue)}")
        return ever.count > 0


def _place(temporal: Temporal) -> str:
    return f"the namespace {temporal.namespace!r} at {temporal.address}"


def _files_at(path: Path) -> list[Path]:
    return sorted(path.rglob("*.json")) if path.is_dir() else [path]


def _read(file: Path) -> WorkflowHistory | str:
    try:
        document = json.loads(file.read_bytes())
        events = WorkflowHistory.from_json("", document).events
    except OSError as error:
        return f"It cannot be read: {error.strerror}."
    except (ValueError, TypeError, AttributeError, RecursionError, ParseError):
        events = []
    if not events or not events[0].HasField("workflow_execution_started_event_attributes"):
        return "It is not a workflow history. `sayso history RUN` writes one."
    if any(is_reference(payload) for event in events for payload in _payloads(event)):
        return "Some of its payloads are in the ledger. `sayso history RUN` writes it with them."
    started = events[0].workflow_execution_started_event_attributes
    return WorkflowHistory(started.workflow_id or file.stem, events)
