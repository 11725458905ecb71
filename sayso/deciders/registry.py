"""The types of decider. A new one is a file and a line here."""

from importlib import import_module

from sayso.core.errors import ConfigError
from sayso.core.text import did_you_mean
from sayso.deciders.base import Decider

TYPES = {
    "auto_approve": "sayso.deciders.approving.AutoApprove",
    "auto_reject": "sayso.deciders.rejecting.AutoReject",
    "judge": "sayso.deciders.judging.Judge",
    "python": "sayso.deciders.calling.Python",
    "webhook": "sayso.deciders.posting.Webhook",
}
UNDECLARED = ("auto_approve", "auto_reject")
"""The types that a rule or a fallback may name with no entry under `deciders:`."""


def decider_type(name: str) -> type[Decider]:
    if name not in TYPES:
        hint = did_you_mean(name, TYPES) or f" The types are {', '.join(TYPES)}."
        raise ConfigError(f"There is no decider type {name!r}.{hint}")
    module, _, attribute = TYPES[name].rpartition(".")
    kind: type[Decider] = getattr(import_module(module), attribute)
    return kind
