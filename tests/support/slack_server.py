"""A loopback Slack: its Web API, Socket Mode and signed clicks, with the documented limits."""

import asyncio
import hashlib
import hmac
import json
import re
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import urlencode

from aiohttp import web

from tests.support.model_wire import objects_in
from tests.support.stack import eventually

TOKEN = "xoxb-loopback-0123456789"
APP_TOKEN = "xapp-1-loopback-0123456789"
SIGNING_SECRET = "0123456789abcdef0123456789abcdef"
CHANNELS = {"#approvals": "C001", "#directors": "C002"}
ANSWER_SECONDS = 3


class Refused(Exception):
    pass


def texts(value, *kinds):
    return [
        n["text"] for n in objects_in(value) if n.get("type") in (kinds or ("plain_text", "mrkdwn"))
    ]


def check_blocks(blocks, most=50):
    def within(text, limit):
        return 1 <= len(text.encode("utf-16-le")) // 2 <= limit

    limits = {
        "plain_text": lambda n: within(n["text"], 3000) and not re.search("[<>]", n["text"]),
        "mrkdwn": lambda n: within(n["text"], 3000),
        "header": lambda n: within(n["text"]["text"], 150),
        "section": lambda n: len(n.get("fields", ())) <= 10,
        "context": lambda n: 1 <= len(n["elements"]) <= 10,
        "actions": lambda n: 1 <= len(n["elements"]) <= 25,
        "button": lambda n: within(n["text"]["text"], 75) and within(n["value"], 2000),
        "input": lambda n: within(n["label"]["text"], 2000),
        "plain_text_input": lambda n: n.get("max_length", 1) <= 3000,
        "static_select": lambda n: all(
            within(o["text"]["text"], 75) and within(o["value"], 150) for o in n["options"]
        ),
    }
    limits["multi_static_select"] = limits["static_select"]
    typed = [node for node in objects_in(blocks) if "type" in node]
    if len(blocks) > most or not all(limits[node["type"]](node) for node in typed):
        raise Refused("invalid_blocks")
    # Slack does not publish this limit. The figure is the stand-in's own.
    if sum(map(len, texts(blocks))) > 13_000:
        raise Refused("msg_blocks_too_long")


@dataclass
class Posted:
    channel: str
    ts: str
    body: dict
    updates: int = 0

    @property
    def text(self):
        return "\n".join(texts(self.body.get("blocks")) or [self.body["text"]])

    @property
    def buttons(self):
        return {n["action_id"]: n for n in objects_in(self.body) if n.get("type") == "button"}


@dataclass
class SlackServer:
    posts: list = field(default_factory=list)
    views: list = field(default_factory=list)
    whispers: dict = field(default_factory=lambda: defaultdict(list))
    calls: list = field(default_factory=list)
    """The method and the time of each call."""
    faults: dict = field(default_factory=lambda: defaultdict(list))
    """By method, the errors or whole responses with which to answer its next calls."""
    gates: dict = field(default_factory=dict)
    """By method, an event that each call waits for."""
    sockets: list = field(default_factory=list)
    http: object = None
    """A client for the app's own server. Without one, clicks go by Socket Mode."""
    burst: int = 10
    """The posts that a channel takes at once. After that, one a second."""

    async def __aenter__(self):
        self._triggers, self._acks, self._tickets, self._full_at = {}, {}, set(), {}
        app = web.Application()
        app.add_routes([web.post("/api/{method}", self._api), web.get("/link", self._socket)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._address = f"127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *raised):
        await self._runner.cleanup()

    def config(self, channel="#approvals", way="http", **more):
        ways = {"http": {"signing_secret": SIGNING_SECRET}, "socket": {"app_token": APP_TOKEN}}
        ours = {"token": TOKEN, "base_url": f"http://{self._address}/api/"}
        return {"type": "slack", "channel": channel, **ours, **ways.get(way, {}), **more}

    # What a person in Slack does and sees.

    async def post(self, text="", channel="#approvals"):
        """Wait for a message that holds `text`."""

        def found():
            return [p for p in self.posts if p.channel == CHANNELS[channel] and text in p.text]

        return (await eventually(found))[0]

    async def whisper(self, user):
        """Wait for the next message that only this user sees."""
        await eventually(lambda: self.whispers[user])
        return self.whispers[user].pop(0)

    async def view(self):
        await eventually(lambda: self.views)
        return self.views.pop(0)

    def pressing(self, button, user, channel="C001"):
        trigger = uuid.uuid4().hex
        self._triggers[trigger] = time.monotonic()
        about = {"user": {"id": user}, "channel": {"id": channel}, "trigger_id": trigger}
        return {"type": "block_actions", "actions": [button], **about}

    async def click(self, post, action, user):
        return await self.deliver(self.pressing(post.buttons[action], user, post.channel))

    async def submit(self, view, user, text=None, option=None):
        block = view["blocks"][-1]
        element = block["element"]
        if element["type"] == "multi_static_select":
            state = {"selected_options": [element["options"][each] for each in option]}
        elif option is None:
            state = {"value": text}
        else:
            state = {"selected_option": element["options"][option]}
        values = {block["block_id"]: {element["action_id"]: state}}
        view = {**view, "state": {"values": values}}
        return await self.deliver({"type": "view_submission", "user": {"id": user}, "view": view})

    async def deliver(self, payload):
        """Returns the acknowledgement's body, which must come in time."""
        if self.http is None:
            await eventually(lambda: self.sockets)
        async with asyncio.timeout(ANSWER_SECONDS):
            if self.http:
                response = await self.signed(urlencode({"payload": json.dumps(payload)}))
                assert response.status_code == 200, response.text
                return response.json() if response.content else None
            id = uuid.uuid4().hex
            self._acks[id] = asyncio.get_running_loop().create_future()
            envelope = {"type": "interactive", "envelope_id": id, "payload": payload}
            await self.sockets[-1].send_json({**envelope, "accepts_response_payload": True})
            return await self._acks[id]

    async def signed(self, body, secret=SIGNING_SECRET, age=0):
        stamp = str(int(time.time()) - age)
        mac = hmac.new(secret.encode(), f"v0:{stamp}:{body}".encode(), hashlib.sha256)
        headers = {"x-slack-request-timestamp": stamp, "x-slack-signature": f"v0={mac.hexdigest()}"}
        headers["content-type"] = "application/x-www-form-urlencoded"
        return await self.http.post("/slack/interactions", content=body, headers=headers)

    # The Web API.

    async def _api(self, request):
        method = request.match_info["method"]
        body = await request.json() if request.content_type == "application/json" else {}
        self.calls.append((method, time.monotonic()))
        if method in self.gates:
            await self.gates[method].wait()
        try:
            wanted = APP_TOKEN if method == "apps.connections.open" else TOKEN
            if request.headers.get("authorization") != f"Bearer {wanted}":
                raise Refused("invalid_auth")
            if self.faults[method]:
                fault = self.faults[method].pop(0)
                if isinstance(fault, web.Response):
                    return fault
                raise Refused(fault)
            check_blocks(body.get("blocks", []))
            return web.json_response({"ok": True, **getattr(self, method.replace(".", "_"))(body)})
        except Refused as error:
            limited = {"status": 429, "headers": {"Retry-After": "1"}}
            options = limited if str(error) == "ratelimited" else {}
            return web.json_response({"ok": False, "error": str(error)}, **options)

    def chat_postMessage(self, body):
        channel = CHANNELS.get(body["channel"], body["channel"])
        if channel not in CHANNELS.values():
            raise Refused("channel_not_found")
        now = time.monotonic()
        full_at = max(self._full_at.get(channel, now), now) + 1
        if full_at - now > self.burst + 0.01:
            raise Refused("ratelimited")
        self._full_at[channel] = full_at
        self.posts.append(post := Posted(channel, f"1700000000.{len(self.calls):06}", body))
        return {"channel": channel, "ts": post.ts}

    def chat_update(self, body):
        for post in self.posts:
            if (post.channel, post.ts) == (body["channel"], body["ts"]):
                post.body, post.updates = body, post.updates + 1
                return {}
        raise Refused("message_not_found")

    def chat_postEphemeral(self, body):
        if body["channel"] not in CHANNELS.values():
            raise Refused("channel_not_found")
        self.whispers[body["user"]].append("\n".join(texts(body["blocks"])))
        return {}

    def views_open(self, body):
        view, issued = body["view"], self._triggers.pop(body["trigger_id"], None)
        if issued is None or time.monotonic() - issued > ANSWER_SECONDS:
            raise Refused("expired_trigger_id")
        labels = [view[key]["text"] for key in ("title", "submit", "close")]
        if max(map(len, labels)) > 24 or len(view["private_metadata"]) > 3000:
            raise Refused("invalid_arguments")
        check_blocks(view["blocks"], 100)
        self.views.append({**view, "id": f"V{uuid.uuid4().hex}"})
        return {}

    def apps_connections_open(self, body):
        self._tickets.add(ticket := f"ticket-{uuid.uuid4().hex}")
        return {"url": f"ws://{self._address}/link?ticket={ticket}"}

    async def _socket(self, request):
        if request.query["ticket"] not in self._tickets:
            raise web.HTTPForbidden
        self._tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self.sockets.append(socket)
        try:
            async for message in socket:
                ack = message.json()
                self._acks[ack["envelope_id"]].set_result(ack.get("payload"))
        finally:
            self.sockets.remove(socket)
        return socket
