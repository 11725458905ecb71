"""Naming a deputy for an absence."""

from datetime import UTC, date, datetime, timedelta

from tests.support.stack import PEOPLE

TEAM = PEOPLE | {"eve": {"email": "eve@example.com"}}
SOON = (datetime.now(UTC) + timedelta(days=3)).date()


def away(api, by, to, until=SOON):
    return api.send("PUT", "/v1/me/away", by, json={"to": to, "until": str(until)})


async def test_an_absence_that_cannot_work_is_refused_with_its_cause(new_api):
    api = await new_api(people=TEAM, delegation=True)
    assert (await away(api, "cy", "dee")).status_code == 200
    for to, until, cause in [
        ("ben", SOON, "your own deputy"),
        ("backend", SOON, "is a service"),
        ("finance", SOON, "Name one person"),
        ("evee", SOON, "Did you mean 'eve'"),
        ("cy", SOON, "cy is away too"),
        ("eve", date(2020, 1, 31), "in the past"),
        ("eve", date(9999, 12, 31), "must be a day"),
        ("eve", SOON + timedelta(days=400), "at most 365 days"),
        *(("eve", odd, "must be a day") for odd in ["31/01/2099", f"{SOON}T17:00", "", 20]),
    ]:
        response = await away(api, "ben", to, until)
        assert (response.status_code, cause in response.json()["detail"]) == (422, True), (
            response.text
        )
    assert (await away(api, "backend", "eve")).status_code == 403
    assert (await api.read("/v1/me", "ben"))["away"] is None
    await api.deploy(delegation=False)
    assert "`delegation: true`" in (await away(api, "ben", "eve")).json()["detail"]
    assert (await api.read("/v1/me", "dee"))["stands_for"] == []
