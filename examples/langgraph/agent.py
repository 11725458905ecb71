"""A LangChain agent, which is a LangGraph graph. Only the last statement is Sayso's."""

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_openai import ChatOpenAI

import sayso


@tool
def find_order(order_id: str) -> dict:
    """Look an order up."""
    return {"id": order_id, "total": 300}


@tool
def refund(order_id: str, amount: float) -> str:
    """Pay money back."""
    return f"Refunded {amount:.2f} on {order_id}."


model = ChatOpenAI(model="gpt-5.6", use_responses_api=True)
graph = create_agent(model, [find_order, refund], system_prompt="Settle the claim.")

support = sayso.adopt(graph, name="support", read_only=["find_order"])
