"""One stretch of a framework's loop, from a saved state to the stop at which it is left."""

import asyncio
import functools
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

from sayso.agents.adopted.contract import Answer, Ended, FrameworkTool, Run
from sayso.agents.adopted.deps import Deps
from sayso.agents.adopted.mentions import users_frame
from sayso.agents.adopted.messages import Message
from sayso.agents.models.failures import ModelFailure, failure_of
from sayso.agents.models.prices import ModelName
from sayso.agents.models.words import Relay, Words
from sayso.agents.tools.base import ToolContext
from sayso.agents.user_code import invoke, is_being_cancelled
from sayso.core.base import JsonObject
from sayso.core.runs.run import Usage
from sayso.core.wording.text import describe

current: ContextVar["Session | None"] = ContextVar("session", default=None)
"""The session that the running code belongs to. Without one, the frameworks' hooks do nothing."""
executing: ContextVar[str | None] = ContextVar("executing", default=None)
"""The name of the claimed tool that the running code belongs to."""


@dataclass(frozen=True)
class Call:
    """A call that the framework has stopped at."""

    key: str
    """Names the call within the run, the same way each time that the framework comes to it."""
    tool: FrameworkTool
    arguments: JsonObject | str
    run: Run


@dataclass(frozen=True)
class Stop:
    """What the framework did since its last stop. With no calls, it has given its `output`."""

    calls: Sequence[Call]
    output: Any
    said: Sequence[str]
    usage: Usage
    saved: JsonObject
    """All that a later session starts from. The ledger holds it, so never rename a key."""


@dataclass(frozen=True)
class Adoption:
    """An adopted agent's loop, and the options of `adopt` that its sessions and tools need."""

    name: str
    kind: str
    """The name of the framework's module. Saved states hold it."""
    run: Callable[["Session"], Awaitable[Ended]]
    deps: Callable[[ToolContext], Any] | None
    read_only: frozenset[str]
    idempotent: frozenset[str]
    secret: frozenset[str]
    timeout: float
    max_steps: int
    stand_in: Any = None
    """A test's model, which replaces every model of the agent."""


class Session:
    """The gate's side of a framework's loop, which runs on the event loop of users' code.

    saved: the last stop's `saved`, or None for a new conversation.
    changes: how the calls that have run since then changed the agent's `deps`.
    may_ask_model: False for a session that only goes back to the calls of its last stop.
    """

    def __init__(
        self,
        agent: Adoption,
        ctx: ToolContext,
        saved: JsonObject | None,
        changes: Sequence[JsonObject] = (),
        *,
        may_ask_model: bool = True,
    ) -> None:
        self.agent, self.ctx, self.saved, self.changes = agent, ctx, saved, changes
        self.state: Any = saved and json.loads(json.dumps(saved["state"]))
        """The framework's own state, as it last gave it. This is a copy, for it to change."""
        self.is_stopped = bool(saved and saved["calls"])
        """Whether `state` is at calls, and not at the end of an earlier run."""
        self.messages: list[Message] = list(saved["messages"]) if saved else []
        """What people have said and attached, that the framework has not taken yet."""
        self.calls: dict[str, Call] = {}
        self.usage, self._said = Usage(), list[str]()
        kept = saved["answers"] if saved else {}
        self._answers = {key: Answer(**answer) for key, answer in kept.items()}
        self._unread: set[str] = set()
        self.may_ask_model, self._requests = may_ask_model, 0
        self._stopped, self._resumed = Future[Stop](), Future[None]()
        self._task: asyncio.Task[Any] | None = None
        self.is_taken = False
        """Whether someone has closed the session, or has undertaken to."""
        self.deps: Deps
        self.relay: Relay | None = None
        """Where the top-level agent's words go until the next stop."""
        self.asked: dict[object, ModelName] = {}
        """The models of the requests under way, for a framework whose replies do not name them."""

    async def advance(
        self,
        answers: Mapping[str, Answer],
        messages: Sequence[Message] = (),
        words: Words | None = None,
    ) -> Stop:
        """Run the framework to its next stop. Raises `ModelFailure`."""
        self.relay = None if words is None else Relay(words)
        self._answers |= answers
        self._unread = {key for key, answer in answers.items() if answer.succeeded}
        self.messages, self.calls, self._said = [*self.messages, *messages], {}, []
        self.usage, self._requests, self._stopped = Usage(), 0, Future()
        if self._task is None:
            self._task = asyncio.create_task(invoke(f"the agent {self.agent.name}", self._run))
        else:
            resumed, self._resumed = self._resumed, Future()
            resumed.set_result(None)
        return await asyncio.wrap_future(self._stopped)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        self.is_taken = True
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    # The methods below are for the framework. It may call the sync ones from any thread.

    def answer(
        self, key: str, tool: FrameworkTool, arguments: JsonObject | str, run: Run
    ) -> Answer | None:
        """Return how a call ended. None means that it has not, so the framework must stop."""
        if (answer := self.answered(key)) is None:
            self.calls.setdefault(key, Call(key, tool, arguments, run))
        return answer

    def answered(self, key: str) -> Answer | None:
        self._unread.discard(key)
        return self._answers.get(key)

    def forget(self, is_past: Callable[[str], bool]) -> None:
        """Drop the answers, by key, of calls that the framework will not come to again."""
        self._answers = {key: each for key, each in self._answers.items() if not is_past(key)}

    def take_messages(self) -> list[Message]:
        taken, self.messages = self.messages, []
        return taken

    def asking_model(self) -> None:
        """Call this before each request to a model."""
        self._requests += 1
        if not self.may_ask_model or self.is_taken:  # A thread may outlast its session.
            self.refuse("The agent no longer comes to this call from its saved state.")
        if self._requests > self.agent.max_steps:
            limit = f"max_steps ({self.agent.max_steps})"
            self.refuse(f"The agent reached {limit} without a final answer or a valid call.")

    def note_reply(self, text: str | None, usage: Usage) -> None:
        self._said += [text] if text and text.strip() else []
        self.usage = self.usage + usage

    def refuse(self, why: str) -> NoReturn:
        """Fail the run, even if the framework or the user's code catches the exception."""
        self._fail(failure := ModelFailure(why))
        raise failure

    async def stop(self, state: Any) -> None:
        """Report the calls that have no answer, with the state to come back to them from.

        This returns if they are all simple reads, once they have answers. Otherwise the framework
        is cancelled here, and a later session restores it.
        """
        resumed = self._resumed
        self._report(state, None)
        await asyncio.wrap_future(resumed)

    async def _run(self) -> None:
        current.set(self)
        try:
            self.deps = await self._made_deps()
            output, self.state = await self.agent.run(self)
            while self.messages:  # It ended before its model could be given them.
                self.is_stopped = False
                output, self.state = await self.agent.run(self)
            self.calls = {}
            self._report(self.state, output)
        except ModelFailure as failure:
            self._fail(failure)
        except BaseException as error:
            if is_being_cancelled():
                raise
            self._fail(_failure(error))

    async def _made_deps(self) -> Deps:
        make, owner = self.agent.deps, f"the `deps` of {self.agent.name}"
        if make is None:
            return Deps(self.ctx.deps, self.ctx.deps)
        try:
            deps = Deps(await invoke(owner, make, self.ctx), await invoke(owner, make, self.ctx))
            for change in (self.saved["deps"], *self.changes) if self.saved else ():
                deps.restore(change)
        except Exception as error:
            is_bug = isinstance(error, LookupError | TypeError | AttributeError | NameError)
            failure = f"The agent's `deps` failed: {describe(error)}"
            raise ModelFailure(failure, retryable=not is_bug) from None
        return deps

    def _report(self, state: Any, output: Any) -> None:
        if self._unread:
            # The model would be told that there is no such tool, though the tool has run.
            raise ModelFailure(
                "A call has run, but the agent no longer comes to it, so its model cannot be given "
                "the result. The agent needs the tools and nodes that it had at the call, and a "
                "node must make the same call each time that it starts.",
                retryable=True,
            )
        calls = list(self.calls.values())
        saved = {
            "framework": self.agent.kind,
            "state": state,
            "calls": [call.key for call in calls],
            "answers": {key: vars(answer) for key, answer in self._answers.items()},
            "messages": list(self.messages),
            "deps": self.deps.whole_change(),
        }
        with suppress(InvalidStateError):
            stop = Stop(calls, output, self._said, self.usage, saved)
            self._stopped.set_result(stop)

    def _fail(self, failure: ModelFailure) -> None:
        failure.usage = self.usage if self.usage.requests else None
        with suppress(InvalidStateError):
            self._stopped.set_exception(failure)


def _failure(error: BaseException) -> ModelFailure:
    """Word an error that ended the framework's loop, and say where in the user's code it began."""
    failure = failure_of(error if isinstance(error, Exception) else Exception(repr(error)), None)
    if not hasattr(error, "status_code") and (frame := users_frame(error)):
        failure.args = (f"{failure} (at {Path(frame.filename).name}, line {frame.lineno})",)
    return failure


def hook(kind: object, name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Put a function in front of a framework's method, for code that belongs to a session.

    The function gets the session and the original method, and then the method's own arguments.
    Patching the class reaches the tools of sub-agents and of hand-written nodes, which no argument
    of the outer agent does. The user's objects are not changed, and behave as ever outside a run.
    """
    original = getattr(kind, name)

    def install(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            if (session := current.get()) is None:
                return original(*args, **kwargs)
            return function(session, original, *args, **kwargs)

        @functools.wraps(original)
        async def async_method(*args: Any, **kwargs: Any) -> Any:
            return await method(*args, **kwargs)

        setattr(kind, name, async_method if asyncio.iscoroutinefunction(original) else method)
        return function

    return install
