"""The types of decider. A new one is a file and a line here."""

from pkgutil import resolve_name

from sayso.core.errors import ConfigError
from sayso.core.text import did_you_mean
from sayso.deciders.base import Decider

TYPES = {
    "auto_approve": "sayso.deciders.automatic.AutoApprove",
    "auto_reject": "sayso.deciders.automatic.AutoReject",
    "judge": "sayso.deciders.model_judge.Judge",
    "python": "sayso.deciders.python_function.Python",
    "webhook": "sayso.deciders.http_service.Webhook",
}
UNDECLARED = ("auto_approve", "auto_reject")
"""The types that a rule or a fallback may name with no entry under `deciders:`."""


def decider_type(name: str) -> type[Decider]:
    if name not in TYPES:
        hint = did_you_mean(name, TYPES) or f" The types are {', '.join(TYPES)}."
        raise ConfigError(f"There is no decider type {name!r}.{hint}")
    kind: type[Decider] = resolve_name(TYPES[name])
    return kind
