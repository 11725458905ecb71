"""The overview page: what waits, how long decisions take, and which rules are always approved."""

from bisect import bisect_right
from collections import Counter
from datetime import timedelta
from statistics import median

from fastapi import Response

from sayso.config import pasting
from sayso.core.requests.statistics import Tally
from sayso.ledger.queries.statistics import MOST_READ
from sayso.policy.suggesting.suggestions import Suggestion
from sayso.services.budgets import list_budgets
from sayso.web.routing import PageDep, page_router

router = page_router()

_AGES = {"Under 10m": 600, "10m to 1h": 3600, "1h to 8h": 28800, "8h to 1d": 86400}
_WAITS = {"Under 1m": 60, "1m to 10m": 600, "10m to 1h": 3600, "1h to 1d": 86400}
_DAYS = {"1": "24 hours", "7": "7 days", "30": "30 days"}
_ENOUGH_DECISIONS, _WAVED_THROUGH = 10, 0.95
_BUDGETS_OF_A_RULE, _CHANGES, _SUGGESTIONS = 10, 10, 10


@router.get("/overview")
async def overview(ctx: PageDep, days: str = "") -> Response:
    days = days if days in _DAYS else "7"
    statistics = ctx.runtime.ledger.statistics
    ages = await statistics.pending_by_age(ctx.person, ctx.now, list(_AGES.values()))
    settled = await statistics.settled(ctx.person, ctx.now - timedelta(days=int(days)))
    limits = list(_WAITS.values())
    waits = Counter(bisect_right(limits, wait) for wait in settled.waits)
    ranked = sorted(settled.rules.items(), key=lambda rule: _rank(*rule))
    faults: dict[str, list[str]] = {}
    for process in ctx.runtime.processes.live:
        if process.config_fault:
            faults.setdefault(process.config_fault, []).append(
                f"the {process.role} on {process.host}"
            )
    config, suggested = ctx.runtime.config, list[Suggestion]()
    if ctx.person.admin:  # Suggestions quote the arguments of every team's requests.
        found = await ctx.runtime.suggestions.under(config.policy, ctx.runtime.ledger)
        suggested = pasting.fitted(config, found).suggestions
    opening = config.source.opening
    return await ctx.render(
        "overview.html",
        days=days,
        periods=_DAYS,
        ages=list(zip([*_AGES, "Over 1d"], ages, strict=True)),
        waits=[(label, waits[n]) for n, label in enumerate([*_WAITS, "Over 1d"])],
        settled=settled,
        partial=settled.count == MOST_READ,
        median=median,
        rules=[(name, tally, _is_waved_through(tally)) for name, tally in ranked],
        threshold=(_WAVED_THROUGH, _ENOUGH_DECISIONS),
        budgets=await list_budgets(ctx.runtime, ctx.person, _BUDGETS_OF_A_RULE),
        most_budgets=_BUDGETS_OF_A_RULE,
        suggested=[
            (each, opening.around([opening.written(each.rule)]))
            for each in suggested[:_SUGGESTIONS]
        ],
        directions=pasting.directions(config),
        more_suggested=len(suggested[_SUGGESTIONS:]),
        faults=faults,
        changes=await ctx.runtime.ledger.changes.latest(_CHANGES) if ctx.person.admin else [],
    )


def _is_waved_through(tally: Tally) -> bool:
    return tally.decided >= _ENOUGH_DECISIONS and (tally.approval_rate or 0) >= _WAVED_THROUGH


def _rank(name: str, tally: Tally) -> tuple[bool, float, int, str]:
    return not _is_waved_through(tally), -(tally.approval_rate or 0), -tally.decided, name
