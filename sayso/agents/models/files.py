"""Writing attached files for the model, and choosing which images and PDFs to send it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ToolReturnPart,
    UserPromptPart,
)

from sayso.core.limits import MAX_MODEL_FILE_BYTES, MAX_MODEL_FILES
from sayso.core.masking.masks import mask
from sayso.core.runs.attachments import Attachment
from sayso.core.wording.text import union

_ATTACHED = "[Attached file "
_SHORTEST_SECRET, _MOST_SECRETS = 8, 100
_NO_ROOM = (
    f"only the newest {MAX_MODEL_FILES} files, of {MAX_MODEL_FILE_BYTES:,} bytes in all, are sent"
)


def attached(file: Attachment, data: bytes) -> UserPromptPart:
    """Write an attached file for the model: a line that names it, and then its content."""
    lead = f"{_ATTACHED}{file.name!r}, with the id {file.id}]"
    if file.is_text:
        return UserPromptPart(f"{lead}\n{data.decode()}")
    return UserPromptPart([lead, BinaryContent(data, media_type=file.media_type)])


def is_attached(part: UserPromptPart) -> bool:
    lead = part.content if isinstance(part.content, str) else part.content[0]
    return isinstance(lead, str) and lead.startswith(_ATTACHED)


def secrets_in(file: Attachment, data: bytes) -> list[str]:
    """Find the credentials in a text file, which are then masked wherever the model repeats them.

    Short values are left out, or a file could make `password=refund` hide that word from reviewers.
    """
    if not file.is_text:
        return []
    found = mask({"": data.decode()})[1]
    return [*union(each for each in found if len(each) >= _SHORTEST_SECRET)][:_MOST_SECRETS]


def with_newest_files(messages: Sequence[ModelMessage]) -> list[ModelMessage]:
    """Keep the newest files that fit providers' limits, and replace the others with a note."""
    return with_files(messages, MAX_MODEL_FILES, _NO_ROOM)


def without_files(messages: Sequence[ModelMessage]) -> list[ModelMessage]:
    return with_files(messages, 0, "the model's provider refused them")


def file_bytes(messages: Sequence[ModelMessage]) -> int:
    return sum(len(file.data) for _, _, files in _holders(messages) for file in files)


def file_count(messages: Sequence[ModelMessage]) -> int:
    return sum(len(files) for _, _, files in _holders(messages))


def with_files(messages: Sequence[ModelMessage], places: int, why: str) -> list[ModelMessage]:
    """Keep at most `places` files, within the byte limit, and replace the others with a note.

    Files in newer messages are kept first. Within a message, earlier files are kept first.
    """
    fitted, room = list(messages), MAX_MODEL_FILE_BYTES
    for at, place, files in sorted(_holders(messages), key=lambda holder: -holder[0]):
        kept = []
        for file in files:
            places, room = places - 1, room - len(file.data)
            kept += [file] if places >= 0 and room >= 0 else []
        if len(kept) < len(files):
            message: Any = fitted[at]
            parts = list(message.parts)
            parts[place] = _with_only(parts[place], kept, why)
            fitted[at] = replace(message, parts=parts)
    return fitted


def _with_only(part: Any, kept: list[BinaryContent], why: str) -> Any:
    which = f"after file {len(kept)} " if kept else ""
    is_result = isinstance(part, ToolReturnPart)
    whose = f"The files of this result {which}are" if is_result else "Attached files like this are"
    text = f"{part.content[0]}\n[{whose} not shown: {why}.]"
    return replace(part, content=[text, *kept] if kept else text)


def _holders(messages: Sequence[ModelMessage]) -> list[tuple[int, int, list[BinaryContent]]]:
    """List the results and attachments that hold files: the message, the part and its files."""
    return [
        (at, place, [item for item in part.content if isinstance(item, BinaryContent)])
        for at, message in enumerate(messages)
        if isinstance(message, ModelRequest)
        for place, part in enumerate(message.parts)
        if isinstance(part, ToolReturnPart | UserPromptPart) and isinstance(part.content, list)
    ]
