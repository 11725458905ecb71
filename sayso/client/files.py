"""The client's methods for files."""

import asyncio
import os
import uuid
from collections.abc import Sequence
from pathlib import Path

from sayso.client import transport
from sayso.core.errors import Invalid
from sayso.core.limits import MAX_FILE_BYTES, MAX_FILES
from sayso.core.runs.attachments import Attachment
from sayso.core.runs.file_types import check_size, clean_name

Files = Sequence[Attachment | str | os.PathLike[str]]
_UNKNOWN_TYPE = "application/octet-stream"


class FileCalls:
    """The part of `Client` that uploads and downloads files."""

    _http: transport.Transport

    async def upload(
        self,
        file: str | os.PathLike[str] | bytes,
        *,
        name: str | None = None,
        media_type: str | None = None,
        end_user: str | None = None,
        id: str | None = None,
    ) -> Attachment:
        """Upload an image, a PDF or text, to name in `files` within 24 hours.

        Raises `TooLarge`, or `Invalid` for a file that is empty, mislabelled or of another type.

        file: a path, or the content.
        name, media_type: by default the path's name, and the type of the content.
        end_user: for a service with `end_users`, the customer whose file this is.
        id: with the same id, uploading the same file again returns the first upload.
        """
        if isinstance(file, bytes):
            name, data = clean_name(name or ""), file
        else:
            name, data = clean_name(name or Path(file).name), await asyncio.to_thread(read, file)
        check_size(name, len(data))
        response = await self._http.exchange(
            "POST",
            "/files",
            files={"file": (name, data, media_type or _UNKNOWN_TYPE)},
            data={"id": id or uuid.uuid4().hex},
            headers=transport.relayed(end_user),
        )
        return self._http.read(Attachment, response)

    async def download(self, file: Attachment | str, *, end_user: str | None = None) -> bytes:
        """Return a file's content. With `end_user`, another customer's file raises `NotFound`."""
        path = transport.path_of("file", file)
        return (await self._http.send("GET", path, end_user=end_user)).content

    async def _attachable(self, files: Files, id: str, end_user: str | None) -> list[str] | None:
        """Upload the paths among `files`, and return every file's id, or None if there are none."""
        if isinstance(files, str | os.PathLike | Attachment) or len(files) > MAX_FILES:
            raise Invalid(f"files: give a list of up to {MAX_FILES} files.")
        ids = []
        for place, file in enumerate(files):
            if isinstance(file, os.PathLike):
                file = await self.upload(file, end_user=end_user, id=f"{id} {place}")
            elif isinstance(file, str) and not file.replace("_", "").isalnum():
                raise Invalid(f"files: {file!r} is not a file's id. Give a path as a `Path`.")
            ids.append(file if isinstance(file, str) else file.id)
        return ids or None


def read(path: str | os.PathLike[str]) -> bytes:
    """Read a file to upload, but no more of it than shows that it is too large."""
    try:
        with Path(path).open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Invalid(f"Cannot read {os.fspath(path)}: {error.strerror}.") from None
