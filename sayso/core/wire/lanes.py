"""Lanes: kinds of work with separate capacity, so that one kind cannot starve another."""

from enum import StrEnum


class Lane(StrEnum):
    """A kind of work with its own task queue, and its own slots on every worker."""

    MODEL = "model"
    ALLOWED_TOOL = "allowed-tool"
    APPROVED_TOOL = "approved-tool"
    GATE = "gate"

    def task_queue(self, base: str) -> str:
        # Approved tools share the workflows' queue, so that Temporal can start them eagerly on the
        # worker that scheduled them.
        return base if self is Lane.APPROVED_TOOL else f"{base}-{self}"

    @property
    def work(self) -> str:
        return _WORK[self]


_WORK = {
    Lane.MODEL: "model turns",
    Lane.ALLOWED_TOOL: "tools that policy allows",
    Lane.APPROVED_TOOL: "approved tools",
    Lane.GATE: "notices, edits and deciders",
}
DEFAULT_SLOTS = {Lane.MODEL: 1000, Lane.ALLOWED_TOOL: 500, Lane.APPROVED_TOOL: 500, Lane.GATE: 500}
DEFAULT_HEARTBEAT_SECONDS = 2.0
HEARTBEATS_MISSED = 5
"""How many heartbeats Temporal lets an activity miss before it gives the work to another worker."""


def lane_of(task_queue: str, base: str) -> Lane:
    return next((lane for lane in Lane if lane.task_queue(base) == task_queue), Lane.APPROVED_TOOL)


def base_of(task_queue: str) -> str:
    """Return the workflows' task queue, given the task queue of any of its lanes."""
    return min((task_queue.removesuffix(lane.task_queue("")) for lane in Lane), key=len)
