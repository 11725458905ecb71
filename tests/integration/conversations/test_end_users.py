"""What an end user may decide and read, and that nothing of theirs reaches another."""

import itertools
import json
import re

import pytest

from sayso import Agent, Ask, ToolContext, tool
from sayso.agents.scripted import call, scripted
from sayso.ledger.audit.export import Audit
from tests.support.concierge import CONFIG, Concierge, Customer, Stream
from tests.support.contract import document
from tests.support.shop import echo, told
from tests.support.stack import detail, eventually


async def test_the_record_says_who_decided_and_through_which_service(stack, concierge):
    run_id = await stack.start("refund 30", "shop", end_user="zoe@example.com")
    request = await stack.pending(run_id)
    assert request["end_user"] == "zoe@example.com"
    for by, end_user, status in [
        ("ana", None, 403),  # An admin has no vote either.
        ("ana", "zoe@example.com", 403),
        ("shop", None, 403),
        ("backend", "zoe@example.com", 403),
        ("shop", "max", 404),
        ("rival", "zoe@example.com", 404),
    ]:
        detail(await stack.approve(request, by, end_user=end_user), status)
    for extra in ({"arguments": {"amount": 99}}, {"grant": {}}, {"note": "Hi"}):
        refusal = await stack.approve(request, "shop", end_user="zoe@example.com", **extra)
        assert "an end user may not send it" in detail(refusal, 403)
    await stack.signal(request, "approve", by="ana", end_user="zoe@example.com")
    await stack.event(run_id, "decision.refused", "only a service")

    await stack.approve(request, "shop", end_user="zoe@example.com")
    await stack.ended(run_id)
    assert concierge.done == [("zoe@example.com", 30, [])]
    (record,) = [r async for r in Audit(stack.ledger.db).records() if r.run_id == run_id]
    (vote,) = record.decisions
    assert (vote.by, vote.role, vote.via) == ("end_user:zoe@example.com", "end_user", "shop")
    assert record.end_user == "zoe@example.com"


async def test_with_no_end_user_their_rule_denies_and_questions_go_to_staff(stack, concierge):
    run = await stack.ended(await stack.start("refund 30"))
    assert "asks the end user, and this run has none" in concierge.prompts[-1]
    question = await stack.pending(await stack.start("ask"))
    assert (question["rules"][0]["approvers"], run["end_user"]) == (None, None)
    assert "end_users: true" in detail(
        await stack.post("/v1/runs", "backend", agent="concierge", input="Hi", end_user="zoe"), 403
    )


async def test_rules_and_tools_read_the_end_user_and_only_a_rule_that_names_them_asks_them(sayso):
    @tool(requires_approval=False)
    def greet(ctx: ToolContext) -> str | Ask:
        return f"{ctx.end_user}: {ctx.answers[0]}" if ctx.answers else Ask("Sure?", to=["end_user"])

    @tool
    def pay() -> str:
        return "Paid."

    rules = [{"tool": "pay", "when": "end_user == 'vip'", "effect": "allow"}]
    agent = Agent("clerk", scripted(call("pay"), call("greet"), echo), tools=[pay, greet])
    stack = await sayso(agent, services=CONFIG["services"], rules=rules)
    anyones = await stack.pending(await stack.start("Go.", "shop", end_user="zoe"))
    detail(await stack.approve(anyones, "shop", end_user="zoe"), 404)
    question = await stack.pending(run_id := await stack.start("Go.", "shop", end_user="vip"))
    detail(await stack.reply(question, "No", "ana"), 403)
    await stack.reply(question, "Yes", "shop", end_user="vip")
    assert told(await stack.ended(run_id)) == ["vip: Yes"]


async def test_staff_cannot_take_the_customers_seat_or_go_on_in_their_name(sayso):
    stack = await sayso(Concierge().agent(), delegation=True, **CONFIG)
    zoe = Customer(stack, "zoe")
    request = await stack.pending(run_id := await zoe.say("chat", "refund 30"))
    moved = await stack.post(
        f"/v1/requests/{request['id']}/reassign", to="ben", **{"from": "end_user"}
    )
    detail(moved, 422)
    await zoe.post(f"/v1/requests/{request['id']}/reject")
    await stack.ended(run_id)
    assert "only shop" in detail(await stack.post("/v1/runs", input="Hi", continues=run_id), 403)
    more = await stack.post(f"/v1/conversations/{run_id}/messages", text="Hi")
    assert "Only its end user's service" in detail(more, 403)


async def test_a_stricter_rule_keeps_the_customers_vote_and_asks_for_the_rest(sayso):
    concierge = Concierge()
    stack = await sayso(concierge.agent(), **CONFIG)
    request = await stack.pending(run_id := await stack.start("refund 30", "shop", end_user="zoe"))
    both = {"name": "both", "tool": "refund", "effect": "ask", "quorum": 2}
    await stack.deploy(rules=[both | {"approvers": ["end_user", "finance"]}])
    await stack.approve(request, "shop", end_user="zoe")
    await stack.event(run_id, "request.reopened")
    await stack.approve(request, "ben")
    await stack.ended(run_id)
    assert concierge.done == [("zoe", 30, [])]


async def test_a_note_is_for_approvers_and_admins_alone(stack, concierge):
    request = await stack.pending(await stack.start("refund 900", "shop", on_behalf_of="dee"))
    own = await stack.reject(request, "ben", reason="Not this time", note="Suspected fraud")
    assert own.json()["decisions"][0]["note"] == "Suspected fraud"
    await stack.ended(run_id := request["run_id"])
    paths = "/v1/requests", f"/v1/requests/{request['id']}", f"/v1/runs/{run_id}/events"
    for name, reads_it in {"ana": True, "cy": True, "dee": False, "shop": False}.items():
        said = json.dumps([await stack.read(path, name) for path in paths])
        assert ("Suspected fraud" in said, "Not this time" in said) == (reads_it, True)
    assert (await stack.read("/v1/requests", "dee", q="fraud"))["items"] == []
    assert "fraud" not in str(concierge.prompts)
    history = await stack.temporal.get_workflow_handle(run_id).fetch_history()
    assert "fraud" not in str(history.events)


@pytest.mark.parametrize("header", ["", " ", "zoe, max", "z" * 201])
async def test_a_header_that_names_nobody_never_gives_the_services_own_rights(stack, header):
    await stack.ended(run_id := await stack.start("Hi", "shop"))
    headers = {"Sayso-End-User": header.strip()}
    response = await stack.send("GET", f"/v1/runs/{run_id}", "shop", headers=headers)
    assert "Sayso-End-User" in detail(response, 422)


def bodies_with(id):
    """A body for each kind of route, with the id in every place that takes one."""
    approval = {"id": f"{id}.1", "approved": True}
    answered = {"type": "tool-refund", "toolCallId": f"{id}.1", "state": "approval-responded"}
    attached = {"type": "file", "mediaType": "text/plain", "url": f"/v1/files/{id}"}
    resume = [{"interruptId": f"{id}.1", "status": "resolved", "payload": {"approved": True}}]
    said = {"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}], "content": "Hi"}
    return {
        "conversations": [{"text": "Hi"}, {"text": "Hi", "agent": "concierge", "files": [id]}],
        "ai-sdk": [
            {"id": id, "messages": [{key: said[key] for key in ("id", "role", "parts")}]},
            {"id": "own", "messages": [{"id": "n", "role": "user", "parts": [attached]}]},
            {
                "id": "own",
                "messages": [{"role": "assistant", "parts": [answered | {"approval": approval}]}],
            },
        ],
        "ag-ui": [
            {"threadId": id, "runId": "1"},
            {"threadId": "own", "runId": "1", "resume": resume},
        ],
        "reply": [{"answer": "Yes"}],
        "runs": [{}, {"text": "Hi"}, {"input": "Hi", "continues": id}],
    }


async def everything(customer, ids, skipping="^$"):
    """Try every route under /v1 with each of the ids, and yield the replies."""
    paths = document()["paths"]
    routes = [(verb, path) for path in paths for verb in paths[path] if path.startswith("/v1")]
    for (verb, template), id in itertools.product(routes, ids):
        if verb == "post" and re.search(skipping, template):
            continue
        path = re.sub(r"\{\w+\}", id, template.replace("{agent}", "concierge"))
        fitting = [bodies for name, bodies in bodies_with(id).items() if f"/{name}" in template]
        for body in (fitting or [[{}]])[0] if verb == "post" else [None]:
            yield verb, template, await customer.send(verb, path, json=body)


async def test_no_route_and_no_id_lets_one_customer_reach_another(stack, concierge, zoe, chat):
    upload = await zoe.send("POST", "/v1/files", files={"file": ("zoes.txt", b"zoes receipt")})
    spare = await zoe.send("POST", "/v1/files", files={"file": ("zoes.txt", b"zoes spare")})
    files = [upload.json()["id"], spare.json()["id"]]
    await stack.ended(first := await zoe.say(chat, "say zoes words", files=files[:1]))
    run_id = await zoe.say(chat, "refund 31 and ask and refund 931")
    await stack.pending(run_id)
    requests = (await stack.read("/v1/requests", run_id=run_id))["items"]
    ids = [chat, first, run_id, *files, *(each["id"] for each in requests)]
    before = await stack.events(run_id)

    # The second has her id, but another service vouches for it.
    for stranger in (Customer(stack, "max"), Customer(stack, "zoe", "rival")):
        await stack.ended(await stranger.say("own", "Hi"))
        async for verb, path, reply in everything(stranger, ids):
            assert reply.status_code < 500, (verb, path, reply.text)
            assert not re.search(r'zoes|"amount"|Which one', reply.text), (verb, path, reply.text)
    assert await stack.events(run_id) == before
    assert "zoes" not in str(concierge.prompts[1:])
    assert [(await stack.request(each))["decisions"] for each in requests] == [[]] * 3


async def test_nothing_of_staffs_reaches_the_customer_by_any_route(stack, concierge, zoe, chat):
    body = {"agent": "concierge", "end_user": "zoe", "context": {"segment": "STAFF-context"}}
    path = f"/v1/conversations/{chat}/messages"
    run_id = (await stack.post(path, "shop", text="book Rome and refund 987", **body)).json()[
        "run_id"
    ]
    booking, refund = [await stack.pending(run_id, tool=name) for name in ("book", "refund")]
    async with Stream(stack, run_id, "shop", Sayso_End_User="zoe") as live:
        await live.until(lambda: len(live.of("request")) == 2)
        await stack.post(f"/v1/runs/{run_id}/messages", text="STAFF-steering")
        await stack.approve(refund, "cy", comment="STAFF-comment", note="STAFF-note")
        await eventually(lambda: concierge.done)
        await stack.reject(booking, "ben", reason="STAFF-reason", note="STAFF-note", stop_run=True)
        await live.until()
    assert [each["request"] is None for each in live.of("request")[:2]] == [False, True]
    said = [json.dumps(live.events)]
    # A new message is left out, because the agent is meant to know the reason for a rejection.
    ids = chat, run_id, booking["id"], refund["id"]
    said += [reply.text async for *_, reply in everything(zoe, ids, skipping="chat|conversations")]
    said = "".join(said).replace("refund 987", "").replace(f"'{refund['id']}'", "")
    assert "Rome" in said
    assert not re.findall(rf"STAFF-\w+|\bben\b|\bcy\b|finance|987\.0|{refund['id']}", said)
