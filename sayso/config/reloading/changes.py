"""Summarising a config as an outline, and comparing outlines to say what a reload changed."""

from collections.abc import Mapping
from typing import Any

from sayso.config.source import Place
from sayso.config.variables import with_texts
from sayso.core.base import JsonObject
from sayso.core.ids import digest, keyed
from sayso.core.wording.text import listed
from sayso.policy import Policy

Outline = dict[str, JsonObject]
"""Each section's entries by name. An entry in a `_SECRET` section is only a digest."""
VARIABLES = "rules' variables"
_SECRET = ("channels", "deciders", "oidc", "filters", VARIABLES)
_NAMED = 8


def outline_of(
    written: JsonObject, filled: JsonObject, policy: Policy, concealed: Mapping[Place, str]
) -> Outline:
    """Outline a valid config. `written` has `${NAME}` unexpanded, and `filled` has it expanded.

    Sections with secrets use `written`, since the variables may differ between processes.
    """
    document = with_texts(policy.to_document(), concealed.items())
    rules = dict(zip(policy.rules, document.get("rules", ()), strict=True))
    oidc = written.get("oidc") or {}
    found: dict[str, Mapping[str, Any]] = {
        "people": filled["people"] if written.get("people") else {},
        "services": filled["services"],
        "agents": filled["agents"],
        "rules": rules,
        VARIABLES: {
            name: real
            for name, rule in policy.rules.items()
            if (real := rule.as_written()) != rules[name]
        },
        "provider's groups": (filled.get("oidc") or {}).get("groups") or {},
        "channels": written.get("channels") or {},
        "deciders": written.get("deciders") or {},
        "oidc": {key: value for key, value in oidc.items() if key != "groups"},
        "settings": {key: value for key, value in document.items() if key != "rules"}
        | {key: written[key] for key in ("public", "runs", "retention") if written.get(key)}
        | {key: filled[key] for key in filled.keys() & {"trust_temporal_signals"}},
        "filters": written.get("filters") or {},
    }
    return {
        section: {
            str(name): digest(repr(entry)) if section in _SECRET else {} if entry is None else entry
            for name, entry in entries.items()
        }
        for section, entries in found.items()
        if entries
    }


def sealed(outline: Outline, key: str) -> Outline:
    """Return an outline that is safe to store in the ledger, with its digests hashed under `key`.

    Channels, deciders, `oidc`, `filters` and rules' variables may hold secrets. Someone who read a
    plain digest of them could test guesses against it.
    """
    return {
        section: {n: keyed(key, e)[:16] if section in _SECRET else e for n, e in entries.items()}
        for section, entries in outline.items()
    }


def between(before: Outline, after: Outline) -> Outline:
    """Return each entry that differs, as `{"before": ..., "after": ...}` with None for absent."""
    found: Outline = {}
    for section in {**before, **after}:
        old, new = before.get(section, {}), after.get(section, {})
        for name in {**old, **new}:
            if old.get(name) != new.get(name):
                change = {"before": old.get(name), "after": new.get(name)}
                found.setdefault(section, {})[name] = change
    return found


def summary(changes: Outline) -> str:
    """Describe changes in one line: "people: added eve, removed ben; rules: changed petty"."""
    parts = []
    for section, entries in changes.items():
        by_verb: dict[str, list[str]] = {"added": [], "changed": [], "removed": []}
        for name, change in entries.items():
            gone, new = change["after"] is None, change["before"] is None
            verb = "removed" if gone else "added" if new else "changed"
            by_verb["changed" if section == "settings" else verb].append(name)
        said = (f"{verb} {_some(names)}" for verb, names in by_verb.items() if names)
        parts.append(f"{section}: {', '.join(said)}")
    return "; ".join(parts) or "nothing differs"


def _some(names: list[str]) -> str:
    more = [f"{len(names) - _NAMED:,} more"] if len(names) > _NAMED else []
    return listed([*names[:_NAMED], *more], "and")
