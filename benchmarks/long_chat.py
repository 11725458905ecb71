"""Whether a message costs more late in a long conversation than early."""

import itertools
from argparse import Namespace
from collections import Counter

from benchmarks import lab
from benchmarks.contenders.chat import REPLY, in_process, over_http
from benchmarks.report import Section, Target
from benchmarks.users import WrongResult
from tests.support.window_server import WindowServer

_TEXT = "I have one more question about my order, which has still not arrived. " * 2
_ROUNDS = 5
_SMALL, _LARGE = 8000, 10**9
_CASES = {
    "a window of 8,000 tokens": (over_http.name, _SMALL),
    "a window that never fills": (over_http.name, _LARGE),
    "the same, with a scripted model and so no provider's SDK": (in_process.name, _LARGE),
}


class _Chat:
    _ids = itertools.count()

    def __init__(self, sayso: lab.Contender, agent: str) -> None:
        self._sayso, self._agent = sayso, agent
        self._path = f"/conversations/chat-{next(self._ids)}/messages"

    async def send(self, count: int) -> Counter[str]:
        """Send messages one at a time, and return the CPU seconds of each of Sayso's processes."""
        user, before = self._sayso.user, self._cpu()
        body = {"agent": self._agent, "text": _TEXT}
        for _ in range(count):
            sent = await user.send("POST", self._path, json=body, headers=user.headers["backend"])
            if (output := await user.result(sent["run_id"])).strip() != REPLY.strip():
                raise WrongResult(f"The agent answered {output!r}.")
        await lab.settle()
        return self._cpu() - before

    def _cpu(self) -> Counter[str]:
        return Counter({role: lab.cpu_seconds(p) for role, p in self._sayso.processes.items()})


async def measure(options: Namespace) -> Section:
    early, late = options.messages // 10, options.messages
    rows, ratios = [], []
    with WindowServer() as server:
        server.turn, server.summary = lambda asked: REPLY, lambda asked: REPLY * 3
        async with lab.opened() as bench:
            bench.provider.url = f"{server.url}/v1"
            ledger, agents = bench.new_ledger(options.ledger), "benchmarks.contenders.chat"
            sayso = await bench.api_and_worker("sayso", ledger, agents=agents)
            for case, (agent, server.window) in _CASES.items():
                server.asked.clear()
                with lab.profiling(sayso, options.profile, f"long-chat-{len(rows)}"):
                    before, after = await _around(sayso, agent, early, late)
                ratios.append(after.total() / before.total())
                rows.append(
                    {
                        "model": case,
                        f"CPU for message {early}, ms": before.total(),
                        f"CPU for message {late}, ms": after.total(),
                        "of that, the API's": after["api"],
                        "ratio": ratios[-1],
                        "summaries": len(server.summaries),
                        "refusals": server.overflows,
                    }
                )
    about = (
        f"Each figure is the mean of {early} messages around the one named, in the API and the "
        "worker. The early and the late messages are of two conversations, which take turns."
    )
    name = f"Sayso's CPU for message {late}, against message {early}"
    return Section(about, [Target(name, ratios[0], "times", 1.5, 1.1)], rows)


async def _around(sayso: lab.Contender, agent: str, early: int, late: int) -> list[Counter[str]]:
    """Return each process's milliseconds a message, around the early and the late message."""
    chats, at_once = [_Chat(sayso, agent), _Chat(sayso, agent)], max(early // _ROUNDS, 1)
    measured = at_once * _ROUNDS
    await chats[1].send(late - measured // 2)  # This also warms the processes up.
    await chats[0].send(early - measured // 2)
    spent = [Counter[str](), Counter[str]()]
    for _, (chat, total) in itertools.product(range(_ROUNDS), zip(chats, spent, strict=True)):
        total.update(await chat.send(at_once))
    return [Counter({role: s * 1000 / measured for role, s in each.items()}) for each in spent]
