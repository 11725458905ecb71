"""What people say and attach to an adopted agent, in a form that a saved state can hold."""

import json
import re
from typing import Any, TypedDict

from pydantic_ai.messages import BinaryContent, UserPromptPart

from sayso.agents.models.files import is_attached
from sayso.core.base import JsonObject
from sayso.core.ids import digest

_LONG_DATA_URL = re.compile(r'"data:[\w/+.-]+;base64,[\w+/=]{1000,}"')
_REFERENCE = re.compile(r'"sayso-file:(\w+)"')


class File(TypedDict):
    """An image or a PDF, and the line that names it."""

    text: str
    media_type: str
    base64: str


Message = str | File


def message_of(part: UserPromptPart) -> Message:
    match part.content:
        case [str(line), BinaryContent() as file]:
            return File(text=line, media_type=file.media_type, base64=file.base64)
    return part.content if isinstance(part.content, str) else "\n".join(map(str, part.content))


def data_url(file: File) -> str:
    return f"data:{file['media_type']};base64,{file['base64']}"


def is_image(file: File) -> bool:
    return file["media_type"].startswith("image/")


def is_attachment(message: Message) -> bool:
    return not isinstance(message, str) or is_attached(UserPromptPart(message))


def with_files_apart(state: JsonObject) -> JsonObject:
    """Copy a state as JSON, with each file under the key `files`, and a reference in its place.

    The ledger stores how a state changed, so a file that moves within it would be stored again.
    """
    files = {}

    def set_apart(url: re.Match[str]) -> str:
        files[name := digest(url[0])] = url[0]
        return f'"sayso-file:{name}"'

    copied: JsonObject = json.loads(_LONG_DATA_URL.sub(set_apart, json.dumps(state)))
    return copied | {"files": files} if files else copied


def with_files_in_place(state: JsonObject) -> Any:
    if not (files := state.get("files")):
        return state
    text = json.dumps({key: value for key, value in state.items() if key != "files"})
    return json.loads(_REFERENCE.sub(lambda found: files.get(found[1], found[0]), text))
