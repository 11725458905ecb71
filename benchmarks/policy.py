"""A verdict and a reload, with 3,000 people and 1,000 rules."""

import asyncio
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from statistics import median, quantiles

from benchmarks import lab
from benchmarks.report import Section, Spread, Target, rows_of
from benchmarks.users import WrongResult, session
from sayso.config import config_from
from sayso.core.calls.verdicts import Call

_CALLS = 500
_PATIENCE_SECONDS = 60
# Every rule is for the one tool, so that none is passed over for its name alone.
_CONDITIONS: dict[str, Callable[[int], str]] = {
    "a cost centre each": lambda n: f"args.centre == 'c{n}' && args.amount > 0",
    "a band of amounts each": lambda n: f"args.amount > {n} && args.amount <= {n + 1}",
    "a pattern each": lambda n: f"args.centre.matches('^c{n}$')",
}


def _people(count: int, groups: int) -> str:
    lines = (
        f"  p{n}: {{groups: [g{n % groups}], email: p{n}@example.com}}\n" for n in range(count)
    )
    return "".join(lines)


def _rules(count: int, when: Callable[[int], str]) -> str:
    return "".join(
        f"  - name: r{n}\n    tool: pay\n    when: {when(n)}\n    effect: ask\n"
        f"    approvers_from: facts.owner\n    approvers: [g{n}]\n"
        for n in range(count)
    )


def _verdicts(rules: int, when: Callable[[int], str]) -> list[float]:
    config = config_from(f"people:\n{_people(3 * rules, rules)}rules:\n{_rules(rules, when)}")
    times = []
    for number in range(1 + _CALLS):
        n = number * 7 % rules
        arguments = {"centre": f"c{n}", "amount": n + 0.5}
        call = Call(agent="clerk", tool="pay", arguments=arguments, facts={"owner": f"p{n}"})
        began = time.perf_counter()
        verdict = config.policy.assess(call, config.roster)
        times.append((time.perf_counter() - began) * 1000)
        if [(terms.name, terms.approvers) for terms in verdict.terms] != [(f"r{n}", (f"p{n}",))]:
            raise WrongResult(f"The verdict on {arguments} was {verdict}.")
    return times[1:]


async def _reloads(options: Namespace) -> tuple[list[float], list[float], list[float]]:
    """Return the ms of each request while idle and while reloading, and the s that each took."""
    rules = _rules(options.rules, _CONDITIONS["a cost centre each"])
    async with lab.opened() as bench, session() as http:
        _, env = bench.home("sayso")
        config = Path(env["SAYSO_CONFIG"])
        leavers = [f"leaver{n}" for n in range(1 + 2 * options.repeats)]
        sayso = await bench.sayso(people=leavers)
        user = sayso.user
        people = _people(3 * options.rules, options.rules)
        text = await asyncio.to_thread(config.read_text)
        text = text.replace("people:\n", f"people:\n{people}")
        text = text.replace("rules:\n", f"rules:\n{rules}")

        async def request(name: str, times: list[float]) -> int:
            began, headers = time.perf_counter(), user.headers[name]
            async with http.get(f"{user.url}/requests?status=pending", headers=headers) as reply:
                await reply.read()
            times.append((time.perf_counter() - began) * 1000)
            await asyncio.sleep(0.02)
            return reply.status

        async def reload(text: str, leaver: str, times: list[float]) -> float:
            """Write the file. Return the seconds until the leaver's token is refused."""
            if await request(leaver, []) != 200:
                raise WrongResult(f"The token of {leaver} failed before they were removed.")
            counts = [each.output.count("Reloaded") for each in sayso.programs.values()]
            await asyncio.to_thread(config.write_text, text)
            began = time.perf_counter()
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while await request(leaver, times) != 401:
                    if await request("ben", times) != 200:
                        raise WrongResult("A request failed during a reload.")
                took = time.perf_counter() - began
                for program, count in zip(sayso.programs.values(), counts, strict=True):
                    while program.output.count("Reloaded") == count:
                        await request("ben", times)
            for _ in range(100):  # Each process then reads what the other has published.
                await request("ben", times)
            return took

        # The first reload only makes the config large.
        text = text.replace(f"  {leavers[0]}: {{}}\n", "")
        await reload(text, leavers[0], [])
        idle, busy, took = [], [], []
        for number, leaver in enumerate(leavers[1:], 1):
            text = text.replace(f"  {leaver}: {{}}\n", "")
            for _ in range(50):
                await request("ben", idle)
            altered = text.replace("amount > 0", f"amount > {number}", 1)
            took.append(await reload(altered, leaver, busy))
    return idle, busy, took


async def measure(options: Namespace) -> Section:
    verdicts = {name: _verdicts(options.rules, when) for name, when in _CONDITIONS.items()}
    idle, busy, took = await _reloads(options)
    rows = {
        "a verdict, ms": {name: Spread(times) for name, times in verdicts.items()},
        "from saving the file until a person's token is refused, s": Spread(took),
        "a list request, ms": {
            name: {
                "median": median(times),
                "99th percentile": quantiles(times, n=100, method="inclusive")[-1],
                "longest": max(times),
            }
            for name, times in (("idle", idle), ("during reloads", busy))
        },
    }
    targets = [
        *(Target(f"A verdict, with {name}", median(ms), "ms", 5) for name, ms in verdicts.items()),
        Target("A reload takes effect, at worst", max(took), "s", 5),
        Target("The longest request during a reload", max(busy), "ms", 250, 100),
    ]
    about = (
        f"{3 * options.rules:,} people, and {options.rules:,} rules for one tool. An API and a "
        "worker both reload each change, which removes a person and alters a rule."
    )
    return Section(about, targets, rows_of(rows))
