"""Sayso in this process, on a real Temporal server, with its API on a real port."""

import asyncio
import inspect
import tempfile
import uuid
from contextlib import AsyncExitStack, closing, suppress
from datetime import timedelta
from functools import cache, partial
from pathlib import Path

import httpx2
from temporalio.service import RPCError

from sayso.config import config_from, load_config
from sayso.config.reloading.config_file import ConfigFile
from sayso.core.errors import Unavailable
from sayso.core.wire.names import Activity
from sayso.ledger.audit.verifying import Verification
from sayso.ledger.db.database import Database
from sayso.ledger.db.migrate import migrate
from sayso.ledger.requests import requests
from sayso.runtime.live.reloading import reloading
from sayso.runtime.runtime import open_runtime
from sayso.runtime.settings import Settings
from sayso.runtime.temporal.connection import Temporal
from sayso.server import serving
from sayso.worker import running_worker
from tests.support.contract import check_response
from tests.support.servers import free_port

PEOPLE = {
    "ana": {"groups": ["support"], "admin": True},
    "ben": {"groups": ["finance"]},
    "cy": {"groups": ["finance"]},
    "dee": {"groups": ["directors"]},
}
ADDRESSED = {name: entry | {"email": f"{name}@example.com"} for name, entry in PEOPLE.items()}
"""The same people with the addresses that `oidc.groups` requires."""
SERVICES = {"backend": {"agents": ["*"]}}


async def eventually(check, seconds=30):
    """Wait until `check()`, sync or async, is true, and return what it gave."""
    pause = 0.02
    async with asyncio.timeout(seconds):
        while True:
            value = check()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, 0.15)  # Polling takes CPU from the tests that run beside it.


@cache
def _empty_ledger():
    """Migrating one for each test would slow the suite."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "ledger.db")
        with closing(Database(f"sqlite:///{file}")) as db:
            migrate(db)
        return file.read_bytes()


class Deployment:
    """A ledger, a config and the API's callers. A subclass says how Sayso is served.

    `config` is the keys of sayso.yaml. `people` and `services` have defaults.
    """

    def __init__(self, url, folder, agents, config, database_url=None, transport=None):
        self.url, self.agents = url, list(agents)
        self.config = {"people": PEOPLE, "services": SERVICES, **config}
        self.is_tampered = False
        """Set it in a test that changes the ledger behind Sayso's back."""
        settings = {"task_queue": f"test-{uuid.uuid4().hex}", "public_url": url}
        settings |= self.config.pop("settings", {})
        self.settings = Settings(data_dir=folder, database_url=database_url, **settings)
        self._mounts = {url: transport} if transport else {}
        self.http = self.new_client()
        self._tokens = {}
        if not database_url and not self.settings.ledger_file.exists():
            folder.mkdir(parents=True, exist_ok=True)
            self.settings.ledger_file.write_bytes(_empty_ledger())

    def new_client(self, **options):
        """An HTTP client with cookies of its own. It checks each reply against /openapi.json."""
        options |= {"timeout": 60, "verify": False, "trust_env": False}
        options.setdefault("event_hooks", {"response": [check_response]})
        return httpx2.AsyncClient(base_url=self.url, mounts=self._mounts, **options)

    def use(self, **settings):
        """Change the settings of the processes that start from now on."""
        self.settings = Settings(**dict(self.settings) | settings)

    def faults(self):
        """What `sayso audit verify` would find."""
        signer = self.settings.signer()
        return list(Verification(self.ledger.db, [signer.public] if signer else []).faults())

    # HTTP, as someone. These return the response.

    async def token(self, name="ana"):
        if name not in self._tokens:
            self._tokens[name] = await self.ledger.tokens.create(name)
        return self._tokens[name]

    async def new_token(self, name):
        """Replace the token that `token` gives, as after the last one was revoked."""
        self._tokens[name] = await self.ledger.tokens.create(name)

    async def send(self, method, path, by="ana", **options):
        headers = {"Authorization": f"Bearer {await self.token(by)}", **options.pop("headers", {})}
        return await self.http.request(method, path, headers=headers, **options)

    async def get(self, path, by="ana", **params):
        return await self.send("GET", path, by, params=params)

    async def post(self, path, by="ana", **body):
        return await self.send("POST", path, by, json=body)

    async def approve(self, request, by="ana", **body):
        return await self.post(f"/v1/requests/{request['id']}/approve", by, **body)

    async def reject(self, request, by="ana", **body):
        return await self.post(f"/v1/requests/{request['id']}/reject", by, **body)

    async def reply(self, request, answer, by="ana", **body):
        return await self.post(f"/v1/requests/{request['id']}/reply", by, answer=answer, **body)

    # Steps of a story. These insist on success, and return the JSON.

    async def read(self, path, by="ana", **params):
        response = await self.get(path, by, **params)
        assert response.status_code == 200, response.text
        return response.json()

    async def pending(self, run_id, **match):
        """Wait for a pending request of the run whose fields equal `match`."""

        async def find():
            page = await self.read("/v1/requests", run_id=run_id, status="pending", wait=1)
            found = [r for r in page["items"] if all(r[k] == v for k, v in match.items())]
            if not found:
                run = await self.read(f"/v1/runs/{run_id}")
                assert run["status"] in ("running", "waiting"), run
            return found

        return (await eventually(find))[0]

    async def only_pending(self, **filters):
        """Wait for a pending request, of a run or not, and insist that there is no other."""
        (request,) = (await self.read("/v1/requests", status="pending", wait=30, **filters))[
            "items"
        ]
        return request

    async def request(self, request, wait=0):
        return await self.read(f"/v1/requests/{request['id']}", wait=wait)

    async def ended(self, run_id, status="completed"):
        run = await self.read(f"/v1/runs/{run_id}", wait=40)
        assert run["status"] == status, (run, await self.events(run_id))
        return run

    async def events(self, run_id, kind=""):
        page = await self.read(f"/v1/runs/{run_id}/events")
        return [event for event in page["items"] if event["kind"].startswith(kind)]

    async def event(self, run_id, kind, text=""):
        """Wait for an event of this kind whose summary holds `text`."""

        async def find():
            return [e for e in await self.events(run_id, kind) if text in e["summary"]]

        return (await eventually(find))[0]


class Stack(Deployment):
    """An API on a real port, and a worker."""

    def __init__(self, client, folder, agents, config, database_url=None, now=None):
        self.temporal, self.port = client, free_port()
        super().__init__(f"http://127.0.0.1:{self.port}", folder, agents, config, database_url)
        self.files, self.heard = self.config.pop("files", {}), []
        """Config files that the "api" and the "worker" reload, and what each made of a change."""
        self._clock = {"now": now} if now else {}
        self._api, self._worker = AsyncExitStack(), AsyncExitStack()
        self._has_worker = False

    # The processes. Each has a runtime of its own, and reads `self.config` as it starts.

    async def open(self):
        await self.start_api()
        await self.start_worker()
        await self.runtime.processes.refresh()
        return self

    async def start_api(self):
        self.runtime = await self._runtime(self._api)
        self.ledger = self.runtime.ledger
        self.app = await self._api.enter_async_context(
            serving(self.runtime, "127.0.0.1", self.port)
        )

    async def start_worker(self, **options):
        self.worker_runtime = await self._runtime(self._worker)
        options = {
            "graceful_shutdown_timeout": timedelta(0),
            "sticky_queue_schedule_to_start_timeout": timedelta(seconds=1),
            "max_cached_workflows": 1000,
            **options,
        }
        await self._worker.enter_async_context(
            running_worker(self.worker_runtime, self.agents, **options)
        )
        self._has_worker = True

    async def stop_api(self):
        await self._api.aclose()

    async def stop_worker(self):
        if self._has_worker:
            await self._let_waiting_workflows_sleep()
        self._has_worker = False
        await self._worker.aclose()

    async def deploy(self, **config):
        """Restart both with these keys changed."""
        await self.stop_worker()
        await self.stop_api()
        self.config |= config
        await self.open()

    async def close(self):
        self._has_worker = False
        await self.stop_worker()
        await self.stop_api()
        await self.http.aclose()

    async def _runtime(self, stack):
        temporal = Temporal(client=self.temporal, settings=self.settings)
        file = self.files.get("api" if stack is self._api else "worker")
        config = load_config(file) if file else config_from(self.config)
        opened = open_runtime(self.settings, config, temporal, **self._clock, for_development=True)
        runtime = await stack.enter_async_context(opened)
        if file:
            await stack.enter_async_context(reloading(runtime, ConfigFile(file), self.heard.append))
        return runtime

    async def _let_waiting_workflows_sleep(self):
        """Give each workflow with a pending request a moment to start its timer.

        A request is pending just before its workflow's next task. If Temporal hands that task to a
        worker that is stopping, nobody else gets it for 10 s. Only a test's speed depends on this.
        """

        async def is_idle(handle):
            workflow = (await handle.describe()).raw_description
            doing = {each.activity_type.name for each in workflow.pending_activities}
            return not (workflow.HasField("pending_workflow_task") or Activity.TAKE_TURNS in doing)

        with suppress(TimeoutError, Unavailable, RPCError):
            async with asyncio.timeout(1):
                pending = await self.worker_runtime.ledger.requests.list(status="pending")
                for id in {request.workflow_id for request in pending.items}:
                    await eventually(partial(is_idle, self.temporal.get_workflow_handle(id)))

    # Steps of a story that need Temporal.

    async def start(self, input="Go.", by="ana", agent=None, **body):
        """Returns the run's id."""
        agent = agent or self.agents[0].name
        response = await self.post("/v1/runs", by, agent=agent, input=input, **body)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    async def signal(self, request, name, **fields):
        """As an operator would from the Temporal UI."""
        workflow = request["run_id"] or f"request/{request['id']}"
        payload = {"request_id": request["id"], **fields}
        await self.temporal.get_workflow_handle(workflow).signal(name, payload)


def detail(response, status):
    """Insist on a problem with this status, and return its text."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


def save_state(ledger, state):
    """Write a request's state behind the state machine's back."""
    with ledger.db.writing() as tx:
        requests.save(tx, requests.must_read(tx, state.id), state)


def refuse_decisions(stack, patch, error="The ledger is unreachable."):
    """Have the ledger fail just as a decision is to be committed."""

    async def unreachable(*arguments, **options):
        raise Unavailable(error)

    patch.setattr(stack.ledger.decisions, "commit", unreachable)
