"""Each call with everything that was decided about it, for an auditor."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from sayso.core.base import JsonObject, Record
from sayso.core.decisions import Decision
from sayso.core.requests import Reassigned, Request
from sayso.core.revisions import Revision
from sayso.core.runs import Cursor, Page
from sayso.core.subjects import Subject
from sayso.core.text import union
from sayso.ledger.database import Store, Tx, reads
from sayso.ledger.paging import page
from sayso.ledger.schema import KEY_SLOT, calls, executions, identity, requests, runs, values
from sayso.ledger.views import VIEW, view

_BATCH = 100


class AuditRecord(Record):
    """Arguments are masked. Their digests are of the real ones, and keyed if any is masked."""

    at: datetime
    call_id: str
    run_id: str | None
    agent: str
    server: str | None
    tool: str | None
    started_by: str | None
    arguments: JsonObject | None
    question: str | None
    digest: str
    proposed_digest: str
    """Differs from `digest` if a reviewer edited the call."""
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
    """Those of its approval, each with its author and its masked difference."""
    context: JsonObject | None
    parent_id: str | None
    facts: JsonObject | None
    facts_error: str | None
    budgets: tuple[str, ...]
    """The rules under whose budgets policy allowed it."""
    reassignments: tuple[Reassigned, ...]

    def involves(self, person: str) -> bool:
        voters = (name for each in self.decisions for name in (each.by, *each.stands_for))
        movers = (name for each in self.reassignments for name in (each.by, each.holder, each.to))
        return person in (self.started_by, *voters, *movers)


class Audit(Store):
    async def records(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        agent: str | None = None,
        person: str | None = None,
    ) -> AsyncIterator[AuditRecord]:
        """Yield calls, oldest first. `person` started its run, decided, or was stood in for."""
        where = [
            *([calls.c.created_at >= since] if since else []),
            *([calls.c.created_at < until] if until else []),
            *([calls.c.agent == agent] if agent else []),
        ]
        cursor = None
        while True:
            batch = await self._batch(where, cursor)
            for record in batch.items:
                if not person or record.involves(person):
                    yield record
            if not (cursor := batch.next_cursor):
                return

    @reads
    def _batch(
        self, tx: Tx, where: Sequence[sa.ColumnElement[bool]], cursor: Cursor
    ) -> Page[AuditRecord]:
        claimed = sa.select(sa.func.min(executions.c.claimed_at))
        executed_at = claimed.where(executions.c.call_id == calls.c.id).scalar_subquery()
        query = sa.select(
            calls, runs.c.started_by, runs.c.parent_id, executed_at.label("executed_at")
        )
        query = query.outerjoin(runs, runs.c.id == calls.c.run_id).where(*where)
        found = page(tx, query, calls.c.created_at, _BATCH, cursor, newest_first=False)
        refs = {ref for row in found.items for ref in (row.proposed, row.subject)}
        # The subjects that release 0.1.0 stored have no key of their own.
        key = tx.first(sa.select(identity.c.id).where(identity.c.slot == KEY_SLOT)).id
        bodies = tx.execute(sa.select(values).where(values.c.ref.in_(refs)))
        subjects = {row.ref: Subject.model_validate(row.body).but(key=key) for row in bodies}
        asked = defaultdict(list)
        of_these = requests.c.call_id.in_([row.id for row in found.items])
        for row in tx.execute(VIEW.where(of_these).order_by(requests.c.created_at)):
            asked[row.call_id].append(view(row))
        return found.map(lambda row: _record(row, subjects, asked[row.id]))


def _digest(subject: Subject) -> str:
    return f"{'hmac-' if subject.hides_arguments else ''}sha256:{subject.public_digest}"


def _record(row: Any, subjects: dict[str, Subject], asked: list[Request]) -> AuditRecord:
    subject = subjects[row.subject]
    shown, verdict = subject.shown, subject.verdict
    return AuditRecord(
        at=row.created_at,
        call_id=row.id,
        run_id=row.run_id,
        agent=row.agent,
        server=shown.server,
        tool=row.tool,
        started_by=asked[0].started_by if asked else row.started_by,
        arguments=shown.arguments,
        question=shown.question,
        digest=_digest(subject),
        proposed_digest=_digest(subjects[row.proposed]),
        effect=verdict.effect if verdict else None,
        reason=verdict.reason if verdict else None,
        rules=verdict.rules if verdict else (),
        mode=verdict.mode if verdict else None,
        policy_version=verdict.policy_version if verdict else None,
        requests={state.id: state.status for state in asked},
        decisions=tuple(decision for state in asked for decision in state.decisions),
        executed_at=row.executed_at,
        outcome=row.status,
        ended_at=row.ended_at,
        revisions=tuple(revision for state in asked for revision in state.revisions),
        context=shown.context,
        parent_id=row.parent_id,
        facts=shown.facts,
        facts_error=shown.facts_error,
        budgets=union(charge.rule for charge in subject.charges),
        reassignments=tuple(moved for state in asked for moved in state.reassignments),
    )
