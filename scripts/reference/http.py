"""docs/reference/http.md: every route and schema, from the OpenAPI document."""

import inspect
import json
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute

from sayso.api.callbacks import slack_http
from sayso.api.problems import MEANINGS, MEDIA_TYPE
from sayso.api.replies import Page
from sayso.core.base import JsonObject
from sayso.core.ids import ID_PATTERN
from sayso.server import create_app
from scripts.reference.markdown import bounds, code, document, either, link, prose, table

_PURPOSE = """\
Every route of the API, and every field of its bodies. [HTTP API](../http-api.md) explains tokens, \
paging, waiting and retries. A running API serves its OpenAPI document at `/openapi.json`.

In the types below, an *id* has up to 128 letters, digits and `_.:-`, and starts with a letter or \
a digit. A *time* is in RFC 3339. A *duration* is a number of seconds, or text such as `1h30m` or \
`3 days`, up to 365 days. The `{id}` in a path is that of the run, request or grant. A field \
that is left out of a body is null, false or empty, unless its meaning says otherwise."""
_SOURCE = "the OpenAPI document, and the docstrings of the routes and their models"
_UNLISTED = "Links, Slack and the codec server"
_WORDS = {"string": "text", "date-time": "time", "day-or-time": "day or time"}
_EXTEND_REQUEST = ("OpenedRequest", "DeciderRequest")


def page() -> str:
    groups: dict[str, list[str]] = {}
    for name, operation in operations():
        groups.setdefault(operation["tags"][0].capitalize(), []).extend(_route(name, operation))
    groups[_UNLISTED] = ["These routes are not in the OpenAPI document."]
    for name, description in unlisted_routes():
        groups[_UNLISTED] += [f"### `{name}`", prose(description)]
    groups["Errors"] = list(_errors())
    groups["Schemas"] = [block for each in schemas().items() for block in _schema(*each)]
    blocks = [" · ".join(link(title, title) for title in groups)]
    for title, group in groups.items():
        blocks += [f"## {title}", *group]
    return document("HTTP reference", _PURPOSE, _SOURCE, blocks)


def operations() -> Iterator[tuple[str, JsonObject]]:
    """List the OpenAPI document's operations, under names such as `GET /v1/runs`."""
    for path, methods in _app().openapi()["paths"].items():
        for method, operation in methods.items():
            yield f"{method.upper()} {path}", operation
    for name, methods in _app().openapi()["webhooks"].items():
        yield f"Outgoing {name}", methods["post"]


def unlisted_routes() -> Iterator[tuple[str, str]]:
    """List the routes that the document leaves out, with their docstrings, but not the inbox's."""
    for route in _routes():
        if not route.include_in_schema and route.endpoint.__module__.startswith("sayso.api."):
            yield f"{min(route.methods or ())} {route.path}", inspect.getdoc(route.endpoint) or ""


def schemas() -> dict[str, JsonObject]:
    """Return the schemas by name, with every page of a list as the one schema `Page`."""
    found = {}
    for name, schema in _app().openapi()["components"]["schemas"].items():
        if name.startswith("Page_"):
            name, schema = "Page", deepcopy(schema)
            schema["description"] = Page.__doc__
            schema["properties"]["items"]["items"] = {}
        found[name] = schema
    return found


@cache
def _app() -> FastAPI:
    no_runtime: Any = None  # Only a route that is being served needs a runtime.
    return create_app(no_runtime)


def _routes() -> list[APIRoute]:
    # The server adds Slack's route only once the config has a channel.
    routes = [*_app().routes, *slack_http.router.routes]
    return [route for route in routes if isinstance(route, APIRoute)]


def _route(name: str, operation: JsonObject) -> Iterator[str]:
    yield f"### `{name}`"
    yield prose(operation.get("description", ""))
    yield f"Operation id: {code(operation['operationId'])}."
    rows = (
        [
            code(each["name"]) + (" (header)" if each["in"] == "header" else ""),
            _type(each["schema"]),
            _default(each["schema"], each["required"]),
            prose(each.get("description", "")),
        ]
        for each in operation.get("parameters", ())
        if each["in"] != "path"
    )
    yield table(["Parameter", "Type", "Default", "Meaning"], rows)
    if "requestBody" in operation:
        yield f"Body: {_content(operation['requestBody'])}."
    replies = [
        f"- **{status}** {_about(reply)}"
        for status, reply in sorted(operation["responses"].items())
        if status < "400" or MEDIA_TYPE not in reply.get("content", ())
    ]
    yield "\n".join(replies)


def _about(reply: JsonObject) -> str:
    is_fastapis_default = reply["description"] == "Successful Response"
    words = "" if is_fastapis_default else prose(reply["description"])
    return f"{_content(reply)}. {words}".rstrip() if "content" in reply else words


def _content(message: JsonObject) -> str:
    """Say what a body holds: its type if that is JSON, and otherwise its media type."""
    return either(
        _type(media["schema"]) if kind == "application/json" else code(kind)
        for kind, media in message["content"].items()
    )


def _errors() -> Iterator[str]:
    yield "Any route under `/v1` may answer with one of these statuses."
    yield table(["Status", "Meaning"], ([str(s), prose(text)] for s, text in MEANINGS.items()))
    yield f"The body is a {link(code('Problem'), 'Problem')}."


def _schema(name: str, schema: JsonObject) -> Iterator[str]:
    yield f"### `{name}`"
    yield prose(schema.get("description", ""))
    fields = schema["properties"]
    if name in _EXTEND_REQUEST:
        inherited = schemas()["Request"]["properties"]
        fields = {key: field for key, field in fields.items() if key not in inherited}
    is_sent = schema.get("additionalProperties") is False  # Only a caller's body forbids others.
    required = schema.get("required", ())
    inner = fields["data"]["properties"] if name == "Event" else {}
    fields = fields | {f"data.{key}": field for key, field in inner.items()}
    rows = (
        [
            code(key),
            _type(field, with_null=not is_sent),
            "yes" * (key in required) if is_sent else "sometimes" * (key not in required),
            prose(field["description"]),
        ]
        for key, field in fields.items()
        # tests/surface takes every name in the reference for a promise.
        if not field.get("deprecated")
    )
    yield table(["Field", "Type", "Required" if is_sent else "Present", "Meaning"], rows)


def _default(schema: JsonObject, is_required: bool) -> str:
    if is_required:
        return "required"
    default = schema.get("default")
    return "" if default in (None, []) else code(json.dumps(default).strip('"'))


def _type(schema: JsonObject, *, with_null: bool = False) -> str:
    """Write a schema's type and limits in a few words, with a link to each named schema."""
    return either(word for word in _alternatives(schema) if with_null or word != "null")


def _alternatives(schema: JsonObject) -> list[str]:
    if reference := schema.get("$ref"):
        names = reference.rpartition("/")[2].strip("_").split("_")  # As in `Page_Run_`.
        return [" of ".join(link(code(name), name) for name in names)]
    if "anyOf" in schema:
        return [word for option in schema["anyOf"] for word in _alternatives(option)]
    if "enum" in schema or "const" in schema:
        return list(map(code, schema.get("enum") or [schema["const"]]))
    kind = schema.get("format") or schema.get("type", "any JSON")
    if kind == ["number", "string"]:
        return ["duration"]
    if kind == "array":
        word = f"list (up to {schema['maxItems']})" if "maxItems" in schema else "list"
        return [f"{word} of {_type(schema['items'])}" if schema["items"] else word]
    limit = bounds(schema.get("minimum"), schema.get("maximum"))
    if "maxLength" in schema:
        limit = f"up to {schema['maxLength']:,} characters"
    word = "id" if schema.get("pattern") == ID_PATTERN else _WORDS.get(kind, str(kind))
    return [f"{word} ({limit})" if limit else word]
