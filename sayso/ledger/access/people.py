"""People from the identity provider, absences, and deputies' access to requests."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa

from sayso.core.errors import Fault, Invalid
from sayso.core.ids import digest
from sayso.core.people.members import Member
from sayso.core.people.principals import Away, Principal
from sayso.core.requests import seats
from sayso.core.requests.state import RequestState
from sayso.core.runs import timeline
from sayso.core.wording.text import union
from sayso.ledger.access import leavers
from sayso.ledger.db import locks, schema
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import absences, audience, members
from sayso.ledger.requests import pending_index, requests

_VERSION, _NAMES = "people", "names"
# Replaces the name of a deputy who has left, so that the name's next holder inherits nothing.
_NOBODY = ""


@dataclass(frozen=True)
class Stored:
    """What the ledger knows about people, beyond what the config says."""

    version: int = 0
    members: Sequence[Member] = ()
    absences: Sequence[Away] = ()
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names that each person has had, so that nobody can vote again under a new name.

    The key is an address from the config, or the digest of a provider's account that was forgotten.
    """
    left: Mapping[str, datetime] = field(default_factory=dict)
    """When each name that has changed hands was last given up."""


def _members(tx: Tx, *where: sa.ColumnElement[bool]) -> list[Member]:
    query = sa.select(members.c.member).where(*where).order_by(members.c.name)
    return list(map(Member.model_validate_json, tx.execute(query).scalars()))


def _account(member: Member) -> str:
    return digest([member.issuer, member.subject])


def dismiss(tx: Tx, names: Collection[str]) -> None:
    """End leavers' grants and absences. Anyone whose deputy has left stays away, with no deputy."""
    locks.advance(tx, _VERSION)
    tx.execute(absences.delete().where(absences.c.name.in_(names)))
    tx.execute(absences.update().where(absences.c.deputy.in_(names)).values(deputy=_NOBODY))
    given = schema.grants.c.giver.in_(names), schema.grants.c.revoked_at.is_(None)
    tx.execute(schema.grants.update().where(*given).values(revoked_at=tx.now))


class People(Store):
    @reads
    def version(self, tx: Tx) -> int:
        return locks.read(tx, _VERSION)

    @reads
    def stored(self, tx: Tx) -> Stored:
        # Read the version first, so that the data is at least that new.
        present = locks.read(tx, _VERSION)
        rows = tx.execute(sa.select(absences).order_by(absences.c.name)).all()
        away = [Away(name=row.name, to=row.deputy, until=row.until) for row in rows]
        names = locks.body(tx, _NAMES) or {}
        return Stored(present, _members(tx), away, names, leavers.last_left(tx))

    @writes
    def note_names(self, tx: Tx, by_address: Mapping[str, str]) -> None:
        known = locks.lock(tx, _NAMES).body or {}
        names = {key: list(union(known.get(key, ()), [name])) for key, name in by_address.items()}
        if known | names != known:
            locks.advance(tx, _NAMES, known | names)

    @reads
    def knows(self, tx: Tx, issuer: str, subject: str) -> bool:
        return bool(_members(tx, members.c.issuer == issuer, members.c.subject == subject))

    @writes
    def admit(self, tx: Tx, issuer: str, admit: Callable[[Sequence[Member]], Member]) -> Member:
        """Store a sign-in. `admit` builds the member, given the issuer's known members."""
        locks.advance(tx, _VERSION)
        known = _members(tx, members.c.issuer == issuer)
        member = admit(known)
        earlier = (locks.body(tx, _NAMES) or {}).get(account := _account(member), ())
        former = (name for name in union(member.former_names, earlier) if name != member.name)
        member = member.but(former_names=tuple(former))
        leavers.note_back(tx, {member.name: [account]})
        key = {"issuer": issuer, "subject": member.subject}
        tx.execute(members.delete().filter_by(**key))
        tx.insert_new(members, name=member.name, member=member.model_dump_json(), **key)
        if not any(each.but(renewed_at=member.renewed_at) == member for each in known):
            tx.emit(timeline.member_changed(member), None)
        return member

    @writes
    def forget(self, tx: Tx, name: str) -> None:
        """Free a name for another account, and end the grants and absences under that name."""
        dismiss(tx, [name])
        for member in _members(tx, members.c.name == name):
            # If that account signs in again, it must not vote twice under a new name.
            names = {_account(member): [*member.former_names, name]}
            locks.advance(tx, _NAMES, (locks.lock(tx, _NAMES).body or {}) | names)
            if not member.listed:
                leavers.note_left(tx, {name: [_account(member)]})
        tx.execute(members.delete().where(members.c.name == name))
        tx.emit(timeline.member_forgotten(name), None)

    @writes
    def go_away(self, tx: Tx, away: Away, now: datetime) -> None:
        """Store an absence. Raises `Invalid` if the deputy is away too."""
        locks.advance(tx, _VERSION)
        theirs = absences.c.name == away.to, absences.c.until > now
        if tx.first(sa.select(absences).where(*theirs)):
            message = f"{away.to} is away too. Name someone who is here."
            raise Invalid.of(Fault("away", "to", message))
        tx.execute(absences.delete().where(absences.c.name == away.name))
        tx.insert_new(absences, name=away.name, deputy=away.to, until=away.until)
        tx.emit(timeline.went_away(away), None)

    @writes
    def come_back(self, tx: Tx, name: str, now: datetime) -> None:
        locks.advance(tx, _VERSION)
        end_absence = absences.delete().where(absences.c.name == name, absences.c.until > now)
        if tx.execute(end_absence).rowcount:
            tx.emit(timeline.came_back(name), None)

    @reads
    def unseen_by(self, tx: Tx, deputy: Principal) -> list[str]:
        """List the pending requests that this deputy has not been added to yet.

        Only requests that concern someone for whom the deputy stands in are listed.
        """
        names = union(*((absent.name, *absent.groups) for absent in deputy.stands_for))
        filed = schema.queue.c
        asked = audience.c.request_id == filed.request_id, audience.c.name == deputy.name
        query = sa.select(filed.request_id).distinct().where(filed.name.in_(names))
        return list(tx.execute(query.where(~sa.exists().where(*asked))).scalars())

    @writes
    def show(self, tx: Tx, ids: Sequence[str], deputies: Sequence[Principal], tell: bool) -> None:
        """Add deputies to the audience of each request where they can fill an absentee's seat.

        With `tell`, each deputy who is added also gets a notice.
        """
        for id in sorted(ids):
            tx.first(sa.select(schema.requests.c.id).filter_by(id=id).with_for_update())
            state = requests.load(tx, id)
            assert state
            for deputy in deputies if state.pending else ():
                absent = stood_for(state, deputy)
                if absent and tx.insert_new(
                    audience, request_id=id, name=deputy.name, run_id=state.run_id
                ):
                    pending_index.refile(tx, state, state)
                    entry = timeline.request_delegated(deputy.name, absent, tell=tell)
                    tx.emit(entry, state.run_id, id)


def stood_for(state: RequestState, deputy: Principal) -> tuple[str, ...]:
    """Name the absent approvers whose seats this deputy could fill on a request."""
    free = (seat for rule in state.unmet for seat in seats.fillable(rule, deputy, state.starters))
    return union(seat.holder.name for seat in free if seat.holder.name != deputy.name)
