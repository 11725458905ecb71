"""The models of rules as they are written in the config file and stored in the ledger.

The docstrings of the fields are the text of docs/reference/config.md.
"""

import re
import unicodedata
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

import pydantic

from sayso.core.base import Input, JsonObject
from sayso.core.calls.budgets import MAX_BUDGET
from sayso.core.calls.verdicts import Effect, Mode
from sayso.core.errors import Invalid
from sayso.core.ids import digest
from sayso.core.wording.durations import Duration, parse_duration
from sayso.policy.conditions import condition, expression

DEFAULT_RULE = "default"
QUESTIONS_RULE = "questions"

_ASK_ONLY = (
    *("approvers", "approvers_from", "quorum", "self_approval", "delegation"),
    *("timeout", "on_timeout", "remind_every", "escalate", "notify", "decider", "claim_within"),
)


def check_name(name: str) -> str:
    """Refuse a name that looks right in the file but could never match, such as "a, b"."""
    if not name:
        raise ValueError("a name cannot be empty")
    if "," in name:
        raise ValueError("a name cannot hold a comma; write several as a list, like [a, b]")
    if name != name.strip() or not name.isprintable() or re.search('["\u2018-\u201f]', name):
        raise ValueError(
            "a name cannot hold quote marks or invisible characters, or have spaces at its ends"
        )
    return name


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


def _some(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names:
        raise ValueError("an empty list names nothing; name at least one, or leave the key out")
    return names


Name = Annotated[str, pydantic.AfterValidator(check_name)]
Names = Annotated[tuple[Name, ...], pydantic.BeforeValidator(_listed)]
SomeNames = Annotated[Names, pydantic.AfterValidator(_some)]


def is_glob(pattern: str) -> bool:
    return any(char in pattern for char in "*?[")


def matches(name: str, patterns: tuple[str, ...] | None) -> bool:
    """Tell whether a name fits any of these names or globs. `None` matches every name."""
    return patterns is None or name in patterns or any(fnmatchcase(name, p) for p in patterns)


class Written(Input):
    """The base of the config's models, which refuses a key that is left blank.

    A blank `approvers` or `when` would otherwise mean "any".
    """

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _not_blank(cls, value: Any) -> Any:
        if value is None:
            raise ValueError("it has no value; give it one, or leave the key out")
        return value

    def as_written(self) -> JsonObject:
        # Without defaults, so that a release that adds a key changes no fingerprint.
        return self.model_dump(mode="json", exclude_defaults=True)


class Step(Written):
    """One escalation. It adds approvers or channels to its own rule, and the votes so far stay."""

    after: Duration
    """How long after the request opened the step happens, if the rule is not met by then."""
    approvers: SomeNames = ()
    """People, groups or deciding channels who may vote from then on."""
    notify: Names = ()
    """Further channels to tell."""

    @pydantic.model_validator(mode="after")
    def _does_something(self) -> Self:
        if not self.approvers and not self.notify:
            raise ValueError("an escalation needs `approvers`, `notify` or both")
        return self


def _giving(what: str, *types: str) -> Any:
    """Make the validator of a key that holds CEL, whose value must be of one of these types."""

    def check(source: Any) -> Any:
        if isinstance(source, int | float) and not isinstance(source, bool):
            source = repr(source)
        try:
            if isinstance(source, str) and expression(source).gives not in ("DYN", *types):
                raise ValueError(f"it must give {what}")
        except Invalid as error:
            raise ValueError(str(error)) from None
        return source

    return pydantic.BeforeValidator(check)


class BudgetTerms(Written):
    """A cap on the total that an allow rule lets through.

    A call that does not fit asks the approvers of `default`. The rule needs a `name`.
    """

    max: float = pydantic.Field(ge=0, le=MAX_BUDGET, allow_inf_nan=False)
    """The most that may be used. Sums are exact to a millionth."""
    per: float | Literal["run"]
    """A rolling period, or `run`. With `run`, sub-agents share their parent's budget and a
    follow-up gets a new one. An external request's session counts as its run, and a call with no
    run or session always asks.
    """
    sum: Annotated[str, _giving("a number, like args.amount", "INT", "UINT", "DOUBLE")] = "1"
    """CEL that gives what one call uses, such as `args.amount`. The default counts calls."""
    by: Annotated[str | None, _giving("text or a number, like context.tenant", "STRING", "INT")] = (
        None
    )
    """CEL that gives text or a whole number, such as `context.tenant`. Each value has a budget of
    its own, so do not let the model choose the value.
    """

    @pydantic.field_validator("max", mode="before")
    @classmethod
    def _is_a_number(cls, most: Any) -> Any:
        if isinstance(most, bool) or (isinstance(most, str) and not re.fullmatch(r"[\d.]+", most)):
            raise ValueError("it must be a plain number, like 5000, with no unit or separator")
        return most

    @pydantic.field_validator("per", mode="before")
    @classmethod
    def _is_a_period(cls, per: Any) -> Any:
        try:
            return per if per in ("run", None) else parse_duration(per)
        except ValueError as error:
            raise ValueError(f"{error}; or write `run`") from None

    @property
    def seconds(self) -> float | None:
        return None if isinstance(self.per, str) else self.per


class Asking(Written):
    """The terms on which people are asked. Only an ask rule and `default` take these keys."""

    effect: Effect
    """The verdict: `allow` runs the call at once, `ask` makes it wait, and `deny` refuses it."""
    approvers: SomeNames | None = None
    """Who may vote: people, groups, webhook channels that have `can_decide`, or `end_user` for the
    run's own end user. Left out, any person may, but no end user. An empty list is an error.
    """
    approvers_from: Annotated[
        str | None, _giving("a name or a list of names", "STRING", "LIST")
    ] = None
    """CEL that gives the approvers from data, such as `facts.owner`: up to 100 people, groups or
    e-mail addresses. Unknown names, services and channels are dropped. `approvers` is then
    required, as the fallback.
    """
    quorum: int = pydantic.Field(1, ge=1)
    """How many different approvers must approve."""
    self_approval: bool = True
    """Whether those who started the run, or sent it a message, may vote."""
    delegation: bool | None = None
    """Whether deputies may vote and seats may be reassigned. Left out, the top-level `delegation`
    applies. A request keeps the setting that it opened with.
    """
    timeout: Duration | None = None
    """How long the request waits. Left out, an external request's own `timeout` applies (300 s
    through the gateway), and otherwise the top-level `timeout`.
    """
    on_timeout: Literal["reject", "stop"] = "reject"
    """At the deadline, `reject` lets the agent go on without the call, and `stop` ends the run."""
    remind_every: Duration | None = None
    """How often the rule's channels are reminded, until the rule is met. At least `1s`."""
    escalate: Annotated[tuple[Step, ...], pydantic.BeforeValidator(_listed)] = ()
    """Steps that bring in more approvers or channels while the request waits."""
    notify: Names = ()
    """Channels to tell, besides those in the top-level `notify`."""
    decider: Name | None = None
    """The decider that looks at the request before people are asked."""
    claim_within: Duration | None = None
    """How long an agent that runs elsewhere has to claim the approval. Left out, it is `1h`. If
    several rules ask, the shortest applies.
    """

    @property
    def fingerprint(self) -> str:
        """A hash of every key. Grants given under the rule lapse when it changes."""
        return digest(self.as_written())[:16]

    @pydantic.field_validator("quorum", mode="before")
    @classmethod
    def _counts_people(cls, quorum: Any) -> Any:
        if isinstance(quorum, bool):
            raise ValueError("it must be a number of people, such as 2")
        return quorum

    @pydantic.field_validator("remind_every")
    @classmethod
    def _not_a_flood(cls, seconds: float) -> float:
        if seconds < 1:
            raise ValueError("reminders must be at least 1s apart")
        return seconds

    @pydantic.model_validator(mode="after")
    def _never_falls_to_anyone(self) -> Self:
        if self.approvers_from and not self.approvers:
            raise ValueError("`approvers_from` needs `approvers`, for when it names nobody")
        return self


class Default(Asking):
    """What happens to a call that no rule and no option of its tool covers.

    Write the effect alone, or a mapping that may also have the keys of an ask rule. Those keys
    apply whatever the effect is, because a tool with `requires_approval=True` and a call over its
    budget also ask on these terms.
    """

    effect: Effect = "ask"
    """The verdict for such a call. With no `approvers`, any one person can approve it."""


class Rule(Asking):
    """A rule matches some calls, and allows them, asks about them or denies them.

    It needs at least one of `tool`, `agent`, `server` and `when`. The order of rules never matters:
    deny beats ask, and ask beats allow unless the allow rule has `instead_of`.
    """

    name: str = ""
    """The name that people see. Left out, it is derived, like `ask-refund-05ae97`. The names
    `default` and `questions` are reserved.
    """
    tool: SomeNames | None = None
    """The tools that the rule matches, by name or glob. Left out, it matches any."""
    agent: SomeNames | None = None
    """The agents that the rule matches, by name or glob. Left out, it matches any. An ask or deny
    rule also covers their sub-agents.
    """
    server: SomeNames | None = None
    """The MCP servers that the rule matches, by name or glob. With this key, even as `"*"`, the
    rule matches only calls that have a server.
    """
    when: str | None = None
    """A condition in CEL, which can read `args`, `tool`, `agent`, `server`, `started_by`,
    `end_user`, `context` and `facts`. A condition that cannot be evaluated never allows a call.
    """
    reason: str | None = None
    """Why the rule exists. Reviewers read it, and so does the model when its call is denied."""
    budget: BudgetTerms | None = None
    """Only on an allow rule: how much the rule may allow."""
    instead_of: Annotated[
        tuple[str, ...], pydantic.BeforeValidator(_listed), pydantic.AfterValidator(_some)
    ] = ()
    """Only on an allow rule: the names of the ask rules, or `default`, to which it is an exception.
    The rule then allows a call only if exactly these rules would ask about it.
    """

    @property
    def label(self) -> str:
        """The name, or one that does not depend on the rule's place in the file."""
        tool = re.sub(r"[^\w.]+", "-", (self.tool or ("",))[0]).strip("-_") or "any"
        return self.name or f"{self.effect}-{tool[:40]}-{self.fingerprint[:6]}"

    @property
    def sources(self) -> dict[tuple[str, ...], str]:
        """The source of each CEL expression in the rule, by the path of its key."""
        found = {"when": self.when, "approvers_from": self.approvers_from}
        if self.budget:
            found |= {"budget.sum": self.budget.sum, "budget.by": self.budget.by}
        return {tuple(key.split(".")): source for key, source in found.items() if source}

    @property
    def shape(self) -> str:
        """A hash of which calls the budget counts, and how.

        The ledger stores it with each charge, so that a renamed rule keeps what it has spent.
        """
        assert self.budget
        counted = [self.tool, self.agent, self.server, self.when, self.budget.sum, self.budget.by]
        return digest(counted)[:16]

    @pydantic.field_validator(*_ASK_ONLY, "budget", "instead_of", mode="before")
    @classmethod
    def _suits_the_effect(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        wanted = "ask" if info.field_name in _ASK_ONLY else "allow"
        if (effect := info.data.get("effect", wanted)) != wanted:
            raise ValueError(
                f"only an {wanted} rule takes this key, and this rule's effect is {effect}; "
                f"remove the key, or write `effect: {wanted}`"
            )
        return value

    @pydantic.field_validator("name")
    @classmethod
    def _fit_to_show(cls, name: str) -> str:
        name = unicodedata.normalize("NFC", name.strip())
        if not name or re.search(r"[\x00-\x1f]", name):
            raise ValueError("a rule's name must be one line of text")
        if name in (DEFAULT_RULE, QUESTIONS_RULE):
            raise ValueError(f"{name!r} is the name of a built-in rule; choose another")
        return name

    @pydantic.field_validator("when", mode="before")
    @classmethod
    def _compiles(cls, source: Any) -> Any:
        if isinstance(source, bool):
            return str(source).lower()
        try:
            return condition(source).source if isinstance(source, str) else source
        except Invalid as error:
            raise ValueError(str(error)) from None

    @pydantic.model_validator(mode="after")
    def _says_which_calls(self) -> Self:
        if not (self.tool or self.agent or self.server or self.when):
            raise ValueError(
                'a rule needs `tool`, `agent`, `server` or `when`; for every call write `tool: "*"`'
            )
        if self.budget and not self.name:
            raise ValueError(
                "a rule with a budget needs a `name`, under which its spending is kept"
            )
        return self


class Questions(Written):
    """The terms of the questions that agents ask. No rule applies to a question."""

    approvers: SomeNames | None = None
    """Who may answer. Left out, any person may."""
    timeout: Duration | None = None
    """How long a question waits. Left out, an external request's own `timeout` applies, and
    otherwise the top-level `timeout`.
    """
    notify: Names = ()
    """Channels to tell, besides those in the top-level `notify`."""


class Document(Written):
    """The top-level keys that make up the policy: everything that affects a verdict."""

    mode: Mode = "default"
    """`default` applies the rules as written. `auto_approve` turns ask into allow. `dry_run` denies
    all but allowed read-only calls. `yolo` skips policy, deny rules included.
    """
    default: Default = Default()
    """The verdict for a call that nothing else covers, as a word or as a mapping with approvers."""
    delegation: bool = False
    """Whether people may name deputies and reassign their seats."""
    timeout: Duration = 86400.0
    """How long a request waits, where its rule or `questions` does not say."""
    notify: Names = ()
    """Channels that are told of every request."""
    questions: Questions = Questions()
    """Who answers agents' questions, and how long those wait."""
    rules: tuple[Rule, ...] = ()
    """The rules that give each call its verdict."""

    @pydantic.field_validator("default", mode="before")
    @classmethod
    def _from_a_word(cls, default: Any) -> Any:
        return default if isinstance(default, dict | Default | None) else {"effect": default}
