"""How late a model's words reach their readers, while many replies are being written at once."""

import asyncio
import json
import time
from argparse import Namespace
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, cycle, islice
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
_HIGH = "95th percentile, ms"


async def measure(options: Namespace) -> Section:
    count, fewest = options.replies, round(_PIECES_A_SECOND * _SECONDS)
    # The replies end at the rate at which they would if new ones kept taking their places.
    replies = [_pieces(fewest + fewest * n // count) for n in range(count)]
    async with lab.opened() as bench, users.session() as http:
        sayso = await bench.sayso()
        address = bench.temporal_address
        await _round(bench, sayso, http, [_pieces(3)] * 2)  # To warm up.
        before = {role: lab.cpu_seconds(each) for role, each in sayso.processes.items()}
        with lab.profiling(sayso, options.profile, "words"):
            runs, delays = await _round(bench, sayso, http, replies)
        cpu = {role: lab.cpu_seconds(each) - before[role] for role, each in sayso.processes.items()}
        await sayso.user.result(plain := await sayso.user.start(UNSTREAMED))
        temporal = await Client.connect(address)
        for run in (plain, *runs):  # A run ends in the ledger before its workflow does.
            await temporal.get_workflow_handle(run).result()
        events = [(await history.size_of(address, run))["events"] for run in runs[:_HISTORIES]]
        added = max(events) - (await history.size_of(address, plain))["events"]

    phases = {
        "while all stream": [delay for each in delays for delay in each[:fewest]],
        "while they end": [delay for each in delays for delay in each[fewest:]],
    }
    rows = [
        {"when": when, "pieces": len(each), "median, ms": median(each)}
        | {_HIGH: quantiles(each, n=20, method="inclusive")[-1], "worst, ms": max(each)}
        for when, each in phases.items()
    ]
    each = {role: round(used * 1e6 / sum(map(len, replies))) for role, used in cpu.items()}
    about = (
        f"{count} replies at once, each of {_PIECES_A_SECOND} words a second for {_SECONDS} to "
        f"{2 * _SECONDS} s, and each with one reader. The API and the worker are apart, on "
        f"PostgreSQL. A piece took {each['worker']} µs of the worker's CPU, and {each['api']} of "
        "the API's."
    )
    name = f"Delay of a streamed piece, 95th percentile, with {count} replies streaming"
    targets = [
        Target(name, max(row[_HIGH] for row in rows), "ms", 250, 100),
        Target("History events that streaming adds", added, "events", 0),
    ]
    return Section(about, targets, rows)


def _pieces(count: int) -> list[str]:
    """Cut text as a tokenizer does, with each space before its word."""
    return ["So", *(f" {word}" for word in islice(cycle(_SENTENCE.split()), count - 1))]


async def _round(
    bench: lab.Lab,
    sayso: lab.Contender,
    http: aiohttp.ClientSession,
    replies: Sequence[Sequence[str]],
) -> tuple[list[str], list[list[float]]]:
    """Stream the replies together. Returns their runs, and the delays of their pieces in ms."""
    speech = bench.provider.speech = Speech(replies, 1 / _PIECES_A_SECOND)
    runs = [await sayso.user.start(f"{SPEAK} {n}") for n in range(len(replies))]
    async with asyncio.TaskGroup() as group:
        readers = [
            group.create_task(_read(http, sayso.user, run, speech, "".join(pieces)))
            for run, pieces in zip(runs, replies, strict=True)
        ]
    arrivals = [reader.result() for reader in readers]
    return runs, list(map(_delays, replies, speech.written, arrivals))


def _delays(
    pieces: Sequence[str], written: Sequence[float], arrivals: Sequence[tuple[int, float]]
) -> list[float]:
    sizes, ends = [size for size, _ in arrivals], accumulate(map(len, pieces))
    return [
        (arrivals[bisect_left(sizes, end)][1] - at) * 1000
        for end, at in zip(ends, written, strict=True)
    ]


async def _read(
    http: aiohttp.ClientSession, user: SaysoUser, run: str, speech: Speech, meant: str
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
    if event != b"end" or text != meant:
        raise WrongResult(f"The stream of {run} ended with {event!r}, after {text!r}.")
    return arrivals
