"""Rules as they are written, in the config file and in the ledger."""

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
    *("timeout", "on_timeout", "remind_every", "escalate", "notify", "decider"),
)


def check_name(name: str) -> str:
    """Refuse a name that looks right on the page and would never match."""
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
    return patterns is None or name in patterns or any(fnmatchcase(name, p) for p in patterns)


class Written(Input):
    """A key left blank is an error: a blank `approvers` or `when` would otherwise mean "any"."""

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
    """One escalation."""

    after: Duration
    approvers: SomeNames = ()
    notify: Names = ()

    @pydantic.model_validator(mode="after")
    def _does_something(self) -> Self:
        if not self.approvers and not self.notify:
            raise ValueError("an escalation needs `approvers`, `notify` or both")
        return self


def _giving(what: str, *types: str) -> Any:
    """Make the type of a key that holds CEL, which must give one of these types."""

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
    """How much an allow rule may allow."""

    max: float = pydantic.Field(ge=0, le=MAX_BUDGET, allow_inf_nan=False)
    per: float | Literal["run"]
    sum: Annotated[str, _giving("a number, like args.amount", "INT", "UINT", "DOUBLE")] = "1"
    by: Annotated[str | None, _giving("text or a number, like context.tenant", "STRING", "INT")] = (
        None
    )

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
    """An effect, and the terms on which people are asked."""

    effect: Effect
    approvers: SomeNames | None = None
    approvers_from: Annotated[
        str | None, _giving("a name or a list of names", "STRING", "LIST")
    ] = None
    quorum: int = pydantic.Field(1, ge=1)
    self_approval: bool = True
    delegation: bool | None = None
    timeout: Duration | None = None
    on_timeout: Literal["reject", "stop"] = "reject"
    remind_every: Duration | None = None
    escalate: Annotated[tuple[Step, ...], pydantic.BeforeValidator(_listed)] = ()
    notify: Names = ()
    decider: Name | None = None

    @property
    def fingerprint(self) -> str:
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
    """What no rule covers. Its terms serve every ask that has no ask rule, whatever its effect."""

    effect: Effect = "ask"


class Rule(Asking):
    name: str = ""
    tool: SomeNames | None = None
    agent: SomeNames | None = None
    server: SomeNames | None = None
    when: str | None = None
    reason: str | None = None
    budget: BudgetTerms | None = None

    @property
    def label(self) -> str:
        """The name, or one that does not depend on the rule's place in the file."""
        subject = re.sub(r"[^\w.]+", "-", (self.tool or ("",))[0]).strip("-_") or "any"
        return self.name or f"{self.effect}-{subject[:40]}-{self.fingerprint[:6]}"

    @property
    def sources(self) -> dict[tuple[str, ...], str]:
        """Each piece of CEL in it, by the path of its key."""
        found = {"when": self.when, "approvers_from": self.approvers_from}
        if self.budget:
            found |= {"budget.sum": self.budget.sum, "budget.by": self.budget.by}
        return {tuple(key.split(".")): source for key, source in found.items() if source}

    @property
    def shape(self) -> str:
        """Hash which calls its budget counts, and how."""
        assert self.budget
        counted = [self.tool, self.agent, self.server, self.when, self.budget.sum, self.budget.by]
        return digest(counted)[:16]

    @pydantic.field_validator(*_ASK_ONLY, "budget", mode="before")
    @classmethod
    def _suits_the_effect(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        wanted = "allow" if info.field_name == "budget" else "ask"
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
    approvers: SomeNames | None = None
    timeout: Duration | None = None
    notify: Names = ()


class Document(Written):
    """Everything that affects a verdict."""

    mode: Mode = "default"
    default: Default = Default()
    delegation: bool = False
    timeout: Duration = 86400.0
    notify: Names = ()
    questions: Questions = Questions()
    rules: tuple[Rule, ...] = ()

    @pydantic.field_validator("default", mode="before")
    @classmethod
    def _from_a_word(cls, default: Any) -> Any:
        return default if isinstance(default, dict | Default | None) else {"effect": default}
