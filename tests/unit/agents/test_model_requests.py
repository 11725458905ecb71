"""What a provider is sent: tools, reasoning, files and settings, through the real clients."""

import base64
import json
from types import SimpleNamespace

import pytest
from jsonschema import Draft202012Validator
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import infer_model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from sayso import Agent
from sayso.activities.conversation import Conversation, stored_form
from sayso.agents.models.asking import ask_model
from sayso.agents.models.failures import ModelFailure
from sayso.agents.models.files import file_bytes
from sayso.agents.models.offered_tools import distinct_names
from sayso.agents.scripted import call
from sayso.core.limits import MAX_MODEL_FILE_BYTES, MAX_MODEL_FILES
from sayso.ledger.runs.turns import TurnEntry
from tests.support.model_servers import API_NAMES, ModelServer, next_turn

every_api = pytest.mark.parametrize("api", API_NAMES)
HELLO = [ModelRequest.user_text_prompt("Go")]
TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def look() -> str:
    """Take a picture."""


def having(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


@pytest.fixture
def server():
    with ModelServer(call("look")) as running:
        yield running


async def converse(agent, *results, past=None):
    """Take a turn after each result, through the form in which the ledger keeps a conversation."""
    past = past or Conversation()
    for result in results if past.messages else [None, *results]:
        prompt = past.prompt([result], []) if past.messages else HELLO[0]
        reply = await next_turn(agent, [*past.messages, prompt])
        past = past.plus([TurnEntry(stored_form(prompt, reply), [], None)])
    return past


def images(count, size):
    file = {"media_type": "image/png", "base64": base64.b64encode(b"x" * size).decode()}
    return ["Pictures.", *[file] * count]


# Each schema, with arguments that fit it.
SCHEMAS = [
    (
        {"anyOf": [having(id=WHOLE), having(id=TEXT, kind=TEXT)]},
        [{"id": 1}, {"id": "a", "kind": ""}],
    ),
    (
        {"properties": {"a": TEXT, "b": TEXT}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": ""}, {"b": ""}],
    ),
    (
        {"allOf": [having(a=TEXT), {"$ref": "#/$defs/B"}], "$defs": {"B": having(b=WHOLE)}},
        [{"a": "", "b": 1}],
    ),
    ({"$ref": "#/definitions/A", "definitions": {"A": having(a=TEXT)}}, [{"a": ""}]),
    ({"anyOf": [having(a=TEXT), having(b={"$ref": "#/anyOf/0/properties/a"})]}, [{"b": ""}]),
    ({"anyOf": [{"$ref": "#"}, having(a={"$ref": "https://example.invalid/a"})]}, [{"a": 1}]),
    (
        having(a=TEXT) | {"not": {"required": ["b"]}, "if": having(a=TEXT), "then": having(c=TEXT)},
        [{"a": "", "c": ""}],
    ),
    (
        having(a={"type": "array"}, b={"type": "array", "items": [TEXT]}, c=True),
        [{"a": [], "b": [""], "c": 1}],
    ),
    (having(a={"type": "number", "minimum": 0, "exclusiveMinimum": True}), [{"a": 1}]),
    (having(**{"$filter": TEXT}) | {"additionalProperties": False}, [{"$filter": ""}]),
    ({"type": ["object", "null"]}, [{}]),
]


@every_api
async def test_any_schema_is_offered_in_a_form_that_the_provider_takes(server, monkeypatch, api):
    tools = {
        f"tool{n}": SimpleNamespace(description="Do it.", schema=schema)
        for n, (schema, _) in enumerate(SCHEMAS)
    }
    before = json.dumps(SCHEMAS)
    await ask_model(Agent("a", **server.use(api, monkeypatch)), HELLO, None, tools)
    [received] = server.received
    for offered, (_, fitting) in zip(received.seen.tools.values(), SCHEMAS, strict=True):
        Draft202012Validator.check_schema(offered)
        for arguments in fitting:
            Draft202012Validator(offered).validate(arguments)
            assert arguments.keys() - {"$filter"} <= offered["properties"].keys()
    assert received.seen.tools["tool2"]["required"] == ["a", "b"]
    assert r"must also fit this JSON Schema: {\"oneOf\":[{\"required\":[\"a\"]}" in received.text
    assert "$filter" in received.text
    assert json.dumps(SCHEMAS) == before


def test_tools_whose_names_were_changed_into_one_are_told_apart():
    offered = {"a_b": "a_b", "a.b": "a_b", "读": "_", "删": "_", "c.d": "c_d", "2fa": "2fa"}
    names = distinct_names(offered, for_gemini=False)
    assert len(set(names.values())) == len(offered)
    assert [names[own] for own in ("a_b", "c.d", "2fa")] == ["a_b", "c_d", "2fa"]
    assert distinct_names(offered, for_gemini=True)["2fa"] == "_2fa"


@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_a_name_that_the_model_made_up_does_not_spoil_the_next_turn(server, monkeypatch, api):
    server.turns = [call("multi_tool_use.parallel")]
    await converse(Agent("a", tools=[look], **server.use(api, monkeypatch)), "No such tool.")
    assert [each.status for each in server.received] == [200, 200]


@pytest.mark.parametrize("model", ["anthropic/claude-opus-4.7", "deepseek/r1", "gemini-3-pro"])
async def test_reasoning_and_signatures_go_back_as_they_came(server, monkeypatch, model):
    sent = []

    def spoil(reply):
        message = reply["choices"][0]["message"]
        message["thinking_blocks"] = [{"thinking": "Hm.", "signature": "a=="}]
        message["tool_calls"][0]["provider_specific_fields"] = {"thought_signature": "b=="}
        sent.append(message)

    server.spoil = spoil
    options = server.use("chat", monkeypatch) | {"model": model}
    await converse(Agent("a", tools=[look], **options), "One.", "Two.")
    back = [each for each in server.received[-1].body["messages"] if each["role"] == "assistant"]
    for message in sent:
        message["content"] = None
        del message["tool_calls"][0]["index"]
    assert back == sent[:2]


async def test_signatures_do_not_go_to_another_server(server, monkeypatch):
    options = server.use("chat", monkeypatch) | {"model": "vendor/model"}
    past = await converse(Agent("a", tools=[look], **options))
    with ModelServer("Done.") as other, pytest.raises(ModelFailure):
        await converse(Agent("a", **options | {"base_url": f"{other.url}/v1"}), "One.", past=past)
    assert "reasoning_details" not in other.received[0].text


@pytest.mark.parametrize(
    "model",
    [
        lambda: "openai:gpt-5.6",
        lambda: "openai-chat:gpt-4o",
        lambda: infer_model("openai:gpt-5.6"),
        lambda: FallbackModel(WrapperModel("openai:gpt-5.6"), "anthropic:claude-opus-4-7"),
    ],
)
async def test_openai_keeps_nothing_and_reasoning_still_carries_over(server, monkeypatch, model):
    server.use("responses", monkeypatch)
    await converse(Agent("a", model(), tools=[look]), "One.")
    assert [(each.status, each.seen.stored) for each in server.received] == [(200, False)] * 2


@pytest.mark.parametrize("given", [{"openai_store": True}, {"openai_previous_response_id": "auto"}])
async def test_a_users_own_wish_for_storage_wins(server, monkeypatch, given):
    model = infer_model(server.use("responses", monkeypatch)["model"])
    await next_turn(Agent("a", model, model_settings=given), HELLO)
    await next_turn(Agent("a", type(model)(model.model_name, settings=given)), HELLO)
    assert [each.seen.stored for each in server.received] == [True, True]
    assert not model.settings


async def test_large_files_are_bounded_over_a_conversation_and_its_follow_up(server, monkeypatch):
    agent = Agent("a", tools=[look], **server.use("anthropic", monkeypatch))
    past = await converse(agent, images(7, 3_700_000))
    [result] = server.received[-1].seen.results
    assert result.count("<image>") == 4 and "after file 4 are not shown" in result
    past = await converse(agent, images(3, 3_700_000), past=past)
    assert server.received[-1].seen.results == ["Pictures." + "<image>" * 3]
    assert "after file 1 are not shown" in server.received[-1].text
    assert {each.status for each in server.received} == {200}
    assert file_bytes(past.messages) <= MAX_MODEL_FILE_BYTES


async def test_only_the_newest_of_many_small_files_are_sent(server, monkeypatch):
    agent = Agent("a", tools=[look], **server.use("anthropic", monkeypatch))
    await converse(agent, *[images(8, 10)] * 13)
    assert server.received[-1].text.count("image/png") == MAX_MODEL_FILES
    assert server.received[-1].seen.results == ["Pictures." + "<image>" * 8]


@every_api
async def test_a_request_that_is_too_large_is_tried_without_its_files(server, monkeypatch, api):
    server.most_bytes = 100_000
    agent = Agent("a", tools=[look], **server.use(api, monkeypatch))
    await converse(agent, images(1, 100_000))
    assert [each.status for each in server.received] == [200, 413, 200]
    assert "not shown: the model's provider refused them" in server.received[-1].seen.results[0]
    with pytest.raises(ModelFailure, match="answered 413"):
        await converse(agent, "x" * 100_000)
