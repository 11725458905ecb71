"""`Gate`, a capability for a Pydantic AI agent that runs under `TemporalDurability`."""

from temporalio import workflow

# Otherwise Temporal's sandbox would import much of Sayso again for each workflow.
with workflow.unsafe.imports_passed_through():
    from sayso.integrations.pydantic_ai.capability import Gate

__all__ = ["Gate"]
