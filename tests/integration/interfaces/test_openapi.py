"""Schemathesis sends what the OpenAPI document allows, and what it does not. None may get a 5xx.

For a longer search, run this file with `OPENAPI_EXAMPLES=200 OPENAPI_SEED=5`.
"""

import asyncio
import os
from collections import defaultdict

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from sayso.agents.scripted import call
from tests.support.shop import REFUND

EXAMPLES = int(os.environ.get("OPENAPI_EXAMPLES", "10"))
SEED = int(os.environ.get("OPENAPI_SEED", "1"))
VALID = [GenerationMode.POSITIVE]
ENDLESS = "GET /v1/events"
# The document cannot say which fields go together, so chance alone would seldom create anything.
CREATING = {
    "POST /v1/runs": {"continues": None, "on_behalf_of": None},
    "POST /v1/requests": {"tool": "refund", "on_behalf_of": None}
    | dict.fromkeys(("question", "choices", "form", "timeout")),
}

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


def fuzz(operation, modes, token, real, statuses):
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
            case.body |= CREATING[operation.label] | {"agent": "support"}
        elif known_agent and isinstance(case.body, dict) and "agent" in case.body:
            case.body["agent"] = "support"
        for name in ("wait", "wait_call"):
            if would_hold(case.query.get(name)):
                case.query[name] = 0.01
        response = case.call(headers={"Authorization": f"Bearer {token}"}, allow_redirects=False)
        statuses[operation.label].add(response.status_code)
        assert response.status_code < 500, f"{response.text}\n{case.as_curl_command()}"

    send()


def would_hold(wait):
    try:
        return 0 < float(wait[-1] if isinstance(wait, list) else wait) <= 300
    except (TypeError, ValueError, IndexError, OverflowError):
        return False


async def test_no_input_gets_a_server_error(sayso, shop, postgres):
    # PostgreSQL, because it refuses more than SQLite does: NUL in text, and large numbers.
    agent = shop.agent([REFUND, call("ask_human", question="Why?")])
    stack = await sayso(agent, database_url=postgres.new_database())
    document = await stack.read("/openapi.json")
    schema = schemathesis.openapi.from_dict(document)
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
            for modes in (list(GenerationMode), VALID):
                await asyncio.to_thread(fuzz, operation, modes, await stack.token(), real, statuses)

    assert len(statuses) == sum(map(len, document["paths"].values())) - 1
    assert not any(401 in seen for label, seen in statuses.items() if " /v1/" in label)
    assert all(201 in statuses[label] for label in CREATING)
    assert {200, 404, 409, 422} <= set().union(*statuses.values())
