"""Machines that may settle an approval. Each is awaited with a request, so they compose."""

from sayso.core.requests.state import Request
from sayso.deciders.automatic import auto_approve, auto_reject
from sayso.deciders.base import Approve, Pass, Reject
from sayso.deciders.judge_decider import judge
from sayso.deciders.webhook_decider import webhook

__all__ = ["Approve", "Pass", "Reject", "Request"]
__all__ += ["auto_approve", "auto_reject", "judge", "webhook"]
