"""An agent: a model, its instructions and its tools."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from sayso.agents.tools import AnyTool, Tool, ask_human
from sayso.core.addresses import check_url
from sayso.core.errors import ConfigError
from sayso.core.runs import AgentInfo

if TYPE_CHECKING:
    from pydantic_ai.models import Model, ModelRequestParameters

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")


class Agent:
    """`model` is a Pydantic AI model name, such as "openai:gpt-5.6", or a model object.

    With `base_url`, it names a model on any OpenAI-compatible Chat Completions server.
    `max_steps` bounds the model's turns in one run.
    """

    def __init__(
        self,
        name: str,
        model: "str | Model",
        instructions: str | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        max_steps: int = 25,
        base_url: str | None = None,
        api_key: str | None = None,
    ) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ConfigError(
                f"Agent {name!r} needs another name: up to 128 ASCII letters, digits, dots, "
                "underscores and hyphens, starting with a letter or digit."
            )
        owner = f"Agent {name!r}"
        _check_model(owner, model, base_url, api_key)
        if not isinstance(instructions, str | None):
            raise ConfigError(f"{owner}: `instructions` must be one string.")
        if type(max_steps) is not int or max_steps < 1:
            raise ConfigError(f"{owner}: `max_steps` must be 1 or more, not {max_steps!r}.")
        self.name = name
        self.model = model
        self.instructions = instructions
        self.tools = _by_name(owner, tools)
        self.max_steps = max_steps
        self.base_url = base_url
        self._api_key = api_key
        self._prepared: tuple[Model, ModelRequestParameters] | None = None

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"

    def info(self) -> AgentInfo:
        model = self.model if isinstance(self.model, str) else self.model.model_name
        tools = tuple(tool.info() for tool in self.tools.values())
        return AgentInfo(name=self.name, model=model, tools=tools)


def _check_model(owner: str, model: Any, base_url: str | None, api_key: str | None) -> None:
    if not isinstance(model, str):
        if not (hasattr(model, "request") and hasattr(model, "model_name")):
            raise ConfigError(
                f'{owner}: `model` must be a name such as "openai:gpt-5.6" or a Pydantic AI '
                f"model, not a {type(model).__name__}."
            )
        if base_url is not None or api_key is not None:
            raise ConfigError(
                f"{owner}: `base_url` and `api_key` go with a model's name. "
                "Set them on the model object's provider instead."
            )
    elif not model.strip():
        raise ConfigError(f'{owner}: `model` is empty. Name one, such as "openai:gpt-5.6".')
    if base_url is not None:
        try:
            check_url(str(base_url))
        except ValueError as error:
            raise ConfigError(f"{owner}: `base_url` {error}.") from None


def _by_name(owner: str, functions: Iterable[Callable[..., Any]]) -> dict[str, AnyTool]:
    if isinstance(functions, str) or not isinstance(functions, Iterable):
        raise ConfigError(f"{owner}: `tools` must be a list of functions.")
    tools: dict[str, AnyTool] = {}
    for function in functions:
        try:
            tool = function if isinstance(function, Tool) else Tool(function)
        except ConfigError as error:
            raise ConfigError(f"{owner}: {error}") from error
        if tool.name == ask_human.name and tool is not ask_human:
            raise ConfigError(
                f"{owner} has a tool of its own named 'ask_human', which is built in. "
                "Rename it, or use `from sayso import ask_human`."
            )
        if tool.name in tools:
            raise ConfigError(f"{owner} has two tools named {tool.name!r}. Rename or remove one.")
        tools[tool.name] = tool
    return tools
