"""Uploading files, and reading them as someone who may."""

import asyncio
import hashlib
import uuid

from sayso.core import ids
from sayso.core.errors import NotFound
from sayso.core.people.principals import Principal
from sayso.core.runs.attachments import Attachment
from sayso.core.runs.file_types import checked, clean_name
from sayso.runtime.runtime import Runtime


async def upload(
    runtime: Runtime,
    caller: Principal,
    name: str,
    media_type: str | None,
    data: bytes,
    id: str | None = None,
) -> Attachment:
    """Check a file and store it, for the caller to attach to a run or a message.

    With an `id`, the same caller's upload of the same file gives the same `Attachment` again, even
    once the file is attached. The file's own id is derived from `id`, so callers cannot clash.
    """
    name = clean_name(name)
    media_type, data = await asyncio.to_thread(checked, name, media_type, data)
    sha256 = hashlib.sha256(data).hexdigest()
    sender = [caller.service, caller.name, str(caller.since)]
    same = ids.digest([sender, id or uuid.uuid4().hex, name, media_type, sha256])
    file = Attachment(
        id=ids.derive("file", ids.keyed(runtime.ledger.values.digest_key, same)),
        name=name,
        media_type=media_type,
        size=len(data),
        sha256=sha256,
    )
    await runtime.ledger.files.add(file, data, caller)
    return file


async def download(runtime: Runtime, viewer: Principal, id: str) -> tuple[Attachment, bytes]:
    """Read a file. Raises `NotFound` alike for an unknown file and for someone else's."""
    if found := await runtime.ledger.files.read(id, viewer):
        return found
    raise NotFound(f"There is no file {id!r} that {viewer.name} can see.")
