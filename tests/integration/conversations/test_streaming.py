"""A run's stream: words as they are written, for readers who come late, leave and come back."""

import pytest
import sqlalchemy as sa

from sayso import Agent, tool
from sayso.agents.scripted import call, scripted
from sayso.ledger.db import schema
from sayso.ledger.db.crypto_keys import new_key
from tests.support.concierge import CONFIG, Concierge, Stream
from tests.support.stack import detail, eventually


def stored_pieces(stack):
    with stack.ledger.db.reading() as tx:
        return tx.execute(sa.select(sa.type_coerce(schema.drafts.c.piece, sa.Text))).scalars().all()


@pytest.mark.parametrize("ledger_url", ["postgresql", "pgbouncer"], indirect=True)
async def test_words_come_before_the_reply_ends_and_leave_nothing_behind(sayso, ledger_url):
    concierge, keys = Concierge(), {"encryption_keys": new_key()}
    stack = await sayso(concierge.agent(), database_url=ledger_url, settings=keys, **CONFIG)
    run_id = await stack.start("say One two | three four | five.")
    async with Stream(stack, run_id) as stream:
        await stream.until(lambda: stream.text == "One two ")
        (piece,) = stored_pieces(stack)
        assert "One two" not in piece
        concierge.go_on()
        await stream.until(lambda: stream.text == "One two three four ")
        concierge.go_on()
        await stream.until()
    assert [each["text"] for each in stream.of("text")] == ["One two ", "three four ", "five."]
    assert stream.of("end")[0]["run"]["output"] == stream.text
    await eventually(lambda: not stored_pieces(stack))


async def test_streaming_adds_nothing_to_the_history(stack, concierge):
    async def history(run_id):
        handle = stack.temporal.get_workflow_handle(run_id)
        await handle.result()
        return [event.event_type for event in (await handle.fetch_history()).events]

    run_id = await stack.start("say One | two | three.")
    async with Stream(stack, run_id) as stream:
        for so_far in ("One ", "One two "):
            await stream.until(lambda: stream.text == so_far)  # noqa: B023
            concierge.go_on()
    assert await history(run_id) == await history(await stack.start("say Hi."))


async def test_a_reader_joins_late_or_comes_back_and_gets_each_word_once(stack, concierge):
    run_id = await stack.start("say One two | three | four.")
    async with Stream(stack, run_id) as first:
        await first.until(lambda: first.text == "One two ")
    concierge.go_on()
    async with Stream(stack, run_id) as late:
        await late.until(lambda: late.text == "One two three ")
    async with Stream(stack, run_id, Last_Event_ID=first.last_id) as back:
        await back.until(lambda: back.text == "three ")
    concierge.go_on()
    await stack.ended(run_id)
    async with Stream(stack, run_id, Last_Event_ID=back.last_id) as last:
        await last.until()
    assert last.events[0] == ("text", {"step": 0, "text": "four."})
    assert [kind for kind, _ in last.events] == ["text", "end"]
    bad = await stack.send("GET", f"/v1/runs/{run_id}/stream", headers={"Last-Event-ID": "7"})
    assert "Last-Event-ID" in detail(bad, 422)


async def test_a_retried_turn_is_taken_back_even_from_a_reader_who_was_away(stack, concierge):
    run_id = await stack.start("say One two | ! three.")
    async with Stream(stack, run_id) as stays:
        async with Stream(stack, run_id) as leaves:
            await leaves.until(lambda: leaves.text == "One two ")
        await stays.until(lambda: stays.text == "One two ")
        concierge.go_on()
        await stays.until(lambda: stays.text == "ONE TWO ")
        concierge.go_on()
        await stays.until()
    assert (stays.text, stays.of("reset")) == ("ONE TWO THREE.", [{"step": 0}])
    async with Stream(stack, run_id, Last_Event_ID=leaves.last_id) as back:
        await back.until()
    assert back.events[:2] == [("reset", {"step": 0}), ("text", {"step": 0, "text": stays.text})]


async def test_calls_and_requests_come_in_order_and_only_to_those_who_see_them(stack):
    run_id = await stack.start("find and refund 300", by="dee")
    async with Stream(stack, run_id, "dee") as starter, Stream(stack, run_id, "dee") as again:
        await starter.until(lambda: starter.of("request"))
        await stack.approve(starter.of("request")[0], "ben")
        await starter.until()
        await again.until()
    calls = [(each["tool"], each["status"]) for each in starter.of("call")]
    assert [status for name, status in calls if name == "refund"] == [
        "waiting",
        "running",
        "succeeded",
    ]
    assert ("find", "succeeded") in calls
    assert [each["pending"] for each in starter.of("request")][::-1][0] is False
    assert starter.text == "One moment./Heard: On its way. Refunded 300."
    async with Stream(stack, run_id, "ben") as reviewer:
        await reviewer.until()
    assert {each["tool"] for each in reviewer.of("call")} == {"refund"}
    detail(await stack.get(f"/v1/runs/{run_id}/stream", "backend"), 404)


async def test_a_reply_that_is_longer_than_an_event_comes_whole(stack):
    text = "word " * 5000 + "end."
    await stack.ended(run_id := await stack.start(f"say {text}"))
    async with Stream(stack, run_id) as stream:
        await stream.until()
    assert stream.text == text


async def test_a_secret_of_the_context_is_masked_while_the_reply_is_written(stack, concierge):
    text = "say It is open | sesame now, or password=hunter22 too | really."
    run_id = await stack.start(text, context={"passphrase": "open sesame"})
    async with Stream(stack, run_id) as stream:
        await stream.until(lambda: stream.text)
        assert stream.text == "It is "
        concierge.go_on()
        await stream.until(lambda: "too" in stream.text)
        concierge.go_on()
        await stream.until()
    assert stream.text == "It is ******** now, or password=******** too really."
    assert not stream.of("reset")


async def test_words_wait_for_the_call_that_may_reveal_one_of_them_as_a_secret(sayso):
    @tool(secret=["word"], requires_approval=False)
    def unlock(word: str) -> str:
        return "Open."

    turn = ["I will try swordfish as the word for you now.", call("unlock", word="swordfish")]
    stack = await sayso(Agent("locksmith", scripted(turn, "Done.", pace=0.02), tools=[unlock]))
    async with Stream(stack, await stack.start()) as stream:
        await stream.until()
    assert stream.text == "I will try ******** as the word for you now./Done."
    assert "swordfish" not in str(stream.events)
