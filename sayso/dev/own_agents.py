"""`sayso dev`: the user's agents and config."""

import asyncio
from pathlib import Path

from sayso.agents.loading import load_agents
from sayso.config import load_config
from sayso.core.verdicts import Mode
from sayso.dev import banner, stack
from sayso.dev.launch import Site
from sayso.runtime.runtime import Runtime


def run(site: Site, file: str | None, config_path: Path | None, mode: Mode | None) -> None:
    config = load_config(config_path, mode=mode, agents_file=file)
    agents = load_agents(file)

    async def hint(runtime: Runtime) -> None:
        if (site.folder / "shop.db").exists():
            banner.say(
                f"The demo's runs share {banner.short(site.folder)}, and go on only under "
                "`sayso demo`. To keep them out of your lists, use another --data-dir.\n"
            )
        if agents:
            start = banner.command(site, "run", agents[0].name, "Your task")
            banner.say(f"Start a run from another terminal in this folder:\n\n  {start}\n")
        else:
            banner.say("To serve agents of your own, name their file: sayso dev agents.py\n")

    asyncio.run(stack.serve(site, stack.settings_for(site), config, agents, hint))
