"""An accounts-payable clerk. A script stands in for the model, so it needs no key."""

import sqlite3
from contextlib import asynccontextmanager, closing
from datetime import date
from typing import Literal

from pydantic import BaseModel, Field

from sayso import Agent, Ask, ToolContext, tool
from sayso.agents.scripted import call, scripted


class Coding(BaseModel):
    account: Literal["Travel", "Software", "Office"]
    cost_centre: int = Field(ge=100, le=999, description="From the budget sheet")
    due: date


class Receipt(BaseModel):
    invoice_id: str
    paid: bool


@asynccontextmanager
async def open_books():
    with closing(sqlite3.connect("books.db", isolation_level=None)) as books:
        books.execute("CREATE TABLE IF NOT EXISTS entries (tenant, invoice_id, entry)")
        yield books


@tool(requires_approval=False)
async def code_invoice(invoice_id: str, ctx: ToolContext) -> str | Ask:
    """Have an invoice coded to an account."""
    if not ctx.answers:
        return Ask(f"Code the invoice {invoice_id}.", form=Coding, to=["payables"])
    coding: Coding = ctx.answers[0]
    entry = f"{coding.account}, centre {coding.cost_centre}, due {coding.due:%d %B}"
    row = (ctx.context["tenant"], invoice_id, entry)
    ctx.deps.execute("INSERT INTO entries VALUES (?, ?, ?)", row)
    return f"Coded to {entry}."


@tool
async def pay(invoice_id: str, amount: float, ctx: ToolContext) -> str:
    """Pay an invoice."""
    row = (ctx.context["tenant"], invoice_id, f"Paid {amount:.2f}")
    ctx.deps.execute("INSERT INTO entries VALUES (?, ?, ?)", row)
    return "Paid."


clerk = Agent(
    "clerk",
    model=scripted(
        call("code_invoice", invoice_id="INV-7"),
        call("pay", invoice_id="INV-7", amount=1200),
        lambda seen: call("final_result", invoice_id="INV-7", paid="Paid." in seen.results[0]),
    ),
    instructions=lambda ctx: f"You code and pay the invoices of {ctx.context['tenant']}.",
    tools=[code_invoice, pay],
    output_type=Receipt,
    lifespan=open_books,
    token_limit=200_000,
)
