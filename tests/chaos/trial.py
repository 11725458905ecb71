"""One fault test from start to end: runs and faults, then calm, then the evidence."""

import asyncio
from contextlib import suppress

from tests.chaos.cluster import RIGHT_CLOCK, WRONG_CLOCK
from tests.chaos.drills import drills
from tests.chaos.evidence import Evidence
from tests.chaos.stage import CALM_SECONDS, staged

AT_ONCE = 75


async def trial(
    folder,
    plans,
    *,
    seed,
    faults,
    copies=1,
    without_claim="",
    encrypted=True,
    hurried=False,
    say=lambda line: None,
):
    """The seed fixes what people choose to do, but not how processes interleave.

    The drills have a cluster of their own, and take place meanwhile, with `copies` of each case.
    """
    async with (
        asyncio.timeout(4 * CALM_SECONDS + 30 * len(faults) + len(plans)),
        asyncio.TaskGroup() as group,
    ):
        drilled = group.create_task(
            drills(folder / "drills", seed, copies, encrypted, hurried, say)
        )
        clocks = [RIGHT_CLOCK, WRONG_CLOCK]
        async with staged(
            folder / "storm", seed, clocks, encrypted, hurried, without_claim
        ) as stage:
            evidence = await _weather(stage, plans, faults, say)
    return evidence + drilled.result()


async def _weather(stage, plans, faults, say):
    asked_for = [f"{kind} {how}" for kind, how in faults] + [p.fault for p in plans if p.fault]
    async with asyncio.TaskGroup() as group:
        attending = await _storm(group, stage, plans, faults, say)
        say("The faults are over.")
        unfinished = await _finish(attending)
        waited = [story for story in await stage.at_rest() if story.status == "running"]

        say(f"Answering the {len(waited)} runs that still wait.")
        room = asyncio.Semaphore(AT_ONCE)
        answer = {
            s.id: group.create_task(_agree(stage, s.id, room)) for s in waited if not s.parent
        }
        unfinished += await _finish(answer)
    stories = await stage.at_rest()
    return Evidence(stories, asked_for, unfinished=unfinished, waited=waited) + await stage.audit()


async def _storm(group, stage, plans, faults, say):
    """Runs start in batches with a fault after each, so a slow machine meets as many faults."""
    room, hurt = asyncio.Semaphore(AT_ONCE), asyncio.Semaphore(3)
    attending, strikes, count, dice = {}, [], len(faults), stage.dice
    for number, (kind, how) in enumerate(faults):
        for plan in plans[number * len(plans) // count : (number + 1) * len(plans) // count]:
            await room.acquire()
            attending[plan.id] = group.create_task(stage.see_through(plan))
            attending[plan.id].add_done_callback(lambda _: room.release())
            await asyncio.sleep(dice.uniform(0, 0.2))
        struck = asyncio.Event()
        await hurt.acquire()
        strike = stage.cluster.strike(kind, how, dice.randrange(4), struck)
        strikes.append(group.create_task(strike))
        strikes[-1].add_done_callback(lambda _: hurt.release())
        await struck.wait()
        say(f"{len(attending)} runs started. Fault {number + 1} of {count}: {kind} {how}.")
    await asyncio.gather(*strikes)
    return attending


async def _agree(stage, run, room):
    async with room:
        await stage.people.attend(run, "agreeing", stage.dice)


async def _finish(tasks):
    """Returns the runs that did not get there in time."""
    with suppress(ValueError):  # There are none.
        await asyncio.wait(tasks.values(), timeout=CALM_SECONDS)
    return [id for id, task in tasks.items() if task.cancel()]
