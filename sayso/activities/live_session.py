"""The session of an adopted agent that one activity keeps open, so as to restore it once."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from sayso.agents.adopted.session import Session
from sayso.agents.tools.base import BaseTool


@dataclass
class Live:
    session: Session | None = None
    next_step: int | None = None
    """The turn that the session can take. None until the ledger has stored its last stop."""
    tools: dict[str, BaseTool] = field(default_factory=dict)
    """The tools of the calls that it has stopped at, by the calls' ids."""

    async def close(self) -> None:
        session, self.session, self.next_step, self.tools = self.session, None, None, {}
        if session and not session.is_taken:
            await session.close()


live: ContextVar[Live] = ContextVar("live")


@asynccontextmanager
async def live_session() -> AsyncIterator[None]:
    """Let turns and their reads share a session, or the checks of a call and its execution."""
    live.set(held := Live())
    try:
        yield
    finally:
        await held.close()
