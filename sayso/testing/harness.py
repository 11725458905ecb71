"""`Harness`, which runs users' agents in their tests."""

import asyncio
import uuid
from collections.abc import Collection, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from pydantic_ai.models import Model

from sayso.agents.agent import Agent
from sayso.client.background import wait_for
from sayso.client.files import read
from sayso.core.arguments import forms
from sayso.core.base import JsonObject, validated
from sayso.core.calls.budgets import Budget
from sayso.core.errors import ConfigError, Invalid, SaysoError
from sayso.core.ids import derive
from sayso.core.people.end_users import acting_for
from sayso.core.people.members import Account, folded
from sayso.core.people.principals import NewAway, Principal
from sayso.core.people.roster import Roster
from sayso.core.requests.decisions import BODIES, Action, Body
from sayso.core.requests.permissions import eligible_rules, open_rules
from sayso.core.requests.readers import awaits_end_user
from sayso.core.requests.reveals import Revelation
from sayso.core.requests.state import Request
from sayso.core.runs.run import Event, NewRun, Run
from sayso.core.runs.transcript import ConversationMessage, Message, NewMessage
from sayso.core.wording.durations import parse_duration
from sayso.core.wording.text import did_you_mean, visible
from sayso.deciders.base import Ruling
from sayso.replay import Found
from sayso.services import away, conversation_messages, runs
from sayso.services.budgets import list_budgets
from sayso.services.decisions import decide
from sayso.services.files import upload
from sayso.services.reveals import reveal
from sayso.services.runs import start_run
from sayso.services.sign_in import proof_of_account
from sayso.testing.environment import open_environment
from sayso.testing.histories import check
from sayso.testing.isolation import isolated, with_stand_ins

T = TypeVar("T")
Files = Sequence[str | Path | tuple[str, bytes]]

__tracebackhide__ = True  # Pytest then shows a failure at the line of the user's test.

_STARTER = Principal(name="test", role="service", end_users=True)


class Harness:
    """Runs agents on the real workflows, with a temporary ledger and a clock that you move.

    Use it in a `with` block, or through the pytest fixture `sayso_harness`. Tools, MCP servers and
    Python deciders really run.

    agent: an `Agent`, which may be adopted, or a list of them.
    model: replaces the first agent's model, or every model inside an adopted agent. A dict
        replaces several by agent name, including sub-agents' models.
    deps: given to tools as `ctx.deps`. No agent's `lifespan` is then entered.
    config: a path, or the contents of sayso.yaml as a dict. By default SAYSO_CONFIG, or else the
        sayso.yaml in the working folder.
    deciders: a fixed `Approve()`, `Reject()` or `Pass()` for any decider, by name.
    live: the names of channels and deciders that may reach their real services. Other channels send
        nothing, and other judges and webhook deciders pass.
    patience: how many seconds one method may take before it raises `AssertionError`.

    Every method blocks. A method that changes anything returns once each run has ended or is
    waiting for a person, so a test never polls. A `run` argument is a run's id, and defaults to the
    run that was started last.
    """

    def __init__(
        self,
        agent: Agent | Sequence[Agent],
        *,
        model: Model | str | Mapping[str, Model | str] | None = None,
        deps: Any = None,
        config: str | Path | JsonObject | None = None,
        deciders: Mapping[str, Ruling] | None = None,
        live: Collection[str] = (),
        patience: float = 30,
    ) -> None:
        agents = list(agent) if isinstance(agent, list | tuple) else [agent]
        for each in agents or [None]:
            if not isinstance(each, Agent):
                raise ConfigError(f"A harness takes a sayso.Agent, not a {type(each).__name__}.")
        first = cast(Agent, agents[0]).name
        models = model if isinstance(model, Mapping) else {} if model is None else {first: model}
        served = with_stand_ins(cast(list[Agent], agents), models, deps)
        self._first, self._patience = first, patience
        live = [live] if isinstance(live, str) else live
        self._isolated = partial(isolated, rulings=deciders or {}, live=live)
        self._runs: list[str] = []
        self._exits = AsyncExitStack()
        self._env = wait_for(
            self._exits.enter_async_context(open_environment(served, self._isolated(config)))
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        wait_for(self._exits.aclose())

    def start(
        self,
        input: str,
        *,
        by: str | None = None,
        agent: str | None = None,
        context: JsonObject | None = None,
        continues: str | None = None,
        files: Files = (),
        end_user: str | None = None,
    ) -> str:
        """Start a run, and return its id once it has ended or is waiting for a person.

        by: the starter, a person or service in the config. By default a service named "test".
        agent: the agent's name. By default the first agent.
        context: the run's context. If `by` is a person, a service starts the run on their behalf.
        continues: the id of an ended run to follow up.
        files: files to attach. Each is a path, or a pair of a name and the content as bytes.
        end_user: the id of the customer whose run this is.
        """
        starter, for_whom = _STARTER if by is None else self._principal(by), None
        if context and starter.role == "person":
            starter, for_whom = _STARTER, by
        elif continues and by is None:
            starter = self._owner(continues)
        fields: JsonObject = {
            "agent": agent or (None if continues else self._first),
            "input": input,
        }
        more = {"on_behalf_of": for_whom, "context": context, "continues": continues}
        fields |= {"end_user": end_user, "files": self._uploaded(files, starter)}
        new = validated(NewRun, {"id": f"run-{uuid.uuid4().hex[:8]}", **fields, **more})

        async def start() -> str:
            run, _ = await start_run(self._env.runtime, starter, new)
            self._runs.append(run.id)
            return run.id

        return self._act(start())

    def tell(
        self, text: str, run: str | None = None, *, by: str | None = None, files: Files = ()
    ) -> None:
        """Send a message to a run. `by` defaults to whoever started the run."""
        id = self._id(run)
        sender = self._principal(by) if by else self._owner(id)
        new = validated(NewMessage, {"text": text, "files": self._uploaded(files, sender)})
        self._act(runs.tell(self._env.runtime, sender, id, new))

    def send_message(
        self,
        text: str,
        *,
        end_user: str | None = None,
        files: Files = (),
        conversation: str | None = None,
        by: str | None = None,
        agent: str | None = None,
        context: JsonObject | None = None,
    ) -> str:
        """Send a message to a conversation, and return what the agent says to it, if anything.

        The message starts the next run or steers the open one, which becomes the default `run`.
        `conversation` is an id of your own, and by default each `end_user` has one conversation.
        The other arguments are as for `start`, except that only a service or an admin may give a
        `context`.
        """
        runtime, sender = self._env.runtime, _STARTER if by is None else self._principal(by)
        id = conversation or derive("chat", end_user)
        _, last = self._act(conversation_messages.find(runtime, sender, id))
        fields: JsonObject = {"text": text, "agent": agent or (None if last else self._first)}
        fields |= {"end_user": end_user, "context": context, "files": self._uploaded(files, sender)}
        new = validated(ConversationMessage, fields)

        async def send() -> Message:
            message, _ = await conversation_messages.send(runtime, sender, id, new)
            self._runs = [*(run for run in self._runs if run != message.run_id), message.run_id]
            return message

        sent = self._act(send())
        newest = wait_for(runtime.ledger.transcripts.newest_first(sent.run_id, 100_000, None))
        since = takewhile(lambda each: (each.role, each.id) != ("user", sent.id), newest)
        said = [each.text for each in since if each.role == "assistant" and each.text]
        return "\n\n".join(reversed(said))

    def skip(self, duration: str | float | timedelta) -> None:
        """Let time pass, as in `skip("3d")`. Reminders, escalations and deadlines all fall due."""
        self._act(self._env.skip(_seconds(duration, "Cannot skip")))

    def reload(self, config: str | Path | JsonObject) -> None:
        """Put another config in force, as an edit of the file would."""
        self._act(self._env.reload(self._isolated(config)))

    def sign_in(self, email: str, groups: Sequence[str]) -> str:
        """Sign a person in as the OIDC provider would, and return their name in Sayso.

        `groups` are the provider's names for their groups. A sign-in lasts 12 hours, so after
        a longer `skip`, sign the person in again before they vote.
        """
        runtime = self._env.runtime
        if not (oidc := runtime.config.oidc):
            raise Invalid("The config has no `oidc` section.")
        account = Account(
            oidc.issuer,
            folded(email),
            email,
            (groups,) if isinstance(groups, str) else tuple(groups),
        )
        return str(self._act(proof_of_account(runtime, account))["name"])

    def go_away(self, person: str, *, to: str, lasts: str | float | timedelta) -> None:
        """Have a person name a deputy, as in `go_away("ana", to="ben", lasts="2w")`."""
        until = wait_for(self._env.runtime.now()) + timedelta(
            seconds=_seconds(lasts, "Cannot last")
        )
        new = validated(NewAway, {"to": to, "until": until})
        self._act(away.go_away(self._env.runtime, self._principal(person), new))

    def come_back(self, person: str) -> None:
        """End a person's absence."""
        self._act(away.come_back(self._env.runtime, self._principal(person)))

    def budgets(self) -> list[Budget]:
        """Return how much of each budget is used."""
        return wait_for(list_budgets(self._env.runtime, _STARTER.but(admin=True), 100_000))

    def approve(self, request: Request, *, by: str | None = None, **body: Any) -> Request:
        """Approve a request, and return its new state. A refusal raises the API's `SaysoError`.

        `by` defaults to the first person whose vote is awaited. `body` may hold `comment`, `note`,
        edited `arguments`, and the terms of a `grant`. With `end_user`, that customer decides.
        """
        return self._decide("approve", request, by, body)

    def reject(self, request: Request, *, by: str | None = None, **body: Any) -> Request:
        """Reject a request. `body` may hold `reason` and `stop_run`. Otherwise like `approve`."""
        return self._decide("reject", request, by, body)

    def reply(
        self,
        request: Request,
        answer: str | None = None,
        *,
        value: Any = None,
        by: str | None = None,
        **body: Any,
    ) -> Request:
        """Answer a question. `by`, `note`, `end_user` and the return value are as for `approve`.

        Give text or a single choice as `answer`. Give a form's dict or model, or a list of several
        choices, as `value`.
        """
        if not isinstance(answer, str | None):
            raise Invalid(
                "An answer is text. Give a form's fields, or several choices, as `value=`."
            )
        body |= {"answer": answer, "value": forms.plain(value)}
        return self._decide("reply", request, by, body)

    def reassign(
        self,
        request: Request,
        to: str,
        *,
        by: str | None = None,
        from_: str | None = None,
        reason: str | None = None,
    ) -> Request:
        """Hand the seat of the approver `by` to the person `to`. Otherwise like `approve`.

        If `by` is an admin, `from_` may name another approver whose seat is handed on.
        """
        return self._decide("reassign", request, by, {"to": to, "from": from_, "reason": reason})

    def reveal(self, request: Request, *, by: str | None = None) -> Revelation:
        """Return the `values` that were masked by a guess. `by` is as for `approve`."""
        person = self._principal(by) if by else self._awaited(self._fresh(request))
        return self._act(reveal(self._env.runtime, request.id, person, request.revision, "test"))

    def pending(self, run: str | None = None, *, tool: str | None = None) -> Request:
        """Return the run's only pending request, or its only pending request for `tool`.

        Sub-agents' requests count too. Raises `AssertionError`, with the timeline, unless there is
        exactly one.
        """
        found = [r for r in self.requests(run) if r.pending and tool in (None, r.tool)]
        if len(found) != 1:
            which = f" for {tool}" if tool else ""
            repair = " Name a `tool`, or use `requests()`." if found else ""
            fault = f"Expected one pending request{which}, and found {len(found)}.{repair}"
            raise self._failure(fault, self._id(run))
        return found[0]

    def result(self, run: str | None = None) -> Run:
        """Return the ended run: completed, failed or cancelled. Else raise `AssertionError`."""
        found = self._run(self._id(run))
        if not found.ended:
            fault = "The run has not ended. Decide its pending request, or skip past the deadline."
            raise self._failure(fault, found.id)
        return found

    def requests(self, run: str | None = None) -> list[Request]:
        """Return every request of the run and its sub-agents, pending or settled, oldest first."""
        return wait_for(self._env.requests(self._id(run)))

    def events(self, run: str | None = None) -> list[Event]:
        """Return the run's timeline."""
        return wait_for(self._env.runtime.ledger.events.list(run_id=self._id(run), limit=100_000))

    def sub_runs(self, run: str | None = None) -> list[Run]:
        """Return the runs of the run's sub-agents, at any depth. Other methods take their ids."""
        below = wait_for(self._env.family(self._id(run)))[1:]
        return sorted(map(self._run, below), key=lambda each: each.created_at)

    def transcript(self, run: str | None = None, *, end_user: str | None = None) -> list[Message]:
        """Return the run's conversation, masked. With `end_user`, only what they see."""
        id, transcripts = self._id(run), self._env.runtime.ledger.transcripts
        if end_user is None:
            return wait_for(transcripts.page(id, 100_000, None)).items
        reader = acting_for(self._owner(id), end_user)
        page = self._act(conversation_messages.read(self._env.runtime, reader, id, 100_000, None))
        return page.items[::-1]

    def replay(self, run: str | None = None, *, save: str | Path | None = None) -> int:
        """Replay the histories of a run and its sub-agents so far, and return how many there are.

        Raises `AssertionError` if a history fails to replay. `save` is a folder to write the
        histories to, so that `sayso.testing.replay` can check a later release against them.
        """

        async def histories(id: str) -> Found:
            async for name, history in self._env.histories(id):
                if save and not isinstance(history, str):
                    await asyncio.to_thread(_save, Path(save, f"{name}.json"), history.to_json())
                yield name, history

        return wait_for(check(histories(self._id(run))))

    def _decide(self, action: Action, request: Request, by: str | None, fields: Any) -> Request:
        stamps = {"revision": request.revision, "decision_id": uuid.uuid4().hex}
        body: Body = validated(BODIES[action], stamps | fields)
        if by is None and fields.get("end_user"):
            voter = self._owner(self._id(request.run_id))
        else:
            voter = self._principal(by) if by else self._awaited(self._fresh(request))

        async def send() -> None:
            # On a busy machine the worker may not confirm at once. The same id is safe to repeat.
            while not (await decide(self._env.runtime, request.id, voter, body, "test")).confirmed:
                pass

        self._act(send())
        return self._fresh(request)

    def _uploaded(self, files: Files, sender: Principal) -> list[str]:
        if isinstance(files, str | Path):
            raise Invalid("files: give a list of files.")
        named = (f if isinstance(f, tuple) else (Path(f).name, read(f)) for f in files)
        runtime = self._env.runtime
        return [self._act(upload(runtime, sender, name, None, data)).id for name, data in named]

    def _act(self, work: Coroutine[Any, Any, T]) -> T:
        """Do the work, and then wait until every run has ended or is waiting for a person."""
        busy = self._runs[-1:]

        async def rest() -> None:
            for run in self._runs:
                busy[:] = [run]
                await self._env.rest(run)

        async def act() -> T:
            async with asyncio.timeout(self._patience):
                try:
                    result = await work
                except SaysoError:  # A refused edit or form has set the workflow going too.
                    await rest()
                    raise
                await rest()
                return result

        try:
            return wait_for(act())
        except SaysoError as refusal:
            raise refusal.with_traceback(None) from None
        except TimeoutError:
            fault = f"After {self._patience:g} s the run neither ended nor waits for a person."
            raise self._failure(f"{fault} Raise `patience` if it is only slow.", *busy) from None

    def _failure(self, fault: str, *runs: str) -> AssertionError:
        lines = [f"  {e.kind:<20} {visible(e.summary)}" for run in runs for e in self.events(run)]
        return AssertionError("\n".join([fault, "The timeline:", *lines]))

    def _id(self, run: str | None) -> str:
        if not self._runs or (run and not wait_for(self._env.runtime.ledger.runs.get(run))):
            raise Invalid(f"This harness has no run{f' {run!r}' if run else ''}. Call `start`.")
        return run or self._runs[-1]

    def _run(self, id: str) -> Run:
        found = wait_for(self._env.runtime.ledger.runs.get(id))
        assert found
        return found

    @property
    def _roster(self) -> Roster:
        return wait_for(self._env.runtime.people.fresh())

    def _owner(self, run: str) -> Principal:
        return self._roster.principal(self._run(self._id(run)).opened_by or "") or _STARTER

    def _fresh(self, request: Request) -> Request:
        return next(each for each in self.requests(request.run_id) if each.id == request.id)

    def _principal(self, name: str) -> Principal:
        if principal := self._roster.principal(name):
            return principal
        known = [*self._roster.people, *self._roster.services]
        hint = did_you_mean(name, known) or f" It has: {', '.join(known)}."
        raise Invalid(f"The config has no person or service {name!r}.{hint}")

    def _awaited(self, request: Request) -> Principal:
        def rank(person: Principal) -> tuple[bool, bool, bool]:
            is_awaited, is_here = bool(open_rules(request, person)), person.away is None
            return is_awaited, bool(eligible_rules(request, person)), is_here

        person = max(self._roster.people.values(), key=rank)
        if awaits_end_user(request) and not open_rules(request, person):
            raise Invalid(f"Only its end user can decide this. Add end_user={request.end_user!r}.")
        return person


def _seconds(duration: str | float | timedelta, refusal: str) -> float:
    try:
        return parse_duration(duration)
    except ValueError as error:
        raise Invalid(f"{refusal} {duration!r}: {error}") from None


def _save(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
