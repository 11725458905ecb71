"""Adopted agents of every framework, in real processes that are all killed at once."""

import threading

from sayso.testing import call
from tests.support.docs import ROOT
from tests.support.frameworks import FRAMEWORKS
from tests.support.model_servers import ModelServer
from tests.support.processes import HURRIED, Dev, wait_until

AGENTS = """
import os
import threading

import sayso
from tests.support.frameworks import FRAMEWORKS


def refund(order_id: str, amount: int) -> str:
    with open("paid", "a") as paid:
        print(order_id, amount, file=paid)
    if order_id.endswith("inside"):
        threading.Event().wait()
    return f"Refunded {amount} on {order_id}."


for name, framework in FRAMEWORKS.items():
    globals()[name] = sayso.adopt(framework.agent(os.environ["MODEL_URL"], refund), name)
"""


def test_nothing_runs_twice_and_the_model_reads_what_happened(tmp_path):
    """One run of each agent is waiting, one is inside its tool, and one is just past its tool."""
    was_killed, held = threading.Event(), []

    def turn(seen):
        if not seen.step:
            orders = [seen.input, f"{seen.input}2"] if "waiting" in seen.input else [seen.input]
            return [call("refund", order_id=order, amount=300) for order in orders]
        held.append(seen.input)
        was_killed.wait()
        return " | ".join(seen.results)

    def pending(http, run, count=1):
        def found():
            items = http.get(f"/v1/requests?run_id={run}&status=pending&wait=5").json()["items"]
            return len(items) == count and sorted(items, key=lambda each: str(each["arguments"]))

        return [f"/v1/requests/{request['id']}" for request in wait_until(found)]

    def output(http, run):
        return wait_until(lambda: http.get(f"/v1/runs/{run}?wait=5").json()["output"])

    (tmp_path / "agents_of_each.py").write_text(AGENTS)
    (paid := tmp_path / "paid").touch()
    with ModelServer(turn) as model:
        env = {"MODEL_URL": model.url, "PYTHONPATH": ROOT}
        with Dev("dev", "agents_of_each.py", cwd=tmp_path, env=env, program=HURRIED) as dev:
            with dev.http() as http:
                for name in FRAMEWORKS:
                    for run in (f"{name}-{when}" for when in ("waiting", "inside", "after")):
                        http.post("/v1/runs", json={"id": run, "agent": name, "input": run})
                    pending(http, f"{name}-waiting", 2)
                    for when in ("inside", "after"):
                        http.post(pending(http, f"{name}-{when}")[0] + "/approve", json={})
            wait_until(lambda: len(held) == 3 and len(paid.read_text().splitlines()) == 6)
            dev.kill()
            was_killed.set()

            with dev.start().http() as http:
                for name in FRAMEWORKS:
                    first, second = pending(http, run := f"{name}-waiting", 2)
                    edit = {"order_id": run, "amount": 120}
                    http.post(f"{first}/approve", json={"arguments": edit}).raise_for_status()
                    http.post(f"{second}/reject", json={"reason": "No"}).raise_for_status()
                    edited, rejected = output(http, run).split(" | ")
                    assert edited.endswith(f"Refunded 120 on {run}.") and "Rejected" in rejected
                for name in FRAMEWORKS:
                    assert output(http, f"{name}-after") == f"Refunded 300 on {name}-after."
                    (question,) = pending(http, f"{name}-inside")
                    http.post(f"{question}/reply", json={"answer": "It was paid."})
                    told = output(http, f"{name}-inside")
                    assert told.startswith("Outcome unknown") and "It was paid." in told
    ends = ("waiting 120", "inside 300", "after 300")
    assert sorted(paid.read_text().splitlines()) == sorted(
        f"{name}-{end}" for name in FRAMEWORKS for end in ends
    )
