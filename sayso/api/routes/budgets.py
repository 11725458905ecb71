from fastapi import Response

from sayso.api.replies import Budget, Page
from sayso.api.routing import Caller, Limit, v1_router
from sayso.runtime.http.depends import RuntimeDep
from sayso.services.budgets import list_budgets

router = v1_router("budgets")


@router.get("/budgets", response_model=Page[Budget])
async def budgets(
    runtime: RuntimeDep, caller: Caller, rule: str | None = None, limit: Limit = 50
) -> Response:
    """List how budgets stand: up to `limit` for each rule, the fullest first."""
    return Page[Budget].of({"items": await list_budgets(runtime, caller, limit, rule)})
