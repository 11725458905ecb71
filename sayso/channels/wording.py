"""A request in words, the same in Slack, in e-mail and on the confirmation page.

Everything returned is plain text with its control characters spelt out, and is not yet escaped.
"""

import json
from datetime import UTC, datetime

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
    """All that a reviewer should read, by heading, with what is to be decided first."""
    arguments = json.dumps(request.arguments, indent=2, ensure_ascii=False)
    choices = (f"{n}. {one_line(choice)}" for n, choice in enumerate(request.choices or (), 1))
    opinions = [opinion for rule in request.rules for opinion in rule.opinions if opinion.reason]
    found = {
        "Question": request.question,
        "Choices": "\n".join(choices),
        "Arguments": None if request.arguments is None else arguments,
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


def standing(request: Request) -> str:
    """How it stands, as in "Approved by ben and cy"."""
    if request.pending:
        voters = _voters(request)
        return one_line(f"Pending, with approval so far from {voters}") if voters else "Pending"
    if request.status == "expired":
        return "Expired: nobody answered in time"
    if request.status == "approved":
        edited = any(decision.edited for decision in request.approvals)
        text = f"Approved by {_voters(request)}" + (", after an edit" if edited else "")
    else:
        text = request.outcome[0].upper() + request.outcome[1:]
        text += f": {request.answer}" if request.answer else ""
    return shorten(one_line(text), 400)


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%a %d %b %Y, %H:%M} UTC"


def _voters(request: Request) -> str:
    names = list(dict.fromkeys(decision.by for decision in request.approvals))
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _terms(rule: RuleState) -> str:
    who = " or ".join(rule.approvers or ()) or "any person"
    who = who if rule.quorum == 1 else f"{rule.quorum} people, from {who}"
    notes = [note for note in (rule.reason, rule.error) if note]
    return ": ".join([f"{who} (rule {rule.name})", *notes])
