"""Temporal's codec server protocol, by which its UI and its CLI read encrypted payloads.

If the user has a payload codec of their own, it is called here without a serialization context,
such as the workflow's id. `sayso history` and `sayso replay` do give it that context.
"""

from typing import Literal

from google.protobuf import json_format
from temporalio.api.common.v1 import Payload, Payloads
from temporalio.converter import PayloadCodec

from sayso.core.errors import Forbidden, Invalid, SaysoError, Unreadable
from sayso.core.people.principals import Principal
from sayso.runtime.runtime import Runtime
from sayso.runtime.temporal.codecs import unmarked


async def convert(
    runtime: Runtime, caller: Principal, way: Literal["encode", "decode"], body: bytes
) -> str:
    """Encode or decode a JSON body of payloads, for an admin."""
    if not caller.admin:
        raise Forbidden("Only an admin may use the codec, since it opens every run.")
    try:
        given = json_format.Parse(body, Payloads(), ignore_unknown_fields=True)
    except (json_format.ParseError, ValueError, TypeError):
        raise Invalid('The body must be {"payloads": [...]}, in protobuf\'s JSON.') from None
    codec = (await runtime.temporal.client()).data_converter.payload_codec
    assert codec
    done = await _convert(codec, way, list(given.payloads))
    return json_format.MessageToJson(Payloads(payloads=map(unmarked, done)), indent=None)


async def _convert(codec: PayloadCodec, way: str, payloads: list[Payload]) -> list[Payload]:
    try:
        return await (codec.decode if way == "decode" else codec.encode)(payloads)
    except Unreadable as error:
        if error.code == "damaged":
            raise Invalid(str(error), code=error.code) from None
        raise
    except SaysoError:
        raise
    except Exception as error:  # The user's own codec has raised it.
        raise Invalid(f"The codec could not {way} this: {type(error).__name__}.") from error
