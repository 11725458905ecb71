"""Each path of the migration, in this process.

A worker whose identity lacks the format's mark leaves histories that count as an earlier release's.
"""

import asyncio
import json
import uuid
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import RawValue, WorkflowIDConflictPolicy
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from sayso import Ask, ToolContext, tool
from sayso.agents.scripted import call
from sayso.core.errors import Unavailable, Unreadable
from sayso.core.requests import machine
from sayso.core.wire.names import RUN_WORKFLOW, WORKFLOW_FORMAT
from sayso.ledger.db import schema
from sayso.ledger.requests import requests
from sayso.ledger.runs import owners, stopping
from sayso.runtime.migration.leftovers import REFERENCE, is_old, was_moved
from sayso.runtime.migration.moving import Migration
from sayso.runtime.runtime import open_ledger
from sayso.runtime.temporal.connection import Temporal
from tests.support.histories import until_asleep
from tests.support.model_servers import Loopback, Reply
from tests.support.processes import run_sayso
from tests.support.servers import free_port
from tests.support.shop import REFUND
from tests.support.stack import PEOPLE, eventually

PAIR = [{"tool": "refund", "effect": "ask", "approvers": ["finance"], "quorum": 2}]
EDIT = {"order_id": "A1", "amount": 120}


@workflow.defn(name=RUN_WORKFLOW)
class Continuing:
    """Continues as new with the input that it is given, as a long history made a release do."""

    following = None

    @workflow.run
    async def run(self, start: RawValue) -> None:
        if not workflow.info().continued_run_id:
            workflow.continue_as_new(RawValue(Continuing.following))
        await workflow.sleep(86400)


class Reversing(PayloadCodec):
    """A user's own codec."""

    async def encode(self, payloads):
        metadata = {"encoding": b"binary/reversed"}
        return [Payload(metadata=metadata, data=p.SerializeToString()[::-1]) for p in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(p.data[::-1]) for p in payloads]


class Earlier:
    """A deployment with one waiting run, whose worker has been stopped for the upgrade."""

    def __init__(self, stack):
        self.stack, self.ledger, self.said = stack, stack.ledger, []

    async def open(self):
        stack = self.stack
        await stack.stop_worker()
        await stack.start_worker(identity="an earlier release")
        self.run = await stack.start()
        self.request = await stack.pending(self.run)
        self.handle = stack.temporal.get_workflow_handle(self.run)
        await until_asleep(self.handle)
        await stack.stop_worker()
        return self

    def make_due(self):
        return self.ledger.upgrades.set_workflow_format(WORKFLOW_FORMAT - 1)

    def stamped(self, by="ana", **fields):
        """A decision as the API of a release sent it."""
        stamp = {"role": "person", "groups": PEOPLE[by]["groups"], "via": "api"}
        stamp |= {"at": datetime.now(UTC).isoformat(), "decision_id": uuid.uuid4().hex}
        return {"request_id": self.request["id"], "by": by, **stamp, **fields}

    def queue(self, action, by="ana", **fields):
        return self.handle.signal(action, self.stamped(by, **fields))

    async def continue_as_new(self, *carried, by_reference=False):
        """Give the run an execution whose input has signals that the last one left unanswered."""
        client, queue = self.stack.temporal, self.stack.settings.task_queue
        now = datetime.now(UTC).isoformat()
        signals = [
            {"action": action, "payload": payload, "received_at": now, "serial": f"in_{n}"}
            for n, (action, payload) in enumerate(carried)
        ]
        data = json.dumps({"agent": "support", "ledger": self.ledger.id, "signals": signals})
        if by_reference:
            data = json.dumps((await self.ledger.values.put(self.run, data))[0])
        metadata = {"encoding": REFERENCE if by_reference else b"json/plain"}
        Continuing.following = Payload(metadata=metadata, data=data.encode())
        runner = UnsandboxedWorkflowRunner()
        async with Worker(client, task_queue=queue, workflows=[Continuing], workflow_runner=runner):
            replacing = WorkflowIDConflictPolicy.TERMINATE_EXISTING
            await client.start_workflow(
                RUN_WORKFLOW, {}, id=self.run, task_queue=queue, id_conflict_policy=replacing
            )
            await until_asleep(self.handle)

    async def migrate(self, temporal=None, task_queue=None):
        await self.make_due()
        temporal, stack = temporal or self.stack.runtime.temporal, self.stack
        queue = task_queue or stack.settings.task_queue
        async with open_ledger(stack.settings) as ledger:  # The API's own would send its outbox.
            return await Migration(ledger, temporal, queue, self.said.append).run()

    async def upgrade(self):
        assert await self.migrate()
        await self.stack.start_worker()

    async def is_done(self):
        return await self.ledger.upgrades.workflow_format() == WORKFLOW_FORMAT

    async def voters(self):
        return [vote["by"] for vote in (await self.stack.request(self.request))["decisions"]]

    async def ignored(self):
        """The refusals on the timeline, once the workflow has taken every signal and closed."""
        await self.handle.result()
        events = await self.stack.events(self.run)
        return [each["summary"] for each in events if each["summary"].startswith("Ignored")]

    async def until_listed(self, id):
        async def listed():
            return (await self.stack.temporal.count_workflows(f"WorkflowId = '{id}'")).count

        await eventually(listed)


@pytest.fixture
def prompt_outbox(monkeypatch):
    """A worker otherwise takes up to 5 s to send what the migration left in the outbox."""
    monkeypatch.setattr("sayso.ledger.db.database._SENT_WITHIN", timedelta(seconds=0.2))
    monkeypatch.setattr("sayso.runtime.temporal.courier._RESEND_SECONDS", 0.1)
    monkeypatch.setattr("sayso.runtime.temporal.courier._FORGET_SECONDS", 0.1)


@pytest.fixture
def earlier(sayso, shop):
    async def start(agent=None, **config):
        return await Earlier(await sayso(agent or shop.agent(REFUND), **config)).open()

    return start


async def test_queued_decisions_are_final_before_any_worker_starts_and_count_once(earlier, shop):
    old = await earlier(rules=PAIR)
    for by in ("ben", "dee", "cy"):
        await old.queue("approve", by)
    await old.queue("reject", "ben")
    assert await old.migrate()
    assert old.said[-1] == "Moved 1, and 0 needed no move."
    assert (await old.stack.request(old.request))["status"] == "approved"

    await old.stack.start_worker()
    ineligible, late = await old.ignored()
    assert ineligible.startswith("Ignored approve from dee")
    assert late.startswith("Ignored reject from ben")
    assert (await old.voters(), shop.refunds) == (["ben", "cy"], [300])


@pytest.mark.parametrize(("late", "refunds"), [(False, [300]), (True, [])])
async def test_a_queued_decision_is_judged_as_of_its_arrival(earlier, shop, late, refunds):
    old = await earlier(timeout="1h")
    with old.ledger.db.writing() as tx:  # As if it had been opened two hours ago.
        stored, back = requests.must_read(tx, old.request["id"]), timedelta(hours=2)
        state = stored.state
        rules = tuple(rule.but(deadline=rule.deadline - back) for rule in state.rules)
        times = {"opened_at": state.opened_at - back, "expires_at": state.expires_at - back}
        requests.save(tx, stored, state.but(rules=rules, **times))
    arrived = times["expires_at"] + timedelta(minutes=1 if late else -1)
    await old.queue("approve", at=arrived.isoformat())
    await old.upgrade()
    assert (len(await old.ignored()), shop.refunds) == (late, refunds)


async def test_a_queued_edit_waits_for_a_worker_and_later_votes_wait_behind_it(earlier, shop):
    old = await earlier(rules=PAIR)
    (ref,) = await old.ledger.values.put(old.run, EDIT)
    await old.queue("approve", "ben", arguments_ref=ref)
    await old.queue("approve", "cy", revision=2)
    assert await old.migrate()
    assert await old.voters() == []
    await old.stack.start_worker()
    assert (await old.ignored(), shop.refunds) == ([], [120])


async def test_a_queued_form_is_checked_by_a_worker(earlier, shop):
    @tool(requires_approval=False)
    async def deliver(ctx: ToolContext) -> str | Ask:
        form = {"properties": {"town": {"type": "string"}}, "required": ["town"]}
        return f"To {ctx.answers[0]['town']}." if ctx.answers else Ask("Where?", form=form)

    old = await earlier(shop.agent(call("deliver"), tools=[deliver]))
    await old.queue("reply", value={"town": 5})
    await old.queue("reply", value={"town": "Ely"})
    await old.upgrade()
    assert len(await old.ignored()) == 1
    assert "To Ely." in (await old.stack.ended(old.run))["output"]


async def test_a_queued_reassignment_lets_the_next_holder_decide(earlier, shop):
    rule = {"tool": "refund", "effect": "ask", "approvers": ["ben"], "delegation": True}
    old = await earlier(rules=[rule])
    await old.queue("reassign", "ben", to="dee")
    await old.queue("approve", "dee")
    await old.upgrade()
    assert (await old.ignored(), await old.voters(), shop.refunds) == ([], ["dee"], [300])


async def test_a_signal_that_only_looks_like_the_apis_stops_nothing_and_decides_nothing(earlier):
    old = await earlier()
    (text,) = await old.ledger.values.put(old.run, "not arguments")
    await old.queue("approve", arguments_ref="no such value")
    await old.queue("approve", arguments_ref=text)
    await old.queue("approve", request_id="req_unknown")
    await old.handle.signal("approve", "not an object")
    await old.upgrade()
    await old.stack.reject(old.request, "ben")
    assert (len(await old.ignored()), await old.voters()) == (4, ["ben"])


async def test_a_queued_cancel_is_final_at_once_and_beats_a_queued_approval(earlier, shop):
    old = await earlier()
    await old.queue("approve")
    await old.handle.cancel(reason="cancelled by ben")
    assert await old.migrate()
    assert (await old.stack.ended(old.run, "cancelled"))["error"] == "cancelled by ben"
    await old.stack.start_worker()

    async def has_closed():
        return (await old.handle.describe()).close_time

    await eventually(has_closed)
    assert shop.refunds == []


async def test_a_queued_cancel_of_an_external_request_is_final_at_once(earlier):
    old = await earlier()
    stack = old.stack
    await stack.start_worker(identity="an earlier release")
    request = (await stack.post("/v1/requests", "backend", agent="bot", question="Go?")).json()
    await until_asleep(handle := stack.temporal.get_workflow_handle(f"request/{request['id']}"))
    await stack.stop_worker()
    await handle.cancel()
    assert await old.migrate()
    assert (await stack.request(request))["status"] == "cancelled"
    await stack.start_worker()
    assert (await handle.result())["status"] == "cancelled"


@pytest.mark.parametrize("by_reference", [False, True])
async def test_signals_carried_across_continue_as_new_count_once_despite_a_kill(
    earlier, shop, by_reference, prompt_outbox
):
    old = await earlier(rules=[PAIR[0] | {"approvers": ["finance", "directors"], "quorum": 3}])
    by_hand = {"request_id": old.request["id"], "by": "cy"}
    carried = ("approve", old.stamped("ben")), ("approve", by_hand)
    await old.continue_as_new(*carried, by_reference=by_reference)
    await old.handle.signal("message", {"text": "Be quick", "by": "ana"})
    await old.handle.signal("sub_run_ended", {"of": "no interest"})
    last_step = "_start_again" if by_reference else "_reset"
    with patch.object(Migration, last_step, side_effect=OSError), pytest.raises(OSError):
        await old.migrate()
    assert not await old.is_done()

    await old.upgrade()
    await eventually(lambda: _outbox_is_empty(old.ledger))
    await old.stack.event(old.run, "message.sent")
    await old.handle.signal("approve", by_hand | {"by": "dee"})
    assert (await old.ignored(), shop.refunds) == ([], [300])
    assert await old.voters() == ["ben", "cy", "dee"]
    assert len(await old.stack.events(old.run, "message.sent")) == 1


def _outbox_is_empty(ledger):
    with ledger.db.reading() as tx:
        return not tx.first(schema.outbox.select())


async def test_a_second_migration_never_resets_a_workflow_again(earlier, database_url):
    """It could interrupt a tool. On PostgreSQL it waits its turn, and on SQLite it looks again."""
    old = await earlier(database_url=database_url)
    await old.queue("approve")
    reset, has_paused, may_go_on = Migration._reset, asyncio.Event(), asyncio.Event()

    async def pause_the_first(*arguments):
        if not has_paused.is_set():
            has_paused.set()
            await may_go_on.wait()
        await reset(*arguments)
        histories.append(await old.handle.fetch_history())

    histories = []
    with patch.object(Migration, "_reset", pause_the_first):
        first = asyncio.create_task(old.migrate())
        await has_paused.wait()
        second = asyncio.create_task(old.migrate())
        await eventually(lambda: second.done() or "Another process" in " ".join(old.said))
        assert second.done() == database_url.startswith("sqlite")
        may_go_on.set()
        assert await asyncio.gather(first, second) == [True, True]
    assert await old.migrate()
    assert old.said[-1] == "Moved 0, and 1 needed no move."
    assert was_moved(histories[0])
    assert await old.handle.fetch_history() == histories[0]
    await old.stack.start_worker()
    assert (await old.ignored(), await old.voters()) == ([], ["ana"])


async def test_workflows_of_this_release_and_those_not_begun_are_left_alone(earlier):
    old = await earlier()
    stack = old.stack
    await stack.start_worker()
    await stack.pending(current := await stack.start())
    await stack.stop_worker()
    handles = [stack.temporal.get_workflow_handle(id) for id in (current, await stack.start())]
    before = [(await each.describe()).run_id for each in handles]
    assert await old.migrate()
    assert old.said[-1] == "Moved 1, and 2 needed no move."
    assert [(await each.describe()).run_id for each in handles] == before


async def test_a_run_that_had_failed_is_not_revived_and_its_own_task_queue_is_searched(earlier):
    old = await earlier()
    stack = old.stack
    await stack.start_worker(identity="an earlier release")
    await stack.pending(failed := await stack.start())
    await stack.stop_worker()
    with old.ledger.db.writing() as tx:
        stopping.end_now(tx, owners.run_of(tx, failed), "failed", "The key is wrong.")
    await old.until_listed(failed)

    assert await old.migrate(task_queue="misspelt")
    assert "Temporal has 1 more." in old.said
    described = await stack.temporal.get_workflow_handle(failed).describe()
    assert described.status == WorkflowExecutionStatus.TERMINATED
    await stack.ended(failed, "failed")


async def test_a_rejection_that_was_saved_but_not_acted_on_still_stops_its_run(earlier):
    old = await earlier()
    with old.ledger.db.writing() as tx:
        stored = requests.must_read(tx, old.request["id"])
        state = machine.cancel(stored.state, "No", tx.clock)
        requests.save(tx, stored, state.but(status="rejected", stop_run=True))
    assert await old.migrate()
    await old.stack.ended(old.run, "cancelled")


async def test_a_request_whose_call_has_ended_is_cancelled(earlier):
    old = await earlier()
    old.stack.is_tampered = True
    with old.ledger.db.writing() as tx:  # As when a late result had come for a doubted call.
        tx.update(schema.calls, old.request["call_id"], status="succeeded")
    assert await old.migrate()
    assert (await old.stack.request(old.request))["status"] == "cancelled"


async def test_a_notice_that_was_due_and_not_started_is_sent(earlier, prompt_outbox):
    with Loopback(lambda received: Reply()) as hook:
        channels = {"hook": {"type": "webhook", "url": hook.url}}
        rules = [{"tool": "refund", "effect": "ask", "notify": ["hook"]}]
        with patch("sayso.core.requests.notices.due", return_value=[]):
            old = await earlier(channels=channels, rules=rules)
        assert not hook.received
        await old.upgrade()
        await old.stack.event(old.run, "delivery.sent")
        assert len(hook.received) == 1


async def test_a_temporal_that_lacks_the_old_workflows_never_passes_for_moved(earlier):
    old = await earlier()
    stack = old.stack
    await stack.start_worker()
    await stack.pending(await stack.start())  # New work there must not pass for the old.
    await stack.stop_worker()
    with old.ledger.db.writing() as tx:
        tx.execute(schema.runs.update().filter_by(id=old.run).values(id="elsewhere"))
    stack.is_tampered = True

    assert not await old.migrate()
    assert "lacks 1 of them" in old.said[-1]
    assert not await old.is_done()
    assert is_old(await old.handle.fetch_history())


async def test_one_lost_workflow_does_not_hold_up_the_rest(earlier):
    old = await earlier()
    with old.ledger.db.writing() as tx:
        row = tx.first(schema.runs.select())._asdict()
        tx.insert_new(schema.runs, **row | {"id": "lost"})
    old.stack.is_tampered = True
    assert await old.migrate()
    assert old.said[-1] == "Moved 1, and 0 needed no move. Temporal lacks 1."


async def test_another_ledgers_workflows_on_the_task_queue_are_left_alone(earlier):
    ours, theirs = await earlier(), await earlier()
    await ours.until_listed(theirs.run)
    assert await ours.migrate(task_queue=theirs.stack.settings.task_queue)
    assert "Temporal has 1 more." in ours.said
    assert was_moved(await ours.handle.fetch_history())
    assert is_old(await theirs.handle.fetch_history())


async def test_without_the_workers_codec_nothing_is_moved(earlier, temporal_server, temporal, shop):
    converter = DataConverter(payload_codec=Reversing())
    old = await earlier(on=await Client.connect(temporal_server.address, data_converter=converter))
    await old.queue("approve")
    with pytest.raises(Unreadable, match=f"{old.run} cannot be moved.*SAYSO_TEMPORAL_CLIENT"):
        await old.migrate(Temporal(client=temporal))
    assert is_old(await old.handle.fetch_history())
    await old.upgrade()
    assert (await old.ignored(), shop.refunds) == ([], [300])


async def test_a_worker_waits_for_temporal_and_then_migrates(earlier, caplog, monkeypatch):
    monkeypatch.setattr("sayso.runtime.runtime._UPGRADE_SECONDS", 0.05)
    old = await earlier()
    await old.make_due()
    with patch.object(Temporal, "check", side_effect=[Unavailable("It is down."), None]):
        await old.stack.start_worker()
    assert "Waiting to upgrade. It is down." in caplog.text
    assert await old.is_done()


async def test_the_command_does_not_pass_without_temporal_for_done(earlier, tmp_path):
    old = await earlier()
    await old.make_due()

    def migrate(**env):
        folder = old.stack.settings.data_dir
        env["TEMPORAL_CONFIG_FILE"] = tmp_path / "none.toml"
        return asyncio.to_thread(run_sayso, "migrate", "--data-dir", folder, cwd=tmp_path, env=env)

    unset, down = await asyncio.gather(
        migrate(), migrate(TEMPORAL_ADDRESS=f"127.0.0.1:{free_port()}")
    )
    assert (unset.returncode, "first worker or API" in unset.stdout) == (0, True)
    assert (down.returncode, "unreachable" in down.stderr) == (1, True)
    assert not await old.is_done()
