"""The `tool` decorator, the `ask_human` tool, and what a tool may return: `ToolResult`, `Ask`."""

import copy
import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import Annotated, Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, overload

from pydantic import AfterValidator, Field, StringConstraints

from sayso.agents.tools.base import DEFAULT_TIMEOUT, TOOL_NAME, BaseTool, timeout_of
from sayso.agents.tools.base import ToolContext as ToolContext
from sayso.agents.tools.parameters import Arguments, Signature
from sayso.agents.user_code import invoke
from sayso.core.arguments import forms
from sayso.core.arguments.rebuilding import Reading
from sayso.core.base import JsonObject
from sayso.core.errors import ConfigError, Invalid, TooLarge
from sayso.core.limits import MAX_CHOICE_CHARS, MAX_CHOICES
from sayso.core.wording.text import did_you_mean

P = ParamSpec("P")
R = TypeVar("R")
Companion = tuple[Callable[..., Any], Signature]
"""A tool's `preview` or `facts` function, with its signature."""


@dataclass(frozen=True)
class ToolResult:
    """Return this from a tool to give the ledger, the model and people different results.

    output: any value. The ledger stores it as JSON.
    observation: the text that the model reads. By default it is `output`, with any files in it.
    display: the text that people see, masked. By default it is `output`.
    """

    output: Any
    observation: str | None = None
    display: str | None = None


class UnfitQuestion(ValueError):
    """The arguments of an `Ask` are invalid."""


@dataclass(frozen=True)
class Ask:
    """Return this from a tool to ask a person a question. The run waits for the answer.

    The tool then runs again from the top, with the answer appended to `ctx.answers`, so ask before
    doing anything that has an effect.

    question: the text that people read.
    choices: the answers to pick from. With no choices and no form, the answer is free text.
    form: a Pydantic model, dataclass or `TypedDict`, defined at the top level of a module. The
        answer is an instance of it. The form may also be a JSON Schema, and the answer is then a
        dict.
    to: the people or groups who may answer, in place of the config's `questions.approvers`.
    multiple: let the person pick several of the `choices`. The answer is then a list.

    Raises `ValueError` if an argument is invalid.
    """

    question: str
    choices: Sequence[str] | None = None
    _: KW_ONLY
    form: forms.Form | None = None
    to: Sequence[str] | None = None
    multiple: bool = False
    schema: JsonObject | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        to = [self.to] if isinstance(self.to, str) else self.to
        try:
            asked = {"question": self.question, "choices": self.choices, "multiple": self.multiple}
            checked = ask_human.validate(asked)
            forms.check_kind(checked["choices"], checked["multiple"], self.form)
            if to is not None and not (to and all(isinstance(name, str) for name in to)):
                raise ValueError("`to` must name at least one person or group, or be left out")
            checked["schema"] = None if self.form is None else forms.schema_of(self.form)
        except (Invalid, TooLarge, TypeError, ValueError) as error:
            raise UnfitQuestion(f"Ask: {error}") from None
        for name, value in (checked | {"to": to and tuple(to)}).items():
            object.__setattr__(self, name, value)


class ToolOptions(TypedDict, total=False):
    """The options of `tool`, whose docstring explains each."""

    read_only: bool
    requires_approval: bool | None
    idempotent: bool
    timeout: float | str | timedelta
    preview: Callable[..., Any] | None
    facts: Callable[..., Any] | None
    secret: Collection[str]
    public: Collection[str]
    aliases: Collection[str]


class Tool(BaseTool, Generic[P, R]):
    """A function that an agent may call. Calling it from your own code skips the policy."""

    def __init__(self, function: Callable[P, R], **options: Unpack[ToolOptions]) -> None:
        self.name = _name_of(function)
        owner = f"Tool {self.name!r}"
        _check_options(owner, options)
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.aliases = _aliases(owner, self.name, options.get("aliases", ()))
        self.owner = f"the tool {self.name}"
        self.can_be_stopped = inspect.iscoroutinefunction(function)  # A thread cannot be.
        self.read_only = options.get("read_only", False)
        self.requires_approval = options.get("requires_approval")
        self.idempotent = options.get("idempotent", False)
        self.timeout = timeout_of(owner, options.get("timeout", DEFAULT_TIMEOUT))
        self._signature = Signature(owner, function, ToolContext)
        if next(iter(self._signature.visible), None) == "self":
            raise ConfigError(f"{owner} is an unbound method. Use tool(instance.{self.name}).")
        lists = (options.get("secret", ()), options.get("public", ()))
        secret, public = ([names] if isinstance(names, str) else names for names in lists)
        self.arguments = Arguments(owner, self._signature.visible, secret, public)
        self.description, self.schema = inspect.getdoc(function) or "", self.arguments.schema
        self.secret, self.public = self.arguments.secret, self.arguments.public
        self.has_plain_parameters = self.arguments.is_plain
        self._preview = _companion(owner, "preview", options.get("preview"), self._signature)
        self._facts = _companion(owner, "facts", options.get("facts"), self._signature)
        self.has_preview, self.has_facts = self._preview is not None, self._facts is not None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def read(self, raw: JsonObject) -> Reading:
        return self.arguments.read(raw)

    def values(self, arguments: JsonObject, raw: JsonObject) -> dict[str, Any] | None:
        return self.arguments.values(arguments, raw)

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        args, kwargs = self._signature.arrange(values, ctx)
        return await invoke(self.owner, self.function, *args, **kwargs)

    async def preview(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        preview_value = await self._ask(self._preview, values, ctx) if self._preview else None
        return "" if preview_value is None else preview_value

    async def facts(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        return await self._ask(self._facts, values, ctx) if self._facts else {}

    async def _ask(self, companion: Companion, values: dict[str, Any], ctx: ToolContext) -> Any:
        function, signature = companion
        # A copy, so that a function which changes its arguments cannot change what runs.
        args, kwargs = signature.arrange(copy.deepcopy(values), ctx)
        return await invoke(self.owner, function, *args, **kwargs)


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a sync or async function a tool, as `@tool` or `@tool(read_only=True)`.

    The model reads the function's name, docstring and parameter types, and Pydantic validates the
    arguments. A parameter of type `ToolContext` is filled in by Sayso. The function may return any
    value, a `ToolResult` or an `Ask`.

    read_only: the tool changes nothing. It is allowed when no rule matches, and is retried after an
        error or a crash.
    requires_approval: when no rule matches, True asks a person and False allows the call.
    idempotent: running the tool twice is harmless, so it is retried after an error or a crash.
    timeout: how long the tool may run, in seconds or as "90s". Ten minutes by default. Python
        cannot stop a thread, so a sync tool that times out may still finish later.
    preview: a function of any of the tool's parameters, which returns text for reviewers.
    facts: a function of any of the tool's parameters, which returns a dict for rules and reviewers.
    secret: names of arguments, or of fields inside them, to mask. The tool gets the real values. A
        `SecretStr` or `Secret[...]` is masked without being listed.
    public: names of arguments or fields to leave unmasked, although they look like credentials.
    aliases: the names that the tool had before you renamed it. Calls that wait under an old name
        still run, and rules and grants that name it still apply. The model is offered only the
        present name.

    `preview` and `facts` may be sync or async, and may take a `ToolContext`. A date among the facts
    becomes text. A call with no lookup, such as an MCP tool's, has the facts `{}`.

    Raises `ConfigError` if an option is invalid, or if a model could not call the function.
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
    if not TOOL_NAME.fullmatch(name):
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


def _aliases(owner: str, name: str, given: Any) -> tuple[str, ...]:
    aliases = [given] if isinstance(given, str) else given
    if not isinstance(aliases, list | tuple | set | frozenset):
        raise ConfigError(f'{owner}: `aliases` lists its old names, as in aliases=["old_name"].')
    for alias in aliases:
        if not (isinstance(alias, str) and TOOL_NAME.fullmatch(alias)):
            raise ConfigError(f"{owner} lists {alias!r} in `aliases`, which no tool can be named.")
        if alias == name:
            raise ConfigError(f"{owner} lists its own name in `aliases`. List only its old names.")
    return tuple(sorted(set(aliases)))


def _companion(
    owner: str, option: str, function: Callable[..., Any] | None, of: Signature
) -> Companion | None:
    if function is None:
        return None
    noun, gives = ("preview", "text") if option == "preview" else ("lookup of facts", "a dict")
    if not callable(function):
        raise ConfigError(f"{owner}: `{option}` must be a function that returns {gives}.")
    signature = Signature(f"{owner}: its {noun}", function, ToolContext)
    for name, parameter in signature.visible.items():
        if name not in of.visible and parameter.default is parameter.empty:
            raise ConfigError(
                f"{owner}: its {noun} takes {name!r}, which the tool does not."
                + (did_you_mean(name, of.visible) or " Use the tool's own parameter names.")
            )
    return function, signature


_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Choices = Annotated[
    list[Annotated[_Text, StringConstraints(max_length=MAX_CHOICE_CHARS)]],
    Field(max_length=MAX_CHOICES),
    AfterValidator(lambda choices: list(dict.fromkeys(choices)) or None),
]


@tool(read_only=True)
def ask_human(question: _Text, choices: _Choices | None = None, multiple: bool = False) -> str:
    """Ask a person a question, and wait for the answer. Give `choices` to limit the answers.

    With `multiple`, the person may pick several of the choices, and the answer is a JSON list.
    """
    raise RuntimeError("ask_human is for an agent's `tools`. Inside a tool, return Ask(question).")
