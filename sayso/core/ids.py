"""Ids and digests. They derive from content alone, so a retry or a reset finds the same rows.

A digest of content that may be secret is `keyed`, so that guesses cannot be tested against it.
Workflow code has no key, so two kinds of id are not keyed: the id of a signal that was sent by
hand, and the id of a request that a user's own workflow opens.
"""

import hashlib
import hmac
from typing import Annotated, Any

from pydantic import StringConstraints

from sayso.core.base import JsonObject
from sayso.core.json.exact import Number, exact, without_padding, write_json

ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}$"
CHAT_ID_PATTERN = r"^[A-Za-z0-9_.:-]{1,128}$"
"""The ids of conversations and their messages, which chat clients make up in their own ways."""
Id = Annotated[str, StringConstraints(pattern=ID_PATTERN)]


def digest(value: Any) -> str:
    """Return the SHA-256 of a value's JSON. The order of its keys makes no difference."""
    text = write_json(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def keyed(key: str, digest: str) -> str:
    """Return the HMAC of a digest. Without the key, nobody can test guesses against it.

    The ids of calls made under release 0.1.0 are not keyed, so a short secret such as a PIN can be
    guessed from them.
    """
    return hmac.new(key.encode(), digest.encode(), "sha256").hexdigest()


def same_json(one: Any, other: Any) -> bool:
    """Compare as `==` does, except that `true` is not `1`, and that every digit counts."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_json, one, other))
    if Number in (kinds := {type(one), type(other)}) and kinds <= {Number, float, int}:
        return exact(one) == exact(other)
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def derive(prefix: str, *parts: Any) -> str:
    """Make an id that is the same whenever `prefix` and `parts` are the same."""
    return f"{prefix}_{digest(parts)[:20]}"


def call_digest(agent: str, server: str | None, tool: str, arguments: JsonObject) -> str:
    """Hash a call. Two digests are equal exactly when the calls are the same."""
    return digest([agent, server, tool, without_padding(arguments)])


def call_id(run_id: str, step: int, position: int, call_digest: str) -> str:
    return derive("call", run_id, step, position, call_digest)


def follow_up_id(key: str, run_id: str, number: int) -> str:
    """Return the id of a run's next follow-up, when it has `number` already.

    It is keyed, so that nobody can take the id first.
    """
    return derive("run", keyed(key, f"{run_id} follow-up {number}"))


def first_run_id(key: str, opener: str, conversation_id: str) -> str:
    """Return the id of a conversation's first run. It is keyed, so that nobody can take it."""
    return derive("run", keyed(key, digest(["conversation", opener, conversation_id])))


def sub_run_id(key: str, call_id: str) -> str:
    """Return the id of a sub-agent's run.

    It is keyed, so that nobody can predict it and start another run under that id first.
    """
    return derive("run", keyed(key, call_id))


def external_call_id(request_id: str) -> str:
    return derive("call", request_id)


def request_id(call_id: str, purpose: str) -> str:
    return derive("req", call_id, purpose)


def execution_id(call_id: str, answers: int) -> str:
    """Return an execution's id. A tool that asks questions is executed again for each answer."""
    return derive("exec", call_id, answers)


def outcome_question_id(call_id: str, answers: int) -> str:
    """Return the id of the question that asks people about an unknown outcome."""
    return request_id(call_id, f"outcome {answers}")


def workflow_id(run_id: str | None, request_id: str) -> str:
    """Return the id of the workflow that waits for a request.

    A run's id cannot contain a slash, so it never clashes with an external request's workflow.
    """
    return run_id or f"request/{request_id}"


def report_workflow_id(request_id: str) -> str:
    """Return the id of the workflow through which a user's workflow reports a call's outcome."""
    return f"report/{request_id}"


def external_request_id(workflow_id: str) -> str | None:
    """Return the id of the external request that a workflow is for, or None if it is a run."""
    return workflow_id.removeprefix("request/") if workflow_id.startswith("request/") else None
