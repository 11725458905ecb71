"""A LangGraph agent whose refunds wait for a person. Sayso adds the lines marked `# +`."""

import sys

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from sayso import Refused, SyncClient  # +

sayso = SyncClient(agent="support")  # +


@tool
@sayso.gate  # +
def refund(order_id: str, amount: float) -> str:
    """Pay money back."""
    return f"Refunded {amount:.2f} on {order_id}."


def tell_model(refusal: Refused) -> str:  # +
    return str(refusal)  # +


def model(state: MessagesState) -> dict:
    """A script stands in for a chat model: it asks for the refund, then repeats the result."""
    last = state["messages"][-1]
    if last.type == "tool":
        return {"messages": [AIMessage(last.content)]}
    order_id, amount = last.content.split()
    call = {"id": "call_1", "name": "refund", "args": {"order_id": order_id, "amount": amount}}
    return {"messages": [AIMessage("", tool_calls=[call])]}


builder = StateGraph(MessagesState)
builder.add_node("model", model)
builder.add_node("tools", ToolNode([refund], handle_tool_errors=tell_model))  # + its option
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")
graph = builder.compile()

if __name__ == "__main__":
    task = " ".join(sys.argv[1:]) or "A1 300"
    print(graph.invoke({"messages": [("user", task)]})["messages"][-1].content)
