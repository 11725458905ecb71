"""Sayso's search attributes: registered where that is allowed, and done without elsewhere."""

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
    """Set `temporal.indexed` once the attributes can be used, now or later."""

    async def keep_trying() -> None:
        pause = 2
        while not temporal.indexed:
            await asyncio.sleep(pause)
            temporal.indexed = await _usable(temporal)
            if pause == 8 and not temporal.indexed:
                log.info("Running without search attributes. docs/operations.md lists them.")
            pause = min(pause * 2, 300)

    temporal.indexed = temporal.indexed or await _usable(temporal)
    async with in_background(keep_trying()):
        yield


async def _usable(temporal: Temporal) -> bool:
    """Check that the namespace has the attributes. A missing one fails every workflow task."""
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
