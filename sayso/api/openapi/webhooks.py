"""What Sayso POSTs to your services: a webhook channel's notices, and a decider's question."""

from collections.abc import Collection
from typing import get_args

from sayso.channels.webhook import OF_A_REQUEST, OF_A_RUN
from sayso.core.base import JsonObject
from sayso.core.requests.state import Kind

_NEWS = ("requested", "reminded", "escalated", "delegated", "settled")
_DELIVERED = {
    "2XX": {"description": "The notice is delivered. The reply's body is ignored."},
    "410": {"description": "Sayso gives up on this notice."},
    "default": {"description": "Sayso tries again, after `Retry-After` if the reply has one."},
}


def _text(description: str, **keywords: object) -> JsonObject:
    return {"type": "string", "description": description, **keywords}


def _body(description: str, always: JsonObject, **sometimes: JsonObject) -> JsonObject:
    return {
        "type": "object",
        "description": description,
        "properties": always | sometimes,
        "required": [*always],
    }


def _only(fields: JsonObject, names: Collection[str]) -> JsonObject:
    return {name: field for name, field in fields.items() if name in names}


def schemas(replies: dict[str, JsonObject]) -> dict[str, JsonObject]:
    """Describe the webhooks' bodies, which take most of their fields from the API's replies."""
    request, run = (replies[name]["properties"] for name in ("Request", "Run"))
    names = {
        "request_id": request["id"],
        "agent_id": request["agent"],
        "tool_name": request["tool"],
    }
    events = [f"hitl.{kind}.{news}" for kind in get_args(Kind) for news in _NEWS]
    event = "What happened. `requested` comes again after an edit or a reopening."
    return {
        "RequestNotice": _body(
            "News of a request, with the request as it is when the notice is sent.",
            {
                "event": _text(event, enum=[*events, "hitl.test"]),
                **names,
                "timeout_seconds": {
                    "type": "number",
                    "description": "The seconds from the request's opening to `expires_at`.",
                },
                **_only(request, OF_A_REQUEST),
                "url": _text("The request's page in the inbox."),
            },
            to=_text("With `delegated`: the person who may now vote."),
            callback_url=_text(
                "With `can_decide`, while the request is pending: where to POST a `Callback`."
            ),
        ),
        "RunNotice": _body(
            "News that a run has ended.",
            {
                "event": _text("What happened.", enum=["run.ended"]),
                "run_id": run["id"],
                "agent_id": run["agent"],
                **_only(run, OF_A_RUN),
                "url": _text("The run's page in the inbox."),
            },
        ),
        "DeciderRequest": _body("A `Request`, with three fields repeated.", request | names),
        "DeciderReply": _body(
            "A webhook decider's verdict, in up to 64 KiB. Other fields are ignored.",
            {"approved": {"type": "boolean", "description": "Whether the call may run."}},
            reason={"anyOf": [{"type": "string"}, {"type": "null"}], "description": "Why."},
        ),
    }


def operations() -> JsonObject:
    """Return the document's `webhooks`."""
    verdict = {
        "2XX": {"description": "The verdict.", "content": _json("DeciderReply")},
        "default": {"description": "Rejects the request, even with a `fallback`."},
    }
    return {
        **_post(
            "request_notice",
            "A webhook channel is told of a request. Notices may repeat, and come out of order.",
            "RequestNotice",
            _DELIVERED,
        ),
        **_post(
            "run_notice",
            "A webhook channel under `runs.notify` is told that a run has ended.",
            "RunNotice",
            _DELIVERED,
        ),
        **_post(
            "decider",
            "A webhook decider is asked about a call, and must answer within its `timeout`.",
            "DeciderRequest",
            verdict,
            always_has_id=False,
        ),
    }


def _post(
    name: str, description: str, body: str, replies: JsonObject, *, always_has_id: bool = True
) -> JsonObject:
    headers = [
        ("webhook-id", always_has_id, "The same on every try of one message."),
        ("webhook-timestamp", always_has_id, "When this try was sent, in seconds since 1970."),
        ("webhook-signature", False, "With a `secret`: the signature, by Standard Webhooks."),
    ]
    operation = {
        "operationId": name,
        "tags": ["webhooks"],
        "description": description,
        "parameters": [
            {"name": header, "in": "header", "required": required, "description": meaning}
            | {"schema": {"type": "string"}}
            for header, required, meaning in headers
        ],
        "requestBody": {"required": True, "content": _json(body)},
        "responses": replies,
    }
    return {name: {"post": operation}}


def _json(schema: str) -> JsonObject:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
