"""The pytest plugin. Pytest loads it for every test run, so it imports nothing until it is used."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from sayso.agents.agent import Agent
    from sayso.testing.harness import Harness


@pytest.fixture
def sayso_harness(request: pytest.FixtureRequest) -> Iterator[Callable[..., "Harness"]]:
    """Return a function that takes the arguments of `sayso.testing.Harness`, and makes one.

    Each harness is closed when the test ends. The default config is SAYSO_CONFIG, or else the
    nearest sayso.yaml above the test's file.
    """
    from sayso.testing.harness import Harness

    def make(agent: "Agent | Sequence[Agent]", **options: Any) -> Harness:
        if options.get("config") is None and not os.environ.get("SAYSO_CONFIG"):
            options["config"] = _nearest_config(request.path)
        return stack.enter_context(Harness(agent, **options))

    with ExitStack() as stack:
        yield make


def _nearest_config(test: Path) -> Path | None:
    # Not bounded by pytest's rootdir, which moves with the folder that pytest is started in.
    for folder in test.parents:
        for name in ("sayso.yaml", "sayso.yml"):
            if os.path.lexists(folder / name):
                return folder / name
        if (folder / ".git").exists():
            break
    return None
