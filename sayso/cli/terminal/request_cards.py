"""Laying out a request for a terminal."""

from collections.abc import Iterable
from datetime import UTC, datetime

from sayso.cli.terminal import arguments
from sayso.cli.terminal.form import outline
from sayso.cli.terminal.message_cards import file_lines
from sayso.cli.terminal.printing import Printer, Tone, moment
from sayso.core.base import JsonObject
from sayso.core.people.end_users import plainly
from sayso.core.people.principals import Principal
from sayso.core.requests.decisions import Decision
from sayso.core.requests.permissions import Permissions, permissions
from sayso.core.requests.reveals import Revelation
from sayso.core.requests.revisions import Revision
from sayso.core.requests.state import Opinion, Request, RuleState
from sayso.core.wording import differences, statements
from sayso.core.wording.differences import Difference
from sayso.core.wording.durations import format_duration
from sayso.core.wording.layouts import Block, lay_out
from sayso.core.wording.text import call_summary, counted, shorten, visible_json

_TONES: dict[str, Tone] = {
    **dict.fromkeys(("approved", "answered", "completed"), "green"),
    **dict.fromkeys(("pending", "waiting", "opened", "reopened", "retrying"), "yellow"),
    **dict.fromkeys(("rejected", "expired", "cancelled", "failed", "denied"), "red"),
    **dict.fromkeys(("stuck", "doubted", "unknown"), "red"),
}
CALL_TONES: dict[str, Tone] = {"accepted": "green", "working": "yellow", "failed": "red"}
_DIFF_TONES: dict[str, Tone] = {"+": "green", "-": "red"}
_SCREEN = 30


def can(request: Request, me: Principal) -> Permissions:
    """Work out what this person may do with the request at present."""
    return permissions(request, me, datetime.now(UTC))


def tone_of(word: str) -> Tone | None:
    return _TONES.get(word)


def about(request: Request) -> str:
    """Sum up a request for a list. The line may be cut, so nobody should decide on it alone."""
    if request.erased_at:
        return f"{request.tool or 'Question'}, erased"
    if request.kind == "question":
        return shorten(request.question or "", 160)
    return call_summary(request.tool or "", request.arguments)


def tool_of(request: Request) -> str | None:
    return f"{request.tool} on {request.server}" if request.server else request.tool


def time_left(request: Request) -> str:
    seconds = (request.expires_at - datetime.now(UTC)).total_seconds()
    return format_duration(seconds) if seconds > 0 else "overdue"


def status(request: Request) -> str:
    """Return a request's status as a phrase that completes "the request is ..."."""
    line = statements.status_line(request)
    return line[0].lower() + line[1:]


def request_card(printer: Printer, request: Request) -> list[str]:
    """Show everything about a request, with nothing cut."""
    title = "Question" if request.kind == "question" else "Approval request"
    lines = printer.text(f"{title} {request.id}", "bold")
    if not request.pending:
        lines += printer.field("Status", status(request), tone_of(request.status))
    if call := statements.of_call(request):
        lines += printer.field("Outcome", call.title, CALL_TONES[call.kind])
        lines += printer.quote("", call.quoted)
    starter = f", started by {request.started_by}" if request.started_by else ""
    lines += printer.field("Agent", request.agent + starter)
    lines += printer.field("End user", request.end_user)
    lines += printer.field("Works for", " > ".join(request.above))
    lines += printer.field("Run", request.run_id)
    lines += printer.quote("Session", request.session)
    lines += object_lines(printer, "Context", request.context)
    lines += printer.quote("Task", request.task)
    lines += printer.quote("It said", request.last_words)
    if request.kind == "approval" or request.tool != "ask_human":
        lines += printer.field("Tool", tool_of(request), "bold")
    revised = [line for each in request.revisions for line in _revision(printer, request, each)]
    lines += revised
    if request.arguments:
        blocks, rest = lay_out(request.tool, request.arguments)
        lines += [line for b in blocks if not b.is_difference for line in _block(printer, b)]
        lines += object_lines(printer, "Arguments", rest)
        lines += [line for b in blocks if b.is_difference for line in _block(printer, b)]
        lines += _guesses(printer, request)
        if request.omitted:
            lines += printer.quote(
                "Not sent", f"{', '.join(request.omitted)} (shown with defaults)"
            )
    elif request.erased_at:
        lines += printer.field("Erased", moment(request.erased_at))
    elif request.kind == "approval":
        lines += printer.field("Arguments", "none")
    lines += file_lines(printer, request.files)
    lines += object_lines(printer, "Facts", request.facts)
    failure = request.facts_error and f"They could not be looked up: {request.facts_error}"
    lines += printer.quote("Facts", failure, "yellow")
    lines += printer.quote("Preview", request.preview, exact=True)
    lines += printer.quote("Question", request.question, "bold")
    for number, choice in enumerate(request.choices or (), 1):
        lines += printer.quote(f"[{number}]", choice)
    if request.form:
        lines += printer.quote("Form", outline(request.form))
    if revised and len(lines) - len(revised) > _SCREEN:  # It has scrolled out of sight by now.
        lines += revised
    for rule in request.rules:
        lines += _rule(printer, request, rule)
    for moved in request.reassignments:
        lines += printer.field("Handed on", f"{moved.headline} at {moment(moved.at)}")
        lines += printer.quote("", moved.reason)
    for reveal in request.reveals:
        lines += printer.field("Revealed", f"by {reveal.by} at {moment(reveal.at)}")
    lines += _decisions(printer, request, request.decisions)
    if request.pending:
        lines += printer.field("Time left", _deadline(request)) + _obstacle(printer, request)
    return lines


def _obstacle(printer: Printer, request: Request) -> list[str]:
    if (obstacle := statements.of_obstacle(request)) is None:
        return []
    lines = printer.field("Warning", f"{obstacle.title}. {obstacle.detail}", "red")
    return lines + printer.quote("", obstacle.quoted)


def object_lines(printer: Printer, label: str, value: JsonObject | None) -> list[str]:
    return printer.quote(label, "\n".join(arguments.readable(value)), exact=True) if value else []


def _guesses(printer: Printer, request: Request) -> list[str]:
    sizes = [
        f"{_path(guess.path)}: {counted(guess.length, 'character')}"
        for guess in request.guesses or ()
    ]
    lead = printer.field("Masked", "by a guess, which an approver can reveal:", "yellow")
    return sizes and lead + printer.quote("", "\n".join(sizes), exact=True)


def revealed_lines(printer: Printer, revealed: Revelation) -> list[str]:
    """Write each value as a JSON string, so that its spaces and invisible characters show."""
    values = (f"{_path(each.path)}: {visible_json(each.text)}" for each in revealed.values)
    return printer.quote("Revealed", "\n".join(values), exact=True)


def _path(path: str) -> str:
    return visible_json(path)[1:-1]


def _block(printer: Printer, block: Block) -> list[str]:
    if not block.is_difference:
        return printer.quote(block.kind, block.text, "bold", exact=True)
    lines: list[str] = []
    for (sign, _), line in zip(block.lines, block.text.split("\n"), strict=False):
        lines += printer.quote("" if lines else block.kind, line, _DIFF_TONES.get(sign), exact=True)
    return lines


def _revision(printer: Printer, request: Request, revision: Revision) -> list[str]:
    at = f", {moment(revision.at)}" if revision.at else ""
    lines = printer.field("Revision", f"{revision.revision}: {revision.headline}{at}", "yellow")
    lines += printer.field("", revision.caveat, "dim")
    latest = request.arguments if revision.revision == request.revision else None
    return lines + difference_lines(printer, "", differences.of_revision(revision, latest))


def difference_lines(printer: Printer, label: str, found: Iterable[Difference]) -> list[str]:
    lines: list[str] = []
    for sign, pieces in (line for each in found for line in differences.lines_of(each)):
        text, tone = differences.plain(sign, pieces), _DIFF_TONES.get(sign)
        lines += printer.quote("" if lines else label, text, tone, exact=True)
    return lines


def news(printer: Printer, before: Request, after: Request) -> list[str]:
    """Return the votes, opinions and warnings that have come since `before`, in one revision."""
    lines = []
    for old, new in zip(before.rules, after.rules, strict=True):
        lines += _opinions(printer, new.opinions[len(old.opinions) :])
    lines += _decisions(printer, after, after.decisions[len(before.decisions) :])
    lines += printer.field("Needs", statements.still_needs(after)) if lines else []
    if before.cannot_run != after.cannot_run:
        lines += _obstacle(printer, after) or printer.field("Workers", "One can run it now.")
    return lines


def _deadline(request: Request) -> str:
    first = [rule for rule in request.unmet if rule.deadline == request.expires_at]
    stops = request.run_id and any(rule.on_timeout == "stop" for rule in first)
    end = "the run stops" if stops else "it expires"
    return f"{time_left(request)} ({end} at {moment(request.expires_at)})"


def _rule(printer: Printer, request: Request, rule: RuleState) -> list[str]:
    if request.kind == "question":
        return printer.field("Asked of", " or ".join(statements.asked(rule) or ["any person"]))
    facts = [f"approved by {', '.join(map(plainly, rule.votes))}"] if rule.votes else []
    if rule.met:
        facts.append("met")
    elif request.pending:
        barred = not rule.self_approval and request.started_by
        facts.append(
            f"needs {statements.rule_needs(rule)}"
            + (f", not {request.started_by}" if barred else "")
        )
        facts += [f"decider {rule.decider} is looking at it"] if rule.awaits_decider else []
    else:
        facts.append("not met")
    lines = printer.field("Rule", f"{rule.name}: {'; '.join(facts)}")
    lines += printer.field("", rule.reason)
    lines += printer.field("", rule.error and f"Its condition failed: {rule.error}", "yellow")
    lines += printer.field("", rule.budget, "yellow") + printer.field("", rule.note, "yellow")
    return lines + _opinions(printer, rule.opinions)


def _opinions(printer: Printer, opinions: Iterable[Opinion]) -> list[str]:
    lines = []
    for opinion in opinions:
        sure = "" if opinion.confidence is None else f" (confidence {opinion.confidence:.2f})"
        lines += printer.field(
            "Decider", f"{opinion.decider} {statements.PAST_TENSE[opinion.verdict]}{sure}"
        )
        lines += printer.quote("", opinion.reason)
    return lines


def _decisions(printer: Printer, request: Request, decisions: Iterable[Decision]) -> list[str]:
    lines = []
    for decision in decisions:
        if decision.role == "decider":  # It is shown with its rule.
            continue
        who = f"a grant from {decision.by}" if decision.role == "grant" else decision.credit
        did = statements.did(request, decision)
        old = f" revision {decision.revision}" if decision.revision != request.revision else ""
        lines += printer.field("Decision", f"{who} {did}{old} at {moment(decision.at)}")
        lines += printer.quote("", decision.answer or decision.reason or decision.comment)
        lines += printer.quote("Private", decision.note)
    return lines
