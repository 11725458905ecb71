"""The route that shows what is left of each budget."""

from typing import Annotated

from fastapi import Query, Response

from sayso.api.replies import Budget, Page
from sayso.api.routing import Caller, Limit, v1_router
from sayso.runtime.http.depends import RuntimeDep
from sayso.services import budgets

router = v1_router("budgets")


@router.get("/budgets", response_model=Page[Budget])
async def list_budgets(
    runtime: RuntimeDep,
    caller: Caller,
    rule: Annotated[str | None, Query(description="Only the budgets of this rule.")] = None,
    limit: Limit = 50,
) -> Response:
    """List budgets: up to `limit` for each rule, the fullest first. There is no further page.

    Only admins, and those who are asked when a budget runs out, see that budget.
    """
    return Page[Budget].of({"items": await budgets.list_budgets(runtime, caller, limit, rule)})
