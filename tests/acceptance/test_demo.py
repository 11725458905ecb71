"""The main job, done by pasting the commands that `sayso demo` prints."""

import re
import sqlite3
import subprocess
from contextlib import closing

from sayso.agents.scripted import call
from tests.support.model_servers import ModelServer
from tests.support.processes import Dev, environment, run_sayso, wait_until
from tests.support.servers import free_port


def paste(demo, pattern):
    """Run, in a shell, the printed command that matches."""
    line = re.search(rf"^  (\S.*{pattern}.*)$", demo.output, re.MULTILINE)[1]
    done = subprocess.run(
        line, shell=True, cwd=demo.cwd, env=environment(), capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def shop(demo, query):
    with closing(sqlite3.connect(demo.cwd / ".sayso" / "shop.db")) as db:
        return db.execute(query).fetchall()


def pending(http):
    items = http.get("/v1/requests", params={"status": "pending"}).json()["items"]
    return {request["run_id"]: request for request in items}


def test_a_refund_waits_through_the_death_of_every_process_and_is_made_once(tmp_path):
    refunds = "SELECT order_id, cents, approved_by FROM refunds"
    with Dev("demo", cwd=tmp_path) as demo, demo.http() as ana:
        demo.wait_for(" reply ")
        assert "The model is a script" in demo.output
        wait_until(lambda: len(pending(ana)) == 5)
        status, said = paste(demo, " reply ")
        assert status == 0, said
        demo.wait_for(" approve ")
        before = pending(ana)
        assert before["demo-broken-kettle"]["arguments"]["amount"] == 49
        assert "Maya Okafor" in before["demo-broken-kettle"]["preview"]

        demo.kill()
        assert shop(demo, refunds) == []
        demo.start()

        assert pending(ana) == before
        demo.wait_for(" approve ")
        status, said = paste(demo, " approve ")
        assert status == 0, said
        demo.wait_for("The run is over (completed)")
        assert shop(demo, refunds) == [("A-1001", 4900, "ana")]

        status, said = paste(demo, " approve ")
        assert status != 0
        assert "ana" in said
        assert "Refunds in .sayso/shop.db: 1\n" in paste(demo, "-m sayso.dev.demo")[1]
        assert len(ana.get("/v1/runs").json()["items"]) == 5

        the_other_tickets_end_as_their_rules_say(demo, before)


def the_other_tickets_end_as_their_rules_say(demo, waiting):
    def approve(run_id, name):
        with demo.http(name) as http:
            return http.post(f"/v1/requests/{waiting[run_id]['id']}/approve", json={})

    assert approve("demo-large-refund", "ana").status_code == 403
    assert approve("demo-large-refund", "ben").json()["status"] == "pending"
    assert approve("demo-large-refund", "cy").json()["status"] == "approved"
    assert approve("demo-erase-customer", "dee").json()["status"] == "approved"
    assert approve("demo-late-delivery", "ana").json()["status"] == "approved"
    with demo.http() as ana:
        ana.post(f"/v1/requests/{waiting['demo-cancel-order']['id']}/reject", json={})
        for run_id in waiting:
            assert ana.get(f"/v1/runs/{run_id}?wait=30").json()["status"] == "completed"
    assert shop(demo, "SELECT cents FROM refunds") == [(4900,), (234000,)]
    assert shop(demo, "SELECT address FROM outbox") == [("jon@example.com",)]
    assert shop(demo, "SELECT * FROM customers WHERE id = 'C-3'") == []
    assert "Warning" not in demo.output


def test_a_model_that_cannot_be_used_is_refused_before_any_ticket_starts(tmp_path):
    ports = ("--port", free_port(), "--temporal-port", free_port())
    done = run_sayso("demo", "--model", "nobody:nothing", *ports, cwd=tmp_path)
    assert done.returncode != 0
    assert "--model nobody:nothing cannot be used" in done.stderr
    assert not (tmp_path / ".sayso" / "ledger.db").exists()


def test_a_named_model_takes_the_scripts_place(tmp_path):
    with (
        ModelServer(call("find_order", order_id="A-1001"), lambda seen: seen.results[0]) as server,
        Dev("demo", "--model", "openai:gpt-5.6", cwd=tmp_path, env=server.environment) as demo,
    ):
        demo.wait_for("The run is over (completed)")
        assert "Maya Okafor" in demo.output
        assert "The model is a script" not in demo.output
