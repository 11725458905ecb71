"""A user's config and agents, with stand-ins for the outside services that they name."""

import copy
import importlib
import sys
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_ai.models import Model

from sayso.agents.adopted.agent import AdoptedAgent
from sayso.agents.agent import Agent, SubAgent, check_model, with_sub_agents
from sayso.agents.models.asking import resolve_model
from sayso.channels.base import Channel, Message
from sayso.config import Config, config_from
from sayso.config.loading import find_config, read_config
from sayso.config.source import Source
from sayso.core.base import JsonObject
from sayso.core.errors import ConfigError
from sayso.core.requests.state import Request
from sayso.core.runs.run import Run
from sayso.core.wording.text import did_you_mean
from sayso.deciders.base import Approve, Decider, Pass, Reject, Ruling

Names = Collection[str]

# Every other type, including any added later, is assumed to call an outside service.
_LOCAL_DECIDERS = ("auto_approve", "auto_reject", "python")
_NOT_SENT = "not sent, because this is a test"
_UNUSED_URL = "https://unused.invalid/"


class _Muted(Channel):
    async def send(self, message: Message) -> str:
        return _NOT_SENT

    async def send_run(self, id: str, run: Run, url: str) -> str:
        return _NOT_SENT


class _Scripted(Decider):
    ruling: Any = Pass("Not consulted, because this is a test.")

    async def decide(self, request: Request) -> Ruling:
        ruling: Ruling = self.ruling
        return ruling


def isolated(
    config: str | Path | JsonObject | None, rulings: Mapping[str, Ruling], live: Collection[str]
) -> Config:
    """Load a config, with stand-ins for the channels and deciders that are not in `live`.

    The stand-ins replace the entries before `${NAME}` is expanded, so tests need no secrets.
    """
    path = None if isinstance(config, dict) else find_config(config)
    data = _read(path) if path else config if isinstance(config, dict) else {}
    channels, deciders = _section(data, "channels"), _section(data, "deciders")
    _check_names(rulings, live, channels, deciders)
    outside = {name for name, entry in deciders.items() if entry.get("type") not in _LOCAL_DECIDERS}
    scripted = (outside - set(live)) | set(rulings)

    # The OIDC provider is needed only to sign in to the inbox, which a harness does not run.
    oidc = data.get("oidc") if isinstance(data.get("oidc"), dict) else None
    data = {key: value for key, value in data.items() if key != "oidc"}
    if oidc and "groups" in oidc:  # Rules may name these groups.
        stand_in = {"issuer": _UNUSED_URL, "client_id": "unused", "client_secret": "unused"}
        data["oidc"] = _keeping(oidc, "lapse_after", **stand_in) | {"groups": oidc["groups"]}
    if hitl := _section(data, "filters").get("hitl"):  # Its rules cover agents' MCP tools too.
        unused = {"webhook_url": _UNUSED_URL} if "webhook_url" in hitl else {}
        kept = {key: value for key, value in hitl.items() if key != "webhook_secret"}
        data["filters"] = {**data["filters"], "hitl": kept | unused}
    for name in channels.keys() - set(live):
        stand_in = _keeping(channels[name], "can_decide", type="webhook", url=_UNUSED_URL)
        data["channels"] = {**data["channels"], name: stand_in}
    for name in scripted:
        stand_in = _keeping(deciders[name], "fallback", type="auto_reject")
        data["deciders"] = {**data["deciders"], name: stand_in}
    loaded = _load(data, path)

    def script(name: str) -> Decider:
        decider = _Scripted(fallback=loaded.deciders[name].fallback)
        return decider.but(ruling=rulings[name]) if name in rulings else decider

    muted = {
        name: _Muted().but(can_decide=channel.can_decide)
        for name, channel in loaded.channels.items()
        if name not in live
    }
    return replace(
        loaded,
        channels=loaded.channels | muted,
        deciders=loaded.deciders | {name: script(name) for name in scripted},
    )


def _read(path: Path) -> JsonObject:
    data = read_config(path, source := Source(str(path)))
    source.raise_faults()
    if not isinstance(data, dict | None):
        raise ConfigError(f"{path} must be a mapping, with keys such as `people` and `rules`.")
    return data or {}


def _load(data: JsonObject, path: Path | None) -> Config:
    # A decider's function may be in a file beside the config.
    if path and (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        return config_from(data)
    except ConfigError as error:
        if path is None:
            raise
        raise ConfigError(f"{path} has mistakes.\n{error}") from None


def _section(data: JsonObject, key: str) -> dict[str, JsonObject]:
    """Return a section's well-formed entries. Loading reports the others."""
    entries = data[key].items() if isinstance(data.get(key), dict) else ()
    return {name: entry for name, entry in entries if isinstance(entry, dict)}


def _keeping(entry: JsonObject, key: str, **stand_in: str) -> JsonObject:
    return {**stand_in, key: entry[key]} if key in entry else stand_in


def _check_names(
    rulings: Mapping[str, Ruling], live: Names, channels: Names, deciders: Names
) -> None:
    for name, ruling in rulings.items():
        if name not in deciders:
            hint = did_you_mean(name, deciders)
            raise ConfigError(f"deciders: the config has no decider {name!r}.{hint}")
        if not isinstance(ruling, Approve | Reject | Pass):
            raise ConfigError(f"deciders: {name!r} needs Approve(), Reject() or Pass().")
    for name in live:
        if name not in channels and name not in deciders:
            hint = did_you_mean(name, [*channels, *deciders])
            raise ConfigError(f"live: the config has no channel or decider {name!r}.{hint}")


def with_stand_ins(
    agents: Sequence[Agent], models: Mapping[str, Model | str], deps: Any
) -> list[Agent]:
    """Copy the agents and their sub-agents, with these models and `deps` in the copies."""
    copies = {agent.name: copy.copy(agent) for agent in with_sub_agents(agents)}

    async def given() -> AsyncIterator[Any]:
        yield deps

    for name, model in models.items():
        if name not in copies:
            raise ConfigError(f"model: there is no agent {name!r}.{did_you_mean(name, copies)}")
        check_model(f"Agent {name!r}", model, None, None)
        agent = copies[name]
        agent.model, agent.base_url, agent._api_key, agent._resolved = model, None, None, None
        if isinstance(agent, AdoptedAgent):
            module = importlib.import_module(f"sayso.testing.stand_ins.{agent.adoption.kind}")
            stand_in = module.stand_in(resolve_model(model))
            agent.adoption = replace(agent.adoption, stand_in=stand_in)
    for agent in copies.values():
        if any(each.name in models for each in with_sub_agents([agent])):
            agent.cost_limit = None  # A test's model has no price.
        agent.lifespan = agent.lifespan if deps is None else given
        agent.tools = agent.tools | {
            below.name: SubAgent(copies[below.name]) for below in agent.sub_agents
        }
    return [copies[agent.name] for agent in agents]
