"""The routes that send messages to conversations, and read them."""

from typing import Annotated

from fastapi import Header, Path, Response

from sayso.api.replies import Message, Page
from sayso.api.routing import CallerOrEndUser, Cursor, Limit, v1_router
from sayso.core.base import JsonObject
from sayso.core.errors import Forbidden
from sayso.core.ids import CHAT_ID_PATTERN
from sayso.core.json.strict import parse_object
from sayso.core.runs.transcript import ConversationMessage
from sayso.runtime.http.depends import RuntimeDep
from sayso.services import conversation_messages as conversations

router = v1_router("conversations")

CONTEXT_HEADER = "Sayso-Context"
ConversationId = Annotated[
    str,
    Path(
        pattern=CHAT_ID_PATTERN,
        description="An id of the caller's own choice, or that of any run in the conversation.",
    ),
]
ContextHeader = Annotated[
    str | None,
    Header(
        alias=CONTEXT_HEADER,
        description="The conversation's context as JSON, for a backend that relays a body.",
    ),
]


@router.post(
    "/conversations/{id}/messages",
    status_code=201,
    response_model=Message,
    responses={200: {"model": Message, "description": "The same `id` and text were sent before."}},
)
async def send_message(
    runtime: RuntimeDep,
    caller: CallerOrEndUser,
    id: ConversationId,
    body: ConversationMessage,
    context: ContextHeader = None,
) -> Response:
    """Send a message, which starts the conversation's next run or steers the open one.

    The agent answers it even while a request waits. It approves nothing, but an end user's message
    answers a question that was put to them. Follow the reply's `run_id` with `/stream`.

    With `Sayso-End-User`, the body may be a browser's, so its `context` is refused. A 409 has the
    code `cancelling`, `full` (100 messages are unread), `id_taken` or `used` (a file).
    """
    if body.context and caller.end_user:
        raise Forbidden(f"context: an end user may not set it. Use the header {CONTEXT_HEADER}.")
    body = body.but(context=context_in(context) or body.context)
    message, created = await conversations.send(runtime, caller, id, body)
    return Message.of(message, 201 if created else 200)


@router.get("/conversations/{id}/messages", response_model=Page[Message])
async def read_conversation(
    runtime: RuntimeDep,
    caller: CallerOrEndUser,
    id: ConversationId,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """Read a conversation, masked and newest first. Its starter or an admin may.

    An end user gets their own messages, the agent's words, and the calls that they were asked
    about. They get no tool's result.
    """
    return Page[Message].of(await conversations.read(runtime, caller, id, limit, cursor))


def context_in(header: str | None) -> JsonObject | None:
    # HTTP libraries read a header as Latin-1, whatever its sender meant.
    return parse_object(header.encode("latin-1"), CONTEXT_HEADER) if header else None
