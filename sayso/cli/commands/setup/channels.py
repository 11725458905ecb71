"""`sayso channels`: try a channel out."""

import asyncio
from typing import Annotated

import typer

from sayso.channels.base import ChannelError
from sayso.channels.trial import trial
from sayso.cli.config_lookup import config_to_try
from sayso.cli.options import ConfigPath
from sayso.core.errors import NotFound, SaysoError
from sayso.core.wording.text import did_you_mean
from sayso.runtime.settings import Settings

app = typer.Typer(help="Try out Slack, webhook and e-mail channels.", no_args_is_help=True)


@app.command()
def test(
    name: Annotated[str, typer.Argument(help="A channel's name in the config.")],
    to: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PERSON",
            help="For e-mail: mail this person. May be repeated. Default: everyone with an "
            "address.",
        ),
    ] = None,
    config_path: ConfigPath = None,
) -> None:
    """Send a trial message. It needs no running Sayso, and decides nothing."""
    config = config_to_try(config_path)
    if name not in config.channels:
        known = f" The channels are: {', '.join(config.channels)}."
        none = f" Add one under `channels:` in {config.path or 'sayso.yaml'}."
        hint = did_you_mean(name, config.channels) or (known if config.channels else none)
        raise NotFound(f"There is no channel {name!r}.{hint}")
    for person in to or ():
        if person not in config.people:
            raise NotFound(f"There is no person {person!r}.{did_you_mean(person, config.people)}")
    people = [person for person in config.people.values() if not to or person.name in to]
    try:
        done = asyncio.run(config.channels[name].send(trial(name, people, Settings().link("/"))))
    except ChannelError as error:
        raise SaysoError(f"The test of {name} failed. {error}") from None
    typer.echo(f"{name}: {done or 'it had nothing to send'}.")
