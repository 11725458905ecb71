"""Conversations by id. Each message starts the next run or steers the open one, so none forks."""

import asyncio
import uuid
from contextlib import suppress

from sayso.core import ids
from sayso.core.errors import Conflict, Fault, Forbidden, Invalid, NotFound, Unavailable
from sayso.core.ids import same_json
from sayso.core.people.end_users import acting_for
from sayso.core.people.principals import Principal
from sayso.core.requests import machine
from sayso.core.requests.decisions import Reply
from sayso.core.requests.permissions import may_manage
from sayso.core.requests.state import Request
from sayso.core.runs.run import Cursor, NewRun, Opening, Page, Run
from sayso.core.runs.transcript import ConversationMessage, Message, input_of
from sayso.ledger.runs.conversations import End
from sayso.runtime.runtime import Runtime
from sayso.services.decisions import decide
from sayso.services.runs import start_run
from sayso.services.starts import starter

# The conflicts that another message, or the end of a run, causes by getting in first.
_RACES = ("ended", "continued", "id_taken")
_PAUSES = (0, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2)


async def send(
    runtime: Runtime, caller: Principal, id: str, new: ConversationMessage
) -> tuple[Message, bool]:
    """Add a message to a conversation. Return the message, and whether it is new."""
    sender = acting_for(caller, new.end_user)
    message_id = new.id or f"msg_{uuid.uuid4().hex[:20]}"
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        first_id, end = await find(runtime, sender, id)
        sending = _Sending(runtime, caller, sender, id, first_id, new.but(id=message_id))
        earlier = end and new.id and await runtime.ledger.messages.run_of(first_id, new.id)
        if earlier and (run := await runtime.ledger.runs.get(earlier)):
            return await sending.again(run)
        try:
            return await sending.after(end)
        except Conflict as error:
            if error.code not in _RACES:
                raise
    raise Unavailable("Other messages keep getting in first. Send it again.", id=message_id)


async def read(
    runtime: Runtime, caller: Principal, id: str, limit: int, cursor: Cursor
) -> Page[Message]:
    if (end := (await find(runtime, caller, id))[1]) is None:
        raise NotFound(f"There is no such conversation that {caller.name} can see.")
    return await runtime.ledger.transcripts.newest_first(end.run.id, limit, cursor, reader=caller)


async def find(runtime: Runtime, caller: Principal, id: str) -> tuple[str, End | None]:
    """Return the id of a conversation's first run, and its end if it has begun.

    Each person and service has ids of their own. So a customer, who may choose the id, cannot take
    the id of anyone's run. Raises `NotFound` for the conversation of another end user.
    """
    ledger, opener = runtime.ledger, caller.service or caller.name
    first_id = ids.first_run_id(ledger.values.digest_key, opener, id)
    end = await ledger.conversations.end(first_id, caller)
    if end is None and (run := await ledger.runs.get(id, caller)) and may_manage(run, caller):
        end = await ledger.conversations.end(first_id := run.first_id or run.id, caller)
    return first_id, end


class _Sending:
    def __init__(
        self,
        runtime: Runtime,
        caller: Principal,
        sender: Principal,
        conversation_id: str,
        first_id: str,
        new: ConversationMessage,
    ) -> None:
        self._runtime, self._caller, self._sender, self._new = runtime, caller, sender, new
        self._conversation_id, self._first_id, self._id = conversation_id, first_id, str(new.id)
        opener = runtime.roster.principal(caller.service) if caller.service else caller
        if opener is None:
            raise Forbidden(f"{caller.service} is no longer in the config.")
        self._opener = opener

    async def after(self, end: End | None) -> tuple[Message, bool]:
        await self._check(end.run if end else None)
        if end is None:
            return await self._start(self._first_id, None)
        if not end.run.ended:
            return await self._steer(end.run)
        key, id = self._runtime.ledger.values.digest_key, end.run.id
        return await self._start(ids.follow_up_id(key, id, end.follow_ups), id)

    async def again(self, run: Run) -> tuple[Message, bool]:
        """Answer a message whose id has gone to `run` already, if it is the same message."""
        await self._check(run)
        if run.message_id != self._id:
            return await self._steer(run)
        try:
            return await self._start(run.id, run.continues)
        except Conflict as error:
            if error.code != "id_taken":
                raise
            taken = f"The id {self._id!r} belongs to another message."
            raise Conflict(taken, code="id_taken") from None

    async def _check(self, run: Run | None) -> None:
        """Check the message against a run of its conversation, and reserve its files."""
        new, ledger = self._new, self._runtime.ledger
        if not (agent := run.agent if run else new.agent):
            raise Invalid.of(Fault("missing", "agent", "a conversation's first message needs it"))
        starter(self._runtime, self._opener, agent, None)
        if run and run.parent_id:
            raise Invalid(f"{run.id} is a sub-agent's run, which has no conversation of its own.")
        if run and run.end_user and self._caller.role == "person":
            steer = "An admin can steer its open run with `sayso tell`."
            raise Forbidden(f"Only its end user's service may add to this conversation. {steer}")
        if run and run.end_user:
            self._sender = acting_for(self._caller, run.end_user)
        if new.agent not in (None, agent):
            raise Invalid(f"agent: this conversation is with {agent!r}, and keeps its agent.")
        if run and new.context and not same_json(new.context, await ledger.runs.context(run.id)):
            raise Invalid("context: a conversation keeps the context of its first message.")
        if new.files:
            purpose, joins = f"{self._first_id} {self._id}", run.id if run else None
            await ledger.files.reserve(
                new.files, self._caller, self._sender.end_user, purpose, joins
            )

    async def _start(self, run_id: str, continues: str | None) -> tuple[Message, bool]:
        new = self._new
        run = NewRun.model_construct(
            id=run_id,
            agent=new.agent,
            input=new.text,
            context=None if continues else new.context,
            continues=continues,
            end_user=self._sender.end_user,
            files=new.files,
        )
        name = None if continues else self._conversation_id
        opening = Opening(conversation_id=name, message_id=self._id)
        started, is_new = await start_run(self._runtime, self._opener, run, opening)
        files = tuple(file for file in started.files if file.id in new.files)
        return input_of(started).but(files=files, read=bool(started.usage.requests)), is_new

    async def _steer(self, run: Run) -> tuple[Message, bool]:
        runtime, new, sender = self._runtime, self._new, self._sender
        questions = await self._answered_by_it(run)
        message, is_new = await runtime.ledger.messages.add(
            run.id, self._id, sender.name, new.text, new.files, wants_answer=not questions
        )
        # A repeat must not answer a question that was asked after the agent had read the message.
        for question in questions:
            if is_new or (not message.read and question.run_id == run.id):
                reply = Reply(answer=new.text, decision_id=ids.derive("dec", self._id))
                with suppress(Conflict):  # It was settled meanwhile, so the run goes on anyway.
                    await decide(runtime, question.id, sender, reply, "api")
        return message, is_new

    async def _answered_by_it(self, run: Run) -> list[Request]:
        """List the questions to the end user that this message answers.

        It answers all of the model's own questions, or else the first that a tool has asked.
        """
        if not self._sender.end_user:
            return []
        pending = await self._runtime.ledger.requests.list(
            self._sender, run_id=run.id, status="pending"
        )
        fitting = [each for each in pending if machine.takes_text(each, self._new.text)]
        return [each for each in fitting if each.tool == "ask_human"] or fitting[:1]
