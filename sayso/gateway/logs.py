"""The gateway's log format. MCP clients store it in one file with the server's standard error."""

import logging

from sayso.core.wording.text import shorten, visible


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = f"sayso gateway: {shorten(record.getMessage(), 1000)}"
        # The SDK's tracebacks quote the message that it could not read, which may hold secrets.
        if record.exc_info and not record.name.startswith("mcp"):
            line += "\n" + self.formatException(record.exc_info)
        return visible(line).replace("\n", "\n    ")


def to_stderr() -> logging.Logger:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("sayso").setLevel(logging.INFO)
    return logging.getLogger("sayso.gateway")
