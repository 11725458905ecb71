"""A config that has loaded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sayso.config import problems
from sayso.config.sections import OidcOptions, Runs
from sayso.config.source import Place, Source
from sayso.core.errors import Fault, Invalid
from sayso.core.people import Principal
from sayso.core.runs import AgentInfo
from sayso.core.text import did_you_mean, union
from sayso.policy import Policy
from sayso.policy.rules import matches

if TYPE_CHECKING:
    from sayso.channels.base import Channel
    from sayso.deciders.base import Decider


@dataclass(frozen=True)
class Config:
    path: Path | None
    policy: Policy
    people: dict[str, Principal]
    services: dict[str, Principal]
    channels: "dict[str, Channel]" = field(repr=False)
    deciders: "dict[str, Decider]" = field(repr=False)
    oidc: OidcOptions | None
    source: Source = field(repr=False)
    places: dict[str, Place] = field(repr=False)
    """Where each rule was written, by its name."""
    public: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The arguments that no guess may mask, by a tool's name or pattern."""
    runs: Runs = field(default_factory=Runs)

    def principal(self, name: str) -> Principal | None:
        """Return the person or service of this name."""
        return self.people.get(name) or self.services.get(name)

    def public_names(self, tool: str) -> tuple[str, ...]:
        return union(*(names for key, names in self.public.items() if matches(tool, (key,))))

    def check_on_behalf_of(self, name: str) -> None:
        if name not in self.people:
            hint = did_you_mean(name, self.people)
            message = f"{name!r} is not among the config's people.{hint}"
            raise Invalid.of(Fault("unknown", "on_behalf_of", message))

    def check_approvers(self, names: Sequence[str]) -> None:
        """Raise `Invalid` unless each name is a person, a group or a channel that can decide."""
        known = union(*((voter.name, *voter.groups) for voter in self.voters()))
        for name in names:
            if name not in known:
                hint = did_you_mean(name, known)
                raise Invalid(f"The config has no person or group named {name!r}.{hint}")

    def voters(self) -> list[Principal]:
        """List everyone who can vote on some request: people, and channels that can decide."""
        deciding = [name for name, channel in self.channels.items() if channel.can_decide]
        return [*self.people.values(), *(Principal(name=n, role="channel") for n in deciding)]

    def problems(self, agents: Sequence[AgentInfo]) -> list[str]:
        """List the rules that cannot do what they say. With no agents, tools go unchecked."""
        services, voters = list(self.services.values()), self.voters()
        found = []
        for name, rule in self.policy.rules.items():
            faults = list(problems.of_scope(rule, agents, services))
            faults += problems.of_precedence(rule, self.policy.rules)
            if terms := self.policy.terms_of(name):
                faults += problems.of_terms(rule, terms, voters)
            found += self._placed(name, faults)
        return found

    def alias_problems(self, aliases: Mapping[tuple[str, str], str]) -> list[str]:
        """List the rules that miss an MCP tool. Only a worker that has reached its server knows."""
        rules = self.policy.rules.items()
        return [p for n, rule in rules for p in self._placed(n, problems.of_aliases(rule, aliases))]

    def _placed(self, name: str, faults: Iterable[tuple[Place, str]]) -> list[str]:
        return [
            self.source.describe((*self.places[name], *key), f"Rule {name!r} {text}")
            for key, text in faults
        ]
