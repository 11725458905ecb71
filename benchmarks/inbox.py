"""How long the inbox's first page takes over HTTP, with 10,000 requests pending."""

import asyncio
import json
import re
import statistics
import tempfile
import time
from pathlib import Path

import httpx2

from sayso.config import Config, config_from
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call
from sayso.core.requests import machine
from sayso.core.requests.state import MaskedSubject
from sayso.core.wire.workflow_inputs import RunInput
from sayso.ledger import Ledger
from sayso.ledger.db import values
from sayso.ledger.requests import requests
from sayso.ledger.runs import runs
from sayso.runtime.runtime import open_runtime
from sayso.runtime.settings import Settings
from sayso.server import serving
from tests.support.servers import free_port

PENDING = 10_000
_WARM_UP, _SAMPLES = 3, 40
_CONFIG = {
    "people": {
        "admin": {"groups": ["support"], "admin": True},
        "reviewer": {"groups": ["finance"]},
        "rarely_asked": {"groups": ["directors"]},
    },
    "rules": [
        {"when": "args.amount < 500", "effect": "ask", "approvers": ["support"]},
        {"when": "args.amount >= 500", "effect": "ask", "approvers": ["finance"]},
        {"when": "args.amount == 999", "effect": "ask", "approvers": ["directors"]},
    ],
}
# Half of the requests wait for each of the first two, and one in a thousand for the last.
_ROWS = {"admin": 50, "reviewer": 50, "rarely_asked": PENDING // 1000}


def _fill(ledger: Ledger, config: Config) -> None:
    """A waiting run for each request, written by the functions that a worker uses."""
    with ledger.db.writing() as tx:
        for n in range(PENDING):
            task = f"The kettle in order A-{n} arrived cracked. Can I have my money back?"
            arguments = {"order_id": f"A-{n}", "amount": n % 1000, "reason": "Arrived damaged"}
            call = Call(agent="support", tool="refund", arguments=arguments)
            verdict = config.policy.assess(call)
            shown = MaskedSubject(agent="support", task=task, last_words="I propose a refund. " * 5)
            subject = Subject(shown=shown).with_call(call, verdict)
            ids = {"id": f"req_{n}", "run_id": f"run_{n}", "call_id": f"call_{n}"}
            runs.ensure(tx, ids["run_id"], RunInput(agent="support", input=task))
            state = machine.open_request(
                verdict.terms,
                tx.now,
                kind="approval",
                subject=values.put(tx, subject, f"run_{n}"),
                **ids,
            )
            requests.insert(tx, state, subject, None)


async def _time(http: httpx2.AsyncClient, rows: int, path: str = "/") -> dict:
    took, cpu = [], []
    for _ in range(_WARM_UP + _SAMPLES):
        began, used = time.perf_counter(), time.process_time()
        page = await http.get(path)
        took.append((time.perf_counter() - began) * 1000)
        cpu.append((time.process_time() - used) * 1000)
        found = len(re.findall(r'href="/requests/', page.text))
        if (page.status_code, found) != (200, rows):
            raise RuntimeError(f"Expected {rows} rows, and got {found} with {page.status_code}.")
    took = took[_WARM_UP:]
    p95 = statistics.quantiles(took, n=20)[-1]
    return {
        "median_ms": round(statistics.median(took), 1),
        "p95_ms": round(p95, 1),
        "median_cpu_ms": round(statistics.median(cpu[_WARM_UP:]), 1),
    }


async def measure(database_url: str | None = None) -> dict:
    """On SQLite, unless given an empty database. The page reads only the ledger, so no Temporal."""
    config, port = config_from(_CONFIG), free_port()
    result: dict = {"pending": PENDING}
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data_dir=Path(folder), database_url=database_url)
        async with open_runtime(settings, config) as runtime:
            await asyncio.to_thread(_fill, runtime.ledger, config)
            async with (
                serving(runtime, "127.0.0.1", port),
                httpx2.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http,
            ):
                for name, rows in _ROWS.items():
                    http.cookies.clear()
                    form = await http.get("/sign-in")
                    (csrf,) = re.findall(r'name="csrf" value="(\w+)"', form.text)
                    token = await runtime.ledger.tokens.create(name)
                    await http.post("/sign-in", data={"csrf": csrf, "token": token})
                    result[name] = await _time(http, rows)
                    # A search that finds nothing has to read all of the viewer's requests.
                    result[f"{name}, searching"] = await _time(http, 0, "/?q=teapot")
    return result


if __name__ == "__main__":
    print(json.dumps(asyncio.run(measure()), indent=2))
