"""Recorded tool calls. They are data: nothing here runs one."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.users import WrongResult

Line = dict[str, Any]


def read(paths: Sequence[Path]) -> Iterator[tuple[str, list[Line]]]:
    """Yield each file's name and calls. A call has `session`, `tool` and `arguments`."""
    for path in paths:
        calls = []
        for number, text in enumerate(path.read_bytes().splitlines(), 1):
            try:
                if text.strip():
                    calls.append(call := json.loads(text))
                    call["session"], call["tool"], call["arguments"].keys()
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise WrongResult(f"{path}, line {number}, is not a call: {error!r}") from None
        if not calls:
            raise WrongResult(f"{path} has no calls.")
        yield path.stem, calls
