"""Describing how a JSON value changed, so that a growing value need not be stored whole again.

The ledger holds these deltas, so never rename a key.
"""

import json
from typing import Any

from sayso.core.base import JsonObject


def delta(old: Any, new: Any) -> JsonObject:
    """Return what `applied` needs to make `new` from `old`. It is empty if they are the same."""
    if isinstance(old, dict) and isinstance(new, dict):
        inner = ((k, delta(old[k], v) if k in old else {"set": v}) for k, v in new.items())
        keys = {key: change for key, change in inner if change}
        found = {"keys": keys, "drop": [key for key in old if key not in new]}
        return {kind: change for kind, change in found.items() if change}
    if isinstance(old, list) and isinstance(new, list):
        pairs = enumerate(zip(old, new, strict=False))
        kept = next((at for at, pair in pairs if not _is_same(*pair)), min(len(old), len(new)))
        if kept < len(old):
            return {"keep": kept, "add": new[kept:]}
        return {"add": new[kept:]} if kept < len(new) else {}
    return {} if type(old) is type(new) and old == new else {"set": new}


def applied(old: Any, change: JsonObject) -> Any:
    """Return `old` with a delta applied. The result shares its unchanged parts with `old`.

    Two deltas from the same value can be applied in turn, and both keep the items that they add.
    """
    if not change or "set" in change:
        return change.get("set", old)
    if "add" in change:
        return [*(old if isinstance(old, list) else [])[: change.get("keep")], *change["add"]]
    new = dict(old) if isinstance(old, dict) else {}
    for key in change.get("drop", ()):
        new.pop(key, None)
    return new | {k: applied(new.get(k), inner) for k, inner in change.get("keys", {}).items()}


def _is_same(one: Any, other: Any) -> bool:
    """Compare as JSON does, where `1`, `1.0` and `true` differ."""
    return one is other or (one == other and json.dumps(one) == json.dumps(other))
