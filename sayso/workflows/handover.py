"""The handover: a tool's activity saves the approval that lets it run.

A workflow normally saves each change to a request before it acts on it. When a signal completes
the approval of a run's call, that would cost a commit and an activation before the tool starts.
So the workflow passes the unsaved approval to `execute_tool`, which commits it in the same
transaction as the execution claim. The claim is never stored without the approval, so no tool runs
on an approval that the ledger lacks.

The reviewer is waiting for that commit. If the activity has not ended within a second,
the workflow saves the approval too. Whichever write comes second changes nothing.
"""

from sayso.core.messages import SaveInput


class Handover:
    """One unsaved approval, shared by its `ToolCall` and its `RequestLoop`."""

    def __init__(self, unsaved: SaveInput) -> None:
        self.unsaved = unsaved
        self.saved_by_tool: bool | None = None
        """Whether the tool's activity committed it. None until that activity ends."""
        self.accepted: bool | None = None
        """Whether the ledger took it, from either writer. False if the ledger was ahead."""
