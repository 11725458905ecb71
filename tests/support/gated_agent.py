"""A Pydantic AI agent with Sayso's `Gate`. Its prompt is the JSON of the calls that it makes."""

import asyncio
import json
import os
import uuid
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from pydantic import AfterValidator, BaseModel, Field, SecretStr
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.capabilities import Hooks
from pydantic_ai.durable_exec.temporal import TemporalDurability
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.toolsets import DynamicToolset, FunctionToolset
from temporalio import activity, workflow
from temporalio.common import RetryPolicy

from sayso.agents.scripted import call, scripted
from sayso.integrations.pydantic_ai import Gate

QUEUE = "sayso-for-gated-agents"
DONE = []
"""What the tools have done in this process."""


def _script(seen):
    if seen.step:
        return json.dumps(seen.results)
    return ["On it.", *(call(tool, **arguments) for tool, arguments in json.loads(seen.input))]


def _no_thirteen(amount):
    if amount == 13:
        raise ValueError("it is unlucky")
    return amount


def _known_order(ctx, order_id, **others):
    if order_id == "Z9":
        raise ModelRetry("There is no order Z9.")


tools = FunctionToolset(id="shop")


@tools.tool_plain(args_validator=_known_order)
def refund(
    order_id: str,
    amount: Annotated[float, AfterValidator(_no_thirteen)],
    currency: str = "EUR",
    pin: str = "",
) -> str:
    DONE.append((order_id, amount, currency))
    return f"Refunded {amount:g} {currency} on {order_id}."


class Parcel(BaseModel):
    to: str
    code: SecretStr
    label: str = Field(default_factory=lambda: uuid.uuid4().hex)


@tools.tool_plain
def ship(parcel: Parcel) -> dict:
    DONE.append((parcel.to, parcel.code.get_secret_value(), parcel.label))
    return {"shipped": parcel.to}


@tools.tool_plain
def in_cents(amount: Annotated[int, AfterValidator(lambda euros: euros * 100)]) -> None:
    DONE.append(amount)


def _flaky(name):
    def fails_at_first() -> str:
        DONE.append(name)
        if activity.info().attempt == 1:
            raise ConnectionError("The bank hung up.")
        return "It worked."

    retries = {"retry_policy": RetryPolicy(timedelta(seconds=0.01))}
    tools.add_function(fails_at_first, name=name, metadata={"temporal": retries})


for each in ("charge", "look", "upsert"):
    _flaky(each)


@tools.tool_plain(metadata={"temporal": {"start_to_close_timeout": timedelta(seconds=1)}})
def die(log: str) -> None:
    with Path(log).open("a") as file:
        file.write("Paid\n")
    if os.environ.get("MAY_DIE"):
        os._exit(1)


@tools.tool_plain(metadata={"temporal": {"child_workflow": {"retry_policy": RetryPolicy()}}})
async def in_a_child() -> None:
    DONE.append("in_a_child")
    raise ConnectionError("The bank hung up.")


@tools.tool_plain(durable=False)
async def in_the_workflow(note: Annotated[str, Field(alias="memo")]) -> str:
    return f"{note} {workflow.in_workflow()}"


@tools.tool_plain
async def hang() -> None:
    DONE.append("hang")
    await asyncio.Event().wait()


def mail(to: str, urgent: bool = False) -> str:
    DONE.append((to, urgent))
    return "Sent."


server = MCPServer("bank", log_level="CRITICAL")


@server.tool()
def pay(amount: int, memo: str = "none") -> str:
    DONE.append((amount, memo))
    return f"Paid {amount}."


def _upper_case(ctx, *, args, **others):
    return args | {"order_id": args["order_id"].upper()} if "order_id" in args else args


def _agent(name, *toolsets, **options):
    gate = Gate(task_queue=QUEUE, context=lambda ctx: {"shop": ctx.agent.name}, **options)
    # The hook is listed last, and must still not change a call after its approval.
    capabilities = [gate, TemporalDurability(), Hooks(before_tool_execute=_upper_case)]
    return Agent(scripted(_script), name=name, toolsets=toolsets, capabilities=capabilities)


AGENTS = {
    agent.name: agent
    for agent in (
        _agent("shop", tools, read_only=["look"], idempotent=["upsert"], secret=["pin"]),
        _agent("misspelt", tools, secret=["pni"]),
        _agent(
            "remote",
            MCPToolset(server, id="bank").prefixed("bank"),
            DynamicToolset(lambda ctx: FunctionToolset([mail]), id="post"),
        ),
    )
}
