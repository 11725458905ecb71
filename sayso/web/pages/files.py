"""A file's content, for the images and links on other pages."""

from fastapi import Response

from sayso.services.file_headers import headers_of
from sayso.services.files import download
from sayso.web.routing import PageDep, page_router

router = page_router()


@router.get("/files/{id}")
async def show(ctx: PageDep, id: str) -> Response:
    file, data = await download(ctx.runtime, ctx.person, id)
    return Response(data, headers=headers_of(file, inline=True))
