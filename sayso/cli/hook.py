"""`sayso hook`: answering a coding agent's pre-tool event, and installing that."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from sayso.cli.options import DevDir
from sayso.client.connection import Connection, dev_folder, find_connection
from sayso.core.errors import ConfigError
from sayso.hooks.asking import Asking
from sayso.hooks.clients import CLIENTS, CodingAgent
from sayso.hooks.process import answer

_INSTALLED_SECONDS = 600
_EARLY_SECONDS = 10
# Node's timers overflow, and fire at once, after 24 days.
_MOST_SECONDS = 7 * 86400

Agent = Annotated[
    str | None, typer.Option(metavar="NAME", help="The name that rules see. Default: the client's.")
]
Seconds = Annotated[
    int,
    typer.Option(min=1, max=_MOST_SECONDS, metavar="SECONDS", help="Deny the call after so long."),
]
Url = Annotated[str | None, typer.Option(help="Sayso's address. Default: SAYSO_URL.")]
TokenFile = Annotated[
    Path | None, typer.Option(help="A file that holds the token. Default: SAYSO_TOKEN.")
]
Person = Annotated[
    str | None, typer.Option(metavar="NAME", help="With a service's token: whose agent it is.")
]

app = typer.Typer(help="Put a coding agent's tools behind the policy.", no_args_is_help=True)


def _answering(client: CodingAgent) -> Callable[..., None]:
    def command(
        agent: Agent = None,
        timeout: Seconds = client.seconds - _EARLY_SECONDS,
        url: Url = None,
        token_file: TokenFile = None,
        on_behalf_of: Person = None,
        data_dir: DevDir = None,
    ) -> None:
        def connect() -> Connection:
            return find_connection(url, _token_in(token_file), data_dir=data_dir, for_agent=True)

        answer(Asking(client, agent or client.word, on_behalf_of, timeout, connect))

    return command


def _token_in(path: Path | None) -> str | None:
    try:
        token = path.expanduser().read_text("utf-8-sig").strip() if path else None
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8")
        raise ConfigError(f"Cannot read the token in {path}: {cause}.") from None
    if token == "":  # Another token, such as an admin's, must not be used in its place.
        raise ConfigError(f"The token file {path} is empty.")
    return token


for _client in CLIENTS.values():
    _about = f"Answer a {_client.event} event of {_client.name} on standard input."
    app.command(_client.word, help=_about)(_answering(_client))


@app.command()
def install(
    client: Annotated[Literal["claude", "codex", "gemini"], typer.Argument(metavar="CLIENT")],
    agent: Agent = None,
    timeout: Seconds = _INSTALLED_SECONDS,
    url: Url = None,
    token_file: TokenFile = None,
    on_behalf_of: Person = None,
    data_dir: DevDir = None,
) -> None:
    """Add the hook to this folder's settings for claude, codex or gemini."""
    from sayso.cli.screen import say
    from sayso.hooks import installing

    coder, project = CLIENTS[client], Path.cwd()
    token, token_file = _token_in(token_file), token_file and token_file.expanduser().absolute()
    if token_file and token_file.resolve().is_relative_to(project.resolve()):
        raise ConfigError(f"{token_file} is in the project. Keep the token outside it.")
    if url:
        url = find_connection(url, "any").url  # This checks it, and contacts nobody.
    # The hook starts wherever the agent has moved to, and must not trust a `.sayso` found there.
    data = dev_folder(data_dir).absolute()
    given = {"agent": agent, "timeout": timeout, "url": url, "token-file": token_file}
    given |= {"on-behalf-of": on_behalf_of, "data-dir": data}
    options = [word for name, value in given.items() if value for word in (f"--{name}", str(value))]
    command = installing.command_for(coder, options)
    path, settings = installing.install(coder, project, command, timeout)
    say(
        f"{path.relative_to(project)} now sends every tool call of {coder.name} to Sayso, as the "
        f"agent {agent or client}. One that nobody decides in {timeout} s is denied.",
        "The command has paths of this machine, and no token.",
    )
    try:
        say(f"It will ask {find_connection(url, token, data_dir=data).url}.")
    except ConfigError as error:
        say(f"For now, every call will be blocked. {error}")
    of_gemini = settings.get("hooksConfig")
    is_off = isinstance(of_gemini, dict) and of_gemini.get("enabled") is False
    if is_off or settings.get("disableAllHooks"):
        say("Warning: the same file turns all hooks off, so nothing is gated yet.")
    say("", "What is still open:", *(f"- {line}" for line in (*coder.left_open, *_OPEN_IN_ALL)))


_OPEN_IN_ALL = (
    "The agent can read the hook's token. Use a service's, which cannot approve: the tokens of "
    "`sayso dev` can.",
    "A call that you allow can edit these settings, or start programs that ask nobody.",
)
