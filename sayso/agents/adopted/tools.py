"""A framework's tool as a `BaseTool`, so that its calls are checked and claimed like any other."""

import json
import logging
from contextlib import suppress
from typing import Any

from sayso.agents.adopted.contract import Approved, FrameworkTool, Returned
from sayso.agents.adopted.session import Adoption, Call, Session, current, executing
from sayso.agents.tools.base import BaseTool, ToolContext
from sayso.agents.tools.reading import by_schema, by_validator, secret_keys_in
from sayso.agents.tools.results import SavedResult
from sayso.agents.user_code import invoke
from sayso.core.arguments.rebuilding import Reading, exactly
from sayso.core.base import JsonObject
from sayso.core.errors import Invalid, TooLarge
from sayso.core.ids import same_json
from sayso.core.limits import MAX_RESULT_BYTES

log = logging.getLogger(__name__)


class AdoptedTool(BaseTool):
    """A tool as start-up finds it, which can check arguments. Only a `StoppedTool` can run."""

    can_be_stopped = False  # The framework may have put it on a thread.

    def __init__(self, agent: Adoption, tool: FrameworkTool) -> None:
        self._tool, self.name, self.owner = tool, tool.name, f"the tool {tool.name}"
        self.description, self.schema, self.timeout = tool.description, tool.schema, agent.timeout
        self.read_only = tool.delegates or tool.name in agent.read_only
        self.idempotent = tool.name in agent.idempotent
        self.requires_approval = tool.needs_approval or None
        self.secret, self.has_plain_parameters = agent.secret, tool.has_plain_parameters

    def read(self, raw: JsonObject) -> Reading:
        if self._tool.validate is None:
            return by_schema(self.name, self.schema, raw)
        reading = by_validator(self._tool.validate, raw, self.secret, self.public)
        self.secret |= secret_keys_in(reading)
        return reading

    def values(self, arguments: JsonObject, raw: JsonObject) -> dict[str, Any] | None:
        if (reading := exactly(self.read, raw, arguments)) is None:
            return None
        if same_json(raw, arguments):
            return {"values": reading.value, "json": raw}
        # Send the defaults too, so that a new id is not made afresh, and a tool with only a schema
        # gets what was shown. Leave out null, which a server may read as "clear this field".
        pinned = {key: value for key, value in arguments.items() if value is not None} | raw
        for given in (pinned, arguments, raw):
            with suppress(Invalid, TooLarge):
                if (again := self.read(given)).is_exactly(arguments):
                    return {"values": reading.value, "json": again.sent}
        return None

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        raise RuntimeError("An adopted agent's tool runs only inside its framework.")


class StoppedTool(AdoptedTool):
    """The tool of one call that a session has stopped at. It runs in that session."""

    def __init__(self, session: Session, call: Call) -> None:
        super().__init__(session.agent, call.tool)
        self._session, self._call = session, call

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        approved = Approved(values["values"], values["json"], bool(ctx.approved_by))
        return await invoke(self.owner, self._run, approved)

    async def _run(self, approved: Approved) -> SavedResult:
        current.set(self._session)
        executing.set(self.name)
        if self._tool.delegates:
            returned = Returned("Another agent is given the task.", lambda: approved.json)
        else:
            returned = await self._call.run(approved)
        saved = {"deps": self._session.deps.latest_change(), "result": self._saved(returned)}
        return SavedResult(returned.value, saved=json.dumps(saved))

    def _saved(self, returned: Returned) -> Any:
        """Return the framework's form of a result. This never raises, since the tool has run."""
        try:
            saved = returned.save and returned.save()
            if len(json.dumps(saved)) <= MAX_RESULT_BYTES:
                return saved
            cause = f"It is over {MAX_RESULT_BYTES >> 20} MiB."
        except Exception as error:
            cause = f"Saving it raised {type(error).__name__}."
        log.warning("The agent gets the result of %s only as text. %s", self.name, cause)
        return None


class RestoredTool(StoppedTool):
    """The tool of a stored call, in a session that was restored to check the call.

    The tool may outlast its activity, so running it takes the session over. If that has been closed
    or used by then, the agent is restored again.
    """

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        old = session = self._session
        if old.is_taken or old.ctx != ctx:
            session = Session(old.agent, ctx, old.saved, old.changes, may_ask_model=False)
        session.is_taken = True
        async with session:
            if session is not old:
                await session.advance({})
            return await StoppedTool(session, session.calls[self._call.key]).run(values, ctx)
