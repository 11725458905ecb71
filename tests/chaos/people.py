"""Those who start runs and decide their requests. They note all that they send and are told."""

import asyncio
import json
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import httpx2
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.service import RPCError

FINANCE = ["ana", "ben", "cy"]
NAMES = ["boss", "eve", "backend", *FINANCE]
CHANNEL = "hook"
ENDED = ("completed", "failed", "cancelled")
_POLL_SECONDS = 20


@dataclass
class Sent:
    """One decision or cancel, however many times it was sent."""

    run: str
    action: str
    by: str
    at: float
    id: str = ""
    request: str = ""
    arguments: dict | None = None
    """What its sender read, or wrote as an edit."""
    edit: bool = False
    answers: list = field(default_factory=list)
    """The HTTP status of each sending, or None where no answer came."""
    codes: list = field(default_factory=list)
    """The `code` of each 409."""
    told: list = field(default_factory=list)
    """The `status` in each 200."""
    acknowledged_at: float | None = None
    """When the first 200 or 202 came."""
    in_outage: bool = False
    """Temporal and the worker were down from before it was sent until after it was answered."""


def story_id(request):
    """The id of a request's workflow."""
    return request["run_id"] or f"request/{request['id']}"


class People:
    def __init__(self, http, urls, tokens, temporal, channel, patience):
        """They give an answer `patience` seconds to come."""
        self.sent = []
        self.started = {}
        """For each run, the times between which it was started."""
        self.resets = 0
        self.server_errors = []
        self._http, self._urls, self._tokens = http, urls, tokens
        self._temporal, self._channel, self._patience = temporal, channel, patience

    async def see_through(self, plan, dice):
        """Start a run, and deal with it until it ends or waits for people who are away."""
        await self.start(plan, dice)
        await asyncio.gather(self.attend(plan.id, plan.people, dice), self._upset(plan, dice))

    async def start(self, plan, dice):
        body = {"agent": "chaos", "id": plan.id, "input": json.dumps(plan.turns)}
        began = time.time()
        await self.insist(dice, "POST", "/v1/runs", json=body)
        self.started[plan.id] = began, time.time()

    async def attend(self, run, mood, dice):
        ending = asking = asyncio.create_task(self.until_ended(run, dice))
        try:
            while not ending.done():
                asking = asyncio.create_task(self.pending(run, dice))
                await asyncio.wait([ending, asking], return_when=asyncio.FIRST_COMPLETED)
                if asking.done():
                    if mood == "away":
                        return
                    await asyncio.gather(*(self.volley(r, mood, dice) for r in asking.result()))
            ending.result()
        finally:
            ending.cancel()
            asking.cancel()

    async def until_ended(self, run, dice):
        path, query = f"/v1/runs/{run}", {"wait": _POLL_SECONDS}
        while (await self.insist(dice, "GET", path, params=query))["status"] not in ENDED:
            pass

    async def pending(self, run, dice):
        """Wait until a run or its sub-agent has pending requests, and return them."""
        query = {"run_id": run, "status": "pending", "wait": _POLL_SECONDS}
        while not (
            found := (await self.insist(dice, "GET", "/v1/requests", params=query))["items"]
        ):
            pass
        return found

    async def cancel(self, run, dice):
        sent = Sent(run, "cancel", "boss", time.time())
        return await self.deliver(sent, f"/v1/runs/{run}/cancel", {}, dice)

    async def volley(self, request, mood, dice):
        """Several people decide one request at once, some of them twice."""
        if mood == "agreeing":
            moves = [(name, "yes") for name in FINANCE[:2]]
        else:
            kinds = dice.choices(["yes", "no", "edit"], [62, 16, 22], k=dice.choice([1, 2, 2, 3]))
            moves = [(dice.choice(FINANCE), kind) for kind in kinds]
            moves += [("eve", "yes")] * (dice.random() < 0.2)
            if request["tool"] == "hurry":
                await asyncio.sleep(dice.uniform(0, 1.2))  # Its deadline is in the race too.
        if request["tool"] == "post" and await self._call_back(request, dice):
            return
        sent = await asyncio.gather(*(self.decide(request, *move, dice) for move in moves))
        if any(202 in each.answers for each in sent):
            # Deciding again at once would only pile up behind the same missing worker.
            await self.insist(dice, "GET", f"/v1/requests/{request['id']}", params={"wait": 5})

    async def _call_back(self, request, dice):
        """Approve as the channel, from its own copy of the request, if that comes soon."""
        await asyncio.sleep(dice.uniform(0, 2))
        notices = self._channel.notices.get(request["id"], ())
        if notice := next((each for each in notices if each.get("callback_url")), None):
            where = {"request": request["id"], "arguments": notice["arguments"]}
            sent = Sent(story_id(request), "approve", CHANNEL, time.time(), **where)
            await self.deliver(
                sent, urlsplit(notice["callback_url"]).path, {"approved": True}, dice
            )
        return notice and dice.random() < 0.8

    async def decide(self, request, by, kind, dice):
        body = {"decision_id": uuid.uuid4().hex, "revision": request["revision"]}
        action = "reject" if kind == "no" else "approve"
        if request["kind"] == "question" and kind != "no":
            action, body["answer"] = "reply", f"Yes, says {by}"
        elif kind == "edit" and "amount" in request["arguments"]:
            amount = dice.choice([200, 200, 7000, 100_000]) + dice.randrange(700)
            body["arguments"] = {**request["arguments"], "amount": amount}
        arguments = body.get("arguments", request["arguments"])
        where = (body["decision_id"], request["id"], arguments, "arguments" in body)
        sent = Sent(story_id(request), action, by, time.time(), *where)
        return await self.deliver(sent, f"/v1/requests/{request['id']}/{action}", body, dice)

    async def deliver(self, sent, path, body, dice):
        async def copy(delay, tries):
            await asyncio.sleep(delay)
            for _ in range(tries):
                response = await self._send(dice, "POST", path, sent.by, json=body)
                sent.answers.append(None if response is None else response.status_code)
                if sent.answers[-1] == 409:
                    sent.codes.append(response.json().get("code"))
                if sent.answers[-1] == 200:
                    sent.told.append(response.json()["status"])
                if sent.answers[-1] in (200, 202):
                    sent.acknowledged_at = sent.acknowledged_at or time.time()
                if sent.answers[-1] not in (None, 503):
                    return

        self.sent.append(sent)
        delays = [0, dice.choice([0, 0.05, 0.5])][: dice.choice([1, 1, 2])]
        await asyncio.gather(*(copy(delay, dice.choice([1, 3])) for delay in delays))
        return sent

    async def _upset(self, plan, dice):
        if plan.upset:
            await asyncio.sleep(dice.choice([0, 0.3, 2]) * dice.random())
        if plan.upset in ("cancel", "cancel and reset"):
            await self.cancel(plan.id, dice)
        if plan.upset in ("reset", "cancel and reset"):
            with suppress(RPCError, TimeoutError):  # Temporal is down, or the run has moved on.
                await asyncio.wait_for(self._reset(plan.id, dice), 10)

    async def _reset(self, run, dice):
        history = await self._temporal.get_workflow_handle(run).fetch_history()
        done = [e for e in history.events if e.HasField("workflow_task_completed_event_attributes")]
        if done:
            reset = ResetWorkflowExecutionRequest(
                namespace="default",
                workflow_execution=WorkflowExecution(workflow_id=run),
                workflow_task_finish_event_id=dice.choice(done).event_id,
                request_id=str(uuid.uuid4()),
            )
            await self._temporal.workflow_service.reset_workflow_execution(reset)
            self.resets += 1

    async def insist(self, dice, method, path, by="boss", may_conflict=False, **options):
        """Send until an answer comes. A 409 gives None where that is allowed."""
        while True:
            response = await self._send(dice, method, path, by, **options)
            if response is not None and response.status_code < 500:
                if may_conflict and response.status_code == 409:
                    return None
                assert response.is_success, f"{method} {path}: {response.text}"
                return response.json()

    async def _send(self, dice, method, path, by, **options):
        """To either API. None if no answer came."""
        url, response = dice.choice(self._urls), None
        headers = {} if by == CHANNEL else {"Authorization": f"Bearer {self._tokens[by]}"}
        options["timeout"] = self._patience + options.get("params", {}).get("wait", 0)
        with suppress(httpx2.TransportError):
            response = await self._http.request(method, url + path, headers=headers, **options)
        if response is None or response.status_code >= 500:
            if response is not None and response.status_code != 503:
                self.server_errors.append(f"{method} {path}: {response.status_code}")
            await asyncio.sleep(0.3)
        return response
