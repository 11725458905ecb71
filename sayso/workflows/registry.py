"""The workflows, and the sandbox that they run in."""

from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from sayso.workflows.lone import LoneRequest
from sayso.workflows.notice import Delivery
from sayso.workflows.run import AgentRun

WORKFLOWS: list[type] = [AgentRun, LoneRequest, Delivery]


def sandbox() -> SandboxedWorkflowRunner:
    """The core is pure, so it is shared. Workflow code is imported afresh for each workflow."""
    return SandboxedWorkflowRunner(
        SandboxRestrictions.default.with_passthrough_modules("sayso.core")
    )
