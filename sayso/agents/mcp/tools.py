"""An MCP server's tool as a `BaseTool`, and the conversion of its results."""

import asyncio
import base64
from typing import Any

from mcp import types
from pydantic_ai.messages import BinaryContent

from sayso.agents.mcp.connection import Connection
from sayso.agents.tools.base import BaseTool, ToolContext, ToolFailed
from sayso.core.arguments.rebuilding import Reading
from sayso.core.base import JsonObject
from sayso.core.calls.mcp_results import adds_to
from sayso.core.calls.mcp_tools import ListedTool
from sayso.core.errors import Invalid
from sayso.core.ids import same_json
from sayso.core.limits import check_json
from sayso.core.wording.text import as_text


class MCPTool(BaseTool):
    def __init__(self, connection: Connection, listed: JsonObject) -> None:
        server = connection.server
        self._connection, self._listed = connection, ListedTool(listed)
        self.description = listed.get("description") or ""
        self.schema = {"type": "object", "properties": {}} | self._listed.schema
        self.name, self.server, self.timeout = self._listed.name, server.name, server.timeout
        self.owner = f"the tool {self.name} of {self.server}"
        self.read_only = server.trust_annotations and self._listed.read_only

    def read(self, raw: JsonObject) -> Reading:
        check_json(raw)
        arguments = self._listed.parsed(raw)
        if fault := self._listed.fault(arguments):
            raise Invalid(fault)
        return Reading(arguments, arguments, arguments)

    def edit(self, arguments: JsonObject, raw: JsonObject, edited: JsonObject) -> Reading:
        return self.read(edited)

    def values(self, arguments: JsonObject, raw: JsonObject) -> dict[str, Any] | None:
        return arguments if same_json(self.read(arguments).canonical, arguments) else None

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        return await asyncio.to_thread(_output, await self._connection.call(self.name, values))


def _output(result: types.CallToolResult) -> Any:
    """Convert an MCP result to what a function tool would return, or raise `ToolFailed`."""
    parts = [_part(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    structured = result.structured_content
    more = [structured] if adds_to(texts, structured) else []
    if result.is_error:
        raise ToolFailed("\n".join([*texts, *map(as_text, more)]) or "The server gave no reason.")
    if more:
        return [*parts, structured] if parts else structured
    return "\n".join(texts) if len(texts) == len(parts) else parts


def _part(block: types.ContentBlock) -> Any:
    inner = block.resource if isinstance(block, types.EmbeddedResource) else block
    match inner:
        case types.TextContent() | types.TextResourceContents():
            return inner.text
        case types.ImageContent() | types.AudioContent():
            return _file(inner.data, inner.mime_type)
        case types.BlobResourceContents():
            return _file(inner.blob, inner.mime_type or "application/octet-stream")
    return inner.model_dump(mode="json", by_alias=True, exclude_none=True)


def _file(encoded: str, media_type: str) -> BinaryContent | str:
    try:
        return BinaryContent(base64.b64decode(encoded), media_type=media_type)
    except ValueError:  # The call still succeeded, so do not raise.
        return f"[A file of the type {media_type} is left out, because it is not valid base64.]"
