"""Adapting any Temporal client for Sayso, while keeping its connection."""

from collections.abc import Awaitable, Callable
from typing import Any

from temporalio.api.common.v1 import Header, Payloads, WorkflowExecution
from temporalio.api.workflowservice.v1 import SignalWorkflowExecutionRequest
from temporalio.client import (
    Client,
    ClientConfig,
    Interceptor,
    OutboundInterceptor,
    Plugin,
    SignalWorkflowInput,
)
from temporalio.common import HeaderCodecBehavior
from temporalio.converter import DataConverter, WorkflowSerializationContext
from temporalio.service import ConnectConfig, ServiceClient

from sayso.ledger.db.crypto_keys import Keys
from sayso.runtime.telemetry import tracing
from sayso.runtime.temporal.codecs import converter_over

SIGNAL_ID = "sayso-signal-id"
"""A key in a signal's `rpc_metadata`. Its value is the id by which Temporal drops duplicates."""


def adapted(client: Client, keys: Keys) -> Client:
    """Copy a client, with its codec, interceptors and plugins, and add Sayso's."""
    config, ours = client.config(), _Sayso(keys)
    config["plugins"] = [*config["plugins"], ours]
    ours.client = Client(**config)
    return ours.client


def converter_for(client: Client, workflow_id: str) -> DataConverter:
    context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=workflow_id)
    return client.data_converter.with_context(context)


class _Sayso(Plugin, Interceptor):
    """Adds Sayso's converter and interceptors to a client.

    This must be the last plugin, so that it builds on what the others have done to the converter.
    """

    client: Client

    def __init__(self, keys: Keys) -> None:
        self._keys = keys

    def name(self) -> str:
        return "sayso"

    def configure_client(self, config: ClientConfig) -> ClientConfig:
        theirs = config["interceptors"]
        config["interceptors"] = [*theirs, *tracing.interceptors(theirs), self]
        config["data_converter"] = converter_over(config["data_converter"], self._keys)
        return config

    async def connect_service_client(
        self, config: ConnectConfig, next: Callable[[ConnectConfig], Awaitable[ServiceClient]]
    ) -> ServiceClient:
        return await next(config)

    def intercept_client(self, next: OutboundInterceptor) -> OutboundInterceptor:
        return _SignalsOnce(next, self)


class _SignalsOnce(OutboundInterceptor):
    """Sends a signal with the caller's request id, so that Temporal drops a repeated signal.

    The SDK would generate a new id each time. This is the innermost interceptor, so that all the
    others see the signal first.
    """

    def __init__(self, next: OutboundInterceptor, plugin: _Sayso) -> None:
        super().__init__(next)
        self._plugin = plugin

    async def signal_workflow(self, input: SignalWorkflowInput) -> None:
        metadata: dict[str, Any] = dict(input.rpc_metadata)
        if (id := metadata.pop(SIGNAL_ID, None)) is None:
            return await super().signal_workflow(input)
        client, headers = self._plugin.client, dict(input.headers or {})
        encodes = client.config(active_config=True)["header_codec_behavior"]
        if encodes == HeaderCodecBehavior.CODEC and (codec := client.data_converter.payload_codec):
            headers = {name: (await codec.encode([each]))[0] for name, each in headers.items()}
        sending = SignalWorkflowExecutionRequest(
            namespace=client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=input.id),
            signal_name=input.signal,
            input=Payloads(payloads=await converter_for(client, input.id).encode(input.args)),
            header=Header(fields=headers) if headers else None,
            identity=client.identity,
            request_id=id,
        )
        await client.workflow_service.signal_workflow_execution(
            sending, retry=True, metadata=metadata, timeout=input.rpc_timeout
        )
        return None
