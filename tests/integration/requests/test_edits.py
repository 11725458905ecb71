"""What was approved is what runs: edits, secrets and previews."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator, SecretStr

from sayso import tool
from sayso.agents.models.failures import ModelFailure
from sayso.agents.scripted import call
from sayso.core.masking.masks import MASK
from tests.support.shop import REFUND, told

RULES = [
    {"name": "small", "tool": "refund", "when": "args.amount <= 20", "effect": "allow"},
    {"name": "medium", "tool": "refund", "when": "args.amount > 20", "effect": "ask"},
    {
        "name": "large",
        "tool": "refund",
        "when": "args.amount > 1000",
        "effect": "ask",
        "approvers": ["finance"],
        "quorum": 2,
    },
    {"name": "absurd", "tool": "refund", "when": "args.amount > 99999", "effect": "deny"},
]


def amount(value):
    return {"arguments": {"order_id": "A1", "amount": value}}


async def test_an_edit_is_what_runs_and_the_model_is_told(sayso, shop, database_url):
    stack = await sayso(shop.agent(REFUND), rules=RULES, database_url=database_url)
    run = await stack.start()
    edited = (await stack.approve(await stack.pending(run), **amount("120"))).json()
    assert (edited["status"], edited["revision"]) == ("approved", 2)
    assert edited["arguments"]["amount"] == 120
    assert told(await stack.ended(run)) == [
        'A reviewer edited this call. Its arguments became: {"order_id": "A1", "amount": 120.0}\n'
        "Refunded 120 on A1."
    ]
    assert shop.refunds == [120]


async def test_a_bad_edit_leaves_the_request_as_it_was(sayso, shop):
    stack = await sayso(shop.agent(REFUND), rules=RULES)
    request = await stack.pending(await stack.start())
    faults = {"lots": "amount: ", "NaN": "finite", 100_000: "Policy denies"}
    for value, fault in faults.items():
        response = await stack.approve(request, **amount(value))
        assert response.status_code == 422
        assert fault in response.json()["detail"]
    assert (await stack.approve(request, arguments={})).status_code == 422
    assert await stack.request(request) == request


async def test_an_edit_into_a_stricter_rule_must_meet_it_and_earlier_readers_look_again(
    sayso, shop
):
    stack = await sayso(shop.agent(call("refund", order_id="A1", amount=50)), rules=RULES)
    run = await stack.start()
    request = await stack.pending(run)
    edited = (await stack.approve(request, "ben", **amount(5000))).json()
    assert (edited["status"], edited["expires_at"]) == ("pending", request["expires_at"])
    assert {r["name"]: (r["votes"], r["met"]) for r in edited["rules"]} == {
        "medium": (["ben"], True),
        "large": (["ben"], False),
    }
    for seen in ({}, {"revision": 1}):
        stale = await stack.approve(request, "cy", **seen)
        assert stale.status_code == 409
        assert "ben edited it. Look again" in stale.json()["detail"]
    await stack.signal(request, "approve", by="cy")
    await stack.event(run, "decision.refused", "Look again")
    assert shop.refunds == []

    await stack.approve(request, "cy", revision=2)
    await stack.ended(run)
    assert shop.refunds == [5000]


async def test_an_edit_that_changes_nothing_keeps_the_votes(sayso, shop):
    stack = await sayso(shop.agent(call("refund", order_id="A1", amount=5000)), rules=RULES)
    request = await stack.pending(await stack.start())
    await stack.approve(request, "ben")
    settled = (await stack.approve(request, "cy", **amount(5000))).json()
    assert (settled["status"], settled["revision"]) == ("approved", 1)


async def test_a_validator_that_changes_its_input_is_applied_once(sayso, shop):
    @tool
    def charge(
        cents: Annotated[int, AfterValidator(lambda euros: euros * 100)], note: str = ""
    ) -> int:
        return cents

    stack = await sayso(shop.agent(call("charge", cents=5), tools=[charge]))
    run = await stack.start()
    request = await stack.pending(run, arguments={"cents": 500, "note": ""})
    edit = await stack.approve(request, arguments={"cents": 400, "note": ""})
    assert (edit.status_code, edit.json()["detail"][:6]) == (422, "cents:")
    await stack.approve(request, arguments={"cents": 500, "note": "Checked"})
    assert told(await stack.ended(run))[0].endswith("\n500")


async def test_secrets_are_masked_everywhere_and_the_tool_gets_them_whole(sayso, shop, caplog):
    got = []
    secrets = {"pin": "pin-4711", "key": "key-0815", "bearer": "abc.def.123", "url": "hunter22"}

    @tool(secret=["pin"], preview=lambda pin: f"Will use {pin}")
    def connect(
        host: str, pin: str, key: SecretStr, headers: dict, dsn: str, tries: int = 1
    ) -> str:
        got.append((host, tries, pin, key.get_secret_value(), headers, dsn))
        raise ValueError(f"refused {pin} at {dsn}")

    headers = {"Authorization": f"Bearer {secrets['bearer']}", "Accept": "*/*"}
    dsn = f"postgresql://app:{secrets['url']}@db/shop"
    given = {
        "host": "a",
        "pin": secrets["pin"],
        "key": secrets["key"],
        "headers": headers,
        "dsn": dsn,
    }
    stack = await sayso(
        shop.agent([f"Using {secrets['key']}", call("connect", **given)], tools=[connect])
    )
    run = await stack.start()
    request = await stack.pending(run)
    assert request["arguments"]["dsn"] == f"postgresql://app:{MASK}@db/shop"
    assert request["arguments"]["headers"] == {"Authorization": MASK, "Accept": "*/*"}

    moved = {**request["arguments"], "dsn": f"postgresql://app:{MASK}@elsewhere/shop"}
    assert (await stack.approve(request, arguments=moved)).status_code == 422
    steered = await stack.approve(request, arguments={**request["arguments"], "host": "b"})
    assert "host: this would send a masked secret to a new destination" in steered.json()["detail"]
    await stack.approve(request, arguments={**request["arguments"], "tries": 2})
    ended = await stack.ended(run)
    assert got == [("a", 2, secrets["pin"], secrets["key"], headers, dsn)]

    history = await stack.temporal.get_workflow_handle(run).fetch_history()
    seen = [request, ended, await stack.request(request), await stack.events(run)]
    everything = json.dumps(seen) + caplog.text + "".join(map(str, history.events))
    assert [value for value in secrets.values() if value in everything] == []
    assert (await stack.read("/v1/requests", q=secrets["pin"]))["items"] == []


async def test_an_edit_from_one_to_true_is_an_edit(sayso, shop):
    @tool
    def put(value: Any, count: int) -> str:
        return repr(value)

    stack = await sayso(shop.agent(call("put", value=1, count="2"), tools=[put]))
    run = await stack.start()
    await stack.approve(await stack.pending(run), arguments={"value": True, "count": 2})
    assert told(await stack.ended(run))[0].endswith("\nTrue")


async def test_a_secret_stays_out_of_its_turns_questions_and_a_reviewers_out_of_later_turns(
    sayso, shop
):
    @tool
    def sign_in(password: str) -> str:
        return f"Signed in with {password}."

    def complain(seen):
        raise ModelFailure(f"Cannot read: {seen.results}")

    question = call("ask_human", question="Is hunter22 right?", choices=["Yes", "Not hunter22"])
    stack = await sayso(
        shop.agent([question, call("sign_in", password="hunter22")], complain, tools=[sign_in])
    )
    run = await stack.start()
    asked = await stack.pending(run, kind="question")
    await stack.reply(asked, "Yes")
    await stack.approve(await stack.pending(run), arguments={"password": "swordfish"})
    failed = await stack.ended(run, "failed")
    assert f"Signed in with {MASK}." in failed["error"]
    everything = json.dumps([asked, failed, await stack.events(run)])
    assert "hunter22" not in everything
    assert "swordfish" not in everything


async def test_a_changed_preview_opens_the_request_again(sayso, shop, database_url):
    rows, purged = [1, 2], []

    @tool(preview=lambda: f"Deletes {len(rows)} rows")
    def purge() -> str:
        purged.append(len(rows))
        return "Purged."

    stack = await sayso(shop.agent(call("purge"), tools=[purge]), database_url=database_url)
    run = await stack.start()
    request = await stack.pending(run, preview="Deletes 2 rows")
    rows.append(3)
    assert (await stack.approve(request)).status_code == 200
    again = await stack.pending(run, preview="Deletes 3 rows")
    assert (again["id"], again["revision"], purged) == (request["id"], 2, [])
    assert (await stack.approve(request)).status_code == 409

    await stack.approve(again, revision=2)
    assert told(await stack.ended(run)) == ["Purged."]
    assert purged == [3]


async def test_a_preview_that_never_holds_still_ends_the_call(sayso, shop):
    ticks = iter(range(100))

    @tool(preview=lambda: str(next(ticks)))
    def purge() -> str:
        raise AssertionError("must not run")

    rules = [{"tool": "purge", "effect": "ask", "decider": "auto_approve"}]
    stack = await sayso(shop.agent(call("purge"), tools=[purge]), rules=rules)
    run = await stack.start()
    assert "preview kept changing" in told(await stack.ended(run))[0]
    (request,) = (await stack.read("/v1/requests", run_id=run))["items"]
    assert request["revision"] == 6, "Nobody is asked about a call that can no longer run."


async def test_a_preview_that_fails_says_so(sayso, shop):
    @tool(preview=lambda: 1 / 0)
    def purge() -> str:
        return "Purged."

    stack = await sayso(shop.agent(call("purge"), tools=[purge]))
    request = await stack.pending(await stack.start())
    assert request["preview"] == "The preview failed: ZeroDivisionError: division by zero"
