"""Deputies and reassigned seats, through the API, the client and the harness."""

from datetime import UTC, datetime, timedelta

import pytest

from sayso import Client, Forbidden, Invalid
from sayso.ledger.audit.export import Audit
from sayso.testing import Harness
from tests.support.payments import OWNER, PETTY, POLICY, task
from tests.support.stack import PEOPLE
from tests.support.visitor import Visitor, words

TEAM = PEOPLE | {"eve": {"email": "eve@example.com"}, "flo": {}}
SOON = (datetime.now(UTC) + timedelta(days=3)).date()


def reassign(stack, request, by, to, **more):
    return stack.post(f"/v1/requests/{request['id']}/reassign", by, to=to, **more)


async def seen_by(stack, name):
    return [r["id"] for r in (await stack.read("/v1/requests", name, status="pending"))["items"]]


def test_the_owner_is_away_the_deputy_approves_on_day_two_and_the_window_rolls(books):
    with Harness(books.agent, config=POLICY | {"people": TEAM, "timeout": "7d"}) as sayso:
        sayso.start(task(60))
        large = sayso.start(task(900))
        sayso.go_away("ben", to="eve", lasts="3d")
        sayso.skip("12h")
        sayso.start(task(40))
        sayso.start(task(10))
        assert "had 0 left of 100" in sayso.pending().rules[0].budget

        sayso.skip("13h")
        (budget,) = sayso.budgets()
        assert (budget.used, budget.left) == (40, 60)
        sayso.start(task(60))
        assert sayso.approve(sayso.pending(large)).outcome == "approved by eve (for ben)"
        assert books.paid == [60, 40, 60, 900]
        assert "eve approved for ben via test" in [event.summary for event in sayso.events(large)]

        sayso.start(task(800))
        sayso.skip("2d")
        with pytest.raises(Forbidden):
            sayso.approve(sayso.pending(), by="eve")
        assert sayso.budgets()[0].used == 0
        sayso.reassign(sayso.pending(), "flo", reason="Back, and busy")
        assert sayso.approve(sayso.pending()).outcome == "approved by flo (for ben)"
        assert sayso.replay() == sayso.replay(large) == 1


def test_a_harness_signs_people_in_lets_them_lapse_and_reloads(books):
    oidc = {"issuer": "${UNSET}", "groups": {"FIN": "finance"}, "lapse_after": "2d"}
    config = {
        "people": {"ana": {"email": "ana@example.com"}},
        "oidc": oidc,
        "timeout": "7d",
        "default": {"approvers": "finance"},
    }
    with Harness(books.agent, config=config) as sayso:
        sayso.start(task(5))
        name = sayso.sign_in("Zoe@example.com", ["FIN"])
        sayso.skip("49h")
        with pytest.raises(Invalid, match="no person"):
            sayso.approve(sayso.pending(), by=name)
        assert sayso.sign_in("zoe@example.com", "FIN") == name == "zoe@example.com"
        assert sayso.approve(sayso.pending()).settled_by == name
        sayso.reload(config | {"rules": [PETTY]})
        sayso.start(task(6))
        assert books.paid == [5, 6]


async def test_a_deputy_sees_and_decides_what_waits_and_what_comes_and_no_more(
    sayso, books, database_url
):
    personal = {"tool": "sign", "effect": "ask", "approvers": ["ben"], "delegation": False}
    config = POLICY | {"rules": [OWNER, personal], "people": TEAM}
    stack = await sayso(books.agent, database_url=database_url, **config)
    runs = [
        await stack.start(each) for each in (task(900), '[["sign", {}]]', task(600, vendor="bolt"))
    ]
    waiting, signing, _ = [await stack.pending(run) for run in runs]
    async with Client(stack.url, await stack.token("ben")) as ben:
        me = await ben.go_away("EVE@example.com", SOON)
        assert (me.away.to, me.away.until.date()) == ("eve", SOON + timedelta(days=1))
        later = await stack.pending(await stack.start(task(800)))
        await stack.event(later["run_id"], "request.delegated", "eve stands in for ben")
        assert await seen_by(stack, "eve") == [waiting["id"], later["id"]]
        assert [each["name"] for each in (await stack.read("/v1/me", "eve"))["stands_for"]] == [
            "ben"
        ]
        assert (await stack.approve(signing, "eve")).status_code == 403
        refused = await stack.approve(waiting, "eve", grant={"scope": "agent"})
        assert "in someone else's place" in refused.json()["detail"]
        assert (await reassign(stack, waiting, "eve", "flo")).status_code == 403

        (vote,) = (await stack.approve(waiting, "eve")).json()["decisions"]
        assert (vote["by"], vote["stands_for"]) == ("eve", ["ben"])
        records = [each async for each in Audit(stack.ledger.db).records(person="ben")]
        assert [record.decisions[0].credit for record in records] == ["eve (for ben)"]
        assert (await ben.come_back()).away is None
    assert (await stack.approve(later, "eve")).status_code == 403
    assert (
        await stack.ledger.inbox.count(stack.runtime.roster.people["eve"], datetime.now(UTC), 9)
        == 0
    )
    await stack.signal(later, "approve", by="eve")
    await stack.event(later["run_id"], "decision.refused", "eve is not an approver")
    changes = (await stack.ledger.changes.latest(9))[::-1]
    assert [event.kind for event in changes] == ["person.away", "person.back"]


async def test_a_seat_is_handed_on_once_and_only_to_someone_who_may_fill_it(sayso, books):
    pair = OWNER | {"approvers_from": "['finance']", "quorum": 2, "self_approval": False}
    stack = await sayso(books.agent, **POLICY | {"rules": [pair], "people": TEAM})
    run = await stack.start(task(900), by="flo")
    request = await stack.pending(run)
    for by, to, more, status, cause in [
        ("ben", "ben", {}, 422, "to yourself"),
        ("ben", "cy", {}, 422, "nobody fills two"),
        ("ben", "flo", {}, 422, "flo started this"),
        ("ben", "backend", {}, 422, "is a service"),
        ("ben", "eve", {"from": "cy"}, 403, "Only an admin"),
        ("dee", "eve", {}, 403, "not an approver"),
        ("ana", "eve", {}, 403, "Say whose seat"),
        ("ana", "ana", {"from": "cy"}, 422, "to yourself"),
        ("ana", "eve", {"from": "dee"}, 403, "dee has no vote"),
    ]:
        response = await reassign(stack, request, by, to, **more)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), (
            response.text
        )

    for _ in range(2):
        handed = await reassign(
            stack, request, "ben", "eve", reason="On a course", decision_id="d1"
        )
    (moved,) = handed.json()["reassignments"]
    assert (moved["from"], moved["to"], handed.json()["decisions"]) == ("ben", "eve", [])
    assert "Your seat was handed to eve" in (await stack.approve(request, "ben")).json()["detail"]
    assert "Nothing is waiting" in words(await (await Visitor(stack).sign_in("ben")).http.get("/"))
    assert await seen_by(stack, "eve") == [request["id"]]

    await stack.stop_worker()
    async with Client(stack.url, await stack.token("ana")) as ana:
        assert (await ana.reassign(request["id"], "dee", from_="cy")).confirmed
    await stack.signal(request, "reassign", by="dee", to="nobody")
    await stack.start_worker()
    await stack.event(run, "request.reassigned", "ana handed cy's seat to dee")
    await stack.event(run, "decision.refused", "nobody")
    for name in ("eve", "dee"):
        await stack.approve(request, name)
    await stack.ended(run)
    (record,) = [each async for each in Audit(stack.ledger.db).records()]
    assert [vote.credit for vote in record.decisions] == ["eve (for ben)", "dee (for cy)"]
    assert [each.reason for each in record.reassignments] == ["On a course", None]
    assert (await reassign(stack, request, "eve", "flo")).status_code == 409


async def test_without_delegation_no_seat_moves(sayso, books):
    stack = await sayso(books.agent, **POLICY | {"delegation": False})
    request = await stack.pending(await stack.start(task(900)))
    assert "`delegation: true`" in (await reassign(stack, request, "ben", "cy")).json()["detail"]
    await stack.signal(request, "reassign", by="ben", to="cy")
    await stack.event(request["run_id"], "decision.refused", "`delegation: true`")
