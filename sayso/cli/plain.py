"""Unstyled output, for commands that need no server. It imports nothing slow."""

import typer


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def say(*lines: str) -> None:
    from sayso.core.text import visible

    for line in lines:
        typer.echo(visible(line))
