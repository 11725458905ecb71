"""Measure Sayso beside its peers and against its targets. Prints Markdown.

The exit status is 1 if a section could not be measured. A missed target is only reported.
"""

import argparse
import asyncio
import json
import os
import shlex
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks import lab, machine, peers, report
from benchmarks.report import Section
from tests.support.servers import free_port

SECTIONS = (
    *("peers", "busy", "steps", "waiting", "listing", "settled", "startup", "inbox", "gateway"),
    *("streams", "words", "long_chat", "scaling", "policy", "commands", "suggestions", "hook"),
    "record",
)
_LEDGERS = ("PostgreSQL", "SQLite")
_HELD, _ABOUT_HELD = 500, "busy: runs held inside model calls; with 0, peers leaves busy out"
_ABOUT_READS = "peers, busy: allowed read-only calls before the gated call, one in each turn"
_SIZES = (
    ("--rounds", 5, "peers, busy, record: rounds"),
    ("--runs", 40, "peers, streams, record: runs in a round, for each contender"),
    ("--concurrency", 8, "peers, waiting, listing: runs in flight"),
    ("--decisions", 20, "peers, busy: timed decisions in a round, for each contender"),
    ("--step", 200, "steps: the late step, compared with a tenth of it"),
    ("--pending", 10_000, "waiting, listing: runs left waiting, compared with a tenth of them"),
    ("--idle", 30, "waiting: seconds for which idle CPU is measured"),
    (
        "--repeats",
        3,
        "steps, startup, streams, scaling, policy: long runs, starts of sayso dev, and rounds",
    ),
    ("--streams", 500, "streams: idle connections"),
    ("--replies", 200, "words: replies that stream at once"),
    ("--messages", 500, "long_chat: messages in a conversation, compared with a tenth of them"),
    ("--splits", 200, "suggestions: random halvings of the tasks"),
    ("--calls", 40, "hook: timed calls for each client"),
    ("--kept", 10_000, "record: runs in the ledger, compared with a tenth of them"),
    ("--settled", 100_000, "settled: requests in the ledger, compared with a tenth of them"),
    ("--rules", 1000, "policy: rules, with three times as many people"),
)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)")
    for flag, default, about in _SIZES:
        add(flag, type=_count, default=default, metavar="N", help=f"{about} (default: {default})")
    add("--held", type=int, default=_HELD, metavar="N", help=f"{_ABOUT_HELD} (default: {_HELD})")
    add("--reads", type=int, default=0, metavar="N", help=f"{_ABOUT_READS} (default: 0)")
    add("--adopted", action="store_true", help="in `peers`, add Pydantic AI's agent, adopted")
    add("--against", nargs="*", choices=peers.PEERS, default=peers.PEERS, help="only these peers")
    add(
        "--split",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="peers, steps: separate API and worker processes, or else `sayso dev`",
    )
    add(
        "--ledger",
        choices=_LEDGERS,
        default=_LEDGERS[0],
        help="peers, busy, steps, long_chat: the database",
    )
    add(
        "--profile",
        type=Path,
        metavar="DIR",
        help="peers, steps, words, long_chat: write py-spy's stacks here",
    )
    add(
        "--trace",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="commands, suggestions: recorded tool calls, as JSON Lines; may be repeated",
    )
    add("--baseline", type=Path, metavar="DIR", help="record: a checkout from before the chain")
    add("--json", type=Path, metavar="FILE", help="also write every sample here")
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}. Choose from: {', '.join(SECTIONS)}")
    if min(options.step, options.pending, options.kept, options.settled, options.messages) < 20:
        parser.error("--step, --pending, --kept, --settled and --messages must be 20 or more")
    if min(options.held, options.reads) < 0:
        parser.error("--held and --reads must be 0 or more")
    if options.baseline and not (options.baseline / "sayso" / "__init__.py").is_file():
        parser.error(f"--baseline: {options.baseline} is not a checkout of Sayso")
    if options.profile and not lab.find_py_spy():
        parser.error("--profile needs py-spy on the PATH: pip install py-spy")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    for missing in (path for path in options.trace if not path.is_file()):
        parser.error(f"--trace: there is no file {missing}")
    wanted = {*(options.sections or SECTIONS)}
    if "peers" in wanted and options.held:
        wanted.add("busy")  # It is the peers' second load.
    options.sections = [name for name in SECTIONS if name in wanted]
    return options


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


async def _measure(name: str, options: argparse.Namespace) -> dict[str, Section]:
    module = import_module(f"benchmarks.{'waiting' if name == 'listing' else name}")
    if name in ("waiting", "listing"):
        return await module.measure(options)
    if name in ("inbox", "gateway"):
        rows = report.rows_of(await module.measure())
        return {name: Section(module.__doc__.splitlines()[0], [], rows)}
    return {name: await module.measure(options)}


def main() -> int:
    options, about = _options(), machine.describe()
    about["Command"] = shlex.join(["python", "-m", "benchmarks", *sys.argv[1:]])
    # An API served in this process would otherwise register attributes in your own Temporal.
    os.environ["TEMPORAL_ADDRESS"] = f"127.0.0.1:{free_port()}"
    sections: dict[str, Section] = {}
    failed = []
    for name in options.sections:
        if name == "listing" and "waiting" in options.sections:
            continue  # Measured already, on the same runs.
        lab.say(f"{name}: starting")
        load, began = os.getloadavg()[0], time.monotonic()
        try:
            measured = asyncio.run(_measure(name, options))
        except Exception:
            traceback.print_exc()
            failed.append(name)
            measured = {name: Section("**FAILED**: the cause is on standard error.", [], [])}
        for section in measured.values():
            section.load, section.seconds = [load, os.getloadavg()[0]], time.monotonic() - began
        sections |= measured
        if options.json:
            document = {"machine": about, "sections": sections, "failed": failed}
            options.json.write_text(json.dumps(document, default=report.plain, indent=1))
    reduced = any(getattr(options, flag[2:]) < default for flag, default, _ in _SIZES)
    reduced |= "busy" in sections and options.held < _HELD
    print(report.markdown(about, sections, reduced))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
