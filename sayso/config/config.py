"""`Config`, the validated contents of `sayso.yaml`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sayso.config import teams, variables
from sayso.config.checks import gaps, negatives, problems, unsafe_allows
from sayso.config.checks.problems import Aliases
from sayso.config.reloading.changes import Outline
from sayso.config.reloading.truncation import Lines
from sayso.config.sections import OidcOptions, Runs
from sayso.config.source import Place, Source
from sayso.core.base import JsonObject
from sayso.core.people.end_users import END_USER
from sayso.core.people.principals import Principal
from sayso.core.people.roster import Roster
from sayso.core.runs.run import AgentInfo
from sayso.core.wording.text import did_you_mean, union
from sayso.policy import Policy
from sayso.policy.rules import DEFAULT_RULE, matches

if TYPE_CHECKING:
    from sayso.channels.base import Channel
    from sayso.deciders.base import Decider


@dataclass(frozen=True)
class Config:
    """A loaded config, with its policy compiled and its channels and deciders built."""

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
    """Arguments to leave unmasked although they look like secrets, by tool name or pattern."""
    runs: Runs = field(default_factory=Runs)
    task_queues: dict[str, str] = field(default_factory=dict)
    """The task queue of each agent that has workers of its own."""
    retention: float | None = None
    """The seconds after its end at which a run or an external request is erased."""
    trust_temporal_signals: bool | None = None
    """Whether a Temporal signal sent by hand can approve. None if the file does not say."""

    outline: Outline = field(default_factory=dict, repr=False)
    """A summary of the file's entries, which a reload compares to report what changed."""
    concealed: dict[Place, str] = field(default_factory=dict, repr=False)
    """The policy's expressions that may hold a secret, as written: with `${NAME}` unexpanded."""
    unlisted: dict[str, Principal] = field(default_factory=dict)
    """Services that can act without being in the file, such as the one that `sayso dev` adds."""
    lines: Lines | None = field(default=None, repr=False)
    """A summary of the file's lines, for detecting truncation. None if there is no file."""

    roster: Roster = field(init=False, repr=False)
    """The people, services and deciding channels in the file.

    `Runtime.roster` adds deputies, and the people who come from the identity provider.
    """

    def __post_init__(self) -> None:
        deciding = [name for name, channel in self.channels.items() if channel.can_decide]
        mapped = self.oidc.groups if self.oidc else {}
        services = self.services | self.unlisted
        object.__setattr__(self, "roster", Roster(self.people, services, deciding, mapped))

    @property
    def file_name(self) -> str:
        """The file's absolute path, which tells apart the configs that share a ledger."""
        return os.path.abspath(self.path) if self.path else ""

    @property
    def stored_policy(self) -> JsonObject:
        """The policy as the ledger gets it, without secrets from the environment."""
        return variables.with_texts(self.policy.to_document(), self.concealed.items())

    def public_names(self, tool: str) -> tuple[str, ...]:
        return union(*(names for key, names in self.public.items() if matches(tool, (key,))))

    def problems(self, agents: Sequence[AgentInfo]) -> list[str]:
        """Describe each rule that cannot do what it says.

        If `agents` is empty, the rules' agents, tools and arguments are not checked.
        """
        policy, elsewhere = self.policy, self._elsewhere(agents)
        absolute = {n: r for n, r in policy.rules.items() if r.effect != "allow" and not r.when}
        found = []
        for name, rule in policy.rules.items():
            faults = list(problems.of_scope(rule, agents, elsewhere))
            faults += problems.of_precedence(rule, absolute)
            faults += problems.of_exception(rule, policy.rules)
            if rule.effect == "ask" and (terms := policy.terms_of(name)):
                faults += problems.of_terms(rule, terms, self.roster)
            found += self._placed(name, faults)
        if terms := policy.terms_of(DEFAULT_RULE):
            found += self._placed(
                DEFAULT_RULE, problems.of_terms(policy.default, terms, self.roster)
            )
        return found

    def warnings(self, agents: Sequence[AgentInfo]) -> list[str]:
        """List what works as written, and is probably looser than was meant."""
        found = [
            text
            for name, asking in {**self.policy.rules, DEFAULT_RULE: self.policy.default}.items()
            for text in self._placed(name, problems.of_approvers_from(asking))
        ]
        elsewhere = self._elsewhere(agents)
        for name, rule in self.policy.rules.items():
            found += self._placed(name, unsafe_allows.find(rule))
            found += self._placed(name, problems.of_budget(rule))
            found += self._placed(name, problems.of_servers(rule, agents, elsewhere))
        unplaced = [name for name in teams.leaders(agents) if name not in self.task_queues]
        for name in sorted(self.task_queues.keys() - {agent.name for agent in agents}):
            if hint := did_you_mean(name, unplaced):
                text = f"There is no agent {name!r} here.{hint}"
                found.append(self.source.describe(("agents", name), text))
        if not any(service.end_users for service in self.services.values()):
            text = "asks the end user, but no run can have one. Give a service `end_users: true`."
            for name, asking in {**self.policy.rules, DEFAULT_RULE: self.policy.default}.items():
                if END_USER in (asking.approvers or ()):
                    found += self._placed(name, [(("approvers",), text)])
        for name, gap in gaps.find(self.policy, agents):
            found += self._placed(name, [(("approvers",), gap)])
        if self.policy.default.effect == "deny" and not self.policy.default.approvers:
            text = (
                "asks any person once its budget has run out, though the default is to deny. "
                "Name someone, as in `default: {effect: deny, approvers: [NAME]}`."
            )
            for name in self.policy.budget_shapes:
                found += self._placed(name, [(("budget",), text)])
        return found

    def notes(self, agents: Sequence[AgentInfo]) -> list[str]:
        """List what may be intended but is worth a look. These are milder than `warnings`."""
        found = negatives.find(self.policy, agents)
        notes = [note for name, text in found for note in self._placed(name, [(("when",), text)])]
        for name, rule in self.policy.rules.items():
            notes += self._placed(name, problems.of_old_names(rule, agents))
        return notes

    def mcp_warnings(self, agents: Sequence[AgentInfo], aliases: Aliases) -> list[str]:
        """Describe each rule that names an MCP tool wrongly, judging by the servers' own lists."""
        found, elsewhere = self.alias_problems(aliases), self._elsewhere(agents)
        for name, rule in self.policy.rules.items():
            found += self._placed(name, problems.of_mcp_tools(rule, agents, elsewhere, aliases))
        return found

    def alias_problems(self, aliases: Aliases) -> list[str]:
        """List the rules that use the model's alias for an MCP tool, and so never match it."""
        rules = self.policy.rules.items()
        return [p for n, rule in rules for p in self._placed(n, problems.of_aliases(rule, aliases))]

    def _elsewhere(self, agents: Sequence[AgentInfo]) -> tuple[str, ...]:
        """List the names and globs that may stand for agents which are not among these.

        Those are services' external agents, and other teams' agents. Any agent at all may be on
        the default task queue, if these are not.
        """
        names = [name for service in self.services.values() for name in service.agents]
        is_a_team = not self.task_queues.keys().isdisjoint(teams.leaders(agents))
        local = {agent.name for agent in agents}
        return tuple(n for n in (*names, *self.task_queues, *["*"] * is_a_team) if n not in local)

    def _placed(self, name: str, faults: Iterable[tuple[Place, str]]) -> list[str]:
        """Word each fault of a rule as a message with its file and line."""
        place = self.places.get(name, (DEFAULT_RULE,))
        return [
            self.source.describe((*place, *key), f"Rule {name!r} {text}") for key, text in faults
        ]
