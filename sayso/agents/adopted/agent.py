"""`adopt`, and the agent that it returns."""

from contextlib import AbstractAsyncContextManager, nullcontext

from sayso.agents.agent import Agent


class AdoptedAgent(Agent):
    def opened(self) -> AbstractAsyncContextManager[object]:
        return nullcontext()
