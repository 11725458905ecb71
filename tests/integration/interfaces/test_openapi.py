"""Schemathesis sends what the OpenAPI document allows, and what it does not.

None may get a 5xx, every reply must fit the document, and a body that it allows must be parsed.

For a longer search, run this file with `OPENAPI_EXAMPLES=200 OPENAPI_SEED=5`.
"""

import asyncio
import json
import os
import re
from collections import defaultdict
from urllib.parse import unquote, urlsplit

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from schemathesis import GenerationMode

from sayso.agents.scripted import call
from tests.support.contract import check_reply, document, faults, operation_at
from tests.support.shop import REFUND

EXAMPLES = int(os.environ.get("OPENAPI_EXAMPLES", "10"))
SEED = int(os.environ.get("OPENAPI_SEED", "1"))
VALID = [GenerationMode.POSITIVE]
ENDLESS = "GET /v1/events"
# Chance would never name an agent, a person or a run that exists.
CREATING = {
    "POST /v1/runs": {"agent": "support", "continues": None, "on_behalf_of": None},
    "POST /v1/requests": {"agent": "support", "on_behalf_of": None},
}
# JSON Schema cannot state these rules about values, so the fields' descriptions do.
OF_VALUES = "365 days|above zero|time zone|end of an absence|in both `secret` and `public`"

pytestmark = pytest.mark.timeout(180 + EXAMPLES * 10)


async def things_to_aim_at(stack):
    """Real ids by the kind of path, so that input gets past the 404 to the code behind it."""
    run = await stack.start()
    approval = await stack.pending(run, kind="approval")
    question = await stack.pending(run, kind="question")
    external = {"agent": "bot", "tool": "refund", "arguments": {"amount": 1}}
    waiting, granted = [(await stack.post("/v1/requests", **external)).json() for _ in range(2)]
    await stack.approve(granted, grant={"scope": "agent", "when": "args.amount == 0"})
    await stack.request(granted, wait=30)
    return {
        "runs": [run],
        "requests": [each["id"] for each in (approval, question, waiting, granted)],
        "grants": [(await stack.read("/v1/grants"))["items"][0]["id"]],
    }


def model_of(operation, app):
    """The model that the route parses its body with, if it has one."""
    id = operation.definition.raw["operationId"]
    (route,) = (route for route in app.routes if getattr(route, "unique_id", None) == id)
    return route.body_field and route.body_field.field_info.annotation


def fuzz(operation, model, modes, token, real, statuses):
    ids = real.get(operation.path.split("/")[2], []) if "{id}" in operation.path else []
    cases = st.one_of(*(operation.as_strategy(generation_mode=mode) for mode in modes))

    @seed(SEED)
    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(case=cases, id=st.sampled_from([*ids, *ids, None]), known_agent=st.booleans())
    def send(case, id, known_agent):
        if id:
            case.path_parameters["id"] = id
        if modes is VALID and operation.label in CREATING:
            case.body |= CREATING[operation.label]
        elif known_agent and isinstance(case.body, dict) and "agent" in case.body:
            case.body["agent"] = "support"
        for name in ("wait", "wait_call"):
            if would_hold(case.query.get(name)):
                case.query[name] = 0.01
        response = case.call(headers={"Authorization": f"Bearer {token}"}, allow_redirects=False)
        statuses[operation.label].add(response.status_code)
        assert response.status_code < 500, f"{response.text}\n{case.as_curl_command()}"
        if described := operation_at(case.method, unquote(urlsplit(response.request.url).path)):
            headers = {name: values[0] for name, values in response.headers.items()}
            check_reply(described, response.status_code, headers, response.content)
        if modes is VALID and model and isinstance(case.body, dict):
            try:
                model.model_validate(case.body)
            except ValidationError as error:
                assert all(re.search(OF_VALUES, each["msg"]) for each in error.errors()), case.body

    send()


def would_hold(wait):
    try:
        return 0 < float(wait[-1] if isinstance(wait, list) else wait) <= 300
    except (TypeError, ValueError, IndexError, OverflowError):
        return False


async def test_the_api_keeps_to_its_document_whatever_it_is_sent(sayso, shop, postgres):
    # PostgreSQL, because it refuses more than SQLite does: NUL in text, and large numbers.
    agent = shop.agent([REFUND, call("ask_human", question="Why?")])
    stack = await sayso(agent, database_url=postgres.new_database())
    served = await stack.read("/openapi.json")
    assert served == document()
    schema = schemathesis.openapi.from_dict(served)
    schema.config.update(base_url=stack.url)
    # Or it would spend its examples on bad tokens, which get no further than the door.
    schema.config.generation.update(with_security_parameters=False)
    operations = [result.ok() for result in schema.get_all_operations()]
    statuses, real = defaultdict(set), None
    for operation in operations:
        if operation.label != ENDLESS:
            # Afresh before each decision, since the one before has settled them.
            if real is None or operation.label.endswith(("approve", "reject", "reply")):
                real = await things_to_aim_at(stack)
            # The second pass is all valid, since the first may by chance get past no validation.
            model, token = model_of(operation, stack.app), await stack.token()
            for modes in (list(GenerationMode), VALID):
                await asyncio.to_thread(fuzz, operation, model, modes, token, real, statuses)

    assert len(statuses) == sum(map(len, served["paths"].values())) - 1
    assert not any(401 in seen for label, seen in statuses.items() if " /v1/" in label)
    assert all(201 in statuses[label] for label in CREATING)
    assert {200, 404, 409, 422} <= set().union(*statuses.values())


async def test_the_event_stream_is_as_the_document_says(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    await stack.approve(await stack.pending(await stack.start()))
    reply = operation_at("GET", "/v1/events")["responses"]["200"]
    described = reply["content"]["text/event-stream"]["x-oai-itemSchema"]["properties"]
    headers = {"Authorization": f"Bearer {await stack.token()}", "Last-Event-ID": "0"}
    async with stack.http.stream("GET", "/v1/events", headers=headers) as stream:
        async for line in stream.aiter_lines():
            field, _, value = line.partition(": ")
            assert not field or field in described
            if field == "data":
                event = json.loads(value)
                assert faults(event, described["data"]["contentSchema"]) == []
                if event["kind"] == "run.completed":
                    return
    pytest.fail("The stream ended before the run did.")
