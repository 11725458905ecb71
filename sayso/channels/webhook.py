"""A channel that POSTs JSON, signed as the Standard Webhooks specification says."""

from datetime import UTC, datetime
from typing import ClassVar

from pydantic import SecretStr, field_validator

from sayso.channels.base import Channel, ChannelError, Message
from sayso.channels.network import reaching, retry_after
from sayso.core.addresses import host_of
from sayso.core.base import JsonObject
from sayso.core.json.exact import write_json
from sayso.core.people.principals import Principal
from sayso.core.runs.run import Run
from sayso.core.signing import SigningSecret, signed_headers

OF_A_REQUEST = {
    *("run_id", "server", "arguments", "question", "choices", "preview", "started_by"),
    *("revision", "status", "expires_at", "settled_by", "reason", "answer"),
    *("form", "multiple", "value", "context", "above", "facts", "facts_error", "session"),
    *("cannot_run", "end_user"),
}
OF_A_RUN = {
    *("status", "context", "result", "output", "error", "usage", "started_by", "continues"),
    *("created_at", "ended_at", "end_user", "conversation_id"),
}


class Webhook(Channel):
    """POSTs each notice as JSON. Only a 2xx reply is a success, and no redirect is followed."""

    votes_as_itself: ClassVar[bool] = True
    tells_runs: ClassVar[bool] = True

    url: SecretStr
    """Where to POST. It is kept out of logs and timelines, so it may hold a key."""
    secret: SigningSecret | None = None
    """Signs each POST by Standard Webhooks. It is `whsec_` and the base64 of 24 to 64 bytes, as
    from `echo "whsec_$(openssl rand -base64 32)"`. Left out, nothing is signed.
    """

    @field_validator("url")
    @classmethod
    def _is_url(cls, url: SecretStr) -> SecretStr:
        host_of(url.get_secret_value())
        return url

    @field_validator("secret")
    @classmethod
    def _is_not_blank(cls, secret: SecretStr | None) -> SecretStr:
        if secret is None:  # A key left blank would otherwise turn signing off.
            raise ValueError("must be whsec_ and a key in base64, or be left out")
        return secret

    async def send(self, message: Message) -> str:
        payload = _payload(message)
        if self.can_decide and message.request.pending and message.kind != "test":
            voter = Principal(name=message.channel, role="channel")
            payload["callback_url"] = await message.link(voter)
        return await self._deliver(message.id, payload)

    async def send_run(self, id: str, run: Run, url: str) -> str:
        named = {"event": "run.ended", "run_id": run.id, "agent_id": run.agent}
        fields = run.model_dump(mode="json", include=OF_A_RUN)
        return await self._deliver(id, {**named, **fields, "url": url})

    async def _deliver(self, id: str, payload: JsonObject) -> str:
        body = write_json(payload)
        headers = signed_headers(id, body, self.secret, datetime.now(UTC))
        headers["content-type"] = "application/json"
        await self._post(body, headers)
        return f"posted {payload['event']}" + ("" if self.secret else ", unsigned")

    async def _post(self, body: str, headers: dict[str, str]) -> None:
        url = self.url.get_secret_value()
        async with (
            reaching("The webhook") as session,
            session.post(url, data=body, headers=headers, allow_redirects=False) as response,
        ):
            status, wait = response.status, retry_after(response.headers)
        if status // 100 != 2:
            note = " Redirects are not followed." if status // 100 == 3 else ""
            text = f"The webhook answered HTTP {status}.{note}"
            raise ChannelError(text, permanent=status == 410, retry_after=wait)


def _payload(message: Message) -> JsonObject:
    """Build the body of a notice about a request.

    `timeout_seconds` counts from the request's opening. Notices may arrive out of order, and
    `settled` may be the first for a request that was decided at once.
    """
    request = message.request
    news = "requested" if message.kind == "opened" else message.kind
    timeout = (request.expires_at - request.opened_at).total_seconds()
    return {
        "event": "hitl.test" if news == "test" else f"hitl.{request.kind}.{news}",
        "request_id": request.id,
        "agent_id": request.agent,
        "tool_name": request.tool,
        "timeout_seconds": int(timeout) if timeout.is_integer() else timeout,
        **request.model_dump(mode="json", include=OF_A_REQUEST),
        **({"to": message.people[0].name} if news == "delegated" else {}),
        "url": message.url,
    }
