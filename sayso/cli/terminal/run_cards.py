"""Runs and their events as a person reads them."""

from collections.abc import Iterable

from sayso.cli.terminal.printing import Screen, moment
from sayso.cli.terminal.request_cards import object_lines, tone_of
from sayso.core.runs.run import Event, Run


def run_card(screen: Screen, run: Run) -> list[str]:
    by = f" by {run.started_by}" if run.started_by else ""
    through = f" through {run.opened_by}" if run.opened_by not in (None, run.started_by) else ""
    cancelling = run.cancel_requested_by
    return [
        *screen.text(f"Run {run.id}", "bold"),
        *screen.field("Status", run.status, tone_of(run.status)),
        *screen.field("", cancelling and f"{cancelling} has asked to cancel it", "yellow"),
        *screen.field("Agent", run.agent),
        *screen.field("Started", moment(run.created_at) + by + through),
        *screen.field("Ended", moment(run.ended_at) if run.ended_at else None),
        *screen.field("Erased", moment(run.erased_at) if run.erased_at else None),
        *screen.field("Works for", run.parent_id),
        *screen.field("Continues", run.continues),
        *screen.field("Usage", str(run.usage) if run.usage.requests else None),
        *object_lines(screen, "Context", run.context),
        *screen.quote("Input", run.input),
        *screen.quote("Output", run.output),
        *screen.quote("Error", run.error, "red"),
    ]


def event_lines(screen: Screen, event: Event) -> list[str]:
    asks = event.kind == "call.assessed" and event.data.get("effect") == "ask"
    if asks and not event.data.get("errors"):
        return []  # The request's opening, just after it, says the same.
    said = "Agent: " if event.kind == "model.said" else ""
    tone = tone_of(event.kind.partition(".")[2])
    return screen.text(said + event.summary, tone, f"  {event.at.astimezone():%H:%M:%S}  ")


def timeline(screen: Screen, events: Iterable[Event]) -> list[str]:
    lines, day = [], None
    for event in events:
        if day != (day := event.at.astimezone().date()):
            lines += screen.text(str(day), "dim", "  ")
        lines += event_lines(screen, event)
    return lines
