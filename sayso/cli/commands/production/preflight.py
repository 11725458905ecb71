"""`sayso preflight`: checking agents and a config against the runs that they would inherit."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from itertools import groupby
from typing import Annotated

import typer

from sayso.activities.recheck import Present
from sayso.activities.rehearsal import Fate, Finding, Rehearsal
from sayso.agents.agent import Agent, described
from sayso.agents.loading import load_agents
from sayso.agents.serving import served
from sayso.cli.commands.production import histories
from sayso.cli.config_lookup import config_to_try
from sayso.cli.options import ConfigPath, LedgerDir
from sayso.cli.terminal.printing import Printer, Tone
from sayso.config import Config
from sayso.config.teams import leaders, team_of
from sayso.core.calls.verdicts import Call, Verdict
from sayso.core.errors import ConfigError, NotFound, SaysoError
from sayso.core.ids import external_request_id
from sayso.core.wording.text import counted, listed
from sayso.ledger import Ledger
from sayso.ledger.db.migrate import is_current
from sayso.policy.aliases import ToolNames, assess_as
from sayso.replay import Found, replayed
from sayso.runtime.live.people import roster_of
from sayso.runtime.runtime import ledger_of
from sayso.runtime.settings import Settings
from sayso.runtime.temporal.connection import Temporal

_HEADINGS: dict[Fate, tuple[str, Tone]] = {
    "unchecked": ("Not checked", "dim"),
    "asked again": ("Would be asked again", "yellow"),
    "lost": ("Would be lost", "red"),
}
_PAGE = 5000


def preflight(
    file: Annotated[str, typer.Argument(help="The file or module of the agents to deploy.")],
    config_path: ConfigPath = None,
    data_dir: LedgerDir = None,
) -> None:
    """Check that waiting runs would survive a deploy of FILE and the config.

    It replays the open runs, and checks each waiting call as a worker would before running it. So
    it enters the agents' lifespans, and runs previews and lookups of facts. It runs no tool and no
    model, and changes nothing in the ledger or Temporal. Give it the workers' settings and keys.

    The exit status is 1 if a run or a call would be lost, or denied. A call that would only be
    asked about again is listed too.
    """
    config = config_to_try(config_path, import_code=True, agents_file=file)
    agents, settings = load_agents(file), Settings.at(data_dir)
    config.source.check_environment()
    if settings.ledger_is_missing:
        where = settings.database_url or settings.data_dir
        raise NotFound(f"There is no ledger in {where}. Give --data-dir or SAYSO_DATABASE_URL.")
    temporal = histories.configured_cluster(settings) or histories.find_cluster(data_dir)
    with closing(ledger_of(settings)) as ledger:
        if not is_current(ledger.db):
            raise ConfigError(
                "The ledger is not at this release's schema, and preflight does not migrate it. "
                "Before an upgrade of Sayso, run `sayso replay --open`."
            )
        checked, found = asyncio.run(_check(agents, config, settings, ledger, temporal))
    _print(found)
    if lost := sum(each.fate == "lost" for each in found):
        raise SaysoError(f"{checked} {lost:,} would be lost.")
    typer.echo(f"{checked} Nothing would be lost.")


async def _check(
    agents: Sequence[Agent], config: Config, settings: Settings, ledger: Ledger, temporal: Temporal
) -> tuple[str, list[Finding]]:
    """Return a sentence that says how much was checked, and the findings."""
    infos = described(agents)
    team = team_of(infos, config.task_queues, settings.task_queue)
    await ledger.migrate()  # At the present schema, this only reads the ledger's id and keys.
    await temporal.check()
    runs = await ledger.waiting.runs_of()
    queues, found = await _replay(ledger, temporal)
    pulses = await ledger.processes.pulses()
    live = await ledger.processes.get([id for id, pulse in pulses.items() if pulse.is_alive])
    of_others = [a for each in live if each.task_queue != team.task_queue for a in each.agents]
    here = {info.name for info in infos} - team.elsewhere
    elsewhere = {*config.task_queues, *(agent.name for agent in of_others)} - here
    # These agents' runs would move here. Other teams may have their own copies of the rest.
    drawn = {*leaders(infos), *config.task_queues} & here

    is_served = {}
    for id, agent in runs.items():
        is_on_queue = queues.get(id) == (team.task_queue or settings.task_queue)
        if is_on_queue and agent not in here and agent not in elsewhere:
            cause = f"The agent {agent!r} is gone."
            remedy = "Keep it, under this name, until its runs have ended. Or cancel them."
            pending = await ledger.requests.list(run_id=id, status="pending", limit=1)
            found.append(Finding("lost", cause, remedy, id, next((r.id for r in pending), None)))
        else:
            is_served[id] = agent in drawn or (is_on_queue and agent in here)

    names = ToolNames([*infos, *(agent for agent in of_others if agent.name not in here)])
    roster = roster_of(config, await ledger.people.stored(), await ledger.db.now())

    def assess(call: Call) -> Verdict:
        return assess_as(config.policy, call, names.of(call), roster)

    async with served(agents, team.elsewhere) as ready:
        rehearsal = Rehearsal(Present(ledger, assess, roster, ledger.db.now), ready, is_served)
        found += await rehearsal.findings()
    calls = counted(rehearsal.tried, "waiting call")
    checked = f"Checked {counted(len(runs), 'open run')} and {calls}."
    if others := sorted({runs[id] for id, is_ours in is_served.items() if not is_ours}):
        checked += (
            f" This file is for the task queue {team.task_queue or settings.task_queue!r}, so the "
            f"tools of {listed(others, 'and')} were not checked, and other workers must serve them."
        )
    return checked, found


async def _replay(ledger: Ledger, temporal: Temporal) -> tuple[dict[str, str], list[Finding]]:
    """Replay the ledger's open workflows. Return the task queue of each, and the failures."""
    ids: list[str] = []
    while page := await ledger.orphans.open_workflows(ids[-1] if ids else "", _PAGE):
        ids += page
    queues = {}

    async def noting_queues() -> Found:
        async for id, history in histories.of_workflows(temporal, ids):
            if not isinstance(history, str):
                started = history.events[0].workflow_execution_started_event_attributes
                queues[id] = started.task_queue.name
            yield id, history

    found = []
    async for id, fault in replayed(noting_queues()):
        if fault:
            request_id = external_request_id(id)
            remedy = "Let it end first, or reset it to its first workflow task after the deploy."
            if id not in queues:
                remedy = "Use the workers' TEMPORAL_* settings and keys."
            cause = f"Its workflow does not replay. {fault}"
            found.append(Finding("lost", cause, remedy, None if request_id else id, request_id))
    return queues, found


def _print(found: Sequence[Finding]) -> None:
    """Print the findings, with those that have the same cause together, and the worst last."""
    printer, fates = Printer(), list(_HEADINGS)

    def kind(each: Finding) -> tuple[int, str, str]:
        return fates.index(each.fate), each.cause, each.remedy

    for (fate, cause, remedy), group in groupby(sorted(found, key=kind), kind):
        heading, tone = _HEADINGS[fates[fate]]
        rows = sorted([e.run_id or "-", e.request_id or "-", e.tool or "-"] for e in group)
        printer.say(f"{heading}: {len(rows):,}", tone)
        printer.write([*printer.quote("Cause", cause), *printer.field("To do", remedy)])
        table = printer.table(["RUN", "REQUEST", "TOOL"], rows)
        printer.write([*(f"  {line}" for line in table), ""])
