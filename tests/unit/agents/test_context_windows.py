"""Recognising a full context window, and keeping attached files within a provider's limits."""

import pytest
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelRequest

from sayso import Agent
from sayso.agents.models.failures import ContextFull, ModelFailure, as_context_full, failure_of
from sayso.agents.models.files import attached, file_bytes, file_count, with_newest_files
from sayso.core.limits import MAX_MODEL_FILES
from sayso.core.runs.attachments import Attachment
from tests.support.model_servers import ModelServer, next_turn


def picture(name):
    file = Attachment(id=name, name=name, media_type="image/png", size=3, sha256="")
    return ModelRequest([attached(file, b"png")])


@pytest.mark.parametrize(
    ("said", "window"),
    [
        ({"message": "request exceeds the available context size", "n_ctx": 4096}, 4096),
        ("input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", 200_000),
        ("You passed 9000 input tokens. The model's context length is only 8192 tokens", 8192),
        ("the model is loaded with context length of only 4096 tokens", 4096),
        ("context_length_exceeded: over the configured limit of 272,000 tokens", 272_000),
        ("Your image input exceeds the context window of this model.", None),
    ],
)
def test_a_refusal_gives_the_window_if_it_names_it(said, window):
    failure = failure_of(ModelHTTPError(400, "m", said), None)
    assert (type(failure), failure.window, failure.retryable) == (ContextFull, window, False)


@pytest.mark.parametrize(("status", "said"), [(429, "prompt is too long"), (400, "Bad context.")])
def test_another_error_is_not_taken_for_a_full_window(status, said):
    assert as_context_full(failure_of(ModelHTTPError(status, "m", said), None)) is None


@pytest.mark.parametrize(("read", "written", "window"), [(7000, 1192, 8192), (7001, 4096, None)])
async def test_a_cut_reply_shows_the_window_unless_it_has_a_round_length(
    monkeypatch, read, written, window
):
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    with ModelServer("Hm") as server, pytest.raises(ModelFailure) as raised:
        server.cut_off, server.spoil = True, lambda reply: reply.update(usage=usage)
        agent = Agent("a", **server.use("chat", monkeypatch))
        await next_turn(agent, [ModelRequest.user_text_prompt("Hello.")])
    assert getattr(as_context_full(raised.value), "window", None) == window


def test_only_the_newest_attached_files_are_sent():
    sent = with_newest_files([picture(f"p{number}") for number in range(MAX_MODEL_FILES + 1)])
    assert (file_count(sent), file_bytes(sent)) == (MAX_MODEL_FILES, 3 * MAX_MODEL_FILES)
    assert "'p0'" in sent[0].parts[0].content and "not shown" in sent[0].parts[0].content


async def test_a_model_that_refuses_an_attached_image_is_told_of_it_instead(monkeypatch):
    with ModelServer("Done.") as server:
        server.fail(500, "image input is not supported")
        await next_turn(Agent("a", **server.use("chat", monkeypatch)), [picture("receipt")])
    assert "provider refused" in server.received[-1].seen.input
    assert "receipt" in server.received[-1].seen.input
