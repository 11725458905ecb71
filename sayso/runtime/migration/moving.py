"""Moving each open workflow. Every step can be repeated, so a kill at any point is safe."""

import asyncio
import json
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Literal

from temporalio.api.common.v1 import Payload, WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowExecutionDescription, WorkflowHistory
from temporalio.common import RawValue, WorkflowIDConflictPolicy
from temporalio.service import RPCError

from sayso.core.errors import Erased, NotFound, Unreadable
from sayso.core.json.exact import read_json, write_json
from sayso.core.requests import machine
from sayso.core.requests.decisions import Approval, Body, Reassignment, Refusal, Sent
from sayso.core.requests.state import RequestState
from sayso.core.wire.names import RUN_WORKFLOW, WORKFLOW_FORMAT, WORKFLOW_TYPES
from sayso.core.wire.workflow_inputs import RunInput
from sayso.core.wording.text import counted
from sayso.ledger import Ledger
from sayso.ledger.requests.decisions import Queue
from sayso.runtime.migration import leftovers
from sayso.runtime.migration.leftovers import MOVED, REFERENCE, Stamp
from sayso.runtime.temporal.codecs import Codecs, decode, encoded_in
from sayso.runtime.temporal.connection import OPEN, Temporal

_AT_ONCE = 16
_CALL_SECONDS = 60
_LIST_SECONDS = 3600
_REPORT_SECONDS = 2
_TURN_SECONDS = 0.25

Outcome = Literal["moved", "moved before", "left", "missing"]


class Migration:
    def __init__(
        self, ledger: Ledger, temporal: Temporal, task_queue: str, say: Callable[[str], object]
    ) -> None:
        self._ledger, self._temporal, self._say = ledger, temporal, say
        self._task_queues = {task_queue}
        self._outcomes: Counter[Outcome] = Counter()

    async def run(self) -> bool:
        """Move every open workflow. Returns False if this seems to be the wrong Temporal."""
        upgrades, has_waited = self._ledger.upgrades, False
        while True:
            async with upgrades.turn_to_move() as is_ours:
                if await upgrades.workflow_format() >= WORKFLOW_FORMAT:
                    return True
                if is_ours:
                    return await self._run()
            if not has_waited:
                self._say("Another process is moving the open workflows. Waiting for it.")
            has_waited = True
            await asyncio.sleep(_TURN_SECONDS)

    async def _run(self) -> bool:
        outcomes, temporal = self._outcomes, self._temporal
        outcomes.clear()
        await temporal.check()
        in_ledger = await self._open_in_ledger()
        self._say(
            f"Moving the ledger's {counted(len(in_ledger), 'open workflow')} to this release."
        )
        await self._move_all(in_ledger)
        # If workflows are missing, go on only if at least one old workflow was found, which proves
        # that this is the right Temporal. A new workflow proves nothing, since this release could
        # have started it in the wrong Temporal.
        if (missing := outcomes["missing"]) and not (outcomes["moved"] or outcomes["moved before"]):
            self._say(
                f"Nothing was moved: the namespace {temporal.namespace!r} at {temporal.address} "
                f"lacks {missing:,} of them. Use the workers' TEMPORAL_* settings. If those "
                "workflows are gone for good, start this release and cancel their runs."
            )
            return False
        # These are notices, and runs and requests whose start or end is still under way.
        if others := sorted(await self._open_in_temporal() - set(in_ledger)):
            self._say(f"Temporal has {len(others):,} more.")
            await self._move_all(others)
        await self._ledger.upgrades.set_workflow_format(WORKFLOW_FORMAT)
        moved = outcomes["moved"]
        lacks = f" Temporal lacks {missing:,}." if missing else ""
        self._say(
            f"Moved {moved:,}, and {outcomes.total() - moved - missing:,} needed no move.{lacks}"
        )
        return True

    async def _open_in_ledger(self) -> list[str]:
        ids: list[str] = []
        while page := await self._ledger.orphans.open_workflows(ids[-1] if ids else "", 5000):
            ids += page
        return ids

    async def _open_in_temporal(self) -> set[str]:
        queues = ", ".join(map(json.dumps, sorted(self._task_queues)))
        ours = f"WorkflowType IN {WORKFLOW_TYPES!r} AND TaskQueue IN ({queues})"
        async with self._temporal.calling(_LIST_SECONDS) as client:
            listed = client.list_workflows(f"{ours} AND ExecutionStatus = 'Running'")
            return {each.id async for each in listed}

    async def _move_all(self, ids: Sequence[str]) -> None:
        remaining, before = iter(ids), self._outcomes.total()
        lanes = {asyncio.create_task(self._move_each(remaining)) for _ in range(_AT_ONCE)}
        try:
            while lanes:
                done, lanes = await asyncio.wait(
                    lanes, timeout=_REPORT_SECONDS, return_when=asyncio.FIRST_EXCEPTION
                )
                await asyncio.gather(*done)
                if lanes:
                    self._say(f"{self._outcomes.total() - before:,} of {len(ids):,}")
        finally:
            for lane in lanes:
                lane.cancel()
            await asyncio.gather(*lanes, return_exceptions=True)

    async def _move_each(self, ids: Iterator[str]) -> None:
        for id in ids:
            try:
                outcome = await self._move(id)
            except RPCError:
                outcome = "missing"
            except (Unreadable, NotFound) as error:
                raise Unreadable(f"The workflow {id} cannot be moved. {error}") from error
            self._outcomes[outcome] += 1

    async def _move(self, id: str) -> Outcome:
        async with self._temporal.calling(_CALL_SECONDS) as client:
            workflow = await client.get_workflow_handle(id).describe()
            if workflow.status not in OPEN or workflow.workflow_type not in WORKFLOW_TYPES:
                return "left"
            history = await client.get_workflow_handle(id, run_id=workflow.run_id).fetch_history()
        if leftovers.is_current(history) and not leftovers.was_moved(history):
            return "left"
        await decode(history, Codecs(client.data_converter.payload_codec), client.namespace)
        start = leftovers.start_of(history)
        if by_reference := _is_reference(start):
            start.data = (await self._ledger.values.get(json.loads(start.data))).encode()
        ledger_id = leftovers.fields_of_start(history).get("ledger")
        if ledger_id not in (None, self._ledger.id):
            return "missing"  # It is another deployment's.
        self._task_queues.add(workflow.task_queue)
        if leftovers.was_moved(history):
            return "moved before"
        _require_decoded(history)
        if workflow.workflow_type == RUN_WORKFLOW and not ledger_id and leftovers.is_old(history):
            await self._add_execution_to_digest(id, history)
        left = leftovers.leftovers(history, will_be_reset=not by_reference)
        has_failed = await self._ledger.upgrades.prepare(id, left.cancel_reason, left.by_hand)
        for stamp, body in left.decisions:
            with suppress(Erased, NotFound):  # The new workflow records its refusal.
                await self._commit(id, stamp, body)
        if has_failed:  # The run has already failed in the ledger, and a reset would revive it.
            async with self._temporal.calling(_CALL_SECONDS) as client:
                await client.get_workflow_handle(id, run_id=workflow.run_id).terminate(reason=MOVED)
        elif by_reference:
            await self._start_again(workflow, start)
        elif leftovers.is_old(history):
            await self._reset(workflow, history)
        else:
            return "left"
        return "moved"

    async def _add_execution_to_digest(self, id: str, history: WorkflowHistory) -> None:
        started = history.events[0].workflow_execution_started_event_attributes
        with suppress(ValueError):  # It was started wrongly, and is about to fail.
            start = RunInput.model_validate_json(leftovers.start_of(history).data)
            await self._ledger.upgrades.add_execution_to_digest(
                id, start, started.first_execution_run_id
            )

    async def _commit(self, workflow_id: str, stamp: Stamp, body: Body) -> None:
        """Judge a decision as of its arrival time, unless the old workflow has judged it."""
        ledger, id = self._ledger, stamp.request_id
        request, receipt, _ = await ledger.requests.with_receipt(
            id, stamp.by, body.decision_id or ""
        )
        if receipt or request is None or request.workflow_id != workflow_id or request.erased_at:
            return
        if isinstance(body, Approval) and stamp.arguments_ref:
            if not isinstance(edit := await ledger.values.get(stamp.arguments_ref), dict):
                return
            body = body.but(arguments=edit)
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
            # On SQLite another process may have just reset the workflow. Do not reset it twice.
            if (await client.get_workflow_handle(workflow.id).describe()).run_id != workflow.run_id:
                return
            asking = ResetWorkflowExecutionRequest(
                namespace=client.namespace,
                workflow_execution=WorkflowExecution(
                    workflow_id=workflow.id, run_id=workflow.run_id
                ),
                reason=MOVED,
                workflow_task_finish_event_id=task.event_id,
                request_id=str(uuid.uuid5(uuid.UUID(workflow.run_id), MOVED)),
            )
            await client.workflow_service.reset_workflow_execution(asking, retry=True)

    async def _start_again(self, workflow: WorkflowExecutionDescription, start: Payload) -> None:
        """Restart a workflow whose input is in the ledger, passing that input inline."""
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


def _is_reference(payload: Payload) -> bool:
    return payload.metadata.get("encoding") == REFERENCE


def _require_decoded(history: WorkflowHistory) -> None:
    """Raise `Unreadable` if the history's workers used a codec that this process lacks.

    Moving such a workflow could lose decisions, because its signals may be unreadable here.
    """
    kinds = "marker_recorded_event_attributes", "activity_task_scheduled_event_attributes"
    by_workers = [each for each in history.events if each.WhichOneof("attributes") in kinds]
    for _, payload in encoded_in(WorkflowHistory(history.workflow_id, by_workers)):
        encoding = payload.metadata.get("encoding", b"")
        if encoding not in (REFERENCE, b"json/plain", b"binary/plain", b"binary/null"):
            raise Unreadable(
                f"It has payloads of the encoding {encoding.decode(errors='replace')[:100]!r}. "
                "Give Sayso your payload codec with SAYSO_TEMPORAL_CLIENT."
            )


def _judge(state: RequestState, sent: Sent) -> RequestState | Refusal | Queue:
    """Apply a plain decision at once, and queue any other for a worker.

    A reassignment needs the config, and an edit or a form needs users' code. Once one decision is
    queued, all later decisions are queued too, to keep their order.
    """
    body, decision = sent.body, sent.decision()
    if state.pending and (state.queued or isinstance(body, Reassignment)):
        return Queue()
    if refusal := machine.check(state, decision, sent.voter):
        return refusal
    is_edit = isinstance(body, Approval) and body.arguments is not None
    if is_edit or (state.has_form and sent.action == "reply"):
        return Queue()
    refusal = machine.uncounted(state, decision, sent.voter)
    return refusal or machine.decide(state, decision, sent.voter)
