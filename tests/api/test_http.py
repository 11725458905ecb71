"""Credentials, visibility, lists and bad input, over HTTP."""

from tests.support.shop import REFUND
from tests.support.stack import PEOPLE, detail

FINANCE = [{"tool": "refund", "effect": "ask", "approvers": ["finance"]}]


async def test_every_route_under_v1_needs_a_credential(api):
    paths = (await api.http.get("/openapi.json")).json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path.startswith("/v1")]
    assert len(routes) > 12
    for method, path in routes:
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            detail(await api.http.request(method, path, headers=headers, content="{"), 401)


async def test_a_token_stops_working_when_revoked_or_when_its_person_leaves(api):
    assert (await api.read("/v1/me", "ben"))["groups"] == ["finance"]
    await api.ledger.tokens.revoke(await api.token("ben"))
    assert "revoked" in detail(await api.get("/v1/me", "ben"), 401)
    await api.token("cy")
    await api.deploy(people={"ana": PEOPLE["ana"]})
    assert "revoked" in detail(await api.get("/v1/me", "cy"), 401)


async def test_people_see_what_they_started_or_were_asked_about(new_api, database_url):
    services = {"backend": {"agents": ["*"]}, "other": {"agents": ["*"]}}
    people = {**PEOPLE, "eve": {}}
    config = {"rules": FINANCE, "services": services, "people": people}
    api = await new_api(database_url=database_url, **config)
    run = await api.start(by="backend", on_behalf_of="dee")
    request = await api.pending(run)
    for name in ("ana", "ben", "dee", "backend", "eve", "other"):
        sees = name not in ("eve", "other")
        for path in (f"/v1/runs/{run}", f"/v1/requests/{request['id']}"):
            for suffix in ("", "/events"):
                assert (await api.get(path + suffix, name)).status_code == (200 if sees else 404)
        for path in ("/v1/runs", "/v1/requests"):
            assert len((await api.read(path, name))["items"]) == sees
        assert bool(await api.ledger.events.list(api.runtime.config.roster.principal(name))) == sees


async def test_lists_filter_and_page(new_api, shop):
    api = await new_api(shop.agent(REFUND), shop.agent(name="quick"))
    waiting = [await api.start() for _ in range(3)]
    await api.ended(await api.start(agent="quick"))
    for run in waiting:
        await api.pending(run)
    first = await api.read("/v1/runs", status="waiting", limit=2)
    rest = await api.read("/v1/runs", status="waiting", cursor=first["next_cursor"])
    assert [run["id"] for run in first["items"] + rest["items"]] == waiting[::-1]
    assert len((await api.read("/v1/runs", agent="quick"))["items"]) == 1
    assert len((await api.read("/v1/requests", tool="refund", q="a1"))["items"]) == 3
    assert "Did you mean 'status'" in detail(await api.get("/v1/requests", staus="pending"), 422)
    for query in ({"cursor": "x"}, {"limit": 0}, {"status": "done"}, {"wait": "nan"}):
        detail(await api.get("/v1/requests", **query), 422)


async def test_a_bad_body_is_refused_with_its_cause(api):
    request = await api.ask()
    path = f"/v1/requests/{request['id']}/approve"
    faults = {
        "{": "not valid JSON",
        b"\xff\xff\xff": "not valid JSON",
        "[]": "a JSON object",
        '{"coment": "x"}': "coment: there is no such field",
        '{"revision": "1"}': "revision",
        '{"comment": "a", "comment": "b"}': "twice",
        '{"comment": "\\ud800"}': "surrogate",
        '{"arguments": {"amount": NaN}}': "finite",
        "[" * 100_000: "limit of 64",
    }
    for body, fault in faults.items():
        assert fault in detail(await api.send("POST", path, content=body), 422)
    detail(await api.post("/v1/requests/none/approve"), 404)
    assert await api.request(request) == request
    assert (await api.send("POST", path)).status_code == 200  # No body at all is a plain yes.
