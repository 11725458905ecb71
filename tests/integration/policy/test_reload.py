"""Changing the config under a running API and worker."""

import asyncio
import json

import pytest

from sayso import Agent
from sayso.agents.scripted import scripted
from sayso.core.calls.verdicts import Call
from sayso.core.errors import ConfigError
from sayso.runtime.live import reloading
from tests.support import channels
from tests.support.markers import Marked
from tests.support.payments import PETTY, task
from tests.support.slack_server import SlackServer
from tests.support.stack import SERVICES, eventually
from tests.support.visitor import Visitor, words

FINANCE = {"name": "big", "tool": "pay", "effect": "ask", "approvers": ["finance"]}
BASE = {"people": channels.PEOPLE, "services": SERVICES, "rules": [FINANCE]}
PAY = Call(agent="clerk", tool="pay", arguments={"amount": 1})
ALLOW = {"tool": "pay", "effect": "allow"}


@pytest.fixture
async def stack(sayso, books, tmp_path, monkeypatch):
    monkeypatch.setattr(reloading, "_SETTLE_SECONDS", 0.05)
    monkeypatch.setattr(reloading, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr("sayso.runtime.live.processes._REFRESH_SECONDS", 0.1)
    monkeypatch.setattr("sayso.runtime.jobs.cards._PASS_SECONDS", 0.1)
    files = {role: tmp_path / f"{role}.yaml" for role in ("api", "worker")}
    for file in files.values():
        file.write_text(json.dumps(BASE) + "\n")
    return await sayso(books.agent, files=files)


async def change(stack, *roles, text=None, **keys):
    """Edit the files of these processes, by default both, and wait until each has reacted."""
    roles, stack.heard[:] = roles or stack.files, []
    for role in roles:
        draft = stack.files[role].with_suffix(".new")
        draft.write_text(json.dumps(BASE | keys) + "\n" if text is None else text)
        draft.replace(stack.files[role])
    await eventually(lambda: len(stack.heard) == len(roles))
    return stack.heard[0]


async def agreed(stack):
    """Wait until neither process counts an earlier policy, whose stricter verdicts would win."""
    runtimes = stack.runtime, stack.worker_runtime
    await eventually(
        lambda: all(
            {each.policy_version for each in runtime.processes.live}
            == {runtime.config.policy.version}
            for runtime in runtimes
        )
    )


async def metric(stack, line):
    async def shows():
        return f"\n{line}\n" in (await stack.http.get("/metrics")).text

    await eventually(shows)


async def test_removing_a_person_ends_every_way_in(stack, books):
    run = await stack.start(task(5))
    request, ben = await stack.pending(run), await Visitor(stack).sign_in("ben")
    await stack.approve(
        await stack.pending(await stack.start(task(1))), "ben", grant={"scope": "agent"}
    )
    data = {"request_id": request["id"], "revision": 1, "voter": "ben"}
    mailed = f"/decide/{await stack.ledger.links.create('decide', data, 600)}"
    invited = f"/sign-in/link/{await stack.ledger.links.create('sign-in', {'name': 'ben'}, 600)}"
    token = {"Authorization": f"Bearer {await stack.token('ben')}"}
    held = asyncio.create_task(stack.get(f"/v1/requests/{request['id']}", "ben", wait=60))
    async with stack.http.stream("GET", "/v1/events", headers=token) as stream:
        await eventually(lambda: request["id"] in stack.runtime.watcher._by_id)
        people = {name: entry for name, entry in channels.PEOPLE.items() if name != "ben"}
        assert await change(stack, people=people) == "people: removed ben"
        async with asyncio.timeout(10):  # A stream's own pulse would take 15 s.
            await stream.aread()

    assert (await stack.approve(request, "ben")).status_code == 401
    assert (await ben.http.get("/")).url.path == "/sign-in"
    # The link is refused at once, and a moment later it is revoked.
    assert (await stack.http.post(mailed, data={"action": "approve"})).status_code in (403, 404)
    assert (await stack.http.get(invited)).status_code == 410
    await stack.signal(request, "approve", by="ben")
    await stack.event(run, "decision.refused", "ben is not among")
    await stack.pending(await stack.start(task(2)))
    await stack.reject(request, "cy", reason="Not for ben's eyes")
    assert ((await held).status_code, books.paid) == (401, [1])
    (event,) = await eventually(lambda: stack.ledger.changes.latest(9))
    assert event.data["changes"]["people"]["ben"] == {
        "before": channels.PEOPLE["ben"],
        "after": None,
    }

    # Whoever gets the name next inherits nothing.
    assert await change(stack) == "people: added ben"
    assert (await stack.http.get("/v1/me", headers=token)).status_code == 401
    assert (await ben.http.get("/")).url.path == "/sign-in"
    await stack.pending(await stack.start(task(3)))


@pytest.mark.parametrize(("entry", "status"), [("{}", 200), ("{admin: true}", 401)])
async def test_a_name_that_was_cut_off_keeps_its_tokens_only_if_it_comes_back_unchanged(
    stack, entry, status
):
    start = "rules: [{tool: pay, effect: ask, approvers: [eve]}]\npeople:\n  ana: {admin: true}\n"
    await change(stack, text=f"{start}  eve: {{}}\n")
    await stack.token("eve")
    await change(stack, text=start)
    assert (await stack.get("/v1/me", "eve")).status_code == 401
    await change(stack, text=f"{start}  eve: {entry}\n")

    async def settled():
        return (await stack.get("/v1/me", "eve")).status_code == status

    await eventually(settled)


async def test_a_renamed_person_is_still_one_voter_and_still_the_starter(stack):
    rules = [FINANCE | {"quorum": 2, "self_approval": False}]
    await change(stack, rules=rules)
    await agreed(stack)
    voted = await stack.pending(await stack.start(task(1)))
    own = await stack.pending(await stack.start(task(2), by="ben"))
    await stack.approve(voted, "ben")
    people = {name.replace("ben", "benjamin"): entry for name, entry in channels.PEOPLE.items()}
    await change(stack, rules=rules, people=people)
    assert (await stack.approve(voted, "benjamin")).json()["rules"][0]["votes"] == ["ben"]
    assert "self-approval" in (await stack.approve(own, "benjamin")).text


async def test_an_admin_hands_on_the_seat_of_someone_who_has_left(stack, books):
    keys = {"delegation": True, "rules": [FINANCE | {"approvers_from": "facts.owner"}]}
    await change(stack, **keys)
    await agreed(stack)
    request = await stack.pending(run := await stack.start(task(1)))
    people = {name: entry for name, entry in channels.PEOPLE.items() if name != "ben"}
    await change(stack, people=people, **keys)
    page = await (await Visitor(stack).sign_in("ana")).http.get(f"/requests/{request['id']}")
    assert '<option value="ben">' in page.text
    path, body = f"/v1/requests/{request['id']}/reassign", {"to": "dee", "decision_id": "d1"}
    assert (await stack.post(path, **body, **{"from": "bem"})).status_code == 422
    for _ in range(2):
        assert (await stack.post(path, **body, **{"from": "ben"})).status_code == 200
    assert "It asks: dee." in (await stack.approve(request, "ana")).text
    await stack.approve(request, "dee")
    await stack.ended(run)
    assert books.paid == [1]


async def test_while_processes_disagree_the_stricter_policy_wins(stack, books):
    async def outside(amount):
        body = {"agent": "elsewhere", "tool": "pay", "arguments": {"amount": amount}}
        return (await stack.post("/v1/requests", "backend", **body)).json()["status"]

    await change(stack, "worker", rules=[ALLOW])
    await stack.pending(await stack.start(task(1)))
    await change(stack, "api", rules=[PETTY])
    await eventually(lambda: stack.worker_runtime.assess(PAY).charges)
    assert [await outside(60), await outside(60)] == ["approved", "pending"]
    await stack.pending(await stack.start(task(41)))
    await change(stack, "api", rules=[ALLOW])
    await agreed(stack)
    await stack.ended(await stack.start(task(400)))
    assert books.paid == [400]


async def test_a_refused_file_shows_everywhere_until_it_is_mended(stack):
    assert "Did you mean 'finance'" in str(
        await change(stack, "worker", rules=[FINANCE | {"approvers": "fniance"}])
    )
    assert "is empty" in str(await change(stack, "api", text=""))
    await metric(stack, "sayso_config_faults 2.0")
    ana, ben = await Visitor(stack).sign_in("ana"), await Visitor(stack).sign_in("ben")
    page = words(await ana.http.get("/overview"))
    assert "refused by the worker on" in page and "fniance" in page
    page = words(await ben.http.get("/overview"))
    assert "A change to the config was refused." in page and "fniance" not in page
    assert (await stack.pending(await stack.start(task(1))))["rules"][0]["approvers"] == ["finance"]

    assert await change(stack) == "nothing differs"
    await metric(stack, "sayso_config_faults 0.0")
    assert [event.kind for event in await stack.ledger.changes.latest(9)] == ["config.refused"] * 2


async def test_channels_deciders_and_services_come_and_go(stack, books):
    async with SlackServer() as slack:
        await change(stack, channels={"ops": slack.config(way="socket")}, notify=["ops"])
        await agreed(stack)
        run = await stack.start(task(5))
        card = await slack.post('"amount": 5')
        await slack.click(card, "approve", "UBEN")
        await stack.ended(run)
        await eventually(lambda: "The call is done" in card.text)
    await change(stack, services={}, rules=[FINANCE | {"decider": "auto_approve"}])
    await agreed(stack)
    await stack.ended(await stack.start(task(6)))
    assert ((await stack.get("/v1/me", "backend")).status_code, books.paid) == (401, [5, 6])


async def test_someone_whom_a_rule_still_names_is_out_though_the_file_is_refused(stack, books):
    rules = [FINANCE | {"approvers": ["ben", "cy"]}]
    await change(stack, rules=rules)
    request = await stack.pending(run := await stack.start(task(5)))
    await stack.token("ben")
    people = {name: entry for name, entry in channels.PEOPLE.items() if name != "ben"}
    assert "ended all the same, for: ben." in str(await change(stack, rules=rules, people=people))
    assert (await stack.approve(request, "ben")).status_code == 401
    await stack.signal(request, "approve", by="ben")
    await stack.event(run, "decision.refused", "ben is not among")

    assert "is too large" in str(await change(stack, text="#" * 5_000_000))
    assert "ben" not in stack.runtime.roster.people
    await change(stack, rules=rules)
    assert (await stack.approve(request, "ben")).status_code == 401
    await stack.approve(request, "cy")
    await stack.ended(run)
    assert books.paid == [5]


async def test_a_link_stops_working_when_its_address_is_no_longer_the_persons(stack):
    request = await stack.pending(await stack.start(task(5)))
    data = {"request_id": request["id"], "revision": 1, "voter": "ben"}
    data["sent_to"] = channels.PEOPLE["ben"]["email"]
    mailed = f"/decide/{await stack.ledger.links.create('decide', data, 600)}"
    assert (await stack.http.get(mailed)).status_code == 200
    moved = channels.PEOPLE["ben"] | {"email": "moved@example.com"}
    await change(stack, people=channels.PEOPLE | {"ben": moved})
    assert (await stack.http.post(mailed, data={"action": "approve"})).status_code == 403


async def test_a_secret_in_a_rule_binds_every_process_and_stays_out_of_the_ledger(
    stack, monkeypatch
):
    marked = Marked()
    monkeypatch.setenv("BLOCKED", marked.secret)
    blocked = {"tool": "pay", "effect": "deny", "when": "args.vendor == '${BLOCKED}'"}
    for role, file in stack.files.items():
        file.write_text(
            json.dumps(BASE | {"rules": [ALLOW, blocked][: 1 + (role == "api")]}) + "\n"
        )
    await stack.deploy()

    def verdicts():
        calls = (PAY.but(arguments={"vendor": each}) for each in (marked.secret, "acme"))
        return [stack.worker_runtime.assess(call).effect for call in calls]

    await eventually(lambda: verdicts() == ["deny", "allow"])
    assert marked.in_tables(stack.ledger) == {}


async def test_a_worker_refuses_a_variable_that_a_lifespan_changes(sayso, monkeypatch):
    async def loading_dotenv():
        monkeypatch.setenv("LIMIT", "10")
        yield

    agent = Agent("late", scripted("Done."), lifespan=loading_dotenv)
    with pytest.raises(ConfigError, match="The variable LIMIT got another value"):
        await sayso(agent, rules=[ALLOW | {"when": "args.amount <= ${LIMIT:-1000}"}])
