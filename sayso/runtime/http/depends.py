"""The runtime as a FastAPI dependency, for the API and the inbox."""

from typing import Annotated

from fastapi import Depends, Request

from sayso.runtime.runtime import Runtime


async def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


RuntimeDep = Annotated[Runtime, Depends(_runtime)]
