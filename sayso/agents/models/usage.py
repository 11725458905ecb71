"""Token counts: estimating them if missing, and using them to detect silent truncation."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse
from pydantic_ai.models import ModelRequestParameters

from sayso.agents.models.adapters import COMPATIBLE, FROM_OLLAMA
from sayso.agents.models.failures import ContextFull
from sayso.agents.models.http import Exchange
from sayso.agents.models.replies import size_of, usage_of

_CHARS_PER_TOKEN = 4
# Tokenizers split text at least this finely, so counting matches gives a lower bound on tokens.
_PIECE = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,3}|[^\W\d_]{1,12}|\d{1,3}")
_SMALLEST_WINDOW = 512
_OLLAMAS_SMALLEST_WINDOW = 2048
_TOKENS_PER_MESSAGE = 10
_LLAMA_CPP_WINDOW_STEP = 256


def with_usage(
    reply: ModelResponse, messages: Sequence[ModelMessage], parameters: ModelRequestParameters
) -> ModelResponse:
    """Estimate each count that the server did not report, so that `token_limit` still works."""
    usage = replace(reply.usage)
    if usage.input_tokens <= 0:
        tools = [*parameters.function_tools, *parameters.output_tools]
        sent = sum(len(f"{tool.description}{tool.parameters_json_schema}") for tool in tools)
        sent += size_of(parameters.instruction_parts or ())
        sent += sum(size_of(message.parts) for message in messages)
        usage.input_tokens = sent // _CHARS_PER_TOKEN + 1
    if usage.output_tokens <= 0:
        usage.output_tokens = size_of(reply.parts) // _CHARS_PER_TOKEN + 1
    return replace(reply, usage=usage)


def check_prompt_was_read(prompt: str, reply: ModelResponse) -> None:
    """Refuse a judge's reply if there is any sign that its server cut the prompt."""
    if _is_at_a_window(reply) or _is_too_few(reply.usage.input_tokens, [prompt]):
        raise _cut_short(reply)


def check_conversation_was_read(messages: Sequence[ModelMessage], reply: ModelResponse) -> None:
    """Refuse an agent's reply if Ollama, or a server that acts like it, cut the conversation.

    A low count alone is not enough to end a run: some proxies leave cached tokens out of it.
    """
    if _is_at_a_window(reply) or FROM_OLLAMA in (reply.provider_details or {}):
        parts = (part for each in messages if isinstance(each, ModelRequest) for part in each.parts)
        texts = [text for part in parts if isinstance(text := getattr(part, "content", ""), str)]
        if _is_too_few(reply.usage.input_tokens, texts) or _stopped_growing(messages, reply):
            raise _cut_short(reply, _last_count(messages, reply))


def _last_count(messages: Sequence[ModelMessage], reply: ModelResponse) -> int:
    """Return the same model's count of the last turn's prompt, or 0 if there is none."""
    last = messages[-2] if len(messages) > 1 else None
    is_same = isinstance(last, ModelResponse) and last.model_name == reply.model_name
    return last.usage.input_tokens if isinstance(last, ModelResponse) and is_same else 0


def _stopped_growing(messages: Sequence[ModelMessage], reply: ModelResponse) -> bool:
    """Tell whether the count grew by less than the new text, just where a window would end.

    Ollama drops a conversation's oldest messages until the rest fits. The count alone would show
    that only much later, and meanwhile the model would not know how the conversation began.
    """
    before, read = _last_count(messages, reply), reply.usage.input_tokens
    if not (before and read > 0):
        return False
    is_spoken_to = any(part.part_kind == "user-prompt" for part in messages[-1].parts)
    earlier = {part.part_kind for each in messages[-4:-3] for part in each.parts}
    if is_spoken_to and {"thinking", "tool-call"} <= earlier:
        return False  # Templates drop the thinking between calls once a person has spoken.
    window = max(1 << (before - 1).bit_length(), _OLLAMAS_SMALLEST_WINDOW)
    parts = [part for each in messages[-2:] for part in each.parts if part.part_kind != "thinking"]
    texts = [text for part in parts if isinstance(text := getattr(part, "content", ""), str)]
    most_added = size_of(parts) + _TOKENS_PER_MESSAGE * len(parts)
    return read <= window < before + most_added and read < before + _fewest_tokens(texts)


def _is_at_a_window(reply: ModelResponse) -> bool:
    """Tell whether the count of input tokens looks like Ollama's truncation.

    Ollama cuts a prompt to its context window, a power of two, or to half of that plus a few
    tokens.
    """
    read, may_be_ollama = reply.usage.input_tokens, reply.provider_name in (COMPATIBLE, "ollama")
    return may_be_ollama and read >= 2048 and read - 2 ** (read.bit_length() - 1) < 4


def _is_too_few(tokens: int, texts: Sequence[str]) -> bool:
    """Tell whether `tokens` is too low for the server to have read all of `texts`."""
    return tokens > 0 and _fewest_tokens(texts) > max(tokens, _SMALLEST_WINDOW)


def _fewest_tokens(texts: Sequence[str]) -> float:
    pieces = sum(len(_PIECE.findall(text)) for text in texts)
    return 0.9 * min(pieces, sum(map(len, texts)) / _CHARS_PER_TOKEN)


def _cut_short(reply: ModelResponse, read_before: int = 0) -> ContextFull:
    failure = ContextFull(
        f"The server read only {reply.usage.input_tokens:,} tokens, and dropped the rest of the "
        "prompt. Give the model a larger context window."
    )
    failure.usage, failure.is_guess = usage_of(reply), True
    failure.window = max(reply.usage.input_tokens, read_before, _OLLAMAS_SMALLEST_WINDOW)
    return failure


async def with_hidden_cut(
    reply: ModelResponse, exchange: Exchange, max_tokens: int | None
) -> ModelResponse:
    """Correct the finish reason of a reply that llama.cpp cut off.

    Its Responses API reports every reply as complete, so compare the token counts with `max_tokens`
    and with the server's context window.
    """
    http, usage = exchange.response, reply.usage
    if not (http and http.headers.get("server") == "llama.cpp" and "/responses" in http.url.path):
        return reply
    if max_tokens and usage.output_tokens >= max_tokens:
        return replace(reply, finish_reason="length")
    if not usage.total_tokens or usage.total_tokens % _LLAMA_CPP_WINDOW_STEP:
        return reply
    key = {name: value for name, value in http.request.headers.items() if name == "authorization"}
    asked = await exchange.client.get(
        http.url.join("../props"), params={"model": reply.model_name}, headers=key
    )
    told = asked.json().get("default_generation_settings", {}) if asked.is_success else {}
    if usage.total_tokens < told.get("n_ctx", 0):
        return reply
    return replace(reply, provider_details={"finish_reason": "model_context_window_exceeded"})
