"""LangGraph on SQLite: the in-process reference, which has no timers and no separate worker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypedDict

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

from benchmarks.contenders import work


class State(TypedDict):
    history: str
    news: str
    answer: str | None
    arguments: dict[str, Any] | None


async def _model(state: State) -> dict[str, Any]:
    return vars(await work.take_turn(state["history"], state["news"]))


async def _tool(state: State) -> dict[str, Any]:
    approved = interrupt(state["arguments"])
    return {"news": await work.refund(**state["arguments"]) if approved else "Rejected."}


async def _next(state: State) -> str:
    return "tool" if state["arguments"] else END


class Runs:
    def __init__(self, saver: AsyncSqliteSaver) -> None:
        graph = StateGraph(State).add_node("model", _model).add_node("tool", _tool)
        graph.add_edge(START, "model").add_edge("tool", "model")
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
        config = {"configurable": {"thread_id": id}}
        self._going[id] = asyncio.create_task(self._graph.ainvoke(input, config, durability="sync"))


@asynccontextmanager
async def opened(peer: str, role: str) -> AsyncIterator[Runs]:
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        await saver.setup()
        yield Runs(saver)
