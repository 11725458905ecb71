"""Tools: the functions that an agent may call, and what they take and give."""

import asyncio
import copy
import functools
import inspect
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, overload

from pydantic import AfterValidator, Field, StringConstraints

from sayso.agents.parameters import Arguments, Signature
from sayso.agents.user_code import invoke
from sayso.core.base import JsonObject
from sayso.core.durations import parse_duration
from sayso.core.errors import ConfigError, Invalid
from sayso.core.limits import MAX_CHOICE_CHARS, MAX_CHOICES
from sayso.core.runs import ToolInfo
from sayso.core.text import did_you_mean

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_DEFAULT_TIMEOUT = 600
_VALIDATION_SECONDS = 30


@dataclass(frozen=True)
class ToolContext:
    """Type a parameter with this to receive it. The model neither sees nor sets it."""

    run_id: str
    started_by: str | None = None
    approved_by: list[str] = field(default_factory=list)
    idempotency_key: str = ""
    """The same on every attempt at one execution. Pass it to APIs that take such a key."""
    answers: list[str] = field(default_factory=list)
    """The replies so far to the `Ask`s of this call, oldest first."""


@dataclass(frozen=True)
class ToolResult:
    """`output` goes on the record, `observation` to the model and `display` to people."""

    output: Any
    observation: str | None = None
    display: str | None = None


@dataclass(frozen=True)
class Ask:
    """Return this to pause the run. The tool then runs again from the top, with `ctx.answers`."""

    question: str
    choices: Sequence[str] | None = None

    def __post_init__(self) -> None:
        try:
            checked = ask_human.validate({"question": self.question, "choices": self.choices})
        except (Invalid, TypeError) as error:
            raise ValueError(f"Ask: {error}") from None
        object.__setattr__(self, "question", checked["question"])
        object.__setattr__(self, "choices", checked["choices"])


class ToolOptions(TypedDict, total=False):
    read_only: bool
    requires_approval: bool | None
    idempotent: bool
    timeout: float | str | timedelta
    preview: Callable[..., Any] | None
    secret: Collection[str]
    public: Collection[str]


class Tool(Generic[P, R]):
    """A function that an agent may call. Calling it yourself runs it directly, with no gate."""

    def __init__(self, function: Callable[P, R], **options: Unpack[ToolOptions]) -> None:
        self.name = _name_of(function)
        owner = f"Tool {self.name!r}"
        _check_options(owner, options)
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.owner = f"the tool {self.name}"
        """How the log names its code."""
        self.read_only = options.get("read_only", False)
        self.requires_approval = options.get("requires_approval")
        self.idempotent = options.get("idempotent", False)
        self.timeout = _seconds(owner, options.get("timeout", _DEFAULT_TIMEOUT))
        self._signature = Signature(owner, function, ToolContext)
        if next(iter(self._signature.visible), None) == "self":
            raise ConfigError(f"{owner} is an unbound method. Use tool(instance.{self.name}).")
        lists = (options.get("secret", ()), options.get("public", ()))
        secret, public = ([names] if isinstance(names, str) else names for names in lists)
        self.arguments = Arguments(owner, self._signature.visible, secret, public)
        self.secret, self.public = self.arguments.secret, self.arguments.public
        self._preview = _previewer(owner, options.get("preview"), self._signature)
        self.has_preview = self._preview is not None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def info(self) -> ToolInfo:
        return ToolInfo(
            name=self.name,
            description=inspect.getdoc(self.function) or "",
            parameters=copy.deepcopy(self.arguments.schema),
            read_only=self.read_only,
            requires_approval=self.requires_approval,
        )

    def validate(self, raw: JsonObject) -> JsonObject:
        """Return the canonical arguments, which policy and reviewers get, or raise `Invalid`."""
        arguments: JsonObject = self.arguments.read(raw).canonical
        return arguments

    def bind(self, arguments: JsonObject, raw: JsonObject) -> "Bound":
        """Read `raw` into the function's values, and prove that they are exactly `arguments`."""
        values = self.arguments.values(arguments, raw)
        if values is None:
            raise Invalid(
                f"Tool {self.name!r} would not get the arguments that were assessed: its signature "
                "or validators changed since the call was made. It did not run; "
                "make the call again."
            )
        return Bound(self, values)

    async def checking(self, check: Callable[..., T], *args: Any) -> T:
        """Call a method that validates, off the worker's loop: validators are the user's code."""
        try:
            async with asyncio.timeout(_VALIDATION_SECONDS):
                checked: T = await invoke(self.owner, check, *args)
        except TimeoutError:
            raise Invalid(f"Checking the arguments took over {_VALIDATION_SECONDS} s.") from None
        return checked


AnyTool = Tool[..., Any]


@dataclass(frozen=True)
class Bound:
    """A tool and the values of one call."""

    tool: AnyTool
    values: dict[str, Any] = field(repr=False)

    async def run(self, ctx: ToolContext) -> Any:
        args, kwargs = self.tool._signature.arrange(self.values, ctx)
        return await invoke(self.tool.owner, self.tool.function, *args, **kwargs)

    async def preview(self, ctx: ToolContext) -> str:
        if self.tool._preview is None:
            return ""
        function, signature = self.tool._preview
        # A copy, so that a preview which changes its arguments cannot change what runs.
        args, kwargs = signature.arrange(copy.deepcopy(self.values), ctx)
        shown = await invoke(self.tool.owner, function, *args, **kwargs)
        return "" if shown is None else str(shown)


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a sync or async function a tool. Its docstring and types are what the model reads.

    read_only: it changes nothing, so it is allowed unless a rule says otherwise, and is retried.
    requires_approval: ask (True) or allow (False) when no rule matches.
    idempotent: running it twice is harmless, so it is retried after an error or a crash.
    timeout: how long it may run, in seconds or as "90s". Ten minutes by default.
    preview: a function of some or all of the same parameters, whose text reviewers see.
    secret: the names of arguments to hide from everyone but the tool.
    public: the names of arguments to show, though their name or value looks like a credential's.
    """
    if function is None:
        return lambda function: Tool(function, **options)
    return Tool(function, **options)


def _name_of(function: Any) -> str:
    if isinstance(function, Tool):
        raise ConfigError(f"Tool {function.name!r} is already a tool. Give every option at once.")
    name = getattr(function, "__name__", None)
    if not callable(function) or not isinstance(name, str):
        raise ConfigError(
            f"A {type(function).__name__} cannot be a tool. Use a function made with `def`, "
            "and give options by name, as in @tool(read_only=True)."
        )
    if not _NAME.fullmatch(name):
        raise ConfigError(
            f"Tool {name!r} has a name that model providers refuse. "
            "Use up to 64 ASCII letters, digits, underscores and hyphens."
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigError(f"Tool {name!r} is a generator, so would never run. Return a list.")
    return name


def _check_options(owner: str, options: ToolOptions) -> None:
    known = ToolOptions.__annotations__
    for name, value in options.items():
        if name not in known:
            hint = did_you_mean(name, known) or f" The options are {', '.join(known)}."
            raise ConfigError(f"{owner} has no option {name!r}.{hint}")
        flag = name in ("read_only", "idempotent") or (
            name == "requires_approval" and value is not None
        )
        if flag and not isinstance(value, bool):
            raise ConfigError(
                f"{owner}: `{name}` must be True or False, not {value!r}. "
                "Conditions belong in a rule in sayso.yaml."
            )
        if name in ("secret", "public") and not isinstance(value, Collection):
            raise ConfigError(f'{owner}: `{name}` lists argument names, as in {name}=["code"].')


def _seconds(owner: str, value: object) -> float:
    try:
        return parse_duration(value.total_seconds() if isinstance(value, timedelta) else value)
    except ValueError as error:
        raise ConfigError(f"{owner}: `timeout`: {error}.") from None


def _previewer(
    owner: str, preview: Callable[..., Any] | None, of: Signature
) -> tuple[Callable[..., Any], Signature] | None:
    if preview is None:
        return None
    if not callable(preview):
        raise ConfigError(f"{owner}: `preview` must be a function that returns text.")
    signature = Signature(f"{owner}: its preview", preview, ToolContext)
    for name, parameter in signature.visible.items():
        if name not in of.visible and parameter.default is parameter.empty:
            raise ConfigError(
                f"{owner}: its preview takes {name!r}, which the tool does not."
                + (did_you_mean(name, of.visible) or " Use the tool's own parameter names.")
            )
    return preview, signature


_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Choices = Annotated[
    list[Annotated[_Text, StringConstraints(max_length=MAX_CHOICE_CHARS)]],
    Field(max_length=MAX_CHOICES),
    AfterValidator(lambda choices: list(dict.fromkeys(choices)) or None),
]


@tool(read_only=True)
def ask_human(question: _Text, choices: _Choices | None = None) -> str:
    """Ask a person a question, and wait for the answer. Give `choices` to limit the answers."""
    raise RuntimeError("ask_human is for an agent's `tools`. Inside a tool, return Ask(question).")
