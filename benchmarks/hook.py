"""An allowed call through `sayso hook`, from the start of its process to the exit."""

import asyncio
import json
import subprocess
import time
from argparse import Namespace
from pathlib import Path
from statistics import median

from benchmarks import lab
from benchmarks.report import Section, Spread, Target, rows_of
from benchmarks.users import WrongResult
from sayso.hooks.coding_agents import CLIENTS
from sayso.hooks.installing import command_for
from tests.support.hook_events import event_of
from tests.support.processes import environment

_RULE = "  - {tool: [Bash, run_shell_command], when: args.command.onlyReads(), effect: allow}\n"


def _timed(client: str, number: int, env: dict[str, str]) -> float:
    command = command_for(CLIENTS[client], Path.cwd(), ["--agent", "reader", "--timeout", "20"])
    event = json.dumps(event_of(client, {"command": f"git log -{number + 1} | grep fix"}))
    began = time.perf_counter()
    ended = subprocess.run(
        command, shell=True, input=event, env=env, capture_output=True, text=True
    )
    took = (time.perf_counter() - began) * 1000
    if (ended.returncode, ended.stdout.strip()) != (0, CLIENTS[client].no_objection):
        raise WrongResult(f"The hook printed: {ended.stdout}{ended.stderr}")
    return took


async def measure(options: Namespace) -> Section:
    async with lab.opened() as bench:
        sayso = await bench.sayso(split=False)
        config = Path(bench.home("sayso")[1]["SAYSO_CONFIG"])
        text = await asyncio.to_thread(config.read_text)
        await asyncio.to_thread(config.write_text, text.replace("rules:\n", f"rules:\n{_RULE}"))
        await asyncio.to_thread(sayso.programs["both"].wait_for, "Reloaded")
        user = sayso.user
        token = user.headers["backend"]["Authorization"].removeprefix("Bearer ")
        env = environment() | {"SAYSO_URL": user.url.removesuffix("/v1"), "SAYSO_TOKEN": token}
        times = {
            client: [
                await asyncio.to_thread(_timed, client, n, env) for n in range(1 + options.calls)
            ][1:]
            for client in CLIENTS
        }
        # A call that the hook took for another project's would look the same, and be quicker.
        if not (await user.send("GET", "/requests", headers=user.headers["ana"]))["items"]:
            raise WrongResult("No call reached Sayso.")
    slowest = max(map(median, times.values()))
    about = "The installed command, through a shell, against `sayso dev` on the same machine."
    rows = rows_of({f"{client}, ms": Spread(each) for client, each in times.items()})
    return Section(
        about, [Target("An allowed call through the hook", slowest, "ms", 400, 200)], rows
    )
