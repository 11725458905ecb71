"""Slack's cards, clicks and modals."""

import asyncio
import json
from urllib.parse import urlencode

import pytest

from sayso import tool
from sayso.agents.scripted import call
from sayso.core.errors import Unavailable
from sayso.core.requests.notices import due
from tests.support.channels import PEOPLE, TWO_OF_FINANCE
from tests.support.flag import Flag
from tests.support.shop import REFUND, told
from tests.support.slack_server import APP_TOKEN, TOKEN, texts
from tests.support.stack import eventually

both_ways = pytest.mark.parametrize("way", ["http", "socket"])


@pytest.fixture
def asking(sayso, shop, slack):
    async def start(*turns, way="http", **config):
        agent, channels = shop.agent(*turns or [REFUND]), {"ops": slack.config(way=way)}
        stack = await sayso(agent, people=PEOPLE, channels=channels, notify=["ops"], **config)
        slack.http = stack.http if way == "http" else None
        return stack, await stack.start()

    return start


@both_ways
async def test_buttons_and_modals_approve_reject_and_reply(asking, slack, shop, way, logged):
    long_choice = "Blue & " * 25
    questions = [
        call("ask_human", question="Why?"),
        call("ask_human", question="Which?", choices=["Red", long_choice.strip()]),
    ]
    turn = [REFUND, call("refund", order_id="B2", amount=5), *questions]
    stack, run = await asking(turn, way=way)
    card = await slack.post('"amount": 300')
    request = await stack.pending(run, arguments=REFUND.arguments)
    assert list(card.buttons) == ["approve", "reject"]
    assert f"<{stack.url}/requests/{request['id']}|" in card.text
    assert (card.body["unfurl_links"], card.body["unfurl_media"]) == (False, False)

    for action in card.buttons:
        await slack.click(card, action, "USTRANGER")
        assert "You are not among Sayso's people" in await slack.whisper("USTRANGER")
    assert (await stack.request(request), slack.views) == (request, [])

    await slack.click(card, "approve", "UBEN")
    assert (await slack.whisper("UBEN")).startswith("Approved by ben. The call ")
    await eventually(lambda: "Approved by ben" in card.text and not card.buttons)
    assert (await stack.request(request))["decisions"][0]["via"] == "slack"

    await slack.click(await slack.post("B2"), "reject", "UCY")
    assert await slack.submit(await slack.view(), "UCY", "Not <this> one") is None
    await slack.post("Rejected by cy: Not &lt;this&gt; one")

    await slack.click(await slack.post("Why?"), "reply", "UANA")
    view = await slack.view()
    assert "The answer is empty" in (await slack.submit(view, "UANA", "  "))["errors"]["text"]
    await slack.submit(view, "UANA", "Because")
    await slack.click(await slack.post("Which?"), "reply", "UANA")
    await slack.submit(await slack.view(), "UANA", option=1)

    assert told(await stack.ended(run)) == [
        "Refunded 300 on A1.",
        "Rejected by cy, and not run: Not <this> one",
        "Because",
        long_choice.strip(),
    ]
    assert shop.refunds == [300]
    assert not [secret for secret in (TOKEN, APP_TOKEN, "ticket-") if secret in logged()]


async def test_a_click_without_a_fresh_signature_changes_nothing(asking, slack):
    stack, run = await asking()
    card, request = await slack.post(), await stack.pending(run)
    body = urlencode({"payload": json.dumps(slack.pressing(card.buttons["approve"], "UANA"))})
    assert (await slack.signed(body, secret="f" * 32)).status_code == 401
    assert (await slack.signed(body, age=600)).status_code == 401
    assert (await stack.http.post("/slack/interactions", content=body)).status_code == 401
    assert (await slack.signed("payload=%7B")).status_code == 422
    for foreign in ([], {"type": "shortcut"}, slack.pressing({"action_id": "other"}, "UANA")):
        assert await slack.deliver(foreign) is None
    assert await stack.request(request) == request

    for _ in range(2):
        assert (await slack.signed(body)).status_code == 200
        assert (await slack.whisper("UANA")).startswith("Approved by ana. The call ")
    assert len((await stack.request(request))["decisions"]) == 1


async def test_slacks_unsigned_certificate_check_is_answered_and_carries_nothing_in(asking, slack):
    stack, run = await asking()
    card, request = await slack.post(), await stack.pending(run)
    click = urlencode({"payload": json.dumps(slack.pressing(card.buttons["approve"], "UANA"))})
    for body, status in [
        ("ssl_check=1&token=old", 200),
        (f"ssl_check=1&{click}", 200),
        (f"ssl_check=0&{click}", 401),
        (b"payload=\xff", 401),
    ]:
        assert (await stack.http.post("/slack/interactions", content=body)).status_code == status
    assert await stack.request(request) == request


async def test_a_vote_in_slack_and_another_by_api_are_one_vote(asking, slack, shop):
    stack, run = await asking(rules=[TWO_OF_FINANCE])
    card, request = await slack.post("2 people, from finance"), await stack.pending(run)
    await slack.click(card, "approve", "UANA")
    assert "ana is not an approver" in await slack.whisper("UANA")
    await slack.click(card, "approve", "UBEN")
    assert "still needs 1 more" in await slack.whisper("UBEN")
    again = (await stack.approve(request, by="ben")).json()
    assert (again["status"], again["rules"][0]["votes"], shop.refunds) == ("pending", ["ben"], [])
    await stack.approve(request, by="cy")
    await slack.post("Approved by ben and cy")


async def test_an_old_card_says_who_decided_first_and_touches_no_other_request(asking, slack):
    stack, run = await asking([REFUND, call("refund", order_id="B2", amount=5)])
    buttons = (await slack.post("A1")).buttons
    await stack.reject(await stack.pending(run, arguments=REFUND.arguments), by="cy", reason="No")
    for button in buttons.values():
        await slack.deliver(slack.pressing(button, "UBEN"))
        assert "already rejected by cy: No (via api)" in await slack.whisper("UBEN")
    assert (await stack.pending(run))["decisions"] == []


async def test_an_edit_retires_the_old_card_and_its_buttons(asking, slack, shop):
    stack, run = await asking(rules=[TWO_OF_FINANCE])
    old = await slack.post("Revision 1")
    buttons = old.buttons
    await slack.click(old, "reject", "UCY")
    view = await slack.view()
    edit = {"order_id": "A1", "amount": 120}
    await stack.approve(await stack.pending(run), by="ben", arguments=edit)
    new = await slack.post("Revision 2")
    await eventually(lambda: "out of date" in old.text and not old.buttons)
    assert '"amount": 120' in new.text
    assert json.loads(new.buttons["approve"]["value"])["revision"] == 2

    await slack.deliver(slack.pressing(buttons["approve"], "UCY"))
    assert (await slack.whisper("UCY")).startswith("This request changed. Look again")
    await slack.submit(view, "UCY", "Too much")
    assert (await slack.whisper("UCY")).startswith("This request changed. Look again")
    await slack.click(new, "approve", "UCY")
    await stack.ended(run)
    assert shop.refunds == [120]
    await eventually(lambda: all("Approved by ben and cy" in card.text for card in (old, new)))


async def test_cards_are_updated_on_expiry_and_on_cancellation(asking, slack):
    rules = [{"tool": "refund", "effect": "ask", "timeout": "1.5s"}]
    stack, run = await asking([REFUND, call("ask_human", question="Why?")], rules=rules)
    await slack.post("Expired: nobody answered in time")
    await stack.post(f"/v1/runs/{run}/cancel")
    await slack.post("Cancelled")
    assert [card.buttons for card in slack.posts] == [{}, {}]


async def test_a_request_that_settles_while_its_card_is_being_posted_ends_up_true(asking, slack):
    slack.gates["chat.postMessage"] = gate = asyncio.Event()
    stack, run = await asking()
    await eventually(lambda: slack.calls)
    request = await stack.pending(run)
    await stack.reject(request)
    (settled,) = due(await stack.ledger.requests.state(request["id"]))
    await stack.temporal.get_workflow_handle(run).result()
    await stack.temporal.get_workflow_handle(settled.workflow_id).result()
    slack.faults["chat.update"] = ["internal_error"]
    gate.set()
    assert not (await slack.post("Rejected by ana")).buttons
    assert len(slack.posts) == 1


async def test_a_rate_limited_card_is_posted_later(asking, slack, quick_retries):
    slack.burst = 1
    stack, run = await asking([REFUND, call("ask_human", question="Why?")])
    await eventually(lambda: len(slack.posts) == 2)
    assert len(await stack.events(run, "delivery.failed")) == 1
    await stack.event(run, "delivery.failed", "ratelimited")


async def test_a_long_question_is_cut_after_escaping_and_its_refusal_is_recorded(asking, slack):
    slack.faults["chat.postMessage"] = ["msg_blocks_too_long"]
    stack, run = await asking(call("ask_human", question="R&D &&& " * 1125))
    await stack.event(run, "delivery.failed", "msg_blocks_too_long. Giving up.")
    assert len((await stack.pending(run))["question"]) >= 8999

    await stack.start()
    card = await slack.post("This card is cut off")
    (shown,) = [text for text in texts(card.body, "plain_text") if text.startswith("R&amp;D")]
    assert 2990 < len(shown) <= 3000
    assert "&" not in shown.replace("&amp;", "")
    assert list(card.buttons) == ["reject"]


@both_ways
async def test_slack_is_answered_in_time_when_the_ledger_is_slow(asking, slack, way, monkeypatch):
    stack, run = await asking(way=way)
    card, back = await slack.post(), asyncio.Event()

    async def slow(*arguments, **options):
        await back.wait()
        raise Unavailable("The ledger at db.internal is unreachable.")

    monkeypatch.setattr(stack.ledger.decisions, "commit", slow)
    await slack.click(card, "approve", "UBEN")
    await slack.click(card, "reject", "UCY")
    view = await slack.view()
    assert await slack.submit(view, "UCY", "A long reason") is None
    assert not any(slack.whispers.values())
    back.set()
    unsure = "Not confirmed. Part of Sayso is unreachable. It is safe to try again."
    assert await slack.whisper("UBEN") == unsure
    assert await slack.whisper("UCY") == f"{unsure}\n\nYou wrote:\nA long reason"
    assert (await slack.submit(view, "UCY", "A long reason"))["errors"] == {"text": unsure}
    assert (await stack.pending(run))["decisions"] == []


async def test_an_approval_counts_with_no_worker_up(asking, slack):
    stack, run = await asking()
    card = await slack.post()
    await stack.event(run, "delivery.sent")
    await stack.stop_worker()
    await slack.click(card, "approve", "UBEN")
    assert await slack.whisper("UBEN") == "Approved by ben. The call has not started yet."


async def test_a_stricter_rule_calls_people_back_to_the_card(asking, slack, short_workflow_tasks):
    stack, run = await asking()
    card = await slack.post()
    await stack.event(run, "delivery.sent")
    await stack.deploy(rules=[{"tool": "refund", "effect": "ask", "quorum": 2}])
    await stack.approve(await stack.pending(run), "ben")
    await stack.event(run, "request.reopened")
    await slack.post("Needs more approval")
    await eventually(lambda: "still needs" in card.text)


async def test_socket_mode_outlasts_a_refusal_and_a_disconnection(asking, slack, caplog):
    slack.faults["apps.connections.open"] = ["service_unavailable"]
    await asking(way="socket")
    (first,) = await eventually(lambda: list(slack.sockets))
    assert "Slack's buttons do not work for ops just now" in caplog.text
    await first.send_json({"type": "disconnect", "reason": "refresh_requested"})
    await eventually(lambda: slack.sockets and first not in slack.sockets)
    await slack.click(await slack.post(), "approve", "UANA")
    assert (await slack.whisper("UANA")).startswith("Approved by ana. The call ")


async def test_a_card_has_no_buttons_when_no_click_could_arrive(asking, slack):
    await asking(way=None)
    assert (await slack.post("Open in the inbox")).buttons == {}


async def test_a_card_follows_each_vote_and_then_the_call(sayso, shop, slack):
    release = Flag()

    @tool
    async def pay() -> str:
        await release.wait()
        raise ValueError("The bank said no.")

    channels, rules = {"ops": slack.config()}, [TWO_OF_FINANCE | {"tool": "pay"}]
    agent = shop.agent(call("pay"), tools=[pay])
    stack = await sayso(agent, people=PEOPLE, channels=channels, notify=["ops"], rules=rules)
    request = await stack.pending(await stack.start())
    card = await slack.post()
    await stack.approve(request, "ben")
    await eventually(lambda: "so far from ben" in card.text and "1 more from finance" in card.text)
    assert list(card.buttons) == ["approve", "reject"]
    await stack.approve(request, "cy")
    await eventually(lambda: "The call is running" in card.text)
    release.set()
    await eventually(lambda: "The call failed. ValueError: The bank said no." in card.text)


async def test_a_card_catches_up_with_a_call_that_ended_elsewhere_while_no_worker_ran(
    asking, slack, short_workflow_tasks
):
    stack, _ = await asking()
    body = {"agent": "bot", "tool": "deploy", "arguments": {}}
    request = (await stack.post("/v1/requests", "backend", **body)).json()
    card, path = await slack.post("deploy"), f"/v1/requests/{request['id']}"
    await stack.approve(request)
    await eventually(lambda: "has not started yet" in card.text)
    await stack.stop_worker()
    assert (await stack.post(f"{path}/claim", "backend")).is_success
    assert (await stack.post(f"{path}/outcome", "backend", result="Private rows")).is_success
    await stack.start_worker()
    await eventually(lambda: "The call is done." in card.text)
    assert "Private rows" not in card.text
