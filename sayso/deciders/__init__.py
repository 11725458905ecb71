"""Machines that may settle an approval. Each is awaited with a request, so they compose."""

from sayso.core.requests import Request
from sayso.deciders.approving import auto_approve
from sayso.deciders.base import Approve, Pass, Reject
from sayso.deciders.judging import judge
from sayso.deciders.posting import webhook
from sayso.deciders.rejecting import auto_reject

__all__ = [
    "Approve",
    "Pass",
    "Reject",
    "Request",
    "auto_approve",
    "auto_reject",
    "judge",
    "webhook",
]
