"""What the ledger keeps of a call, and how each way of ending reads to the model."""

import json
from collections.abc import Iterable
from typing import Literal

from sayso.core.base import JsonObject, Record
from sayso.core.errors import TooLarge
from sayso.core.ids import call_digest, digest, same_json
from sayso.core.limits import MAX_OBSERVATION_CHARS, MAX_SECRETS
from sayso.core.masking import mask, scrub
from sayso.core.requests import RequestState, Shown
from sayso.core.text import call_summary, shorten, visible
from sayso.core.verdicts import Call, Verdict

CallStatus = Literal[
    "open",
    "succeeded",
    "failed",
    "unknown",
    "answered",
    "invalid",
    "denied",
    "rejected",
    "expired",
    "cancelled",
    "skipped",
]


class Subject(Record):
    """What a call or request is about: an immutable ledger value that holds real secrets."""

    shown: Shown
    call: Call | None = None
    raw: JsonObject | None = None
    """The arguments before validation, where they differ."""
    secrets: tuple[str, ...] = ()
    secret_keys: tuple[str, ...] = ()
    verdict: Verdict | None = None
    preview_digest: str | None = None
    """Of the whole, unmasked preview."""
    parameters: JsonObject | None = None
    """The JSON Schema that an outside caller gave, for checking edits."""

    @property
    def ref(self) -> str:
        return digest(self.model_dump(mode="json"))

    @property
    def digest(self) -> str:
        call = self.call
        if call is None:
            return digest([self.shown.tool, self.shown.question])
        return call_digest(call.agent, call.server, call.tool, call.arguments)

    @property
    def summary(self) -> str:
        shown = self.shown
        if shown.question is not None:
            return shorten(visible(shown.question[:200]).replace("\n", " "), 160)
        if shown.arguments is None:
            return shown.tool or ""
        return call_summary(shown.tool or "", shown.arguments)

    def with_call(self, call: Call, verdict: Verdict, raw: JsonObject | None = None) -> "Subject":
        """The one place where arguments are masked."""
        masked, secrets = mask(call.arguments, self.secret_keys)
        if len(set(secrets)) > MAX_SECRETS:  # Each is looked for in every later text.
            raise TooLarge(f"The arguments hold more secrets than the limit of {MAX_SECRETS:,}.")
        return self.but(
            shown=self.shown.but(server=call.server, tool=call.tool, arguments=masked),
            call=call,
            raw=None if same_json(raw, call.arguments) else raw,
            verdict=verdict,
        ).knowing(secrets)

    def knowing(self, secrets: Iterable[str]) -> "Subject":
        """With more secrets to keep out of its question, its preview and its result."""
        known = tuple(dict.fromkeys([*self.secrets, *secrets]))
        if known == self.secrets:
            return self
        texts = {"question": self.shown.question, "preview": self.shown.preview}
        scrubbed = {name: scrub(text, known) for name, text in texts.items() if text}
        return self.but(shown=self.shown.but(**scrubbed), secrets=known)

    def with_question(self, question: str) -> "Subject":
        return self.but(shown=self.shown.but(question=scrub(question, self.secrets)))


class Ending(Record):
    """How a call ended, and the one result that the model gets for it."""

    status: CallStatus
    observation: str


def invalid(fault: str) -> Ending:
    return Ending(status="invalid", observation=f"Error: {_closed(fault)} Nothing was run.")


def denied(reason: str) -> Ending:
    return Ending(status="denied", observation=f"Denied by policy, and not run: {reason}")


def skipped(reason: str) -> Ending:
    return Ending(status="skipped", observation=f"Skipped, and not run: {reason}")


def cancelled(reason: str | None) -> Ending:
    return Ending(status="cancelled", observation=f"Cancelled, and not run: {reason}")


def interrupted() -> Ending:
    text = "Outcome unknown: the run was stopped after the tool had started."
    return Ending(status="unknown", observation=text)


def repeated(outcome: str) -> Ending:
    return Ending(
        status="rejected",
        observation=f"Not run: the same call was already {outcome}\n"
        "Do not repeat it. Try something else, or ask a person.",
    )


def refused(request: RequestState) -> Ending:
    """For an approval that did not end in a yes."""
    if request.status == "rejected":
        reason = request.reason or "no reason was given."
        text = f"Rejected by {request.settled_by}, and not run: {reason}"
        return Ending(status="rejected", observation=text)
    if request.status == "expired":
        text = "Expired: nobody answered the request for approval in time, so this was not run."
        return Ending(status="expired", observation=text)
    return cancelled(request.reason)


def replied(question: RequestState) -> Ending:
    """For a question, however it ended."""
    if question.status == "answered":
        return Ending(status="answered", observation=question.answer or "")
    if question.status == "rejected":
        reason = f": {question.reason}" if question.reason else "."
        text = f"{question.settled_by} declined to answer the question{reason}"
        return Ending(status="rejected", observation=text)
    if question.status == "expired":
        return Ending(
            status="expired", observation="Expired: nobody answered the question in time."
        )
    return Ending(status="cancelled", observation=f"The question was cancelled: {question.reason}")


def unknown(question: RequestState) -> Ending:
    """For a call that started and never reported back."""
    finding = (
        f"Asked whether it took effect, {question.settled_by} answered: {question.answer}"
        if question.status == "answered"
        else "Nobody said whether it took effect, so that is unknown."
    )
    text = f"Outcome unknown: the tool started but did not report back. {finding}"
    return Ending(status="unknown", observation=f"{text}\nAnother try would be a new call.")


def failed(error: str, *, harmless: bool) -> Ending:
    effect = "" if harmless else "\nIt may have had its effect before it failed."
    return Ending(status="failed", observation=f"The tool failed: {_cut(error)}{effect}")


def succeeded(text: str) -> Ending:
    return Ending(status="succeeded", observation=_cut(text))


def as_edited(ending: Ending, arguments: JsonObject) -> Ending:
    """Tell the model, whose own message is never rewritten, which arguments were used."""
    used = _cut(json.dumps(arguments, ensure_ascii=False))
    note = f"A reviewer edited this call. Its arguments became: {used}"
    return ending.but(observation=f"{note}\n{ending.observation}")


def _closed(sentence: str) -> str:
    return sentence if sentence.endswith((".", "?")) else f"{sentence}."


def _cut(text: str) -> str:
    if len(text) <= MAX_OBSERVATION_CHARS:
        return text
    notice = (
        f"[Cut off: these are the first {MAX_OBSERVATION_CHARS:,} of {len(text):,} characters.]"
    )
    return f"{text[:MAX_OBSERVATION_CHARS]}\n{notice}"
