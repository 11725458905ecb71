"""Encrypting Temporal's payloads and failures, and stacking that with other codecs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.client import WorkflowHistory
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverter,
    DefaultFailureConverterWithEncodedAttributes,
    PayloadCodec,
    PayloadConverter,
    SerializationContext,
    WithSerializationContext,
    WorkflowSerializationContext,
)

from sayso.core.wire.names import IN_CLEAR, WAS_ENCRYPTED
from sayso.ledger.db.crypto_keys import Keys
from sayso.runtime.temporal.payloads import CONVERTER

# Not `binary/encrypted`, which Temporal's sample uses, and so would a user's own codec.
ENCRYPTED = b"binary/sayso-encrypted"
_KEY_ID = "encryption-key-id"


class EncryptionCodec(PayloadCodec):
    """Encrypts payloads if there is a key.

    Unencrypted payloads, such as an operator's, are read too. The codec is installed even with no
    key, so that an encrypted payload raises an error and Temporal retries the task. Without the
    codec, a workflow would refuse an encrypted decision as malformed.
    """

    def __init__(self, keys: Keys) -> None:
        self._keys = keys

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._encrypt(each) for each in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._decrypt(each) if _is_encrypted(each) else each for each in payloads]

    def _encrypt(self, payload: Payload) -> Payload:
        if IN_CLEAR in payload.metadata:
            return unmarked(payload)
        if not self._keys or _is_encrypted(payload):  # A user's codec may be built on this one.
            return payload
        id, data = self._keys.encrypt(payload.SerializeToString())
        return Payload(metadata={"encoding": ENCRYPTED, _KEY_ID: id.encode()}, data=data)

    def _decrypt(self, payload: Payload) -> Payload:
        id = payload.metadata.get(_KEY_ID, b"").decode(errors="replace")[:20]
        plain = Payload.FromString(self._keys.decrypt(id, payload.data, "A payload"))
        plain.metadata[WAS_ENCRYPTED] = b"true"
        return plain


def unmarked(payload: Payload) -> Payload:
    """Copy a payload without Sayso's own metadata.

    Temporal's CLI prints any payload that has extra metadata as base64, instead of as JSON.
    """
    copy = Payload()
    copy.CopyFrom(payload)
    for mark in (IN_CLEAR, WAS_ENCRYPTED):
        copy.metadata.pop(mark, None)
    return copy


def _is_encrypted(payload: Payload) -> bool:
    return payload.metadata.get("encoding") == ENCRYPTED


class Codecs(PayloadCodec, WithSerializationContext):
    """Several codecs as one. They encode in the order given."""

    def __init__(self, *codecs: PayloadCodec | None) -> None:
        self._codecs = [codec for codec in codecs if codec]

    def with_context(self, context: SerializationContext) -> "Codecs":
        if not any(isinstance(codec, WithSerializationContext) for codec in self._codecs):
            return self  # A new codec would make the SDK copy the whole converter.
        return Codecs(
            *(
                codec.with_context(context)
                if isinstance(codec, WithSerializationContext)
                else codec
                for codec in self._codecs
            )
        )

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        for codec in self._codecs:
            payloads = await codec.encode(payloads)
        return list(payloads)

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        for codec in reversed(self._codecs):
            payloads = await codec.decode(payloads)
        return list(payloads)


class _EncodedFailures(DefaultFailureConverterWithEncodedAttributes):
    """Moves a failure's text and stack trace into a payload, so that a codec can encrypt them."""

    def to_failure(
        self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure
    ) -> None:
        if getattr(exception, "type", None) == IN_CLEAR:
            DefaultFailureConverter().to_failure(exception, payload_converter, failure)
        else:
            super().to_failure(exception, payload_converter, failure)


def converter_over(theirs: DataConverter, keys: Keys) -> DataConverter:
    """Make Sayso's converter. A user's own codec is kept, and encodes after Sayso's."""
    own = (
        None if keys and isinstance(theirs.payload_codec, EncryptionCodec) else theirs.payload_codec
    )
    return replace(
        theirs,
        payload_converter_class=CONVERTER.payload_converter_class,
        payload_codec=Codecs(EncryptionCodec(keys), own),
        failure_converter_class=_EncodedFailures if keys else theirs.failure_converter_class,
    )


def encoded_in(history: WorkflowHistory) -> list[tuple[str, Payload]]:
    """List the payloads that a codec has changed, each with the id of its workflow."""
    found = []
    for event in history.events:
        details = getattr(event, event.WhichOneof("attributes") or "", None)
        child = getattr(details, "workflow_execution", details)
        id = getattr(child, "workflow_id", "") or history.workflow_id
        found += [(id, each) for each in _payloads(event) if not _is_plain(each)]
    return found


async def decode(history: WorkflowHistory, codec: Codecs, namespace: str) -> None:
    """Decode a history in place."""
    for id, payload in encoded_in(history):
        context = WorkflowSerializationContext(namespace=namespace, workflow_id=id)
        (decoded,) = await codec.with_context(context).decode([payload])
        payload.CopyFrom(unmarked(decoded))


def _is_plain(payload: Payload) -> bool:
    others = payload.metadata.keys() - {"encoding", "type"}  # Search attributes have a `type`.
    return not others and payload.metadata.get("encoding") in (b"json/plain", b"binary/null", None)


def _payloads(value: object) -> Iterator[Payload]:
    """Find every payload in an event, wherever its kind keeps them."""
    if isinstance(value, Payload):
        yield value
    elif isinstance(value, Message):
        yield from (each for _, field in value.ListFields() for each in _payloads(field))
    elif isinstance(value, Mapping | Sequence) and not isinstance(value, str | bytes):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _payloads(item)
