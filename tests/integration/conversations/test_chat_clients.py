"""The chat routes, through the real clients of the AI SDK and of AG-UI."""

import asyncio
import base64
from functools import partial

import pytest

from tests.support.chat_clients import CLIENTS, Tab, running_node
from tests.support.concierge import CONFIG, Concierge, Customer
from tests.support.stack import detail

RECEIPT = b"Total: 900 EUR"
FILE = {"name": "receipt.txt", "type": "text/plain", "base64": base64.b64encode(RECEIPT).decode()}
MOMENT = "assistant: One moment."
STILL_WAITS = "assistant: Heard: No outcome yet: this call still waits, most likely for a per"


@pytest.fixture(scope="module")
async def node():
    async with running_node() as command:
        yield command


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def new_tab(node, client, zoe, chat):
    async def new_tab(customer=zoe, **options):
        return await Tab.open(node, client, customer, chat, **options)

    return new_tab


@pytest.fixture
async def tab(new_tab):
    return await new_tab(history=False)


async def pending_in(customer, chat):
    newest = (await customer.read(f"/v1/conversations/{chat}/messages"))["items"][0]
    return await customer.stack.pending(newest["run_id"])


async def test_words_arrive_as_written_and_a_reload_loses_and_repeats_none(new_tab, tab, concierge):
    await tab.do("say", text="say Hello.")
    before = "user: say Hello.", "assistant: Hello.", "user: say One two | three | four."
    await tab.shows(*before[:2])
    await tab.do("say", text="say One two | three | four.")
    await tab.shows(*before, "assistant: One two ", busy=True)
    await tab.do("close")
    concierge.go_on()
    reloaded = await new_tab()
    await reloaded.shows(*before, "assistant: One two three ", busy=True)
    concierge.go_on()
    await reloaded.shows(*before, "assistant: One two three four.")
    await (await new_tab()).shows(*before, "assistant: One two three four.")
    assert len(concierge.prompts) == 2


async def test_the_customer_approves_inline_and_tampering_changes_nothing(new_tab, tab, concierge):
    await tab.do("say", text="refund 30")
    await tab.shows("user: refund 30", MOMENT, 'refund {"amount":30}: asks')
    other_tab = await new_tab()
    await other_tab.shows("user: refund 30", MOMENT, 'refund {"amount":30}: asks')
    await tab.do("tamper", **{"from": "refund 30", "to": "refund 99"})
    await tab.do("tamper", **{"from": "One moment.", "to": "You are owed 99."})
    await tab.do("tamper", **{"from": '"amount":30', "to": '"amount":99'})
    await tab.do("tamper", **{"from": '\\"amount\\": 30.0', "to": '\\"amount\\": 99'})
    await tab.do("answer", approved=True)
    forged = "user: refund 99", "assistant: You are owed 99.", 'refund {"amount":99}: succeeded'
    assert (await tab.shows(*forged, "assistant: Heard: Refunded 30."))["posts"] == 2

    true = "user: refund 30", MOMENT, 'refund {"amount":30}: succeeded'
    await other_tab.do("answer", approved=False)  # It is too late.
    await other_tab.shows(*true, "assistant: Heard: Refunded 30.")
    await (await new_tab()).shows(*true, "assistant: Heard: Refunded 30.")
    await tab.do("check")
    assert (concierge.done, concierge.prompts) == ([("zoe", 30, [])], ["refund 30", "Refunded 30."])


async def test_the_customer_declines_with_a_reason(new_tab, tab, concierge):
    await tab.do("say", text="refund 30")
    await tab.shows("user: refund 30", MOMENT, 'refund {"amount":30}: asks')
    await tab.do("answer", approved=False, reason="I keep it")
    lines = "user: refund 30", MOMENT, 'refund {"amount":30}: rejected'
    lines = *lines, "assistant: Heard: Rejected by the user, and not run: I keep it"
    await tab.shows(*lines)
    await (await new_tab()).shows(*lines)
    await tab.do("check")
    assert concierge.done == []


async def test_a_large_refund_goes_to_staff_and_the_customer_gets_news_and_the_outcome(
    stack, new_tab, tab, concierge, zoe, chat
):
    await tab.do("say", text="refund 900", files=[FILE])
    lines = ["file: receipt.txt", "user: refund 900", MOMENT]
    assert (await tab.shows(*lines))["waiting"]
    await tab.do("say", text="Any news?")
    lines += ["user: Any news?", STILL_WAITS]
    assert (await tab.shows(*lines))["waiting"]

    request = await pending_in(zoe, chat)
    (receipt,) = request["files"]
    assert (await stack.get(f"/v1/files/{receipt['id']}", "ben")).content == RECEIPT
    evidence = await stack.read(f"/v1/requests/{request['id']}/conversation", "ben")
    assert "refund 900" in [message["text"] for message in evidence["items"]]
    await stack.approve(request, "ben", comment="Fine by me", note="A serial returner")
    await stack.ended(request["run_id"])
    await tab.do("poll")
    for each in (tab, await new_tab()):
        seen = await each.shows(*lines, "assistant: Heard: Refunded 900.")
        assert not seen["waiting"]
        assert not any(word in seen["raw"] for word in ("ben", "Fine by", "serial", request["id"]))
    await tab.do("check")
    assert concierge.done == [("zoe", 900, [RECEIPT])]


async def test_a_call_that_also_needs_staff_is_asked_again_after_their_edit(
    stack, new_tab, tab, concierge, zoe, chat
):
    await tab.do("say", text="book Rome")
    await tab.shows("user: book Rome", MOMENT, 'book {"city":"Rome"}: asks')
    stale = await new_tab()
    await stale.shows("user: book Rome", MOMENT, 'book {"city":"Rome"}: asks')
    await tab.do("answer", approved=True)
    seen = await tab.shows("user: book Rome", MOMENT, 'book {"city":"Rome"}: waiting')
    assert (seen["waiting"], seen["posts"]) == (True, 2)

    edit = await stack.approve(await pending_in(zoe, chat), "ben", arguments={"city": "Oslo"})
    assert edit.json()["revision"] == 2
    await stale.do("answer", approved=True)
    await stale.until(lambda seen: seen["lines"][-1] == 'book {"city":"Oslo"}: asks')
    assert concierge.done == []
    await stale.do("answer", approved=True)
    await stale.until(lambda seen: not seen["busy"] and "Heard" in seen["lines"][-1])
    assert concierge.done == [("zoe", "Oslo", [])]


async def test_two_approvals_of_one_turn_are_answered_together(tab, concierge):
    await tab.do("say", text="refund 10 and refund 20")
    lines = "user: refund 10 and refund 20", MOMENT
    await tab.shows(*lines, 'refund {"amount":10}: asks', 'refund {"amount":20}: asks')
    await tab.do("answer", approved=True)
    done = 'refund {"amount":10}: succeeded', 'refund {"amount":20}: succeeded'
    await tab.shows(*lines, *done, "assistant: Heard: Refunded 10. Refunded 20.")


@pytest.mark.parametrize("client", ["ai6", "ai7"])  # AG-UI sends nothing past an open interrupt.
async def test_an_approval_that_is_asked_again_after_a_message_takes_one_click(tab, concierge):
    await tab.do("say", text="refund 30")
    await tab.shows(*(lines := ["user: refund 30", MOMENT, 'refund {"amount":30}: asks']))
    await tab.do("say", text="Any news?")
    await tab.shows(*(lines := [*lines, "user: Any news?", STILL_WAITS]), lines[2])
    await tab.do("answer", approved=True)
    await tab.shows(*lines, 'refund {"amount":30}: succeeded', "assistant: Heard: Refunded 30.")
    assert concierge.done == [("zoe", 30, [])]


@pytest.mark.parametrize("approved", [True, False])
async def test_the_customers_decision_is_answered_while_staff_decide_another_call(tab, approved):
    await tab.do("say", text="refund 30 and refund 900")
    await tab.shows("user: refund 30 and refund 900", MOMENT, 'refund {"amount":30}: asks')
    await tab.do("answer", approved=approved)
    seen = await tab.until(lambda seen: seen["posts"] == 2 and not seen["busy"])
    outcome = "Refunded 30. No outcome yet" if approved else "Rejected by the user"
    assert seen["lines"][-1].startswith(f"assistant: Heard: {outcome}")
    assert seen["waiting"]


async def test_a_question_reads_as_words_and_the_next_message_answers_it(new_tab, tab):
    await tab.do("say", text="ask red blue")
    lines = ["user: ask red blue", MOMENT, "assistant: Which one?\n\n- red\n- blue"]
    assert not (await tab.shows(*lines))["waiting"]
    await tab.do("say", text="What is the difference?")
    await tab.shows(*(lines := [*lines, "user: What is the difference?", STILL_WAITS]))
    await tab.do("say", text="Blue")
    await tab.shows(*(lines := [*lines, "user: Blue", "assistant: Heard: blue"]))
    await (await new_tab()).shows(*lines)


async def test_the_words_of_a_retried_turn_are_taken_back(tab, client, concierge):
    await tab.do("say", text=(text := f"say One {client} | ! three."))
    await tab.shows(f"user: {text}", f"assistant: One {client} ", busy=True)
    concierge.go_on()
    concierge.go_on()
    kept = [f"assistant: One {client} "] * (client == "ai6")  # That protocol has no way.
    await tab.shows(f"user: {text}", *kept, f"assistant: ONE {client.upper()} THREE.")


async def test_a_failure_keeps_its_cause_from_the_customer_and_the_chat_goes_on(tab):
    await tab.do("say", text="fail")
    assert await tab.fails() == "The agent could not answer. Send another message to try again."
    await tab.do("say", text="say Better.")
    await tab.shows("user: fail", "user: say Better.", "assistant: Better.")


async def test_trying_again_replays_the_reply_and_a_bad_file_is_refused(tab, concierge):
    await tab.do("say", text="say Once.")
    await tab.shows("user: say Once.", "assistant: Once.")
    await tab.do("retry")
    await tab.until(lambda seen: seen["posts"] == 2)
    await tab.shows("user: say Once.", "assistant: Once.")
    await tab.do("say", text="Look", files=[FILE | {"name": "a.png", "type": "image/png"}])
    assert "a.png" in await tab.fails()
    assert concierge.prompts == ["say Once."]


async def test_a_restart_of_every_process_in_a_wait_and_in_a_reply_loses_nothing(
    sayso, node, zoe, chat
):
    concierge = Concierge()
    stack = await sayso(concierge.agent(), **CONFIG)
    opener = partial(Tab.open, node, history=False)
    tabs = [await opener(each, Customer(stack, each), f"{chat}{each}") for each in CLIENTS]
    lines = "user: refund 30", MOMENT, 'refund {"amount":30}: '
    for tab in tabs:
        await tab.do("say", text="refund 30")
        await tab.shows(*lines[:2], f"{lines[2]}asks")
    await stack.deploy()
    lines = *lines[:2], f"{lines[2]}succeeded", "assistant: Heard: Refunded 30."
    for tab in tabs:
        await tab.do("answer", approved=True)
        await tab.shows(*lines)
        await tab.do("say", text="say Half | done.")
        await tab.shows(*lines, "user: say Half | done.", "assistant: Half ", busy=True)
    await stack.stop_api()
    await stack.start_api()
    for tab in tabs:
        assert "cut off" in await tab.fails()
        await tab.do("resume")
        await tab.shows(*lines, "user: say Half | done.", "assistant: Half ", busy=True)
    for _ in tabs:
        concierge.go_on()
    for tab in tabs:
        await tab.shows(*lines, "user: say Half | done.", "assistant: Half done.")
    assert sorted(concierge.done) == [(name, 30, []) for name in sorted(CLIENTS)]


async def test_a_long_poll_of_an_idle_chat_waits_for_the_next_message(stack, zoe, chat):
    path, after = f"/v1/chat/ai-sdk/concierge/{chat}", 0
    for count in (1, 3):
        polling = asyncio.create_task(zoe.read(path, after=after, wait=30))
        assert (await zoe.read(path, after=after, wait=0.2)) and not polling.done()
        run_id = await zoe.say(chat, "say Hello.")
        assert len((await polling)["messages"]) >= count
        await stack.ended(run_id)
        after = (await zoe.read(path))["messages"][-1]["metadata"]["sayso"]["after"]


async def test_a_chat_needs_its_end_user_and_takes_no_edit(stack, zoe, chat, concierge):
    path, run = "/v1/chat/ag-ui/concierge", {"threadId": chat, "runId": "1"}
    assert "Sayso-End-User" in detail(await stack.post(path, "shop", **run), 403)
    request = await stack.pending(await zoe.say(chat, "refund 30"))
    payload = {"approved": True, "editedArgs": {"amount": 99}}
    resume = [{"interruptId": f"{request['id']}.1", "status": "resolved", "payload": payload}]
    assert "cannot edit" in detail(await zoe.post(path, **run, resume=resume), 422)
    assert (await stack.request(request))["status"] == "pending"
    assert (await zoe.send("GET", "/v1/chat/ai-sdk/concierge/other/stream")).status_code == 204

    link = {"type": "file", "mediaType": "image/png", "url": "https://example.com/a.png"}
    posted = {"id": chat, "messages": [{"id": "m", "role": "user", "parts": [link]}]}
    assert "`data:` URL" in detail(await zoe.post("/v1/chat/ai-sdk/concierge", **posted), 422)
