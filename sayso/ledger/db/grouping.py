"""Committing the writes of several runs in one transaction.

More than half of a small transaction's statements only begin it, chain it and commit it. Runs that
make one read after another on a busy worker share those. A write waits for no other to arrive.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

from sayso.ledger.db.database import Awaited, Database, Query, Store, Tx, writes

S = TypeVar("S", bound=Store)
P = ParamSpec("P")
R = TypeVar("R")

_MOST_WRITES = 16
# If a group takes longer, as when one of its runs is locked, the next group starts beside it.
_TURN_SECONDS = 0.05


@dataclass(frozen=True)
class _Write:
    run_id: str
    work: Callable[[Tx], Any]
    result: asyncio.Future[Any]


class _Groups(Store):
    def __init__(self, db: Database) -> None:
        super().__init__(db)
        self._waiting: list[_Write] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_draining = False

    async def commit(self, run_id: str, work: Callable[[Tx], Any]) -> Any:
        self._waiting.append(write := _Write(run_id, work, asyncio.Future()))
        if not self._is_draining:
            self._is_draining = True
            self._start(self._drain())
        return await write.result

    async def _drain(self) -> None:
        try:
            while group := self._waiting[:_MOST_WRITES]:
                del self._waiting[:_MOST_WRITES]
                await asyncio.wait([self._start(self._settle(group))], timeout=_TURN_SECONDS)
        finally:
            self._is_draining = False

    async def _settle(self, group: list[_Write]) -> None:
        # Locking runs in one order keeps two workers' groups from waiting for each other.
        group = sorted((w for w in group if not w.result.done()), key=lambda write: write.run_id)
        try:
            results = await self._together(group) if group else []
        except Exception as error:
            if len(group) > 1:  # The fault may be one run's, so give each its own transaction.
                await asyncio.gather(*(self._settle([write]) for write in group))
            elif not group[0].result.done():
                group[0].result.set_exception(error)
            return
        for write, result in zip(group, results, strict=True):
            if not write.result.done():
                write.result.set_result(result)

    @writes
    def _together(self, tx: Tx, group: list[_Write]) -> list[Any]:
        return [write.work(tx) for write in group]

    def _start(self, work: Any) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task


def writes_in_groups(
    run_of: Callable[..., str | None],
) -> Callable[[Query[S, P, R]], Awaited[S, P, R]]:
    """Like `writes`, but let a call share its transaction with other runs' calls.

    `run_of` takes the method's arguments. It returns the run that the call locks, or None if the
    call needs a transaction of its own. A call that shares must be safe to make again.
    """

    def decorate(method: Query[S, P, R]) -> Awaited[S, P, R]:
        alone = writes(method)

        async def call(store: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
            if (run_id := run_of(*args, **kwargs)) is None:
                return await alone(store, *args, **kwargs)
            if _Groups not in store.db.shared:
                store.db.shared[_Groups] = _Groups(store.db)
            groups: _Groups = store.db.shared[_Groups]
            result: R = await groups.commit(run_id, lambda tx: method(store, tx, *args, **kwargs))
            return result

        return call

    return decorate
