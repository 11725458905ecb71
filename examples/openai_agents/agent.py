"""An OpenAI Agents SDK agent whose refunds wait for a person. Sayso adds the lines marked `# +`."""

import sys

from agents import Agent, RunContextWrapper, Runner, function_tool

from sayso import Client, Refused  # +

sayso = Client(agent="support")  # +


def tell_model(context: RunContextWrapper, error: Exception) -> str:  # +
    return str(error) if isinstance(error, Refused) else "The tool failed."  # +


@function_tool(failure_error_function=tell_model)  # + its option
@sayso.gate  # +
async def refund(order_id: str, amount: float) -> str:
    """Pay money back."""
    return f"Refunded {amount:.2f} on {order_id}."


support = Agent("Support", instructions="Settle the customer's claim.", tools=[refund])

if __name__ == "__main__":
    task = " ".join(sys.argv[1:]) or "Refund 300 on order A1."
    print(Runner.run_sync(support, task).final_output)
