"""What a scrape, a search and the overview cost when the ledger holds ten times as much."""

import re
import time
from argparse import Namespace
from contextlib import AsyncExitStack, closing
from statistics import median

import httpx2
import psycopg

from benchmarks import lab, record
from benchmarks.report import Section, Spread, Target
from benchmarks.users import WrongResult
from sayso.ledger import Ledger
from sayso.ledger.db import schema

_WRITTEN, _WARM_UP, _SAMPLES = 500, 8, 30
# Each with what its page must hold. Order A-7-0 is among the oldest.
_PAGES = {
    "`/metrics`": ("/metrics", "sayso_requests_settled_total"),
    "search for one old order": ("/?status=settled&q=A-7-0", "A-7-0"),
    "search for a common word": ("/?status=settled&q=kettle", "/requests/req_"),
    "search that finds nothing": ("/?status=settled&q=teapot", "No request matches"),
    "the overview": ("/overview", "Overview"),
}
_VIEWERS = {"ana": "an admin", "ben": "a reviewer of all", "cy": "a reviewer of a few"}


async def measure(options: Namespace) -> Section:
    few, many = sizes = options.settled // 10, options.settled
    times = {(page, viewer, size): [] for page in _PAGES for viewer in _VIEWERS for size in sizes}
    async with lab.opened() as bench, AsyncExitStack() as stack:
        browsers = {}
        for size in sizes:
            await _fill(url := bench.new_ledger("PostgreSQL"), size)
            user = (await bench.api_and_worker(f"settled {size}", url)).user
            for viewer in _VIEWERS:
                browser = httpx2.AsyncClient(
                    base_url=user.url.removesuffix("/v1"), headers=user.headers[viewer], timeout=60
                )
                browsers[viewer, size] = await _signed_in(await stack.enter_async_context(browser))
        for _ in range(_WARM_UP + _SAMPLES):
            for (page, viewer, size), samples in times.items():
                (path, expected), began = _PAGES[page], time.perf_counter()
                reply = await browsers[viewer, size].get(path)
                samples.append((time.perf_counter() - began) * 1000)
                if reply.status_code != 200 or expected not in reply.text:
                    raise WrongResult(f"{path} gave {reply.status_code}, without {expected!r}.")
    rows = []
    for page in _PAGES:
        for viewer, who in _VIEWERS.items():
            less, more = (times[page, viewer, size][_WARM_UP:] for size in sizes)
            figures = {f"{few:,}, ms": Spread(less), f"{many:,}, ms": Spread(more)}
            rows.append({"page": page, "as": who, **figures, "times": median(more) / median(less)})
    name = f"`/metrics`, search and the overview, at {many:,} settled against {few:,}"
    about = f"Two ledgers on PostgreSQL, asked in turn, {_SAMPLES} times for each page."
    return Section(about, [Target(name, max(row["times"] for row in rows), "times", 2, 1.2)], rows)


async def _signed_in(browser: httpx2.AsyncClient) -> httpx2.AsyncClient:
    (csrf,) = re.findall(r'name="csrf" value="(\w+)"', (await browser.get("/sign-in")).text)
    token = browser.headers["Authorization"].removeprefix("Bearer ")
    await browser.post("/sign-in", data={"csrf": csrf, "token": token})
    return browser


async def _fill(url: str, size: int) -> None:
    """Write some runs as a worker would, and copy them in SQL with ids and orders of their own."""
    lab.say(f"settled: {size:,} runs")
    written = min(size, _WRITTEN)
    with closing(Ledger(url)) as ledger:
        await ledger.migrate()
        with ledger.db.writing() as tx:
            for number in range(written):
                record.add_run(tx, number)
    with psycopg.connect(url, autocommit=True) as database:
        for name in ("runs", "calls", "executions", "requests", "audience"):
            columns = ", ".join(map(_copied, schema.metadata.tables[name].columns.keys()))
            names = ", ".join(schema.metadata.tables[name].columns.keys())
            database.execute(f"CREATE TEMP TABLE original AS SELECT * FROM {name}; TRUNCATE {name}")
            database.execute(
                f"INSERT INTO {name} ({names}) SELECT {columns} "
                f"FROM generate_series(0, {size // written - 1}) AS copy, original; "
                "DROP TABLE original"
            )
        database.execute(
            "UPDATE audience SET name = 'support'; INSERT INTO audience "
            "SELECT request_id, 'finance', run_id FROM audience WHERE request_id ~ '^req_\\d-0$'"
        )
        database.execute("VACUUM ANALYZE")


def _copied(column: str) -> str:
    if column in ("id", "run_id", "call_id", "request_id"):
        return f"{column} || '-' || copy"
    if column in ("search", "shown"):
        return rf"regexp_replace({column}, '([aA]-\d+)', '\1-' || copy, 'g')"
    if column.endswith("_at"):
        return f"{column} + copy * interval '1 millisecond'"
    return column
