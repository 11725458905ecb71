"""Small real files, and uploading them as someone."""

import struct
import zlib

PDF = b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"
SERVICES = {
    "backend": {"agents": ["*"], "end_users": True},
    "other": {"agents": ["*"], "end_users": True},
}


def png(width=2, height=2):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    rows = b"".join(b"\0" + bytes([200 + y // 12 % 2 * 40]) * width for y in range(height))
    parts = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def relayed(end_user):
    return {"Sayso-End-User": end_user} if end_user else {}


async def upload(stack, name="receipt.png", data=None, kind="", by="ana", end_user=None, **form):
    """Returns the response."""
    part = name, png() if data is None else data, kind or "application/octet-stream"
    options = {"files": {"file": part}, "data": form, "headers": relayed(end_user)}
    return await stack.send("POST", "/v1/files", by, **options)


async def uploaded(*arguments, **options):
    """Insist on success, and return the file's id."""
    response = await upload(*arguments, **options)
    assert response.status_code == 201, response.text
    return response.json()["id"]
