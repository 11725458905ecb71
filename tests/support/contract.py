"""Checks of real traffic against the OpenAPI document.

Every reply that a test gets through a `Deployment` is checked, and so is every notice that a
`Receiver` accepts. If one fails, describe the new field, status or code in `sayso/api`.
"""

import json
import re
from copy import deepcopy
from functools import cache

import jsonschema_rs

from sayso.server import create_app


@cache
def document():
    return create_app(None).openapi()


@cache
def _components():
    """The schemas, closed, so that a field that is sent and not described is a fault."""
    schemas = deepcopy(document()["components"]["schemas"])
    return {"schemas": {name: s | {"additionalProperties": False} for name, s in schemas.items()}}


@cache
def _validator(schema):
    whole = json.loads(schema) | {"components": _components()}
    return jsonschema_rs.Draft202012Validator(whole, validate_formats=True)


def faults(value, schema):
    """List what keeps a value from fitting a schema, or the component of that name."""
    schema = {"$ref": f"#/components/schemas/{schema}"} if isinstance(schema, str) else schema
    errors = _validator(json.dumps(schema)).iter_errors(value)
    return [f"{error.instance_path}: {error.message[-300:]}" for error in errors]


@cache
def _routes():
    return [
        (method.upper(), re.compile(re.sub(r"\{\w+\}", "[^/]+", path)), operation)
        for path, methods in document()["paths"].items()
        for method, operation in methods.items()
    ]


def operation_at(method, path):
    return next((o for m, route, o in _routes() if m == method and route.fullmatch(path)), None)


def check_reply(operation, status, headers, body):
    about = f"The OpenAPI document is untrue of the {status} of {operation['operationId']}"
    reply = operation["responses"].get(str(status))
    assert reply, f"{about}: there is no such status"
    if status == 204:
        return
    kind = headers["content-type"].partition(";")[0]
    assert kind in reply["content"], f"{about}: it is {kind}"
    sent = set(headers) - {"content-type", "content-length", "transfer-encoding", "connection"}
    described = {name.lower(): each for name, each in reply.get("headers", {}).items()}
    assert {name.lower() for name in sent} - {"date"} == described.keys(), f"{about}: {sent}"
    found = [f for name, each in described.items() for f in faults(headers[name], each["schema"])]
    if kind.endswith("json"):
        found += faults(json.loads(body), reply["content"][kind]["schema"])
    assert not found, f"{about}: {found}"


async def check_response(response):
    """An event hook for an HTTP client. It leaves a stream's body unread."""
    if operation := operation_at(response.request.method, response.request.url.path):
        is_json = response.headers.get("content-type", "").endswith("json")
        body = await response.aread() if is_json else None
        check_reply(operation, response.status_code, response.headers, body)


def check_delivery(webhook, received):
    """Check what a `Loopback` has received against one of the document's `webhooks`."""
    operation = document()["webhooks"][webhook]["post"]
    required = {each["name"] for each in operation["parameters"] if each["required"]}
    assert required <= received.headers.keys()
    schema = operation["requestBody"]["content"][received.headers["content-type"]]["schema"]
    found = faults(received.body, schema)
    assert not found, f"The OpenAPI document is untrue of {webhook}: {found}"
