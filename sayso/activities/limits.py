"""Stopping a run that has reached one of its limits, or one of a run above it."""

from sayso.activities.base import Activities, expected_failure
from sayso.activities.conversation import Conversation
from sayso.agents.agent import Agent
from sayso.core.runs.run import dollars
from sayso.ledger.runs.turns import Progress

_MOST_WRONG_ANSWERS = 5


async def check_limits(
    worker: Activities, run_id: str, agent: Agent, run: Progress, past: Conversation
) -> None:
    """Fail the run if it may take no further turn."""
    if why := _why_stuck(agent, run, past) or await _why_overspent(worker, run_id, agent, run):
        raise expected_failure(why, (), final=True)


def _why_stuck(agent: Agent, run: Progress, past: Conversation) -> str | None:
    # Each message allows one more turn, so that this limit never leaves a message unread.
    if run.step - (run.counts_from or 0) >= agent.max_steps + run.messages:
        return f"The agent reached max_steps ({agent.max_steps}) without a final answer."
    if past.wrong_answers >= _MOST_WRONG_ANSWERS and past.feedback and past.feedback.is_fault:
        last = past.feedback.text
        return f"The model gave {past.wrong_answers} invalid answers. It was last told: {last}"
    return None


async def _why_overspent(
    worker: Activities, run_id: str, agent: Agent, run: Progress
) -> str | None:
    """The ledger is read only for a run whose agent has a `cost_limit`."""
    known = worker.runtime.processes.agents | {n: each.info for n, each in worker.agents.items()}
    above = ((each.id, each.agent, each.tokens) for each in run.above)
    for id, name, used in [(run_id, agent.name, run.tokens), *above]:
        if name not in known:
            continue
        if (tokens := known[name].token_limit) and used > tokens:
            return f"{name} has used {used:,} tokens, which is over its token_limit of {tokens:,}."
        if not (limit := known[name].cost_limit):
            continue
        spent = (await worker.ledger.runs.usage(id)).cost_usd
        if spent is None:
            return (
                f"{name} has had a reply whose cost is unknown, so its cost_limit cannot be kept."
            )
        if spent > limit:
            over = f"which is over its cost_limit of {dollars(limit)}"
            return f"{name} has spent {dollars(spent)}, {over}."
    return None
