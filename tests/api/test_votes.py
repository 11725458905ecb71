"""Whose vote counts, and when a request has enough of them."""


def rule(**terms):
    return {"tool": "refund", "effect": "ask", **terms}


async def test_only_an_approver_decides_and_only_as_themselves(new_api):
    api = await new_api(rules=[rule(approvers=["finance"])])
    request = await api.ask(by="backend")
    assert (await api.approve(request, "backend")).status_code == 403
    assert (await api.approve(request, "ana")).status_code == 403  # An admin, but no approver.
    assert (await api.reject(request, "dee")).status_code == 403
    for claim in ({"by": "ben"}, {"groups": ["finance"]}, {"at": "2000-01-01T00:00:00Z"}):
        forged = await api.send("POST", f"/v1/requests/{request['id']}/approve", "cy", json=claim)
        assert forged.status_code == 422
    assert (await api.reply(request, "Yes", "ben")).status_code == 422
    assert await api.request(request) == request


async def test_every_matching_rule_must_be_met_and_a_met_deadline_stops_mattering(new_api):
    rules = [rule(approvers=["support"], timeout="1d"), rule(approvers=["ben"], timeout="5d")]
    api = await new_api(rules=rules)
    request = await api.ask()
    half = (await api.approve(request, "ana")).json()
    assert (half["status"], half["expires_at"]) == ("pending", half["rules"][1]["deadline"])
    await api.skip(days=2)
    assert (await api.approve(request, "ben")).json()["status"] == "approved"
