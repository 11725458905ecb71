"""A Pydantic AI agent whose refunds wait for a person. Sayso adds the lines marked `# +`."""

import sys

from pydantic_ai import Agent, RunContext

from sayso import Client  # +

sayso = Client(agent="support")  # +
support = Agent("openai:gpt-5.6", instructions="Settle the customer's claim.")


@support.tool
@sayso.gate(  # +
    ignore=["ctx"],  # +
    on_refused="return",  # +
    session=lambda ctx, **_: ctx.run_id,  # +
    task=lambda ctx, **_: str(ctx.prompt),  # +
    last_words=lambda ctx, **_: ctx.messages[-1].text,  # +
)  # +
async def refund(ctx: RunContext, order_id: str, amount: float) -> str:
    """Pay money back."""
    return f"Refunded {amount:.2f} on {order_id}."


if __name__ == "__main__":
    task = " ".join(sys.argv[1:]) or "Refund 300 on order A1."
    print(support.run_sync(task).output)
