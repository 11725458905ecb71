"""The workflows, and the sandbox in which workers and `sayso replay` run them."""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType

from temporalio.worker import WorkflowInstance, WorkflowInstanceDetails
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from sayso.workflows.external import ExternalRequest
from sayso.workflows.notice import DeliverNotice
from sayso.workflows.run import AgentRun

WORKFLOWS: list[type] = [AgentRun, ExternalRequest, DeliverNotice]

_in_our_sandbox = ContextVar("in_our_sandbox", default=False)


@contextmanager
def sandbox() -> Iterator[SandboxedWorkflowRunner]:
    """Yield a runner that shares the pure `sayso.core`, and loads our other code from memory.

    The sandbox runs our workflow modules afresh for each workflow. Reading them from disk each time
    would pick up half of an upgrade that is installed under a live worker. So an import hook
    serves them. It exists only inside this block, and answers only this runner's imports.
    """
    finder = _Finder()
    # It goes before pytest's hook, which would make each workflow import pytest. The list is
    # replaced and not changed, since another thread may be going through it.
    sys.meta_path = [finder, *sys.meta_path]
    try:
        yield _Runner(SandboxRestrictions.default.with_passthrough_modules("sayso.core"))
    finally:
        sys.meta_path = [other for other in sys.meta_path if other is not finder]


class _Runner(SandboxedWorkflowRunner):
    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        token = _in_our_sandbox.set(True)
        try:
            return super().create_instance(det)
        finally:
            _in_our_sandbox.reset(token)


class _ReadOnce(SourceFileLoader):
    @functools.cached_property
    def code(self) -> CodeType | None:
        return super().get_code(self.name)

    def get_code(self, fullname: str) -> CodeType | None:
        return self.code


class _Finder:
    def __init__(self) -> None:
        self._loaders = {
            name: _ReadOnce(name, module.__file__)
            for name, module in list(sys.modules.items())
            if name == "sayso" or name.startswith("sayso.workflows")
            if module.__file__ and module.__file__.endswith(".py")
        }

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader = self._loaders.get(name) if _in_our_sandbox.get() else None
        return spec_from_file_location(name, loader.path, loader=loader) if loader else None
