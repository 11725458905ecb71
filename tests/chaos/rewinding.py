"""What still holds after the ledger is restored from an older backup, as checks on one run.

A restored ledger has forgotten decisions and claims, so the usual promises hold only from then on.
"""

from dataclasses import dataclass, replace

from tests.chaos import checks
from tests.chaos.evidence import Story


@dataclass
class Rewound:
    """One run or external request, as it stood at four moments."""

    id: str
    backed_up: Story
    before: Story
    """Just before the restore."""
    held: Story
    """After the restore, once people had approved whatever was pending again."""
    last: Story
    restored_at: float
    accepted_at: float | None = None
    """When the operator began a `sayso accept` that succeeded."""
    refusal: str | None = None
    """What `sayso accept` said, if it failed."""

    @property
    def was_open(self):
        return self.before.workflow == "running"

    @property
    def is_behind(self):
        return self.was_open and self.backed_up.progress < self.before.progress

    @property
    def since(self):
        """Its story from the restore on, with the decisions that the backup has."""
        effects = [effect for effect in self.last.effects if effect["at"] > self.restored_at]
        sent = [each for each in self.last.sent if each.at > self.restored_at]
        return replace(self.last, effects=effects, sent=[*self.backed_up.sent, *sent])

    @property
    def ending(self):
        if self.last.is_external:
            return "external"
        if self.is_behind:
            return "stuck and accepted" if self.accepted_at else "stuck and cancelled"
        return "had lost no step" if self.was_open else "had ended"


def just_the_runs_that_are_behind_are_stuck(run):
    if run.is_behind != ("sayso accept" in (run.held.stuck or "")):
        steps = f"{run.backed_up.progress} of its {run.before.progress} steps"
        yield f"the backup has {steps}, and it is stuck for: {run.held.stuck}"


def a_stuck_run_runs_nothing_until_it_is_accepted(run):
    for effect in run.since.effects if run.is_behind else ():
        if not run.accepted_at or effect["at"] < run.accepted_at:
            yield f"{effect['arguments']['ref']} ran"


def a_run_that_had_ended_runs_nothing(run):
    for effect in run.since.effects if not (run.was_open or run.last.is_external) else ():
        yield f"{effect['arguments']['ref']} ran, though the workflow was {run.before.workflow}"


def no_call_that_ran_is_recorded_as_not_run(run):
    """Someone who read that might make the call again."""
    yield from checks.the_ledger_agrees_with_the_tools(run.last)


def a_call_that_runs_again_has_the_same_key(run):
    """That is all that guards an accepted run's call, or an external one that is claimed again."""
    keys = {effect["arguments"]["ref"]: effect["key"] for effect in run.before.effects}
    in_backup = {call["arguments"].get("ref") for call in run.backed_up.calls}
    for effect in run.since.effects:
        ref = effect["arguments"]["ref"]
        if ref in in_backup and keys.get(ref, effect["key"]) != effect["key"]:
            yield f"{ref} ran again with another idempotency key"


def only_a_run_that_the_backup_has_can_be_accepted(run):
    if (run.accepted_at and not run.backed_up.status) or (run.refusal and run.backed_up.status):
        yield f"the backup has it as {run.backed_up.status}, and `sayso accept` said {run.refusal}"


def every_run_comes_to_its_end(run):
    """One that had completed can only be recorded as failed, since its answer is lost."""
    if run.last.is_external:
        due = "completed"
    elif run.was_open:
        due = "cancelled" if run.last.stopped_at else "completed"
    else:
        due = "cancelled" if run.before.status == "cancelled" else "failed"
    if run.last.status != due or run.last.workflow == "running":
        yield f"it should be {due}. It is {run.last.status}, and its workflow {run.last.workflow}"


def the_usual_promises_hold_from_then_on(run):
    for check in (
        checks.nothing_runs_without_approval,
        checks.what_ran_is_what_was_approved,
        checks.nothing_runs_twice,
        checks.every_execution_has_its_own_claim,
        checks.no_turn_is_lost_or_doubled,
        checks.no_result_is_lost_or_doubled,
        checks.a_200_is_final,
    ):
        yield from check(run.since)


CHECKS = [
    just_the_runs_that_are_behind_are_stuck,
    a_stuck_run_runs_nothing_until_it_is_accepted,
    a_run_that_had_ended_runs_nothing,
    no_call_that_ran_is_recorded_as_not_run,
    a_call_that_runs_again_has_the_same_key,
    only_a_run_that_the_backup_has_can_be_accepted,
    every_run_comes_to_its_end,
    the_usual_promises_hold_from_then_on,
]
