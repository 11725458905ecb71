"""Trying the waiting calls on agents and a config that are not deployed yet.

The checks are those that a worker makes before a claim. Nothing is written, and no tool runs.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from sayso.activities.fitting import Misfit
from sayso.activities.recheck import AskAgain, Present, Recheck
from sayso.agents.serving import ServedAgent
from sayso.core.calls.outcomes import CallOutcome
from sayso.core.calls.verdicts import Verdict
from sayso.core.requests.recount import may_need_more, recount
from sayso.core.wording.text import listed
from sayso.ledger.calls.waiting import WaitingCall

Fate = Literal["lost", "asked again", "unchecked"]
_AT_ONCE = 8


@dataclass(frozen=True)
class Finding:
    """What a deploy would do to one run, request or call."""

    fate: Fate
    cause: str
    remedy: str
    run_id: str | None
    request_id: str | None = None
    tool: str | None = None


class Rehearsal:
    def __init__(
        self, present: Present, agents: Mapping[str, ServedAgent], runs: Mapping[str, bool]
    ) -> None:
        """`runs` says of each run to look at whether these agents would serve it.

        The calls of other teams' runs, and external calls, are tried on the policy alone.
        """
        self._present, self._agents, self._runs = present, agents, runs
        self.tried = 0

    async def findings(self) -> list[Finding]:
        waiting, found = self._present.ledger.waiting, list[Finding]()
        rows = [row async for row in waiting.rows()]
        ids = iter([row.id for row in rows if not row.run_id or row.run_id in self._runs])

        async def try_each() -> None:
            for id in ids:
                if call := await waiting.get(id):
                    self.tried += 1
                    found.extend(filter(None, [await self._try(call)]))

        await asyncio.gather(*(try_each() for _ in range(_AT_ONCE)))
        return found

    async def _try(self, waiting: WaitingCall) -> Finding | None:
        stored, subject, request_id = waiting
        assert subject.call

        def finding(fate: Fate, cause: str, remedy: str) -> Finding:
            return Finding(fate, cause, remedy, stored.row.run_id, request_id, subject.shown.tool)

        if self._runs.get(stored.row.run_id or ""):
            recheck = Recheck(self._present, self._agents[subject.call.agent], stored, subject)
            checked, verdict = await recheck.run(now=False), recheck.verdict
        else:
            checked, verdict = None, self._present.assess(subject.call)
        if isinstance(checked, Misfit) and checked.is_certain:
            return finding("lost", checked.cause, f"{checked.remedy} Or settle the call first.")
        if isinstance(checked, Misfit):
            return finding("unchecked", checked.cause, "It may find the tool as it runs.")
        if verdict and verdict.effect == "deny":
            remedy = "If you mean that, reject the request or cancel its run first."
            return finding("lost", f"The config would deny it. {verdict.reason}", remedy)
        if isinstance(checked, CallOutcome):
            return finding("lost", subject.scrub(checked.observation), "Mend that, and try again.")
        remedy = "Nothing is lost. To spare the approvers, have it decided before the deploy."
        if isinstance(checked, AskAgain):
            return finding("asked again", checked.cause, remedy)
        assert verdict
        if rules := await self._unmet(waiting, verdict):
            cause = f"Its approval may not be enough for the rule {listed(rules, 'and')}."
            return finding("asked again", cause, remedy)
        return None

    async def _unmet(self, waiting: WaitingCall, verdict: Verdict) -> list[str]:
        """Name the rules that would ask for more than a call's request does."""
        if waiting.call.approval is None or waiting.call.execution:
            return []
        state, roster = waiting.call.approval.state, self._present.roster
        if state.pending:
            return may_need_more(state, verdict.terms, roster)
        state = recount(state, verdict.terms, roster, await self._present.now())
        return [rule.name for rule in state.unmet]
