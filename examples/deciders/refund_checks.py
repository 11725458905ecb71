"""A decider of one's own: it settles the clear cases and passes on the rest."""

from sayso.deciders import Approve, Pass, Reject, Request

DISPUTED = {"B2"}


def clear_cases(request: Request) -> Approve | Reject | Pass:
    refund = request.arguments
    if refund["order_id"] in DISPUTED:
        return Reject("The bank is already handling a dispute on this order.")
    if 0 < refund["amount"] <= 20:
        return Approve("Small, and not in dispute.")
    return Pass("Not a small refund.")
