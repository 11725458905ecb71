"""OpenTelemetry: turning it on, and Sayso's own spans, which follow the GenAI conventions."""

import logging
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from importlib.metadata import entry_points, version
from typing import TYPE_CHECKING, Any

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind
from temporalio.client import Interceptor

from sayso.core.errors import ConfigError
from sayso.core.json.exact import write_json
from sayso.core.requests.state import MaskedSubject, RequestState
from sayso.runtime.telemetry.quiet_spans import QuietProvider, QuietTracer, captures_content

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse

    from sayso.agents.agent import Agent

log = logging.getLogger(__name__)

PROVIDER = QuietProvider()
_TRACER = PROVIDER.get_tracer("sayso")
_ASKING = ("TRACES_EXPORTER", "EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT")
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


def is_on() -> bool:
    off = trace.ProxyTracerProvider, trace.NoOpTracerProvider
    return not isinstance(trace.get_tracer_provider(), off)


def configure() -> None:
    """Export spans as the `OTEL_*` settings ask, unless the user's code has set a provider.

    An OTLP endpoint or `OTEL_TRACES_EXPORTER` turns tracing on. The service's name defaults to
    `sayso`. The inbox's pages and callbacks are never traced, because their paths hold secrets.
    """
    names = [name.strip() for name in (_setting("TRACES_EXPORTER") or "otlp").split(",")]
    is_off = _setting("SDK_DISABLED") == "true" or names == ["none"]
    if is_off or is_on() or not any(map(_setting, _ASKING)):
        return
    try:
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:  # A platform may give these settings to everything that it runs.
        log.warning("OTEL_* asks for traces, but none is sent. Install the extra: sayso[otel]")
        return

    class Provider(TracerProvider):
        def get_tracer(self, instrumenting_module_name: str, *more: Any, **named: Any) -> Any:
            tracer = super().get_tracer(instrumenting_module_name, *more, **named)
            # The MCP library would record what a server says in an error.
            return QuietTracer(tracer) if instrumenting_module_name.startswith("mcp") else tracer

    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        ours = {"service.name": "sayso", "service.version": version("sayso")}
        resource = resource.merge(Resource(ours))
    provider = Provider(resource=resource)
    for name in names:
        provider.add_span_processor(BatchSpanProcessor(_exporter(name)))
    trace.set_tracer_provider(provider)


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _exporter(name: str) -> Any:
    if name == "otlp":
        protocol = _setting("EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("EXPORTER_OTLP_PROTOCOL")
        name = _OTLP.get(protocol or "http/protobuf", protocol)
    for found in entry_points(group="opentelemetry_traces_exporter", name=name):
        return found.load()()
    raise ConfigError(
        f"OTEL_* asks for the exporter {name!r}, which is not installed. sayso[otel] has OTLP over "
        "http/protobuf. For grpc, add opentelemetry-exporter-otlp-proto-grpc."
    )


def interceptors(theirs: Sequence[object]) -> list[Interceptor]:
    """Return Temporal's tracing interceptor, unless tracing is off or `theirs` already has one."""
    if not is_on():
        return []
    # Imported late, because it needs the extra `sayso[otel]`.
    from temporalio.contrib.opentelemetry import OpenTelemetryInterceptor, TracingInterceptor

    has_one = any(isinstance(i, TracingInterceptor | OpenTelemetryInterceptor) for i in theirs)
    return [] if has_one else [TracingInterceptor(_TRACER)]


def invoke_agent(agent: str, run_id: str) -> AbstractContextManager[Span]:
    return _span("invoke_agent", agent, SpanKind.CLIENT, agent, run_id, {})


def chat(agent: "Agent", run_id: str) -> AbstractContextManager[Span]:
    # Take the provider from the resolved model, and never by splitting the configured string. With
    # a `base_url`, the `qwen3` of `qwen3:8b` is part of the model's name.
    used = agent._resolved or agent.model
    provider, model = ("", used) if isinstance(used, str) else (used.system, used.model_name)
    asked = {"provider.name": provider, "request.model": model}
    return _span("chat", model, SpanKind.CLIENT, agent.name, run_id, asked)


def note_reply(span: Span, reply: "ModelResponse") -> None:
    answered = {
        "response.id": reply.provider_response_id,
        "response.model": reply.model_name,
        "response.finish_reasons": reply.finish_reason and [reply.finish_reason],
        "usage.input_tokens": reply.usage.input_tokens,
        "usage.output_tokens": reply.usage.output_tokens,
    }
    span.set_attributes(_gen_ai(answered))


def execute_tool(masked: MaskedSubject, run_id: str, call_id: str) -> AbstractContextManager[Span]:
    about = {"tool.name": masked.tool, "tool.call.id": call_id, "tool.type": "function"}
    if captures_content():
        about["tool.call.arguments"] = write_json(masked.arguments)
    tool = masked.tool or ""
    return _span("execute_tool", tool, SpanKind.INTERNAL, masked.agent, run_id, about)


def wait(request: RequestState) -> None:
    """Emit the span of a request's wait, after the request is settled.

    The span is backdated, because the wait may have outlasted every process. A worker emits the
    span when the run resumes, so a run that is cancelled while it waits has none.
    """
    if request.settled_at and request.opened_at < request.settled_at:
        about = {"sayso.request.id": request.id, "sayso.request.status": request.status}
        span = _TRACER.start_span(
            "wait", attributes=about, start_time=_nanoseconds(request.opened_at)
        )
        span.end(_nanoseconds(request.settled_at))


def _span(
    operation: str, of: str, kind: SpanKind, agent: str, run_id: str, more: dict[str, Any]
) -> AbstractContextManager[Span]:
    about = {"operation.name": operation, "agent.name": agent, "conversation.id": run_id, **more}
    return _TRACER.start_as_current_span(f"{operation} {of}", kind=kind, attributes=_gen_ai(about))


def _gen_ai(attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        f"gen_ai.{name}": value for name, value in attributes.items() if value not in (None, "")
    }


def _nanoseconds(at: datetime) -> int:
    return round(at.timestamp() * 1e6) * 1000
