"""Channels and deciders, whose options belong to their own classes.

Their registries are imported only on demand, because some of their libraries take a second to load.
"""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from sayso.config.source import Place, Source
from sayso.config.validation import MAPPING, M, validate
from sayso.core.text import did_you_mean

if TYPE_CHECKING:
    from sayso.channels.base import Channel
    from sayso.deciders.base import Decider


def undeclared_deciders() -> Collection[str]:
    from sayso.deciders.registry import UNDECLARED

    return UNDECLARED


def channel(
    entry: Any, place: Place, source: Source, keys: Mapping[str, str] | None = None
) -> "Channel | None":
    from sayso.channels.registry import TYPES, channel_type

    return _build(entry, place, source, TYPES, channel_type, keys)


def decider(
    entry: Any, place: Place, source: Source, context: Mapping[str, Any]
) -> "Decider | None":
    from sayso.deciders.registry import TYPES, decider_type

    return _build(entry, place, source, TYPES, decider_type, context=context)


def _build(
    entry: Any,
    place: Place,
    source: Source,
    types: Collection[str],
    class_of: Callable[[str], type[M]],
    keys: Mapping[str, str] | None = None,
    context: Mapping[str, Any] | None = None,
) -> M | None:
    if not isinstance(entry, dict):
        source.fault(place, MAPPING)
        return None
    options = dict(entry)
    kind = options.pop("type", None)
    if isinstance(kind, str) and kind in types:
        return validate(class_of(kind), options, place, source, keys, context)
    lead = "This key is required. It must be" if kind is None else "It must be"
    hint = did_you_mean(kind, types) if isinstance(kind, str) and kind else ""
    source.fault((*place, "type"), f"{lead} one of: {', '.join(types)}.{hint}")
    return None
