"""The deciders that always say yes, and always say no."""

from sayso.core.requests.state import Request
from sayso.deciders.base import Approve, Decider, Reject

_REASON = "Auto-rejected"


class AutoApprove(Decider):
    async def decide(self, request: Request) -> Approve:
        return Approve("Auto-approved")


auto_approve = AutoApprove()


class AutoReject(Decider):
    reason: str = _REASON

    async def decide(self, request: Request) -> Reject:
        return Reject(self.reason)


def auto_reject(reason: str = _REASON) -> AutoReject:
    """Make a decider that rejects every request, and tells the model `reason`."""
    return AutoReject(reason=reason)
