"""A plain Python program whose refund waits for a person. It needs no framework and no model."""

from sayso import Refused, SyncClient

client = SyncClient(agent="support")


# The id makes the program safe to stop and start: it takes up the same request, and pays only once.
@client.gate(id=lambda order_id, amount: f"refund-{order_id}")
def refund(order_id: str, amount: float) -> str:
    print("Paying...")
    return f"Refunded {amount:.2f} on {order_id}."


if __name__ == "__main__":
    try:
        print(refund("A1", 300))
    except Refused as refusal:
        print(refusal)
