"""Claiming a run's call so that its tool executes at most once, and storing the tool's result."""

from dataclasses import dataclass, replace
from typing import Any

from sayso.core import ids
from sayso.core.base import JsonObject, jsonable
from sayso.core.calls import outcomes
from sayso.core.calls.outcomes import CallOutcome, Result
from sayso.core.calls.stored_executions import CallEnded, ToolAsked
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Terms
from sayso.core.people.roster import Roster
from sayso.core.requests import machine
from sayso.core.requests.state import RequestState
from sayso.core.runs import timeline
from sayso.core.runs.turns import RequestSpec
from sayso.core.wire import outbox
from sayso.core.wire.activity_payloads import CallResult, LedgerBehind, Position
from sayso.core.wire.steps import RunSubAgent, RunTool
from sayso.core.wire.workflow_inputs import RunInput
from sayso.ledger.calls import budgets, calls, executions, open_calls, steps, taking_turns
from sayso.ledger.calls.executions import Owner
from sayso.ledger.calls.open_calls import CallState
from sayso.ledger.db import schema, values
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.grouping import writes_in_groups
from sayso.ledger.requests import requests, settling
from sayso.ledger.requests.grants import Meets
from sayso.ledger.runs import lineage, owners, runs
from sayso.ledger.runs.owners import LockedRun

# Once changed facts, previews or rules have reopened a request this many times, a further change
# skips the call.
_MOST_REOPENINGS = 5
_KEPT_CHANGING = outcomes.skipped("its facts or its preview kept changing after each approval.")
_LATE_RESULT = "the tool reported back"
_JOB = open_calls.CALL.add_columns(values.body_of(schema.calls.c.subject).label("body"))


@dataclass(frozen=True)
class Job:
    """A call that was ready to execute when it was read. Claiming checks that it is still ready."""

    position: Position
    call: CallState
    subject: Subject
    meets: Meets
    owner: Owner | None = None
    """Set if the commit that stored the turn has already claimed the call."""
    new_ref: str | None = None
    """Set if a deploy has changed the tool, and `subject` with it. The claim stores the subject."""

    @property
    def ref(self) -> str:
        return self.new_ref or self.call.row.subject

    def updated(self, subject: Subject) -> "Job":
        is_same = subject is self.subject
        return self if is_same else replace(self, subject=subject, new_ref=subject.ref)

    @property
    def approval(self) -> RequestState | None:
        return self.call.approval.state if self.call.approval else None


@dataclass(frozen=True)
class Claimed:
    """The caller holds the claim, and may run the tool."""

    attempts: int
    progress: int = 0
    """The run's count of turns and claims, including this claim."""


class OnlyNews(CallResult):
    """A read between turns has ended, and nothing else has happened that the next turn needs.

    So that turn can start without reading the ledger again. This never goes to the workflow.
    """

    observation: Any
    tokens: int
    """How many the run has used."""


class ClaimedByAnother:
    """Another owner claimed the execution and has stored no result, so the tool may have run."""


class StillRunning:
    """An earlier execution of the workflow started the tool, and its worker is still alive."""


def claim_new(tx: Tx, position: Position, call_id: str, owner: Owner, meets: Meets) -> Job:
    """Claim an allowed call in the transaction that has just added it."""
    call = CallState(calls.read(tx, call_id))
    executions.start(tx, call.execution_id, call.row, str(owner), None)
    return Job(position, call, values.subject(tx, call.row.subject), meets, owner)


class Claims(Store):
    """Claims on runs' calls.

    When a method returns a `CallResult`, the caller must not run the tool. The result holds the
    call's next step, to be passed on to the workflow.
    """

    @reads
    def job(self, tx: Tx, position: Position, call_id: str, meets: Meets) -> Job | None:
        """Read a call for the checks before its claim. Returns None if the call is not ready."""
        row = tx.first(_JOB, **open_calls.parameters(call_id))
        call = open_calls.state_of(tx, row)
        if call is None or call.row.status != "open":
            return None
        execution = call.execution
        if execution and (execution.result or execution.doubt or execution.delegated):
            return None
        subject = Subject.model_validate(row.body)
        if call.approval:
            is_ready = call.approval.state.status == "approved"
        else:
            is_ready = subject.verdict is not None and subject.verdict.effect == "allow"
        return Job(position, call, subject, meets) if is_ready else None

    @writes
    def claim(
        self,
        tx: Tx,
        job: Job,
        owner: Owner,
        *,
        repeatable: bool = False,
        refusal: CallOutcome | None = None,
        charged: Subject | None = None,
        alone_after: int | None = None,
    ) -> Claimed | ClaimedByAnother | StillRunning | CallResult:
        """Take the claim, or say why not. The same `owner` may safely ask again.

        `refusal` is the outcome of a call that failed its last checks. If the call has not started,
        it ends with that outcome. If it may have run, the refusal is ignored, since it could be
        untrue.

        `alone_after` is as on a `BaseTool`.

        Raises `Overdrawn`, and changes nothing, if `charged` does not fit a budget.
        """
        run, call = _enter(tx, job)
        if isinstance(call, CallResult):
            return call
        if (execution := call.execution) is None:
            if alone_after is not None:
                again = steps.result_of(tx, run, call, job.meets)
                if step := taking_turns.step_instead(tx, call, alone_after, again.step):
                    return again.but(step=step)
            _store_update(tx, job, call)
            if refusal:
                calls.close(tx, call.row.id, refusal)
                return steps.result_of(tx, run, call, job.meets)
            named = replace(call.row, tool=job.subject.shown.tool)
            executions.start(tx, call.execution_id, named, str(owner), charged)
            runs.advance(tx, run)
            return Claimed(1, run.progress)
        if execution.owner == str(owner):
            return Claimed(execution.attempts, run.progress)
        # Within one workflow execution, Temporal retries only after it has given up on the last
        # attempt. After a reset, the earlier execution's attempt may still be running.
        planned = calls.turn_of(tx, run.id, call.row.step).calls[call.row.position]
        is_earlier = owner.workflow_run_id not in execution.owner.split()
        if is_earlier and executions.is_running(tx, execution, planned.seconds):
            return StillRunning()
        if refusal or not repeatable:
            return ClaimedByAnother()
        _store_update(tx, job, call)
        attempts = execution.attempts + 1
        tx.update(schema.executions, call.execution_id, owner=str(owner), attempts=attempts)
        return Claimed(attempts, run.progress)

    @writes
    def delegate(
        self,
        tx: Tx,
        job: Job,
        agent: str,
        task: str,
        task_queue: str | None,
        charged: Subject | None,
    ) -> ClaimedByAnother | CallResult:
        """Claim a call to a sub-agent, and record the sub-agent's run."""
        run, call = _enter(tx, job)
        if isinstance(call, CallResult):
            return call
        if call.execution:  # The tool was a function before a deploy, and may have run.
            return ClaimedByAnother()
        id = ids.sub_run_id(tx.db.digest_key, call.row.id)
        start = RunInput(
            agent=agent,
            input_ref=values.put_json(tx, task, run.id),
            started_by=run.started_by,
            opened_by=run.opened_by,
            ledger=job.position.ledger,
        )
        step = RunSubAgent(run_id=id, start=start, task_queue=task_queue)
        delegated = step.model_dump_json()
        executions.start(tx, call.execution_id, call.row, id, charged, delegated=delegated)
        runs.advance(tx, run)
        tx.emit(timeline.sub_run_started(call.row.id, agent, id), run.id)
        under: JsonObject = {"parent_id": run.id, "parent_call_id": call.row.id}
        under |= {"end_user": run.end_user, "files": jsonable(job.subject.shown.files) or None}
        whole = start.but(context=runs.context_of(tx, run.id))
        runs.ensure(tx, id, whole, job.subject.secrets, instructed_by=run.instructed_by, **under)
        lineage.adopt(tx, id, run.id)
        return CallResult(progress=run.progress, step=step)

    @writes
    def ask_again(
        self,
        tx: Tx,
        job: Job,
        subject: Subject,
        terms: tuple[Terms, ...],
        roster: Roster,
        cause: str,
    ) -> CallResult:
        """Send a call for approval instead of running it, unless it has started meanwhile.

        `subject` is the call with its new facts, preview or verdict. An approved request is
        reopened.
        """
        run, call = _enter(tx, job)
        if isinstance(call, CallResult):
            return call
        if not call.execution:
            ref = values.put(tx, subject, run.id)
            if call.approval:
                _reopen(tx, call, machine.reopen(call.approval.state, ref, terms, roster, tx.clock))
            else:
                assert subject.verdict
                calls.replace_subject(tx, call.row.id, ref, subject)
                budgets.give_back(tx, call.row.id)
                entry = timeline.call_reassessed(
                    call.row.id, subject.summary, subject.verdict, cause
                )
                tx.emit(entry, run.id)
        return steps.result_of(tx, run, call, job.meets)

    @writes
    def recount(self, tx: Tx, job: Job, recounted: RequestState) -> CallResult:
        """Make the call's request pending again, for the votes that a stricter rule needs."""
        run, call = _enter(tx, job)
        if isinstance(call, CallResult):
            return call
        if not call.execution:
            _reopen(tx, call, recounted)
        return steps.result_of(tx, run, call, job.meets)

    @reads
    def is_unclaimed(self, tx: Tx, job: Job) -> bool:
        """Tell whether the call is open and unclaimed, after waiting for any commit in progress."""
        owners.lock_run(tx, job.position.run_id)
        call = open_calls.read(tx, job.call.row.id)
        return bool(call and call.row.status == "open" and not call.execution)

    @writes
    def release(self, tx: Tx, job: Job, owner: Owner) -> None:
        """Record that the owner of a repeatable tool's claim has stopped running it."""
        ours = schema.executions.update().filter_by(id=job.call.execution_id, owner=str(owner))
        tx.execute(ours.values(owner="nobody"))

    @writes
    def mark_unknown(self, tx: Tx, job: Job, subject: Subject, question: RequestSpec) -> CallResult:
        """Ask people whether the tool took effect, unless its result has arrived meanwhile."""
        run, call = _revisit(tx, job)
        if _is_unfinished(call, job) and not call.execution.doubt and not run.erased_at:
            values.put(tx, subject, run.id)
            tx.update(schema.executions, call.execution_id, doubt=question.model_dump_json())
            tx.emit(timeline.call_outcome_unknown(call.row.id, str(call.row.tool)), run.id)
        return steps.result_of(tx, run, open_calls.read(tx, call.row.id), job.meets)

    @writes_in_groups(lambda job, outcome: job.position.run_id if job.owner else None)
    def finish(self, tx: Tx, job: Job, outcome: Result | tuple[Subject, RequestSpec]) -> CallResult:
        """Store the tool's result, or the question that it asked. The first to arrive stands."""
        run, call = _revisit(tx, job)
        id = job.call.execution_id
        if not _is_unfinished(call, job):
            return steps.result_of(tx, run, call, job.meets)
        if call.execution.doubt:
            _cancel_outcome_question(tx, job.call)
        if run.erased_at:  # The run was erased while the tool ran, so keep only the status.
            status = outcome.outcome.status if isinstance(outcome, Result) else "unknown"
            ended = CallEnded(status=status).model_dump_json()
            tx.update(schema.executions, id, result=ended, ended_at=tx.now)
            calls.set_outcome(tx, call.row, status)
        elif isinstance(outcome, Result):
            executions.finish(tx, id, call.row.id, outcome)
        else:
            values.put(tx, outcome[0], run.id)
            asked = ToolAsked(asking=outcome[1]).model_dump_json()
            tx.update(schema.executions, id, result=asked, ended_at=tx.now)
            return steps.result_of(tx, run, open_calls.read(tx, call.row.id), job.meets)
        result = steps.result_of(tx, run, call, job.meets)
        if job.owner and run.goes_on and not (run.has_unread or run.parent_id):
            told, tokens = (
                calls.observation_of(tx, call.row.id),
                run.input_tokens + run.output_tokens,
            )
            return OnlyNews(**dict(result), observation=told, tokens=tokens)
        return result


def _enter(tx: Tx, job: Job) -> tuple[LockedRun, CallState | CallResult]:
    """Lock the run, and check that the call is still ready and has not changed since `job`.

    Returns the run with the call if so, and otherwise the run with the call's next step.
    """
    run = owners.lock_at(tx, job.position)
    values.remember(tx, job.ref, job.subject)
    call = open_calls.read(tx, job.call.row.id)
    result = steps.result_of(tx, run, call, job.meets)
    is_as_checked = call and call.row.subject in (job.call.row.subject, job.ref)
    if call and is_as_checked and isinstance(result.step, RunTool) and call.basis == job.call.basis:
        return run, call
    return run, result


def _store_update(tx: Tx, job: Job, call: CallState) -> None:
    """Record the call as a changed tool takes it. Its request keeps what the approvers saw.

    This is done only with the claim, so that until then the tool's old version can run the call.
    """
    if call.row.subject != job.ref:
        update = job.subject.update_since(values.subject(tx, call.row.subject))
        ref = values.put(tx, job.subject, job.position.run_id)
        calls.replace_subject(tx, call.row.id, ref, job.subject)
        if update:
            request_id = job.approval.id if job.approval else None
            tx.emit(timeline.call_updated(call.row.id, update), call.row.run_id, request_id)


def _revisit(tx: Tx, job: Job) -> tuple[LockedRun, CallState]:
    """Lock the run of a claimed call. Raises `LedgerBehind` if a restore has lost the claim."""
    run, call = owners.lock_run(tx, job.position.run_id), open_calls.read(tx, job.call.row.id)
    # For a call that has ended, `open_calls.read` does not load the answered questions, which
    # determine the execution's id. So take them from the job.
    if run and call and call.row.status != "open":
        call.answered = job.call.answered
        call.execution = open_calls.execution(tx, call.execution_id)
    if not (run and call and (call.execution or len(call.answered) > len(job.call.answered))):
        raise LedgerBehind(
            job.position.but(progress=max(job.position.progress, run.progress if run else 0) + 1)
        )
    values.remember(tx, job.ref, job.subject)
    return run, call


def _is_unfinished(call: CallState, job: Job) -> bool:
    return call.execution_id == job.call.execution_id and not call.execution.result


def _cancel_outcome_question(tx: Tx, call: CallState) -> None:
    """Cancel "Did it take effect?", because the tool has reported after all."""
    question = requests.read(tx, call.outcome_question_id)
    if question and question.state.pending:
        requests.save(tx, question, machine.cancel(question.state, _LATE_RESULT, tx.clock))
        tx.send(outbox.wake(question.state.workflow_id, question.state.id))


def _reopen(tx: Tx, call: CallState, state: RequestState) -> None:
    assert call.approval
    before = call.approval.state
    edits = sum(decision.edited for decision in before.decisions)
    if before.revision - 1 - edits + before.recounts >= _MOST_REOPENINGS:
        calls.close(tx, call.row.id, _KEPT_CHANGING)
    else:
        call.approval = settling.change(tx, call.approval, state)
