"""A Pydantic AI model in place of LangChain's chat models, which nodes hold in their own code."""

import asyncio
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic_ai.models import Model

from sayso.agents.adopted.frameworks.langchain_models import relay_for
from sayso.agents.adopted.session import Session, hook
from sayso.agents.outputs import ANSWER_TOOL
from sayso.testing.stand_ins.chat import ask


def stand_in(model: Model) -> Model:
    return model


async def _generate(session: Session, messages: Any, request: dict[str, Any]) -> ChatResult:
    tools = [convert_to_openai_function(t.get("function", t)) for t in request.get("tools") or ()]
    in_json = bool(request.keys() & {"response_format", "output_config"})
    chat, relay = convert_to_openai_messages(messages), relay_for(session, request)
    reply = await ask(session.agent.stand_in, chat, tools, relay, answers_in_json=in_json)
    # `create_agent` otherwise offers a tool for the typed answer, after all the others.
    renamed = {ANSWER_TOOL: tools[-1]["name"]} if tools else {}
    calls = [
        {
            "name": renamed.get(c.tool_name, c.tool_name),
            "args": c.args_as_dict(),
            "id": c.tool_call_id,
        }
        for c in reply.tool_calls
    ]
    used = reply.usage
    tokens = {n: getattr(used, n) for n in ("input_tokens", "output_tokens", "total_tokens")}
    message = AIMessage(reply.text or "", tool_calls=calls, usage_metadata=tokens)
    return ChatResult(generations=[ChatGeneration(message=message)])


@hook(BaseChatModel, "_agenerate_with_cache")
async def _async(session: Session, original: Any, own: Any, messages: Any, **request: Any) -> Any:
    if session.agent.stand_in:
        return await _generate(session, messages, request)
    return await original(own, messages, **request)


@hook(BaseChatModel, "_generate_with_cache")
def _sync(session: Session, original: Any, own: Any, messages: Any, **request: Any) -> Any:
    if session.agent.stand_in:
        return asyncio.run(_generate(session, messages, request))
    return original(own, messages, **request)


@hook(BaseChatModel, "_should_stream")
def _should_stream(session: Session, original: Any, *args: Any, **request: Any) -> Any:
    return not session.agent.stand_in and original(*args, **request)
