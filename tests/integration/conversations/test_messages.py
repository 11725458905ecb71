"""Conversations by id: one line of runs, however its messages arrive."""

import asyncio

from tests.support.concierge import Customer
from tests.support.stack import detail


def path_of(chat):
    return f"/v1/conversations/{chat}/messages"


async def test_each_message_starts_the_next_run_and_sending_it_again_is_safe(
    stack, concierge, chat
):
    first = {"text": "say One.", "id": "a", "agent": "concierge", "context": {"tenant": "acme"}}
    one = (await stack.post(path_of(chat), "backend", **first)).json()
    await stack.ended(one["run_id"])
    two = (await stack.post(path_of(chat), "backend", text="say Two.", id="b")).json()
    run = await stack.ended(two["run_id"])
    assert (run["continues"], run["context"]) == (one["run_id"], {"tenant": "acme"})
    assert run["conversation_id"] == chat
    for body, earlier in ((first, one), ({"text": "say Two.", "id": "b"}, two)):
        again = await stack.post(path_of(chat), "backend", **body)
        assert (again.status_code, again.json()["run_id"]) == (200, earlier["run_id"])
        other = await stack.post(path_of(chat), "backend", **body | {"text": "Else"})
        assert other.json()["code"] == "id_taken"
    assert concierge.prompts == ["say One.", "say Two."]

    texts, cursor = [], {}
    while cursor is not None:
        page = await stack.read(path_of(chat), "backend", limit=3, **cursor)
        texts += [message["text"] for message in page["items"]]
        cursor = page["next_cursor"] and {"cursor": page["next_cursor"]}
    assert texts == ["Two.", "say Two.", "One.", "say One."]
    assert (await stack.read(path_of(one["run_id"])))["items"][0]["text"] == "Two."
    forged = await stack.get(path_of(chat), "backend", cursor=f"{one['run_id']}~1~1~0~abc")
    assert "cursor" in detail(forged, 422)


async def test_messages_that_race_never_fork_it_and_each_is_read_once(stack, concierge, chat):
    for round in range(2):
        bodies = [{"text": f"<{round}.{n}>", "id": f"{round}.{n}"} for n in range(5)] * 2
        posts = (stack.post(path_of(chat), agent="concierge", **body) for body in bodies)
        replies = await asyncio.gather(*posts)
        assert {reply.status_code for reply in replies} <= {200, 201}
        runs = [await stack.ended(id) for id in {reply.json()["run_id"] for reply in replies}]
        assert len({run["continues"] for run in runs}) == len(runs)
    said = [m["text"] for m in (await stack.read(path_of(chat)))["items"] if m["role"] == "user"]
    assert sorted(said) == [f"<{round}.{n}>" for round in range(2) for n in range(5)]
    assert [" ".join(concierge.prompts).count(text) for text in said] == [1] * 10


async def test_a_chain_of_follow_ups_is_a_conversation_under_any_of_its_ids(stack):
    await stack.ended(first := await stack.start("say One.", by="dee"))
    await stack.ended(second := await stack.start("say Two.", by="dee", continues=first))
    third = (await stack.post(path_of(first), "dee", text="say Three.")).json()["run_id"]
    assert (await stack.ended(third))["continues"] == second
    assert len((await stack.read(path_of(second), "dee"))["items"]) == 6
    detail(await stack.get(path_of(first), "ben"), 404)


async def test_a_message_cannot_change_the_agent_or_the_context(stack, zoe, chat):
    assert "first message needs it" in detail(await stack.post(path_of(chat), text="Hi"), 422)
    with_context = {"text": "Hi", "agent": "concierge", "context": {"limit": 10}}
    detail(await stack.post(path_of(chat), "dee", **with_context), 403)
    assert "Sayso-Context" in detail(await zoe.post(path_of(chat), **with_context), 403)

    body, header = {"text": "Hi", "agent": "concierge"}, {"Sayso-Context": '{"limit": 10}'}
    run_id = (await zoe.send("POST", path_of(chat), json=body, headers=header)).json()["run_id"]
    assert (await stack.ended(run_id))["context"] == {"limit": 10}
    raised = await stack.post(path_of(chat), "shop", text="Hi", context={"limit": 99})
    assert "keeps the context" in detail(raised, 422)
    assert "keeps its agent" in detail(await zoe.post(path_of(chat), text="Hi", agent="boss"), 422)


async def test_a_secret_of_an_earlier_run_is_masked_in_a_later_message(stack, chat):
    body = {"agent": "concierge", "context": {"api_key": "k-12345"}}
    await stack.ended((await stack.post(path_of(chat), text="Hi", **body)).json()["run_id"])
    later = (await stack.post(path_of(chat), text="say It is k-12345")).json()
    assert (later["text"], (await stack.ended(later["run_id"]))["output"]) == (
        "say It is ********",
        "It is ********",
    )


async def test_an_erased_conversation_is_gone_for_good(stack, zoe, chat):
    await stack.ended(run_id := await zoe.say(chat, "Hi"))
    await stack.ledger.erasure.erase(run_id, "ana")
    assert (await zoe.post(path_of(chat), text="Hi")).json()["code"] == "erased"
    for path in (path_of(chat), f"/v1/chat/ai-sdk/concierge/{chat}"):
        assert (await zoe.send("GET", path)).json()["code"] == "erased"


async def test_an_admins_follow_up_is_a_branch_that_leaves_the_conversation_working(stack, chat):
    body = {"text": "say One.", "agent": "concierge"}
    await stack.ended(first := (await stack.post(path_of(chat), "dee", **body)).json()["run_id"])
    await stack.ended((await stack.post(path_of(first), "ana", text="say Admin.")).json()["run_id"])
    await stack.ended((await stack.post(path_of(chat), "dee", text="say Two.")).json()["run_id"])
    texts = [message["text"] for message in (await stack.read(path_of(chat), "dee"))["items"]]
    assert texts == ["Two.", "say Two.", "One.", "say One."]


async def test_a_customers_runs_can_be_found(stack, chat):
    await stack.ended(run_id := await Customer(stack, chat).say(chat, "Hi"))
    found = await stack.read("/v1/runs", q=f"end_user:{chat}")
    assert [run["id"] for run in found["items"]] == [run_id]
