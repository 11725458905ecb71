"""Naming a deputy for an absence."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.stack import PEOPLE
from tests.support.visitor import words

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
        (" ", SOON, "Give a person's name"),
        ("cy", SOON, "cy is away too"),
        ("eve", f"{SOON}[Pacific]", "not a time zone"),
        ("eve", date(2020, 1, 31), "in the past"),
        ("eve", "0001-01-01T00:00Z", "in the past"),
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


async def test_today_is_the_persons_own_day_late_in_the_evening(new_api):
    api, zone = await new_api(people=TEAM, delegation=True), ZoneInfo("America/Los_Angeles")
    evening = datetime.now(zone).replace(hour=21, minute=40) + timedelta(days=1)
    await api.skip(seconds=(evening - datetime.now(UTC)).total_seconds())
    today, ben = evening.date(), await api.sign_in("ben")
    assert "in UTC, which is in the past" in (await away(api, "cy", "eve", today)).text
    assert (await away(api, "cy", "eve", f"{today}[{zone}]")).status_code == 200

    ben.http.cookies["sayso_zone"] = str(zone)
    page = await ben.submit(await ben.http.get("/away"), "go", to="eve", until=str(today))
    assert f"eve stands in for you until the end of {today.day} {today:%b %Y}." in words(page)
    assert f'min="{today}" value="{today}"' in page.text
    await api.skip(hours=2, minutes=15)
    assert len((await api.read("/v1/me", "eve"))["stands_for"]) == 2
    await api.skip(minutes=10)
    assert (await api.read("/v1/me", "eve"))["stands_for"] == []


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (None, "Your deputy, eve, is away too"),
        ({"people": PEOPLE}, "Your deputy has been removed"),
        ({"delegation": False}, "Deputies have been turned off, so eve does not stand in"),
    ],
)
async def test_someone_whose_deputy_fails_them_is_told_until_they_are_back(
    new_api, change, warning
):
    api = await new_api(people=TEAM, delegation=True)
    assert (await away(api, "ben", "eve")).json()["away_warning"] is None
    await (api.deploy(**change) if change else away(api, "eve", "cy"))
    me, ben = await api.read("/v1/me", "ben"), await api.sign_in("ben")
    assert warning in me["away_warning"] and bool(me["away"]) == (change is None)
    assert f"You are away. {warning}" in words(await ben.http.get("/runs"))
    page = await ben.http.get("/away")
    assert words(page).count(warning) == 2
    assert warning not in words(await ben.submit(page, "end"))


async def test_a_rule_that_takes_no_deputy_is_mentioned_to_someone_who_goes_away(new_api):
    api, said = await new_api(delegation=True), "Some requests take no deputy's vote"
    ben = await api.sign_in("ben")
    assert said not in words(await ben.http.get("/away"))
    await api.deploy(rules=[{"tool": "refund", "effect": "ask", "delegation": False}])
    assert said in words(await ben.http.get("/away"))
