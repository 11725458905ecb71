"""What the workers of the fault test serve. Each tool writes to a log that Sayso never sees."""

import json
import os
import random
import signal
import time
from pathlib import Path

from temporalio import activity

from sayso import Agent, ToolContext, ask_human, tool
from sayso.agents.scripted import call, scripted
from sayso.ledger.executions import Claimed, Executions, HeldByAnother

LOG = Path(os.environ["CHAOS_LOG"])


def effect(name, ctx, **arguments):
    line = {"tool": name, "arguments": arguments, "run": ctx.run_id, "key": ctx.idempotency_key}
    # One unbuffered append, so that a kill leaves a whole line or none.
    with LOG.open("ab", buffering=0) as log:
        log.write(json.dumps({**line, "at": time.time()}).encode() + b"\n")


@tool
def pay(ref: str, amount: int, then: str, ctx: ToolContext) -> str:
    effect("pay", ctx, ref=ref, amount=amount, then=then)
    if then == "raise":
        raise ConnectionError("the receipt was lost")
    if then == "linger":
        time.sleep(1.5)
    if then == "die" and not (died := LOG.with_name(f"died-{ref}")).exists():
        died.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "Paid."


@tool
def hurry(ref: str, amount: int, ctx: ToolContext) -> str:
    effect("hurry", ctx, ref=ref, amount=amount)
    return "Paid."


@tool(idempotent=True)
def upsert(ref: str, amount: int, ctx: ToolContext) -> str:
    effect("upsert", ctx, ref=ref, amount=amount)
    time.sleep(0.5)
    return "Stored."


@tool(requires_approval=False)
def confirm(ref: str, ctx: ToolContext) -> str:
    effect("confirm", ctx, ref=ref)
    return "Sent."


@tool
def post(ref: str, amount: int, ctx: ToolContext) -> str:
    effect("post", ctx, ref=ref, amount=amount)
    return "Posted."


@tool
def tip(ref: str, pool: str, ctx: ToolContext) -> str:
    effect("tip", ctx, ref=ref, pool=pool)
    return "Tipped."


@tool
def purge(ref: str, ctx: ToolContext) -> str:
    effect("purge", ctx, ref=ref)
    return "Purged."


def follow_the_plan(seen):
    """The input lists the turns. Like a real model, it answers differently if asked again."""
    turns = json.loads(seen.input)
    if seen.step == len(turns):
        return "Done."
    for _, arguments in turns[seen.step]:
        if "amount" in arguments:
            arguments["amount"] += random.randrange(100)
    return [call(name, **arguments) for name, arguments in turns[seen.step]]


TOOLS = [pay, hurry, upsert, confirm, post, tip, purge, ask_human]
helper = Agent("helper", scripted(follow_the_plan), tools=TOOLS, description="Follows a plan.")
agent = Agent("chaos", scripted(follow_the_plan), tools=[*TOOLS, helper])


def remove_the_claim(prefix):
    """Let every attempt run its tool, in the runs whose ids start with `prefix`."""
    real = Executions.claim

    async def claim(*arguments, **options):
        answer = await real(*arguments, **options)
        unguarded = activity.info().workflow_id.startswith(prefix)
        return Claimed(1) if unguarded and isinstance(answer, Claimed | HeldByAnother) else answer

    Executions.claim = claim


if prefix := os.environ.get("CHAOS_WITHOUT_CLAIM"):
    remove_the_claim(prefix)
