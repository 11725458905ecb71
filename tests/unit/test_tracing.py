import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from sayso.core.errors import ConfigError
from sayso.core.messages import ExecuteInput
from sayso.core.requests import Shown
from sayso.runtime import tracing


@pytest.mark.parametrize(
    "setting", ["", "OTEL_SDK_DISABLED=TRUE", "OTEL_TRACES_EXPORTER=none"], ids=str
)
def test_tracing_stays_off_unless_it_is_asked_for(monkeypatch, setting):
    if setting:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")
        monkeypatch.setenv(*setting.split("="))
    tracing.configure()
    assert not tracing.is_on()


def test_a_missing_extra_is_a_warning_and_a_missing_exporter_an_error(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "pigeon")
    with pytest.raises(ConfigError, match="the exporter 'pigeon', which is not installed"):
        tracing.configure()
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.resources", None)
    tracing.configure()
    assert "sayso[otel]" in caplog.text and not tracing.is_on()


@pytest.mark.parametrize(("setting", "sent"), [("", None), ("true", '{"to": "Bo"}')])
def test_arguments_are_sent_only_if_content_is_asked_for(monkeypatch, setting, sent):
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(tracing, "_TRACER", provider.get_tracer("test"))
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", setting)
    shown = Shown(agent="a", tool="pay", arguments={"to": "Bo"})
    with tracing.execute_tool(shown, ExecuteInput(run_id="r", call_id="c", subject="s")):
        pass
    (span,) = spans.get_finished_spans()
    assert span.attributes.get("gen_ai.tool.call.arguments") == sent
