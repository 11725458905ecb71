"""What a person can do about a request, and what came of it when they did."""

from sayso.cli.cards import standing, still_needs, tone_of
from sayso.cli.screen import Screen
from sayso.client import Decided
from sayso.core.grants import given
from sayso.core.machine import eligible_rules
from sayso.core.people import Principal
from sayso.core.requests import Request, RuleState


def my_rules(request: Request, me: Principal) -> tuple[RuleState, ...]:
    return eligible_rules(request, me.name, me.groups, me.role) if request.pending else ()


def awaits(request: Request, me: Principal) -> bool:
    """Whether this person's vote would move it on. A decider has the first word on its rule."""
    rules = my_rules(request, me)
    return any(not (rule.met or rule.awaits_decider or me.name in rule.votes) for rule in rules)


def grantable(request: Request, me: Principal) -> list[str]:
    """The rules that a grant from this person would meet."""
    rules = my_rules(request, me) if request.kind == "approval" else ()
    return [rule.name for rule in rules if rule.quorum == 1 and not rule.error]


def report(screen: Screen, decided: Decided, *, grant_by: str | None = None) -> None:
    """Say how the request stands now, and no more than the API has confirmed."""
    request = decided.request
    if not decided.confirmed:
        screen.say(
            f"Queued, not decided. No worker has confirmed your decision on {request.id}. "
            "It is stored, and will be judged when a worker returns.",
            "yellow",
        )
    elif request.pending:
        # An edit can move a call under a rule in which its editor has no vote.
        voteless = any(last.edited and not last.rules for last in request.decisions[-1:])
        took = "Edited, but you have no vote on the new call" if voteless else "Vote counted"
        screen.say(f"{took}. {request.id} still needs {still_needs(request)}.", "yellow")
        if grant_by:
            screen.say("Your grant starts only if the request is approved.")
    else:
        screen.say(f"{request.id} is {standing(request)}", tone_of(request.status))
        grants = [grant for grant in given(request, request) if grant.by == grant_by]
        for grant in grants:
            screen.say(f"Always allowed: {grant.bounds}.")
            screen.say(f"To undo that, revoke {grant.id} with `sayso grants revoke`.", "dim")
        if grant_by and not grants:
            screen.say("No grant was given: none of this request's rules allows one.", "yellow")
