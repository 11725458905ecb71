"""The backend: it starts a run for one tenant, and is told of its end by a signed webhook."""

import os
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks import Webhook

from sayso import SyncClient


class Ended(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        run = Webhook(os.environ["WEBHOOK_SECRET"]).verify(body, dict(self.headers))
        print(f"{run['run_id']} {run['status']} for {run['context']}: {run['result']}", flush=True)
        self.send_response_only(204)
        self.end_headers()


with HTTPServer(("127.0.0.1", int(os.environ.get("BACKEND_PORT", 8900))), Ended) as server:
    context = {"tenant": "acme", "limit": 1000}
    print("Started", SyncClient().start_run("clerk", "Pay INV-7.", context=context).id, flush=True)
    server.serve_forever()
