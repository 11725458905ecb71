"""The benchmark does the work that it reports. Nothing here asserts a speed."""

import json
import subprocess
import sys
from argparse import Namespace
from contextlib import nullcontext
from functools import partial

import pytest

from benchmarks import __main__ as command
from benchmarks import commands, lab, record, report, settled, streams, suggestions, words
from benchmarks.lab import ROOT, Contender
from benchmarks.report import Target
from benchmarks.users import WrongResult
from tests.support.processes import HURRIED, environment


@pytest.fixture
def in_process(monkeypatch, postgres):
    """Measure and report a section as the command does, but here, on the tests' PostgreSQL."""
    monkeypatch.setattr(lab, "Postgres", lambda folder, durable: nullcontext(postgres))

    async def measure(name, *sizes):
        monkeypatch.setattr(sys, "argv", ["benchmarks", name, *sizes])
        sections = await command._measure(name, command._options())
        assert sections[name].about in report.markdown({}, sections, True)
        return json.loads(json.dumps(sections[name], default=report.plain))

    return measure


def measured(section, sizes, folder):
    """Run a section, and return the figures of all that ran and what it printed."""
    ended = subprocess.run(
        [sys.executable, "-m", "benchmarks", section, *sizes, "--json", folder / "figures.json"],
        cwd=ROOT,
        env=environment(),
        capture_output=True,
        text=True,
        timeout=170,
    )
    assert ended.returncode == 0, ended.stderr
    return json.loads((folder / "figures.json").read_text())["sections"], ended.stdout


def test_every_contender_reads_waits_is_approved_and_runs_its_tool_once(tmp_path):
    sizes = ["--rounds", "1", "--runs", "2", "--concurrency", "2", "--decisions", "1"]
    sections, printed = measured(
        "peers", [*sizes, "--held", "0", "--reads", "2", "--adopted"], tmp_path
    )
    peers = sections["peers"]
    # Two to warm up, two together and one alone.
    assert {row["contender"]: row["runs checked"] for row in peers["rows"]} == {
        "sayso": 5,
        "adopted": 5,
        "hand-written": 5,
        "pydantic-ai": 5,
        "langgraph": 5,
    }
    assert "after 2 allowed reads" in printed
    assert len(peers["targets"]) == 3
    assert all(f"| {target['measure']} |" in printed for target in peers["targets"])
    assert "A short run" in printed


async def test_approvals_are_timed_while_every_slow_call_is_held(in_process):
    sizes = ["--held", "3", "--rounds", "2", "--decisions", "1", "--against", "hand-written"]
    busy = await in_process("busy", *sizes)
    # The peer is there twice: on its default slots, and on two for each held call.
    assert [row["inside model calls"] for row in busy["rows"]] == [3, 3, 3]
    sayso, *peers = (row["95th percentile, ms"] for row in busy["rows"])
    assert [target["value"] for target in busy["targets"]] == [sayso / min(peers)]


async def test_each_clients_installed_hook_is_timed(in_process, monkeypatch):
    monkeypatch.setattr(lab, "Dev", partial(lab.Dev, program=HURRIED))
    assert len((await in_process("hook", "--calls", "1"))["rows"]) == 3


async def test_each_page_is_timed_on_both_ledgers_for_each_viewer(in_process, monkeypatch):
    monkeypatch.setattr(settled, "_WARM_UP", 0)
    monkeypatch.setattr(settled, "_SAMPLES", 2)
    # It raises unless each page holds what it should.
    section = await settled.measure(Namespace(settled=100))
    assert len({(row["page"], row["as"]) for row in section.rows}) == 15
    assert section.targets[0].value == max(row["times"] for row in section.rows)


async def test_runs_are_measured_beside_each_kind_of_idle_connection(in_process, monkeypatch):
    monkeypatch.setattr(streams, "_QUIET_SECONDS", 0.1)
    section = await in_process("streams", "--streams", "3", "--runs", "2", "--repeats", "1")
    (target,) = section["targets"]
    assert len(section["rows"]) == 6
    assert target["value"] == max(row["times"] for row in section["rows"][1:])


async def test_every_streamed_piece_is_timed_and_adds_nothing_to_a_history(in_process, monkeypatch):
    monkeypatch.setattr(words, "_SECONDS", 0.4)
    section = await in_process("words", "--replies", "3")
    assert [row["pieces"] for row in section["rows"]] == [3 * 6, 2 + 4]
    assert section["targets"][1]["value"] == 0


async def test_a_late_message_of_a_long_chat_is_compared_with_an_early_one(in_process):
    # It raises unless each message gets the right reply.
    section = await in_process("long_chat", "--messages", "20")
    assert len(section["rows"]) == 3
    assert section["targets"][0]["value"] == section["rows"][0]["ratio"] > 0


@pytest.mark.parametrize(
    ("trace", "complaint"),
    [("", "0 times for A0"), ("A0 1\nA0 2\n", "2 times for A0"), ("A0 1\nA1 2\n", "for A1")],
)
def test_a_tool_that_ran_never_twice_or_unapproved_voids_the_figures(tmp_path, trace, complaint):
    (tmp_path / "trace").write_text(trace)

    with pytest.raises(WrongResult, match=complaint):
        Contender("sayso", None, {}, tmp_path).tool_starts(["A0"])


@pytest.mark.parametrize("times", [0, 2])
def test_a_read_that_was_skipped_or_repeated_voids_the_figures(tmp_path, times):
    (tmp_path / "trace").write_text("read 0 of A0 1\n" + "read 1 of A0 2\n" * times + "A0 3\n")

    with pytest.raises(WrongResult, match=f"{times} times for read 1 of A0"):
        Contender("sayso", None, {}, tmp_path, reads=2).tool_starts(["A0"])


async def test_a_trace_is_measured_and_a_wrong_write_would_be_counted(tmp_path):
    lines = [
        {
            "session": f"m/{n}/0",
            "tool": "get_file",
            "arguments": {"name": f"f{n}"},
            "expected": n > 0,
        }
        for n in range(20)
    ]
    lines += [lines[1] | {"tool": "sh", "arguments": {"command": c}} for c in ("ls", "ls > a")]
    (trace := tmp_path / "trace.jsonl").write_text("\n".join(map(json.dumps, lines)))
    options = Namespace(trace=[trace], splits=10)

    assert (await commands.measure(options)).rows[-1]["%"] == 50
    # In some halvings the one refusal is among the tasks that the rule is only tried on.
    assert 0 < (await suggestions.measure(options)).targets[1].value < 10


def test_a_miss_is_shown_as_a_miss():
    delay = Target("Delay", 1.2, "times", must=1.5, aim=1).row()
    rate = Target("Rate", 8, "/s", must=9, aim=7, at_least=True).row()

    assert (delay["must"], delay["aim"]) == ("≤ 1.5: met", "≤ 1: **MISSED**")
    assert (rate["must"], rate["aim"]) == ("≥ 9: **MISSED**", "≥ 7: met")


async def test_the_jobs_on_a_whole_ledger_are_measured_doing_all_of_it():
    async with lab.opened() as bench:
        # It raises unless each job reports every run.
        figures = await record._jobs(bench, "SQLite", 20)
    assert figures.keys() == {"verify", "rotate", "retention"}
    assert all(megabytes > 0 for megabytes, _ in figures.values())
