"""Look-ups that share a query, such as those of many event streams checking their credentials."""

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
    """Turn a read of many keys into a look-up of one, which gives None if it is not found.

    The look-ups of one turn of the event loop make one read. It begins after the last of them was
    asked for, so no answer is older than its question.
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
