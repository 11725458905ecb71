"""What the chain and encryption cost a run, and the memory of the jobs that read a whole ledger."""

import asyncio
import sys
import time
from argparse import Namespace
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import psutil

from benchmarks import lab
from benchmarks.lab import say
from benchmarks.peers import OWN_CPU, RATE, Trial
from benchmarks.report import Section, Spread, Target
from benchmarks.users import WrongResult
from sayso.core.calls import outcomes
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call, Terms, Verdict
from sayso.core.people.principals import Principal
from sayso.core.requests import machine
from sayso.core.requests.decisions import Decision
from sayso.core.requests.state import MaskedSubject
from sayso.core.wire.workflow_inputs import RunInput
from sayso.ledger import Ledger
from sayso.ledger.calls import calls, executions
from sayso.ledger.db.crypto_keys import Keys, SigningKey, new_key
from sayso.ledger.db.database import Tx
from sayso.ledger.requests import requests
from sayso.ledger.runs import owners, runs
from sayso.runtime.retention import erase_ended_before
from sayso.runtime.runtime import open_ledger
from sayso.runtime.settings import Settings
from tests.support.processes import SAYSO, Sayso

_KEY, _NEXT_KEY = new_key(), new_key()
_KEYS = {"SAYSO_ENCRYPTION_KEYS": _KEY, "SAYSO_SIGNING_KEY": (_SIGNING := new_key())}
# Each with what it must print for so many runs.
_JOBS = {
    "verify": ((*SAYSO, "audit", "verify"), "Intact: {:,} calls"),
    "rotate": ((*SAYSO, "keys", "rotate"), "The ledger needs no other key"),
    "retention": ((sys.executable, "-m", "benchmarks.record"), "Erased {:,}."),
}


async def measure(options: Namespace) -> Section:
    rows, targets = [], []
    for database in ("SQLite", "PostgreSQL"):
        async with lab.opened() as bench:
            taken = await _throughput(bench, database, options)
        rates = {name: samples[RATE] for name, samples in taken.items()}
        base = next(iter(rates))
        for name, samples in rates.items():
            # Rounds are compared in pairs, since the machine's speed drifts between them.
            shares = [
                100 * ours / theirs for ours, theirs in zip(samples, rates[base], strict=True)
            ]
            figures = {RATE: Spread(samples), "% of the first": Spread(shares)}
            figures[OWN_CPU] = Spread(taken[name][OWN_CPU])
            rows.append({"ledger": database, "what": name, **figures})
        about = f"Throughput with both keys, against {base}, on {database}"
        targets.append(Target(about, median(shares), "%", 90, at_least=True))
        async with lab.opened() as bench:
            small, large = [
                await _jobs(bench, database, size) for size in (options.kept // 10, options.kept)
            ]
        for job in _JOBS:
            (less, _), (more, seconds) = small[job], large[job]
            rows.append(
                {"ledger": database, "what": job, "MB at a tenth": less, "MB": more, "s": seconds}
            )
        growth = max(large[job][0] / small[job][0] for job in _JOBS)
        targets.append(
            Target(f"Their memory at ten times the rows, on {database}", growth, "times", 1.2)
        )
    about = (
        f"The work of `peers`, with the API and the worker apart: {options.rounds} rounds in "
        f"rotating order, each of {options.runs} runs. Then each job's peak memory on an encrypted "
        f"and signed ledger of {options.kept:,} runs, each with one approved call."
    )
    return Section(about, targets, rows)


async def _throughput(bench: lab.Lab, database: str, options: Namespace) -> dict[str, dict]:
    kinds = (
        {"the baseline": {"PYTHONPATH": str(options.baseline.resolve())}}
        if options.baseline
        else {}
    )
    trials = []
    for name, env in (kinds | {"no keys": {}, "both keys": _KEYS}).items():
        ledger = bench.new_ledger(database)
        trials.append(Trial(await bench.api_and_worker(name, ledger, env=env), bench))
        await trials[-1].crowd(min(options.runs, 2 * options.concurrency), options.concurrency)
        trials[-1].samples.clear()
    for number in range(options.rounds):
        say(f"record: {database}, round {number + 1} of {options.rounds}")
        first = number % len(trials)
        for trial in trials[first:] + trials[:first]:
            await trial.crowd(options.runs, options.concurrency)
    for trial in trials:
        trial.check()
    return {trial.contender.name: trial.samples for trial in trials}


async def _jobs(bench: lab.Lab, database: str, size: int) -> dict[str, tuple[float, float]]:
    say(f"record: {database}, {size:,} runs")
    url = bench.new_ledger(database)
    with closing(Ledger(url, Keys(_KEY), SigningKey(_SIGNING))) as ledger:
        await ledger.migrate()
        for first in range(0, size, 100):
            with ledger.db.writing() as tx:
                for number in range(first, min(first + 100, size)):
                    add_run(tx, number)
    folder, env = bench.home("jobs")
    env |= _KEYS | {"SAYSO_DATABASE_URL": url, "SAYSO_ENCRYPTION_KEYS": f"{_NEXT_KEY},{_KEY}"}
    return {
        name: await _peak(bench.own(Sayso(cwd=folder, env=env, program=command)), said.format(size))
        for name, (command, said) in _JOBS.items()
    }


def add_run(tx: Tx, number: int) -> None:
    """Write a run with one approved call, by the functions that a worker uses."""
    run_id, call_id, terms = f"run_{number}", f"call_{number}", Terms(name="any", timeout=60)
    task = f"The kettle in order A-{number} arrived cracked. Can I have my money back?"
    call = Call(agent="support", tool="refund", arguments={"order_id": f"A-{number}", "amount": 49})
    verdict = Verdict(effect="ask", reason="", terms=(terms,))
    subject = Subject(shown=MaskedSubject(agent="support", task=task)).with_call(call, verdict)
    runs.ensure(tx, run_id, RunInput(agent="support", input=task))
    row = calls.add(tx, call_id, subject, run_id)
    ids = {"id": f"req_{number}", "run_id": run_id, "call_id": call_id, "subject": subject.ref}
    state = machine.open_request([terms], tx.now, kind="approval", **ids)
    stored = requests.insert(tx, state, subject, None)
    vote = Decision(id="d", action="approve", by="ana", via="api", at=tx.now, comment="Fine.")
    requests.save(tx, stored, machine.decide(state, vote, Principal(name="ana")))
    executions.start(tx, f"exec_{number}", row, "worker", None)
    calls.close(tx, call_id, outcomes.succeeded("Refunded."))
    runs.end(tx, owners.run_of(tx, run_id), "completed", None, "Done.")


async def _peak(program: Sayso, expected: str) -> tuple[float, float]:
    """Run a program to its end. Return the most megabytes that it held, and its seconds."""
    began, peak = time.perf_counter(), 0
    process = psutil.Process(program.start().process.pid)
    while program.process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        await asyncio.sleep(0.02)
    if program.process.returncode or expected not in program.output:
        raise WrongResult(f"{program.command[-1]} did not say {expected!r}: {program.output}")
    return peak / 1e6, time.perf_counter() - began


async def _apply_retention() -> None:
    async with open_ledger(Settings(data_dir=Path())) as ledger:
        print(f"Erased {await erase_ended_before(ledger, datetime.now(UTC)):,}.")


if __name__ == "__main__":
    asyncio.run(_apply_retention())
