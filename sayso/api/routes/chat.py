"""The routes for chat front ends. A backend relays to them, and names its customer in a header."""

import asyncio
from importlib import import_module
from typing import Annotated, Any

from fastapi import Path, Query, Request, Response

from sayso.api.auth import authenticate
from sayso.api.chat.bodies import AgUiRun, AiSdkChat, AiSdkHistory
from sayso.api.event_streams import described, event_stream
from sayso.api.routes.conversations import ContextHeader, context_in
from sayso.api.routing import CallerOrEndUser, Cursor, Wait, v1_router
from sayso.core.ids import CHAT_ID_PATTERN
from sayso.core.people.principals import Principal
from sayso.core.runs.chat import reply_id
from sayso.services.chats import Chat

router = v1_router("chat")

_LOADED: dict[str, Any] = {}
_AI_SDK_HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}
Agent = Annotated[str, Path(description="The agent's name.")]
ChatId = Annotated[str, Path(pattern=CHAT_ID_PATTERN, description="The chat's id.")]
Version = Annotated[
    int,
    Query(
        ge=6,
        description="The major version of the package `ai`. From 7 on, the words of a turn that is "
        "retried are taken back. In 6 they stay, and a part `data-void` follows them.",
    ),
]


@router.post(
    "/chat/ai-sdk/{agent}", response_class=Response, responses=described(**_AI_SDK_HEADERS)
)
async def send_chat(
    request: Request,
    caller: CallerOrEndUser,
    agent: Agent,
    body: AiSdkChat,
    context: ContextHeader = None,
    version: Version = 6,
) -> Response:
    """Take a message or approvals from the Vercel AI SDK's `useChat`, and stream the reply.

    It needs `Sayso-End-User`. The stream ends once the run has ended, or only waits for people.
    """
    protocol, chat = await _protocol("ai_sdk"), _chat(request, caller, agent, body.id)
    start, message_id = await protocol.take(chat, body, context_in(context))
    return event_stream(protocol.stream(chat, start, message_id, version), **_AI_SDK_HEADERS)


@router.get("/chat/ai-sdk/{agent}/{chat}", response_model=AiSdkHistory)
async def read_chat(
    request: Request,
    caller: CallerOrEndUser,
    agent: Agent,
    chat: ChatId,
    after: Annotated[
        int, Query(ge=0, description="For `wait`: the last message's `metadata.sayso.after`.")
    ] = 0,
    wait: Wait = 0,
    limit: Annotated[int, Query(ge=1, le=100, description="The most runs to cover.")] = 50,
    cursor: Cursor = None,
) -> Response:
    """Read a chat as `useChat`'s `messages`. A chat that has not begun has none.

    With `wait`, the reply comes once the chat has changed since `after`, or the time is up.
    """
    protocol, its = await _protocol("ai_sdk"), _chat(request, caller, agent, chat)
    if wait:
        await its.wait(after, wait)
    if (run := await its.last_run()) is None:
        return AiSdkHistory.of({"messages": []})
    history = await its.history(await its.earlier_run(run, cursor) if cursor else run, limit)
    return AiSdkHistory.of({"messages": protocol.messages(history), "next_cursor": history.earlier})


@router.get(
    "/chat/ai-sdk/{agent}/{chat}/stream",
    response_class=Response,
    responses=described(**_AI_SDK_HEADERS) | {204: {"description": "No run is open."}},
)
async def resume_chat(
    request: Request, caller: CallerOrEndUser, agent: Agent, chat: ChatId, version: Version = 6
) -> Response:
    """Stream the reply to a chat's last message again from its start, for `resumeStream`."""
    protocol, its = await _protocol("ai_sdk"), _chat(request, caller, agent, chat)
    if (run := await its.last_run()) is None or run.ended:
        return Response(status_code=204)
    start = await its.last_reply(run)
    messages = protocol.stream(its, start, reply_id(str(start.message_id)), version)
    return event_stream(messages, **_AI_SDK_HEADERS)


@router.post("/chat/ag-ui/{agent}", response_class=Response, responses=described())
async def run_thread(
    request: Request,
    caller: CallerOrEndUser,
    agent: Agent,
    body: AgUiRun,
    context: ContextHeader = None,
) -> Response:
    """Take a message or answers to interrupts from an AG-UI client, and stream the reply.

    It needs `Sayso-End-User`. A run with nothing new gets a snapshot of the thread, and then any
    reply that is being written. The stream ends once the run has ended, or only waits for people.
    """
    protocol, chat = await _protocol("ag_ui"), _chat(request, caller, agent, body.thread_id)
    start = await protocol.take(chat, body, context_in(context))
    return event_stream(protocol.stream(chat, start, body))


def _chat(request: Request, caller: Principal, agent: str, id: str) -> Chat:
    return Chat(request.app.state.runtime, caller, lambda: authenticate(request), agent, id)


async def _protocol(name: str) -> Any:
    """Import a protocol off the event loop, since the first import takes most of a second."""
    module = f"sayso.api.chat.{name}"
    if name not in _LOADED:
        _LOADED[name] = await asyncio.to_thread(import_module, module)
    return _LOADED[name]
