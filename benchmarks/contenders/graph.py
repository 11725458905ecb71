"""LangGraph on SQLite: the in-process reference, which has no timers and no separate worker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypedDict

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

from benchmarks.contenders import trace, work


class State(TypedDict):
    history: str
    news: str
    answer: str | None
    tool: str | None
    arguments: dict[str, Any] | None


async def _model(state: State) -> dict[str, Any]:
    return vars(await work.take_turn(state["history"], state["news"]))


async def _look_up(state: State) -> dict[str, Any]:
    return {"news": await work.look_up(**state["arguments"])}


async def _refund(state: State) -> dict[str, Any]:
    approved = interrupt(state["arguments"])
    return {"news": await work.refund(**state["arguments"]) if approved else "Rejected."}


async def _next(state: State) -> str:
    return state["tool"] or END


class Runs:
    def __init__(self, saver: AsyncSqliteSaver) -> None:
        graph = StateGraph(State).add_node("model", _model).add_edge(START, "model")
        graph.add_node("look_up", _look_up).add_edge("look_up", "model")
        graph.add_node("refund", _refund).add_edge("refund", "model")
        self._graph = graph.add_conditional_edges("model", _next).compile(checkpointer=saver)
        self._going: dict[str, asyncio.Task[Any]] = {}

    async def start(self, id: str, input: str) -> None:
        self._go(id, {"history": "[]", "news": input})

    async def until_waiting(self, id: str) -> None:
        await self._going.pop(id)

    async def approve(self, id: str) -> None:
        self._go(id, Command(resume=True))

    async def result(self, id: str) -> str:
        return (await self._going.pop(id))["answer"]

    def _go(self, id: str, input: Any) -> None:
        config = {"configurable": {"thread_id": id}, "recursion_limit": 2 * trace.MAX_TURNS}
        self._going[id] = asyncio.create_task(self._graph.ainvoke(input, config, durability="sync"))


@asynccontextmanager
async def opened(peer: str, role: str) -> AsyncIterator[Runs]:
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        await saver.setup()
        yield Runs(saver)
