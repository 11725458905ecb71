"""Audit entries: the pieces of a call, a run or a change that the chain's links cover.

A write builds its entries from what Sayso has in memory, never from the rows. So if someone tampers
with a row, a later write does not sign the tampered data. Verification builds the entries again
from the rows, and compares them with the chain.

Stored links hold the digests of these entries, so what goes into an entry must never change.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sayso.core.base import Record
from sayso.core.calls.subjects import Subject
from sayso.core.requests.revisions import Revision
from sayso.core.requests.state import RequestState
from sayso.core.runs.erasure import erased
from sayso.core.runs.run import Event
from sayso.core.wording.text import union
from sayso.ledger.db.columns import as_label

_MASKED_FIELDS = {"arguments", "question", "context", "facts", "facts_error", "files"}
_MAY_CHANGE = ("assessment", "outcome", "request ")


@dataclass(frozen=True)
class AuditEntry:
    """The piece of a record that one link covers, such as a call's proposal or one decision."""

    about: str
    """The record that it belongs to: "call ID", "run ID" or "change NUMBER"."""
    name: str
    facts: Any
    """The data that erasure keeps."""
    content: Any = None
    """The data that erasure removes."""
    is_initial: bool = False
    """Whether the entry says only "still open", as for a new run. That needs no audit link."""

    @property
    def may_change(self) -> bool:
        """Whether Sayso may update this entry with a later audit link.

        A call's outcome may change, for example, but a decision never does.
        """
        return self.name.startswith(_MAY_CHANGE)


BEGINNING = AuditEntry("chain", "beginning", None)
"""The link that ends a backfill. Links before it cover records as the backfill found them."""
TAMPERED = "tampering"
"""The name of the entry which records that a call already differed from the chain when erased.

Without this entry, erasure would hide any tampering with the content.
"""
FIRST_ENTRY_NAMES = ("proposal", "start", "entry")
"""The name of the first audit entry of a call, of a run and of a change, in that order."""


def of_run(
    id: str, started_by: str | None, parent_id: str | None, end_user: str | None
) -> AuditEntry:
    facts = [started_by, parent_id, *filter(None, [end_user])]
    return AuditEntry(f"run {id}", "start", list(map(as_label, facts)))


def of_run_outcome(id: str, status: str, ended_at: datetime | None) -> AuditEntry:
    """Make the audit entry for how and when a run ended.

    The export leaves this entry out. It is in the chain because retention erases by the end time.
    """
    facts = [status, ended_at and moment(ended_at)]
    return AuditEntry(f"run {id}", "outcome", facts, is_initial=facts == ["running", None])


def of_change(event: Event) -> AuditEntry:
    data = event.model_dump(mode="json")["data"]
    return AuditEntry(
        f"change {event.id}", "entry", [event.kind, moment(event.at), event.summary, data]
    )


def of_proposal(
    call_id: str, run_id: str | None, agent: str, tool: str | None, at: datetime, digest: str
) -> AuditEntry:
    facts = [*map(as_label, (run_id, agent, tool)), moment(at)]
    return AuditEntry(f"call {call_id}", "proposal", facts, digest)


def of_assessment(call_id: str, subject: Subject, key: str) -> AuditEntry:
    """Make the audit entry for a call's current arguments, and policy's verdict on them."""
    verdict = subject.verdict
    policy = verdict and [verdict.effect, verdict.rules, verdict.mode, verdict.policy_version]
    facts = [subject.shown.server, policy, budgets_of(subject)]
    masked = subject.shown.model_dump(mode="json", include=_MASKED_FIELDS)
    content = [digest_of(subject, key), masked, verdict and verdict.reason]
    return AuditEntry(f"call {call_id}", "assessment", facts, content)


def of_execution(call_id: str, id: str, claimed_at: datetime) -> AuditEntry:
    return AuditEntry(f"call {call_id}", f"execution {id}", moment(claimed_at))


def of_outcome(call_id: str, status: str, ended_at: datetime | None) -> AuditEntry:
    facts = [status, ended_at and moment(ended_at)]
    return AuditEntry(f"call {call_id}", "outcome", facts, is_initial=facts == ["open", None])


def of_erasure(call_id: str, at: datetime) -> AuditEntry:
    return AuditEntry(f"call {call_id}", "erasure", moment(at))


def of_request(
    state: RequestState, revisions: Sequence[Revision] = (), since: RequestState | None = None
) -> Iterator[AuditEntry]:
    """Make the audit entries for a request, its decisions, reassignments, reveals and revisions.

    With `since`, an earlier state, yield only the entries that are new.
    """
    about = f"call {state.call_id}"

    def status_fields(each: RequestState) -> list[Any]:
        times = moment(each.created_at), moment(each.opened_at)
        return [each.status, each.revision, each.started_by, *times, *filter(None, [each.end_user])]

    def entry(name: str, record: Record) -> AuditEntry:
        return AuditEntry(about, f"{name} on {state.id}", _dump(erased(record)), _dump(record))

    if since is None or status_fields(since) != status_fields(state):
        yield AuditEntry(about, f"request {state.id}", status_fields(state))
    for n in range(len(since.decisions) if since else 0, len(state.decisions)):
        yield entry(f"decision {n + 1}", state.decisions[n])
    for n in range(len(since.reassignments) if since else 0, len(state.reassignments)):
        yield entry(f"reassignment {n + 1}", state.reassignments[n])
    for n in range(len(since.reveals) if since else 0, len(state.reveals)):
        yield entry(f"reveal {n + 1}", state.reveals[n])
    for revision in revisions:
        yield entry(f"revision {revision.revision}", revision)


def digest_of(subject: Subject, key: str) -> str:
    """Return a call's digest as it is exported.

    The ledger's digest `key` is passed in because release 0.1.0 did not store it in subjects.
    """
    return f"{'hmac-' * subject.hides_arguments}sha256:{subject.but(key=key).audit_digest}"


def budgets_of(subject: Subject) -> tuple[str, ...]:
    return union(charge.rule for charge in subject.charges)


def moment(at: datetime) -> str:
    return at.astimezone(UTC).isoformat()


def _dump(record: Record) -> Any:
    # Leave out default values, so that a field that a later release adds does not change the
    # digest.
    return record.model_dump(mode="json", exclude_defaults=True)


def when(at: datetime | None) -> str:
    """Write a time for the reports that people read."""
    return f"{at:%Y-%m-%d %H:%M:%S} UTC"
