"""Slack's cards and modals, within Block Kit's limits. An agent's text is always `plain_text`."""

import html
from collections.abc import Sequence

from sayso.channels import wording
from sayso.channels.base import Message
from sayso.core.base import JsonObject, Record
from sayso.core.ids import digest
from sayso.core.requests.state import Request
from sayso.core.wording.text import visible

FIELD = "text"
"""The id of a modal's one input, and of its block."""
_TEXT_CHARS = 3000
# Slack refuses a long message with msg_blocks_too_long, and does not publish the limit.
_CARD_CHARS = 9000
_LEAST_CHARS = 200
_MENTIONS = 30
_LEADS = {
    "opened": "Needs more approval",
    "reminded": "Reminder",
    "escalated": "Escalated",
    "delegated": "Handed on",
}


class Target(Record):
    """What a button or a modal is about. It travels to Slack and back."""

    channel: str
    request_id: str
    revision: int
    conversation: str | None = None
    """The Slack conversation to answer in. Slack leaves it out when a modal is submitted."""


def fit(text: str, limit: int = _TEXT_CHARS) -> tuple[str, bool]:
    """Escape text for Slack and cut it to `limit`. Return it, and whether anything was cut."""
    escaped = html.escape(text[: limit + 1], quote=False)
    # An emoji counts twice, in case Slack measures in UTF-16.
    units = escaped.encode("utf-16-le", "replace")
    if len(units) <= 2 * limit:
        return units.decode("utf-16-le"), False
    kept = units[: 2 * (limit - 1)].decode("utf-16-le", "ignore")
    if kept.rfind("&") > kept.rfind(";"):
        kept = kept[: kept.rfind("&")]
    return kept + "…", True


def look(request: Request) -> str:
    """Hash what a pending request's card shows, to tell when the card needs an update."""
    content = [wording.parts(request), request.expires_at.isoformat(), wording.outcome(request)]
    return digest(content)[:16]


def card(message: Message, interactive: bool, *, call_out: bool = False) -> JsonObject:
    """Build a request's card.

    `call_out` mentions the approvers, for a channel whose first notice is a reminder or an
    escalation.
    """
    request, title = message.request, wording.title(message.request)
    blocks: list[JsonObject] = [{"type": "header", "text": _plain(title, 150)}]
    if request.approvals or not request.pending:
        blocks.append(_section(wording.status(request)))
    if outcome := wording.outcome(request):
        blocks.append(_section(outcome))
    if request.pending and call_out:
        blocks.append(_call_out(message))
    whole_title = [("Call", title)] if fit(title, 150)[1] else []
    room, cut_off = _CARD_CHARS, False
    for label, text in [*whole_title, *wording.parts(request)]:
        limit = max(_LEAST_CHARS, min(_TEXT_CHARS, room))
        fitted, cut = fit(text, limit)
        room, cut_off = room - len(fitted), cut_off or cut
        blocks += [_note(f"*{label}*" + (" (cut off)" if cut else "")), _section(text, limit)]
    if cut_off:
        advice = "Read it whole, and decide, in the inbox" if request.pending else "Read it whole"
        warning = _markup(f"*This card is cut off.* {_link(message, advice)}.")
        blocks.append({"type": "section", "text": warning})
    if request.pending and request.form:
        blocks.append({"type": "section", "text": _markup(_link(message, "Fill in the form"))})
    if request.pending and interactive:
        blocks.append(_buttons(message, cut_off))
    blocks.append(_footer(message))
    summary = title if request.pending else f"{wording.lead(request)}: {title}"
    return {"text": fit(summary, 300)[0], "blocks": blocks, "parse": "none"}


def replaced(message: Message, revision: int) -> JsonObject:
    """Build the "out of date" text that replaces an old revision's card.

    The new revision gets a card of its own. If the old card were updated in place, someone could
    approve a call that changed just as they clicked.
    """
    text = f"Revision {revision} is out of date, because the request has changed."
    text = f"{wording.title(message.request)}\n{text}"
    blocks = [_section(text), _note(_link(message, "Look again in the inbox"))]
    return {"text": fit(text, 300)[0], "blocks": blocks, "parse": "none"}


def nudge(message: Message) -> JsonObject:
    """Build the reply under a card that mentions those who have yet to vote."""
    text = f"{_LEADS[message.kind]}: {wording.title(message.request)}"
    news = f"{wording.title(message.request)}\n{wording.status(message.request)}"
    blocks = [_call_out(message), _section(news), _footer(message)]
    return {"text": fit(text, 300)[0], "blocks": blocks}


def aside(text: str) -> JsonObject:
    """Build an ephemeral message, which only one person sees."""
    return {"text": fit(text, 300)[0], "blocks": [_section(text)], "parse": "none"}


def modal(action: str, target: Target, request: Request | None) -> JsonObject:
    """Build the form for a rejection's reason or for a reply.

    `request` is None if it could not be read in time.
    """
    rejecting = action == "reject"
    element: JsonObject = {"type": "plain_text_input", "multiline": True, "max_length": _TEXT_CHARS}
    if request and request.choices and not rejecting:
        kind = "multi_static_select" if request.multiple else "static_select"
        element = {"type": kind, "options": _options(request.choices)}
    about = [_section(request.question or wording.title(request))] if request else []
    label = "Reason, which the agent is told" if rejecting else "Your answer"
    label += ". It may reach the customer" if request and request.end_user else ""
    field = {
        "type": "input",
        "block_id": FIELD,
        "optional": rejecting,
        "label": _plain(label),
        "element": element | {"action_id": FIELD},
    }
    return {
        "type": "modal",
        "callback_id": action,
        "private_metadata": target.model_dump_json(),
        "title": _plain(action.capitalize()),
        "submit": _plain(action.capitalize()),
        "close": _plain("Cancel"),
        "blocks": [*about, field],
    }


def _options(choices: Sequence[str]) -> list[JsonObject]:
    """Build a menu's options. Each value is the choice's number, as its text may be too long."""
    return [
        {"text": _plain(f"{number}. {wording.one_line(choice)}", 75), "value": str(number)}
        for number, choice in enumerate(choices, 1)
    ]


def _buttons(message: Message, cut_off: bool) -> JsonObject:
    request = message.request
    target = Target(channel=message.channel, request_id=request.id, revision=request.revision)
    styles = (
        {}
        if cut_off or request.form
        else {"reply" if request.kind == "question" else "approve": "primary"}
    )
    value = target.model_dump_json(exclude_none=True)
    buttons = [
        {"type": "button", "action_id": action, "text": _plain(action.capitalize())}
        | {"style": style, "value": value}
        for action, style in (styles | {"reject": "danger"}).items()
    ]
    return {"type": "actions", "elements": buttons}


def _call_out(message: Message) -> JsonObject:
    names = [f"<@{p.slack}>" if p.slack else fit(p.name, 60)[0] for p in message.people]
    more = f" and {len(names) - _MENTIONS} more" if len(names) > _MENTIONS else ""
    waiting = f" Waiting for {', '.join(names[:_MENTIONS])}{more}." if names else ""
    return {"type": "section", "text": _markup(f"*{_LEADS[message.kind]}.*{waiting}")}


def _footer(message: Message) -> JsonObject:
    request, time = message.request, message.request.expires_at
    date = f"<!date^{int(time.timestamp())}^{{date_short}} {{time}}|{wording.moment(time)}>"
    deadline = [_markup(f"Expires {date}")] if request.pending else []
    link = _markup(_link(message, "Open in the inbox"))
    return {"type": "context", "elements": [_plain(wording.footer(request), 500), *deadline, link]}


def _link(message: Message, label: str) -> str:
    return f"<{html.escape(message.url, quote=False)}|{label}>"


def _section(text: str, limit: int = _TEXT_CHARS) -> JsonObject:
    return {"type": "section", "text": _plain(text, limit)}


def _note(markup: str) -> JsonObject:
    return {"type": "context", "elements": [_markup(markup)]}


def _plain(text: str, limit: int = _TEXT_CHARS) -> JsonObject:
    return {"type": "plain_text", "text": fit(visible(text), limit)[0], "emoji": False}


def _markup(text: str) -> JsonObject:
    return {"type": "mrkdwn", "text": text, "verbatim": True}
