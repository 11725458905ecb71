"""What only histories of earlier releases need. No new execution takes these paths.

Remove nothing from here: a run that began under an old release may still be waiting. Each
question is asked only where its answer matters, so such a run takes the new path if it has not
already taken the old. An answer holds until the execution ends or continues as new.
"""

from typing import TYPE_CHECKING

from temporalio import activity, workflow

from sayso.core.messages import Turn, TurnInput

if TYPE_CHECKING:
    from sayso.workflows.gate import Gate

_QUICK_TURN = "take_quick_turn"


def has_quick_turns() -> bool:
    """Tell whether release 0.1.0 took this execution's first turn.

    That release tried each turn as a local activity first.
    """
    return not workflow.patched("no-quick-turns")


def votes_outrun_deciders() -> bool:
    """Tell whether release 0.1.0 let a vote, or a deadline, go before a decider's answer here."""
    return not workflow.patched("votes-wait-for-deciders")


def queues_repeats() -> bool:
    """Tell whether release 0.1.0 queued a decision here that was in the queue already."""
    return not workflow.patched("drop-repeats")


def screens_one_by_one() -> bool:
    """Tell whether release 0.1.0 gave each of several stray signals an activity here."""
    return not workflow.patched("screen-in-batches")


def cannot_drain() -> bool:
    """Tell whether release 0.1.0 went on here, with a long history, until it happened to idle."""
    return not workflow.patched("drain")


def outruns_cancels() -> bool:
    """Tell whether release 0.1.0 continued as new here, before a cancel could be delivered."""
    return not workflow.patched("let-cancel-in")


def ignores_messages() -> bool:
    """Tell whether release 0.1.0, which had no such signal, was sent a `message` here."""
    return not workflow.patched("messages")


def refuses_values() -> bool:
    """Tell whether release 0.1.0 took a reply with a `value` for malformed here."""
    return not workflow.patched("reply-values")


def lacks_delegation() -> bool:
    """Tell whether release 0.1.0 ignored a `reassign` here, or took a deputy's for malformed."""
    return not workflow.patched("delegation")


async def quick_turn(gate: "Gate", turn_input: TurnInput) -> Turn | None:
    """Return the turn if the history has it as a local activity, or None for an ordinary one."""
    work = gate.scheduler.local_activity(_QUICK_TURN, turn_input, Turn | None)
    turn: Turn | None = await gate.unless_closed(work)
    return turn


@activity.defn(name=_QUICK_TURN)
async def decline_quick_turn(turn_input: TurnInput) -> None:
    """Send the new turns of an old execution on to the ordinary activity."""
