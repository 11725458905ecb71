"""How late a model's words reach their readers, while many replies are being written at once."""

import asyncio
import json
import time
from argparse import Namespace
from collections.abc import Sequence
from itertools import accumulate
from statistics import median, quantiles

import aiohttp
from temporalio.client import Client

from benchmarks import history, lab, users
from benchmarks.provider import SPEAK, UNSTREAMED, Speech
from benchmarks.report import Section, Target
from benchmarks.users import SaysoUser, WrongResult

_SENTENCE = "Your order left our warehouse on Monday, and it should reach you within three days."
_PIECES_A_SECOND = 15
_SECONDS = 10
_HISTORIES = 10


async def measure(options: Namespace) -> Section:
    words = _SENTENCE.split()
    pieces = [f" {words[n % len(words)]}" for n in range(round(_PIECES_A_SECOND * _SECONDS))]
    pieces[0] = words[0]
    async with lab.opened() as bench, users.session() as http:
        sayso = await bench.sayso()
        address = bench.temporal_address
        await _round(bench, sayso, http, pieces[:3], 2)  # To warm up.
        before = {role: lab.cpu_seconds(each) for role, each in sayso.processes.items()}
        with lab.profiling(sayso, options.profile, "words"):
            runs, delays = await _round(bench, sayso, http, pieces, options.replies)
        cpu = {role: lab.cpu_seconds(each) - before[role] for role, each in sayso.processes.items()}
        await sayso.user.result(plain := await sayso.user.start(UNSTREAMED))
        temporal = await Client.connect(address)
        for run in (plain, *runs):  # A run ends in the ledger before its workflow does.
            await temporal.get_workflow_handle(run).result()
        events = [(await history.size_of(address, run))["events"] for run in runs[:_HISTORIES]]
        added = max(events) - (await history.size_of(address, plain))["events"]

    high = quantiles(delays, n=20, method="inclusive")[-1]
    row = {"pieces": len(delays), "median, ms": median(delays), "95th percentile, ms": high}
    row |= {"worst, ms": max(delays)}
    row |= {f"{role}'s CPU for a piece, µs": used * 1e6 / len(delays) for role, used in cpu.items()}
    about = (
        f"{options.replies} replies at once, each of {_PIECES_A_SECOND} words a second for "
        f"{_SECONDS} s, and each with one reader. The API and the worker are apart, on PostgreSQL."
    )
    name = f"Delay of a streamed piece, 95th percentile, with {options.replies} replies streaming"
    targets = [
        Target(name, high, "ms", 250, 100),
        Target("History events that streaming adds", added, "events", 0),
    ]
    return Section(about, targets, [row])


async def _round(
    bench: lab.Lab,
    sayso: lab.Contender,
    http: aiohttp.ClientSession,
    pieces: Sequence[str],
    count: int,
) -> tuple[list[str], list[float]]:
    """Stream `count` replies together. Returns their runs, and each piece's delay in ms."""
    speech = bench.provider.speech = Speech(pieces, 1 / _PIECES_A_SECOND, count)
    runs = [await sayso.user.start(f"{SPEAK} {n}") for n in range(count)]
    async with asyncio.TaskGroup() as group:
        readers = [group.create_task(_read(http, sayso.user, run, speech)) for run in runs]
    delays = []
    for n, reader in enumerate(readers):
        arrivals = iter(reader.result())
        size, at = 0, 0.0
        for end, written in zip(accumulate(map(len, pieces)), speech.written[n], strict=True):
            while size < end:
                size, at = next(arrivals)
            delays.append((at - written) * 1000)
    return runs, delays


async def _read(
    http: aiohttp.ClientSession, user: SaysoUser, run: str, speech: Speech
) -> list[tuple[int, float]]:
    """Follow a run to its end. Returns how many characters had come, and when, at each event."""
    text, event, arrivals = "", b"", []
    url, headers = f"{user.url}/runs/{run}/stream", user.headers["backend"]
    async with http.get(url, headers=headers, raise_for_status=True) as response:
        await speech.ready.wait()
        async for line in response.content:
            if line.startswith(b"event:"):
                event = line[6:].strip()
            elif line.startswith(b"data:") and event == b"text":
                text += json.loads(line[5:])["text"]
                arrivals.append((len(text), time.monotonic()))
            elif event in (b"reset", b"end"):
                break
    if event != b"end" or text != "".join(speech.pieces):
        raise WrongResult(f"The stream of {run} ended with {event!r}, after {text!r}.")
    return arrivals
