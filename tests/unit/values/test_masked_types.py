"""The type checker keeps unmasked text out of events, histories and channels."""

import re
import subprocess
import sys

from tests.support.docs import ROOT

PREAMBLE = """\
from sayso.core.runs import timeline
from sayso.core.base import JsonObject
from sayso.core.masking.masks import mask, scrub
from sayso.core.wire.steps import Done
from sayso.core.runs.turns import Turn
from sayso.core.requests.state import Opinion, MaskedSubject

raw: str
arguments: JsonObject
shown: MaskedSubject
"""
USES = [
    "timeline.model_said(0, {text})",
    "timeline.run_ended('failed', {text})",
    "Turn(said={text})",
    "Turn().but(said={text})",
    "Done(status='succeeded', result={text})",
    "Opinion(decider='risk', verdict='pass', reason={text})",
    "shown.but(preview={text})",
    "shown.but(arguments={json})",
    "MaskedSubject(agent='support', arguments={json})",
]


def test_mypy_refuses_each_unmasked_use_and_takes_the_masked_one(tmp_path):
    masked = [use.format(text="scrub(raw, ())", json="mask(arguments)[0]") for use in USES]
    unmasked = [use.format(text="raw", json="arguments") for use in USES]
    lines = [*PREAMBLE.splitlines(), *masked, *unmasked]
    (program := tmp_path / "uses.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", program]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    refused = re.findall(r":(\d+): error: .*Masked", output)
    assert [lines[int(number) - 1] for number in refused] == unmasked, output
    assert output.count(": error: ") == len(unmasked), output


def test_only_core_declares_text_to_be_masked():
    cast = re.compile(r"\bMasked(Json)?\(|cast\(\s*\"?Masked")
    casting = [file for file in (ROOT / "sayso").rglob("*.py") if cast.search(file.read_text())]
    assert {file.relative_to(ROOT).parts[1] for file in casting} == {"core"}
