"""Requests as a person reads them."""

from collections.abc import Iterable
from datetime import UTC, datetime

from sayso.cli.terminal import arguments
from sayso.cli.terminal.printing import Screen, Tone, moment
from sayso.core.arguments import fields
from sayso.core.base import JsonObject
from sayso.core.people.principals import Principal
from sayso.core.requests.decisions import Decision
from sayso.core.requests.permissions import Permissions, permissions
from sayso.core.requests.revisions import Revision
from sayso.core.requests.state import Opinion, Request, RuleState
from sayso.core.wording import statements
from sayso.core.wording.durations import format_duration
from sayso.core.wording.layouts import Block, lay_out
from sayso.core.wording.text import call_summary, shorten

_TONES: dict[str, Tone] = {
    **dict.fromkeys(("approved", "answered", "completed"), "green"),
    **dict.fromkeys(("pending", "waiting", "opened", "reopened", "retrying"), "yellow"),
    **dict.fromkeys(("rejected", "expired", "cancelled", "failed", "denied"), "red"),
    **dict.fromkeys(("stuck", "doubted", "unknown"), "red"),
}
CALL_TONES: dict[str, Tone] = {"accepted": "green", "working": "yellow", "failed": "red"}
DIFF_TONES: dict[str, Tone] = {"+": "green", "-": "red"}


def can(request: Request, me: Principal) -> Permissions:
    return permissions(request, me, datetime.now(UTC))


def tone_of(word: str) -> Tone | None:
    return _TONES.get(word)


def about(request: Request) -> str:
    """Sum up a request for a list. The line may be cut, so it is no ground for a decision."""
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
    """Say how a request stands, to follow the word "is"."""
    line = statements.status_line(request)
    return line[0].lower() + line[1:]


def request_card(screen: Screen, request: Request) -> list[str]:
    """Show everything about a request, with nothing cut."""
    title = "Question" if request.kind == "question" else "Approval request"
    lines = screen.text(f"{title} {request.id}", "bold")
    if not request.pending:
        lines += screen.field("Status", status(request), tone_of(request.status))
    if call := statements.of_call(request):
        lines += screen.field("Outcome", call.title, CALL_TONES[call.kind])
        lines += screen.quote("", call.quoted)
    starter = f", started by {request.started_by}" if request.started_by else ""
    lines += screen.field("Agent", request.agent + starter)
    lines += screen.field("Works for", " > ".join(request.above))
    lines += screen.field("Run", request.run_id)
    lines += screen.quote("Session", request.session)
    lines += object_lines(screen, "Context", request.context)
    lines += screen.quote("Task", request.task)
    lines += screen.quote("It said", request.last_words)
    if request.kind == "approval" or request.tool != "ask_human":
        lines += screen.field("Tool", tool_of(request), "bold")
    if request.arguments:
        blocks, rest = lay_out(request.tool, request.arguments)
        lines += [line for b in blocks if not b.is_difference for line in _block(screen, b)]
        lines += object_lines(screen, "Arguments", rest)
        lines += [line for b in blocks if b.is_difference for line in _block(screen, b)]
        if request.omitted:
            lines += screen.quote("Not sent", f"{', '.join(request.omitted)} (shown with defaults)")
    elif request.erased_at:
        lines += screen.field("Erased", moment(request.erased_at))
    elif request.kind == "approval":
        lines += screen.field("Arguments", "none")
    lines += object_lines(screen, "Facts", request.facts)
    failure = request.facts_error and f"They could not be looked up: {request.facts_error}"
    lines += screen.quote("Facts", failure, "yellow")
    lines += screen.quote("Preview", request.preview, exact=True)
    lines += screen.quote("Question", request.question, "bold")
    for number, choice in enumerate(request.choices or (), 1):
        lines += screen.quote(f"[{number}]", choice)
    if request.form:
        named = fields.fields_for(fields.blank(request.form), request.form)
        lines += screen.quote("Form", "\n".join(map(field_line, named)))
    for revision in request.revisions:
        lines += _revision(screen, revision)
    for rule in request.rules:
        lines += _rule(screen, request, rule)
    for moved in request.reassignments:
        lines += screen.field("Handed on", f"{moved.headline} at {moment(moved.at)}")
        lines += screen.quote("", moved.reason)
    lines += _decisions(screen, request, request.decisions)
    if request.pending:
        lines += screen.field("Time left", _deadline(request))
    return lines


def field_line(field: fields.Field, *, choices: bool = True) -> str:
    """Say what a form's field takes."""
    listed = ", ".join(label for text, label in field.options if text and field.choices)
    notes = (
        field.hint,
        f"One of: {listed}." if choices and listed else "",
        "As JSON." * (field.kind == "json"),
    )
    name = field.label + ("" if field.required else " (optional)")
    return ": ".join(filter(None, [name, " ".join(filter(None, notes))]))


def object_lines(screen: Screen, label: str, value: JsonObject | None) -> list[str]:
    return screen.quote(label, "\n".join(arguments.readable(value)), exact=True) if value else []


def _block(screen: Screen, block: Block) -> list[str]:
    if not block.is_difference:
        return screen.quote(block.kind, block.text, "bold", exact=True)
    lines: list[str] = []
    for (sign, _), line in zip(block.lines, block.text.split("\n"), strict=False):
        lines += screen.quote("" if lines else block.kind, line, DIFF_TONES.get(sign), exact=True)
    return lines


def _revision(screen: Screen, revision: Revision) -> list[str]:
    at = f", {moment(revision.at)}" if revision.at else ""
    lines = screen.field("Revision", f"{revision.revision}: {revision.headline}{at}", "yellow")
    lines += screen.field("", revision.caveat, "dim")
    for line in arguments.revised(revision):
        lines += screen.quote("", line, DIFF_TONES.get(line[0]), exact=True)
    return lines


def news(screen: Screen, before: Request, after: Request) -> list[str]:
    """Return the votes and opinions that have come since `before`, within one revision."""
    lines = []
    for old, new in zip(before.rules, after.rules, strict=True):
        lines += _opinions(screen, new.opinions[len(old.opinions) :])
    lines += _decisions(screen, after, after.decisions[len(before.decisions) :])
    return lines and lines + screen.field("Needs", statements.still_needs(after))


def _deadline(request: Request) -> str:
    first = [rule for rule in request.unmet if rule.deadline == request.expires_at]
    stops = request.run_id and any(rule.on_timeout == "stop" for rule in first)
    end = "the run stops" if stops else "it expires"
    return f"{time_left(request)} ({end} at {moment(request.expires_at)})"


def _rule(screen: Screen, request: Request, rule: RuleState) -> list[str]:
    if request.kind == "question":
        return screen.field("Asked of", " or ".join(statements.asked(rule) or ["any person"]))
    facts = [f"approved by {', '.join(rule.votes)}"] if rule.votes else []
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
    lines = screen.field("Rule", f"{rule.name}: {'; '.join(facts)}")
    lines += screen.field("", rule.reason)
    lines += screen.field("", rule.error and f"Its condition failed: {rule.error}", "yellow")
    lines += screen.field("", rule.budget, "yellow") + screen.field("", rule.note, "yellow")
    return lines + _opinions(screen, rule.opinions)


def _opinions(screen: Screen, opinions: Iterable[Opinion]) -> list[str]:
    lines = []
    for opinion in opinions:
        sure = "" if opinion.confidence is None else f" (confidence {opinion.confidence:.2f})"
        lines += screen.field(
            "Decider", f"{opinion.decider} {statements.PAST_TENSE[opinion.verdict]}{sure}"
        )
        lines += screen.quote("", opinion.reason)
    return lines


def _decisions(screen: Screen, request: Request, decisions: Iterable[Decision]) -> list[str]:
    lines = []
    for decision in decisions:
        if decision.role == "decider":  # It is shown with its rule.
            continue
        who = f"a grant from {decision.by}" if decision.role == "grant" else decision.credit
        did = statements.did(request, decision)
        old = f" revision {decision.revision}" if decision.revision != request.revision else ""
        lines += screen.field("Decision", f"{who} {did}{old} at {moment(decision.at)}")
        lines += screen.quote("", decision.answer or decision.reason or decision.comment)
    return lines
