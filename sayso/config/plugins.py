"""Building channels and deciders, whose options belong to their own classes."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from sayso.config.source import Place, Source
from sayso.config.validation import MAPPING, validate
from sayso.core.text import did_you_mean

# These are imported only on demand, because some of their libraries take a second to load.
CHANNELS = "sayso.channels.registry:TYPES"
DECIDERS = "sayso.deciders.registry:TYPES"


def build(registry: str, entry: Any, place: Place, source: Source, **options: Any) -> Any:
    """Return the entry as its `type`, or None with its faults recorded."""
    if not isinstance(entry, dict):
        return source.fault(place, MAPPING)
    types: Mapping[str, str] = resolve_name(registry)
    fields = dict(entry)
    kind = fields.pop("type", None)
    if isinstance(kind, str) and kind in types:
        return validate(resolve_name(types[kind]), fields, place, source, **options)
    lead = "This key is required. It must be" if kind is None else "It must be"
    hint = did_you_mean(kind, types) if isinstance(kind, str) and kind else ""
    return source.fault((*place, "type"), f"{lead} one of: {', '.join(types)}.{hint}")
