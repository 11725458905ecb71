"""The shop's support agent, and the tickets that it starts with."""

from sayso.agents.agent import Agent
from sayso.agents.tools.functions import ask_human, tool
from sayso.dev.demo.script import scripted_support
from sayso.dev.demo.shop import Shop

MAIN_RUN = "demo-broken-kettle"
TICKETS = {
    MAIN_RUN: "The glass kettle in order A-1001 arrived cracked. Can I have my money back?",
    "demo-cancel-order": "Please cancel order A-1005. I was given the same knife as a present.",
    "demo-large-refund": "Our cafe will not open after all. Please cancel order A-1002.",
    "demo-erase-customer": "Please delete all my personal data. My last order was A-1003.",
    "demo-late-delivery": "Where is order A-1004? It should have come on Monday.",
}

_INSTRUCTIONS = """\
You answer customers of a kitchenware shop. Always look the order up first.
- Damaged goods: ask staff with ask_human how much to refund, then refund that.
- A cancelled order that has not shipped: refund it in full.
- A late order: e-mail the customer its status.
- A request to erase personal data: delete the customer.
Call the tools yourself: the risky ones wait for a person's approval on their own.
End with one or two sentences that say what was and was not done."""


def support_agent(shop: Shop, model: str | None = None) -> Agent:
    return Agent(
        "support",
        model=model or scripted_support(),
        instructions=_INSTRUCTIONS,
        tools=[
            tool(shop.find_order, read_only=True),
            tool(shop.refund, preview=shop.preview_refund, facts=shop.order_facts),
            tool(shop.email_customer),
            tool(shop.delete_customer, preview=shop.preview_deletion),
            ask_human,
        ],
    )
