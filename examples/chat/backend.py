"""The shop's backend. It serves the page, and relays /v1 to Sayso in the customer's name."""

import os
import secrets
from pathlib import Path
from urllib.parse import quote

import httpx2
import uvicorn
from fastapi import Cookie, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse, StreamingResponse
from starlette.background import BackgroundTask

from sayso import SyncClient

app = FastAPI()
sayso = httpx2.AsyncClient(
    base_url=f"{SyncClient().url}/v1/",
    headers={"Authorization": f"Bearer {os.environ['SAYSO_TOKEN']}"},
    timeout=httpx2.Timeout(10, read=None),
    limits=httpx2.Limits(max_connections=None),  # Each open chat holds one.
    trust_env=False,
)


@app.get("/")
def page(customer: str | None = Cookie(None)):
    """Give each browser a made-up customer. A real shop has its own sign-in here."""
    response = FileResponse(Path(__file__).with_name("index.html"))
    response.set_cookie("customer", customer or secrets.token_hex(8), httponly=True)
    return response


@app.api_route("/v1/{path:path}", methods=["GET", "POST"])
async def relay(path: str, request: Request, customer: str = Cookie()):
    """With `Sayso-End-User`, every route under /v1 allows only what this customer may do."""
    if ".." in path:
        raise HTTPException(404)
    wanted = ("content-type", "last-event-id")
    headers = {name: request.headers[name] for name in wanted if name in request.headers}
    headers["Sayso-End-User"] = customer
    url = f"/{quote(path)}?{request.url.query}"
    content = request.stream() if request.method == "POST" else None
    sent = sayso.build_request(request.method, url, headers=headers, content=content)
    reply = await sayso.send(sent, stream=True)
    closing = BackgroundTask(reply.aclose)
    return StreamingResponse(reply.aiter_raw(), reply.status_code, reply.headers, None, closing)


uvicorn.run(app, port=int(os.environ.get("BACKEND_PORT", 8900)), timeout_graceful_shutdown=1)
