"""`sayso policy simulate`: a new policy, tried on past calls."""

import asyncio
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sayso.cli.on_ledger import roster_for
from sayso.cli.options import Json, LedgerDir
from sayso.cli.terminal.printing import say
from sayso.config import load_config
from sayso.core.calls.budgets import overdrawn
from sayso.core.calls.verdicts import Verdict
from sayso.core.json.exact import write_json
from sayso.core.people.roster import Roster
from sayso.core.wording.text import counted
from sayso.policy import Policy
from sayso.policy.budgets import SimulatedBudgets
from sayso.policy.wording import differs, outline
from sayso.runtime.settings import Settings

if TYPE_CHECKING:
    from sayso.ledger.calls.calls import PastCall

Change = tuple["PastCall", Verdict]
_EXAMPLES_SHOWN = 5


def simulate(
    new: Annotated[Path, typer.Argument(metavar="NEW.yaml", help="The config to try.")],
    data_dir: LedgerDir = None,
    as_json: Json = False,
) -> None:
    """Try another config on the ledger's past calls, and show which verdicts would change.

    It changes nothing. Each call is taken as it was first proposed, with the tool options and facts
    that it had then. Budgets start empty, and erased calls are left out.
    """
    config = load_config(new, import_code=False)
    roster = roster_for(config, data_dir)
    total, changes = asyncio.run(_changes(config.policy, roster, Settings.at(data_dir)))
    if as_json:
        items = [
            {"id": past.id, "run_id": past.run_id, "at": past.at.isoformat()}
            | {"agent": past.call.agent, "tool": past.call.tool, "summary": past.subject.summary}
            | {"before": past.verdict.for_people(), "after": after.for_people()}
            for past, after in changes
        ]
        typer.echo(write_json({"calls": total, "changes": items}, indent=2))
        return
    say(f"{len(changes)} of {counted(total, 'past call')} would change under {new}.")
    order = ("allow", "ask", "deny")
    groups = defaultdict(list)
    # Calls that would newly be allowed come first, because a mistake there costs most.
    for past, after in sorted(changes, key=lambda pair: order.index(pair[1].effect)):
        groups[outline(past.verdict), outline(after), after.errors].append(past)
    for (before, now, errors), calls in groups.items():
        say("", counted(len(calls), "call"), f"  was  {before}", f"  now  {now}")
        say(*(f"       {error}" for error in errors))
        for past in calls[-_EXAMPLES_SHOWN:]:
            where = past.run_id or past.call.agent
            say(f"    {past.at:%Y-%m-%d %H:%M}  {where}  {past.subject.summary}")
        if len(calls) > _EXAMPLES_SHOWN:
            say(f"    and {len(calls) - _EXAMPLES_SHOWN} earlier; --json lists them all")


async def _changes(policy: Policy, roster: Roster, settings: Settings) -> tuple[int, list[Change]]:
    from sayso.runtime.runtime import open_ledger  # Slow, and only this subcommand needs it.

    total, changes, budgets = 0, [], SimulatedBudgets()
    async with open_ledger(settings, create=False) as ledger:
        async for past in ledger.calls.past():
            total += 1
            after, run_id = policy.assess(past.call, roster), past.run_id
            if after.charges and run_id and past.call.above:
                run_id = (await ledger.runs.above(run_id))[-1].id
            if found := budgets.take(after.charges, run_id or past.subject.session, past.at):
                after = overdrawn(past.subject.but(verdict=after), found).verdict or after
            if differs(past.verdict, after):
                changes.append((past, after))
    return total, changes
