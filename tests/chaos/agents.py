"""What the workers of the fault test serve. Each tool writes to a log that Sayso never sees."""

import json
import os
import random
import time
import uuid

from temporalio import activity

from sayso import Agent, ToolContext, ask_human, tool
from sayso.agents.scripted import call, scripted
from sayso.ledger.calls.claims import Claimed, ClaimedByAnother, Claims
from tests.chaos import logbook

_fatal_reads = set()
"""The attempts of activities in which a read has asked for a kill before the next turn."""


def effect(name, ctx, result=None, **arguments):
    where = {"run": ctx.run_id, "key": ctx.idempotency_key}
    logbook.write(logbook.folder(), tool=name, arguments=arguments, result=result, **where)


@tool(read_only=True)
def look(ref: str, then: str, ctx: ToolContext) -> str:
    result = f"Saw {uuid.uuid4().hex[:8]}."
    effect("look", ctx, result, ref=ref, then=then)
    if then == "die" and activity.info().activity_type == "take_turns":
        logbook.die_once(logbook.IN_A_READ, ctx.run_id)
    if then == "die next":
        _fatal_reads.add(activity.info().task_token)
    return result


@tool
def pay(ref: str, amount: int, then: str, ctx: ToolContext) -> str:
    effect("pay", ctx, ref=ref, amount=amount, then=then)
    if then == "raise":
        raise ConnectionError("the receipt was lost")
    if then == "linger":
        time.sleep(1.5)
    if then == "die":
        logbook.die_once(logbook.AFTER_PAYING, ref)
    while then == "hold" and not (logbook.folder() / "let go").exists():
        time.sleep(0.05)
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
    """The input lists the turns. Like a real model, it answers differently if asked again.

    In each turn it first repeats the results that it was given, so the ledger shows those.
    """
    if activity.info().task_token in _fatal_reads:
        logbook.die_once(logbook.BETWEEN_STEPS, activity.info().workflow_id)
    turns, heard = json.loads(seen.input), json.dumps(seen.results)
    if seen.step == len(turns):
        return heard
    for _, arguments in turns[seen.step]:
        if "amount" in arguments:
            arguments["amount"] += random.randrange(100)
    return [heard, *(call(name, **arguments) for name, arguments in turns[seen.step])]


TOOLS = [look, pay, hurry, upsert, confirm, post, tip, purge, ask_human]
helper = Agent("helper", scripted(follow_the_plan), tools=TOOLS, description="Follows a plan.")
agent = Agent("chaos", scripted(follow_the_plan), tools=[*TOOLS, helper])


def remove_the_claim(prefix):
    """Let every attempt run its tool, in the runs whose ids start with `prefix`."""
    real = Claims.claim

    async def claim(*arguments, **options):
        answer = await real(*arguments, **options)
        unguarded = activity.info().workflow_id.startswith(prefix)
        return (
            Claimed(1) if unguarded and isinstance(answer, Claimed | ClaimedByAnother) else answer
        )

    Claims.claim = claim


if prefix := os.environ.get("CHAOS_WITHOUT_CLAIM"):
    remove_the_claim(prefix)
