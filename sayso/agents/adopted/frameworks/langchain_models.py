"""LangChain's chat models: their prices, and their words as they are written."""

import inspect
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatResult
from pydantic_ai.usage import RequestUsage

from sayso.agents.adopted.session import Session, executing, hook
from sayso.agents.adopted.stream_attempt import BrokenStream, StreamAttempt
from sayso.agents.models.prices import ModelName
from sayso.agents.models.words import Relay
from sayso.core.runs.run import Usage

STREAM_TAG = "sayso:stream"
"""The tag by which a hand-written graph says that a model's words are for people to read."""
# LangChain's own middleware that runs after or around a model, and leaves its words alone.
_HARMLESS = {
    *("HumanInTheLoopMiddleware", "ModelCallLimitMiddleware", "ToolCallLimitMiddleware"),
    *("ModelRetryMiddleware", "ModelFallbackMiddleware", "TodoListMiddleware"),
    *("ContextEditingMiddleware", "AnthropicPromptCachingMiddleware"),
}
_ENDINGS = ("finish_reason", "stop_reason", "stopReason", "done_reason")

speaking_node: ContextVar[str | None] = ContextVar("speaking_node", default=None)
"""The node of the top-level graph whose model's words are final, if there is one."""


def node_that_speaks(graph: Any) -> str | None:
    """Name the model's node of a `create_agent` graph, unless its words could still be changed."""
    function = getattr(getattr(graph.nodes.get("model"), "bound", None), "func", None)
    if not getattr(function, "__qualname__", "").startswith("create_agent."):
        return None
    node = graph.nodes["model"].bound
    known = {k: v for f in (node.func, node.afunc) for k, v in _closure(f).items()}
    if known.get("initial_response_format", True) is not None:
        return None
    after = (name for name in graph.nodes if name.endswith((".after_model", ".after_agent")))
    names = {name.rpartition(".")[0].partition("[")[0] for name in after}
    for handler in filter(None, (known[key] for key in known if "wrap_model_call" in key)):
        names |= set(_owners(handler, set())) or {"unknown"}
    return "model" if names <= _HARMLESS else None


def _closure(function: Any) -> dict[str, Any]:
    return dict(inspect.getclosurevars(function).nonlocals) if inspect.isfunction(function) else {}


def _owners(handler: Any, seen: set[int]) -> Iterator[str]:
    """Name the classes of the middleware that `create_agent` has composed into one function."""
    if id(handler) in seen:
        return
    seen.add(id(handler))
    if inspect.ismethod(handler):
        yield type(handler.__self__).__name__
    for held in _closure(handler).values():
        for inner in held if isinstance(held, list | tuple) else [held]:
            yield from _owners(inner, seen)


def name_of(model: BaseChatModel) -> ModelName:
    told = model._get_ls_params()
    url = getattr(model, "openai_api_base", None) or getattr(model, "anthropic_api_url", None)
    return name_in(told, url)


def name_in(told: Mapping[str, Any], url: str | None = None) -> ModelName:
    """Read a model's name from what LangChain tells its callbacks."""
    return ModelName(told.get("ls_model_name") or "unnamed", told.get("ls_provider"), url)


def priced(model: ModelName | None, reply: Any) -> Usage:
    used = reply.usage_metadata or {}
    cache = used.get("input_token_details", {})
    tokens = RequestUsage(
        input_tokens=used.get("input_tokens", 0),
        output_tokens=used.get("output_tokens", 0),
        cache_read_tokens=cache.get("cache_read") or 0,
        cache_write_tokens=cache.get("cache_creation") or 0,
    )
    return (model or ModelName("", None)).usage(tokens)


def relay_for(session: Session, request: dict[str, Any]) -> Relay | None:
    """Return where this request's words go, if it is the top-level agent's and they are final."""
    if executing.get() or (manager := request.get("run_manager")) is None:
        return None
    place = manager.metadata
    is_top = "|" not in place.get("langgraph_checkpoint_ns", "|")
    speaks = STREAM_TAG in manager.tags or place.get("langgraph_node", "") == speaking_node.get()
    return session.relay if is_top and speaks and "nostream" not in manager.tags else None


@dataclass
class _Listener:
    relay: Relay
    arguments: defaultdict[object, list[str]] = field(default_factory=lambda: defaultdict(list))

    def check(self, result: ChatResult) -> ChatResult:
        """Raise unless the reply is whole. LangChain would complete half of a call's arguments."""
        said = result.generations[0].message.response_metadata
        if not (any(map(said.get, _ENDINGS)) or said.get("status") in ("completed", "incomplete")):
            raise BrokenStream
        is_cut = said.get("status") == "incomplete" or {"length", "max_tokens"} & {
            said.get(key) for key in _ENDINGS
        }
        for pieces in self.arguments.values():
            json.loads("".join(pieces) or ("" if is_cut else "{}"))
        return result


_listener: ContextVar[_Listener | None] = ContextVar("listener", default=None)


def hear(chunk: Any) -> None:
    """Take a chunk of a reply from LangChain's callback."""
    if chunk is not None and (listener := _listener.get()):
        listener.relay.add(str(chunk.message.text))
        for piece in getattr(chunk.message, "tool_call_chunks", ()):
            index = piece["index"]
            listener.arguments[object() if index is None else index].append(piece["args"] or "")


@dataclass
class _Request:
    """One request to a model. `attempt` is None if it is not to be streamed."""

    model: Any
    relay: Relay | None
    attempt: StreamAttempt | None = None

    def __post_init__(self) -> None:
        # A cache would keep a broken reply, and give it to the plain request.
        if self.relay and not (self.model.cache or get_llm_cache()):
            name = name_of(self.model)
            attempt = StreamAttempt(self.relay, name.url, name.name)
            self.attempt = attempt if attempt.is_worth_trying else None

    @contextmanager
    def streaming(self) -> Iterator[tuple[Any, _Listener]]:
        assert self.relay and self.attempt
        model, token = self.model, _listener.set(listener := _Listener(self.relay))
        if hasattr(model, "stream_usage"):  # Off by default for a server at a `base_url`.
            model = model.model_copy(update={"stream_usage": True})
        try:
            with self.attempt:
                yield model, listener
        finally:
            _listener.reset(token)


def _request(session: Session, model: BaseChatModel, options: dict[str, Any]) -> _Request:
    if manager := options.get("run_manager"):  # Callbacks are not told the server's address.
        session.asked[manager.run_id] = name_of(model)
    relay = relay_for(session, options)
    more = {key: value for key, value in options.items() if key != "stream"}
    can_stream = relay and model._should_stream(async_api=False, stream=True, **more)
    return _Request(model, relay if can_stream and options.get("stream", True) else None)


@hook(BaseChatModel, "_agenerate_with_cache")
async def _async(session: Session, original: Any, own: Any, *args: Any, **options: Any) -> Any:
    request = _request(session, own, options)
    if not request.attempt:
        return await original(own, *args, **options)
    with request.streaming() as (model, listener):
        return listener.check(await original(model, *args, **options))
    result = await original(own, *args, **options)
    request.attempt.plain_request_worked()
    return result


@hook(BaseChatModel, "_generate_with_cache")
def _sync(session: Session, original: Any, own: Any, *args: Any, **options: Any) -> Any:
    request = _request(session, own, options)
    if not request.attempt:
        return original(own, *args, **options)
    with request.streaming() as (model, listener):
        return listener.check(original(model, *args, **options))
    result = original(own, *args, **options)
    request.attempt.plain_request_worked()
    return result


@hook(BaseChatModel, "_should_stream")
def _should_stream(session: Session, original: Any, *args: Any, **options: Any) -> Any:
    return original(*args, **options | ({"stream": True} if _listener.get() else {}))
