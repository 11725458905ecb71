"""E-mail, its personal links, and the page that they open."""

import json

import pytest

from sayso.agents.scripted import call
from tests.support.channels import PEOPLE, TWO_OF_FINANCE, restart_api
from tests.support.mail_server import PASSWORD
from tests.support.shop import REFUND, told
from tests.support.stack import eventually, refuse_decisions

APPROVE = {"action": "approve"}


@pytest.fixture
def asking(sayso, shop, smtp):
    async def start(*turns, people=PEOPLE, **config):
        agent, channels = shop.agent(*turns or [REFUND]), {"mail": smtp.config()}
        stack = await sayso(agent, people=people, channels=channels, notify=["mail"], **config)
        return stack, await stack.start()

    return start


async def test_each_approver_gets_a_link_whose_post_decides_once(asking, smtp, shop, logged):
    people = {**PEOPLE, "eve": {"groups": ["finance"]}}
    stack, run = await asking(rules=[TWO_OF_FINANCE], people=people)
    await stack.event(run, "delivery.sent", "mailed ben, cy")
    (ben, cy), request = smtp.mails, await stack.pending(run)
    assert ben.subject == "[Sayso] support asks to run refund"
    assert ben.links == [ben.link, f"{stack.url}/requests/{request['id']}"]

    for link in ben.links:
        for method in ("GET", "HEAD"):
            await stack.http.request(method, link, params=APPROVE)
    page = await stack.http.get(ben.link)
    assert "Decide as ben" in page.text
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert page.headers["cache-control"] == "no-store"
    assert page.headers["referrer-policy"] == "no-referrer"
    assert (await stack.http.post(ben.link + "x", data=APPROVE)).status_code == 404
    for form in (
        {},
        {"action": "reply", "answer": "x"},
        {"action": "reject", "reason": "x" * 10001},
    ):
        assert (await stack.http.post(ben.link, data=form)).status_code == 422
    assert await stack.request(request) == request

    assert "Vote counted" in (await stack.http.post(ben.link, data=APPROVE)).text
    reused = await stack.http.post(ben.link, data={"action": "reject"})
    assert (reused.status_code, "This link has been used" in reused.text) == (409, True)
    assert "Approved by ben and cy" in (await stack.http.post(cy.link, data=APPROVE)).text
    await stack.ended(run)
    assert shop.refunds == [300]
    assert {d["via"] for d in (await stack.request(request))["decisions"]} == {"email"}

    await stack.event(run, "delivery.sent", "the outcome: mailed ben")
    assert "/decide/" not in (await smtp.to("ben", "Approved: ")).text
    assert len(smtp.mails) == 3
    seen = logged() + json.dumps(await stack.events(run))
    assert ben.link.rpartition("/")[2] not in seen and PASSWORD not in seen


async def test_a_link_ends_with_its_revision_its_person_and_its_request(asking, smtp):
    people = {**PEOPLE, "eve": {"groups": ["finance"], "email": "eve@example.com"}}
    people["flo"] = {"groups": ["finance"], "email": "flo@example.com"}
    stack, run = await asking(rules=[TWO_OF_FINANCE], people=people)
    old, request = await smtp.to("cy"), await stack.pending(run)
    await stack.approve(request, by="ben", arguments={"order_id": "A1", "amount": 120})
    await stack.event(run, "delivery.sent", "mailed cy, eve, flo")
    stale = await stack.http.post(old.link, data=APPROVE)
    assert (stale.status_code, "Look again" in stale.text) == (409, True)
    assert "ben edited the call. It needs 1 more from finance" in stale.text

    await restart_api(stack, people={**PEOPLE, "flo": {"email": "flo@example.com"}})
    for name, status in (("eve", 404), ("flo", 403)):
        link = (await smtp.to(name, "Changed: ")).link
        for refused in (await stack.http.get(link), await stack.http.post(link, data=APPROVE)):
            assert (refused.status_code, "A1" in refused.text) == (status, False)

    await stack.reject(request, by="ben")
    late = await stack.http.post((await smtp.to("cy", "Changed: ")).link, data=APPROVE)
    assert (late.status_code, "already rejected by ben" in late.text) == (409, True)


async def test_an_outage_keeps_the_link_and_the_text_and_no_worker_is_needed(
    asking, smtp, monkeypatch
):
    stack, run = await asking()
    await stack.event(run, "delivery.sent")
    link, form = (await smtp.to("ben")).link, {"action": "reject", "reason": "Ask me\r\nlater"}
    with monkeypatch.context() as patch:
        refuse_decisions(stack, patch)
        page = await stack.http.post(link, data=form)
    assert (page.status_code, "Ask me\r\nlater</textarea>" in page.text) == (503, True)

    await stack.stop_worker()
    page = await stack.http.post(link, data=form, follow_redirects=True)
    assert (page.status_code, "Rejected by ben" in page.text) == (200, True)
    await stack.start_worker()
    assert told(await stack.ended(run)) == ["Rejected by ben, and not run: Ask me\nlater"]


async def test_a_question_is_answered_on_the_page(asking, smtp):
    questions = [call("ask_human", question="Which?", choices=["Red", "Blue"])]
    stack, run = await asking(
        questions, call("ask_human", question="Why?"), people={"ana": PEOPLE["ana"]}
    )
    await stack.http.post((await smtp.to("ana")).link, data={"action": "reply", "choice": "2"})
    await eventually(lambda: len(smtp.mails) == 2)
    page = await stack.http.post(smtp.mails[1].link, data={"action": "reply", "answer": "Größe"})
    assert "Answered by ana" in page.text
    assert told(await stack.ended(run)) == ["Größe"]
    assert [e["data"]["answer"] for e in await stack.events(run, "decision.")] == ["Blue", "Größe"]


async def test_a_retry_mails_only_those_who_did_not_get_it(asking, smtp, quick_retries):
    smtp.faults.update(ben=["451 Try later"], cy=["550 No such user"] * 2)
    stack, run = await asking()
    await stack.event(run, "delivery.failed", "Giving up")
    assert [mail.to for mail in smtp.mails] == ["ana", "dee", "ben"]
    first, last = (event["summary"] for event in await stack.events(run, "delivery."))
    assert "The mail to ben was refused: 451 Try later." in first
    assert "It went to ana, dee, ben. The mail to cy was refused: 550 No such user." in last


async def test_a_refusal_that_quotes_the_link_is_recorded_without_it(asking, smtp):
    smtp.echoes = True
    stack, run = await asking(people={"ana": PEOPLE["ana"]})
    await stack.event(run, "delivery.failed", "/decide/******** is on a block list")


async def test_someone_who_met_one_rule_is_mailed_when_another_escalates_to_them(
    asking, smtp, time_skipping
):
    ask = {"tool": "refund", "effect": "ask"}
    late = {"approvers": ["dee"], "escalate": [{"after": "1h", "approvers": ["ben"]}]}
    rules = [{**ask, "approvers": ["ben"]}, {**ask, **late}]
    stack, run = await asking(rules=rules, on=time_skipping)
    assert (await stack.approve(await stack.pending(run), by="ben")).json()["status"] == "pending"
    await time_skipping.sleep(3660)
    page = await stack.http.post((await smtp.to("ben", "Escalated: ")).link, data=APPROVE)
    assert "Approved by ben" in page.text
