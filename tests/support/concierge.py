"""A shop's chat agent, whose model follows the customer's words and can stall in mid-reply."""

import asyncio
import json
import re
import threading
from dataclasses import dataclass

from pydantic_ai.messages import ToolReturnPart, UserPromptPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from sayso import Agent, ToolContext, ask_human, tool
from sayso.agents.models.failures import ModelFailure, UnusableReply
from tests.support.stack import eventually

SERVICES = {"shop": {"end_users": True}, "rival": {"end_users": True}, "backend": {}}
RULES = [
    {"tool": "refund", "when": "args.amount <= 100.0", "effect": "ask", "approvers": ["end_user"]},
    {"tool": "refund", "when": "args.amount > 100.0", "effect": "ask", "approvers": ["finance"]},
    {"name": "customer", "tool": "book", "effect": "ask", "approvers": ["end_user"]},
    {"name": "staff", "tool": "book", "effect": "ask", "approvers": ["finance"]},
]
CONFIG = {"services": SERVICES, "rules": RULES}


class Concierge:
    """The model does what the last message says.

    "refund 30", "book Rome", "find" and "ask" make calls, and may be joined with " and ". "say ..."
    is repeated word by word. It stalls at a "|" until `go_on`, and breaks off once at a "!". Any
    result, or news of a call, is repeated as "Heard: ...".
    """

    def __init__(self):
        self.done, self.prompts = [], []
        self._may_go_on, self._has_broken = threading.Semaphore(0), set()

        @tool
        async def refund(amount: float, ctx: ToolContext) -> str:
            self.done.append((ctx.end_user, amount, [await file.aread() for file in ctx.files]))
            return f"Refunded {amount:g}."

        @tool
        async def book(city: str, ctx: ToolContext) -> str:
            self.done.append((ctx.end_user, city, []))
            return f"Booked {city}."

        @tool(read_only=True)
        async def find() -> str:
            return "On its way."

        self.tools = [refund, book, find, ask_human]
        self.model = FunctionModel(stream_function=self._reply)

    def agent(self, name="concierge", **options):
        return Agent(name, self.model, **{"tools": self.tools} | options)

    def go_on(self):
        self._may_go_on.release()

    async def _reply(self, messages, info):
        parts = messages[-1].parts
        texts = [p.content for p in parts if isinstance(p, UserPromptPart)]
        texts = [text for text in texts if isinstance(text, str) and "[Attached" not in text]
        heard = [str(p.content) for p in parts if isinstance(p, ToolReturnPart)]
        heard += [text.splitlines()[-1] for text in texts if text.startswith("[Not from")]
        said = next((text for text in reversed(texts) if not text.startswith("[")), "")
        self.prompts.append(" ".join([*heard, *texts]))
        if said == "fail":
            raise ModelFailure("The model is broken.")
        calls = [call for wish in said.split(" and ") if (call := _call_for(wish))]
        reply = "One moment." if calls else f"Heard: {' '.join(heard)[:60]}"
        for word in re.findall(r"\S+\s*", said[4:] if said.startswith("say ") else reply):
            if word.strip() == "|":
                await eventually(lambda: self._may_go_on.acquire(blocking=False))
            elif word.strip() != "!":
                yield word if said not in self._has_broken else word.upper()
            elif said not in self._has_broken:
                self._has_broken.add(said)
                raise UnusableReply("The connection broke.")
        for index, (name, arguments) in enumerate(calls):
            yield {index: DeltaToolCall(name, json.dumps(arguments))}


def _call_for(wish):
    name, _, value = wish.partition(" ")
    return {
        "refund": ("refund", {"amount": value}),
        "book": ("book", {"city": value}),
        "find": ("find", {}),
        "ask": ("ask_human", {"question": "Which one?", "choices": value.split() or None}),
        "delegate": ("clerk", {"task": value}),
    }.get(name)


@dataclass
class Customer:
    """An end user, whose requests the service relays."""

    stack: object
    id: str
    service: str = "shop"

    async def send(self, method, path, **options):
        headers = {"Sayso-End-User": self.id} | options.pop("headers", {})
        return await self.stack.send(method, path, self.service, headers=headers, **options)

    async def post(self, path, **body):
        return await self.send("POST", path, json=body)

    async def read(self, path, **params):
        response = await self.send("GET", path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    async def say(self, chat, text, agent="concierge", **body):
        """Returns the id of the run that got the message."""
        path = f"/v1/conversations/{chat}/messages"
        response = await self.post(path, text=text, agent=agent, **body)
        assert response.status_code == 201, response.text
        return response.json()["run_id"]

    async def words(self, chat):
        """The conversation's texts, oldest first."""
        page = await self.read(f"/v1/conversations/{chat}/messages", limit=500)
        return [message["text"] for message in reversed(page["items"])]


class Stream:
    """A run's stream, as `async with Stream(stack, run_id) as stream`."""

    def __init__(self, stack, run_id, by="ana", **headers):
        self._stack, self._path, self._by = stack, f"/v1/runs/{run_id}/stream", by
        self._headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.events, self.last_id = [], None

    async def __aenter__(self):
        headers = {"Authorization": f"Bearer {await self._stack.token(self._by)}"} | self._headers
        self._opened = self._stack.http.stream("GET", self._path, headers=headers)
        response = await self._opened.__aenter__()
        assert response.status_code == 200, await response.aread()
        self._lines = response.aiter_lines()
        return self

    async def __aexit__(self, *error):
        await self._lines.aclose()
        await self._opened.__aexit__(*error)

    @property
    def text(self):
        """The words that a reader would show, with "/" between turns."""
        turns = {}
        for kind, data in self.events:
            if kind == "text":
                turns[data["step"]] = turns.get(data["step"], "") + data["text"]
            elif kind == "reset":
                del turns[data["step"]]
        return "/".join(turns.values())

    def of(self, kind):
        return [data for each, data in self.events if each == kind]

    async def until(self, check=None):
        """Read until `check()` is true, or else to the stream's end."""
        fields = {}
        async with asyncio.timeout(30):
            while not (check and check()):
                if (line := await anext(self._lines, None)) is None:
                    assert not check, self.events
                    return
                if line:
                    fields.update([line.split(": ", 1)])
                elif "event" in fields:
                    self.events.append((fields["event"], json.loads(fields["data"])))
                    self.last_id, fields = fields["id"], {}
