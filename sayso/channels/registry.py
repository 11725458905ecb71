"""The types of channel. A new one is a file and a line here."""

from pkgutil import resolve_name

from sayso.channels.base import Channel
from sayso.core.errors import ConfigError
from sayso.core.text import did_you_mean

TYPES = {
    "email": "sayso.channels.email.Email",
    "slack": "sayso.channels.slack.Slack",
    "webhook": "sayso.channels.webhook.Webhook",
}


def channel_type(name: str) -> type[Channel]:
    if name not in TYPES:
        hint = did_you_mean(name, TYPES) or f" The types are {', '.join(TYPES)}."
        raise ConfigError(f"There is no channel type {name!r}.{hint}")
    kind: type[Channel] = resolve_name(TYPES[name])
    return kind
