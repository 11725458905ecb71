"""A webhook's receiver, and people whom every channel can reach."""

import base64

from standardwebhooks import Webhook

from tests.support import stack
from tests.support.contract import check_delivery
from tests.support.model_servers import Loopback, Reply

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
URL_KEY = "key-in-the-url-0123456789"
PEOPLE = {
    name: {**person, "email": f"{name}@example.com", "slack": f"U{name.upper()}"}
    for name, person in stack.PEOPLE.items()
}
TWO_OF_FINANCE = {"tool": "refund", "effect": "ask", "approvers": ["finance"], "quorum": 2}


async def restart_api(running, **config):
    await running.stop_api()
    running.config |= config
    await running.start_api()


class Receiver(Loopback):
    """Answers with `replies` and then with 200. A wrong signature gets a 401."""

    def __init__(self):
        super().__init__(self._answer)
        self.replies = []
        self.open = None
        """If set to a threading.Event, each answer waits for it."""

    def config(self, **more):
        return {"type": "webhook", "url": f"{self.url}/{URL_KEY}", "secret": SECRET, **more}

    @property
    def payloads(self):
        accepted = [received for received in self.received if received.status == 200]
        for each in accepted:
            check_delivery(
                "run_notice" if each.body["event"] == "run.ended" else "request_notice", each
            )
        return [received.body for received in accepted]

    async def payload(self, event, **match):
        """Wait for an accepted payload with these fields."""
        wanted = {"event": event, **match}.items()
        found = await stack.eventually(lambda: [p for p in self.payloads if wanted <= p.items()])
        return found[0]

    def _answer(self, received):
        if "webhook-signature" in received.headers:
            try:
                Webhook(SECRET).verify(received.text, received.headers)
            except Exception:
                return Reply(401)
        reply = self.replies.pop(0) if self.replies else Reply()
        if self.open:
            self.open.wait(30)
        return reply
