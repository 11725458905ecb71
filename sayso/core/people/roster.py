"""`Roster`: people from the config and the identity provider, with services and deputies."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from sayso.core.errors import Fault, Invalid
from sayso.core.people.members import SIGN_IN_SECONDS, Member, folded
from sayso.core.people.principals import Absent, Away, Principal
from sayso.core.wording.text import did_you_mean, union


@dataclass(frozen=True)
class Roster:
    """Everyone who can act at one moment. Build a new roster once `changes_at` has passed."""

    people: Mapping[str, Principal] = field(default_factory=dict)
    services: Mapping[str, Principal] = field(default_factory=dict)
    channels: Sequence[str] = ()
    """The names of the channels that can decide."""
    mapped: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Maps each of the identity provider's group names to Sayso's groups."""
    changes_at: datetime | None = None
    """When the next sign-in or membership lapses, or the next absence ends."""
    overdue: Mapping[str, tuple[str, ...] | None] = field(default_factory=dict)
    """People whose groups the provider has not confirmed lately.

    Each name maps to the groups of the person's entry under `people`, or to None without an entry.
    """

    def principal(self, name: str) -> Principal | None:
        """Return the person or service of this name."""
        return self.people.get(name) or self.services.get(name)

    def voter(self, name: str) -> Principal | None:
        """Return a person with only the groups that count for a vote, or None if they cannot vote.

        The provider's groups count only after a recent sign-in, because Sayso is not told when the
        provider removes someone.
        """
        person = self.people.get(name)
        if person is None or name not in self.overdue:
            return person
        return None if (groups := self.overdue[name]) is None else person.but(groups=groups)

    def voters(self) -> list[Principal]:
        """List everyone who can vote on some request: people, and channels that can decide."""
        return [*self.people.values(), *(Principal(name=n, role="channel") for n in self.channels)]

    def with_email(self, email: str) -> Principal | None:
        return self._by_email.get(folded(email))

    def has(self, name: str) -> bool:
        return name in self._by_approver or name in self.services

    def named(self, approvers: Iterable[str] | None) -> list[Principal]:
        """List the voters whom a rule's `approvers` name. None names them all."""
        if approvers is None:
            return self.voters()
        found = (voter for name in approvers for voter in self._by_approver.get(name, ()))
        return list({voter.name: voter for voter in found}.values())

    def approver(self, text: str) -> str | None:
        """Resolve a name or e-mail address from `approvers_from` to a person or group, or None."""
        if text in self._by_approver:
            return None if text in self.channels else text
        return person.name if (person := self.with_email(text)) else None

    def person(self, text: str, field: str) -> Principal:
        """Find a person by name or address, or raise `Invalid` about `field`."""
        if person := self.people.get(text) or self.with_email(text):
            return person
        if text in self.services:
            message = f"{text!r} is a service, and only people decide."
        elif self.has(text):
            message = f"{text!r} is a group or a channel. Name one person."
        else:
            hint = " They may have to sign in first." if self.mapped else ""
            message = f"{text!r} is not among Sayso's people."
            message += did_you_mean(text, self.people) or hint
        raise Invalid.of(Fault("unknown", field, message))

    def check_on_behalf_of(self, name: str) -> None:
        if name not in self.people:
            hint = did_you_mean(name, self.people)
            message = f"{name!r} is not among the config's people.{hint}"
            raise Invalid.of(Fault("unknown", "on_behalf_of", message))

    def check_approvers(self, names: Sequence[str]) -> None:
        """Raise `Invalid` unless each name is a person, a group or a channel that can decide."""
        for name in names:
            if name not in self._by_approver:
                hint = did_you_mean(name, self._by_approver)
                raise Invalid(f"The config has no person or group named {name!r}.{hint}")

    @property
    def addresses(self) -> dict[str, str]:
        """Maps each e-mail address and Slack id to its person's name, to detect renamed people."""
        pairs = ((key, p.name) for p in self.people.values() for key in (p.email, p.slack))
        return {folded(key): name for key, name in pairs if key}

    def with_former_names(self, names: Mapping[str, Sequence[str]]) -> "Roster":
        """Give renamed people their earlier names as aliases. `names` lists them by address."""
        people = dict(self.people)
        for address, name in self.addresses.items():
            if former := [each for each in names.get(address, ()) if each not in people]:
                people[name] = people[name].but(aliases=union(people[name].aliases, former))
        return self._with(people, ())

    def with_members(self, members: Iterable[Member], lasts: float, now: datetime) -> "Roster":
        """Add the provider's people and groups. A membership ends `lasts` seconds after sign-in."""
        # Someone with no entry under `people` is named by their e-mail address. So make each listed
        # person's address an alias, in case they acted under that name before they were listed.
        people = {
            name: p.but(aliases=union(p.aliases, [folded(p.email)])) if p.email else p
            for name, p in self.people.items()
        }
        ends, overdue = [], {}
        for member in members:
            end = member.renewed_at + timedelta(seconds=lasts)
            theirs = member.groups if now < end else ()
            groups = union(*(self.mapped.get(group, ()) for group in theirs))
            ends += [end] if groups else []
            if entry := self.with_email(member.email):
                person = people[entry.name]
            elif groups and not (member.listed or self.has(member.name)):
                person = Principal(name=member.name, email=member.email)
            else:
                continue
            names = union(person.aliases, member.former_names, [member.name])
            aliases = tuple(name for name in names if name != person.name)
            people[person.name] = person.but(groups=union(person.groups, groups), aliases=aliases)
            if now < (signed_in_until := member.renewed_at + timedelta(seconds=SIGN_IN_SECONDS)):
                ends += [signed_in_until] if groups else []
            elif groups:
                overdue[person.name] = entry.groups if entry else None
        return replace(self._with(people, ends), overdue=overdue)

    def with_earlier_holders(self, left: Mapping[str, datetime]) -> "Roster":
        """Set `since` for each person or service whose name someone else had before."""

        def dated(principals: Mapping[str, Principal]) -> dict[str, Principal]:
            return {
                n: each.but(since=left[n]) if n in left else each for n, each in principals.items()
            }

        return replace(self, people=dated(self.people), services=dated(self.services))

    def with_absences(
        self, absences: Iterable[Away], now: datetime, *, delegation: bool = True
    ) -> "Roster":
        """Add deputies. If ana stands in for ben, her own deputy does not stand in for ben."""
        people = dict(self.people)
        present = {a.name: a for a in absences if now < a.until and a.name in people}
        for name, away in present.items():
            person, warning = people[name], None
            if away.to not in people:
                warning = "Your deputy has been removed, so nobody stands in for you."
            elif not delegation:
                warning = f"Deputies have been turned off, so {away.to} does not stand in for you."
            else:
                if away.to in present:
                    warning = f"Your deputy, {away.to}, is away too, and nobody else stands in."
                absent, deputy = Absent.of(person, away.until), people[away.to]
                people[away.to] = deputy.but(stands_for=(*deputy.stands_for, absent))
                person = person.but(away=away)
            people[name] = person.but(away_warning=warning)
        return self._with(people, [away.until for away in present.values()])

    @cached_property
    def deputies(self) -> list[Principal]:
        return [person for person in self.people.values() if person.stands_for]

    def _with(self, people: Mapping[str, Principal], ends: Sequence[datetime]) -> "Roster":
        first = min(filter(None, [self.changes_at, *ends]), default=None)
        return replace(self, people=people, changes_at=first)

    @cached_property
    def _by_email(self) -> dict[str, Principal]:
        return {folded(person.email): person for person in self.people.values() if person.email}

    @cached_property
    def _by_approver(self) -> dict[str, list[Principal]]:
        found: dict[str, list[Principal]] = defaultdict(list)
        for voter in self.voters():
            for name in (voter.name, *voter.groups):
                found[name].append(voter)
        return {**{name: [] for name in union(*self.mapped.values())}, **found}
