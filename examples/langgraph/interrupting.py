"""A LangGraph agent that waits for a person with no process running. Run it again to go on."""

import sys
from typing import Annotated

from agent import model
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition
from langgraph.types import Command, interrupt

from sayso import Refused, SyncClient

sayso = SyncClient(agent="support")


@tool
def refund(
    order_id: str,
    amount: float,
    call_id: Annotated[str, InjectedToolCallId],
    messages: Annotated[list, InjectedState("messages")],
    config: RunnableConfig,
) -> str:
    """Pay money back."""
    call = {
        # LangGraph runs the tool from its start at each resume. The id finds the same request.
        "id": f"{messages[-1].id}:{call_id}",
        "tool": "refund",
        "arguments": {"order_id": order_id, "amount": amount},
        "session": config["configurable"]["thread_id"],
        "task": messages[0].text,
    }
    # Resuming decides nothing. Only Sayso's answer does, so an early resume interrupts again.
    while (request := sayso.open_request(**call)).pending:
        interrupt(request.id)
    try:
        approved = sayso.request_approval(**call)
    except Refused as refusal:
        return str(refusal)
    result = "Refunded {amount:.2f} on {order_id}.".format(**approved.arguments)
    sayso.report(approved.request_id, result=result)
    return result


builder = StateGraph(MessagesState)
builder.add_node("model", model)
builder.add_node("tools", ToolNode([refund]))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")


def main(thread: str, task: str = "") -> str:
    """Start a thread with a task, or resume it with none."""
    with SqliteSaver.from_conn_string("threads.db") as saver:
        given = {"messages": [("user", task)]} if task else Command(resume=True)
        state = builder.compile(saver).invoke(given, {"configurable": {"thread_id": thread}})
    if waiting := state.get("__interrupt__"):
        return f"Waiting for request {waiting[0].value}"
    return state["messages"][-1].content


if __name__ == "__main__":
    print(main(sys.argv[1], " ".join(sys.argv[2:])))
