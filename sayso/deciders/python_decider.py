"""The `python` decider, which calls a function of the user's."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo, field_validator

from sayso.agents.loading import load_module
from sayso.agents.user_code import ends_within, invoke
from sayso.core.arguments.annotations import takes
from sayso.core.errors import ConfigError
from sayso.core.requests.state import Request
from sayso.core.wording.text import did_you_mean
from sayso.deciders.base import Decider, Ruling, TimeLimit


class Python(Decider):
    """Calls your own function with the request. It returns `Approve`, `Reject` or `Pass`."""

    function: str
    """A sync or async function, as `module:name`. The module is installed, beside the config file,
    or in the working folder.
    """
    timeout: TimeLimit = 180
    """How long the function may take, at most 10 minutes. The default is longer than a judge's,
    because the function may call a judge.
    """

    @field_validator("function")
    @classmethod
    def _importable(cls, function: str, info: ValidationInfo) -> str:
        """Import the function, unless the validation context has `import_code: False`.

        The context's `folder`, which is that of the config file, is searched too.
        """
        module, _, name = function.rpartition(":")
        if not module or not name.isidentifier():
            raise ValueError(f"write {function!r} as module:name, such as checks:small_refund")
        context = info.context or {}
        if context.get("import_code", True):
            _find(function, context.get("folder"))
        return function

    async def decide(self, request: Request) -> Ruling:
        ruling: Ruling = await invoke(self._owner, _find(self.function), request)
        return ruling

    async def _ends_in_time(self, task: asyncio.Task[Ruling]) -> bool:
        return await ends_within(self.timeout, task, self._owner)

    @property
    def _owner(self) -> str:
        return f"the decider {self.function}"


def _find(reference: str, folder: Path | None = None) -> Callable[..., Any]:
    place, _, name = reference.rpartition(":")
    try:
        module = load_module(place, folder)
    except ConfigError as error:
        raise ValueError(str(error)) from None
    function: Callable[..., Any] | None = getattr(module, name, None)
    if function is None:
        known = (key for key, value in vars(module).items() if callable(value))
        raise ValueError(f"the module {place} has no function {name!r}.{did_you_mean(name, known)}")
    if not takes(function, 1):
        raise ValueError(f"{reference} must be a function of one argument, the request")
    return function
