"""The three model APIs on the wire: what each accepts, and how each replies."""

import re
from dataclasses import dataclass, field

from sayso.core.json.exact import read_json, write_json


class Refused(Exception):
    """What the real service answers with a 400."""


@dataclass
class Conversation:
    """A request's content, in terms that the three APIs share."""

    instructions: str = ""
    input: str = ""
    tools: dict = field(default_factory=dict)
    step: int = 0
    results: list = field(default_factory=list)
    effort: str | None = None
    schema: dict | None = None
    stored: bool = False
    """Whether the provider keeps the conversation."""
    unanswered: list = field(default_factory=list)

    def require_results(self):
        if self.unanswered:
            raise Refused(f"No result found for the tool call {self.unanswered[0]}.")

    def begin_turn(self, opaque):
        self.require_results()
        if opaque != opaque_for(self.step):
            raise Refused(f"The reasoning of turn {self.step} is missing or was changed.")
        self.step += 1
        self.results = []

    def answer(self, call_id, content):
        if call_id not in self.unanswered:
            raise Refused(f"No open tool call has the id {call_id}.")
        self.unanswered.remove(call_id)
        self.results.append(text_of(content))

    def offer(self, name, schema):
        check_name(name)
        if schema.get("type") != "object" or "properties" not in schema:
            raise Refused(f"The schema of {name!r} must have type 'object', and properties.")
        if barred := schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
            raise Refused(f"The schema of {name!r} has {barred.pop()} at the top level.")
        for part in objects_in(schema):
            if part.get("type") == "array" and not isinstance(part.get("items"), dict):
                raise Refused(f"In the schema of {name!r}, an array schema is missing items.")
            ref = part.get("$ref", "#")
            if ref != "#" and ref.removeprefix("#/$defs/") not in schema.get("$defs", ()):
                raise Refused(f"In the schema of {name!r}, {ref} cannot be resolved.")
        self.tools[name] = schema

    def hear(self, role, content):
        self.require_results()
        if role == "user":
            self.input = self.input or text_of(content)
        else:
            self.instructions += text_of(content)


def check_name(name):
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise Refused(f"The tool name {name!r} does not match the pattern.")


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from objects_in(item)


def opaque_for(step):
    return f"opaque+{step}/\u00e9=="


def text_of(content):
    if isinstance(content, str):
        return content
    return "".join(
        "<image>" if "image" in b["type"] else b.get("text", "<file>") for b in content or []
    )


def pieces(text):
    """Cut text as a model streams it: word by word, and a long word in several pieces."""
    most = max(8, len(text) // 50)
    return re.findall(
        rf"(?s)\s?\S{{1,{most}}}|." if len(text) < 5000 else rf"(?s).{{1,{most}}}", text
    )


def server_sent(event):
    """Write one event of a stream. Chat Completions ends with the text `[DONE]`."""
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {write_json(event)}\n\n".encode()


def argument_text(call):
    return call.arguments if isinstance(call.arguments, str) else write_json(call.arguments)


class OpenAI:
    most_bytes = 50_000_000

    def key(self, headers):
        return headers.get("authorization", "").removeprefix("Bearer ")

    def error(self, status, message, code):
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": code or kind, "param": None, "code": code}}


class Responses(OpenAI):
    name = "responses"

    def read(self, body):
        seen = Conversation(instructions=body.get("instructions") or "")
        seen.effort = (body.get("reasoning") or {}).get("effort")
        seen.stored = body.get("store", True)
        seen.schema = body.get("text", {}).get("format", {}).get("schema")
        for tool in body.get("tools", []):
            seen.offer(tool["name"], tool["parameters"])
        for item in body["input"]:
            if item.get("type") == "reasoning":
                is_kept = seen.stored and item.get("id") == f"rs_{seen.step}"
                kept = opaque_for(seen.step) if is_kept else None
                seen.begin_turn(item.get("encrypted_content") or kept)
            elif item.get("type") == "function_call":
                if not item["call_id"].startswith(f"call_{seen.step - 1}_"):
                    raise Refused(f"{item['call_id']} came without its reasoning item.")
                check_name(item["name"])
                seen.unanswered.append(item["call_id"])
            elif item.get("type") == "function_call_output":
                seen.answer(item["call_id"], item["output"])
            elif item["role"] != "assistant":
                seen.hear(item["role"], item["content"])
        return seen

    def trim(self, reply, body):
        """Leave out the reasoning that was not asked for."""
        if "reasoning.encrypted_content" not in body.get("include", ()):
            reply["output"][0]["encrypted_content"] = None

    def reply(self, model, step, text, calls, cut_off):
        thought = {"id": f"rs_{step}", "summary": [], "encrypted_content": opaque_for(step)}
        output = [{"type": "reasoning", **thought}]
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            message = {"id": f"msg_{step}", "role": "assistant", "status": "completed"}
            output.append({"type": "message", "content": content, **message})
        for call_id, call in calls.items():
            made = {"call_id": call_id, "name": call.tool, "arguments": argument_text(call)}
            output.append({"type": "function_call", "id": f"fc_{call_id}", **made})
        return {
            "id": f"resp_{step}",
            "object": "response",
            "created_at": 1,
            "model": model,
            "status": "incomplete" if cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut_off else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }

    def events(self, reply):
        begun = {"output": [], "status": "in_progress", "incomplete_details": None, "usage": None}
        yield {"type": "response.created", "response": reply | begun}
        for index, item in enumerate(reply["output"]):
            at = {"output_index": index}
            of_item = {"item_id": item["id"], **at}
            text = item["arguments"] if isinstance(item.get("arguments"), str) else ""
            empty = {"arguments": ""} if text else {"content": []} if "content" in item else {}
            yield {"type": "response.output_item.added", "item": item | empty, **at}
            for piece in pieces(text):
                yield {"type": "response.function_call_arguments.delta", "delta": piece, **of_item}
            for part in item.get("content", []):
                of_part = {"content_index": 0, **of_item}
                yield {
                    "type": "response.content_part.added",
                    "part": part | {"text": ""},
                    **of_part,
                }
                for piece in pieces(part["text"]):
                    yield {"type": "response.output_text.delta", "delta": piece, **of_part}
            yield {"type": "response.output_item.done", "item": item, **at}
        yield {"type": f"response.{reply['status']}", "response": reply}


class Chat(OpenAI):
    name = "chat"

    def read(self, body):
        seen = Conversation(effort=body.get("reasoning_effort"), stored=body.get("store", True))
        if "gemini" in body["model"] and "store" in body:
            raise Refused('Invalid JSON payload received. Unknown name "store".')
        seen.schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        for tool in body.get("tools", []):
            seen.offer(tool["function"]["name"], tool["function"]["parameters"])
        for message in body["messages"]:
            if message["role"] == "assistant":
                calls = message.get("tool_calls", [])
                of_message, of_call = self.signatures(body["model"], seen.step)
                for holder, fields in [(message, of_message), *((c, of_call) for c in calls)]:
                    if any(holder.get(key) != value for key, value in fields.items()):
                        raise Refused(f"A signature of turn {seen.step} is missing or was changed.")
                for call in calls:
                    check_name(call["function"]["name"])
                seen.begin_turn(message.get("reasoning_content"))
                seen.unanswered += [call["id"] for call in message.get("tool_calls", [])]
            elif message["role"] == "tool":
                seen.answer(message["tool_call_id"], message["content"])
            else:
                seen.hear(message["role"], message["content"])
        return seen

    def signatures(self, model, step):
        """What must come back on a message, as for OpenRouter, and on a call, as for Gemini."""
        details = [{"type": "reasoning.encrypted", "data": opaque_for(step), "index": 0}]
        thought = {"google": {"thought_signature": opaque_for(step)}}
        return (
            {"reasoning": "Hm.", "reasoning_details": details} if "/" in model else {},
            {"extra_content": thought} if "gemini" in model else {},
        )

    def reply(self, model, step, text, calls, cut_off):
        of_message, of_call = self.signatures(model, step)
        message = {"role": "assistant", "content": text, "reasoning_content": opaque_for(step)}
        message |= of_message
        for index, (call_id, call) in enumerate(calls.items()):
            function = {"name": call.tool, "arguments": argument_text(call)}
            made = {"index": index, "id": call_id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(made | of_call)
        reason = "length" if cut_off else "tool_calls" if calls else "stop"
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        head = {"id": f"chatcmpl-{step}", "object": "chat.completion", "created": 1}
        return {**head, "model": model, "choices": choices}

    def events(self, reply):
        [choice] = reply["choices"]
        head = {key: reply[key] for key in reply.keys() - {"usage"}}
        head["object"] = "chat.completion.chunk"
        for delta in self.deltas(choice["message"]):
            yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        end = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
        yield head | {"choices": [end]}
        if "usage" in reply:
            yield head | {"choices": [], "usage": reply["usage"]}
        yield "[DONE]"

    def deltas(self, message):
        texts = [key for key in ("reasoning", "reasoning_content", "content") if message.get(key)]
        yield {key: message[key] for key in message.keys() - {*texts, "tool_calls"}}
        yield from ({key: piece} for key in texts for piece in pieces(message[key]))
        for call in message.get("tool_calls") or ():
            text = call["function"]["arguments"]
            if not isinstance(text, str):
                yield {"tool_calls": [call]}
                continue
            yield {"tool_calls": [call | {"function": call["function"] | {"arguments": ""}}]}
            at = {"index": call["index"]} if "index" in call else {}
            yield from ({"tool_calls": [at | {"function": {"arguments": p}}]} for p in pieces(text))


class Messages:
    name = "anthropic"
    most_bytes = 32_000_000

    def key(self, headers):
        return headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")

    def error(self, status, message, code):
        kinds = {401: "authentication", 404: "not_found", 429: "rate_limit", 529: "overloaded"}
        kind = kinds.get(status, "api" if status >= 500 else "invalid_request")
        return {"type": "error", "error": {"type": f"{kind}_error", "message": message}}

    def read(self, body):
        if "max_tokens" not in body:
            raise Refused("max_tokens: Field required")
        output = body.get("output_config", {})
        seen = Conversation(instructions=text_of(body.get("system")), effort=output.get("effort"))
        seen.schema = output.get("format", {}).get("schema")
        for tool in body.get("tools", []):
            seen.offer(tool["name"], tool["input_schema"])
            for key in tool["input_schema"]["properties"]:
                if not re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key):
                    raise Refused(f"Property keys should match a pattern, and {key!r} does not.")
        if sum(part.get("type") == "image" for part in objects_in(body["messages"])) > 100:
            raise Refused("Too much media: over 100.")
        for message in body["messages"]:
            blocks = message["content"]
            blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
            if not blocks or any(block.get("text") == "" for block in blocks):
                raise Refused("Text content blocks must be non-empty.")
            if message["role"] == "assistant":
                seen.begin_turn(blocks[0].get("signature"))
                seen.unanswered += [b["id"] for b in blocks if b["type"] == "tool_use"]
                continue
            for block in blocks:
                if block["type"] == "tool_result":
                    seen.answer(block["tool_use_id"], block.get("content"))
                else:
                    seen.hear(message["role"], [block])
            seen.require_results()
        return seen

    def reply(self, model, step, text, calls, cut_off):
        content = [{"type": "thinking", "thinking": "Hm.", "signature": opaque_for(step)}]
        content += [{"type": "text", "text": text}] if text else []
        for call_id, call in calls.items():
            made = {"id": call_id, "name": call.tool, "input": read_json(argument_text(call))}
            content.append({"type": "tool_use", **made})
        return {
            "id": f"msg_{step}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": content,
            "stop_reason": "max_tokens" if cut_off else "tool_use" if calls else "end_turn",
            "usage": {"input_tokens": 10, "output_tokens": 10},
        }

    def events(self, reply):
        yield {"type": "message_start", "message": {**reply, "content": [], "stop_reason": None}}
        for index, block in enumerate(reply["content"]):
            texts = [key for key in ("thinking", "signature", "text") if key in block]
            cut = {key: [block[key]] if key == "signature" else pieces(block[key]) for key in texts}
            deltas = [{"type": f"{key}_delta", key: piece} for key in texts for piece in cut[key]]
            start = block | dict.fromkeys(texts, "")
            if "input" in block:
                start["input"] = {}
                written = pieces(write_json(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": each} for each in written]
            yield {"type": "content_block_start", "index": index, "content_block": start}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        stop = {"stop_reason": reply["stop_reason"]}
        yield {"type": "message_delta", "delta": stop, "usage": reply["usage"]}
        yield {"type": "message_stop"}


APIS = {"/v1/responses": Responses(), "/v1/chat/completions": Chat(), "/v1/messages": Messages()}
