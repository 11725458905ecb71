"""Starting and ending a person's absence, during which a deputy may vote for them."""

from datetime import UTC, timedelta

from sayso.core.errors import Fault, Forbidden, Invalid
from sayso.core.limits import MAX_TIMEOUT_SECONDS
from sayso.core.people.absences import in_words, last_day
from sayso.core.people.principals import Away, NewAway, Principal
from sayso.runtime.deciding import must_sign_in_again
from sayso.runtime.deputies import show_waiting
from sayso.runtime.runtime import Runtime


async def go_away(runtime: Runtime, caller: Principal, new: NewAway) -> Principal:
    """Name a deputy, replacing any earlier deputy. Return the caller's updated principal."""
    _check_is_person(caller)
    if not runtime.config.policy.delegates:
        raise Forbidden(
            "Nobody can name a deputy here. That needs `delegation: true` in the config."
        )
    roster, now = await runtime.people.fresh(), await runtime.now()
    # The deputy would vote with the caller's groups, which the provider has not confirmed lately.
    if caller.name in roster.overdue:
        raise must_sign_in_again(runtime, caller.name)
    deputy = roster.person(new.to, "to")
    if deputy.name in caller.names:
        raise Invalid.of(Fault("self", "to", "You cannot be your own deputy."))
    if new.until <= now:
        zone = new.until.tzinfo
        end = in_words(new.until, zone) + (f" in {zone}" if last_day(new.until, zone) else "")
        message = f"This absence would last until {end}, which is in the past."
        raise Invalid.of(Fault("past", "until", message))
    if new.until - now > timedelta(seconds=MAX_TIMEOUT_SECONDS):
        raise Invalid.of(Fault("far", "until", "An absence may last at most 365 days."))
    away = Away(name=caller.name, to=deputy.name, until=new.until.astimezone(UTC))
    await runtime.ledger.people.go_away(away, now)
    roster = await runtime.people.fresh()
    await show_waiting(runtime, roster.people.get(deputy.name, deputy))
    return roster.people.get(caller.name, caller)


async def come_back(runtime: Runtime, caller: Principal) -> Principal:
    """End an absence, if there is one. The votes that the deputy has cast stand."""
    _check_is_person(caller)
    await runtime.ledger.people.come_back(caller.name, await runtime.now())
    return (await runtime.people.fresh()).people.get(caller.name, caller)


def _check_is_person(caller: Principal) -> None:
    if caller.role != "person":
        raise Forbidden(f"{caller.name} is a service, and only people go away.")
