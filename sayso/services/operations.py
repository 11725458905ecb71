"""Readiness, and the metrics in Prometheus's text format."""

import asyncio
from collections.abc import Iterator, Mapping
from datetime import datetime
from types import SimpleNamespace
from typing import Any, get_args

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from sayso.core.requests.state import Kind
from sayso.core.wire.lanes import Lane
from sayso.ledger.queries.metrics import BOUNDS, Counts
from sayso.runtime.runtime import Runtime


async def check_ready(runtime: Runtime) -> None:
    """Raise `Unavailable` unless the ledger takes writes, and Temporal serves the namespace.

    The check changes nothing, so it passes with Temporal credentials that may read but not write.
    """
    await runtime.ledger.db.check()
    await runtime.temporal.check()


async def metrics(runtime: Runtime) -> bytes:
    """Return the metrics in Prometheus's text format."""
    counts, now = await runtime.ledger.metrics.counts(), await runtime.now()
    backlogs: dict[Lane, tuple[int, float]] = {}
    for found in await asyncio.gather(*map(runtime.temporal.backlogs, runtime.queues.in_use)):
        for lane, (count, age) in found.items():
            others, oldest = backlogs.get(lane, (0, 0))
            backlogs[lane] = others + count, max(oldest, age)
    families = [*_families(runtime, counts, now), *_capacity(runtime, backlogs)]
    return generate_latest(SimpleNamespace(collect=lambda: families))


def _capacity(runtime: Runtime, waiting: dict[Lane, tuple[int, float]]) -> Iterator[Metric]:
    slots = {lane: sum(p.slots.get(lane, 0) for p in runtime.processes.live) for lane in Lane}
    gauges: dict[str, tuple[str, Mapping[Lane, float]]] = {
        "slots": ("Slots of all live workers.", slots),
        "backlog": ("Work that waits for a slot.", {k: v[0] for k, v in waiting.items()}),
        "backlog_age_seconds": ("Age of the oldest.", {k: v[1] for k, v in waiting.items()}),
    }
    for name, (text, by_lane) in gauges.items():
        family = GaugeMetricFamily(f"sayso_{name}", text, labels=["lane"])
        for lane, value in by_lane.items():
            family.add_metric([str(lane)], value)
        yield family
    served = [runtime.queues.of_worker(each) for each in runtime.processes.workers]
    family = GaugeMetricFamily("sayso_task_queue_workers", "Live workers.", labels=["task_queue"])
    for queue in sorted(runtime.queues.in_use):
        family.add_metric([queue], served.count(queue))
    yield family


def _families(runtime: Runtime, counts: Counts, now: datetime) -> Iterator[Metric]:
    live = runtime.processes.live
    pending = GaugeMetricFamily("sayso_requests_pending", "Requests waiting.", labels=["kind"])
    for kind in get_args(Kind):
        pending.add_metric([kind], counts.requests.get((kind, "pending"), 0))
    yield pending
    waited = (now - (counts.oldest_pending or now)).total_seconds()
    gauges = {
        "oldest_wait_seconds": ("Age of the oldest pending request.", max(waited, 0)),
        "runs_stuck": ("Runs whose workflow cannot go on.", counts.stuck_runs),
        "workers": ("Live workers.", sum(process.role == "worker" for process in live)),
        "policy_versions": ("Policies in use.", len({p.policy_version for p in live})),
        "config_faults": (
            "Processes whose config file was refused.",
            sum(bool(p.config_fault) for p in live),
        ),
    }
    for name, (text, value) in gauges.items():
        yield GaugeMetricFamily(f"sayso_{name}", text, value)
    yield HistogramMetricFamily(
        "sayso_time_to_decide_seconds",
        "From a request's opening to its approval, rejection or answer.",
        list(zip([*map(str, BOUNDS), "+Inf"], counts.decided_within, strict=True)),
        counts.decided_seconds,
    )
    settled = {key: n for key, n in counts.requests.items() if key[1] != "pending"}
    yield _counter("requests_settled", "Requests by outcome.", ["kind", "status"], settled)
    ended = {(status,): n for status, n in counts.calls.items() if status != "open"}
    yield _counter("calls_ended", "Calls by outcome.", ["status"], ended)
    asked = {(agent,): usage.requests for agent, usage in counts.usage.items()}
    yield _counter("model_requests", "Replies from models.", ["agent"], asked)
    tokens = {(agent, "input"): usage.input_tokens for agent, usage in counts.usage.items()}
    tokens |= {(agent, "output"): usage.output_tokens for agent, usage in counts.usage.items()}
    yield _counter("model_tokens", "Tokens that models counted.", ["agent", "kind"], tokens)
    spent = {(agent,): dollars for agent, dollars in counts.dollars.items() if dollars}
    yield _counter("model_dollars", "The cost of replies with known prices.", ["agent"], spent)
    channels = runtime.config.channels
    failed = {(name,): counts.deliveries.get((name, "failed"), 0) for name in channels}
    yield _counter("deliveries_failed", "Notices given up on.", ["channel"], failed)
    retrying = sum(n for (_, status), n in counts.deliveries.items() if status == "retrying")
    yield GaugeMetricFamily("sayso_deliveries_retrying", "Notices being retried.", retrying)


def _counter(name: str, text: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = CounterMetricFamily(f"sayso_{name}", text, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
