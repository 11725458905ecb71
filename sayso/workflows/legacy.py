"""What only histories of earlier releases need. No new execution takes these paths.

Remove nothing from here: a run that began under an old release may still be waiting.
"""

from temporalio import activity, workflow

from sayso.core.messages import Turn, TurnInput
from sayso.workflows.gate import Gate

_QUICK_TURN = "take_quick_turn"


def has_quick_turns() -> bool:
    """Tell whether release 0.1.0 took this execution's first turn.

    That release tried each turn as a local activity first. The answer holds until the execution
    ends or continues as new.
    """
    return not workflow.patched("no-quick-turns")


async def quick_turn(gate: Gate, turn_input: TurnInput) -> Turn | None:
    """Return the turn if the history has it as a local activity, or None for an ordinary one."""
    work = gate.scheduler.local_activity(_QUICK_TURN, turn_input, Turn | None)
    turn: Turn | None = await gate.unless_closed(work)
    return turn


@activity.defn(name=_QUICK_TURN)
async def decline_quick_turn(turn_input: TurnInput) -> None:
    """Send the new turns of an old execution on to the ordinary activity."""
