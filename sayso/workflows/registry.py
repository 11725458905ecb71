"""The workflows, and the sandbox that they run in."""

import functools
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType

from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from sayso.workflows.lone import LoneRequest
from sayso.workflows.notice import Delivery
from sayso.workflows.run import AgentRun

WORKFLOWS: list[type] = [AgentRun, LoneRequest, Delivery]


def sandbox() -> SandboxedWorkflowRunner:
    """The core is pure, so it is shared. Workflow modules are run afresh for each workflow."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    restrictions = SandboxRestrictions.default.with_passthrough_modules("sayso.core")
    return SandboxedWorkflowRunner(restrictions)


class _ReadOnce(SourceFileLoader):
    @functools.cached_property
    def code(self) -> CodeType | None:
        return super().get_code(self.name)

    def get_code(self, fullname: str) -> CodeType | None:
        return self.code


class _Finder:
    """Gives the sandbox our modules' code from memory. Reading it again for each workflow costs
    time and memory, and would pick up half of an upgrade that is installed under a live worker.
    Under pytest, which rewrites its plugins' code, each workflow would import pytest too."""

    def __init__(self) -> None:
        self._loaders = {
            name: _ReadOnce(name, module.__file__)
            for name, module in list(sys.modules.items())
            if (name == "sayso" or name.startswith("sayso.workflows"))
            and module.__file__
            and module.__file__.endswith(".py")
        }

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader = self._loaders.get(name)
        return spec_from_file_location(name, loader.path, loader=loader) if loader else None


_FINDER = _Finder()
