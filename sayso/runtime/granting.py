"""Which of a call's rules a grant meets, under the present config."""

from collections.abc import Sequence
from dataclasses import dataclass

from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call, Terms
from sayso.core.errors import Invalid
from sayso.core.requests.grants import Grant, rules_met
from sayso.core.requests.seats import Starters
from sayso.ledger.requests.grants import Meets
from sayso.policy.conditions import ConditionError, condition
from sayso.runtime.runtime import Runtime


def meeting(runtime: Runtime) -> Meets:
    """Return the `Meets` with which the ledger matches grants against rules."""
    return _Meets(runtime)


@dataclass(frozen=True)
class _Meets:
    runtime: Runtime

    def __call__(
        self, grant: Grant, subject: Subject, rules: Sequence[Terms], starters: Starters
    ) -> tuple[str, ...]:
        met = rules_met(grant, self.runtime.roster.voter(grant.by), rules, starters)
        return met if met and _within(grant, subject) else ()

    def names_of(self, call: Call) -> tuple[str, ...]:
        return self.runtime.processes.tool_names.of(call)


def _within(grant: Grant, subject: Subject) -> bool:
    """Tell whether a call meets a grant's condition. A condition that raises is not met."""
    try:
        return subject.call is not None and (
            grant.when is None or condition(grant.when).holds(subject.call)
        )
    except (Invalid, ConditionError):
        return False
