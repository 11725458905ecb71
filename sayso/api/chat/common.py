"""What both chat protocols say in the same way."""

from typing import Any

from pydantic_ai.messages import BinaryContent

from sayso.api import replies
from sayso.core.base import JsonObject
from sayso.core.errors import Invalid
from sayso.core.requests.state import Request
from sayso.core.runs.attachments import Attachment
from sayso.core.runs.chat import Approval
from sayso.services.chats import NewFile

CUT_OFF = "The reply was cut off. The conversation goes on, so connect again."
_FILES = "/v1/files/"


def file_at(url: str, name: str | None, media_type: str | None) -> NewFile | str:
    """Read a file from a `data:` URL, or the id in an uploaded file's URL. Nothing is fetched."""
    if not url.startswith("data:"):
        if _FILES not in url:
            raise Invalid("A file must come as a `data:` URL, or as /v1/files/ID once uploaded.")
        return url.rpartition(_FILES)[2]
    try:
        content = BinaryContent.from_data_uri(url)
    except ValueError:
        raise Invalid("A file's `data:` URL must hold base64.") from None
    return NewFile(name or "attachment", media_type or content.media_type, content.data)


def url_of(file: Attachment) -> str:
    return f"{_FILES}{file.id}"


def outcome_of(approval: Approval) -> JsonObject:
    """Say how a call stands. Its result is for the model, and may hold more than is the user's."""
    return {"status": approval.status}


def as_json(request: Request) -> Any:
    return replies.Request.model_validate(request).model_dump(mode="json")
