"""Commits a note in the repository that you name, as an agent would: through MCP."""

import asyncio
import os
import sys
from pathlib import Path

from mcp import Client, MCPError, StdioServerParameters


async def main(repository: str, server: list[str]) -> None:
    gateway = StdioServerParameters(
        command="sayso",
        args=["gateway", "--agent", "coder", "--server", "git", "--", *server],
        env=dict(os.environ),
    )
    calls = {"git_add": {"files": ["note.txt"]}, "git_commit": {"message": "Add a note"}}
    async with Client(gateway) as client:
        for tool, arguments in calls.items():
            try:
                result = await client.call_tool(tool, {"repo_path": repository, **arguments})
                print(*(block.text for block in result.content), sep="\n", flush=True)
            except MCPError as error:
                print(error)
                return


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit("Usage: python commit.py REPOSITORY SERVER_COMMAND...")
    Path(sys.argv[1], "note.txt").write_text("Written by an agent.\n")
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
