"""The decider that always says yes."""

from sayso.core.requests import Request
from sayso.deciders.base import Approve, Decider


class AutoApprove(Decider):
    async def decide(self, request: Request) -> Approve:
        return Approve("Auto-approved")


auto_approve = AutoApprove()
