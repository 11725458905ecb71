"""Which files people may attach, and checking that a file is what its name and type say."""

import json
import mimetypes
import re
from pathlib import PurePosixPath

from sayso.core.errors import Fault, Invalid, TooLarge
from sayso.core.limits import MAX_FILE_BYTES
from sayso.core.masking.masks import Masked, scrub
from sayso.core.wording.invisible_characters import replace_invisible
from sayso.core.wording.text import shorten, visible, well_formed

_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    "application/pdf": re.compile(rb"(\xef\xbb\xbf)?\s{0,1000}%PDF-\d"),
}
EXTENSIONS = {
    "image/png": (".png",),
    "image/jpeg": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "image/gif": (".gif",),
    "image/webp": (".webp",),
    "application/pdf": (".pdf",),
    "text/plain": (".txt", ".log", ".text"),
    "text/csv": (".csv",),
    "text/markdown": (".md", ".markdown"),
    "application/json": (".json",),
}
"""The types that are accepted, with the endings of their names."""
_BY_EXTENSION = {ending: kind for kind, endings in EXTENSIONS.items() for ending in endings}
# A new instance holds only Python's own table, and so is the same on every machine.
_OTHER_EXTENSIONS = mimetypes.MimeTypes().types_map[True]
_ALIASES = {
    "image/jpg": "image/jpeg",
    "image/pjpeg": "image/jpeg",
    "image/x-png": "image/png",
    "application/x-pdf": "application/pdf",
    "application/csv": "text/csv",
    "text/comma-separated-values": "text/csv",
    "text/x-csv": "text/csv",
    "text/x-log": "text/plain",
    "text/x-markdown": "text/markdown",
    "text/json": "application/json",
}
_GENERIC = ("", "application/octet-stream", "binary/octet-stream", "application/unknown")
_ACCEPTED = "Sayso takes PNG, JPEG, GIF, WebP, PDF, plain text, CSV, Markdown and JSON."
# Logs have backspaces, form feeds and escapes, and DOS ended a file with 0x1a.
_NOT_IN_TEXT = re.compile(r"[\x00-\x06\x0e-\x19]")
_NAME_CHARS = 120


def clean_name(name: str) -> Masked:
    """Take the folders, invisible characters and credentials out of a name, and shorten it."""
    last = re.split(r"[/\\]", well_formed(name[-1000:]))[-1]
    plain = replace_invisible(" ".join(last.split()), lambda char: "").strip(" .") or "file"
    ending = _ending(plain) if len(_ending(plain)) <= 10 else ""
    stem = scrub(plain[: len(plain) - len(ending)], ())
    return Masked(shorten(stem, _NAME_CHARS - len(ending)) + plain[len(plain) - len(ending) :])


def name_to_save(name: str, media_type: str) -> str:
    """Add the type's ending to a name that lacks it, so that no desktop takes it for a program."""
    endings = EXTENSIONS[media_type]
    return name if _ending(name) in endings else name + endings[0]


def too_large(name: str) -> TooLarge:
    return TooLarge(f"{name} is too large: a file may have up to {MAX_FILE_BYTES:,} bytes.")


def check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise too_large(name)


def checked(name: str, media_type: str | None, data: bytes) -> tuple[str, bytes]:
    """Return a file's true type and the content to store, which for text is UTF-8 with no BOM.

    Raises `TooLarge` or `Invalid`, with the cause.
    """
    check_size(name, len(data))
    if not data:
        raise _refusal("empty", f"{name} is empty.")
    claims = _claims(name, media_type)
    found = next((kind for kind, start in _SIGNATURES.items() if start.match(data)), None)
    for source, claim in claims.items():
        if claim != found and (found or claim in _SIGNATURES):
            truth = f"is {found}" if found else "is not"
            cause = f"its {source} says {claim}, and its content {truth}"
            raise _refusal("mislabelled", f"{name} is mislabelled: {cause}.")
    if found:
        return found, data
    kind = next((claim for claim in claims.values() if claim != "text/plain"), "text/plain")
    text = _text(name, data, is_claimed=bool(claims))
    if kind == "application/json":
        _check_json(name, text)
    check_size(f"As UTF-8, {name}", len(stored := text.encode()))
    return kind, stored


def _claims(name: str, media_type: str | None) -> dict[str, str]:
    """Return the types that a file's name and its declared type claim, where they claim one."""
    ending, declared = _ending(name), (media_type or "").partition(";")[0].strip().lower()
    if (ending, declared) == (".csv", "application/vnd.ms-excel"):  # Windows labels CSV so.
        declared = ""
    by_name = _BY_EXTENSION.get(ending) or _OTHER_EXTENSIONS.get(ending, "")
    said = {"name": by_name, "type": _ALIASES.get(declared, declared)}
    claims = {source: kind for source, kind in said.items() if kind not in _GENERIC}
    for kind in claims.values():
        if kind not in EXTENSIONS:
            refused = f"{name} is of the type {visible(shorten(kind, 100))}, which is not accepted."
            raise _refusal("type", f"{refused} {_ACCEPTED}")
    return claims


def _text(name: str, data: bytes, *, is_claimed: bool) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = None
    if text is None and not _NOT_IN_TEXT.search(data.decode("latin-1")):
        raise _refusal("encoding", f"{name} is not text in UTF-8 or UTF-16. Save it as UTF-8.")
    if text is None or _NOT_IN_TEXT.search(text):
        if is_claimed:
            cause = "it is labelled as text, and its content is binary"
            raise _refusal("mislabelled", f"{name} is mislabelled: {cause}.")
        raise _refusal(
            "type", f"{name} is a binary file of a type that is not accepted. {_ACCEPTED}"
        )
    if not text:
        raise _refusal("empty", f"{name} is empty.")
    return text


def _check_json(name: str, text: str) -> None:
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError) as error:
        cause = f"it is not valid JSON ({error}). Upload it as a .txt file instead"
        raise _refusal("mislabelled", f"{name} is mislabelled: {cause}.") from None


def _ending(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _refusal(kind: str, message: str) -> Invalid:
    return Invalid(message, faults=[Fault(kind, "file", message)])
