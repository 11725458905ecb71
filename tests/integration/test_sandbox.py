"""The import hook that serves Sayso's workflow sandbox, and nothing else in the process."""

import subprocess
import sys

from sayso.workflows import sandbox
from tests.support.shop import REFUND

IMPORT_ALL = """
import sys
import sayso.temporal, sayso.testing.harness, sayso.worker, sayso.cli.replay
print([each for each in sys.meta_path if each.__module__.startswith("sayso")])
"""


def hooks():
    return [each for each in sys.meta_path if each.__module__.startswith("sayso")]


def test_importing_sayso_installs_no_hook():
    assert subprocess.check_output([sys.executable, "-c", IMPORT_ALL], text=True) == "[]\n"


async def test_the_hook_answers_only_the_workers_sandbox_and_goes_with_it(sayso, shop, monkeypatch):
    served, get_code = [], sandbox._ReadOnce.get_code
    monkeypatch.setattr(
        sandbox._ReadOnce,
        "get_code",
        lambda self, name: served.append(name) or get_code(self, name),
    )
    before = hooks()
    stack = await sayso(shop.agent(REFUND))
    (hook,) = (each for each in hooks() if each not in before)
    served.clear()
    await stack.pending(await stack.start())
    assert "sayso.workflows.run" in served
    assert hook.find_spec("sayso.workflows.run") is None
    await stack.stop_worker()
    assert hooks() == before
