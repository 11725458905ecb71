"""Finding workflow histories on a Temporal cluster."""

import asyncio
import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import WorkflowHistory
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from sayso.core.errors import ConfigError, NotFound, Unreadable
from sayso.core.ids import workflow_id
from sayso.core.wire.names import WORKFLOW_TYPES
from sayso.replay import Found
from sayso.runtime.settings import Settings
from sayso.runtime.temporal.codecs import Codecs, EncryptionCodec, decode, encoded_in
from sayso.runtime.temporal.connection import Temporal

_OURS = f"WorkflowType IN {WORKFLOW_TYPES!r}"
_FETCH_SECONDS = 60
_FETCHED_AT_ONCE = 16
_LIST_SECONDS = 600


def configured_cluster(settings: Settings) -> Temporal | None:
    """Return the Temporal that the settings name, if they name one."""
    temporal = Temporal(settings=settings)  # This also reports settings that are wrong.
    if settings.temporal_client or ClientConfig.load_client_connect_config().get("target_host"):
        return temporal
    return None


def find_cluster(data_dir: Path | None) -> Temporal:
    """Find Temporal.

    With a data folder, use that of its `sayso dev`. Otherwise use Temporal's own settings, or else
    the `sayso dev` of the working folder.
    """
    if data_dir is None and (configured := configured_cluster(Settings())):
        return configured
    path = Settings.at(data_dir).data_dir / "dev.json"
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


async def fetch(temporal: Temporal, id: str) -> WorkflowHistory:
    """Fetch a history and decode its payloads, so that reading it needs no key or codec."""
    history = await _fetch(temporal, id)
    await _decode(history, temporal)
    return history


async def decoded(found: Found) -> Found:
    """Decode history files that Temporal's own tools wrote, as far as the settings allow."""
    settings, temporal = Settings(), None
    async for name, history in found:
        if not isinstance(history, str) and encoded_in(history):
            try:
                if settings.temporal_client:
                    await _decode(history, temporal := temporal or Temporal())
                else:
                    await decode(history, Codecs(EncryptionCodec(settings.cipher_keys())), "")
            except Unreadable as error:
                yield name, str(error)
                continue
        yield name, history


async def _decode(history: WorkflowHistory, temporal: Temporal) -> None:
    codec = (await temporal.client()).data_converter.payload_codec
    await decode(history, Codecs(codec), temporal.namespace)


async def _fetch(temporal: Temporal, id: str) -> WorkflowHistory:
    for workflow in (id, workflow_id(None, id)) if id else ():
        with suppress(RPCError):
            async with temporal.calling(_FETCH_SECONDS) as client:
                return await client.get_workflow_handle(workflow).fetch_history()
    raise NotFound(
        f"There is no workflow for {id!r} in {_place(temporal)}. Check the id with `sayso runs`. "
        "Temporal drops the history of an ended run after the namespace's retention period."
    )


async def open_on_cluster(temporal: Temporal, of_teams: Collection[str] = ()) -> Found:
    """Yield the history of each open workflow on the default task queue, or on those of teams."""
    queue = Settings().task_queue
    async with temporal.calling(_LIST_SECONDS) as client:
        listed = client.list_workflows(f"{_OURS} AND ExecutionStatus = 'Running'")
        running = [(each.id, each.task_queue) async for each in listed]
    ids = list(dict.fromkeys(id for id, its in running if its == queue or its in of_teams))
    if not (ids or any([await _is_in_use(temporal, each) for each in (queue, *of_teams)])):
        others = ", ".join(sorted({its_queue for _, its_queue in running}))
        raise ConfigError(
            f"Nothing was checked: the task queue {queue!r} in {_place(temporal)} has no worker "
            "and no Sayso workflow, open or ended. Use the workers' TEMPORAL_* settings and "
            "SAYSO_TASK_QUEUE." + (f" Open runs are on: {others}." if others else "")
        )
    async for found in of_workflows(temporal, ids):
        yield found


async def of_workflows(temporal: Temporal, ids: Sequence[str]) -> Found:
    """Yield the id and history of each of these open workflows, or why it is unreadable."""

    async def read(id: str) -> tuple[str, WorkflowHistory | str]:
        # Fetch by workflow id, with no run id. If the workflow has continued as new since it was
        # listed, that gets the execution that is open.
        try:
            return id, await fetch(temporal, id)
        except NotFound:
            return id, f"It should be open, but its history cannot be read in {_place(temporal)}."
        except Unreadable as error:
            return id, str(error)

    for first in range(0, len(ids), _FETCHED_AT_ONCE):
        for found in await asyncio.gather(*map(read, ids[first : first + _FETCHED_AT_ONCE])):
            yield found


async def _is_in_use(temporal: Temporal, queue: str) -> bool:
    """Tell whether a task queue has a worker or any past workflow. If not, it may be misnamed."""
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
