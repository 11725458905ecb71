"""What Sayso offers to programs, as one fact to a line.

`python -m tests.surface.facts > tests/surface/released/VERSION.txt` records the facts that a
release's docs and examples show. Later releases may add facts, and may lose none of those.
"""

import inspect
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import get_args

import typer
from pydantic import BaseModel
from temporalio import workflow

from sayso.channels.registry import TYPES as CHANNELS
from sayso.cli.main import COMMANDS, app
from sayso.config.sections import Filters, OidcOptions, Person, Service
from sayso.deciders.registry import TYPES as DECIDERS
from sayso.policy.rules import Document
from sayso.runtime.settings import Settings
from tests.surface import parts
from tests.surface.manual import Manual

PACKAGES = ["", ".deciders", ".temporal", ".testing"]
# The manual and the examples show these too.
DOCUMENTED = [
    *(f"sayso.agents.scripted:{name}" for name in ("Seen", "call", "scripted")),
    *(f"sayso.channels.base:{name}" for name in ("Channel", "ChannelError", "Message")),
    "sayso.channels.wording:title",
    "sayso.client:Decided",
    "sayso.deciders.base:Decider",
    "sayso.testing.plugin:sayso_harness",
]


def facts():
    return sorted({*python(), *command_line(), *http(), *temporal(), *config()})


def python():
    modules = [import_module(f"sayso{package}") for package in PACKAGES]
    exported = [f"{module.__name__}:{name}" for module in modules for name in module.__all__]
    for path in [*exported, *DOCUMENTED]:
        name, value = f"python {path.replace(':', '.')}", resolve_name(path)
        yield name
        if inspect.isclass(value):
            yield from _members(name, value)
        elif inspect.isfunction(value):
            yield from _signature(name, value)


def _members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("sayso")]
    fields = [*getattr(kind, "model_fields", ()), *getattr(kind, "__dataclass_fields__", ())]
    yield from (f"{name}.{field}" for field in fields)
    yield from (f"{name} is a {base.__name__}" for base in ours[1:] if issubclass(base, Exception))
    for member in {member for base in ours for member in vars(base)}:
        is_internal = member.startswith(("_", "model_")) or member == "but"
        if is_internal and member not in ("__init__", "__call__"):
            continue
        yield f"{name}.{member}"
        if inspect.isroutine(value := getattr(kind, member)):
            yield from _signature(f"{name}.{member}", value)


def _signature(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    yield f"{name} is {'async' if inspect.iscoroutinefunction(function) else 'not async'}"
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name} requires ({', '.join(p.name for p in named if p.default is p.empty)})"
    for position, p in enumerate(parameters):
        if p not in named:
            yield f"{name} takes any {p.kind.description} argument"
            continue
        plain = isinstance(p.default, str | float | int | tuple | None)
        place = "" if p.kind is p.KEYWORD_ONLY else f" at {position}"
        yield f"{name} takes {p.name}{f'={p.default!r}' if plain else ''}{place}"


def command_line():
    root = typer.main.get_command(app)
    context = root.context_class(root)

    def walk(name, command):
        yield f"{name} requires ({', '.join(p.name for p in command.params if p.required)})"
        for position, p in enumerate(command.params):
            choices = [c for c in get_args(p.type_descriptor.annotation) if isinstance(c, str)]
            for word in p.opts if p.param_type_name == "option" else [f"argument {position}"]:
                yield f"{name} takes {word}, by default {p.default}"
                yield from (f"{name} {word} may be {c}" for c in choices)
        for inner, subcommand in getattr(command, "commands", {}).items():
            yield from walk(f"{name} {inner}", subcommand)

    for name in (row[0] for rows in COMMANDS.values() for row in rows):
        yield from walk(f"command sayso {name}", root.get_command(context, name))


def http():
    server = parts.server()
    document = server.openapi()
    for method, path in parts.routes(server):
        yield f"http {method} {path}"
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            name = f"http {method.upper()} {path}"
            for p in operation.get("parameters", ()):
                yield from _shape(f"{name} {p['in']} {p['name']}", p["schema"], document, True)
            for content in operation.get("requestBody", {}).get("content", {}).values():
                yield from _shape(f"{name} body", content["schema"], document, True)
            for status, reply in operation["responses"].items():
                yield f"{name} answers {status}"
                for content in reply.get("content", {}).values() if status < "300" else ():
                    yield from _shape(f"{name} {status}", content.get("schema", {}), document)
    for model, schema in document["components"]["schemas"].items():
        for field, inner in schema.get("properties", {}).items():
            yield from _shape(f"http model {model}.{field}", inner, document)


def _shape(name, schema, document, is_input=False):
    """A schema's types and values. A model is named here, and is described once by itself."""
    for option in schema.get("anyOf", [schema]):
        model = option.get("$ref", "").rpartition("/")[2]
        yield f"{name} may be {model or option.get('type', 'anything')}"
        yield from (f"{name} may be {value!r}" for value in option.get("enum", ()))
        if option.get("items"):
            yield from _shape(f"{name}[]", option["items"], document)
        if model and is_input:
            required = document["components"]["schemas"][model].get("required", ())
            yield f"{name} requires ({', '.join(required)})"


def temporal():
    for kind in parts.WORKFLOWS:
        definition = workflow._Definition.must_from_class(kind)
        yield f"temporal workflow {definition.name}"
        yield from (f"temporal workflow {definition.name} signal {s}" for s in definition.signals)
    yield from (f"temporal attribute {name} is {kind}" for name, kind in parts.ATTRIBUTES.items())
    yield f"temporal task queue {Settings.model_fields['task_queue'].default}"


def config():
    sections = {"": Document, "people.*.": Person, "services.*.": Service}
    sections |= {"oidc.": OidcOptions, "filters.": Filters}
    for section, types in {"channels": CHANNELS, "deciders": DECIDERS}.items():
        sections |= {f"{section}.*({name}).": resolve_name(path) for name, path in types.items()}
    for prefix, model in sections.items():
        yield from _keys(f"config {prefix}", model)
    yield from (f"config SAYSO_{name.upper()}" for name in Settings.model_fields)


def _keys(prefix, model):
    def models_in(annotation):
        if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
            yield annotation
        for argument in get_args(annotation):
            yield from models_in(argument)

    for name, field in model.model_fields.items():
        yield f"{prefix}{field.alias or name}"
        for inner in models_in(field.annotation):
            yield from _keys(f"{prefix}{field.alias or name}.", inner)


if __name__ == "__main__":
    print("\n".join(filter(Manual(Path(__file__).parents[2]).shows, facts())))
