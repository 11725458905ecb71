"""What the ledger tells a workflow to do next for one call.

These are in histories, so they hold ids, times and masked one-line summaries, and nothing else.
"""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field

from sayso.core.base import JsonObject, Record
from sayso.core.calls.outcomes import CallStatus
from sayso.core.masking.masks import Masked
from sayso.core.wire.lanes import Lane
from sayso.core.wire.workflow_inputs import RunInput


class Chore(Record):
    """Work that a pending request needs from a worker: a decider's opinion, or queued decisions."""

    request_id: str
    decider: str | None = None
    """None for judging the request's queued decisions."""
    rule: str = ""
    revision: int = 0


class Wait(Record):
    """A request is pending. Wait for a signal, or until its next reminder or deadline."""

    next: Literal["wait"] = "wait"
    request_id: str
    until: datetime | None
    """None if the deadline has passed, and only the chores keep the request pending."""
    seconds: float = 0
    """The time left until `until`, by the ledger's clock."""
    chores: tuple[Chore, ...] = ()
    # The rest is for the Temporal UI.
    summary: Masked
    deadline: datetime
    tool: str | None = None
    """None for a question."""
    approvers: tuple[str, ...] = ()
    needs: str = ""
    example: JsonObject = Field(default_factory=dict)
    """Example fields for a signal that approves or answers, besides `request_id` and `by`."""


class RunTool(Record):
    """The call is allowed or approved. Run the tool's activity."""

    next: Literal["run"] = "run"
    summary: Masked
    approved_by: tuple[str, ...] | None = None
    """None if policy allowed the call."""

    @classmethod
    def once_approved(cls, wait: Wait) -> Self:
        """Make the step that follows an approval, without an activity to read the ledger.

        The workflow does not know who approved, so `approved_by` is empty. That still selects the
        lane for approved tools.
        """
        return cls(summary=wait.summary, approved_by=())

    @property
    def lane(self) -> Lane:
        return Lane.ALLOWED_TOOL if self.approved_by is None else Lane.APPROVED_TOOL


class WaitForCalls(Record):
    """These earlier calls of the turn must end first."""

    next: Literal["after"] = "after"
    call_ids: tuple[str, ...]


class RunSubAgent(Record):
    """Start the sub-agent's workflow. The end of its run ends the call."""

    next: Literal["delegate"] = "delegate"
    run_id: str
    start: RunInput
    task_queue: str | None = None
    """Set if the sub-agent has workers of its own."""


class Done(Record):
    """The call has ended. `result` is the start of its masked result or error."""

    next: Literal["done"] = "done"
    status: CallStatus
    result: Masked | None = None


class Stop(Record):
    """The run has been cancelled, so nothing more may start."""

    next: Literal["stop"] = "stop"


Step = Annotated[
    Wait | RunTool | WaitForCalls | RunSubAgent | Done | Stop, Field(discriminator="next")
]
