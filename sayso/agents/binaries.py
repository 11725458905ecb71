"""Binary data in a tool's result. Written out as text, it would only fill the model's window."""

import base64
import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from sayso.core.endings import File
from sayso.core.limits import MAX_FILE_BYTES, MAX_FILES

_READABLE = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


class Binaries:
    """The binary parts of one result."""

    def __init__(self) -> None:
        self.found = 0
        self.files: list[File] = []
        """Those that a model can read, and that every provider accepts."""

    def replaced(self, value: Any) -> Any:
        """Return a value with a note for each binary part. One with none is returned as it is."""
        before = self.found
        if isinstance(value, bytes | bytearray | memoryview):
            return self._text_or_note(bytes(value), "binary data")
        inner: Any = value
        if isinstance(value, BaseModel):
            inner = value.model_dump(by_alias=True)
        elif dataclasses.is_dataclass(value):
            inner = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(inner, Mapping):
            # Pydantic AI's `BinaryContent`, known by its fields since a model's dump has no class.
            if inner.get("kind") == "binary" and isinstance(inner.get("data"), bytes):
                return self._note_for_file(inner["data"], str(inner.get("media_type")))
            inner = {key: self.replaced(item) for key, item in inner.items()}
        elif isinstance(inner, list | tuple | set | frozenset):
            inner = [self.replaced(item) for item in inner]
        return inner if self.found > before else value

    def _note_for_file(self, data: bytes, media_type: str) -> str:
        if media_type not in _READABLE or not data:
            return self._text_or_note(data, media_type)
        self.found += 1
        about = f"{len(data):,} bytes of {media_type}"
        if len(data) > MAX_FILE_BYTES:
            return f"[{about}, not shown: the limit is {MAX_FILE_BYTES:,} bytes.]"
        if len(self.files) == MAX_FILES:
            return f"[{about}, not shown: the limit is {MAX_FILES} files in a result.]"
        self.files.append(File(media_type=media_type, base64=base64.b64encode(data).decode()))
        return f"[File {len(self.files)}: {about}.]"

    def _text_or_note(self, data: bytes, kind: str) -> str:
        self.found += 1
        text = data.decode(errors="replace")
        is_text = "\ufffd" not in text and "\0" not in text
        return text if is_text else f"[{len(data):,} bytes of {kind}, not shown.]"
