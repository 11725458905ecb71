"""Rules, conditions and verdicts."""

from sayso.policy.policy import Policy

__all__ = ["Policy"]
