"""The `@client.gate` decorator, which makes a function wait for approval before it runs."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from sayso.client.background import wait_for
from sayso.client.binding import Binding, Parameters
from sayso.client.external import ExternalCalls
from sayso.client.transport import log, retry_unavailable
from sayso.core.base import JsonObject
from sayso.core.calls.external import Circumstances, Refused, Report
from sayso.core.calls.reporting import of_result, rebuilt, report_of
from sayso.core.errors import ConfigError, SaysoError
from sayso.core.wording.text import describe

F = TypeVar("F", bound=Callable[..., Any])

_REPORT_SECONDS = 10


class GateOptions(TypedDict, total=False):
    """The options of `gate`, whose docstring explains each."""

    tool: str
    agent: str
    id: Callable[..., str]
    on_behalf_of: str | Callable[..., str | None]
    timeout: float | str
    read_only: bool
    secret: Sequence[str]
    public: Sequence[str]
    ignore: Sequence[str]
    on_refused: Literal["raise", "return"]
    task: str | Callable[..., str | None]
    last_words: str | Callable[..., str | None]
    preview: str | Callable[..., str | None]
    context: JsonObject | Callable[..., JsonObject | None]
    facts: JsonObject | Callable[..., JsonObject | None]
    session: str | Callable[..., str | None]


class Gating:
    """Gives both clients their `gate` method."""

    _client: ExternalCalls

    @overload
    def gate(self, function: F, /, **options: Unpack[GateOptions]) -> F: ...
    @overload
    def gate(self, /, **options: Unpack[GateOptions]) -> Callable[[F], F]: ...
    def gate(self, function: Any = None, /, **options: Unpack[GateOptions]) -> Any:
        """Decorate a sync or async function so that each call waits for policy or a person.

        An allowed call runs once, with any edits, and its outcome is reported to Sayso. Put your
        framework's tool decorator above this one.

        tool, agent: the names that rules see. By default, the function's and the client's.
        id: a function of the call's arguments that returns the request's id, so that a program
            which restarts resumes the same request. If that call has been made, the function is not
            run again, and its recorded result is returned, as its return annotation's type.
        timeout: how long the request waits for people, if the config does not say.
        read_only, secret, public: as for `sayso.tool`.
        ignore: parameters that policy and reviewers do not see, such as a connection. The function
            still gets them. A first parameter named `self` or `cls` is always ignored.
        on_refused: "raise" raises `Refused`, and is the default. "return" returns the refusal as
            text, for a model to read.
        on_behalf_of, task, last_words, preview, context, facts, session: as for `request_approval`.
            Each may also be a function of the call's arguments.

        If an edit fits the annotations' JSON Schema but fails Python's own validation, the call
        raises `Invalid` and the function does not run.
        """
        if function is None:
            return functools.partial(self.gate, **options)
        gated = _Gated(self._client, function, options)

        @functools.wraps(function)
        async def awaited(*args: Any, **kwargs: Any) -> Any:
            try:
                id, binding, arguments = await gated.permit(args, kwargs)
            except Refused as refusal:
                return gated.refused(refusal)
            try:
                bound = binding.approved(arguments)
            except Exception as error:
                await gated.report(id, _not_made(error))
                raise

            async def call() -> Any:
                return await function(*bound.args, **bound.kwargs)

            return await gated.finish(id, call())

        @functools.wraps(function)
        def blocking(*args: Any, **kwargs: Any) -> Any:
            try:
                id, binding, arguments = wait_for(gated.permit(args, kwargs))
            except Refused as refusal:
                return gated.refused(refusal)
            try:
                bound = binding.approved(arguments)
            except Exception as error:
                wait_for(gated.report(id, _not_made(error)))
                raise
            try:
                result = function(*bound.args, **bound.kwargs)
            except Exception as error:
                wait_for(gated.report(id, report_of(error=describe(error))))
                raise
            if inspect.iscoroutine(result):  # A sync decorator around an async function.
                return gated.finish(id, result)
            wait_for(gated.report(id, gated.returned(result)))
            return result

        return awaited if inspect.iscoroutinefunction(function) else blocking


class _Gated:
    """A gated function's options, and the steps that its sync and async wrappers share."""

    def __init__(self, client: ExternalCalls, function: Any, options: GateOptions) -> None:
        name = options.get("tool") or getattr(function, "__name__", None)
        if not (name and callable(function)):
            raise ConfigError(
                f"Cannot gate a {type(function).__name__}. Put `@client.gate` directly on the "
                "function, under any other decorator, or name it with `tool=`."
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError(f"Cannot gate {name}: a generator has no one outcome to record.")
        # Refuse unknown options: a misspelt `secret` would leave the secret unmasked.
        for unknown in sorted(options.keys() - GateOptions.__annotations__):
            known = ", ".join(GateOptions.__annotations__)
            raise ConfigError(f"The gate on {name} has no option {unknown!r}. It has: {known}.")
        if "id" in options and not callable(options["id"]):
            raise ConfigError(f"The gate on {name}: `id` must be a function of the arguments.")
        if options.get("on_refused", "raise") not in ("raise", "return"):
            raise ConfigError(f"The gate on {name}: `on_refused` must be 'raise' or 'return'.")
        lists = (options.get("ignore", ()), options.get("secret", ()), options.get("public", ()))
        ignore, secret, public = ([names] if isinstance(names, str) else names for names in lists)
        self._parameters = Parameters(function, name, ignore, secret, public)
        self._client, self._options = client, options
        # Around an async function, a sync decorator may return either a coroutine or its value.
        is_async = inspect.iscoroutinefunction
        self._may_be_awaited = is_async(inspect.unwrap(function)) and not is_async(function)

    def permit(
        self, args: tuple[Any, ...], kwargs: JsonObject
    ) -> Coroutine[Any, Any, tuple[str, Binding, JsonObject]]:
        """Convert the arguments to JSON at once, and return a coroutine that waits for approval.

        This is not `async`, so that the arguments and options are read on the caller's own thread.
        """
        options, parameters = self._options, self._parameters
        binding = Binding(parameters, args, kwargs)
        id = options["id"](*args, **kwargs) if "id" in options else None
        given: JsonObject = {
            name: value(*args, **kwargs) if callable(value) else value
            for name, value in options.items()
            if name == "on_behalf_of" or name in Circumstances.__annotations__
        }

        async def wait() -> tuple[str, Binding, JsonObject]:
            told = {k: await v if inspect.isawaitable(v) else v for k, v in given.items()}
            approved = await self._client.request_approval(
                parameters.name,
                binding.arguments,
                agent=options.get("agent"),
                id=id,
                timeout=options.get("timeout"),
                read_only=options.get("read_only", False),
                parameters=parameters.schema,
                secret=sorted(binding.secret),
                public=sorted(parameters.public - binding.secret),
                omitted=binding.omitted,
                **told,
            )
            return approved.request_id, binding, approved.arguments

        return wait()

    def returned(self, result: Any) -> Report:
        return of_result(result, self._parameters.returns)

    def refused(self, refusal: Refused) -> Any:
        """Return a repeated call's recorded result. Raise any other refusal, or return its text."""
        if refusal.has_result and not self._may_be_awaited:
            with suppress(Exception):  # The function's return type has changed since the call.
                return rebuilt(refusal.result, self._parameters.returns)
        if self._options.get("on_refused") != "return":
            raise refusal
        return str(refusal)

    async def finish(self, id: str, call: Awaitable[Any]) -> Any:
        try:
            result = await call
        except Exception as error:
            await self.report(id, report_of(error=describe(error)))
            raise
        await self.report(id, self.returned(result))
        return result

    async def report(self, id: str, outcome: Report) -> None:
        """Report the call's outcome to Sayso.

        A failure to report is only logged. If it were raised, the caller might repeat a call that
        has already run.
        """
        try:
            await retry_unavailable(lambda: self._client._send_report(id, outcome), _REPORT_SECONDS)
        except SaysoError as error:
            log.warning("The outcome of request %s was not recorded. %s", id, error)


def _not_made(error: Exception) -> Report:
    return report_of(error=describe(error), skipped=True)
