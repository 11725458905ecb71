"""`sayso gateway`."""

import asyncio
import logging
import os
import re
import signal
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from pydantic import ValidationError

from sayso.cli.options import DevDir
from sayso.client import Client
from sayso.client.connection import Connection, find_connection
from sayso.core.base import explain
from sayso.core.calls.external import NewRequest
from sayso.core.errors import ConfigError

if TYPE_CHECKING:
    from sayso.gateway.endpoints import Endpoint
    from sayso.gateway.gate import Options

_HEADER = re.compile(r"([\w-]+):[ \t]*([ -~]*)", re.ASCII)


def gateway(
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="COMMAND", help="The command that starts the MCP server. Put `--` before it."
        ),
    ] = None,
    upstream: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Reach the server over streamable HTTP at this URL, in place of a command.",
        ),
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option(
            metavar="'NAME: VALUE'",
            help="A header for --upstream, in which `${VARIABLE}` is filled in. May be repeated.",
        ),
    ] = None,
    agent: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The caller's name in rules. It must be one of the service's `agents`.",
        ),
    ] = "mcp",
    server: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The server's name in rules. Grants and retries go by this name, so give each "
            "server its own. Default: from its command or URL.",
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="Serve streamable HTTP at /mcp, in place of stdio."),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(
            help="With --port, the address to listen on. Beyond loopback, set "
            "SAYSO_GATEWAY_TOKEN. Default: 127.0.0.1."
        ),
    ] = None,
    refusal: Annotated[
        Literal["error", "result"],
        typer.Option(
            help="Refuse a call with JSON-RPC error -32005, or with an `isError` result that has "
            "the details in `_meta`, under `sayso/refusal`."
        ),
    ] = "error",
    trust_annotations: Annotated[
        bool,
        typer.Option(
            "--trust-annotations",
            help="Allow a tool that has `readOnlyHint`, unless a rule says otherwise. A tool that "
            "also has `destructiveHint` still asks.",
        ),
    ] = False,
    ask_human: Annotated[
        bool,
        typer.Option(
            "--ask-human",
            help="Add the tool `ask_human`, in place of any tool of that name that the server has.",
        ),
    ] = False,
    data_dir: DevDir = None,
) -> None:
    """Stand between an MCP client and server, and apply the policy to each tool call.

    It reaches Sayso by SAYSO_URL and a service's SAYSO_TOKEN. With --port and a person's token in
    SAYSO_REVIEWER_TOKEN, it prompts for decisions on its own terminal.
    """
    if bool(command) == (upstream is not None):
        raise ConfigError("Name one MCP server: `-- COMMAND...` or `--upstream URL`.")
    if header and command:
        raise ConfigError("--header goes with --upstream. A command gets the environment.")
    if host is not None and port is None:
        raise ConfigError("--host goes with --port. Without it the gateway serves stdio.")
    headers = dict(map(_header, header or ()))

    connection = find_connection(data_dir=data_dir, for_agent=True)

    from sayso.gateway.endpoints import Address, Command
    from sayso.gateway.gate import Options

    endpoint = Command(command) if command else Address(upstream or "", headers)
    server = endpoint.name if server is None else server
    try:
        NewRequest(agent=agent, server=server, tool="any")
    except ValidationError as error:
        raise ConfigError(f"Choose another name for --{explain(error)}.") from None
    options = Options(agent, server, refusal, trust_annotations, ask_human)
    asyncio.run(_serve(connection, endpoint, options, host or "127.0.0.1", port))


def _header(line: str) -> tuple[str, str]:
    """Parse a `--header`. Errors leave the value out, since it is likely a credential."""

    def value(name: re.Match[str]) -> str:
        if not os.environ.get(name[1]):
            raise ConfigError(f"--header uses {name[0]}, which is not set.")
        return os.environ[name[1]]

    match = _HEADER.fullmatch(re.sub(r"\$\{(\w+)\}", value, line).strip())
    if match is None:
        raise ConfigError("Write --header as 'Name: value', in printable ASCII.")
    return match[1], match[2]


async def _serve(
    connection: Connection, endpoint: "Endpoint", options: "Options", host: str, port: int | None
) -> None:
    from sayso.gateway import logs
    from sayso.gateway.gate import Gate

    log, stop, loop = logs.to_stderr(), asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    names = f"agent {options.agent!r}, server {options.server!r}, Sayso at {connection.url}"
    async with Client(connection.url, connection.token) as client:
        gate = Gate(client, options)
        try:
            if port is None:
                from sayso.gateway.stdio import serve_stdio

                log.info("The gateway is ready on stdio: %s.", names)
                await serve_stdio(endpoint, gate, stop)
            else:
                from sayso.gateway.server import serving

                token = os.environ.get("SAYSO_GATEWAY_TOKEN", "").strip()
                async with serving(endpoint, gate, host, port, token) as url:
                    log.info("The gateway is ready at %s: %s.", url, names)
                    await _prompt_until(stop, connection.url, options.agent)
        finally:
            await gate.flush()


async def _prompt_until(stop: asyncio.Event, url: str, agent: str) -> None:
    """Prompt in this terminal. If that fails the gateway goes on: people can decide elsewhere."""
    from sayso.cli.terminal import keyboard

    log = logging.getLogger("sayso.gateway")

    async def prompt(token: str) -> None:
        from sayso.cli.commands.requests.review import review

        try:
            async with Client(url, token) as reviewer:
                log.setLevel(logging.WARNING)  # Log lines would repeat the prompt.
                await review(reviewer, agent=agent)
        except Exception as error:
            log.warning("Not prompting as the holder of SAYSO_REVIEWER_TOKEN: %s", error)
        finally:
            log.setLevel(logging.NOTSET)

    token = os.environ.get("SAYSO_REVIEWER_TOKEN", "").strip()
    if token and not keyboard.is_there():
        log.warning("SAYSO_REVIEWER_TOKEN is set, but there is no terminal to prompt on.")
    async with asyncio.TaskGroup() as group:
        prompting = group.create_task(prompt(token)) if token and keyboard.is_there() else None
        await stop.wait()
        if prompting:
            prompting.cancel()
