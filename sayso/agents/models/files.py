"""Choosing which of a conversation's images and PDFs to send to the model."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ToolReturnPart,
    UserPromptPart,
)

from sayso.core.limits import MAX_MODEL_FILE_BYTES, MAX_MODEL_FILES
from sayso.core.runs.attachments import Attachment

_NO_ROOM = (
    f"only the newest {MAX_MODEL_FILES} files, of {MAX_MODEL_FILE_BYTES:,} bytes in all, are sent"
)


def attached(file: Attachment, data: bytes) -> UserPromptPart:
    """Write an attached file for the model: a line that names it, and then its content."""
    lead = f"[Attached file {file.name!r}, with the id {file.id}]"
    if file.media_type.startswith("text/") or file.media_type == "application/json":
        return UserPromptPart(f"{lead}\n{data.decode()}")
    return UserPromptPart([lead, BinaryContent(data, media_type=file.media_type)])


def with_newest_files(messages: Sequence[ModelMessage]) -> list[ModelMessage]:
    """Keep the newest files that fit providers' limits, and replace the others with a note."""
    return _with_files(messages, MAX_MODEL_FILES, _NO_ROOM)


def without_files(messages: Sequence[ModelMessage]) -> list[ModelMessage]:
    return _with_files(messages, 0, "the model's provider refused them")


def file_bytes(messages: Sequence[ModelMessage]) -> int:
    parts = (part for message in messages for part in message.parts)
    return sum(len(file.data) for part in parts for file in _files(part))


def _with_files(messages: Sequence[ModelMessage], places: int, why: str) -> list[ModelMessage]:
    """Keep at most `places` files, within the byte limit, and replace the others with a note.

    Files in newer messages are kept first. Within a message, earlier files are kept first.
    """
    fitted, room = list(messages), MAX_MODEL_FILE_BYTES
    for at, message in reversed(list(enumerate(messages))):
        if not isinstance(message, ModelRequest):
            continue
        parts = list(message.parts)
        for place, part in enumerate(parts):
            files, kept = _files(part), []
            for file in files:
                places, room = places - 1, room - len(file.data)
                kept += [file] if places >= 0 and room >= 0 else []
            if len(kept) < len(files) and isinstance(part, ToolReturnPart):
                parts[place] = _with_only(part, kept, why)
                fitted[at] = replace(message, parts=parts)
    return fitted


def _with_only(part: ToolReturnPart, kept: list[BinaryContent], why: str) -> ToolReturnPart:
    which = f"after file {len(kept)} " if kept else ""
    text = f"{part.content[0]}\n[The files of this result {which}are not shown: {why}.]"  # type: ignore[index]
    return replace(part, content=[text, *kept] if kept else text)


def _files(part: object) -> list[BinaryContent]:
    if not (isinstance(part, ToolReturnPart) and isinstance(part.content, list)):
        return []
    return [item for item in part.content if isinstance(item, BinaryContent)]
