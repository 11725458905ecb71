"""The least that one could write by hand: a signal, a timer and ordinary activities."""

from datetime import timedelta
from typing import Any

from temporalio import activity, workflow

with workflow.unsafe.imports_passed_through():
    from benchmarks.contenders import doorbell, work

_TIMEOUT = timedelta(minutes=10)


@activity.defn
async def take_turn(history: str, news: str) -> work.Turn:
    return await work.take_turn(history, news)


@activity.defn
async def look_up(arguments: dict[str, Any]) -> str:
    return await work.look_up(**arguments)


@activity.defn
async def refund(arguments: dict[str, Any]) -> str:
    return await work.refund(**arguments)


@workflow.defn(name="Support")
class Support:
    def __init__(self) -> None:
        self._approved = False

    @workflow.run
    async def run(self, input: str) -> str | None:
        history, news = "[]", input
        while True:
            turn = await workflow.execute_activity(
                take_turn, args=[history, news], start_to_close_timeout=_TIMEOUT
            )
            if turn.arguments is None:
                return turn.answer
            history, tool = turn.history, refund if turn.tool == "refund" else look_up
            if tool is refund:
                doorbell.ring()
                await workflow.wait_condition(lambda: self._approved, timeout=timedelta(days=1))
                self._approved = False
            news = await workflow.execute_activity(
                tool, turn.arguments, start_to_close_timeout=_TIMEOUT
            )

    @workflow.signal
    def approve(self) -> None:
        self._approved = True
