"""Reading the audit export: each call, with everything that was decided about it."""

from collections.abc import AsyncIterator, Iterator, Sequence
from datetime import datetime
from functools import partial

import sqlalchemy as sa

from sayso.core.base import JsonObject, KeepsDigits, Record
from sayso.core.errors import SaysoError
from sayso.core.requests.decisions import Decision
from sayso.core.requests.reveals import Reveal
from sayso.core.requests.revisions import Revision
from sayso.core.requests.state import Reassigned
from sayso.core.runs.attachments import Attachment
from sayso.core.runs.erasure import erased, erased_subject
from sayso.core.runs.run import Cursor, Event, Page
from sayso.ledger.audit import entries
from sayso.ledger.audit.entries import AuditEntry
from sayso.ledger.audit.stored_records import (
    CHANGES,
    StoredCall,
    each_or_why_not,
    stored_calls,
    stored_changes,
)
from sayso.ledger.audit.verifying import faults_of
from sayso.ledger.db.database import Store
from sayso.ledger.db.paging import batches, page
from sayso.ledger.db.schema import calls
from sayso.ledger.requests import revisions

_BATCH = 100
_SECONDS = 60


class AuditRecord(KeepsDigits, Record):
    """One call in the audit export. Its arguments are masked."""

    at: datetime
    call_id: str
    run_id: str | None
    agent: str
    server: str | None
    tool: str | None
    started_by: str | None
    arguments: JsonObject | None
    question: str | None
    digest: str | None
    """The digest of the real arguments, or None if the call is erased.

    Equal calls have equal digests. The prefix is `sha256:`, or `hmac-sha256:` if any argument is
    masked, in which case the digest is under the ledger's own key.
    """
    proposed_digest: str | None
    """Differs from `digest` if a reviewer edited the call, or a deploy changed its tool."""
    effect: str | None
    reason: str | None
    rules: tuple[str, ...]
    mode: str | None
    policy_version: str | None
    requests: dict[str, str]
    """Each request's status, by its id."""
    decisions: tuple[Decision, ...]
    executed_at: datetime | None
    outcome: str
    ended_at: datetime | None
    revisions: tuple[Revision, ...]
    """The revisions of the call's request, each with its author and its masked changes."""
    context: JsonObject | None
    parent_id: str | None
    facts: JsonObject | None
    facts_error: str | None
    budgets: tuple[str, ...]
    """The rules whose budgets the call was charged to."""
    reassignments: tuple[Reassigned, ...]
    erased_at: datetime | None
    faults: tuple[str, ...]
    """How the call differs from the audit chain. Any fault means that Sayso did not write this."""
    reveals: tuple[Reveal, ...]
    """Who revealed the arguments that were masked by a guess."""
    end_user: str | None
    files: tuple[Attachment, ...]
    """The files that the call's conversation had."""

    def involves(self, person: str) -> bool:
        voters = (name for each in self.decisions for name in (each.by, *each.stands_for))
        movers = (name for each in self.reassignments for name in (each.by, each.holder, each.to))
        return person in (self.started_by, *voters, *movers, *(each.by for each in self.reveals))


class Audit(Store):
    async def records(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        agent: str | None = None,
        person: str | None = None,
    ) -> AsyncIterator[AuditRecord | str]:
        """Yield calls, oldest first. For a call that cannot be read, yield the reason instead.

        `person` selects the calls that this person started, decided on (directly or through a
        deputy), revealed or took part in reassigning. A call that differs from the audit chain is
        yielded whatever `person` is, because the name may be what was tampered with.
        """
        where = [
            *([calls.c.created_at >= since] if since else []),
            *([calls.c.created_at < until] if until else []),
            *([calls.c.agent == agent] if agent else []),
        ]
        cursor = None
        while True:
            batch = await self.db.run(
                partial(self._batch, where, cursor), self.db.readers, _SECONDS
            )
            for each in batch.items:
                if isinstance(each, str) or not person or each.faults or each.involves(person):
                    yield each
            if not (cursor := batch.next_cursor):
                return

    def changes(self) -> Iterator[tuple[Event | None, list[str]]]:
        """Yield each change to the config and to people, oldest first, with its faults."""
        for rows in batches(self.db, CHANGES.ids, [CHANGES.id], _BATCH):
            with self.db.snapshot() as tx:
                found = dict(each_or_why_not(tx, stored_changes, [row.id for row in rows]))
                compared = {
                    f"change {id}": each if isinstance(each, str) else [entries.of_change(each)]
                    for id, each in found.items()
                }
                faults = faults_of(tx, compared)
            for id, each in found.items():
                yield None if isinstance(each, str) else each, faults.get(f"change {id}", [])

    def _batch(
        self, where: Sequence[sa.ColumnElement[bool]], cursor: Cursor
    ) -> Page[AuditRecord | str]:
        with self.db.snapshot(_SECONDS) as tx:
            query = sa.select(calls.c.id, calls.c.created_at).where(*where)
            try:
                listed = page(tx, query, calls.c.created_at, _BATCH, cursor, newest_first=False)
            except (ValueError, TypeError):
                raise SaysoError(
                    "A call's time is damaged. `sayso audit verify` names it."
                ) from None
            found = dict(each_or_why_not(tx, stored_calls, [row.id for row in listed.items]))
            compared: dict[str, list[AuditEntry]] = {}
            for id, call in found.items():
                if not isinstance(call, str):
                    compared[f"call {id}"] = call.audit_entries(self.db.digest_key)
                    if call.row.run_id:
                        compared[f"run {call.row.run_id}"] = call.run_audit_entries()
            faults = faults_of(tx, compared)

        def record(id: str) -> AuditRecord | str:
            if isinstance(call := found[id], str):
                return f"call {id}: {call}."
            its = *faults.get(f"call {id}", ()), *faults.get(f"run {call.row.run_id}", ())
            return _record(call, self.db.digest_key, its)

        return listed.map(lambda row: record(row.id))


def _record(call: StoredCall, digest_key: str, faults: tuple[str, ...]) -> AuditRecord:
    row, subject = call.row, call.subject
    asked = [state.masked() for state, _ in call.requests]
    revised = [each for state, kept in call.requests for each in revisions.whole(state, kept)]
    # The chain cannot verify an erased call's content, so report none, even if the rows have some.
    if row.erased_at:
        subject, asked = erased_subject(subject), list(map(erased, asked))
        revised = list(map(erased, revised))
    masked, verdict = subject.shown, subject.verdict
    return AuditRecord(
        at=row.created_at,
        call_id=row.id,
        run_id=row.run_id,
        agent=row.agent,
        server=masked.server,
        tool=subject.made_up_tool or (subject.call.tool if subject.call else row.tool),
        started_by=asked[0].started_by if asked else row.started_by,
        arguments=masked.arguments,
        question=masked.question,
        digest=None if row.erased_at else entries.digest_of(subject, digest_key),
        proposed_digest=None if row.erased_at else entries.digest_of(call.proposed, digest_key),
        effect=verdict.effect if verdict else None,
        reason=verdict.reason if verdict and not row.erased_at else None,
        rules=verdict.rules if verdict else (),
        mode=verdict.mode if verdict else None,
        policy_version=verdict.policy_version if verdict else None,
        requests={state.id: state.status for state in asked},
        decisions=tuple(decision for state in asked for decision in state.decisions),
        executed_at=min((each.claimed_at for each in call.executions), default=None),
        outcome=row.status,
        ended_at=row.ended_at,
        revisions=tuple(revised),
        context=masked.context,
        parent_id=row.parent_id,
        facts=masked.facts,
        facts_error=masked.facts_error,
        budgets=entries.budgets_of(subject),
        reassignments=tuple(moved for state in asked for moved in state.reassignments),
        erased_at=row.erased_at,
        faults=faults,
        reveals=tuple(reveal for state in asked for reveal in state.reveals),
        end_user=row.end_user,
        files=masked.files,
    )
