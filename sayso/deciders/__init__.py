"""Deciders: programs that may settle a request for approval before people are asked.

A decider is awaited with a request, so a user's function can call the built-in ones. `base` has the
contract, `registry` lists the types, and `consult` runs a rule's decider and its fallbacks.
"""

from sayso.core.requests.state import Request
from sayso.deciders.automatic import auto_approve, auto_reject
from sayso.deciders.base import Approve, Pass, Reject
from sayso.deciders.judge_decider import judge
from sayso.deciders.webhook_decider import webhook

__all__ = ["Approve", "Pass", "Reject", "Request"]
__all__ += ["auto_approve", "auto_reject", "judge", "webhook"]
