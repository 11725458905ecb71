from fastapi import APIRouter
from temporalio.api.workflowservice.v1 import GetSystemInfoRequest

from sayso.api.context import ApiDep
from sayso.api.problems import documented

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """The process is up."""
    return {"status": "ok"}


@router.get("/readyz", responses=documented(503))
async def ready(api: ApiDep) -> dict[str, str]:
    """The ledger and Temporal both answer. Workers are not needed: decisions queue without them."""
    await api.ledger.ping()
    async with api.runtime.temporal.calling() as client:
        await client.workflow_service.get_system_info(GetSystemInfoRequest())
    return {"status": "ok"}
