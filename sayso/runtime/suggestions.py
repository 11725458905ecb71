"""A cache of suggested rules for the overview, which is redrawn after every event."""

import asyncio
import time

from sayso.ledger import Ledger
from sayso.policy import Policy
from sayso.policy.suggesting.suggestions import Findings, suggest

# After a slow computation, the result is reused for `_REST` times as long as it took, even if there
# are new decisions. This bounds its share of the CPU.
_REST, _SLOW_SECONDS = 30, 0.5


class KeptSuggestions:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._found = Findings(decisions=0, suggestions=[], passed_over=[])
        self._version, self._newest, self._rests_until = "", "", 0.0

    async def under(self, policy: Policy, ledger: Ledger) -> Findings:
        """Return the suggestions, recomputed if the policy or the latest decision has changed."""
        async with self._lock:
            began, is_same = time.monotonic(), policy.version == self._version
            if is_same and began < self._rests_until:
                return self._found
            newest = await ledger.precedents.newest() or ""
            if not is_same or newest != self._newest:
                self._found = await asyncio.to_thread(
                    suggest, policy, await ledger.precedents.latest()
                )
                took = time.monotonic() - began
                self._version, self._newest = policy.version, newest
                self._rests_until = began + _REST * took if took > _SLOW_SECONDS else 0
            return self._found
