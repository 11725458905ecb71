"""The connection to Temporal, which fails quickly and says what is unreachable."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from sayso.agents.loading import load_module
from sayso.core.errors import ConfigError, Unavailable
from sayso.core.wire.lanes import Lane
from sayso.core.wording.text import describe
from sayso.runtime.settings import Settings
from sayso.runtime.temporal.clients import adapted

OPEN = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
_ANSWER_SECONDS = 3
_OWN_CLIENT_SECONDS = 10  # It may have credentials to fetch first.
_REFUSALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)


class Temporal:
    """A lazy connection to Temporal, on which outages raise `Unavailable`."""

    def __init__(
        self,
        address: str | None = None,
        *,
        client: Client | None = None,
        settings: Settings | None = None,
    ) -> None:
        """Use the `address` or `client` given, else `SAYSO_TEMPORAL_CLIENT`, else `TEMPORAL_*`."""
        if not isinstance(client, Client | None):
            raise ConfigError("client: give a connected temporalio.client.Client.")
        self.indexed = False
        """Whether the namespace is known to have Sayso's search attributes."""
        settings = settings or Settings()
        self.keys = settings.cipher_keys()
        self._own = None if address or client else settings.temporal_client
        self._function = _find(self._own) if self._own else None
        self._connecting = asyncio.Lock()
        self._clients: tuple[Client, Client] | None = None
        """The original client, and the copy that is adapted for Sayso."""
        self._options: dict[str, Any] = {}
        if not (address or client or self._own):
            try:
                self._options = dict(ClientConfig.load_client_connect_config())
            except RuntimeError as error:
                raise ConfigError(f"Temporal's settings are wrong: {error}") from None
        self.address: str = (
            address or self._own or self._options.pop("target_host", "127.0.0.1:7233")
        )
        self.namespace: str = self._options.get("namespace", "default")
        if client:
            self._adopt(client)

    async def client(self) -> Client:
        """Connect on first use, so that an API can start while Temporal is down."""
        return (self._clients or await self._connect())[1]

    async def _connect(self) -> tuple[Client, Client]:
        try:
            seconds = _OWN_CLIENT_SECONDS if self._own else _ANSWER_SECONDS
            async with asyncio.timeout(seconds), self._connecting:
                if self._clients:
                    return self._clients
                if self._function:
                    client = await self._function()
                else:
                    client = await Client.connect(self.address, **self._options)
        except Exception as error:
            # The SDK gives only a dump of its Rust error. This shortens the commonest one.
            refused = "ConnectionRefused" in str(error)
            cause = "the connection was refused" if refused else str(error) or "no answer"
            if self._own:
                cause = cause if refused or isinstance(error, TimeoutError) else describe(error)
                failed = f"SAYSO_TEMPORAL_CLIENT: {self._own} gave no client: {cause}"
                raise Unavailable(failed) from error
            raise self._unreachable(cause) from error
        if not isinstance(client, Client):
            raise ConfigError(
                f"SAYSO_TEMPORAL_CLIENT: {self._own} returned {type(client).__name__}, and must "
                "return a temporalio.client.Client."
            )
        return self._adopt(client)

    def _adopt(self, client: Client) -> tuple[Client, Client]:
        self.address, self.namespace = client.service_client.config.target_host, client.namespace
        self._clients = client, adapted(client, self.keys)
        return self._clients

    @asynccontextmanager
    async def calling(self, timeout: float = _ANSWER_SECONDS) -> AsyncIterator[Client]:
        """Yield the client, with a timeout for the whole block.

        Every RPC failure except "no such workflow" is raised as `Unavailable`.
        """
        client = await self.client()
        try:
            async with asyncio.timeout(timeout):
                yield client
        except TimeoutError:
            raise self._unreachable(f"no answer in {timeout} s") from None
        except RPCError as error:
            if is_gone(error):
                raise
            if error.status in _REFUSALS:
                raise Unavailable(
                    f"Temporal at {self.address} refused Sayso's credentials for the namespace "
                    f"{self.namespace}: {error.message}"
                ) from error
            raise self._unreachable(error.message) from error

    async def describe(self, workflow_id: str) -> WorkflowExecutionDescription:
        """Describe a workflow's latest execution. It raises `RPCError` if there is none."""
        async with self.calling() as client:
            return await client.get_workflow_handle(workflow_id).describe()

    async def backlogs(self, task_queue: str) -> dict[Lane, tuple[int, float]]:
        """Return each lane's count of waiting activities, and the age of the oldest in seconds.

        These are Temporal's estimates. Lanes are missing if Temporal cannot answer.
        """
        found = {}
        with suppress(Unavailable, RPCError):
            async with self.calling() as client:
                for lane in Lane:
                    asking = DescribeTaskQueueRequest(
                        namespace=client.namespace,
                        task_queue=TaskQueue(name=lane.task_queue(task_queue)),
                        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
                        report_stats=True,
                    )
                    stats = (await client.workflow_service.describe_task_queue(asking)).stats
                    age = stats.approximate_backlog_age.ToTimedelta().total_seconds()
                    found[lane] = stats.approximate_backlog_count, age
        return found

    async def check(self) -> None:
        """Raise `Unavailable` unless the namespace exists and these credentials may read it."""
        # Temporal's own health check needs no credentials and names no namespace, so it proves
        # neither.
        async with self.calling() as client:
            asking = DescribeNamespaceRequest(namespace=self.namespace)
            await client.workflow_service.describe_namespace(asking)

    def _unreachable(self, cause: str) -> Unavailable:
        return Unavailable(f"Temporal at {self.address} is unreachable: {cause}")


def _find(reference: str) -> Callable[[], Awaitable[Any]]:
    place, _, name = reference.rpartition(":")
    try:
        if not (place and name.isidentifier()):
            raise ConfigError(f"write {reference!r} as module:function, such as clients:connect.")
        function = getattr(load_module(place), name, None)
        if not inspect.iscoroutinefunction(function):
            raise ConfigError(f"the module {place} has no async function {name!r}.")
    except ConfigError as error:
        raise ConfigError(f"SAYSO_TEMPORAL_CLIENT: {error}") from None
    return function


def is_gone(error: RPCError) -> bool:
    """Tell whether a workflow is closed or unknown. A missing namespace is also NOT_FOUND."""
    details = error.grpc_status.details
    no_namespace = any(detail.Is(NamespaceNotFoundFailure.DESCRIPTOR) for detail in details)
    return error.status == RPCStatusCode.NOT_FOUND and not no_namespace
