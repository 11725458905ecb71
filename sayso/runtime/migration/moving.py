"""The migration itself. Each step can be repeated, so it survives a kill at any point."""

import asyncio
import json
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

from temporalio.api.common.v1 import Payload, WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowExecutionDescription, WorkflowHistory
from temporalio.common import RawValue, WorkflowIDConflictPolicy
from temporalio.service import RPCError

from sayso.core import machine
from sayso.core.decisions import Approval, Body, Reassignment, Refusal, Sent
from sayso.core.errors import Erased
from sayso.core.exact_json import read_json, write_json
from sayso.core.names import WORKFLOW_FORMAT, WORKFLOW_TYPES
from sayso.core.requests import RequestState
from sayso.core.text import counted
from sayso.ledger import Ledger
from sayso.ledger.decisions import Queue
from sayso.runtime.codecs import Codecs, decode
from sayso.runtime.migration import leftovers
from sayso.runtime.migration.leftovers import REFERENCE, Stamp
from sayso.runtime.temporal import OPEN, Temporal

_AT_ONCE = 16
_CALL_SECONDS = 60
_LIST_SECONDS = 3600
_REPORT_SECONDS = 2
_REASON = f"sayso migrate: moved to workflow format {WORKFLOW_FORMAT}"


class Migration:
    def __init__(
        self, ledger: Ledger, temporal: Temporal, task_queue: str, say: Callable[[str], object]
    ) -> None:
        self._ledger, self._temporal, self._task_queue = ledger, temporal, task_queue
        self._say, self._said_at = say, time.monotonic()
        self._outcomes: Counter[str] = Counter()

    async def run(self) -> bool:
        """Move every open workflow. False if this cannot be the Temporal that has them."""
        self._outcomes.clear()
        await self._temporal.check()
        in_ledger = await self._open_in_ledger()
        ids = list(dict.fromkeys([*in_ledger, *await self._open_in_temporal()]))
        self._say(f"Moving {counted(len(ids), 'open workflow')} to this release.")
        remaining = iter(ids)
        lanes = [asyncio.create_task(self._move_each(remaining, len(ids))) for _ in range(_AT_ONCE)]
        try:
            await asyncio.gather(*lanes)
        finally:
            for lane in lanes:
                lane.cancel()
        outcomes = self._outcomes
        if in_ledger and outcomes["missing"] == len(in_ledger):
            self._say(
                f"The namespace {self._temporal.namespace!r} at {self._temporal.address} has none "
                "of the ledger's open workflows. Use the workers' TEMPORAL_* settings."
            )
            return False
        await self._ledger.upgrades.set_workflow_format(WORKFLOW_FORMAT)
        missing = f" Temporal lacks {outcomes['missing']:,}." if outcomes["missing"] else ""
        self._say(f"Moved {outcomes['moved']:,}, and {outcomes['left']:,} needed no move.{missing}")
        return True

    async def _open_in_ledger(self) -> list[str]:
        ids: list[str] = []
        while page := await self._ledger.orphans.open_workflows(ids[-1] if ids else "", 5000):
            ids += page
        return ids

    async def _open_in_temporal(self) -> list[str]:
        ours = f"WorkflowType IN {WORKFLOW_TYPES!r} AND TaskQueue = {json.dumps(self._task_queue)}"
        async with self._temporal.calling(_LIST_SECONDS) as client:
            listed = client.list_workflows(f"{ours} AND ExecutionStatus = 'Running'")
            return [each.id async for each in listed]

    async def _move_each(self, ids: Iterator[str], total: int) -> None:
        for id in ids:
            try:
                outcome = "moved" if await self._move(id) else "left"
            except RPCError:
                outcome = "missing"
            self._outcomes[outcome] += 1
            if time.monotonic() - self._said_at >= _REPORT_SECONDS:
                self._said_at = time.monotonic()
                self._say(f"{self._outcomes.total():,} of {total:,}")

    async def _move(self, id: str) -> bool:
        async with self._temporal.calling(_CALL_SECONDS) as client:
            workflow = await client.get_workflow_handle(id).describe()
            if workflow.status not in OPEN or workflow.workflow_type not in WORKFLOW_TYPES:
                return False
            history = await client.get_workflow_handle(id, run_id=workflow.run_id).fetch_history()
        if leftovers.is_current(history):
            return False
        await decode(history, Codecs(client.data_converter.payload_codec), client.namespace)
        start = leftovers.start_of(history)
        if is_unreadable := start.metadata.get("encoding") == REFERENCE:
            start.data = (await self._ledger.values.get(json.loads(start.data))).encode()
        left = leftovers.leftovers(history, will_be_reset=not is_unreadable)
        has_failed = await self._ledger.upgrades.prepare(id, left.cancel_reason, left.by_hand)
        for stamp, body in left.decisions:
            with suppress(Erased):
                await self._commit(id, stamp, body)
        if has_failed:  # It had only its last task left, and a reset would revive its run.
            async with self._temporal.calling(_CALL_SECONDS) as client:
                await client.get_workflow_handle(id, run_id=workflow.run_id).terminate(
                    reason=_REASON
                )
        elif is_unreadable:
            await self._start_again(workflow, start)
        elif leftovers.is_old(history):
            await self._reset(workflow, history)
        else:
            return False
        return True

    async def _commit(self, workflow_id: str, stamp: Stamp, body: Body) -> None:
        """Judge a decision as of its arrival, unless the old workflow did."""
        ledger, id = self._ledger, stamp.request_id
        request, receipt, _ = await ledger.requests.with_receipt(
            id, stamp.by, body.decision_id or ""
        )
        if receipt or request is None or request.workflow_id != workflow_id or request.erased_at:
            return
        if isinstance(body, Approval) and stamp.arguments_ref:
            body = body.but(arguments=await ledger.values.get(stamp.arguments_ref))
        sent = Sent.of(id, stamp.voter, body, stamp.via, ledger.values.digest_key).but(at=stamp.at)
        judged = await ledger.decisions.commit(sent, _judge, signal=False)
        if judged and judged.receipt.refusal:
            await ledger.decisions.refuse(judged.receipt, workflow_id)

    async def _reset(
        self, workflow: WorkflowExecutionDescription, history: WorkflowHistory
    ) -> None:
        task = leftovers.first_task(history)
        assert task
        async with self._temporal.calling(_CALL_SECONDS) as client:
            asking = ResetWorkflowExecutionRequest(
                namespace=client.namespace,
                workflow_execution=WorkflowExecution(
                    workflow_id=workflow.id, run_id=workflow.run_id
                ),
                reason=_REASON,
                workflow_task_finish_event_id=task.event_id,
                request_id=str(uuid.uuid5(uuid.UUID(workflow.run_id), _REASON)),
            )
            await client.workflow_service.reset_workflow_execution(asking, retry=True)

    async def _start_again(self, workflow: WorkflowExecutionDescription, start: Payload) -> None:
        """Replace a workflow whose input is in the ledger, where no worker would look for it."""
        kept = read_json(start.data) | {"signals": [], "rejected": {}, "ledger": self._ledger.id}
        payload = Payload(metadata={"encoding": b"json/plain"}, data=write_json(kept).encode())
        async with self._temporal.calling(_CALL_SECONDS) as client:
            await client.start_workflow(
                workflow.workflow_type,
                RawValue(payload),
                id=workflow.id,
                task_queue=workflow.task_queue,
                id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
            )


def _judge(state: RequestState, sent: Sent) -> RequestState | Refusal | Queue:
    """Count a plain decision. Queue one that needs the config or users' code, and all after."""
    body, decision = sent.body, sent.decision()
    if state.pending and (state.queued or isinstance(body, Reassignment)):
        return Queue()
    if refusal := machine.check(state, decision, sent.voter):
        return refusal
    is_edit = isinstance(body, Approval) and body.arguments is not None
    if is_edit or (state.has_form and sent.action == "reply"):
        return Queue()
    return machine.decide(state, decision, sent.voter)
