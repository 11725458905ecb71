"""Plain functions for adopted agents to use as tools, and steps of their stories."""

from sayso.testing import call
from tests.support.stack import eventually


def results(seen):
    return " | ".join(seen.results)


class Shop:
    def __init__(self):
        self.done, self.looked = [], []

        def find_order(order_id: str) -> dict:
            self.looked.append(order_id)
            return {"order": order_id, "paid": 300}

        def refund(order_id: str, amount: int, notify: bool = True) -> str:
            self.done.append((order_id, amount, notify))
            return f"Refunded {amount} on {order_id}."

        self.find_order, self.refund = self.tools = find_order, refund


def refund(order_id="A1", amount=300):
    return call("refund", order_id=order_id, amount=amount)


async def pending(stack, run, order_id):
    async def find():
        page = await stack.read("/v1/requests", run_id=run, status="pending", wait=1)
        assert (await stack.read(f"/v1/runs/{run}"))["status"] != "failed", await stack.events(run)
        return [each for each in page["items"] if each["arguments"]["order_id"] == order_id]

    return (await eventually(find))[0]
