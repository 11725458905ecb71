"""Which agents' turns are quick enough to take inside a workflow task.

That saves Temporal a task and five events a turn. But until it ends, the workflow sees no signal,
cancellation or query, so a slow turn must be an ordinary activity.
"""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

QUICK_SECONDS = 2.0
_REMEMBERED_TURNS = 20
# Well under a worker's 100 slots, so that decisions never queue behind models.
_MOST_AT_ONCE = 32


class Pace:
    def __init__(self) -> None:
        self._took: dict[str, deque[float]] = {}
        self._under_way = 0

    def is_quick(self, agent: str) -> bool:
        """Its recent turns on this worker all were, and it has had one."""
        took = self._took.get(agent)
        return bool(took and max(took) < QUICK_SECONDS) and self._under_way < _MOST_AT_ONCE

    @contextmanager
    def slot(self) -> Iterator[None]:
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1

    @contextmanager
    def timing(self, agent: str) -> Iterator[None]:
        """Only a turn that succeeds counts: a refusal is quick whatever the model."""
        began = time.monotonic()
        yield
        took = self._took.setdefault(agent, deque(maxlen=_REMEMBERED_TURNS))
        took.append(time.monotonic() - began)
