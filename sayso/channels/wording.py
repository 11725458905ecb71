"""A request in words, the same in Slack, in e-mail and on the confirmation page.

Everything returned is plain text with its control characters spelt out, and is not yet escaped.
"""

import json
from datetime import UTC, datetime

from sayso.core.outcomes import status_line
from sayso.core.requests import Request, RuleState
from sayso.core.text import shorten, visible

TEST = "This is a test message from Sayso. The channel works, and there is nothing to decide."


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def title(request: Request) -> str:
    if request.kind == "question":
        return one_line(f"{request.agent} has a question")
    server = f" on {request.server}" if request.server else ""
    return one_line(f"{request.agent} asks to run {request.tool}{server}")


def parts(request: Request) -> list[tuple[str, str]]:
    """List all that a reviewer should read, by heading, with what is to be decided first."""
    arguments = json.dumps(request.arguments, indent=2, ensure_ascii=False)
    choices = (f"{n}. {one_line(choice)}" for n, choice in enumerate(request.choices or (), 1))
    opinions = [opinion for rule in request.rules for opinion in rule.opinions if opinion.reason]
    found = {
        "Question": request.question,
        "Choices": "\n".join(choices),
        "Arguments": None if request.arguments is None else arguments,
        "Not sent, so shown with their defaults": ", ".join(map(one_line, request.omitted)),
        "Preview": request.preview,
        "Who decides": "\n".join(one_line(_terms(rule)) for rule in request.rules),
        "Deciders said": "\n".join(one_line(f"{o.decider}: {o.reason}") for o in opinions),
        "The agent said": request.last_words,
        "Its task": request.task,
    }
    return [(label, visible(text)) for label, text in found.items() if text and text.strip()]


def facts(request: Request) -> str:
    found = [f"Revision {request.revision}"]
    found += [f"started by {request.started_by}"] if request.started_by else []
    return one_line(", ".join([*found, request.id]))


def status(request: Request) -> str:
    return shorten(one_line(status_line(request)), 400)


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%a %d %b %Y, %H:%M} UTC"


def _terms(rule: RuleState) -> str:
    who = " or ".join(rule.approvers or ()) or "any person"
    who = who if rule.quorum == 1 else f"{rule.quorum} people, from {who}"
    notes = [note for note in (rule.reason, rule.error) if note]
    return ": ".join([f"{who} (rule {rule.name})", *notes])
