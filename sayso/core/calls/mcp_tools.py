"""A tool as an MCP server lists it, and the check of a call's arguments against it."""

from sayso.core.arguments.schemas import Schema
from sayso.core.base import JsonObject, member_of


def needs_task(listed: JsonObject) -> bool:
    """Tell whether the server refuses a call to this tool that does not ask for an MCP task."""
    return member_of(listed, "execution").get("taskSupport") == "required"


class ListedTool:
    def __init__(self, listed: JsonObject) -> None:
        self.name: str = listed["name"]
        self.schema: JsonObject = member_of(listed, "inputSchema")
        hints = member_of(listed, "annotations")
        # An absent destructiveHint defaults to true only for a tool that is not read-only.
        self.read_only = hints.get("readOnlyHint") is True and not hints.get("destructiveHint")
        self.needs_task = needs_task(listed)
        self._checked = Schema(self.name, self.schema)

    def parsed(self, arguments: JsonObject) -> JsonObject:
        """Return the arguments as the server will use them, with JSON sent as text parsed."""
        return self._checked.parsed(arguments)

    def fault(self, arguments: JsonObject) -> str | None:
        """Say why these arguments do not fit the tool, if they do not."""
        declared = self._checked.names
        folded = {name.casefold(): name for name in declared}
        for key in arguments.keys() - declared:
            # Some servers ignore the case of names, and would use a value that no rule checked.
            if meant := folded.get(key.casefold()):
                return f"{self.name} has no argument {key!r}. Did you mean {meant!r}?"
        fault = self._checked.fault(arguments)
        return f"Invalid arguments for {self.name}: {fault}" if fault else None
