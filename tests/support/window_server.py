"""A loopback model with a strict context window, which overflows as real servers do."""

import json
from dataclasses import dataclass

from sayso.activities.compaction.summaries import INSTRUCTIONS
from sayso.agents.scripted import call
from tests.support.model_servers import Loopback, Reply
from tests.support.model_wire import APIS, Refused, server_sent, text_of

REFUSALS = {
    "openai": "This model's maximum context length is {window} tokens. However, your messages "
    "resulted in {tokens} tokens. Please reduce the length of the messages.",
    "anthropic": "prompt is too long: {tokens} tokens > {window} maximum",
    "llama.cpp": "request ({tokens} tokens) exceeds the available context size ({window} tokens), "
    "try increasing it",
    "vllm": "The decoder prompt (length {tokens}) is longer than the maximum model length of "
    "{window}. Make sure that `max_model_len` is no smaller than the number of text tokens.",
    "no size": "Your input exceeds the context window of this model. Please adjust your input.",
}
IMAGE_TOKENS = 1000


@dataclass
class Asked:
    """One request. `messages` has each role and text, with `tool` as the role of a result."""

    messages: list[tuple[str, str]]
    is_for_summary: bool
    has_tools: bool
    max_tokens: int | None
    tokens: int = 0
    overflowed: bool = False

    @property
    def text(self):
        return "\n".join(text for _, text in self.messages)

    @property
    def last(self):
        return self.messages[-1][1]


def obey(asked):
    """Answer "call TOOL JSON" with that call, "say TEXT" with that text, and all else with OK."""
    role, text = asked.messages[-1]
    verb, _, rest = text.partition(" ")
    if role == "user" and verb == "call":
        return call.raw(*rest.split(" ", 1))
    return rest if role == "user" and verb == "say" else "OK."


class WindowServer(Loopback):
    """Chat Completions and Anthropic Messages.

    `like` is a key of `REFUSALS`, "ollama", which silently drops the oldest messages, or "cut",
    which cuts off a reply that reaches the end of the window.

    A result without its call gets a 400. So does a call without its result, a conversation that
    opens with a reply, and a reply whose signed reasoning has not come back.
    """

    def __init__(self, window=8000, like="openai"):
        super().__init__(self._answer)
        self.window, self.like = window, like
        self.chars_per_token = 3.5
        self.turn = obey
        self.summary = lambda asked: "They talked."
        """Each returns text, a `call`, or the status of an error."""
        self.asked = []

    @property
    def turns(self):
        """The requests for a turn that fitted the window."""
        return [each for each in self.asked if not (each.is_for_summary or each.overflowed)]

    @property
    def summaries(self):
        return [each for each in self.asked if each.is_for_summary]

    @property
    def overflows(self):
        return sum(each.overflowed for each in self.asked)

    def _answer(self, received):
        api, body = APIS[received.path], received.body
        self.received.clear()
        try:
            messages = _checked(_of_anthropic(body) if api.name == "anthropic" else _of_chat(body))
        except Refused as refusal:
            return Reply(400, json.dumps(api.error(400, str(refusal), None)))
        limit = body.get("max_tokens") or body.get("max_completion_tokens")
        asked = Asked(messages, messages[0][1] == INSTRUCTIONS, "tools" in body, limit)
        self.asked.append(asked)
        sizes = [self._tokens(text) for _, text in messages]
        asked.tokens = sum(sizes) + self._tokens(json.dumps(body.get("tools", "")))
        asked.overflowed = asked.tokens > self.window
        if asked.overflowed and self.like != "ollama":
            words = REFUSALS.get(self.like, REFUSALS["llama.cpp"])
            words = words.format(window=self.window, tokens=asked.tokens)
            return Reply(400, json.dumps(api.error(400, words, None)))
        while asked.tokens > self.window and len(sizes) > 2:
            asked.tokens -= sizes.pop(1)
        asked.tokens = min(asked.tokens, self.window)
        said = (self.summary if asked.is_for_summary else self.turn)(asked)
        if isinstance(said, int):
            return Reply(said, json.dumps(api.error(said, "It went wrong.", None)))
        return self._reply(api, body, asked, said)

    def _reply(self, api, body, asked, said):
        is_call = isinstance(said, call)
        written = self._tokens(str(said))
        if is_cut := self.like == "cut" and asked.tokens + written > self.window:
            asked.overflowed, written = True, self.window - asked.tokens
        text, calls = (None, {f"call_{len(self.asked)}": said}) if is_call else (said, {})
        reply = api.reply(body["model"], 0, text, calls, is_cut)
        if api.name == "anthropic":
            reply["usage"] = {"input_tokens": asked.tokens, "output_tokens": written}
        else:
            reply["usage"] = {"prompt_tokens": asked.tokens, "completion_tokens": written}
            reply["usage"]["total_tokens"] = asked.tokens + written
            reply |= {"system_fingerprint": "fp_ollama"} if self.like == "ollama" else {}
        if not body.get("stream"):
            return Reply(200, json.dumps(reply))
        events = b"".join(map(server_sent, api.events(reply)))
        return Reply(200, [events], {"content-type": "text/event-stream"})

    def _tokens(self, text):
        return 4 + int(len(text) / self.chars_per_token) + IMAGE_TOKENS * text.count("<image>")


def _of_chat(body):
    """Yield each message's role and text, the ids of its calls or result, and its reasoning."""
    for message in body["messages"]:
        calls = message.get("tool_calls", ())
        text = text_of(message["content"]) + "".join(json.dumps(c["function"]) for c in calls)
        ids = [each["id"] for each in calls] or message.get("tool_call_id")
        yield message["role"], text, ids, message.get("reasoning_content")


def _of_anthropic(body):
    yield "system", text_of(body.get("system")), None, None
    for message in body["messages"]:
        blocks = message["content"]
        if message["role"] == "assistant":
            text = "".join(b.get("text") or json.dumps(b.get("input", "")) for b in blocks)
            ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
            yield "assistant", text, ids, blocks[0].get("signature")
            continue
        for block in blocks:
            if block["type"] == "tool_result":
                yield "tool", text_of(block["content"]), block["tool_use_id"], None
            else:
                yield "user", text_of([block]), None, None


def _checked(messages):
    found, unanswered = [], []
    for role, text, ids, reasoning in messages:
        if role == "tool":
            if ids not in unanswered:
                raise Refused(f"No open tool call has the id {ids}.")
            unanswered.remove(ids)
        elif unanswered:
            raise Refused(f"No result found for the tool call {unanswered[0]}.")
        elif role == "assistant":
            if not (reasoning and any(each == "user" for each, _ in found)):
                raise Refused("A reply lacks its reasoning, or comes before any user's message.")
            unanswered = list(ids or ())
        found.append((role, text))
    return found
