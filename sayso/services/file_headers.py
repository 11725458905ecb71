"""The HTTP headers with which the API and the inbox send a file, so that none can run script."""

from urllib.parse import quote

from sayso.core.runs.attachments import Attachment
from sayso.core.runs.file_types import name_to_save

FIXED = {
    "Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def headers_of(file: Attachment, *, inline: bool = False) -> dict[str, str]:
    """Return the headers for a file. With `inline`, a browser shows an image or text in place.

    A PDF is always saved, because it can hold script, and browsers show none in a sandbox.
    """
    is_shown = inline and file.media_type != "application/pdf"
    media_type = "text/plain" if is_shown and file.is_text else file.media_type
    name = quote(name_to_save(file.name, file.media_type), safe="")
    return FIXED | {
        "Content-Type": media_type + ("; charset=utf-8" if file.is_text else ""),
        "Content-Disposition": f"{'inline' if is_shown else 'attachment'}; filename*=UTF-8''{name}",
    }
