"""The connection to Temporal, which fails quickly and says what is unreachable."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from sayso.core.errors import ConfigError, Unavailable
from sayso.runtime.payloads import CONVERTER

OPEN = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
_ANSWER_SECONDS = 3
_REFUSALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)


class Temporal:
    def __init__(self, address: str | None = None, *, client: Client | None = None) -> None:
        """Use the `address` or `client` given, or else Temporal's own `TEMPORAL_*` settings."""
        self.indexed = False
        """Whether the namespace is known to have Sayso's search attributes."""
        self._client = client
        self._options: dict[str, Any]
        if client:
            address = client.service_client.config.target_host
        try:
            self._options = {} if address else dict(ClientConfig.load_client_connect_config())
        except RuntimeError as error:
            raise ConfigError(f"Temporal's settings are wrong: {error}") from None
        self.address: str = address or self._options.pop("target_host", "127.0.0.1:7233")
        self.namespace: str = (
            client.namespace if client else self._options.get("namespace", "default")
        )

    async def client(self) -> Client:
        """Connect on first use, so that an API can start while Temporal is down."""
        if self._client is None:
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    self._client = await Client.connect(
                        self.address, data_converter=CONVERTER, **self._options
                    )
            except (RuntimeError, TimeoutError, ValueError) as error:
                # The SDK gives only a dump of its Rust error. This shortens the commonest one.
                refused = "ConnectionRefused" in str(error)
                cause = "the connection was refused" if refused else str(error) or "no answer"
                raise self._unreachable(cause) from error
        return self._client

    @asynccontextmanager
    async def calling(self, timeout: float = _ANSWER_SECONDS) -> AsyncIterator[Client]:
        """Bound the calls inside. Every failure but "no such workflow" becomes `Unavailable`."""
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

    async def check(self) -> None:
        """Raise `Unavailable` unless the namespace exists and these credentials may read it."""
        # Temporal answers its health checks for anyone, and they name no namespace.
        async with self.calling() as client:
            asking = DescribeNamespaceRequest(namespace=self.namespace)
            await client.workflow_service.describe_namespace(asking)

    def _unreachable(self, cause: str) -> Unavailable:
        return Unavailable(f"Temporal at {self.address} is unreachable: {cause}")


def is_gone(error: RPCError) -> bool:
    """Tell whether a workflow has closed or never was. A missing namespace has the same status."""
    details = error.grpc_status.details
    no_namespace = any(detail.Is(NamespaceNotFoundFailure.DESCRIPTOR) for detail in details)
    return error.status == RPCStatusCode.NOT_FOUND and not no_namespace
