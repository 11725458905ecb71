"""Sayso's search attributes: registering them, and running without them where that is refused."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import (
    AddSearchAttributesRequest,
    ListSearchAttributesRequest,
)
from temporalio.service import RPCError
from tenacity import AsyncRetrying, RetryCallState, retry_if_not_result, wait_exponential

from sayso.core.errors import Unavailable
from sayso.core.wire import names
from sayso.runtime.background import in_background
from sayso.runtime.temporal.connection import Temporal

log = logging.getLogger(__name__)

_KINDS = {
    "Keyword": IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD,
    "KeywordList": IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD_LIST,
    "Datetime": IndexedValueType.INDEXED_VALUE_TYPE_DATETIME,
}
_WANTED = {name: _KINDS[kind] for name, kind in names.ATTRIBUTE_TYPES.items()}
_USES_ALL = " AND ".join(f"{name} IS NOT NULL" for name in _WANTED)


@asynccontextmanager
async def indexing(temporal: Temporal) -> AsyncIterator[None]:
    """Set `temporal.indexed` once the attributes can be used.

    If Sayso is not allowed to register them, it keeps checking, and notices within five minutes
    once an operator has registered them.
    """

    async def look() -> bool:
        temporal.indexed = temporal.indexed or await _usable(temporal)
        return temporal.indexed

    async def keep_looking() -> None:
        await asyncio.sleep(2)  # New attributes take a few seconds to become usable.
        wait = wait_exponential(4, max=300)
        await AsyncRetrying(retry=retry_if_not_result(bool), wait=wait, after=_log_once)(look)

    await look()
    async with in_background(keep_looking()):
        yield


def _log_once(state: RetryCallState) -> None:
    if state.attempt_number == 3:
        log.info("Running without search attributes. docs/operations.md lists them.")


async def _usable(temporal: Temporal) -> bool:
    """Register any missing search attributes, and return whether all of them can be used.

    Setting an attribute that the namespace lacks would fail every workflow task.
    """
    # Temporal Cloud refuses the operator service. Its attributes are made by hand.
    with suppress(Unavailable, RPCError):
        async with temporal.calling() as client:
            operator, namespace = client.operator_service, client.namespace
            listing = ListSearchAttributesRequest(namespace=namespace)
            present = dict((await operator.list_search_attributes(listing)).custom_attributes)
            if any(present.get(name, kind) != kind for name, kind in _WANTED.items()):
                return False
            if missing := {name: kind for name, kind in _WANTED.items() if name not in present}:
                adding = AddSearchAttributesRequest(namespace=namespace, search_attributes=missing)
                await operator.add_search_attributes(adding)
    try:
        async with temporal.calling() as client:
            await client.count_workflows(f"WorkflowId = '-' AND {_USES_ALL}")
    except (Unavailable, RPCError):
        return False
    return True
