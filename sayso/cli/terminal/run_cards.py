"""Laying out a run and its timeline for a terminal."""

from collections.abc import Iterable

from sayso.cli.terminal.message_cards import file_lines
from sayso.cli.terminal.printing import Printer, moment
from sayso.cli.terminal.request_cards import object_lines, tone_of
from sayso.core.runs.run import Event, Run
from sayso.core.wording.values import in_words


def run_card(printer: Printer, run: Run) -> list[str]:
    by = f" by {run.started_by}" if run.started_by else ""
    through = f" through {run.opened_by}" if run.opened_by not in (None, run.started_by) else ""
    cancelling = run.cancel_requested_by
    return [
        *printer.text(f"Run {run.id}", "bold"),
        *printer.field("Status", run.status, tone_of(run.status)),
        *printer.field("", cancelling and f"{cancelling} has asked to cancel it", "yellow"),
        *printer.field("Agent", run.agent),
        *printer.field("End user", run.end_user),
        *printer.field("Started", moment(run.created_at) + by + through),
        *printer.field("Ended", moment(run.ended_at) if run.ended_at else None),
        *printer.field("Erased", moment(run.erased_at) if run.erased_at else None),
        *printer.field("Works for", run.parent_id),
        *printer.field("Continues", run.continues),
        *printer.field("Usage", str(run.usage) if run.usage.requests else None),
        *object_lines(printer, "Context", run.context),
        *printer.quote("Input", run.input),
        *file_lines(printer, run.files),
        *printer.quote("Output" if run.result is None else "Result", _output(run)),
        *printer.quote("Error", run.error, "red"),
    ]


def _output(run: Run) -> str | None:
    return run.output if run.result is None else in_words(run.output or "", between="\n")


def event_lines(printer: Printer, event: Event) -> list[str]:
    asks = event.kind == "call.assessed" and event.data.get("effect") == "ask"
    if asks and not event.data.get("errors"):
        return []  # The request's opening, just after it, says the same.
    said = "Agent: " if event.kind == "model.said" else ""
    tone = tone_of(event.kind.partition(".")[2])
    return printer.text(said + event.in_words, tone, f"  {event.at.astimezone():%H:%M:%S}  ")


def timeline(printer: Printer, events: Iterable[Event]) -> list[str]:
    lines, day = [], None
    for event in events:
        if day != (day := event.at.astimezone().date()):
            lines += printer.text(str(day), "dim", "  ")
        lines += event_lines(printer, event)
    return lines
