"""A channel that posts a card to Slack, and updates the card as the request changes."""

import logging
import re
from typing import Any, ClassVar

import aiohttp
from pydantic import SecretStr, ValidationInfo, field_validator
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from sayso.channels import slack_blocks, wording
from sayso.channels.base import Channel, ChannelError, Message
from sayso.channels.network import reaching, retry_after
from sayso.core.addresses import check_private_url
from sayso.core.base import JsonObject
from sayso.core.requests.state import Request
from sayso.core.wording.text import shorten

_SECRETS = {
    "token": (r"xoxb-[!-~]+", "a bot token, which starts with xoxb-"),
    "app_token": (r"xapp-[!-~]+", "an app-level token, which starts with xapp-"),
    "signing_secret": (r"(?!xox|xapp-)[!-~]{16,}", "the app's Signing Secret, of 32 characters"),
}
_PERMANENT = {
    "channel_not_found": "Check `channel`, and invite the app if the channel is private.",
    "not_in_channel": "Invite the app to the channel.",
    "is_archived": "Unarchive the channel, or name another.",
    "missing_scope": "Give the app the scopes in the manifest, and install it again.",
    **dict.fromkeys(
        ("invalid_auth", "not_authed", "token_revoked", "account_inactive"), "Check the token."
    ),
    **dict.fromkeys(
        ("invalid_blocks", "msg_blocks_too_long", "message_not_found", "cant_update_message"), ""
    ),
}
# Stops Slack from fetching links or applying markup in an agent's text.
_INERT = {"unfurl_links": False, "unfurl_media": False, "mrkdwn": False, "parse": "none"}

# slack_sdk would log payloads, and the secret ticket in a socket's URL. Sayso reports its failures.
SILENT = logging.Logger("slack_sdk", logging.CRITICAL)


class Slack(Channel):
    """Posts a card for each request. Everyone in the Slack channel can read the card.

    With neither `signing_secret` nor `app_token`, the card has a link to the inbox and no buttons.
    """

    amends: ClassVar[bool] = True

    channel: str
    """The Slack channel, as `"#name"` or as its id. Invite the app to it."""
    token: SecretStr
    """The app's bot token, `xoxb-...`. A rotating token, `xoxe...`, is refused, and Slack cannot
    turn rotation off again, so make a new app in that case.
    """
    signing_secret: SecretStr | None = None
    """The app's Signing Secret, which lets clicks arrive over HTTP at `/slack/interactions`."""
    app_token: SecretStr | None = None
    """An app-level token, `xapp-...`, which lets clicks arrive over Socket Mode."""
    base_url: str = "https://slack.com/api/"
    """The address of Slack's Web API."""

    @field_validator("channel")
    @classmethod
    def _is_channel(cls, channel: str) -> str:
        if not re.fullmatch(r"#?[\w.-]{1,80}", channel):
            raise ValueError('it must be a name in quotes, like "#approvals", or a channel id')
        return channel

    @field_validator(*_SECRETS)
    @classmethod
    def _looks_right(cls, secret: SecretStr | None, info: ValidationInfo) -> SecretStr:
        pattern, wanted = _SECRETS[str(info.field_name)]
        if info.field_name == "token" and secret and secret.get_secret_value().startswith("xoxe"):
            raise ValueError(
                "a rotating token lasts 12 hours, and Sayso does not renew it. Use the xoxb- token "
                "of an app that has token rotation off, such as one made from Sayso's manifest"
            )
        if secret is None or not re.fullmatch(pattern, secret.get_secret_value()):
            raise ValueError(f"it must be {wanted}")
        return secret

    _keeps_the_token_safe = field_validator("base_url")(check_private_url)

    @property
    def interactive(self) -> bool:
        """Whether clicks can arrive. If not, a card has a link and no buttons."""
        return self.signing_secret is not None or self.app_token is not None

    async def send(self, message: Message) -> str | None:
        """Post a card if this revision has none yet. Otherwise post a reply in the card's thread.

        If Slack's response to a post is lost, Sayso does not learn the card's id and never updates
        that card. Clicks on it are still handled correctly.
        """
        cards = _cards(message)
        present = [card for card in cards if card["revision"] == message.request.revision]
        if message.kind == "test":
            await self.call("chat.postMessage", channel=self.channel, text=wording.TEST)
            missing = ". Cards will have no buttons without `signing_secret` or `app_token`"
            return f"posted to {self.channel}" + ("" if self.interactive else missing)
        if message.waits_only_for_end_user:
            return None
        if message.kind == "settled":
            return f"updated the card in {self.channel}" if cards else None
        if not message.receipt:
            if not present:
                await self._post_card(message)
            elif message.kind == "opened" and not message.request.recounts:
                return None  # A reminder was sent before this notice, and posted the card.
            else:
                where = {"channel": present[0]["channel"], "thread_ts": present[0]["ts"]}
                nudge = slack_blocks.nudge(message)
                await self.call("chat.postMessage", reply_broadcast=True, **where, **nudge)
                await message.keep({"nudged": True})
        return f"posted to {self.channel}"

    async def amend(self, message: Message) -> None:
        request, failures = message.request, []
        for card in _cards(message):
            if request.pending and card["revision"] != request.revision:
                content = slack_blocks.replaced(message, card["revision"])
            elif message.kind == "updated" or _is_outdated(card, request):
                content = slack_blocks.card(message, self.interactive)
            else:
                continue
            try:
                await self.call("chat.update", channel=card["channel"], ts=card["ts"], **content)
            except _Deleted:
                continue
            except ChannelError as failure:
                failures.append(failure)
        if failures:
            raise min(failures, key=lambda failure: failure.permanent)

    def client(self, session: aiohttp.ClientSession | None = None) -> AsyncWebClient:
        token = self.token.get_secret_value()
        return AsyncWebClient(
            token, self.base_url, session=session, logger=SILENT, retry_handlers=[]
        )

    async def call(self, method: str, token: SecretStr | None = None, **body: Any) -> JsonObject:
        """Call the Web API once, as the bot unless `token` is given, or raise `ChannelError`."""
        body = {**_INERT, **body} if method == "chat.postMessage" else body
        try:
            async with reaching("Slack") as session:
                client = self.client(session)
                client.token = (token or self.token).get_secret_value()
                client.proxy = None  # The session finds the proxy, and heeds NO_PROXY too.
                reply = (await client.api_call(method, json=body)).data
        except SlackApiError as error:
            raise _failure(method, error.response) from None
        except AttributeError:  # slack_sdk raises this on a 200 that is not a JSON object.
            reply = b""
        if not isinstance(reply, dict):
            raise ChannelError("The reply from Slack's address was not its API's.")
        return reply

    async def _post_card(self, message: Message) -> None:
        request = message.request
        card = slack_blocks.card(message, self.interactive, call_out=message.kind != "opened")
        posted = await self.call("chat.postMessage", channel=self.channel, **card)
        place = {"channel": posted["channel"], "ts": posted["ts"]}
        shows = {"revision": request.revision, "look": slack_blocks.look(request)}
        await message.keep(place | shows)


class _Deleted(ChannelError):
    """Someone deleted the card, so it needs no update."""


def _is_outdated(card: JsonObject, request: Request) -> bool:
    return not request.pending or bool(card["look"] != slack_blocks.look(request))


def _cards(message: Message) -> list[JsonObject]:
    """List the receipts of the cards that were posted, as against those of replies."""
    return [receipt for receipt in message.receipts if "ts" in receipt]


def _failure(method: str, response: Any) -> ChannelError:
    data = getattr(response, "data", None)
    code = str(data.get("error") or "") if isinstance(data, dict) else ""
    status = getattr(response, "status_code", None) or response.status
    cause = shorten(wording.one_line(code), 100) or f"HTTP {status}"
    return (_Deleted if code == "message_not_found" else ChannelError)(
        f"Slack refused {method}: {cause}. {_PERMANENT.get(code, '')}".strip(),
        permanent=code in _PERMANENT,
        retry_after=retry_after(response.headers),
    )
