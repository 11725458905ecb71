"""docs/reference/config.md: every key of `sayso.yaml`, and every environment variable."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from sayso.api.openapi import docstrings
from sayso.channels.mail_oauth import OAuth
from sayso.channels.registry import TYPES as CHANNELS
from sayso.config.sections import AgentOptions, Filters, Hitl, OidcOptions, Person, Runs, Service
from sayso.core.wording.durations import format_duration, parse_duration
from sayso.deciders.registry import TYPES as DECIDERS
from sayso.policy.rules import Asking, BudgetTerms, Default, Document, Questions, Rule, Step
from sayso.runtime.settings import Settings
from scripts.reference import cli, variables
from scripts.reference.markdown import bounds, code, document, either, link, prose, table

_PURPOSE = """\
Every key of `sayso.yaml`, and every [environment variable](#environment-variables). \
[Configuration](../configuration.md) explains how the file is found and reloaded.

In the types below, a *duration* is a number of seconds, or text such as `90s`, `1h30m`, `3 days` \
or `2w`, up to 365 days. *Names* are a list such as `[a, b]`, or one name alone. A *secret* is \
text that is best given as `${VARIABLE}`. A key that is left blank is a mistake."""
_SOURCE = "the docstrings of the config's models, and the tables in `scripts/reference`"


class Key(NamedTuple):
    """One row of a table of keys, in Markdown."""

    name: str
    type: str
    default: str
    meaning: str


@dataclass(frozen=True)
class _Section:
    heading: str
    model: type[BaseModel]
    level: int = 3
    without: Collection[str] = ()
    """Fields that another section lists, or that the model refuses."""


_ASKING = "Keys of an ask rule"
_ASK_KEYS = Asking.model_fields.keys() - {"effect"}


def _channel(name: str) -> Iterator[_Section]:
    model = resolve_name(CHANNELS[name])
    yield _Section(f"`{name}` channel", model, 3, () if model.votes_as_itself else ["can_decide"])
    if "oauth" in model.model_fields:
        yield _Section("`oauth`", OAuth, 4)


_CHAPTERS = {
    "People and services": [
        _Section("`people`", Person),
        _Section("`services`", Service),
        _Section("`oidc`", OidcOptions),
        _Section("`agents`", AgentOptions),
    ],
    "Policy": [
        _Section("`rules`", Rule, without=_ASK_KEYS),
        _Section(_ASKING, Asking, without=["effect"]),
        _Section("`escalate`", Step, 4),
        _Section("`budget`", BudgetTerms),
        _Section("`default`", Default, without=_ASK_KEYS),
        _Section("`questions`", Questions),
        _Section("`filters`", Filters),
        _Section("`hitl`", Hitl, 4),
    ],
    "Channels": [
        *(section for name in CHANNELS for section in _channel(name)),
        _Section("`runs`", Runs),
    ],
    "Deciders": [_Section(f"`{n}` decider", resolve_name(path)) for n, path in DECIDERS.items()],
}
SECTIONS = [section for sections in _CHAPTERS.values() for section in sections]

# The loader reads these top-level keys one by one, so no model has them as fields.
_LOADERS_KEYS = [
    Key(
        "people",
        "[entries](#people) by name",
        "one admin, `dev`",
        "Who may decide. People, groups, services and channels share one set of names, in which "
        "`*` and `policy` are reserved.",
    ),
    Key("services", "[entries](#services) by name", "", "Programs that use Sayso with a token."),
    Key("agents", "[entries](#agents) by name", "", "Agents that have workers of their own."),
    Key("oidc", "[mapping](#oidc)", "", "Single sign-on to the inbox."),
    Key(
        "channels",
        "[entries](#channels) by name",
        "",
        f"Ways to tell people of a request. Each has a `type`: {either(map(code, CHANNELS))}.",
    ),
    Key(
        "deciders",
        "[entries](#deciders) by name",
        "",
        "Programs that look at a request before people are asked. Each has a `type`: "
        f"{either(map(code, DECIDERS))}.",
    ),
    Key("runs", "[mapping](#runs)", "", "Who is told when a run ends."),
    Key("filters", "[mapping](#filters)", "", "A short form of the rules for the MCP gateway."),
    Key(
        "public",
        "names, or names by tool",
        "",
        "Arguments to leave unmasked though their names look like those of credentials: "
        '`[game_token]` for every tool, or `{"play_*": [game_token]}` for tools by name or glob. '
        "Give workers and APIs the same value.",
    ),
    Key(
        "retention",
        "duration with a unit, up to `100y`",
        "for ever",
        "How long after its end a run or an external request is [erased](../erasure.md), as in "
        "`90d` or `7y`.",
    ),
    Key(
        "trust_temporal_signals",
        "boolean",
        "`false`",
        "Whether a [signal sent by hand](../operations.md) may approve, reply, reassign or send a "
        "message. With `true`, whoever can reach Temporal can do those in anyone's name. Under "
        "`sayso dev`, `sayso demo` and `sayso.testing` the default is `true`.",
    ),
]
# A validator gives these fields another type than the annotation shows.
_TYPES: dict[tuple[type, str], str] = {(BudgetTerms, "per"): "duration or `run`"}
_WORDS: dict[object, str] = {
    str: "text",
    Any: "text",
    SecretStr: "secret",
    Path: "path",
    bool: "boolean",
    int: "integer",
    float: "number",
}


def page() -> str:
    titles = ["Top-level keys", *_CHAPTERS, "Environment variables"]
    blocks = [" · ".join(link(title, title) for title in titles)]
    blocks += ["## Top-level keys", _table(top_level_keys())]
    for title, sections in _CHAPTERS.items():
        blocks.append(f"## {title}")
        for section in sections:
            blocks.append(f"{'#' * section.level} {section.heading}")
            blocks.append(prose(docstrings.of_class(section.model)))
            blocks.append(_table(keys_of(section.model, section.without)))
    blocks += ["## Environment variables", *_variables()]
    return document("Config reference", _PURPOSE, _SOURCE, blocks)


def top_level_keys() -> list[Key]:
    return [*keys_of(Document), *_LOADERS_KEYS]


def keys_of(model: type[BaseModel], without: Collection[str] = ()) -> list[Key]:
    """Describe a model's keys: the required ones first, and its own before those of its bases."""
    own = vars(model).get("__annotations__", {})
    fields = sorted(
        model.model_fields.items(), key=lambda item: (not item[1].is_required(), item[0] not in own)
    )
    keys = []
    for name, field in fields:
        if name not in without:
            kind = _TYPES.get((model, name)) or _type(field.annotation, field.metadata)
            meaning = prose(docstrings.of_field(model, name))
            keys.append(Key(field.alias or name, kind, _default(field, kind), meaning))
    return keys


def _table(keys: Sequence[Key]) -> str:
    return table(["Key", "Type", "Default", "Meaning"], ([code(k.name), *k[1:]] for k in keys))


def _type(annotation: Any, metadata: Sequence[Any] = ()) -> str:
    """Write a type as a user of YAML would think of it. `metadata` is that of an `Annotated`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type(arguments[0], [*arguments[1:], *metadata])
    if origin in (Union, UnionType):
        return either(_type(each, metadata) for each in arguments if each is not NoneType)
    if origin is Literal:
        return either(map(code, arguments))
    if origin is tuple:
        item = _type(arguments[0])
        return "names" if item == "text" else f"list of {item.replace('mapping', 'mappings')}"
    if origin is dict:
        return f"mapping to {_type(arguments[1])}"
    if annotation not in _WORDS:
        return link("mapping", next(s.heading for s in SECTIONS if s.model is annotation))
    if any(getattr(each, "func", None) is parse_duration for each in metadata):
        return "duration"
    least = next((each.ge for each in metadata if hasattr(each, "ge")), None)
    most = next((each.le for each in metadata if hasattr(each, "le")), None)
    limit = bounds(least, most)
    return _WORDS[annotation] + (f" ({limit})" if limit else "")


def _default(field: FieldInfo, kind: str) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, Default):
        return code(default.effect)
    if default in (None, "", (), {}) or isinstance(default, BaseModel):
        return ""
    if kind == "duration":
        return code(format_duration(default))
    return code(default if isinstance(default, str | Path) else json.dumps(default))


def _variables() -> Iterator[str]:
    head = ["Variable", "Default", "Meaning"]
    yield "### Settings of the servers"
    yield "Workers, APIs and the commands that work on the ledger read these. Empty means unset."
    rows = ([code(f"SAYSO_{k.name.upper()}"), k.default, k.meaning] for k in keys_of(Settings))
    yield table(head, rows)
    yield "### Other variables of Sayso's"
    yield table(head, variables.OURS)
    yield "### Variables that stand for an option"
    yield table(["Variable", "Option"], _for_options())
    yield "### Other programs' variables that Sayso reads"
    yield table(head, variables.OTHERS)


def _for_options() -> Iterator[list[str]]:
    uses: dict[tuple[str, str], list[str]] = {}
    for words, command in cli.commands():
        for option in command.params:
            if option.envvar:
                found = uses.setdefault((option.envvar, option.opts[0]), [])
                found.append(link(code(words), words, "cli.md"))
    for (variable, flag), commands in uses.items():
        yield [code(variable), f"{code(flag)} of {either(commands)}"]
