"""The model-labelled shell lines. In their files, ⏎ is a newline and ␍ a carriage return."""

from pathlib import Path


def _lines(name):
    text = Path(__file__).with_name("shell").joinpath(name).read_text("utf-8")
    found = (line for line in text.splitlines() if line and not line.startswith("## "))
    return [line.replace("⏎", "\n").replace("␍", "\r") for line in found]


READS = _lines("reads.txt")
CHANGES_HERE = _lines("changes-here.txt")
"""These change only the folder that they run in, so a test runs them to check their label."""
CHANGES = CHANGES_HERE + _lines("changes-never-run.txt")
