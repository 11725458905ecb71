"""An event as people read it, in the inbox and in a terminal.

A stored summary quotes arguments, answers and results as JSON, which suits the API's callers. They
are reworded as they are shown, so the events of earlier releases read the same as new ones.
"""

import re

from sayso.core.base import JsonObject
from sayso.core.people.end_users import END_USER, plainly
from sayso.core.wording.text import SUMMARY_CHARS, shorten
from sayso.core.wording.values import arguments_in_words, in_words, title_of

_LINE = 300
_QUOTES_A_CALL = (
    *("call.assessed", "call.reassessed", "request.opened", "request.reopened"),
    "decision.accepted",
)
_CALL = re.compile(r"(?:: | about | the call to )(?P<tool>[^\s(]+)\((?=\)|[^\s=]+=)")
_ARGUMENTS = re.compile(r'(?:"(?:[^"\\]|\\.)*+"|[^")])*+(?=\))')
# Where Sayso's own words end, and those of a person, a model or a tool begin.
_QUOTE = re.compile(r"(: | about | \()")
_END_USER = re.compile(rf"(?<!\S){END_USER}(:\S+|(?=[ ,]|$))")
_DECISIONS = {
    "approve": "An approval",
    "reject": "A rejection",
    "reply": "A reply",
    "reassign": "A reassignment",
}
# A refusal names the field at fault as the API's body does. These are not fields of a form.
_FIELDS = {"value": "", "answer": "", "to": "", "from": "", "grant.when": "Condition: "}
_FIELD = re.compile(r"(?:\A|(?<=; ))([a-z_][\w.]*): (.)")


def event_in_words(kind: str, summary: str, data: JsonObject) -> str:
    """Return an event's summary with no JSON in it, and with end users named in plain words."""
    words = _without_json(kind, summary, data)
    if kind == "model.said" or END_USER not in words:
        return words
    own, *quoted = _QUOTE.split(words, maxsplit=1)
    return _END_USER.sub(lambda name: plainly(name[0]), own) + "".join(quoted)


def _without_json(kind: str, summary: str, data: JsonObject) -> str:
    lead, _, rest = summary.partition(": ")
    if (
        kind == "decision.refused"
        and lead.startswith("Ignored ")
        and data.get("action") in _DECISIONS
    ):
        message = summary.removeprefix(f"Ignored {data['action']} from {data['by']}: ")
        why = _refusal(message, data)
        return f"{_DECISIONS[data['action']]} from {data['by']} was not accepted. {why}"
    if answer := data.get("answer"):
        return _requoted(summary, answer, in_words(answer, data.get("titles", {})))
    if text := data.get("result") or data.get("text"):
        return _requoted(summary, text, in_words(text))
    if kind == "run.started" and rest:
        return f"{lead}: {in_words(rest)}"
    is_comment = kind == "decision.accepted" and not data.get("edited")
    if kind in _QUOTES_A_CALL and not is_comment and (call := _CALL.search(summary)):
        return _with_call(summary, call)
    return summary


def _requoted(summary: str, text: str, words: str) -> str:
    """Put `words` in place of the start of `text`, which a summary ends with."""
    quoted = shorten(text, _LINE)
    return (
        summary.removesuffix(quoted) + shorten(words, _LINE)
        if summary.endswith(quoted)
        else summary
    )


def _with_call(summary: str, call: re.Match[str]) -> str:
    start, most = call.end(), call.start("tool") + SUMMARY_CHARS
    if whole := _ARGUMENTS.match(summary, start, most):
        arguments, end = whole[0], whole.end() + 1
    elif end := summary.rfind("…", start, most) + 1:
        arguments = summary[start:end]
    else:
        return summary
    words = f" ({arguments_in_words(arguments)})" if arguments else ""
    return summary[: call.end("tool")] + words + summary[end:]


def _refusal(message: str, data: JsonObject) -> str:
    def reworded(field: re.Match[str]) -> str:
        name, initial = field.groups()
        if name in _FIELDS:
            return _FIELDS[name] + initial.upper()
        if data["action"] != "reply":  # The pages call an argument by its own name.
            return field[0]
        return "".join(f"{title_of(part, {})}: " for part in name.split(".")) + initial

    return _FIELD.sub(reworded, message)
