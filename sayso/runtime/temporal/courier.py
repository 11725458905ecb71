"""Sending the outbox to Temporal.

A process sends its own items as soon as they are committed. If that fails, or the process is killed
first, a worker finds the items in the ledger a few seconds later. Sending an item twice does no
harm. The ledger decides when an item is due, in `ledger/events/outbox.py`.
"""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from sayso.core.errors import Unavailable
from sayso.core.requests.notices import Notice
from sayso.core.wire.names import NOTICE_WORKFLOW, REQUEST_WORKFLOW, WAKE_SIGNAL
from sayso.core.wire.outbox import Outgoing
from sayso.ledger import Ledger
from sayso.runtime.abandoned import abandon
from sayso.runtime.background import repeating
from sayso.runtime.temporal.clients import SIGNAL_ID
from sayso.runtime.temporal.connection import OPEN, Temporal, is_gone
from sayso.runtime.temporal.task_queues import TaskQueues

log = logging.getLogger(__name__)

_FORGET_SECONDS = 1
_RESEND_SECONDS = 2
_FLUSH_SECONDS = 0.5
_RESENT_AT_ONCE = 200
_SLOW_AT_ONCE = 8


class Courier:
    """Sends outbox items to Temporal, and deletes each from the ledger once it is sent."""

    def __init__(self, ledger: Ledger, temporal: Temporal, queues: TaskQueues) -> None:
        self._ledger, self._temporal, self._queues = ledger, temporal, queues
        self._sending: dict[str, asyncio.Task[Exception | None]] = {}
        self._latest: dict[str, asyncio.Task[Exception | None]] = {}
        """The task of the latest item that is being sent to each workflow."""
        self._sent: set[str] = set()
        # Thousands of notices or deletions must not hold up a signal.
        self._slow = asyncio.Semaphore(_SLOW_AT_ONCE)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """For the length of the block, send each outbox item as soon as this process commits it."""
        loop, db = asyncio.get_running_loop(), self._ledger.db
        db.on_outgoing = lambda items: loop.call_soon_threadsafe(self._start, items)
        try:
            async with repeating(_FORGET_SECONDS, self._forget_sent, "clear the outbox"):
                yield
        finally:
            db.on_outgoing = None
            await self.flush()
            for task in list(self._sending.values()):
                task.cancel()
            with suppress(Unavailable, TimeoutError):
                await asyncio.wait_for(self._forget_sent(), _FORGET_SECONDS)

    def resending(self) -> AbstractAsyncContextManager[None]:
        """For the length of the block, also send overdue outbox items that any process has left."""
        return repeating(_RESEND_SECONDS, self.resend, "send the outbox to Temporal", first=0)

    async def resend(self) -> None:
        while due := await self._ledger.outbox.take_due(_RESENT_AT_ONCE):
            failures = await asyncio.shield(asyncio.gather(*self._start(due)))
            if failures and all(failures):
                raise failures[0]  # type: ignore[misc]

    @property
    def is_idle(self) -> bool:
        return not self._sending

    async def flush(self, workflow_id: str | None = None) -> None:
        """Give the items for one workflow, or all of them, a moment to reach Temporal."""
        tasks = [self._latest.get(workflow_id)] if workflow_id else self._sending.values()
        if waiting := [task for task in tasks if task]:
            await asyncio.wait(waiting, timeout=_FLUSH_SECONDS)

    async def deliver(self, item: Outgoing) -> None:
        """Send one item now, or raise `Unavailable`."""
        id = item.workflow_id
        try:
            async with (
                self._slow if item.kind in ("notice", "delete") else nullcontext(),
                self._temporal.calling() as client,
            ):
                await self._call(client, item)
        except RPCError:  # Its workflow has closed, or was never there.
            with suppress(RPCError):
                status = (await self._temporal.describe(id)).status
                if status and status not in (*OPEN, WorkflowExecutionStatus.COMPLETED):
                    await abandon(self._ledger, id, status)

    def _start(self, items: Sequence[Outgoing]) -> list[asyncio.Task[Exception | None]]:
        new = [item for item in items if item.id not in self._sending and item.id not in self._sent]
        for item in new:
            task = self._sending[item.id] = asyncio.create_task(self._try(item))
            self._latest[item.workflow_id] = task
        return [self._sending[item.id] for item in new]

    async def _try(self, item: Outgoing) -> Exception | None:
        try:
            await self.deliver(item)
        except Exception as error:
            if not isinstance(error, Unavailable):
                log.exception("Could not send a %s for %s.", item.kind, item.workflow_id)
            return error
        else:
            self._sent.add(item.id)
            return None
        finally:
            if self._latest.get(item.workflow_id) is self._sending.pop(item.id):
                del self._latest[item.workflow_id]

    async def _forget_sent(self) -> None:
        while sent := list(self._sent)[:1000]:
            await self._ledger.outbox.remove(sent)
            self._sent.difference_update(sent)

    async def _call(self, client: Client, item: Outgoing) -> None:
        id, queue = item.workflow_id, self._queues.default
        match item.kind:
            case "signal":
                once = {SIGNAL_ID: item.id}
                await client.get_workflow_handle(id).signal(item.name, item.body, rpc_metadata=once)
            case "cancel":
                await client.get_workflow_handle(id).cancel(reason=item.name)
            case "notice":
                with suppress(WorkflowAlreadyStartedError):
                    await client.start_workflow(
                        NOTICE_WORKFLOW,
                        item.body,
                        id=id,
                        task_queue=await self._queues.of_notice(Notice.model_validate(item.body)),
                        id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    )
            case "restart":
                await client.start_workflow(
                    REQUEST_WORKFLOW, item.body, id=id, task_queue=queue, start_signal=WAKE_SIGNAL
                )
            case "delete":
                await _delete_executions(client, id)


async def _delete_executions(client: Client, id: str) -> None:
    """Delete each execution of a workflow: those before a reset or a continue-as-new too."""
    listed = client.list_workflows(f"WorkflowId = {json.dumps(id)}")
    # The empty run id stands for the latest execution, which the list may not show yet.
    for run_id in [*[each.run_id async for each in listed], ""]:
        execution = WorkflowExecution(workflow_id=id, run_id=run_id)
        asking = DeleteWorkflowExecutionRequest(
            namespace=client.namespace, workflow_execution=execution
        )
        try:
            await client.workflow_service.delete_workflow_execution(asking)
        except RPCError as error:
            if not is_gone(error):
                raise
