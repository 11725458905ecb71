"""Stories that involve all three channels."""

import json
from datetime import timedelta

from playwright.async_api import async_playwright

from sayso import tool
from sayso.agents.scripted import call
from sayso.core.requests import notices
from tests.support.channels import PEOPLE, TWO_OF_FINANCE
from tests.support.forms import CODE, CODED, FILLED, PICK, clerk
from tests.support.programs import chromium
from tests.support.shop import REFUND, told
from tests.support.slack_server import texts
from tests.support.stack import eventually
from tests.support.uploads import SERVICES
from tests.support.visitor import Visitor, words

DAY = timedelta(days=1)


async def test_staff_are_not_told_of_a_request_that_only_an_end_user_can_decide(
    sayso, shop, slack, smtp, hook
):
    channels = {"ops": slack.config(), "mail": smtp.config(), "desk": hook.config()}
    rules = [{"tool": "refund", "effect": "ask", "approvers": ["end_user"]}]
    config = {"people": PEOPLE, "services": SERVICES, "channels": channels, "rules": rules}
    stack = await sayso(shop.agent(REFUND), notify=list(channels), **config)
    request = await stack.pending(await stack.start(by="backend", end_user="c1"))

    async def statuses():
        due = notices.due(await stack.ledger.requests.state(request["id"]))
        found = {notice.channel: await stack.ledger.deliveries.get(notice) for notice in due}
        is_done = found and all(each and each.attempts for each in found.values())
        return is_done and {channel: each.status for channel, each in found.items()}

    assert await eventually(statuses) == {"ops": "skipped", "mail": "skipped", "desk": "sent"}


async def test_reminder_on_day_1_escalation_on_day_2_two_approvers_on_day_3(
    sayso, shop, time_skipping, slack, smtp, hook
):
    channels = {"ops": slack.config(), "mail": smtp.config(), "desk": hook.config()}
    rule = {
        **TWO_OF_FINANCE,
        "timeout": "4d",
        "remind_every": "1d",
        "escalate": [{"after": "2d", "approvers": ["directors"], "notify": ["board"]}],
        "notify": list(channels),
    }
    channels["board"] = slack.config("#directors")
    config = {"people": PEOPLE, "channels": channels, "rules": [rule]}
    stack = await sayso(shop.agent(REFUND), on=time_skipping, **config)
    slack.http, run = stack.http, await stack.start()

    async def delivered(count):
        async def enough():
            return len(await stack.events(run, "delivery.sent")) >= count

        await eventually(enough)

    await delivered(3)
    for count in (6, 10, 14):
        await time_skipping.sleep(DAY + timedelta(minutes=1))
        await delivered(count)
    await slack.click(await slack.post(channel="#directors"), "approve", "UDEE")
    assert "still needs 1 more" in await slack.whisper("UDEE")
    assert shop.refunds == []
    first_mail = await smtp.to("ben")
    await stack.http.post(first_mail.link, data={"action": "approve"})
    await stack.ended(run)
    await delivered(18)

    assert shop.refunds == [300]
    assert await stack.events(run, "delivery.failed") == []
    news = [payload["event"].removeprefix("hitl.approval.") for payload in hook.payloads]
    assert news == ["requested", "reminded", "escalated", "reminded", "settled"]

    def leads(name):
        return [mail.subject.split()[1] for mail in smtp.mails if mail.to == name]

    assert leads("ben") == ["support", "Reminder:", "Escalated:", "Reminder:"]
    assert leads("cy") == [*leads("ben"), "Approved:"]
    assert leads("dee") == ["Escalated:", "Reminder:", "Approved:"]
    assert leads("ana") == []

    card, *thread = [post for post in slack.posts if post.channel == "C001"]
    assert [(post.body["thread_ts"], post.text.split("\n")[0]) for post in thread] == [
        (card.ts, "*Reminder.* Waiting for <@UBEN>, <@UCY>."),
        (card.ts, "*Escalated.* Waiting for <@UBEN>, <@UCY>, <@UDEE>."),
        (card.ts, "*Reminder.* Waiting for <@UBEN>, <@UCY>, <@UDEE>."),
    ]
    late_card, reminder = [post for post in slack.posts if post.channel == "C002"]
    assert reminder.body["thread_ts"] == late_card.ts
    for settled in (card, late_card):
        assert ("Approved by dee and ben" in settled.text, settled.buttons) == (True, {})


async def test_a_form_is_linked_to_and_each_channel_takes_several_choices(sayso, slack, smtp, hook):
    channels = {"ops": slack.config(), "mail": smtp.config(), "desk": hook.config(can_decide=True)}
    questions = [call("ask_human", **PICK.arguments | {"question": f"By {c}?"}) for c in channels]
    agent = clerk([CODE, *questions])
    stack = await sayso(agent, people=PEOPLE, channels=channels, notify=list(channels))
    slack.http, run = stack.http, await stack.start()

    form = await hook.payload("hitl.question.requested", question="Code this invoice")
    card, mail = await slack.post("Code this invoice"), await smtp.to("ben", text="Code this")
    assert list(card.buttons) == ["reject"]
    assert f"<{form['url']}|Fill in the form>" in card.text
    assert set(mail.links) == {form["url"]} and "Fill in the form" in mail.text
    refused = await stack.http.post(form["callback_url"], json={"value": FILLED | {"due": 5}})
    assert (refused.status_code, refused.json()["errors"][0]["field"]) == (422, "due")
    assert (await stack.http.post(form["callback_url"], json={"value": FILLED})).status_code == 200

    await slack.click(await slack.post("By ops?"), "reply", "UBEN")
    await slack.submit(await slack.view(), "UBEN", option=[2, 0])
    link = (await smtp.to("ben", text="By mail?")).link
    assert (await stack.http.post(link, data={"action": "reply"})).status_code == 422
    await stack.http.post(link, data={"action": "reply", "choice 2": "on", "choice 3": "on"})
    posted = await hook.payload("hitl.question.requested", question="By desk?", multiple=True)
    await stack.http.post(posted["callback_url"], json={"value": ["Green"]})

    coded, *picked = told(await stack.ended(run))
    assert coded == CODED
    assert list(map(json.loads, picked)) == [["Red", "Blue"], ["Green", "Blue"], ["Green"]]


async def test_secrets_are_masked_and_a_hostile_script_is_shown_as_text(
    sayso, shop, slack, smtp, hook
):
    @tool
    def run_script(header: str, database: str, script: str) -> list[int]:
        return [len(header), len(database), len(script)]

    hostile = "\x1b[2J \u202e <script>document.title='x'</script> <!channel>\n"
    script = hostile + "echo padding\n" * 1700 + "rm -rf /data"
    arguments = {
        "header": "Bearer abc123.hidden-token",
        "database": "postgresql://app:hidden-password@db/shop",
        "script": script,
    }
    channels = {"ops": slack.config(), "mail": smtp.config(), "desk": hook.config()}
    agent = shop.agent(call("run_script", **arguments), tools=[run_script])
    stack = await sayso(agent, people=PEOPLE, channels=channels, notify=list(channels))
    run = await stack.start()
    card, mail = await slack.post(), await smtp.to("ben")
    payload = await hook.payload("hitl.approval.requested")

    assert "This card is cut off" in card.text and list(card.buttons) == ["reject"]
    assert "&lt;!channel&gt;" in card.text and "<!channel>" not in json.dumps(card.body)
    assert not any("channel" in text for text in texts(card.body, "mrkdwn"))
    assert "Cut off after 20,000" in mail.text and "rm -rf" not in mail.text
    assert payload["arguments"]["script"] == script

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium())
        page = await browser.new_page(viewport={"width": 360, "height": 640})
        complaints = []
        page.on("console", lambda message: complaints.append(message.text))
        await page.goto(mail.link)
        shown = await page.inner_text("main")
        assert await page.evaluate("document.documentElement.scrollWidth") == 360
        assert [text for text in complaints if "Content Security Policy" in text] == []
        await page.get_by_role("button", name="Approve").click()
        assert (await page.get_by_role("status").inner_text()).startswith("The call ")
        assert await page.get_by_role("heading", level=1).inner_text() == "Approved by ben"
        await browser.close()

    assert r"\x1b[2J \u202e <script>" in shown and "rm -rf /data" in shown
    for seen in (card.text, mail.text, shown):
        assert "Bearer ********" in seen and r"\u202e" in seen
        assert not {"\x1b", "\u202e"} & set(seen)
    assert "hidden-" not in json.dumps([card.body, mail.text, payload, shown])
    assert json.loads(told(await stack.ended(run))[0]) == [len(v) for v in arguments.values()]


async def test_joiners_stay_where_spelling_needs_them_and_show_elsewhere(sayso, shop, slack, smtp):
    @tool
    def post(text: str, to: str) -> str:
        return "posted"

    text = "می\u200cخواهم क्\u200dष 👩\u200d💻"
    agent = shop.agent(call("post", text=text, to="ad\u200cmin"), tools=[post])
    channels = {"ops": slack.config(), "mail": smtp.config()}
    stack = await sayso(agent, people=PEOPLE, channels=channels, notify=list(channels))
    request = await stack.pending(await stack.start())
    card, mail, ana = await slack.post(), await smtp.to("ben"), await Visitor(stack).sign_in()
    pages = [await ana.http.get(path) for path in (mail.link, "/", f"/requests/{request['id']}")]
    for seen in (card.text, mail.text, *map(words, pages)):
        assert text in seen and r"ad\u200cmin" in seen
