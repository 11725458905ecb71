"""Building the OpenAPI document, for people to read and for tools to generate clients from."""

import json
from collections.abc import Iterator

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import BaseModel, TypeAdapter

from sayso.api.callbacks.webhook import Callback
from sayso.api.openapi import bodies, docstrings, webhooks
from sayso.api.problems import Problem, ProblemField
from sayso.api.replies import EventData, ReplyBody
from sayso.api.routes.streams import EVENTS
from sayso.core.base import JsonObject

_ABOUT = (
    "Approvals for AI agents' tool calls. A field that is left out of a body is null, false or "
    "empty, unless its description says otherwise. Later releases may add fields to replies, and "
    "values to their enums."
)
_UNSEEN: tuple[type, ...] = (Callback, EventData, Problem, ProblemField, *EVENTS.values())
"""The types that no route's signature mentions."""


def document_of(app: FastAPI) -> JsonObject:
    document = get_openapi(
        title=app.title, version=app.version, description=_ABOUT, routes=app.routes
    )
    schemas = document["components"]["schemas"]
    for kind in _UNSEEN:
        schema = TypeAdapter(kind).json_schema(ref_template="#/components/schemas/{model}")
        schemas[kind.__name__] = {key: value for key, value in schema.items() if key != "$defs"}
    kinds = {kind.__name__: kind for kind in [*_UNSEEN, *_models(app)]}
    for name, schema in schemas.items():
        _complete(schema, kinds[name.partition("_")[0]])  # A page is named as in `Page_Run_`.
    bodies.add_rules(schemas)
    # `GrantTerms` is also a request's body, where its fields are optional.
    grant = schemas["Decision"]["properties"]["grant"]["anyOf"][0]
    grant["required"] = [*schemas["GrantTerms"]["properties"]]
    schemas["Event"]["properties"]["data"]["properties"] = schemas.pop("EventData")["properties"]
    for methods in document["paths"].values():
        for operation in methods.values():
            body = operation.get("requestBody", {})
            if as_json := body.get("content", {}).get("application/json"):
                name = as_json["schema"]["$ref"].rpartition("/")[2]
                # No body counts as `{}`.
                body["required"] = not schemas[name].keys().isdisjoint({"required", "allOf"})
    document["components"]["schemas"] = dict(sorted((schemas | webhooks.schemas(schemas)).items()))
    return document | {"webhooks": webhooks.operations()}


def _models(app: FastAPI) -> Iterator[type[BaseModel]]:
    """Find the models that the routes take and give, and those inside them."""

    def within(annotation: object) -> Iterator[type[BaseModel]]:
        for model in docstrings.models_in(annotation):
            yield model.__pydantic_generic_metadata__["origin"] or model
            for field in model.model_fields.values():
                yield from within(field.annotation)

    for route in app.routes:
        if isinstance(route, APIRoute) and route.include_in_schema:
            yield from within(route.response_model)
            for body in route.dependant.body_params:
                yield from within(body.field_info.annotation)


def _complete(schema: JsonObject, kind: type) -> None:
    """Describe each field, and say which are always there."""
    fields = kind.model_fields if issubclass(kind, BaseModel) else {}
    names = {field.serialization_alias or name: name for name, field in fields.items()}
    is_reply = issubclass(kind, ReplyBody)
    for key, field in schema["properties"].items():
        field.pop("title", None)
        field["description"] = docstrings.of_field(kind, names.get(key, key))
        # Generators take a field with a `default` for one that is always there, and would make
        # callers send it.
        if (default := field.pop("default", None)) and not is_reply:
            field["description"] += f"\n\nThe default is `{json.dumps(default)}`."
    if is_reply:
        schema["required"] = [key for key, name in names.items() if not fields[name].exclude_if]
