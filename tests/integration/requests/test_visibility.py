"""One rule says who sees a request, in every route, event and stream."""

import json

from sayso.agents.scripted import call
from tests.support.teams import CONFIDENTIAL, SALARY, two_teams


async def everything(stack, run, name):
    """All that the API tells someone of a run. The events come one to a page."""
    said, cursor = [await stack.read(path, name) for path in ("/v1/runs", "/v1/requests")], "0"
    said.append(await stack.read(f"/v1/runs/{run}", name))
    for request in said[1]["items"]:
        said.append(await stack.read(f"/v1/requests/{request['id']}/events", name))
    events = []
    while cursor:
        page = await stack.read(f"/v1/runs/{run}/events", name, limit=1, cursor=cursor)
        events, cursor = events + page["items"], page["next_cursor"]
    return events, json.dumps([said, events])


def leaks(text):
    return [word for word in CONFIDENTIAL.values() if word in text]


async def until_the_end(stream):
    events = []
    async for line in stream.aiter_lines():
        if line.startswith("data:"):
            events.append(json.loads(line.removeprefix("data:")))
            if events[-1]["kind"] == "run.completed":
                return events
    raise AssertionError(events)


async def test_a_reviewer_sees_only_that_another_team_was_asked(sayso, shop, database_url):
    tries = [call("salary", amount="91234 or so"), call("salary", amount=912340), SALARY]
    lookup = call("find_order", order_id="A1")
    stack, run, _, salary = await two_teams(sayso, shop, lookup, *tries, database_url=database_url)
    headers = {"Authorization": f"Bearer {await stack.token('sue')}", "Last-Event-ID": "0"}
    async with stack.http.stream("GET", "/v1/events", headers=headers) as stream:
        await stack.approve(salary, "hal", comment=CONFIDENTIAL["comment"])
        await stack.approve(await stack.pending(run, tool="mail"), "sue")
        streamed = await until_the_end(stream)

    events, said = await everything(stack, run, "sue")
    assert leaks(said + json.dumps(streamed)) == []
    assert salary["id"] not in said and "hal" not in said
    assert (await stack.get(f"/v1/requests/{salary['id']}", "sue")).status_code == 404
    assert (await stack.approve(salary, "sue")).json()["detail"].endswith("of this request.")
    for seen in (events, streamed):
        summaries = [event["summary"] for event in seen]
        assert summaries.count("Another team was asked") == 1
        assert "A call of salary was denied by policy" in summaries
        assert {"mail returned: Mailed.", 'Allowed: find_order(order_id="A1")'} < {*summaries}
    for name in ("hal", "sam", "ana"):
        assert len(leaks((await everything(stack, run, name))[1])) == 3
    assert "First" not in (await everything(stack, run, "hal"))[1]
    assert (await stack.read("/v1/requests", "sue", q="probation"))["items"] == []


async def test_the_reason_that_stopped_a_run_is_not_quoted_to_another_team(sayso, shop):
    stack, run, _, salary = await two_teams(sayso, shop, [SALARY, call("mail", text="Beside")])
    beside = await stack.pending(run, tool="mail")
    await stack.reject(salary, "hal", reason=CONFIDENTIAL["comment"], stop_run=True)
    assert CONFIDENTIAL["comment"] in (await stack.ended(run, "cancelled"))["error"]
    late = await stack.approve(beside, "sue")
    assert (late.status_code, leaks(late.text)) == (409, [])
    assert leaks((await everything(stack, run, "sue"))[1]) == []
    assert (await stack.read("/v1/requests", "sue", q="probation"))["items"] == []


async def test_a_rejected_call_that_is_repeated_stays_hidden(sayso, shop):
    stack, run, _, salary = await two_teams(sayso, shop, SALARY, SALARY)
    await stack.reject(salary, "hal", reason=CONFIDENTIAL["comment"])
    await stack.pending(run, tool="mail")
    assert leaks((await everything(stack, run, "sue"))[1]) == []
