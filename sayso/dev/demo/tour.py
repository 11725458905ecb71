"""`sayso demo`: starts a run for each ticket, and guides the user through the main one.

The demo always uses the ledger in its data folder and a task queue of its own, so that a user's
real tools never execute its calls.
"""

import asyncio
import os
import shlex
import sys
from functools import partial
from pathlib import Path

from sayso.agents.models.asking import prepare
from sayso.agents.models.failures import ModelFailure
from sayso.config import load_config
from sayso.core.calls.verdicts import Mode
from sayso.core.errors import ConfigError
from sayso.core.people.principals import Principal
from sayso.core.requests.state import Request
from sayso.core.runs.run import NewRun, Run
from sayso.core.wording.text import call_summary, visible
from sayso.dev import stack
from sayso.dev.banner import bold, command, program_name, say, short
from sayso.dev.demo.agent import MAIN_RUN, TICKETS, support_agent
from sayso.dev.demo.shop import Shop
from sayso.dev.launch import Site
from sayso.dev.own_service import DevConfigFile
from sayso.runtime.runtime import Runtime
from sayso.services.runs import start_run

POLICY = Path(__file__).with_name("sayso.yaml")
_BACKEND = Principal(name="shop-backend", role="service")


def run(site: Site, model: str | None, config_path: Path | None, mode: Mode | None) -> None:
    config_file = DevConfigFile(config_path or POLICY, mode=mode)
    config = load_config(config_path or POLICY, mode=mode)
    agent = support_agent(Shop(site.folder / "shop.db"), model)
    try:
        prepare(agent)  # Fail early: a ticket whose run has failed is not started again.
    except ModelFailure as error:
        raise ConfigError(f"--model {model} cannot be used. {error}") from None
    # Its own ledger and queue: a user's real `refund` tool must never get the demo's calls.
    settings = stack.settings_for(site, database_url=None, task_queue="sayso-demo")
    guide = partial(_guide, site, model)
    asyncio.run(stack.serve(site, settings, config, config_file, [agent], guide))


async def _guide(site: Site, model: str | None, runtime: Runtime) -> None:
    for id, ticket in TICKETS.items():
        await start_run(runtime, _BACKEND, NewRun(id=id, agent="support", input=ticket))
    if model is None:
        say("The model is a script, not an AI; the shop, tools and approvals are real.")
        say("For a real one, add --model, such as --model openai:gpt-5.6.\n")
    say(
        f"The support agent has {len(TICKETS)} tickets. Decide its requests in the inbox, or from "
        f"another\nterminal in this folder: {command(site, 'review')}\n\n"
        f"{bold('Follow this one:')} {TICKETS[MAIN_RUN]}\n"
    )
    said = None
    with runtime.watcher.watching(MAIN_RUN) as news:
        while True:
            news.clear()
            run = await runtime.ledger.runs.get(MAIN_RUN)
            if run and run.ended:
                return say(_closing_message(site, run))
            pending = await runtime.ledger.requests.list(run_id=MAIN_RUN, status="pending")
            if pending.items and (step := _next_step(site, pending.items[0])) != said:
                say(said := step)
            await news.wait()


def _next_step(site: Site, request: Request) -> str:
    if request.kind == "question":
        answer = visible(request.choices[0]) if request.choices else "Refund the kettle"
        return (
            f"{bold('It asks:')} {visible(request.question or '')}\n\n"
            f"  {command(site, 'reply', request.id, answer)}\n"
        )
    return (
        f"{bold('It proposes:')} {call_summary(request.tool or '', request.arguments)}\n"
        "Nothing runs until you say so. If you like, first stop the demo, by Ctrl-C or\n"
        f"kill -9 {os.getpid()}, and start it again: the request will still be waiting.\n\n"
        f"  {command(site, 'approve', request.id)}\n"
    )


def _closing_message(site: Site, run: Run) -> str:
    python = program_name(Path(sys.executable))
    refunds = shlex.join([python, "-m", "sayso.dev.demo", short(site.folder / "shop.db")])
    said = visible(run.output or run.error or "")
    return (
        f"{bold(f'The run is over ({run.status}).')} {said}\n\n"
        f"See in the shop's own database that an approved refund was made once:\n  {refunds}\n"
        f"See who decided what:\n  {command(site, 'show', run.id)}\n"
        f"Go through the other tickets:\n  {command(site, 'review')}\n\n"
        f"To begin again, press Ctrl-C and delete {short(site.folder)}."
    )
