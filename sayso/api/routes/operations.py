"""The routes for health checks and metrics."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from sayso.api.auth import authenticate, is_direct_and_private
from sayso.api.problems import documented
from sayso.api.routing import TOKEN, operation_id
from sayso.runtime.http.depends import RuntimeDep
from sayso.services import operations

router = APIRouter(
    tags=["operations"], generate_unique_id_function=operation_id, responses=documented()
)


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """Answer 200 while the process is up. It needs no token."""
    return {"status": "ok"}


@router.get("/readyz")
async def ready(runtime: RuntimeDep) -> dict[str, str]:
    """Answer 200 if the ledger takes writes and Temporal can be read, or else 503 with the cause.

    It needs no token, and does not check that a worker is up.
    """
    await operations.check_ready(runtime)
    return {"status": "ok"}


@router.get(
    "/metrics",
    response_class=PlainTextResponse,
    responses=documented(401),
    openapi_extra={"security": [{}, {TOKEN.scheme_name: []}]},
)
async def metrics(runtime: RuntimeDep, request: Request) -> Response:
    """Serve metrics for Prometheus. Through a proxy or from a public address, it needs a token.

    A sub-agent's model usage counts under the top-level agent that it works for. The backlog
    figures are Temporal's estimates, and are absent while Temporal is down.
    """
    if not is_direct_and_private(request):
        await authenticate(request)
    return Response(await operations.metrics(runtime), media_type=CONTENT_TYPE_LATEST)
