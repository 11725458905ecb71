"""What the routes that send server-sent events share."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi import Response
from fastapi.sse import EventSourceResponse
from pydantic import BaseModel

from sayso.api.problems import with_headers

HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


def event_stream(messages: AsyncIterator[bytes], **headers: str) -> Response:
    """Make the response. FastAPI's own SSE routes give each stream tasks and a timer, at a cost."""
    return EventSourceResponse(messages, headers=HEADERS | headers)


def described(*data: type[BaseModel], **headers: str) -> dict[int | str, dict[str, Any]]:
    """Describe a stream, for a route's `responses`. Each event's `data` is one of these models."""
    refs = [{"$ref": f"#/components/schemas/{model.__name__}"} for model in data]
    field: dict[str, Any] = {"type": "string", "contentMediaType": "application/json"}
    if refs:
        field["contentSchema"] = {"anyOf": refs} if refs[1:] else refs[0]
    text = {"type": "string"}
    fields = {"id": text, "event": text, "retry": {"type": "integer"}, "data": field}
    # OpenAPI 3.2 describes a stream's messages with `itemSchema`. In 3.1 that must be an extension.
    stream = {"schema": text, "x-oai-itemSchema": {"type": "object", "properties": fields}}
    return {200: {"content": {"text/event-stream": stream}} | with_headers(HEADERS | headers)}
