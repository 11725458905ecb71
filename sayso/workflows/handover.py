"""An approval on its way to the ledger, in the hands of the tool that it approves.

Saving it with the execution claim takes one commit and one activation off the way to the tool.
It is safe because the claim and the approval commit together, or neither does.
"""

from sayso.core.messages import SaveInput

# Then the workflow saves it itself: well within the 3 s for which the API waits to confirm it.
HANDOVER_SECONDS = 1


class Handover:
    def __init__(self, saving: SaveInput) -> None:
        self.saving = saving
        self.claimed: bool | None = None
        """Set by the call as the tool's activity ends: whether that got as far as its claim."""
        self.stands: bool | None = None
        """Set by the gate as it lets go of the request. False if the ledger had moved on."""
