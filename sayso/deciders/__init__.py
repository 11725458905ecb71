"""Deciders: programs that may settle a request for approval before people are asked.

A decider is an async callable that takes a request, so a user's own decider can call a built-in
one. `base` has the contract, `registry` lists the types, and `consult` runs a rule's decider and
its fallbacks. Each other module implements a type, and `automatic` has two.
"""

from sayso.core.requests.state import Request
from sayso.deciders.automatic import auto_approve, auto_reject
from sayso.deciders.base import Approve, Pass, Reject
from sayso.deciders.judge_decider import judge
from sayso.deciders.webhook_decider import webhook

__all__ = ["Approve", "Pass", "Reject", "Request"]
__all__ += ["auto_approve", "auto_reject", "judge", "webhook"]
