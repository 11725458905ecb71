"""Rules as they are written, in the config file and in the ledger."""

import re
import unicodedata
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

import pydantic

from sayso.core.base import Input, JsonObject
from sayso.core.durations import Duration
from sayso.core.errors import Invalid
from sayso.core.ids import digest
from sayso.core.verdicts import Effect, Mode
from sayso.policy.conditions import Condition

DEFAULT_RULE = "default"
QUESTIONS_RULE = "questions"

_ASK_ONLY = (
    *("approvers", "quorum", "self_approval", "timeout", "on_timeout"),
    *("remind_every", "escalate", "notify", "decider"),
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


class Rule(Written):
    effect: Effect
    name: str = ""
    tool: SomeNames | None = None
    agent: SomeNames | None = None
    server: SomeNames | None = None
    when: str | None = None
    reason: str | None = None
    approvers: SomeNames | None = None
    quorum: int = pydantic.Field(1, ge=1)
    self_approval: bool = True
    timeout: Duration | None = None
    on_timeout: Literal["reject", "stop"] = "reject"
    remind_every: Duration | None = None
    escalate: Annotated[tuple[Step, ...], pydantic.BeforeValidator(_listed)] = ()
    notify: Names = ()
    decider: Name | None = None

    @property
    def fingerprint(self) -> str:
        return digest(self.as_written())[:16]

    @property
    def label(self) -> str:
        """The name, or one that does not depend on the rule's place in the file."""
        subject = re.sub(r"[^\w.]+", "-", (self.tool or ("",))[0]).strip("-_") or "any"
        return self.name or f"{self.effect}-{subject[:40]}-{self.fingerprint[:6]}"

    @pydantic.field_validator(*_ASK_ONLY, mode="before")
    @classmethod
    def _only_when_asking(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        if (effect := info.data.get("effect", "ask")) != "ask":
            raise ValueError(
                f"only an ask rule takes this key, and this rule's effect is {effect}; "
                "remove the key, or write `effect: ask`"
            )
        if info.field_name == "quorum" and isinstance(value, bool):
            raise ValueError("it must be a number of people, such as 2")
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
            return Condition(source).source if isinstance(source, str) else source
        except Invalid as error:
            raise ValueError(str(error)) from None

    @pydantic.field_validator("remind_every")
    @classmethod
    def _not_a_flood(cls, seconds: float) -> float:
        if seconds < 1:
            raise ValueError("reminders must be at least 1s apart")
        return seconds

    @pydantic.model_validator(mode="after")
    def _says_which_calls(self) -> Self:
        if not (self.tool or self.agent or self.server or self.when):
            raise ValueError(
                'a rule needs `tool`, `agent`, `server` or `when`; for every call write `tool: "*"`'
            )
        return self


class Questions(Written):
    approvers: SomeNames | None = None
    timeout: Duration | None = None
    notify: Names = ()


class Document(Written):
    """Everything that affects a verdict."""

    mode: Mode = "default"
    default: Effect = "ask"
    timeout: Duration = 86400.0
    notify: Names = ()
    questions: Questions = Questions()
    rules: tuple[Rule, ...] = ()
