import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from sayso import Agent
from sayso.agents.models.asking import prepare
from sayso.core.errors import ConfigError
from sayso.core.requests.state import MaskedSubject
from sayso.runtime.telemetry import tracing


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


@pytest.fixture
def spans(monkeypatch):
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(tracing, "_TRACER", provider.get_tracer("test"))
    return spans


@pytest.mark.parametrize(
    ("options", "provider", "model"),
    [
        ({"model": "qwen3:8b", "base_url": "http://127.0.0.1:1"}, "openai-compatible", "qwen3:8b"),
        ({"model": "openai-chat:ft:gpt-4o:acme", "api_key": "sk-1"}, "openai", "ft:gpt-4o:acme"),
    ],
)
def test_a_span_has_the_models_whole_name(spans, options, provider, model):
    prepare(agent := Agent("a", **options))
    with tracing.chat(agent, "r"):
        pass
    (span,) = spans.get_finished_spans()
    assert (span.name, span.attributes["gen_ai.request.model"]) == (f"chat {model}", model)
    assert span.attributes["gen_ai.provider.name"] == provider


@pytest.mark.parametrize(("setting", "sent"), [("", None), ("true", '{"to": "Bo"}')])
def test_arguments_are_sent_only_if_content_is_asked_for(monkeypatch, spans, setting, sent):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", setting)
    shown = MaskedSubject(agent="a", tool="pay", arguments={"to": "Bo"})
    with tracing.execute_tool(shown, "r", "c"):
        pass
    (span,) = spans.get_finished_spans()
    assert span.attributes.get("gen_ai.tool.call.arguments") == sent
