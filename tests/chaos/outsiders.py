"""An agent that runs elsewhere: it opens a request, claims it, makes the call and reports."""

import asyncio
import time
import uuid

from tests.chaos import logbook
from tests.chaos.people import Sent

SERVICE = "backend"


class Outsider:
    def __init__(self, people, plan, dice, logbook):
        self._people, self._plan, self._dice, self._logbook = people, plan, dice, logbook
        ((self._call,),) = plan.turns
        self.run, self._path = f"request/{plan.id}", f"/v1/requests/{plan.id}"

    async def see_through(self):
        await self.open()
        # Two copies of it race for the claim, as after a restart that left the first running.
        await asyncio.gather(
            self._decide(), self._wait_and_call(), self._wait_and_call(), self._upset()
        )

    async def open(self):
        (tool, arguments), began = self._call, time.time()
        body = {"id": self._plan.id, "agent": "outside", "tool": tool, "arguments": arguments}
        request = await self._insist("POST", "/v1/requests", json=body)
        assert request
        self._people.started[self.run] = began, time.time()
        return request

    async def call(self):
        """Make the call, if its approval can be claimed."""
        body = {"claim_id": uuid.uuid4().hex}
        if claimed := await self._insist("POST", f"{self._path}/claim", json=body):
            effect = {"arguments": claimed["arguments"], "key": claimed["idempotency_key"]}
            logbook.write(self._logbook, tool=self._call[0], run=self.run, **effect)
            await self._insist("POST", f"{self._path}/outcome", json={"result": "Paid."})

    async def withdraw(self):
        sent = Sent(self.run, "withdraw", SERVICE, time.time())
        return await self._people.deliver(sent, f"{self._path}/withdraw", {}, self._dice)

    async def _insist(self, method, path, **options):
        insist = self._people.insist
        return await insist(self._dice, method, path, SERVICE, may_conflict=True, **options)

    async def _read(self, wait):
        return await self._insist("GET", self._path, params={"wait": wait})

    async def _decide(self):
        while (request := await self._read(0.7))["status"] == "pending":
            await self._people.volley(request, self._plan.people, self._dice)

    async def _wait_and_call(self):
        while (await self._read(3))["status"] == "pending":
            pass
        await self.call()

    async def _upset(self):
        if self._plan.upset:
            await asyncio.sleep(self._dice.random())
            await self.withdraw()
