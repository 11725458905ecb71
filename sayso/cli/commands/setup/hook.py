"""`sayso hook`: answering a coding agent's event before each tool call, and installing the hook."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from sayso.cli.options import DevDir
from sayso.client.connection import Connection, dev_folder, find_connection
from sayso.core.errors import ConfigError, SaysoError
from sayso.hooks.api import Api
from sayso.hooks.asking import Asking, require_service
from sayso.hooks.coding_agents import CLIENTS, CodingAgent
from sayso.hooks.process import answer

_INSTALLED_SECONDS = 600
_EARLY_SECONDS = 10
"""With no --timeout, the hook gives up this long before the coding agent's default timeout."""
# Node's timers overflow, and fire at once, after 24 days.
_MOST_SECONDS = 7 * 86400

Agent = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The agent's name in rules. Default: claude, codex or gemini."
    ),
]
Seconds = Annotated[
    int,
    typer.Option(
        min=1,
        max=_MOST_SECONDS,
        metavar="SECONDS",
        help="Deny a call that nobody has decided after this long. It must be less than the "
        "coding agent's own limit for a hook, which `sayso hook install` sets to 30 s "
        "more.",
    ),
]
Url = Annotated[str | None, typer.Option(help="Sayso's address. Default: SAYSO_URL.")]
TokenFile = Annotated[
    Path | None,
    typer.Option(help="A file outside the project that holds the token. Default: SAYSO_TOKEN."),
]
Person = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="With a service's token: the person who counts as the starter."
    ),
]
SkipPrompt = Annotated[
    bool,
    typer.Option(
        "--skip-prompt",
        help="Skip Claude Code's own permission check even for calls that no person approved.",
    ),
]
Client = Annotated[
    Literal["claude", "codex", "gemini"],
    typer.Argument(metavar="CLIENT", help="The coding agent: claude, codex or gemini."),
]
Project = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="The project that the hook is limited to.")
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
        skip_prompt: SkipPrompt = False,
        project: Project = None,
    ) -> None:
        def connect() -> Connection:
            return find_connection(url, _token_in(token_file), data_dir=data_dir, for_agent=True)

        name = agent or client.word
        answer(Asking(client, name, on_behalf_of, timeout, connect, project, skip_prompt))

    return command


def _token_in(path: Path | None) -> str | None:
    try:
        token = path.expanduser().read_text("utf-8-sig").strip() if path else None
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8")
        raise ConfigError(f"Cannot read the token in {path}: {cause}.") from None
    if token == "":  # Falling back could pick up another token, such as an admin's.
        raise ConfigError(f"The token file {path} is empty.")
    return token


for _client in CLIENTS.values():
    _about = f"Answer a {_client.event} event of {_client.name} on standard input."
    app.command(_client.word, help=_about)(_answering(_client))


@app.command()
def install(
    client: Client,
    agent: Agent = None,
    timeout: Seconds = _INSTALLED_SECONDS,
    url: Url = None,
    token_file: TokenFile = None,
    on_behalf_of: Person = None,
    data_dir: DevDir = None,
    skip_prompt: SkipPrompt = False,
) -> None:
    """Install the hook for this folder and the folders below it.

    It goes in your user settings: ~/.claude/settings.json, ~/.codex/hooks.json or
    ~/.gemini/settings.json, unless CLAUDE_CONFIG_DIR, CODEX_HOME or GEMINI_CLI_HOME moves them.
    """
    from sayso.cli.terminal.printing import say
    from sayso.hooks import installing

    coder, project = CLIENTS[client], Path.cwd()
    token, token_file = _token_in(token_file), token_file and token_file.expanduser().absolute()
    if token_file and token_file.resolve().is_relative_to(project):
        raise ConfigError(f"{token_file} is in the project. Keep the token outside it.")
    if url:
        url = find_connection(url, "any").url  # This checks it, and contacts nobody.
    # The path is absolute because the agent may change folder, and the hook must not trust a
    # `.sayso` that it finds there.
    data = dev_folder(data_dir).absolute()
    given = {"agent": agent, "timeout": timeout, "url": url, "token-file": token_file}
    given |= {"on-behalf-of": on_behalf_of, "data-dir": data}
    options = [word for name, value in given.items() if value for word in (f"--{name}", str(value))]
    options += ["--skip-prompt"] if skip_prompt else []
    command = installing.command_for(coder, project, options)
    path = installing.install(coder, project, command, timeout)
    say(
        f"{coder.name} now sends Sayso every tool call in {project} and below, as the agent "
        f"{agent or client}. One that nobody decides in {timeout} s is denied.",
        f"The hook is in {path}, with no token. `sayso hook uninstall {client}` takes it out.",
    )
    try:
        connection = find_connection(url, token, data_dir=data, for_agent=True)
        say(f"It will ask {connection.url}.")
        require_service(Api(connection), patience=0)
    except SaysoError as error:
        say(f"For now, every call will be blocked. {error}")
    say("", "What is still open:", *(f"- {line}" for line in (*coder.left_open, _OPEN_IN_ALL)))
    if switch := installing.switched_off_in(coder, project):
        raise ConfigError(f"{switch} turns all hooks off, so nothing is gated until you change it.")


@app.command()
def uninstall(client: Client, project: Project = None) -> None:
    """Remove the hook of this folder, or of --project."""
    from sayso.cli.terminal.printing import say
    from sayso.hooks import installing

    coder, project = CLIENTS[client], (project or Path()).resolve()
    if not (changed := installing.uninstall(coder, project)):
        raise ConfigError(f"{coder.user_settings()} has no hook of Sayso's for {project}.")
    say(*(f"Took the hook out of {path}." for path in changed))


_OPEN_IN_ALL = (
    "A call that you allow runs as you. It can edit these settings, start programs that ask "
    "nobody, or use your own access to Sayso."
)
