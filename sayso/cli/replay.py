"""`sayso replay` and `sayso history`: checking a release against the runs that it will inherit."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer
from temporalio.client import WorkflowHistory
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.worker import Replayer

from sayso.cli import histories
from sayso.cli.histories import TYPES, Found
from sayso.cli.options import DevDir
from sayso.cli.screen import say
from sayso.core.errors import SaysoError
from sayso.core.text import shorten
from sayso.runtime.payloads import CONVERTER
from sayso.workflows.sandbox import WORKFLOWS, sandbox

# The SDK reports a failed workflow task as a Rust structure with the message inside.
_MESSAGE = re.compile(r'message: "((?:[^"\\]|\\.)+)"')


def replay(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="History files, or folders of them."),
    ] = None,
    every_open: Annotated[
        bool, typer.Option("--open", help="Every open Sayso workflow on the task queue.")
    ] = False,
    data_dir: DevDir = None,
) -> None:
    """Check that runs replay under this release, and so would go on after a deploy.

    It runs no tool and no model, and changes nothing. The exit status is 1 if any fails.
    """
    if bool(files) == every_open:
        raise typer.BadParameter("give either history files or --open.")

    if files:
        found = histories.in_files(files)
    else:
        found = histories.open_on_cluster(histories.find_cluster(data_dir), data_dir)
    checked = failed = 0

    async def report() -> None:
        nonlocal checked, failed
        async for name, fault in replayed(found):
            checked, failed = checked + 1, failed + bool(fault)
            if fault:
                say(f"{name}: {fault}")

    asyncio.run(report())
    noun = "history" if checked == 1 else "histories"
    if failed:
        raise SaysoError(f"{failed} of {checked} {noun} did not replay under this release.")
    typer.echo(f"{checked} {noun} replayed." if checked else "Nothing is open, so none to replay.")


def history(
    run: Annotated[str, typer.Argument(help="The id of a run, or of an external request.")],
    data_dir: DevDir = None,
) -> None:
    """Print a run's Temporal history as JSON, for `sayso replay` or Temporal's own tools.

    A run that has continued as new has several histories. This is the latest.
    """
    fetching = histories.fetch(histories.find_cluster(data_dir), run, data_dir)
    typer.echo(asyncio.run(fetching).to_json())


async def replayed(
    found: Found, workflows: Sequence[type] = WORKFLOWS
) -> AsyncIterator[tuple[str, str | None]]:
    """Replay each history, and yield its name with what went wrong, if anything did."""
    # The SDK would log each failure again, at length.
    quiet = Runtime(telemetry=TelemetryConfig(logging=None))
    log = logging.getLogger("temporalio")
    log.addHandler(silence := logging.NullHandler())
    try:
        with ThreadPoolExecutor(2) as threads, sandbox() as runner:
            replayer = Replayer(
                workflows=workflows,
                workflow_runner=runner,
                data_converter=CONVERTER,
                workflow_task_executor=threads,
                runtime=quiet,
            )
            async for name, history in found:
                yield name, history if isinstance(history, str) else await _fault(replayer, history)
    finally:
        log.removeHandler(silence)


async def _fault(replayer: Replayer, history: WorkflowHistory) -> str | None:
    events = history.events
    kind = events[0].workflow_execution_started_event_attributes.workflow_type.name
    if kind not in TYPES:
        return f"It is a history of {kind!r}, which is not one of Sayso's workflows."
    if [event.event_id for event in events] != list(range(1, len(events) + 1)):
        return "Some of its events are missing or out of order. Export it again."
    if not any(event.HasField("workflow_task_completed_event_attributes") for event in events):
        return None  # No worker has taken a step yet, so there is none to differ from.
    try:
        await replayer.replay_workflow(history)
    except Exception as error:
        inner = _MESSAGE.search(str(error))
        return shorten(" ".join((inner[1] if inner else str(error)).split()), 500)
    return None
