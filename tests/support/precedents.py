"""Past decisions to learn rules from, and a user who pastes what is suggested."""

import re
from pathlib import Path

from sayso.core.calls.verdicts import Call
from sayso.core.masking.masks import mask
from sayso.core.requests.precedents import Precedent


def call(tool, **arguments):
    return Call(agent="bot", tool=tool, arguments=arguments)


def yes(tool, **arguments):
    return Precedent(call(tool, **arguments), mask(arguments)[0], True)


def no(tool, **arguments):
    return Precedent(call(tool, **arguments), mask(arguments)[0], False)


def paste(text, directions):
    """Follow directions such as "into FILE, on a new line below line 3", knowing nothing else."""
    name, where = re.search(r"into (/.+?\.yaml), (.*)", directions).groups()
    lines = Path(name).read_text().splitlines(keepends=True)
    if where.startswith("as its first lines"):
        lines.insert(0, text)
    else:
        at = int(re.search(r"line (\d+)", where)[1]) - 1
        if where.startswith("on a new line below"):
            lines[at] = lines[at].rstrip("\n") + "\n" + text
        elif where.startswith("in place of the empty value"):
            lines[at] = re.sub("null|~", lambda _: text, lines[at], count=1)
        else:
            start = max(0, lines[at].find("rules")) if "[" in where else 0
            end = lines[at].index("[" if "[" in where else "{", start) + 1
            lines[at] = lines[at][:end] + text + lines[at][end:]
    Path(name).write_text("".join(lines))
