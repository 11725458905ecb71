"""The API's reference page, made from its OpenAPI document. It needs no script and no sign-in."""

import json
from itertools import groupby

from fastapi import Request, Response
from markupsafe import Markup, escape

from sayso.core.base import JsonObject
from sayso.web.rendering import render
from sayso.web.routing import page_router

router = page_router()


@router.api_route("/docs", methods=["GET", "HEAD"])
async def reference(request: Request) -> Response:
    document = request.app.openapi()
    routes = [
        {"method": method.upper(), "path": path, "tag": route.get("tags", ["other"])[0], **route}
        for path, methods in document["paths"].items()
        for method, route in methods.items()
    ]
    tags = [route["tag"] for route in routes]
    routes.sort(key=lambda route: tags.index(route["tag"]))
    return render(
        "reference.html",
        200,
        version=document["info"]["version"],
        groups=[(tag, list(group)) for tag, group in groupby(routes, lambda route: route["tag"])],
        schemas=document["components"]["schemas"],
        type_of=_type_of,
    )


def _type_of(schema: JsonObject) -> Markup:
    """Write a schema's type in a few words, with a link to each named one."""
    if reference := schema.get("$ref"):
        return Markup('<a href="#schema-{0}">{0}</a>').format(reference.rpartition("/")[2])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return Markup(" or ").join(map(_type_of, options))
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return escape(" or ".join(map(json.dumps, values)))
    if schema.get("type") == "array":
        return Markup("list of {}").format(_type_of(schema.get("items", {})))
    return escape(schema.get("format") or schema.get("type", "any JSON"))
