"""A running cluster with its people, and the ways to read what has happened on it."""

import asyncio
import random
import time
from contextlib import asynccontextmanager, closing

import httpx2
from temporalio.client import Client

from sayso.ledger import Ledger
from tests.chaos import checks, logbook
from tests.chaos.cluster import running
from tests.chaos.evidence import Evidence, gather, keys_of, record_faults
from tests.chaos.outsiders import Outsider
from tests.chaos.people import NAMES, People

# Retries back off to a minute, so a run may need that long after the last fault.
CALM_SECONDS = 120
_AT_REST = [
    checks.every_run_ends_or_waits_for_a_person,
    checks.the_ledger_agrees_with_temporal,
    checks.the_channel_hears_how_it_stands,
    checks.every_202_is_accounted_for,
    checks.every_signal_is_sent,
]


class Stage:
    def __init__(self, cluster, people, temporal, seed):
        self.cluster, self.people, self.temporal = cluster, people, temporal
        self.seed, self.dice = seed, random.Random(seed)
        self.forgotten = set()
        """The workflows that a restore of Temporal has lost."""

    def outsider(self, plan):
        return Outsider(self.people, plan, random.Random(self.dice.random()), self.cluster.logbook)

    def see_through(self, plan):
        if plan.external:
            return self.outsider(plan).see_through()
        return self.people.see_through(plan, random.Random(self.dice.random()))

    async def stories(self):
        stories = await gather(self.cluster, self.people, self.temporal)
        for story in stories:
            story.forgotten = story.id in self.forgotten
        return stories

    async def until(self, is_so):
        """Read the stories until `is_so(stories)` or time is up. The checks judge the last."""
        deadline = time.monotonic() + CALM_SECONDS * 2 / 3
        while True:
            stories = await self.stories()
            if is_so(stories) or time.monotonic() > deadline:
                return stories
            await asyncio.sleep(0.5)

    async def at_rest(self):
        """The sources are read one after another, so they can agree only once nothing moves."""
        return await self.until(lambda stories: not checks.breaches(stories, _AT_REST))

    async def audit(self):
        """Collect the evidence that belongs to no story."""
        errors = [f"a server error: {line}" for line in self.people.server_errors]
        errors += await asyncio.to_thread(record_faults, self.cluster)
        faults = self.cluster.faults + logbook.faults(self.cluster.logbook)
        return Evidence(faults=faults, resets=self.people.resets, errors=errors)


@asynccontextmanager
async def staged(folder, seed, clocks, encrypted, hurried, without_claim="", patience=6):
    folder.mkdir()
    limits = httpx2.Limits(max_connections=None)
    async with (
        running(folder, seed, clocks, encrypted, hurried, without_claim) as cluster,
        httpx2.AsyncClient(trust_env=False, verify=False, limits=limits) as http,
    ):
        with closing(Ledger(cluster.database_url, keys_of(cluster))) as ledger:
            tokens = {name: await ledger.tokens.create(name) for name in NAMES}
        temporal = await Client.connect(cluster.temporal_address)
        people = People(http, cluster.urls, tokens, temporal, cluster.channel, patience)
        yield Stage(cluster, people, temporal, seed)
