"""A team's own Temporal client, with an interceptor and a codec that must know its workflow."""

import os
from dataclasses import replace

from temporalio import activity, client, worker
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec, WithSerializationContext

SEEN = []
_WRAPPED = b"binary/wrapped"


class Wrapping(PayloadCodec, WithSerializationContext):
    def __init__(self, workflow_id=""):
        self._id = workflow_id.encode()

    def with_context(self, context):
        return Wrapping(context.workflow_id)

    async def encode(self, payloads):
        metadata = {"encoding": _WRAPPED, "for": self._id}
        return [Payload(metadata=metadata, data=p.SerializeToString()[::-1]) for p in payloads]

    async def decode(self, payloads):
        return [self._unwrap(p) if p.metadata["encoding"] == _WRAPPED else p for p in payloads]

    def _unwrap(self, payload):
        assert payload.metadata["for"] == self._id
        return Payload.FromString(payload.data[::-1])


class Watching(client.Interceptor, worker.Interceptor):
    def intercept_client(self, next):
        class Outbound(client.OutboundInterceptor):
            async def start_workflow(self, input):
                SEEN.append(f"start {input.workflow}")
                return await super().start_workflow(input)

            async def signal_workflow(self, input):
                SEEN.append(f"signal {input.signal}")
                return await super().signal_workflow(input)

        return Outbound(next)

    def intercept_activity(self, next):
        class Inbound(worker.ActivityInboundInterceptor):
            async def execute_activity(self, input):
                SEEN.append(f"activity {activity.info().activity_type}")
                return await super().execute_activity(input)

        return Inbound(next)


async def connect():
    converter = replace(DataConverter.default, payload_codec=Wrapping())
    return await client.Client.connect(
        os.environ["OWN_ADDRESS"], data_converter=converter, interceptors=[Watching()]
    )
