"""Merging concurrent look-ups into one query, as when many event streams check their tokens."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Mapping
from typing import Any, TypeVar

from sayso.ledger.db.database import Store, Tx, reads

S = TypeVar("S", bound=Store)
V = TypeVar("V")

_MOST_KEYS = 1000


def batched(
    method: Callable[[S, Tx, Collection[str]], Mapping[str, V]],
) -> Callable[[S, str], Coroutine[Any, Any, V | None]]:
    """Turn a read of many keys into a look-up of one key, which returns None for a missing key.

    Look-ups made in the same iteration of the event loop share one query. The query starts after
    the last look-up has joined, so no caller gets data from before its own call.
    """
    read = reads(method)
    filling: dict[object, tuple[set[str], asyncio.Task[Mapping[str, V]]]] = {}

    async def send(store: S, place: object, keys: set[str]) -> Mapping[str, V]:
        filling.pop(place, None)
        return await read(store, list(keys))

    async def look_up(store: S, key: str, /) -> V | None:
        place = store, asyncio.get_running_loop()
        if place not in filling or len(filling[place][0]) == _MOST_KEYS:
            keys: set[str] = set()
            filling[place] = keys, asyncio.create_task(send(store, place, keys))
        keys, answer = filling[place]
        keys.add(key)
        # A caller that is cancelled must not cancel the read for the others.
        return (await asyncio.shield(answer)).get(key)

    return look_up
