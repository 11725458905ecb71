"""Spans that leave out what could be content: an error's text, and a URL's query.

Temporal's interceptor and FastAPI have no setting for that, but each takes a tracer of our choice.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from opentelemetry import trace
from opentelemetry.trace import Span, Status, StatusCode


def captures_content() -> bool:
    setting = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return setting.lower() in ("true", "span_only", "span_and_event")


@Span.register
class _QuietSpan:
    def __init__(self, span: Span) -> None:
        self._span = span

    def __getattr__(self, name: str) -> Any:
        return getattr(self._span, name)

    def record_exception(self, exception: BaseException, *more: Any, **named: Any) -> None:
        self._span.set_attribute("error.type", type(exception).__name__)

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        self._span.set_status(status.status_code if isinstance(status, Status) else status)


class QuietTracer(trace.Tracer):
    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    def start_span(self, *arguments: Any, **options: Any) -> Span:
        if attributes := options.get("attributes"):
            options["attributes"] = {k: v for k, v in attributes.items() if k != "url.query"}
        return cast(Span, _QuietSpan(self._tracer.start_span(*arguments, **options)))

    @contextmanager
    def start_as_current_span(self, *arguments: Any, **options: Any) -> Iterator[Span]:  # type: ignore[override]
        ends = options.pop("end_on_exit", True)
        on_error = [
            options.get(name, True) for name in ("record_exception", "set_status_on_exception")
        ]
        with trace.use_span(self.start_span(*arguments, **options), ends, *on_error) as span:
            yield span


class QuietProvider(trace.TracerProvider):
    """Wraps the global provider's tracers in `QuietTracer`, even if that provider is set later."""

    def get_tracer(self, *arguments: Any, **options: Any) -> trace.Tracer:
        return QuietTracer(trace.get_tracer_provider().get_tracer(*arguments, **options))
