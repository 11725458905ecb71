"""One fault test from start to end: runs and faults, then calm, then the evidence."""

import asyncio
import random
import time
from contextlib import closing, suppress

import httpx2
from temporalio.client import Client

from sayso.ledger import Ledger
from tests.chaos import checks
from tests.chaos.cluster import running
from tests.chaos.evidence import Evidence, gather, keys_of, record_faults
from tests.chaos.outsiders import call_from_outside
from tests.chaos.people import NAMES, People

AT_ONCE = 25
# Retries back off to a minute, so a run may need that long after the last fault.
CALM_SECONDS = 120
_AT_REST = [
    checks.every_run_ends_or_waits_for_a_person,
    checks.the_ledger_agrees_with_temporal,
    checks.the_channel_hears_how_it_stands,
]


async def trial(
    folder, plans, *, seed, faults, without_claim="", encrypted=True, say=lambda line: None
):
    """The seed fixes what people choose to do, but not how processes interleave."""
    limits = httpx2.Limits(max_connections=None)
    async with (
        asyncio.timeout(3 * CALM_SECONDS + 30 * len(faults) + len(plans)),
        running(folder, seed, without_claim, encrypted) as cluster,
        httpx2.AsyncClient(timeout=6, trust_env=False, verify=False, limits=limits) as http,
    ):
        with closing(Ledger(cluster.database_url, keys_of(cluster))) as ledger:
            tokens = {name: await ledger.tokens.create(name) for name in NAMES}
        temporal = await Client.connect(cluster.temporal_address)
        people = People(http, cluster.urls, tokens, temporal, cluster.channel)
        dice = random.Random(seed)

        async with asyncio.TaskGroup() as group:
            attending = await _storm(group, cluster, people, plans, faults, dice, say)
            say("The faults are over.")
            unfinished = await _finish(attending)
            stories = await _at_rest(cluster, people, temporal)
            waited = [story for story in stories if story.status == "running"]

            say(f"Answering the {len(waited)} runs that still wait.")
            room = asyncio.Semaphore(AT_ONCE)
            answer = {
                s.id: group.create_task(_agree(people, s.id, dice, room))
                for s in waited
                if not s.parent
            }
            unfinished += await _finish(answer)
        stories = await _at_rest(cluster, people, temporal)
        errors = [f"a server error: {line}" for line in people.server_errors]
        errors += await asyncio.to_thread(record_faults, cluster)
        return Evidence(stories, cluster.faults, people.resets, errors, unfinished, waited)


async def _storm(group, cluster, people, plans, faults, dice, say):
    """Runs start in batches with a fault after each, so a slow machine meets as many faults."""
    room, hurt = asyncio.Semaphore(AT_ONCE), asyncio.Semaphore(3)
    attending, strikes, count = {}, [], len(faults)
    for number, (kind, how) in enumerate(faults):
        for plan in plans[number * len(plans) // count : (number + 1) * len(plans) // count]:
            await room.acquire()
            own_dice = random.Random(dice.random())
            attending[plan.id] = group.create_task(
                call_from_outside(people, plan, own_dice, cluster.tool_log)
                if plan.external
                else people.see_through(plan, own_dice)
            )
            attending[plan.id].add_done_callback(lambda _: room.release())
            await asyncio.sleep(dice.uniform(0, 0.5))
        struck = asyncio.Event()
        await hurt.acquire()
        strikes.append(group.create_task(cluster.strike(kind, how, dice.randrange(4), struck)))
        strikes[-1].add_done_callback(lambda _: hurt.release())
        await struck.wait()
        say(f"{len(attending)} runs started. Fault {number + 1} of {count}: {kind} {how}.")
    await asyncio.gather(*strikes)
    return attending


async def _agree(people, run, dice, room):
    async with room:
        await people.attend(run, "agreeing", dice)


async def _finish(tasks):
    """Returns the runs that did not get there in time."""
    with suppress(ValueError):  # There are none.
        await asyncio.wait(tasks.values(), timeout=CALM_SECONDS)
    return [id for id, task in tasks.items() if task.cancel()]


async def _at_rest(cluster, people, temporal):
    """The sources are read one after another, so they can agree only once nothing moves."""
    deadline = time.monotonic() + CALM_SECONDS / 3
    while True:
        stories = await gather(cluster, people, temporal)
        if not checks.breaches(stories, _AT_REST) or time.monotonic() > deadline:
            return stories
        await asyncio.sleep(0.5)
