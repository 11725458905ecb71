"""Building a `Config` from the data of a file, or naming all of its mistakes."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sayso.config import references, variables
from sayso.config.config import Config
from sayso.config.reloading.changes import outline_of
from sayso.config.sections import (
    AgentOptions,
    Filters,
    Hitl,
    OidcOptions,
    Person,
    Public,
    Runs,
    Service,
)
from sayso.config.source import Place, Source
from sayso.config.validation import MAPPING, build, unknown_key, validate
from sayso.core.base import JsonObject
from sayso.core.calls.verdicts import Mode
from sayso.core.people.principals import Principal
from sayso.core.runs.run import AGENT_NAME
from sayso.core.wording.durations import parse_retention
from sayso.policy import Policy
from sayso.policy.rules import Document, Rule

if TYPE_CHECKING:
    from sayso.channels.base import Channel
    from sayso.deciders.base import Decider

# These are imported only on demand, because some of their libraries take a second to load.
_CHANNELS = "sayso.channels.registry:TYPES"
_DECIDERS = "sayso.deciders.registry:TYPES"
_MAPPINGS = (
    *("people", "services", "agents", "channels", "deciders"),
    *("questions", "runs", "filters"),
)
_TRUST = "trust_temporal_signals"
_OTHERS = ("oidc", "public", "retention", _TRUST)
KEYS = tuple(dict.fromkeys([*Document.model_fields, *_MAPPINGS, *_OTHERS]))
_HITL: Place = ("filters", "hitl")


def build_config(
    raw: Any,
    source: Source,
    path: Path | None = None,
    mode: Mode | None = None,
    import_code: bool = True,
) -> Config:
    """Validate parsed YAML into a `Config`, or raise one `ConfigError` that lists every mistake."""
    data = _top_level(variables.substitute(raw, source), source)
    has_oidc = data.get("oidc") is not None
    oidc = validate(OidcOptions, data["oidc"], ("oidc",), source) if has_oidc else None
    if oidc and oidc.groups:
        references.check_addresses(data, source)
    data["people"] = data["people"] or {"dev": {"admin": True}}
    people = _principals(data, "people", source)
    services = _principals(data, "services", source)
    public = _public(data.get("public") or {}, source)
    retention, task_queues = _retention(data, source), _task_queues(data, source)
    if not isinstance(data.get(_TRUST, False), bool):
        source.fault((_TRUST,), "It must be true or false.")
    filters = validate(Filters, data["filters"], ("filters",), source)
    hitl = filters.hitl if filters and filters.hitl and filters.hitl.enabled else None
    channels = _channels(data, hitl, source)
    folder = path.absolute().parent if path else None
    deciders = _deciders(data, source, {"folder": folder, "import_code": import_code})
    rules = _rules(data, hitl, source)
    settings = {key: data[key] for key in Document.model_fields if key in data and key != "rules"}
    document = validate(Document, settings, (), source)
    runs = validate(Runs, data["runs"], ("runs",), source)
    references.check_names(data, source)
    references.check_run_channels(
        data, [n for n, c in channels.items() if not c.tells_runs], source
    )
    references.check_uses(data, {n for n, c in channels.items() if not c.can_decide}, source)
    source.raise_faults()
    source.check_environment()  # Importing a decider's module may have changed the environment.
    assert document is not None and runs is not None
    document = document.but(rules=tuple(rule for rule, _ in rules), mode=mode or document.mode)
    policy, concealed = Policy(document), _concealed(rules, source)
    return Config(
        path=path,
        policy=policy,
        outline=outline_of(raw or {}, data, policy, concealed),
        concealed=concealed,
        people=people,
        services=services,
        channels=channels,
        deciders=deciders,
        oidc=oidc,
        public=public,
        runs=runs,
        task_queues=task_queues,
        retention=retention,
        trust_temporal_signals=data.get(_TRUST),
        source=source,
        places={rule.label: place for rule, place in rules},
    )


def _concealed(rules: list[tuple[Rule, Place]], source: Source) -> dict[Place, str]:
    """Find the policy's CEL expressions into which a `${NAME}` may have put a secret.

    Each is returned with `${NAME}` unexpanded, keyed by its place in the policy's `Document`. That
    can differ from its place in the file, because `filters.hitl` adds rules in front.
    """
    in_file: dict[Place, Place] = {("default", "approvers_from"): ("default", "approvers_from")}
    for index, (rule, place) in enumerate(rules):
        in_file |= {("rules", index, *key): (*place, *key) for key in rule.sources}
    return {place: source.concealed[at] for place, at in in_file.items() if at in source.concealed}


def _top_level(raw: Any, source: Source) -> JsonObject:
    """Return the top level with every section present and of the right shape."""
    if not isinstance(raw, dict | None):
        source.fault((), "The config must be a mapping, with keys such as `people` and `rules`.")
        source.raise_faults()
    data = dict(raw or {})
    for key in data:
        if key not in KEYS:
            source.fault((key,), unknown_key(key, KEYS))
    for key in _MAPPINGS:
        if not isinstance(data.get(key), dict | None):
            source.fault((key,), MAPPING)
        data[key] = data[key] if isinstance(data.get(key), dict) else {}
    if not isinstance(data.get("rules"), list | None):
        source.fault(("rules",), "It must be a list: start each rule with a dash.")
    data["rules"] = data["rules"] if isinstance(data.get("rules"), list) else []
    return data


def _public(written: Any, source: Source) -> dict[str, tuple[str, ...]]:
    by_tool = written if isinstance(written, dict) else {"*": written}
    found = validate(Public, {"public": by_tool}, (), source)
    return found.public if found else {}


def _retention(data: JsonObject, source: Source) -> float | None:
    try:
        return parse_retention(data["retention"] or "") if "retention" in data else None
    except ValueError as error:
        source.fault(("retention",), f"{error}.")
        return None


def _task_queues(data: JsonObject, source: Source) -> dict[str, str]:
    found = {}
    for name, entry in data["agents"].items():
        if not isinstance(name, str) or not re.fullmatch(AGENT_NAME, name):
            source.fault(("agents", name), "It must be one agent's exact name.")
        if options := validate(AgentOptions, entry or {}, ("agents", name), source):
            found[name] = options.task_queue
    return found


def _principals(data: JsonObject, section: str, source: Source) -> dict[str, Principal]:
    model, role = (Person, "person") if section == "people" else (Service, "service")
    found = {}
    for name, entry in data[section].items():
        if written := validate(model, {} if entry is None else entry, (section, name), source):
            found[name] = Principal.model_validate({"name": name, "role": role, **dict(written)})
    return found


def _channels(data: JsonObject, hitl: Hitl | None, source: Source) -> "dict[str, Channel]":
    built = {n: build(_CHANNELS, e, ("channels", n), source) for n, e in data["channels"].items()}
    if hitl and hitl.approval_mode == "webhook":
        if "hitl" in built:
            source.fault(("channels", "hitl"), "`filters.hitl` takes this name. Choose another.")
        entry = {"type": "webhook", "url": hitl.webhook_url, "can_decide": True}
        if hitl.webhook_secret is not None:
            entry["secret"] = hitl.webhook_secret.get_secret_value()
        keys = {"url": "webhook_url", "secret": "webhook_secret"}
        built["hitl"] = build(_CHANNELS, entry, _HITL, source, keys=keys)
        data["channels"]["hitl"] = entry
    return {name: channel for name, channel in built.items() if channel is not None}


def _deciders(data: JsonObject, source: Source, context: JsonObject) -> "dict[str, Decider]":
    implied = {name: {"type": name} for name in sorted(references.check_deciders(data, source))}
    entries = data["deciders"] | implied
    make = partial(build, _DECIDERS, source=source, context=context)
    built = {name: make(entry, ("deciders", name)) for name, entry in entries.items()}
    return {name: decider for name, decider in built.items() if decider is not None}


def _rules(data: JsonObject, hitl: Hitl | None, source: Source) -> list[tuple[Rule, Place]]:
    entries = [(entry, _HITL) for entry in _short_form(hitl)] if hitl else []
    entries += [(entry, ("rules", index)) for index, entry in enumerate(data["rules"])]
    rules, named = [], []
    for entry, place in entries:
        if rule := validate(Rule, entry, place, source):
            rules.append((rule, place))
            named.append((rule.label, place))
        elif isinstance(entry, dict) and isinstance(entry.get("name"), str):
            named.append((entry["name"], place))
    references.check_rule_names(named, source)
    return rules


def _short_form(hitl: Hitl) -> list[JsonObject]:
    """Expand `filters.hitl` into the rules that it stands for."""
    ask: JsonObject = {"name": "hitl", "server": "*", "effect": "ask"}
    ask["tool"] = hitl.destructive_tools
    if hitl.timeout_seconds:
        ask["timeout"] = hitl.timeout_seconds
    if hitl.approval_mode == "webhook":
        ask["notify"] = "hitl"
    rest = {"name": "hitl-rest", "server": "*", "effect": "allow"}
    return [ask, rest] if hitl.destructive_tools else [rest]
