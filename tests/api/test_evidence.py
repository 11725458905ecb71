"""What staff see of an end user's run: the conversation, who decides, and private notes."""

import json

from sayso.agents.scripted import call
from tests.support.shop import REFUND
from tests.support.stack import PEOPLE, detail
from tests.support.uploads import SERVICES, uploaded
from tests.support.visitor import offered, words

RULES = [
    {"tool": "refund", "when": "args.amount < 0", "effect": "deny"},
    {"tool": "refund", "when": "args.amount == 20", "effect": "ask", "approvers": ["end_user"]},
    {"tool": "refund", "when": "args.amount == 300", "effect": "ask", "approvers": ["finance"]},
    {"tool": "refund", "when": "args.amount == 900", "effect": "ask", "approvers": ["directors"]},
]
CONFIG = {"rules": RULES, "services": SERVICES, "people": {**PEOPLE, "eve": {}}}
C1 = {"by": "backend", "end_user": "c1"}


async def everything(api, request, by, limit):
    found, cursor = [], {}
    while True:
        path = f"/v1/requests/{request['id']}/conversation"
        page = await api.read(path, by, limit=limit, **cursor)
        found += page["items"]
        if not page["next_cursor"]:
            return found[::-1]
        cursor = {"cursor": page["next_cursor"]}


async def test_a_reviewer_reads_what_led_to_the_call_without_other_teams_calls(
    new_api, shop, database_url
):
    big, denied = (call("refund", order_id=o, amount=n) for o, n in [("BIG", 900), ("NEG", -1)])
    turns = [call("find_order", order_id="A1"), "Shall I refund it?", ["Asking.", big, denied]]
    agent = shop.agent(*turns, ["Refunding.", REFUND])
    api = await new_api(agent, database_url=database_url, **CONFIG)
    receipt = await uploaded(api, **C1)
    first = await api.start("My lamp broke.", **C1, files=[receipt])
    theirs = await api.ask("yes please", by="backend", continues=first)
    await api.reject(theirs, "dee", reason="Suspicious.", stop_run=True)
    request = await api.ask("The small one, then.", by="backend", continues=theirs["run_id"])
    await api.reject(request, "ben", reason="Came later.")

    seen = await everything(api, request, "ben", 50)
    assert [(each["role"], each["text"]) for each in seen] == [
        ("user", "My lamp broke."),
        ("assistant", ""),
        ("tool", '{"id": "A1", "total": 300}'),
        ("assistant", "Shall I refund it?"),
        ("user", "yes please"),
        ("assistant", "Asking."),
        ("user", "The small one, then."),
        ("assistant", "Refunding."),
    ]
    assert [file["id"] for file in seen[0]["files"]] == [receipt]
    assert await everything(api, request, "ben", 1) == seen
    ben, whole = await api.sign_in("ben"), json.dumps(await everything(api, request, "ana", 50))
    pages = [await ben.http.get(f"/requests/{request['id']}{end}") for end in ("", "/conversation")]
    for hidden in ("BIG", "NEG", "Suspicious"):
        assert hidden in whole
        assert not any(hidden in text for text in (json.dumps(seen), *(p.text for p in pages)))
    for page in pages:
        assert "end user c1 My lamp broke. receipt.png" in words(page)
        assert f'<img src="/files/{receipt}"' in page.text
    path = f"/v1/requests/{request['id']}/conversation"
    detail(await api.get(path, "eve"), 404)
    detail(await api.send("GET", path, "backend", headers={"Sayso-End-User": "c1"}), 403)
    for cursor in ("1.", "x", "0.x"):
        detail(await api.get(path, "ben", cursor=cursor), 422)


async def test_a_reviewer_sees_what_was_sent_after_the_call(new_api, shop):
    api = await new_api(shop.agent(REFUND), **CONFIG)
    request, photo = await api.ask("It broke.", **C1), await uploaded(api, **C1)
    ben, path = await api.sign_in("ben"), f"/requests/{request['id']}"
    assert "Sent since" not in words(await ben.http.get(path))
    later = f"/v1/conversations/{request['run_id']}/messages"
    await api.post(later, "backend", text="Wait.")
    await api.post(later, "backend", text="It works again.", files=[photo])

    seen = await everything(api, request, "ben", 50)
    assert [each["text"] for each in seen] == ["It broke.", "", "Wait.", "It works again."]
    for limit in (1, 2, 3):
        assert await everything(api, request, "ben", limit) == seen
    live = await ben.http.get(path, params={"seen": 1})
    since = "Sent since the agent asked end user c1 Wait. end user c1 It works again. receipt.png"
    assert since in words(live)
    assert (await ben.http.get(f"/files/{photo}")).status_code == 200
    detail(await api.get(f"/v1{path}/conversation", "ben", cursor="since.x"), 422)


async def test_a_reviewer_sees_what_the_end_user_was_asked(new_api, shop):
    api = await new_api(shop.agent(call("refund", order_id="A1", amount=20), REFUND), **CONFIG)
    theirs = await api.ask(**C1)
    await api.reject(theirs, "backend", end_user="c1", stop_run=True)
    request = await api.ask("All of it.", by="backend", continues=theirs["run_id"])
    seen = await everything(api, request, "ben", 50)
    assert [made["arguments"]["amount"] for each in seen for made in each["calls"]] == [20, 300]


async def test_a_request_for_the_end_user_alone_is_named_plainly_and_waits_for_no_staff(
    new_api, shop
):
    api = await new_api(
        shop.agent(call("refund", order_id="A1", amount=20)), delegation=True, **CONFIG
    )
    request, ana = await api.ask(**C1), await api.sign_in()
    assert "Nothing is waiting for you" in words(await ana.http.get("/"))
    assert "for the end user" in words(await ana.http.get("/?status=pending"))
    path = f"/requests/{request['id']}"
    page = await ana.http.get(path)
    assert "For end user c1, through backend" in words(page)
    assert "Needs 1 from the end user Expires" in words(page)
    assert offered(page) == []

    await api.reject(request, "backend", end_user="c1", stop_run=True, reason="end_user: no")
    for each in (path, "/?status=settled", f"/runs/{request['run_id']}"):
        page = await ana.http.get(each)
        assert "end user c1" in words(page)
        assert "end_user" not in words(page).replace("end_user: no", "")
    assert offered(page) == []


async def test_a_private_note_is_kept_with_the_decision_and_the_reason_is_marked_as_public(
    new_api, shop
):
    api = await new_api(**CONFIG)
    ben, dee = await api.sign_in("ben"), await api.sign_in("dee")
    for action, run in [("approve", C1), ("reject", {"by": "dee"})]:
        request = await api.ask(**run)
        page = await ben.http.get(path := f"/requests/{request['id']}")
        assert ("may repeat it to the customer" in words(page)) == (run is C1)
        page = await ben.submit(page, action, private="Third <b>claim</b>.")
        assert f"ben, who {action.rstrip('e')}ed: Third <b>claim</b>." in words(page)
    assert "Third" not in (await dee.http.get(path)).text
