"""An agent that runs elsewhere: it opens a request, claims it, makes the call and reports."""

import asyncio
import json
import time
import uuid

from tests.chaos.people import Sent

SERVICE = "backend"


async def call_from_outside(people, plan, dice, tool_log):
    (((tool, arguments),),), run, path = plan.turns, f"request/{plan.id}", f"/v1/requests/{plan.id}"

    async def insist(method, path, **options):
        return await people.insist(dice, method, path, SERVICE, may_conflict=True, **options)

    async def decide():
        while (request := await insist("GET", path, params={"wait": 0.7}))["status"] == "pending":
            await people.volley(request, plan.people, dice)

    async def claim_and_call():
        while (await insist("GET", path, params={"wait": 3}))["status"] == "pending":
            pass
        if claimed := await insist("POST", f"{path}/claim", json={"claim_id": uuid.uuid4().hex}):
            effect = {"tool": tool, "arguments": claimed["arguments"], "run": run, "key": plan.id}
            with tool_log.open("ab", buffering=0) as log:
                log.write(json.dumps({**effect, "at": time.time()}).encode() + b"\n")
            await insist("POST", f"{path}/outcome", json={"result": "Paid."})

    async def withdraw():
        if plan.upset:
            await asyncio.sleep(dice.random())
            sent = Sent(run, "withdraw", SERVICE, time.time())
            await people.deliver(sent, f"{path}/withdraw", {}, dice)

    body = {"id": plan.id, "agent": "outside", "tool": tool, "arguments": arguments}
    assert await insist("POST", "/v1/requests", json=body)
    people.started.append(run)
    # Two copies of the agent race for the claim, as after a restart that left the first running.
    await asyncio.gather(decide(), claim_and_call(), claim_and_call(), withdraw())
