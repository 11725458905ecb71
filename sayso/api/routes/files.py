"""The routes that upload and download files."""

from typing import Any

from fastapi import Request, Response
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from sayso.api.body_parsing import MAX_UPLOAD_BYTES
from sayso.api.problems import with_headers
from sayso.api.replies import File
from sayso.api.routing import CallerOrEndUser, v1_router
from sayso.core.errors import Fault, Invalid
from sayso.core.runs.file_types import EXTENSIONS
from sayso.runtime.http.depends import RuntimeDep
from sayso.services import file_headers, files

router = v1_router("files", takes_json=False)

_MULTIPART = "multipart/form-data"
_HOW = f"send it as {_MULTIPART}, as `curl -F file=@receipt.pdf` does"
_BINARY = {"type": "string", "format": "binary"}
_FORM = {
    "type": "object",
    "properties": {
        "file": _BINARY | {"description": "The file, with its name and type."},
        "id": {"type": "string", "description": "Makes sending the same file again safe."},
    },
    "required": ["file"],
    "additionalProperties": False,
}
_CONTENT: dict[str, Any] = {
    "description": "The file's content, under its own type.",
    "content": {kind: {"schema": {}} for kind in EXTENSIONS},
    "headers": with_headers(file_headers.FIXED)["headers"]
    | {"Content-Disposition": {"required": True, "schema": {"type": "string"}}},
}


class _InMemory(MultiPartParser):
    """Never spools to a temporary file, which would hold the upload unencrypted."""

    spool_max_size = MAX_UPLOAD_BYTES


@router.post(
    "/files",
    status_code=201,
    response_model=File,
    openapi_extra={"requestBody": {"required": True, "content": {_MULTIPART: {"schema": _FORM}}}},
)
async def upload_file(runtime: RuntimeDep, caller: CallerOrEndUser, request: Request) -> Response:
    """Upload an image, a PDF or text in the field `file`, to name in `files` on a run or a message.

    It may be PNG, JPEG, GIF, WebP, PDF, plain text, CSV, Markdown or JSON, of up to 3,750,000
    bytes. Text is stored as UTF-8. A file that is empty, of another type or mislabelled is a 422.
    With the optional field `id`, sending the same file again is safe.

    A file that is not attached within 24 hours is deleted. A 409 with the code `full` means that
    the caller has too many such files.
    """
    form = await _form(request)
    try:
        file, id = form.get("file"), form.get("id")
        for name in form.keys() - {"file", "id"}:
            raise Invalid.of(Fault("extra_forbidden", name, "there is no such field"))
        if not isinstance(file, UploadFile):
            raise Invalid.of(Fault("missing", "file", _HOW))
        name, data = file.filename or "", await file.read()
    finally:
        await form.close()
    stored = await files.upload(runtime, caller, name, file.content_type, data, str(id or ""))
    return File.of(stored, 201)


@router.get("/files/{id}", response_class=Response, responses={200: _CONTENT})
async def download_file(runtime: RuntimeDep, caller: CallerOrEndUser, id: str) -> Response:
    """Read a file that the caller uploaded, or that is in a run of theirs or a request they see.

    An end user reads only their own uploads and the files of their own runs.
    """
    file, data = await files.download(runtime, caller, id)
    return Response(data, headers=file_headers.headers_of(file))


async def _form(request: Request) -> FormData:
    if not request.headers.get("content-type", "").lower().startswith(_MULTIPART):
        raise Invalid.of(Fault("missing", "file", _HOW))
    try:
        return await _InMemory(request.headers, request.stream(), max_files=1, max_fields=8).parse()
    except MultiPartException as error:
        raise Invalid(f"The body is not a form with one file. {error.message}") from None
