"""The moves that scenarios are made of."""

import json
import uuid
from contextlib import asynccontextmanager

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from tests.support.histories import marks, until_asleep
from tests.support.stack import eventually


class Scene:
    """A scenario's run has the scenario's name for its id."""

    def __init__(self, stack, world, name):
        self.stack, self.world, self.name = stack, world, name

    async def start(self, *turns, **body):
        await self.stack.start(json.dumps(turns), id=self.name, **body)

    async def asks(self, *calls, **body):
        await self.start(calls, **body)
        return await self.pending()

    async def pending(self, **match):
        return await self.stack.pending(self.name, **match)

    async def decide(self, action, request, by="ana", **body):
        async def confirmed():
            response = await self.stack.post(f"/v1/requests/{request['id']}/{action}", by, **body)
            assert response.status_code in (200, 202), response.text
            return response.status_code == 200

        body["decision_id"] = f"{action}-{by.partition('@')[0]}-{request['revision']}"
        await eventually(confirmed)

    async def external(self, **body):
        body = {"agent": "elsewhere", "id": self.name, **body}
        response = await self.stack.post("/v1/requests", "backend", **body)
        assert response.status_code == 201, response.text
        return response.json()

    def workflow(self, id=None):
        return self.stack.temporal.get_workflow_handle(id or self.name)

    async def has(self, mark, count=1):
        """Wait until its history has so many of a kind of event, or of an activity."""

        async def found():
            return marks(await self.workflow().fetch_history())[mark] >= count

        await eventually(found)

    @asynccontextmanager
    async def without_worker(self):
        await self.waits()
        await self.stack.stop_worker()
        yield
        await self.stack.start_worker()

    @asynccontextmanager
    async def deployed(self, **config):
        before = dict(self.stack.config)
        await self.stack.deploy(**config)
        yield
        self.stack.config = before
        await self.stack.deploy()

    async def reset(self):
        """To the last workflow task that completed."""
        events = (await self.workflow().fetch_history()).events
        done = [e for e in events if e.HasField("workflow_task_completed_event_attributes")]
        reset = ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=self.name),
            workflow_task_finish_event_id=done[-1].event_id,
            request_id=str(uuid.uuid4()),
        )
        await self.stack.temporal.workflow_service.reset_workflow_execution(reset)

    async def waits(self, id=None):
        await until_asleep(self.workflow(id))
