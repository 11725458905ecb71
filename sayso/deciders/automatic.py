"""The decider that always approves, and the one that always rejects."""

from sayso.core.requests.state import Request
from sayso.deciders.base import Approve, Decider, Reject

_REASON = "Auto-rejected"


class AutoApprove(Decider):
    """Approves every request.

    A rule or a fallback can name `auto_approve` without declaring it under `deciders`.
    """

    async def decide(self, request: Request) -> Approve:
        return Approve("Auto-approved")


auto_approve = AutoApprove()


class AutoReject(Decider):
    """Rejects every request.

    A rule or a fallback can name `auto_reject` without declaring it under `deciders`.
    """

    reason: str = _REASON
    """What the model is told."""

    async def decide(self, request: Request) -> Reject:
        return Reject(self.reason)


def auto_reject(reason: str = _REASON) -> AutoReject:
    """Make a decider that rejects every request, and tells the model `reason`."""
    return AutoReject(reason=reason)
