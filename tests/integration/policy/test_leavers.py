"""Whoever gets a name next inherits nothing. tests/api has the ways in which a name is lost."""

from tests.support.payments import task
from tests.support.stack import PEOPLE, SERVICES


async def test_the_next_holder_of_a_name_gets_no_run_seat_or_approval_of_the_last(sayso, books):
    rules = [{"tool": "pay", "effect": "ask", "approvers": ["cy"]}]
    stack = await sayso(books.agent, delegation=True, rules=rules)
    run = await stack.start(task(1), by="ben")
    request = await stack.pending(run)
    await stack.post(f"/v1/requests/{request['id']}/reassign", "cy", to="dee")
    call = {"agent": "bot", "tool": "pay", "arguments": {"password": "hunter22"}}
    outside = (await stack.post("/v1/requests", "backend", **call)).json()
    assert (await stack.approve(outside, "cy")).json()["status"] == "approved"
    await stack.deploy(people={n: PEOPLE[n] for n in ("ana", "cy")}, services={})
    await stack.deploy(people=PEOPLE | {"ben": {}, "dee": {}}, services=SERVICES)

    for name in ("ben", "dee", "backend"):
        await stack.new_token(name)

    assert (await stack.read("/v1/runs", "ben"))["items"] == []
    for path in (f"runs/{run}/messages", f"runs/{run}/events", f"requests/{request['id']}"):
        assert (await stack.get(f"/v1/{path}", "ben")).status_code == 404
    assert "an earlier dee" in (await stack.approve(request, "dee")).text
    assert (await stack.post(f"/v1/requests/{outside['id']}/claim", "backend")).status_code == 404

    headers = {"Authorization": f"Bearer {await stack.token('ben')}"}
    async with stack.http.stream("GET", "/v1/events", headers=headers) as stream:
        await stack.post(f"/v1/runs/{run}/cancel")
        own = await stack.start(task(2), by="ben")
        first = await anext(line async for line in stream.aiter_lines() if line.startswith("data"))
    assert own in first
    assert (await stack.get(f"/v1/runs/{own}/messages", "ben")).status_code == 200
