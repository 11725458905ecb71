"""Charging calls to budgets.

A call reserves its charges in the transaction that records it as allowed. A reserved charge counts
against the budget at once, and does not start to age out of the budget's time window until the call
starts. A call that ends without starting gets its charges back.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from sayso.core.calls import budgets, sessions
from sayso.core.calls.budgets import Budget, Shortfall
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Charge
from sayso.core.ids import keyed
from sayso.ledger.access.visibility import Condition
from sayso.ledger.db import locks
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import charges, runs
from sayso.ledger.runs import lineage

# The time given to a reserved charge. It is far in the future, so every window counts the charge.
_UNSTARTED = datetime(9000, 1, 1, tzinfo=UTC)
# All budgets share one lock. That costs little, because commits are already serialised to number
# their events.
_LOCK = "budgets"


class Overdrawn(Exception):
    """Some calls do not fit their budgets. Raising this rolls the transaction back."""

    def __init__(self, by_call: Mapping[str, Sequence[Shortfall]]) -> None:
        self.by_call = by_call

    @property
    def shortfalls(self) -> list[Shortfall]:
        return [each for found in self.by_call.values() for each in found]


def reserve(tx: Tx, calls: Mapping[str, Subject], run_id: str | None, now: datetime) -> None:
    """Reserve the charges of these calls, in order, or raise `Overdrawn`."""
    over = {
        id: found
        for id, subject in calls.items()
        if subject.charges and (found := _take(tx, id, subject, run_id, now, _UNSTARTED))
    }
    if over:
        raise Overdrawn(over)


def start(tx: Tx, call_id: str, subject: Subject, run_id: str | None, now: datetime) -> None:
    """Charge a call that is about to start, or raise `Overdrawn`.

    The charges in `subject` replace what the call reserved. They may be higher, if the rules, the
    call's facts or its arguments have changed.
    """
    if found := _take(tx, call_id, subject, run_id, now, now):
        raise Overdrawn({call_id: found})


def give_back(tx: Tx, call_id: str) -> None:
    tx.execute(charges.delete().where(charges.c.call_id == call_id, charges.c.at == _UNSTARTED))


def _take(
    tx: Tx, call_id: str, subject: Subject, run_id: str | None, now: datetime, at: datetime
) -> list[Shortfall]:
    locks.lock(tx, _LOCK)
    top = _top(tx, subject, run_id)
    if found := _shortfalls(tx, call_id, subject, top, now):
        return found
    give_back(tx, call_id)
    # During a deploy, two policies may charge different amounts for one rule. Keep the larger.
    for charge in sorted(subject.charges, key=lambda each: -each.amount):
        tx.insert_new(
            charges,
            call_id=call_id,
            rule=charge.rule,
            pool=_pool(subject, charge),
            shape=charge.shape,
            label=budgets.label(charge, subject),
            run_id=top,
            amount=budgets.to_units(charge.amount),
            at=at,
        )
    return []


def _top(tx: Tx, subject: Subject, run_id: str | None) -> str | None:
    """Return the top-level run, or the session, that a `per: run` budget applies to.

    Sub-agents share their top-level run's budget, so that delegating does not refill it.
    """
    if run_id is None:
        return subject.session
    above = lineage.above(tx, run_id)
    return above[-1].id if above else run_id


def _pool(subject: Subject, charge: Charge) -> str:
    return keyed(subject.key, charge.by)[:32]


def _shortfalls(
    tx: Tx, call_id: str, subject: Subject, top: str | None, now: datetime
) -> list[Shortfall]:
    found = []
    for charge in subject.charges:
        if charge.per is None and top is None:
            found.append(Shortfall(charge, None))
            continue
        since = charges.c.at > now - timedelta(seconds=charge.per or 0)
        where = [charges.c.run_id == top if charge.per is None else since]
        where += [charges.c.pool == _pool(subject, charge), charges.c.call_id != call_id]
        each = _by_call(charge.rule, charge.shape, where)
        used = tx.execute(sa.select(sa.func.sum(each.c.amount))).scalar() or 0
        found += filter(None, [budgets.shortfall(charge, int(used))])
    return found


def _by_call(rule: str, shape: str, where: Sequence[Condition]) -> sa.Subquery:
    """Select what each call took from a rule's budget, including under the rule's earlier versions.

    A charge belongs to the rule if it has the rule's name or the rule's shape, which is a hash of
    what the rule counts. So charges survive an edit (same name) and a rename (same shape).
    """
    same = sa.or_(charges.c.rule == rule, charges.c.shape == shape)
    keys = charges.c.call_id, charges.c.pool, charges.c.run_id
    values = (sa.func.max(charges.c[name]).label(name) for name in ("amount", "at", "label"))
    return sa.select(*keys, *values).where(same, *where).group_by(*keys).subquery()


class Budgets(Store):
    @writes
    def refile_charges(self, tx: Tx, shapes: Mapping[str, str]) -> None:
        """Update stored charges to their rules' current names and shapes.

        Otherwise a rule that is renamed and later edited would lose its earlier charges.
        """
        if not shapes:
            return
        filed = tx.execute(sa.select(charges.c.rule, charges.c.shape).distinct()).all()
        twin = charges.alias()
        for rule, shape in filed:
            theirs = charges.update().filter_by(rule=rule, shape=shape)
            if shapes.get(rule, shape) != shape:
                locks.lock(tx, _LOCK)
                tx.execute(theirs.values(shape=shapes[rule]))
            for name in (n for n in shapes if rule not in shapes and shapes[n] == shape):
                locks.lock(tx, _LOCK)
                same = twin.c.call_id == charges.c.call_id, twin.c.pool == charges.c.pool
                is_filed = sa.exists().where(*same, twin.c.rule == name)
                tx.execute(theirs.where(~is_filed).values(rule=name))

    @reads
    def shortfalls(
        self, tx: Tx, subject: Subject, run_id: str | None, now: datetime
    ) -> list[Shortfall]:
        """Return the budgets that a call would overdraw at this moment. Nothing is reserved."""
        return _shortfalls(tx, "", subject, _top(tx, subject, run_id), now)

    @reads
    def usage(self, tx: Tx, empty: Budget, shape: str, now: datetime, most: int) -> list[Budget]:
        """List how much of a rule's budget each run, session or `by` value has used, fullest first.

        `empty` is the rule's budget with nothing used, from which each item is copied. A session's
        budget is listed for a day after its last call.
        """
        if empty.per is None:
            going = sa.select(runs.c.id).where(runs.c.status == "running")
            lately = charges.alias()
            since = now - timedelta(seconds=sessions.LASTS_SECONDS)
            active = sa.select(lately.c.run_id).where(
                lately.c.run_id.contains("/"), lately.c.at > since
            )
            each = _by_call(empty.rule, shape, [charges.c.run_id.in_(going.union(active))])
        else:
            window = timedelta(seconds=empty.per)
            each = _by_call(empty.rule, shape, [charges.c.at > now - window])
        keys = [each.c.pool, *([each.c.run_id] if empty.per is None else [])]
        used = sa.func.sum(each.c.amount).label("used")
        figures = sa.func.count().label("calls"), sa.func.min(each.c.at).label("oldest")
        query = sa.select(*keys, used, *figures, sa.func.max(each.c.label).label("label"))
        return [
            empty.but(
                by=row.label or None,
                session=(session := None if empty.per else sessions.name_in(row.run_id)),
                run_id=None if empty.per or session else row.run_id,
                used=budgets.from_units(int(row.used)),
                left=budgets.from_units(max(budgets.to_units(empty.max) - int(row.used), 0)),
                calls=row.calls,
                frees_at=row.oldest + window if empty.per and row.oldest < _UNSTARTED else None,
            )
            for row in tx.execute(query.group_by(*keys).order_by(used.desc(), *keys).limit(most))
        ]
