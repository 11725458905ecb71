"""The API and the inbox on a ledger alone, with no Temporal server, no worker and no port.

The ledger commits a decision, so a test of who may decide or see what needs nothing more. Requests
are opened by the worker's own activities, which this module calls directly.

No tool with effects ever runs here, nothing is sent to a channel, and `/v1/events` cannot be read,
because the transport waits for a response to end. Test those on a `Stack`.
"""

import uuid
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import httpx2
from temporalio.testing import ActivityEnvironment

from sayso.activities.ledger_steps import LedgerSteps
from sayso.activities.review import Review
from sayso.activities.tools import Tools
from sayso.activities.turns import Turns
from sayso.agents.serving import served
from sayso.config import config_from
from sayso.core.errors import Unavailable
from sayso.core.wire.activity_payloads import CallInput, ChoreInput, Position, TurnsInput
from sayso.core.wire.steps import Wait
from sayso.core.wire.workflow_inputs import RunInput
from sayso.runtime.runtime import open_runtime
from sayso.runtime.temporal.connection import Temporal
from sayso.server import create_app
from sayso.services.starts import starter
from tests.support.stack import Deployment
from tests.support.visitor import Visitor

_SLOTS = 10


class _NoGrants:
    def __call__(self, *arguments):
        return ()

    def names_of(self, call):
        return (call.tool,)


NO_GRANTS = _NoGrants()
"""A `Meets` for tests that use the ledger with no runtime."""


class _NoTemporal(Temporal):
    """Sayso sees an outage, so its signals and notices stay in the outbox."""

    async def client(self):
        raise Unavailable("This test has no Temporal. Use `api.start`, or the `sayso` fixture.")


class LedgerApi(Deployment):
    def __init__(self, folder, agents, config, database_url=None):
        transport = httpx2.ASGITransport(lambda *arguments: self.app(*arguments))
        super().__init__("http://sayso.test", folder, agents, config, database_url, transport)
        self._skipped = timedelta()
        self._process = AsyncExitStack()

    async def open(self):
        enter = self._process.enter_async_context
        config, temporal = config_from(self.config), _NoTemporal(settings=self.settings)
        self.runtime = await enter(open_runtime(self.settings, config, temporal, self._now))
        self.ledger, self.app = self.runtime.ledger, create_app(self.runtime)
        await enter(self.runtime.processes.joined("api"))
        await enter(self.runtime.watcher.running())
        self._served = await enter(served(self.agents))

    async def deploy(self, **config):
        """Restart with these keys of the config changed."""
        await self._process.aclose()
        self.config |= config
        await self.open()

    async def close(self):
        await self._process.aclose()
        await self.http.aclose()

    async def sign_in(self, name="ana"):
        """Return a `Visitor` who is signed in to the inbox."""
        return await Visitor(self).sign_in(name)

    async def ask(self, *arguments, **options):
        """Start a run as `start` does, and return the one request that it waits for."""
        run_id = await self.start(*arguments, **options)
        (request,) = (await self.ledger.requests.list(run_id=run_id, status="pending")).items
        return await self.request({"id": request.id})

    async def start(
        self,
        input="Go.",
        by="ana",
        agent=None,
        on_behalf_of=None,
        id=None,
        continues=None,
        **opening,
    ):
        """Take a new run's turns until it has a call to make or has ended. Returns the run's id.

        `opening` may have its `end_user` and the ids of its `files`.
        """
        runtime, id = self.runtime, id or f"run_{uuid.uuid4().hex[:20]}"
        agent, caller = agent or self.agents[0].name, runtime.roster.principal(by)
        start = RunInput(
            agent=agent,
            input=input,
            started_by=starter(runtime, caller, agent, on_behalf_of),
            opened_by=by,
            ledger=self.ledger.id,
            continues=continues,
            opening_ref=(await self.ledger.values.put(id, opening))[0] if opening else None,
        )
        turns = Turns(runtime, self._served, Tools(runtime, self._served, _SLOTS), _SLOTS)
        position = Position(run_id=id, agent=agent)
        await _as_activity(id, turns.take_turns, TurnsInput(position=position, start=start))
        return id

    async def edit(self, request, by, arguments, **body):
        """Approve with an edit, which is queued, and check it. Returns the request afterwards."""
        response = await self.approve(request, by, arguments=arguments, **body)
        assert response.status_code == 202, response.text
        await self.catch_up()
        return await self.request(request)

    async def skip(self, **delta):
        """Move the ledger's clock on, as in `skip(days=2)`."""
        self._skipped += timedelta(**delta)
        await self.catch_up()

    async def catch_up(self):
        """Do a worker's part for each pending request: due timers, deciders and queued edits."""
        steps, review = (kind(self.runtime, self._served) for kind in (LedgerSteps, Review))
        for request in (await self.ledger.requests.list(status="pending", limit=500)).items:
            position = Position(run_id=request.run_id, agent=request.agent)
            call = CallInput(position=position, call_id=request.call_id)
            while True:
                step = (await _as_activity(request.run_id, steps.check_call, call)).step
                if not (isinstance(step, Wait) and step.chores):
                    break
                await _as_activity(request.run_id, review.review, ChoreInput(chore=step.chores[0]))

    async def _now(self):
        return datetime.now(UTC) + self._skipped


async def _as_activity(run_id, activity, input):
    environment = ActivityEnvironment()
    environment.info = replace(environment.info, workflow_id=run_id)
    return await environment.run(activity, input)
