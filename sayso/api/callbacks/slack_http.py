"""The route at which Slack's clicks arrive over HTTP."""

import json
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from slack_sdk.signature import SignatureVerifier
from starlette.background import BackgroundTask

from sayso.api.callbacks.slack_clicks import receive, slack_channels
from sayso.channels.slack import Slack
from sayso.core.errors import Invalid, Unauthorized
from sayso.runtime.http.depends import RuntimeDep

router = APIRouter(include_in_schema=False)


@router.post("/slack/interactions")
async def interaction(runtime: RuntimeDep, request: Request) -> Response:
    """Take a click or a modal's submission from Slack. This is the app's request URL.

    The body must be signed with the `signing_secret` of a Slack channel in the config.
    """
    body = await request.body()
    form = parse_qs(body.decode(errors="replace"))
    # Slack checks our TLS certificate with an unsigned `ssl_check` POST. Answer it, and read
    # nothing else from it.
    if form.get("ssl_check") == ["1"]:
        return Response()
    signers = {name: c for name, c in slack_channels(runtime).items() if _signed(c, body, request)}
    if not signers:
        raise Unauthorized("The signature is old, or fits no Slack channel's `signing_secret`.")
    try:
        payload = json.loads(form["payload"][0])
    except (KeyError, ValueError, RecursionError):
        raise Invalid("The form must have JSON in `payload`.") from None
    answer = await receive(runtime, signers, payload)

    async def follow_up() -> None:
        if answer.then:
            await answer.then()

    response = JSONResponse(answer.body) if answer.body else Response()
    response.background = BackgroundTask(follow_up)
    return response


def _signed(channel: Slack, body: bytes, request: Request) -> bool:
    if channel.signing_secret is None:
        return False
    verifier = SignatureVerifier(channel.signing_secret.get_secret_value())
    try:
        return verifier.is_valid_request(body, request.headers)
    except OverflowError:  # A timestamp of hundreds of digits.
        return False
