"""What a run costs the API while many connections that it does not concern stay open."""

import asyncio
import re
from argparse import Namespace
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from statistics import median

import aiohttp

from benchmarks import lab, users
from benchmarks.report import Section, Spread, Target
from benchmarks.users import WrongResult

Headers = dict[str, str]
_QUIET_SECONDS = 0.5


async def measure(options: Namespace) -> Section:
    count, orders = options.streams, []
    names = [f"bystander-{n}" for n in range(count)]
    async with lab.opened() as bench, users.session() as http:
        sayso = await bench.sayso(people=names)
        backend = sayso.user.headers["backend"]
        url = sayso.user.url.removesuffix("/v1")
        bearers = [sayso.user.headers[name] for name in names]
        tokens = [bearer["Authorization"].removeprefix("Bearer ") for bearer in bearers]
        cookies = [await _sign_in(url, token) for token in tokens]
        idle_run = await sayso.user.start("idle 100")
        await sayso.user.until_waiting(idle_run)
        crowds = {
            "nothing": ("", []),
            "streams of one viewer": ("/v1/events", bearers[:1] * count),
            "streams of different viewers": ("/v1/events", bearers),
            "inboxes of different viewers": ("/v1/events", cookies),
            "long polls on another run": (f"/v1/runs/{idle_run}?wait=300", [backend] * count),
            "long polls on different viewers' lists": ("/v1/requests?wait=300", bearers),
        }

        async def cpu_of_a_run() -> float:
            began = lab.cpu_seconds(sayso.processes["api"])
            for _ in range(options.runs):
                orders.append(order := f"A{len(orders)}")
                run = await sayso.user.start(f"{order} 100")
                await sayso.user.approve(await sayso.user.until_waiting(run))
                await sayso.finish(run, order)
            await lab.settle()
            return (lab.cpu_seconds(sayso.processes["api"]) - began) * 1000 / options.runs

        await cpu_of_a_run()  # To warm up.
        cpu: dict[str, list[float]] = {name: [] for name in crowds}
        for _ in range(options.repeats):
            for name, (path, callers) in crowds.items():
                async with _held_open(http, url + path, callers):
                    await _quiet(sayso)
                    cpu[name].append(await cpu_of_a_run())
        sayso.tool_starts(orders)

    ratios = {name: median(each) / median(cpu["nothing"]) for name, each in cpu.items()}
    rows = [
        {"open": name, "API's CPU for a run, ms": Spread(each), "times": ratios[name]}
        for name, each in cpu.items()
    ]
    about = (
        f"{options.repeats} rounds of {options.runs} gated runs, one at a time, beside {count} "
        "idle connections of each kind. The API and the worker are apart, on PostgreSQL."
    )
    worst = max(ratio for name, ratio in ratios.items() if name != "nothing")
    name = f"API's CPU for a run beside {count} idle connections, of the worst kind, against none"
    return Section(about, [Target(name, worst, "times", 1.5)], rows)


async def _sign_in(url: str, token: str) -> Headers:
    async with aiohttp.ClientSession(url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        form = await (await browser.get("/sign-in")).text()
        (csrf,) = re.findall(r'name="csrf" value="(\w+)"', form)
        await browser.post("/sign-in", data={"csrf": csrf, "token": token}, allow_redirects=False)
        return {"Cookie": "; ".join(f"{each.key}={each.value}" for each in browser.cookie_jar)}


@asynccontextmanager
async def _held_open(
    http: aiohttp.ClientSession, url: str, callers: Sequence[Headers]
) -> AsyncIterator[None]:
    """Keep a request open for each caller. None may be answered, end or get an event."""

    async def hold(headers: Headers) -> str:
        async with http.get(url, headers=headers) as response:
            async for line in response.content:
                if not line.startswith((b"retry:", b":", b"\n")):
                    return f"{response.status} {line!r}"
        return "the end"

    async with AsyncExitStack() as stack:
        holders = [asyncio.create_task(hold(headers)) for headers in callers]
        for holder in holders:
            stack.callback(holder.cancel)
        yield
        for holder in holders:
            if holder.done():
                raise WrongResult(f"{url} should have stayed idle, and gave {holder.result()}.")


async def _quiet(sayso: lab.Contender) -> None:
    """Wait until the API has done with opening and closing connections, or for ten seconds."""
    for _ in range(20):
        before = lab.cpu_seconds(sayso.processes["api"])
        await asyncio.sleep(_QUIET_SECONDS)
        if lab.cpu_seconds(sayso.processes["api"]) - before < 0.04:
            return
