"""Loopback stand-ins for model providers, as strict as the real ones, for the real clients."""

import json
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from sayso.agents.models.asking import ask_model
from sayso.agents.models.streaming import streams
from sayso.agents.scripted import Seen
from sayso.core.json.exact import write_json
from tests.support.model_wire import APIS, Conversation, Refused, server_sent

KEY = "sk-loopback-0123456789"
API_NAMES = [api.name for api in APIS.values()]


@dataclass
class Reply:
    status: int = 200
    body: str | Iterable[bytes] = ""
    """Text, or chunks that are sent as they come, until the client hangs up."""
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})


@dataclass
class Received:
    path: str
    headers: dict
    content: bytes
    at: float
    status: int | None = None
    seen: Conversation | None = None

    @property
    def text(self):
        return self.content.decode()

    @property
    def body(self):
        return json.loads(self.text)


class Loopback:
    """An HTTP server on a free port. `answer(received)` gives a Reply, or None to hang."""

    def __init__(self, answer, *, gets=False):
        self.received = []
        self._closing = threading.Event()
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent = self.rfile.read(int(self.headers["content-length"] or 0))
                headers = {name.lower(): value for name, value in self.headers.items()}
                received = Received(urlsplit(self.path).path, headers, sent, time.monotonic())
                outer.received.append(received)
                reply = answer(received)
                if reply is None:
                    outer._closing.wait()
                    return
                received.status, is_text = reply.status, isinstance(reply.body, str)
                chunks = [reply.body.encode()] if is_text else reply.body
                length = {"content-length": len(chunks[0])} if is_text else {}
                with suppress(ConnectionError):
                    self.send_response_only(reply.status)
                    for name, value in (reply.headers | length).items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    for chunk in chunks:
                        self.wfile.write(chunk)

            def do_GET(self):
                self.do_POST() if gets else self.send_error(501)

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *raised):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        streams._faults.clear()  # The next server may get this port.

    @property
    def environment(self):
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
        }

    def use(self, api, monkeypatch):
        """Point the SDKs here, and return the options of an Agent or judge that speaks `api`."""
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)
        return {
            "responses": {"model": "openai:gpt-5.6"},
            "chat": {"model": "qwen3:8b", "base_url": f"{self.url}/v1", "api_key": KEY},
            "anthropic": {"model": "anthropic:claude-opus-4-7"},
        }[api]


class ModelServer(Loopback):
    """OpenAI Responses, Chat Completions and Anthropic Messages, following one script.

    `turns` are those of `sayso.agents.scripted`. A wrong key gets a 401. A tool call with no
    result gets a 400, as does a turn whose opaque reasoning does not come back unchanged, and a
    tool's name or schema that the provider refuses. A request that is too large gets a 413.
    """

    def __init__(self, *turns):
        super().__init__(self._answer)
        self.turns = turns
        self.cut_off = False
        self.hang = False
        self.most_bytes = None
        """A limit on a request's size in place of the provider's, as a proxy may have."""
        self.spoil = lambda reply: None
        """Changes each reply in place, as a sloppy server would have written it."""
        self.last_event = lambda event: False
        """Picks an event after which a stream ends cleanly."""
        self.pace = 0
        """Seconds between the events of a stream, each of which holds about one word."""
        self.change_events = lambda events: events
        """Rewrites the list of a stream's events, as a sloppy server would have sent them."""
        self.before_event = lambda event: None
        """Called before each event of a stream is sent. It may block, to hold the stream there."""
        self._faults, self._refused = [], None

    def fail(self, status, message="It went wrong.", *, step=0, times=1, code=None, **headers):
        """Answer the next requests for a step with an error. `retry_after=1` is a header."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self._faults += [(step, status, message, code, headers)] * times

    def _answer(self, received):
        api, body = APIS[received.path], received.body

        def error(status, message, code=None, headers=()):
            content = json.dumps(api.error(status, message, code))
            return Reply(status, content, {"content-type": "application/json", **dict(headers)})

        if (key := api.key(received.headers)) != KEY:
            return error(401, f"Incorrect API key provided: {key}.", "invalid_api_key")
        if len(received.content) > (self.most_bytes or api.most_bytes):
            return error(413, "Request exceeds the maximum size.")
        try:
            seen = received.seen = api.read(body)
            seen.require_results()
        except Refused as refusal:
            return error(400, str(refusal))
        asked = {key: value for key, value in body.items() if not key.startswith("stream")}
        refused, self._refused = self._refused, None
        if refused and refused[0] == asked:  # What is invalid as a stream is invalid without one.
            return error(*refused[1])
        if fault := next((fault for fault in self._faults if fault[0] == seen.step), None):
            self._faults.remove(fault)
            if fault[1] == 400 and body.get("stream"):
                self._refused = asked, fault[1:]
            return error(*fault[1:])
        if self.hang:
            return None
        reply = api.reply(body["model"], seen.step, *self._turn(seen), self.cut_off)
        if api.name == "responses":
            api.trim(reply, body)
        self.spoil(reply)
        if not body.get("stream"):
            return Reply(200, write_json(reply))
        return Reply(200, self._stream(api.events(reply)), {"content-type": "text/event-stream"})

    def _stream(self, events):
        for event in self.change_events(list(events)):
            is_json = isinstance(event, dict)
            if is_json:
                self.before_event(event)
            yield server_sent(event)
            if (is_json and self.last_event(event)) or self._closing.wait(self.pace):
                return

    def _turn(self, seen):
        turn = self.turns[min(seen.step, len(self.turns) - 1)]
        if callable(turn):
            turn = turn(Seen(seen.input, seen.step, seen.results))
        parts = turn if isinstance(turn, list) else [turn]
        calls = [part for part in parts if not isinstance(part, str)]
        text = "".join(part for part in parts if isinstance(part, str))
        return text, {f"call_{seen.step}_{place}": call for place, call in enumerate(calls)}


class Pieces(list):
    """Takes a turn's words. `taken_back` has the text that each restart dropped."""

    def __init__(self):
        self.taken_back = []

    def add(self, text):
        self.append(text)

    def restart(self):
        self.taken_back.append("".join(self))
        self.clear()


async def next_turn(agent, messages, *, streamed=True):
    """Ask an agent's model, with the agent's own instructions and tools."""
    words = Pieces() if streamed else None
    reply = await ask_model(agent, messages, agent.instructions, agent.tools, words)
    if streamed and not agent.output:
        assert "".join(words) == (reply.text or "")
    return reply
