"""Votes that cannot count, and seats that were handed on, through the API and the inbox."""

import pytest

from tests.api.test_absences import TEAM, away
from tests.support.visitor import offered, words

ASK = {"tool": "refund", "effect": "ask"}
PAIR = ASK | {"approvers": ["ben", "cy"], "quorum": 2}
SMALL = ASK | {"name": "small", "when": "args.amount < 500", "approvers": ["ben"]}
LARGE = ASK | {"name": "large", "when": "args.amount >= 500", "approvers": ["finance"]}


@pytest.fixture
def asking(new_api):
    async def asking(*rules):
        api = await new_api(people=TEAM, delegation=True, rules=list(rules))
        return api, await api.ask()

    return asking


def hand(api, request, by, to):
    return api.post(f"/v1/requests/{request['id']}/reassign", by, to=to)


def enlarge(api, request, by):
    return api.edit(request, by, request["arguments"] | {"amount": 900})


def refusal(response):
    return response.status_code, response.json().get("detail")


async def test_whoever_handed_a_seat_on_cannot_vote_as_a_deputy_and_its_holder_can_vote(asking):
    api, request = await asking(PAIR)
    await hand(api, request, "ben", "dee")
    said = "Your seat was handed to dee, so you have no vote on this request."
    for absent in ("cy", "dee"):
        await away(api, absent, "ben")
        assert refusal(await api.approve(request, "ben")) == (403, said)
    assert (await api.approve(request, "dee")).json()["rules"][0]["votes"] == ["dee"]
    assert (await api.approve(request, "cy")).json()["status"] == "approved"


async def test_a_vote_from_a_filled_seat_is_refused_but_a_retry_and_an_edit_are_not(asking):
    api, request = await asking(PAIR)
    await away(api, "cy", "eve")
    for id in ("first", "first", "second", None):
        again = await api.approve(request, "eve", decision_id=id)
        assert (again.status_code, len(again.json()["decisions"])) == (200, 1)
    said = "Your approval cannot count, because eve (for cy) already voted from your seat."
    assert refusal(await api.approve(request, "cy")) == (403, said)
    assert said in words(await (await api.sign_in("cy")).http.get(f"/requests/{request['id']}"))

    same = {"arguments": request["arguments"], "decision_id": "same"}
    await api.edit(request, "cy", **same)
    assert refusal(await api.approve(request, "cy", **same)) == (403, said)
    assert (await enlarge(api, request, "cy"))["rules"][0]["votes"] == ["cy"]


@pytest.mark.parametrize("second", ["ben", "cy"])
async def test_a_deputy_for_both_approvers_leaves_a_seat_for_either(asking, second):
    api, request = await asking(PAIR)
    for absent in ("ben", "cy"):
        await away(api, absent, "eve")
    await api.approve(request, "eve")
    assert (await api.approve(request, second)).json()["status"] == "approved"


async def test_a_seat_follows_an_edit_to_another_rule_that_names_its_owner(asking):
    api, request = await asking(SMALL, LARGE | {"quorum": 2})
    await hand(api, request, "ben", "dee")
    edited = await enlarge(api, request, "dee")
    assert (edited["rules"][0]["votes"], edited["decisions"][0]["stands_for"]) == (["dee"], ["ben"])
    for body in ({}, {"grant": {}}):
        assert (await api.approve(request, "ben", revision=2, **body)).status_code == 403
    page = await (await api.sign_in("ben")).http.get(f"/requests/{request['id']}")
    assert offered(page) == [] and "Rule large" in words(page)
    assert "ben handed their seat to dee" in words(page).partition("Rule large")[2]


async def test_a_seat_that_a_later_rule_does_not_let_move_can_be_handed_back(asking):
    api, request = await asking(SMALL, LARGE | {"approvers": ["ben"], "delegation": False})
    await hand(api, request, "ben", "dee")
    assert (await enlarge(api, request, "dee"))["status"] == "pending"
    assert (await api.approve(request, "ben", revision=2)).status_code == 403
    for name in ("ana", "dee"):
        page = await (visitor := await api.sign_in(name)).http.get(f"/requests/{request['id']}")
        assert "ben has stepped aside" in words(page) and offered(page) == ["reassign"]
    await visitor.submit(page, "reassign", to="ben")
    assert (await api.approve(request, "ben", revision=2)).json()["status"] == "approved"


async def test_a_refused_reassignment_names_its_field_in_a_sentence_for_its_sender(asking):
    api, request = await asking(ASK | {"approvers": ["finance"]})
    await hand(api, request, "cy", "eve")
    for to, said in [
        ("ben", "You cannot hand a seat to yourself."),
        ("cy", "cy has stepped aside on this request, and cannot take another seat."),
        ("nobody", "'nobody' is not among Sayso's people."),
        (" ", "Give a person's name or e-mail address."),
    ]:
        problem = (await hand(api, request, "ben", to)).json()
        assert [(each["field"], each["message"]) for each in problem["errors"]] == [("to", said)]
