"""Binary data in a tool's result, which as text would only fill the model's context window."""

import base64

from sayso.core.calls.outcomes import File
from sayso.core.json.converting import FILE_TYPES, note_for
from sayso.core.limits import MAX_FILE_BYTES, MAX_FILES, MAX_RESULT_BYTES


class Binaries:
    """Collects the binary data of one result.

    Only PNG, JPEG, GIF, WebP and PDF reach the model as files. Other data becomes a note of its
    size, and stays in the ledger as base64.
    """

    def __init__(self) -> None:
        self.files: list[File] = []
        """The files to send to the model, in the formats that every provider accepts."""
        self.recorded: list[str] = []
        """The data to store in the ledger, as base64, up to the limit on a result's size."""
        self._room = MAX_RESULT_BYTES

    def take(self, data: bytes, media_type: str | None) -> str:
        """Keep one binary value, and return the note that replaces it in the result."""
        if (size := len(data) * 4 // 3) <= self._room:
            self._room -= size
            self.recorded.append(base64.urlsafe_b64encode(data).decode())
        if media_type is None or media_type not in FILE_TYPES or not data:
            return note_for(data, media_type)
        about = f"{len(data):,} bytes of {media_type}"
        if len(data) > MAX_FILE_BYTES:
            return f"[{about}, not shown: the limit is {MAX_FILE_BYTES:,} bytes.]"
        if len(self.files) == MAX_FILES:
            return f"[{about}, not shown: the limit is {MAX_FILES} files in a result.]"
        self.files.append(File(media_type=media_type, base64=base64.b64encode(data).decode()))
        return f"[File {len(self.files)}: {about}.]"
