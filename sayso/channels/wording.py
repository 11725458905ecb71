"""A request in words, the same in Slack, in e-mail and on the confirmation page.

Everything returned is plain text with its control characters spelt out, and is not yet escaped.
"""

from datetime import UTC, datetime

from sayso.core.json.exact import write_json
from sayso.core.people.principals import Principal
from sayso.core.requests import seats
from sayso.core.requests.state import Request, RuleState
from sayso.core.wording import differences
from sayso.core.wording.layouts import lay_out
from sayso.core.wording.statements import (
    CALL_LABELS,
    asked,
    of_call,
    of_obstacle,
    status_line,
    still_needs,
)
from sayso.core.wording.text import counted, listed, shorten, visible

_MOST_CHANGES, _MOST_LINES, _LINE_CHARS = 10, 8, 200
TEST = "This is a test message from Sayso. The channel works, and there is nothing to decide."


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def title(request: Request) -> str:
    if request.kind == "question":
        return one_line(f"{request.agent} has a question")
    server = f" on {request.server}" if request.server else ""
    return one_line(f"{request.agent} asks to run {request.tool}{server}")


def parts(request: Request) -> list[tuple[str, str]]:
    """List all that a reviewer should read, as (heading, text). Any edit comes first."""
    blocks, rest = lay_out(request.tool, request.arguments)
    arguments = write_json(rest, indent=2, ensure_ascii=False)
    titled = {
        f"{block.heading} {number}" if block.kind == "Edit" and blocks[1:] else block.heading: block
        for number, block in enumerate(blocks, 1)
    }
    context = write_json(request.context, indent=2, ensure_ascii=False)
    looked_up = write_json(request.facts, indent=2, ensure_ascii=False)
    choices = (f"{n}. {one_line(choice)}" for n, choice in enumerate(request.choices or (), 1))
    opinions = [opinion for rule in request.rules for opinion in rule.opinions if opinion.reason]
    obstacle = of_obstacle(request) if request.pending else None
    found = {
        **({obstacle.title: f"{obstacle.quoted}\n{obstacle.detail}"} if obstacle else {}),
        "What changed": _changed(request) if request.revisions else None,
        "Question": request.question,
        "Choices": "\n".join(choices),
        "How to answer": "Pick one or more." if request.multiple else None,
        "The form's fields": ", ".join(map(one_line, (request.form or {}).get("properties", ()))),
        **{title: block.text for title, block in titled.items() if not block.is_difference},
        "Arguments": None if request.arguments is None or (blocks and not rest) else arguments,
        **{title: block.text for title, block in titled.items() if block.is_difference},
        "Not sent, so shown with their defaults": ", ".join(map(one_line, request.omitted)),
        "Preview": request.preview,
        "Facts, which the agent did not supply": looked_up if request.facts else None,
        "The facts could not be looked up": request.facts_error,
        "End user": request.end_user,
        "Files, which the inbox shows": "\n".join(one_line(file.name) for file in request.files),
        "Context": context if request.context else None,
        "It works for": " > ".join(request.above),
        "Who decides": "\n".join(one_line(_terms(rule)) for rule in request.rules),
        "Deciders said": "\n".join(one_line(f"{o.decider}: {o.reason}") for o in opinions),
        "The agent said": request.last_words,
        "Its task": request.task,
    }
    return [(label, visible(text)) for label, text in found.items() if text and text.strip()]


def footer(request: Request) -> str:
    found = [f"Revision {request.revision}"]
    found += [f"started by {request.started_by}"] if request.started_by else []
    return one_line(", ".join([*found, request.id]))


def status(request: Request) -> str:
    return shorten(one_line(status_line(request)), 400)


def lead(request: Request) -> str:
    """Sum up a settled request in a word or two, for a subject line or a notification."""
    call = of_call(request)
    failed = call and call.kind == "failed"
    but = f", but {CALL_LABELS[request.call_status or ''].lower()}" if failed else ""
    return request.status.capitalize() + but


def outcome(request: Request) -> str | None:
    """Say what has become of an approved call, or what a pending request still needs.

    This gives the error of a call that failed, but never a result, because a whole Slack channel
    may read it.
    """
    if request.pending:
        begun = request.approvals or any(rule.met for rule in request.rules)
        return shorten(one_line(f"It still needs {still_needs(request)}."), 400) if begun else None
    call = of_call(request, results=False)
    return shorten(one_line(str(call)), 400) if call else None


def standing_in(request: Request, person: Principal) -> str | None:
    """Say whom a person is standing in for, or return None if they are asked only as themselves."""
    others = seats.stood_for(request, person)
    return (
        one_line(f"{person.name} is asked in place of {listed(others, 'and')}.") if others else None
    )


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%a %d %b %Y, %H:%M} UTC"


def _changed(request: Request) -> str:
    """Describe the revisions, latest first, in few enough lines to leave room for the call."""
    lines: list[str] = []
    room = _MOST_CHANGES
    for revision in reversed(request.revisions):
        found = differences.of_revision(revision, None if lines else request.arguments)
        lines += [f"Revision {revision.revision}: {revision.headline}."] * (room > 0)
        for difference in found[: max(room, 0)]:
            own = [differences.plain(*line) for line in differences.lines_of(difference)]
            lines += [shorten(line, _LINE_CHARS) for line in own[:_MOST_LINES]]
            if rest := own[_MOST_LINES:]:
                lines.append(f"  And {counted(len(rest), 'more line')}.")
        room -= len(found)
    if room < 0:
        lines.append(f"And {counted(-room, 'more change')}.")
    return "\n".join(map(one_line, lines))


def _terms(rule: RuleState) -> str:
    who = " or ".join(asked(rule)) or "any person"
    who = who if rule.quorum == 1 else f"{rule.quorum} people, from {who}"
    notes = [note for note in (rule.reason, rule.error, rule.budget, rule.note) if note]
    return ": ".join([f"{who} (rule {rule.name})", *notes])
