"""Which fields of each record survive erasure.

Each list names the fields to keep, so a field that is added later is erased by default. The audit
chain holds digests of the kept fields, so adding an existing field to a list, or removing a field,
would make old records fail verification.
"""

from typing import Any, TypeVar

from sayso.core.base import JsonObject, Record
from sayso.core.calls.subjects import Subject
from sayso.core.errors import Erased
from sayso.core.ids import external_request_id
from sayso.core.masking.masks import Masked
from sayso.core.requests.decisions import Decision, Receipt
from sayso.core.requests.reveals import Reveal
from sayso.core.requests.revisions import Revision
from sayso.core.requests.state import MaskedSubject, Reassigned, RequestState

R = TypeVar("R", bound=Record)


def _fields(names: str, **nested: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split(), True) | nested


def _each(fields: dict[str, Any]) -> dict[str, Any]:
    return {"__all__": fields}


_DECISION = _fields(
    "id action by role via at revision rules edited stop_run stands_for",
    grant=_fields("scope lasts uses"),
)
_REASSIGNED = _fields("id by holder to via at rules")
_REVEAL = _fields("by via at revision")
_RULE = _fields(
    "name timeout fingerprint approvers quorum self_approval on_timeout remind_every escalate "
    "notify decider delegation deadline votes met escalated reminded held stood_for reassigned "
    "moved_by",
    opinions=_each(_fields("decider verdict confidence")),
)
_MASKED_SUBJECT = _fields("agent server tool above")
_KEPT: dict[type[Record], dict[str, Any]] = {
    Decision: _DECISION,
    Reassigned: _REASSIGNED,
    Reveal: _REVEAL,
    Revision: _fields("revision cause by at since"),
    Receipt: _fields("request_id decision_id by action at"),
    MaskedSubject: _MASKED_SUBJECT,
    RequestState: _fields(
        "id run_id call_id kind subject started_by instructed_by session multiple has_form status "
        "revision version recounts created_at opened_at expires_at announced channels settled_at "
        "settled_by stop_run end_user",
        rules=_each(_RULE),
        decisions=_each(_DECISION),
        reassignments=_each(_REASSIGNED),
        reveals=_each(_REVEAL),
    ),
}
# Keys of an event's data to keep, because background jobs and visibility checks read them.
_EVENT_DATA = {"action", "by", "call_id", "follow_up_id", "parent_id", "sub_run_id", "tool"}


def erased(record: R) -> R:
    """Return a copy of a record with only the fields that survive erasure."""
    kept = record.model_dump(mode="json", include=_KEPT[type(record)])
    return type(record).model_validate(kept)


def erased_subject(subject: Subject) -> Subject:
    """Keep only the names and the bare verdict. With `call` gone, the call can never run."""
    verdict = subject.verdict
    if verdict:
        charges = tuple(charge.but(by="", amount=0) for charge in verdict.charges)
        verdict = verdict.but(reason="", terms=(), errors=(), charges=charges)
    return Subject(shown=erased(subject.shown), verdict=verdict)


def erased_event(kind: str, data: JsonObject) -> tuple[Masked, JsonObject]:
    """Return an erased event's summary, as in "Request approved by ben", and its remaining data."""
    kept = {key: value for key, value in data.items() if key in _EVENT_DATA}
    if kind == "model.said":  # People would read any summary here as the model's own words.
        return Masked("(erased)"), kept
    what = kind.replace(".", " ").replace("_", " ").capitalize()
    if kind.startswith("decision.") and {"by", "action"} <= kept.keys():
        return Masked(f"{what}: {kept['action']} by {kept['by']}"), kept
    what += f": {kept['tool']}" if kept.get("tool") else ""
    return Masked(what + (f" by {kept['by']}" if kept.get("by") else "")), kept


def name_of(owner: str) -> str:
    """Name a run or an external request by its workflow's id, as in "run run_1"."""
    return f"request {id}" if (id := external_request_id(owner)) else f"run {owner}"


def was_erased(owner: str) -> Erased:
    message = f"The {name_of(owner)} was erased, so nothing more can be done under its id."
    return Erased(message, code="erased")
