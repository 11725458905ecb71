"""The outcomes that a call can have, and what the model is told about each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from sayso.core.base import Record
from sayso.core.json.exact import write_json
from sayso.core.limits import MAX_OBSERVATION_CHARS
from sayso.core.masking.masks import Masked, MaskedJson
from sayso.core.people.end_users import is_reserved
from sayso.core.requests.state import CallEnd, RequestState
from sayso.core.wording.text import shorten, with_reason

CallStatus = Literal["open", CallEnd]


class CallOutcome(Record):
    """How a call ended. `observation` is the text that the model gets in reply to the call."""

    status: CallStatus
    observation: str


class File(TypedDict):
    """An image or a document that a tool returned."""

    media_type: str
    base64: str


@dataclass(frozen=True)
class Result:
    """What an execution produced.

    `outcome` is for the model, `output` is the tool's result as the ledger stores it, and `shown`
    is the masked text for people.
    """

    outcome: CallOutcome
    output: Any = None
    shown: Masked | None = None
    files: tuple[File, ...] = ()
    """Images and documents, which the model gets after the observation."""
    saved: str | None = None
    """For an adopted agent, what its framework restores its own form of the result from."""
    is_whole: bool = False
    """Whether `output` is all that an outside caller's tool returned, so a repeat may get it."""


def invalid(fault: str) -> CallOutcome:
    return CallOutcome(
        status="invalid", observation=f"Error: {_with_full_stop(fault)} Nothing was run."
    )


def denied(reason: str) -> CallOutcome:
    return CallOutcome(status="denied", observation=f"Denied by policy, and not run: {reason}")


def skipped(reason: str) -> CallOutcome:
    return CallOutcome(status="skipped", observation=f"Skipped, and not run: {reason}")


POLICY_NOW_ASKS = skipped("the policy changed, and now asks for approval. Call it again.")


STILL_WAITS = (
    "No outcome yet: this call still waits, most likely for a person's decision. Do not make it "
    "again, and do not say that it is done. You will be told when it has ended."
)


LATE_NEWS = "[Not from the user. "


def late_news(summary: str, observation: str) -> str:
    """Tell the model how a call ended, after it was told that the call still waits."""
    return f"{LATE_NEWS}Your call {summary}, which waited, has now ended.]\n{observation}"


def cancelled(reason: str | None) -> CallOutcome:
    if not reason:
        text = "Cancelled, and not run."
    elif reason.startswith("cancelled "):
        text = f"Cancelled {reason.removeprefix('cancelled ')}, and not run."
    else:
        text = f"Cancelled, and not run: {reason}"
    return CallOutcome(status="cancelled", observation=text)


def unanswered(cause: str) -> CallOutcome:
    """The outcome of a call that was sent and got no reply, so it may have had its effect."""
    return CallOutcome(status="unknown", observation=f"Outcome unknown: {_cut(cause)}")


def interrupted() -> CallOutcome:
    text = "Outcome unknown: the run was stopped after the tool had started."
    return CallOutcome(status="unknown", observation=text)


def repeated(rejected: RequestState) -> CallOutcome:
    """The outcome of a call that repeats the call of a rejected request."""
    outcome = shorten(with_reason(f"rejected by {_settler(rejected)}", rejected.reason), 300)
    return CallOutcome(
        status="rejected",
        observation=f"Not run: the same call was already {outcome}\n"
        "Do not repeat it. Try something else, or ask a person.",
    )


def refused(request: RequestState) -> CallOutcome:
    """The outcome of a call whose request was rejected, expired or was cancelled."""
    if request.status == "rejected":
        reason = request.reason or "no reason was given."
        text = f"Rejected by {_settler(request)}, and not run: {reason}"
        return CallOutcome(status="rejected", observation=text)
    if request.status == "expired":
        text = "Expired: nobody answered the request for approval in time, so this was not run."
        return CallOutcome(status="expired", observation=text)
    return cancelled(request.reason)


def replied(question: RequestState) -> CallOutcome:
    """The outcome of a call that asked a question, whether or not anyone answered."""
    if question.status == "answered":
        return CallOutcome(status="answered", observation=question.answer or "")
    if question.status == "rejected":
        reason = f": {question.reason}" if question.reason else "."
        text = f"{_settler(question)} declined to answer the question{reason}"
        return CallOutcome(status="rejected", observation=text)
    if question.status == "expired":
        text = "Expired: nobody answered the question in time."
        return CallOutcome(status="expired", observation=text)
    return CallOutcome(status="cancelled", observation=f"The question was {question.outcome}")


def unknown(question: RequestState) -> CallOutcome:
    """The outcome of a tool that started and never reported back.

    `question` is the request that asked people whether the tool had its effect.
    """
    finding = (
        f"Asked whether it took effect, {_settler(question)} answered: {question.answer}"
        if question.status == "answered"
        else "Nobody said whether it took effect, so that is unknown."
    )
    text = f"Outcome unknown: the tool started but did not report back. {finding}"
    return CallOutcome(status="unknown", observation=f"{text}\nAnother try would be a new call.")


def failed(error: str, *, harmless: bool) -> CallOutcome:
    effect = "" if harmless else "\nIt may have had its effect before it failed."
    return CallOutcome(status="failed", observation=f"The tool failed: {_cut(error)}{effect}")


def unreachable(cause: str) -> CallOutcome:
    return CallOutcome(status="failed", observation=f"The tool failed: {cause} Nothing was run.")


def sub_run_stopped(agent: str, how: str) -> CallOutcome:
    """The outcome of a call whose sub-agent gave no output. `how` is as in "failed: no key"."""
    text = f"The run of {agent} {_with_full_stop(how)} Whatever it had already done stays done."
    return CallOutcome(status="failed", observation=text)


def succeeded(text: str) -> CallOutcome:
    return CallOutcome(status="succeeded", observation=_cut(text))


def as_edited(
    outcome: CallOutcome, arguments: MaskedJson | None, omitted: Sequence[str] = ()
) -> CallOutcome:
    """Add the edited arguments to an outcome, since the model's own message is never rewritten."""
    return outcome.but(observation=f"{edit_note(arguments, omitted)}\n{outcome.observation}")


def edit_note(arguments: MaskedJson | None, omitted: Sequence[str] = ()) -> str:
    used = _cut(write_json(arguments or {}, ensure_ascii=False))
    note = f"A reviewer edited this call. Its arguments became: {used}"
    if omitted:
        note += f"\nOf those, these were left unset: {_cut(', '.join(omitted))}"
    return note


def _settler(request: RequestState) -> str:
    """Name who settled a request. An end user's agent learns no name, since it may repeat it."""
    if request.end_user:
        return "the user" if is_reserved(request.settled_by or "") else "staff"
    return request.credited(request.settled_by or "")


def _with_full_stop(sentence: str) -> str:
    return sentence if sentence.endswith((".", "?")) else f"{sentence}."


def _cut(text: str) -> str:
    if len(text) <= MAX_OBSERVATION_CHARS:
        return text
    kept = f"the first {MAX_OBSERVATION_CHARS:,} of {len(text):,} characters"
    notice = f"[Cut off: these are {kept}.]"
    return f"{text[:MAX_OBSERVATION_CHARS]}\n{notice}"
