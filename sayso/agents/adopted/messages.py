"""What people say and attach to an adopted agent, in a form that a saved state can hold."""

from typing import TypedDict

from pydantic_ai.messages import BinaryContent, UserPromptPart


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
    return not isinstance(message, str) or message.startswith("[Attached file ")
