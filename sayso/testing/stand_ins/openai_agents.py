"""A Pydantic AI model as a model of the OpenAI Agents SDK."""

import uuid
from typing import Any

import agents
from agents.models.chatcmpl_converter import Converter
from openai.types.chat import ChatCompletionMessage
from pydantic_ai.models import Model

from sayso.agents.adopted.frameworks.openai_agents_models import speaking
from sayso.core.wording.text import as_text
from sayso.testing.stand_ins.chat import ask


class stand_in(agents.Model):
    def __init__(self, model: Model) -> None:
        self._model = model

    async def get_response(  # type: ignore[override]
        self, system_instructions: str | None, input: Any, **request: Any
    ) -> agents.ModelResponse:
        chat = [{"role": "system", "content": system_instructions or ""}]
        offered = (
            *map(Converter.tool_to_openai, request["tools"]),
            *map(Converter.convert_handoff_tool, request["handoffs"]),
        )
        reply = await ask(
            self._model,
            [*chat, *Converter.items_to_messages(input)],
            [tool["function"] for tool in offered],
            speaking.get(),
            answers_in_json=request["output_schema"] is not None,
        )
        calls = [
            {
                "id": f"call_{uuid.uuid4().hex}",  # A script would repeat its ids.
                "type": "function",
                "function": {"name": call.tool_name, "arguments": as_text(call.args or {})},
            }
            for call in reply.tool_calls
        ]
        message = ChatCompletionMessage.model_validate(
            {"role": "assistant", "content": reply.text, "tool_calls": calls}
        )
        used = reply.usage
        usage = agents.Usage(1, input_tokens=used.input_tokens, output_tokens=used.output_tokens)
        return agents.ModelResponse(Converter.message_to_output_items(message), usage, None)

    def stream_response(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("A test's model gives the SDK no events. Leave out `on_stream`.")
