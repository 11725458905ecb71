"""Checks across sections: every name is defined once, and every name in use is defined.

They read the data as written, so that one mistake in an entry neither hides nor causes another.
"""

from collections.abc import Collection, Iterator
from pkgutil import resolve_name
from typing import Any

from sayso.config.source import Place, Source
from sayso.core.base import JsonObject
from sayso.core.people.end_users import END_USER, is_reserved
from sayso.core.wording.text import did_you_mean
from sayso.policy.rules import check_name

_RESERVED = ("*", "policy")
_MOST_LISTED = 20


def check_names(data: JsonObject, source: Source) -> None:
    """Check that each name is well formed, and that each e-mail address and Slack id has one owner.

    People, groups, services and channels may not share a name, or `approvers` would be ambiguous.
    """
    kinds = {"people": "person", "services": "service", "channels": "channel"}
    defined = [(name, kinds[key], (key, name)) for key in kinds for name in data[key]]
    for name, _, place in [*defined, *((n, "", ("deciders", n)) for n in data["deciders"])]:
        try:
            check_name(name)
        except ValueError as error:
            source.fault(place, f"{str(error).capitalize()}.")
    first: dict[str, tuple[str, Place]] = {}
    for name, kind, at in [*defined, *((n, "group", at) for n, at in _groups(data))]:
        other, other_place = first.setdefault(name, (kind, at))
        if name in _RESERVED or is_reserved(name):
            source.fault(at, f"The name {name!r} is reserved. Choose another.")
        elif other != kind:
            source.fault(
                at,
                f"{name!r} is already the name of a {other}{_on_line(other_place, source)}. "
                "People, groups, services and channels need different names.",
            )
    for key in ("email", "slack"):
        owners: dict[str, str] = {}
        for person, entry in data["people"].items():
            for value, at in _names(entry, key, ("people", person)):
                if (owner := owners.setdefault(value.casefold(), person)) != person:
                    source.fault(at, f"{owner} has the same {key}. It must identify one person.")


def check_addresses(data: JsonObject, source: Source) -> None:
    """Check that nobody under `people` could also sign in through OIDC as a second person."""
    message = (
        "With `oidc.groups`, every entry needs its `email`. Otherwise its owner could also sign in "
        "through the provider, and vote twice."
    )
    for name, entry in data["people"].items():
        if entry is None or (isinstance(entry, dict) and "email" not in entry):
            source.fault(("people", name), message)


def check_uses(data: JsonObject, silent: Collection[str], source: Source) -> None:
    """Check the names in `notify` and `approvers`. `silent` has the channels that cannot decide."""
    channels = data["channels"]
    approvers = dict.fromkeys([*data["people"], *(name for name, _ in _groups(data))])
    approvers |= dict.fromkeys(name for name in channels if name not in silent)
    approvers[END_USER] = None
    for entry, place in _entries_with_terms(data):
        for name, at in _names(entry, "notify", place):
            if name not in channels:
                source.fault(at, _unknown(name, "channel", channels))
        for name, at in _names(entry, "approvers", place) if place else ():
            if name in silent:
                source.fault(at, f"The channel {name!r} cannot vote without `can_decide: true`.")
            elif name in data["services"]:
                source.fault(at, f"{name!r} is a service, and a service never decides.")
            elif name == "*":
                source.fault(at, "To let any person approve, leave `approvers` out.")
            elif name == END_USER and place == ("questions",):
                source.fault(at, "`ask_human` asks a run's end user anyway. Name only staff here.")
            elif name not in approvers:
                source.fault(at, _unknown(name, "person, group or deciding channel", approvers))


def check_run_channels(data: JsonObject, unable: Collection[str], source: Source) -> None:
    """Check `runs.notify`. `unable` has the channels that send notices only about requests."""
    for name, at in _names(data["runs"], "notify", ("runs",)):
        if name not in data["channels"]:
            source.fault(at, _unknown(name, "channel", list(data["channels"])))
        elif name in unable:
            source.fault(at, f"The channel {name!r} tells only of requests. Name a webhook here.")


def check_deciders(data: JsonObject, source: Source) -> set[str]:
    """Check the deciders' names and fallbacks.

    Return the built-in deciders that a rule or a fallback uses without an entry under `deciders`.
    """
    used = [use for rule, place in _rules(data) for use in _names(rule, "decider", place)]
    fallbacks: dict[str, str] = {}
    for name, entry in data["deciders"].items():
        if name in ("people", *_RESERVED):
            source.fault(("deciders", name), f"The name {name!r} is reserved. Choose another.")
        for fallback, at in _names(entry, "fallback", ("deciders", name)):
            if fallback != "people":
                fallbacks[name] = fallback
                used.append((fallback, at))
    built_in = resolve_name("sayso.deciders.registry:UNDECLARED") if used else ()
    known = dict.fromkeys([*data["deciders"], *built_in])
    for name, at in used:
        if name not in known:
            options = [*known, "people"] if at[0] == "deciders" else known
            source.fault(at, _unknown(name, "decider", options))
    followed: set[str] = set()
    for name in fallbacks:
        chain = []
        while name in fallbacks and name not in followed:
            followed.add(name)
            chain.append(name)
            name = fallbacks[name]
        if name in chain:
            loop = " -> ".join([*chain[chain.index(name) :], name])
            message = f"The fallbacks go in a loop: {loop}. End it with `people`."
            source.fault(("deciders", name, "fallback"), message)
    return {name for name, _ in used if name in known and name not in data["deciders"]}


def check_rule_names(named: list[tuple[str, Place]], source: Source) -> None:
    first: dict[str, Place] = {}
    for name, place in named:
        if (other := first.setdefault(name, place)) != place:
            message = f"There is already a rule {name!r}{_on_line(other, source)}."
            source.fault(place, f"{message} Rename or remove one of the two.")


def _unknown(name: str, kind: str, known: Collection[str]) -> str:
    names = list(dict.fromkeys(known))
    more = f" and {len(names) - _MOST_LISTED:,} more" * (len(names) > _MOST_LISTED)
    listed = (
        f" There are: {', '.join(names[:_MOST_LISTED])}{more}." if known else " None is defined."
    )
    return f"There is no {kind} named {name!r}." + (did_you_mean(name, known) or listed)


def _on_line(place: Place, source: Source) -> str:
    return f" (line {line})" if (line := source.line_of(place)) else ""


def _groups(data: JsonObject) -> Iterator[tuple[str, Place]]:
    for person, entry in data["people"].items():
        yield from _names(entry, "groups", ("people", person))
    mapped = data["oidc"].get("groups") if isinstance(data.get("oidc"), dict) else None
    for theirs in mapped if isinstance(mapped, dict) else ():
        yield from _names(mapped, theirs, ("oidc", "groups"))


def _entries_with_terms(data: JsonObject) -> Iterator[tuple[Any, Place]]:
    yield data, ()
    yield data["questions"], ("questions",)
    for entry, place in _rules(data):
        yield entry, place
        yield from _items(entry, "escalate", place)


def _rules(data: JsonObject) -> list[tuple[Any, Place]]:
    return [(data.get("default"), ("default",)), *_items(data, "rules", ())]


def _items(entry: Any, key: str, place: Place) -> list[tuple[Any, Place]]:
    value = entry.get(key) if isinstance(entry, dict) else None
    if isinstance(value, list):
        return [(item, (*place, key, index)) for index, item in enumerate(value)]
    return [(value, (*place, key))]


def _names(entry: Any, key: str, place: Place) -> list[tuple[str, Place]]:
    return [(item, at) for item, at in _items(entry, key, place) if isinstance(item, str) and item]
