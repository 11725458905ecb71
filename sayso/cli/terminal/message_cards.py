"""Laying out a conversation's messages for a terminal."""

from collections.abc import Iterable

from sayso.cli.terminal.printing import Printer
from sayso.core.people.end_users import is_reserved
from sayso.core.runs.attachments import Attachment
from sayso.core.runs.transcript import Message
from sayso.core.wording.text import file_size, visible_json

_SPEAKERS = {"assistant": "Agent", "tool": "Result"}


def message_lines(printer: Printer, message: Message) -> list[str]:
    sender = "End user" if is_reserved(message.by or "") else message.by or "Input"
    lines = printer.quote(_SPEAKERS.get(message.role, sender), message.text)
    lines += file_lines(printer, message.files)
    if not message.read:
        lines += printer.field("", "The agent has not read this.", "yellow")
    for call in message.calls:
        given = call.question or visible_json(call.arguments or {})
        lines += printer.quote("Call", f"{call.tool} {given}")
    return lines


def file_lines(printer: Printer, files: Iterable[Attachment]) -> list[str]:
    named = (f"{file.name} ({file_size(file.size)}, {file.id})" for file in files)
    return printer.quote("Files", "\n".join(named))
