"""Where today's layout keeps the things that `facts.py` describes."""

from fastapi.routing import iter_route_contexts

from sayso.api.callbacks import slack_http
from sayso.core.wire.names import ATTRIBUTE_TYPES
from sayso.server import create_app
from sayso.workflows import registry

ATTRIBUTES = ATTRIBUTE_TYPES
WORKFLOWS = registry.WORKFLOWS


def server():
    app = create_app(None)
    app.include_router(slack_http.router)
    return app


def routes(app):
    found = iter_route_contexts(app.routes)
    return [(method, route.path) for route in found for method in route.methods or ()]
