"""A webhook's receiver: it checks each signature, and prints how to decide."""

import json
import os
import shlex
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

webhook = Webhook(os.environ["WEBHOOK_SECRET"])


class Desk(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            news = webhook.verify(body, dict(self.headers))
        except WebhookVerificationError:
            self.send_error(401)
            return
        # As JSON, so that an agent's text cannot send escape codes to the terminal.
        call = json.dumps({news["tool_name"]: news["arguments"]})
        print(f"{news['event']}: {call} is {news['status']}", flush=True)
        if url := news.get("callback_url"):
            print(f"""  curl {shlex.quote(url)} -d '{{"approved": true}}'""", flush=True)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *args: object) -> None:
        pass


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", int(os.environ.get("DESK_PORT", 8900))), Desk) as server:
        print(f"Listening on port {server.server_port}.", flush=True)
        server.serve_forever()
