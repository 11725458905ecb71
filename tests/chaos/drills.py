"""The faults that need a known state before and after, so cannot be mixed into the random load.

They strike a cluster of one worker and one API, whose clocks are both wrong.
"""

import asyncio
import time

from tests.chaos import checks, logbook, plans, rewinding
from tests.chaos.cluster import WRONG_CLOCK
from tests.chaos.evidence import Evidence, Story
from tests.chaos.plans import Plan, delegated, payment, read
from tests.chaos.rewinding import Rewound
from tests.chaos.stage import CALM_SECONDS, staged
from tests.support.processes import run_sayso
from tests.support.stack import eventually

OUTAGE = "decision while temporal was down"
TEMPORAL_RESTORED = "workflow taken back by a restore of temporal"
LEDGER_RESTORED = "run taken back by a restore of the ledger"
FAULTS = [logbook.SLOW_CLOCK, logbook.FAST_CLOCK, OUTAGE, TEMPORAL_RESTORED, LEDGER_RESTORED]
_DRAWN = 5


async def drills(folder, seed, copies, encrypted, hurried, say):
    evidence = Evidence(asked_for=FAULTS)
    async with staged(folder, seed, [WRONG_CLOCK], encrypted, hurried, patience=30) as stage:
        for drill in (outage_and_wrong_clocks, restore_temporal, restore_the_ledger):
            say(f"Drill: {drill.__name__.replace('_', ' ')}.")
            try:
                async with asyncio.timeout(2 * CALM_SECONDS):
                    await drill(Cases(stage, copies), evidence)
            except TimeoutError:
                evidence.unfinished.append(drill.__name__)
                evidence.stories = await stage.stories()
                break
        say("The drills are over.")
        return evidence + await stage.audit()


class Cases:
    """Named cases with some copies of each. Every step is taken in all the copies at once."""

    def __init__(self, stage, copies):
        self.stage, self.copies = stage, copies
        self._people, self._dice, self._outsiders = stage.people, stage.dice, {}

    def ids(self, *names):
        return [f"{name}-{n}" for name in names for n in range(self.copies)]

    async def each(self, step, *names):
        return await asyncio.gather(*map(step, self.ids(*names)))

    async def start(self, turns_of, *names):
        await self.each(lambda id: self._people.start(Plan(id, turns_of(id)), self._dice), *names)

    async def open(self, *names):
        for id in self.ids(*names):
            self._outsiders[id] = self.stage.outsider(Plan(id, [[payment(id)]], external=True))
        await self.each(lambda id: self._outsiders[id].open(), *names)

    async def waiting(self, id):
        """Wait for the request that a case has pending."""
        if id in self._outsiders:
            return await self._people.insist(self._dice, "GET", f"/v1/requests/{id}")
        return (await self._people.pending(id, self._dice))[0]

    async def approve(self, id):
        return await self._people.decide(await self.waiting(id), "ana", "yes", self._dice)

    async def reject(self, id):
        return await self._people.decide(await self.waiting(id), "ana", "no", self._dice)

    async def cancel(self, id):
        if id in self._outsiders:
            return await self._outsiders[id].withdraw()
        return await self._people.cancel(id, self._dice)

    async def call(self, id):
        await self._outsiders[id].call()

    async def has_paid(self, id):
        folder = self.stage.cluster.logbook
        await eventually(lambda: any(e["run"] == id for e in logbook.effects(folder)), CALM_SECONDS)

    async def ended(self, id):
        await self._people.until_ended(id, self._dice)

    async def finish(self, id):
        await self._people.attend(id, "agreeing", self._dice)

    async def wake(self, id):
        await self.stage.temporal.get_workflow_handle(id).signal("wake")


def _one_payment(id):
    return [[payment(id)]]


def _two_payments(id):
    return [[payment(f"{id}.0")], [read(f"{id}.1")], [payment(f"{id}.2")]]


def _then_an_allowed_call(id):
    """If it came back after a cancel or a rejection, it would need nobody to have an effect."""
    return [[payment(f"{id}.0")], [("confirm", {"ref": f"{id}.1"})]]


def _by_id(stories):
    return {story.id: story for story in stories}


async def outage_and_wrong_clocks(cases, evidence):
    """Decide with no Temporal and no worker. The worker was slow, and comes back as much too fast.

    By its own clocks, each budget would then have refilled, and each deadline have passed.
    """
    stage, (worker,) = cases.stage, cases.stage.cluster.workers

    def tips(id):
        pool = f"clock-pool-{id.rpartition('-')[2]}"
        return [[("tip", {"ref": f"{id}.{n}", "pool": pool}) for n in range(checks.TIPS_IN_A_POOL)]]

    def hurry(id):
        return [[("hurry", {"ref": id, "amount": 100})]]

    await asyncio.gather(
        cases.start(tips, "slow-tips"),
        cases.start(hurry, "slow-hurry"),
        cases.start(lambda id: [[payment(id, "soon")]], "five-minutes"),
        cases.start(_then_an_allowed_call, "down-approved", "down-rejected", "down-cancelled"),
        cases.start(lambda id: [[("ask_human", {"question": "Go on?"})]], "down-answered"),
        cases.start(lambda id: [[payment(id, "hold")]], "down-paying"),
        cases.open("down-claimed", "down-withdrawn"),
    )
    decided = ["down-approved", "down-rejected", "down-answered"]
    await cases.each(cases.ended, "slow-tips", "slow-hurry")
    await cases.each(cases.waiting, "five-minutes", "down-cancelled", *decided)
    # The kill comes after these have paid. In the random load it may come just before.
    await cases.each(cases.approve, "down-paying")
    await cases.each(cases.has_paid, "down-paying")

    async with stage.cluster.temporal.down():
        await worker.suffer("kill")
        for step in await asyncio.gather(
            cases.each(cases.approve, "down-approved", "down-answered", "down-claimed"),
            cases.each(cases.reject, "down-rejected"),
            cases.each(cases.cancel, "down-cancelled", "down-withdrawn"),
        ):
            for sent in step:
                sent.in_outage = True
                stage.cluster.faults[OUTAGE] += 1
        await cases.each(cases.call, "down-claimed", "down-withdrawn")
    await worker.ready()

    await cases.start(tips, "fast-tips")
    await cases.start(hurry, "fast-hurry")
    await cases.each(cases.wake, "five-minutes")
    await cases.each(cases.ended, "fast-hurry", *decided)
    # In the random load another fault may get there first. Here this kill is certain.
    await asyncio.gather(
        cases.each(cases.finish, "fast-tips", "five-minutes", "down-paying"),
        cases.each(lambda id: stage.see_through(plans.unsignalled(id)), "drill"),
    )


async def restore_temporal(cases, evidence):
    """Back Temporal up while runs are at work, let them go on, and restore it."""
    stage, people = cases.stage, cases.stage.people
    await asyncio.gather(
        cases.start(_then_an_allowed_call, "old-cancelled", "old-rejected", "old-completed"),
        cases.start(_two_payments, "old-halfway"),
        cases.start(lambda id: [[payment(f"{id}.0")], [delegated([payment(id)])]], "old-parent"),
        cases.open("old-claimed"),
    )
    old = ["old-cancelled", "old-rejected", "old-completed", "old-halfway", "old-parent"]
    await cases.each(cases.waiting, *old)
    drawn = [plans.draw(stage.seed, n, "old-run") for n in range(_DRAWN * cases.copies)]
    count = len(people.started) + len(drawn)
    async with asyncio.TaskGroup() as group:
        for plan in drawn:
            group.create_task(stage.see_through(plan))
        await stage.until(lambda _: len(people.started) == count)
        await stage.cluster.temporal.back_up()

        await cases.start(_one_payment, "young-waiting", "young-completed")
        await asyncio.gather(
            cases.each(cases.cancel, "old-cancelled"),
            cases.each(cases.reject, "old-rejected"),
            cases.each(cases.approve, "old-halfway", "old-parent", "old-claimed"),
            cases.each(cases.finish, "old-completed", "young-completed"),
        )
        await cases.each(cases.call, "old-claimed")
    before = _by_id(await stage.at_rest())

    # A worker that outlived the restore would answer from its cache of the newer histories.
    (worker,) = stage.cluster.workers
    async with stage.cluster.temporal.down():
        await worker.suffer("kill")
        stage.cluster.temporal.restore()
    for story in await stage.stories():
        if story.workflow != before[story.id].workflow:
            stage.cluster.faults[TEMPORAL_RESTORED] += 1
            stage.forgotten |= {story.id} if story.workflow == "missing" else set()
    await cases.each(cases.call, "old-claimed")

    # A run that has lost its workflow cannot go on. It must say so, and can be cancelled.
    young = cases.ids("young-waiting")
    held = _by_id(await stage.until(lambda now: all(_by_id(now)[id].stuck for id in young)))
    evidence.errors += [
        f"{id} has no workflow, and is not stuck" for id in young if not held[id].stuck
    ]
    await cases.each(cases.cancel, "young-waiting")
    still_open = (s.id for s in held.values() if s.status == "running" and not s.parent)
    await asyncio.gather(*map(cases.finish, still_open))
    evidence.stories = await stage.at_rest()


async def restore_the_ledger(cases, evidence):
    """Back the ledger up while runs wait, let them go on, and restore it. It is the last drill."""
    stage, cluster = cases.stage, cases.stage.cluster
    earlier = _by_id(evidence.stories)

    def ours(stories):
        return {story.id: story for story in stories if story.id not in earlier}

    def at_ease(stories):
        """Only a tool that is being held is at work, and Temporal has had every signal."""
        holding = cases.ids("back-running")
        return all(
            bool(s.effects) if s.id in holding else not (s.busy or s.unsent)
            for s in ours(stories).values()
        )

    two_steps = ["back-accepted", "back-cancelled", "back-untouched", "back-rejected"]
    one_step = ["back-still", "back-completed", "back-stopped"]
    await asyncio.gather(
        cases.start(_two_payments, *two_steps),
        cases.start(_then_an_allowed_call, *one_step),
        cases.start(lambda id: [[payment(id, amount=5000)]], "back-half-voted"),
        cases.start(lambda id: [[payment(id, "hold")]], "back-running"),
        cases.start(lambda id: [[delegated(*_two_payments(id))]], "back-parent"),
        cases.open("back-claimed", "back-settled"),
    )
    moving = ["back-accepted", "back-cancelled", "back-untouched", "back-parent"]
    others = ["back-half-voted", "back-running"]
    await cases.each(cases.waiting, *two_steps, *one_step, *others, "back-parent")
    await cases.each(cases.approve, "back-claimed")
    backed_up = ours(await stage.until(lambda s: not any(e.busy or e.unsent for e in s)))
    await cluster.ledger.back_up()

    await asyncio.gather(
        cases.start(_one_payment, "back-young"),
        cases.each(cases.approve, *moving, *others, "back-settled"),
        cases.each(cases.reject, "back-rejected"),
        cases.each(cases.cancel, "back-stopped"),
        cases.each(cases.finish, "back-completed"),
    )
    await cases.each(cases.call, "back-claimed", "back-settled")
    await cases.each(cases.waiting, *moving, "back-rejected", "back-young")
    before = ours(await stage.until(at_ease))

    await cluster.ledger.restore()
    restored_at = time.time()
    for id, story in ours(await stage.stories()).items():
        cluster.faults[LEDGER_RESTORED] += story.progress < before[id].progress
    (cluster.logbook / "let go").touch()

    def rewound(held, last):
        return [
            Rewound(id, backed_up.get(id, Story(id)), story, held[id], last[id], restored_at)
            for id, story in before.items()
        ]

    def hold(*promises, held=None):
        def is_so(stories):
            return not checks.breaches(rewound(held or ours(stories), ours(stories)), promises)

        return stage.until(is_so)

    untouched = cases.ids("back-untouched", "request/back-settled")
    again = (r["id"] for id, s in backed_up.items() for r in s.pending if id not in untouched)
    await asyncio.gather(*(_approve_again(stage, id) for id in again))
    await cases.each(cases.call, "back-claimed", "back-settled")
    held = ours(await hold(rewinding.just_the_runs_that_are_behind_are_stuck))

    going_on = ["back-accepted", "back-untouched", "back-running"]
    accepted_at = time.time()
    accepts = [cases.ids(*going_on), *([id] for id in cases.ids("back-young"))]
    refusals = await asyncio.gather(*(asyncio.to_thread(_accept, cluster, ids) for ids in accepts))
    await cases.each(cases.cancel, "back-cancelled", "back-rejected", "back-parent", "back-young")
    if not refusals[0]:
        await cases.each(cases.finish, *going_on, "back-still", "back-half-voted")
    last = ours(await hold(rewinding.every_run_comes_to_its_end, held=held))

    evidence.rewound = rewound(held, last)
    said = {id: refusal for ids, refusal in zip(accepts, refusals, strict=True) for id in ids}
    for run in evidence.rewound:
        run.refusal = said.get(run.id)
        run.accepted_at = accepted_at if run.id in said and not run.refusal else None


async def _approve_again(stage, id):
    request = await stage.people.insist(stage.dice, "GET", f"/v1/requests/{id}")
    await stage.people.decide(request, "ana", "yes", stage.dice)


def _accept(cluster, ids):
    """Run `sayso accept`, and return its complaint if it fails."""
    done = run_sayso("accept", *ids, cwd=cluster.folder, env=cluster.settings)
    return done.stderr if done.returncode else None
