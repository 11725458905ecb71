"""The demo's stand-in for a model: fixed rules over the ticket and the tools' real results."""

import json
import re
from typing import Any

from pydantic_ai.models import Model

from sayso.agents.scripted import Seen, Turn, call, scripted

_LABEL = "(Scripted model)"


def scripted_support() -> Model:
    return scripted(_look_up, _act, _follow_up, _report)


def _look_up(seen: Seen) -> Turn:
    if found := re.search(r"\bA-\d+\b", seen.input.upper()):
        return call("find_order", order_id=found[0])
    return f"{_LABEL} I can only help with a ticket that names an order, from A-1001 to A-1006."


def _act(seen: Seen) -> Turn:
    try:
        order = json.loads(seen.results[0])
    except ValueError:
        return _report(seen)
    match _topic(seen):
        case "erase":
            words = f"{_LABEL} {order['customer']} asks to be forgotten, so I will erase them."
            return [words, call("delete_customer", customer_id=order["customer_id"])]
        case "late":
            return [f"{_LABEL} The order is {order['status']}. I will say so.", _email(order)]
        case _ if not order["refundable"]:
            return f"{_LABEL} Order {order['order_id']} has been refunded in full already."
        case "cancel":
            words = f"{_LABEL} The order is {order['status']}. I propose to refund all of it."
            return [words, _refund(seen, order["refundable"], "Cancelled by the customer")]
        case _:
            return [f"{_LABEL} I found the order. Staff decide on damage.", _question(seen, order)]


def _follow_up(seen: Seen) -> Turn:
    if _topic(seen) != "damage":
        return _report(seen)
    if amount := re.search(r"\$([\d,]+\.\d\d)", seen.results[0]):
        words = f"{_LABEL} Staff answered: {seen.results[0]}"
        return [words, _refund(seen, float(amount[1].replace(",", "")), "Arrived damaged")]
    return f"{_LABEL} I made no refund. Staff were asked, with this result: {seen.results[0]}"


def _report(seen: Seen) -> Turn:
    return f"{_LABEL} {seen.results[0]}"


def _topic(seen: Seen) -> str:
    topics = {"erase": "delete|erase", "cancel": "cancel", "late": "where|late"}
    found = (name for name, words in topics.items() if re.search(rf"(?i)\b({words})", seen.input))
    return next(found, "damage")


def _question(seen: Seen, order: dict[str, Any]) -> call:
    amounts = {
        f"the {name}": price
        for name, price in order["items"].items()
        if name.split()[-1] in seen.input.lower() and price < order["refundable"]
    }
    amounts["everything"] = order["refundable"]
    return call(
        "ask_human",
        question=f"{order['customer']} reports damage in order {order['order_id']} "
        f"({', '.join(order['items'])}). What should we refund?",
        choices=[*(f"Refund {what}, ${price:,.2f}" for what, price in amounts.items()), "Nothing"],
    )


def _refund(seen: Seen, amount: float, reason: str) -> call:
    order_id = re.findall(r"\bA-\d+\b", seen.input.upper())[0]
    return call("refund", order_id=order_id, amount=amount, reason=reason)


def _email(order: dict[str, Any]) -> call:
    return call(
        "email_customer",
        customer_id=order["customer_id"],
        subject=f"Your order {order['order_id']}",
        body=f"Dear {order['customer']},\n\nYour order ({', '.join(order['items'])}) is "
        f"{order['status']}. We are sorry for the wait, and will write again as soon as we "
        "know more.\n\nThe shop",
    )
