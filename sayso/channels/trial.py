"""The notice that `sayso channels test` sends, which is about no real request."""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from sayso.channels.base import ChannelError, Message
from sayso.core.base import JsonObject
from sayso.core.masking.masks import mask
from sayso.core.people.principals import Principal
from sayso.core.requests.state import Request


def trial(channel: str, people: Sequence[Principal], url: str) -> Message:
    async def keep(receipt: JsonObject) -> None:
        """Drop the receipt, since a trial is not retried."""

    async def link(voter: Principal) -> str:
        raise ChannelError("A test message has nothing to decide, so it can have no link.")

    now = datetime.now(UTC)
    request = Request(
        id="req_test",
        run_id=None,
        call_id="call_test",
        kind="approval",
        subject="",
        agent="sayso",
        tool="test",
        arguments=mask({})[0],
        created_at=now,
        opened_at=now,
        expires_at=now + timedelta(minutes=5),
    )
    id = f"msg_{uuid.uuid4().hex[:20]}"
    return Message(id, "test", channel, request, url, people, {}, [], keep, link)
