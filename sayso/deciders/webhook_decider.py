"""The `webhook` decider, which asks an HTTP service."""

import re
from datetime import UTC, datetime
from functools import cache
from ssl import SSLContext
from typing import Annotated, Any

import httpx2
from pydantic import AfterValidator, BaseModel, Field, SecretStr, field_validator

from sayso.core.addresses import check_url
from sayso.core.ids import derive
from sayso.core.json.exact import write_json
from sayso.core.limits import read_within
from sayso.core.requests.state import Request
from sayso.core.signing import SigningSecret, signed_headers
from sayso.deciders.base import Approve, Decider, DeciderFailure, Reject, read_answer

_MAX_REPLY_BYTES = 64 * 1024


class _Reply(BaseModel):
    approved: bool
    reason: str | None = None


class Webhook(Decider):
    """POSTs the request as JSON to a service that answers at once.

    The service replies with `{"approved": true}`, or with `{"approved": false, "reason": "..."}`.
    Any status but a 2xx rejects the request, even with a `fallback`. No reply, a malformed reply or
    one over 64 KiB is a failure.
    """

    url: Annotated[str, AfterValidator(check_url)] = Field(repr=False)
    """Where to POST."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """Headers to send, such as `{Authorization: "Bearer ${RISK_TOKEN}"}`."""
    secret: SigningSecret | None = None
    """Signs each POST by Standard Webhooks. It is `whsec_` and the base64 of 24 to 64 bytes."""

    @field_validator("headers")
    @classmethod
    def _are_headers(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
                raise ValueError("a header's name takes only letters, digits and hyphens")
            if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value.get_secret_value()):
                raise ValueError(f"{name} must be one line of ASCII, with no space at either end")
        return headers

    async def decide(self, request: Request) -> Approve | Reject:
        body = _payload(request)
        headers = httpx2.Headers({name: v.get_secret_value() for name, v in self.headers.items()})
        headers["content-type"] = "application/json"
        if self.secret:
            id = derive("msg", request.id, request.revision, request.opened_at.timestamp())
            headers.update(signed_headers(id, body, self.secret, datetime.now(UTC)))
        try:
            async with (
                httpx2.AsyncClient(verify=_tls(), timeout=None) as client,
                client.stream("POST", self.url, content=body, headers=headers) as response,
            ):
                if not response.is_success:
                    return Reject(f"The webhook answered HTTP {response.status_code}.")
                too_large = DeciderFailure("The webhook's reply is over the limit of 64 KiB.")
                content = await read_within(response.aiter_bytes(), _MAX_REPLY_BYTES, too_large)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            # The error's text may quote the URL, which may hold a key.
            raise DeciderFailure(f"The webhook did not answer: {type(error).__name__}.") from None
        reply = read_answer("webhook", content, _Reply)
        return (Approve if reply.approved else Reject)(reply.reason or "")


def webhook(url: str, **options: Any) -> Webhook:
    """Make a decider that POSTs the request to `url`. It takes the options that the YAML does."""
    return Webhook(url=url, **options)


def _payload(request: Request) -> str:
    """Encode the request as the API does, and repeat three fields under a channel's names."""
    names = {"request_id": request.id, "agent_id": request.agent, "tool_name": request.tool}
    return write_json(request.model_dump(mode="json") | names | {"subject": ""})


@cache
def _tls() -> SSLContext:
    """Load the trust store once, since that takes longer than most requests do."""
    return httpx2.create_ssl_context()
