"""The codec server, which the Temporal UI calls from the browser to read encrypted payloads."""

from typing import Literal
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso.api.auth import authenticate
from sayso.runtime.http.depends import RuntimeDep
from sayso.runtime.runtime import Runtime
from sayso.services import codec

router = APIRouter(prefix="/codec", include_in_schema=False)


@router.post("/{way}")
async def convert(
    way: Literal["encode", "decode"], request: Request, runtime: RuntimeDep
) -> Response:
    """Encode or decode payloads by Temporal's codec server protocol. Only an admin may.

    `way` is `encode` or `decode`. From a page at `SAYSO_TEMPORAL_UI_URL`, an admin's sign-in to the
    inbox serves in place of a token.
    """
    origin = _origin(runtime.settings.temporal_ui_url)
    from_the_ui = origin is not None and request.headers.get("origin") == origin
    caller = await authenticate(request, takes_cookie=from_the_ui)
    body = await codec.convert(runtime, caller, way, await request.body())
    return Response(body, media_type="application/json", headers={"Cache-Control": "no-store"})


class ForTemporalUi:
    """Middleware that answers CORS for the Temporal UI's origin, on the codec routes only."""

    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app = app
        self._with_cors = CORSMiddleware(
            app,
            allow_origins=list(filter(None, [_origin(runtime.settings.temporal_ui_url)])),
            allow_methods=["POST"],
            allow_headers=["*"],
            allow_credentials=True,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["type"] == "http" and scope["path"].startswith("/codec/")
        await (self._with_cors if is_ours else self._app)(scope, receive, send)


def _origin(url: str | None) -> str | None:
    """Write a URL's origin as a browser does: in lower case, and without the usual port."""
    if not url:
        return None
    parts = urlsplit(url.lower())
    usual = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.removesuffix(usual)}"
