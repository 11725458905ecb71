"""Files that people attach to a run or a message."""

from typing import Annotated

from pydantic import Field

from sayso.core.base import Record
from sayso.core.ids import Id
from sayso.core.limits import MAX_FILES
from sayso.core.masking.masks import Masked

FileIds = Annotated[tuple[Id, ...], Field(max_length=MAX_FILES)]


class Attachment(Record):
    """A file, without its content."""

    id: str
    name: Masked
    media_type: str
    size: int
    sha256: str
    """The digest of its content, which puts that content on the audit chain with each call."""

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def is_text(self) -> bool:
        return self.media_type.startswith("text/") or self.media_type == "application/json"
