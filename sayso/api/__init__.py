"""The HTTP API. A route authenticates its caller, calls a service and shapes the reply.

`routes` has the JSON routes, and `replies` their bodies. `callbacks` takes the decisions that come
back from Slack, webhooks and mailed links. `routing`, `auth`, `body_parsing` and `problems` are
what the routes share, and `openapi` describes them. The inbox's pages are in `sayso.web`.
"""
