"""Verdicts and terms in words, for people who are working on a policy."""

from sayso.core.calls.budgets import figure, period
from sayso.core.calls.verdicts import Charge, Terms, Verdict
from sayso.core.wording.durations import format_duration


def demands(terms: Terms) -> str:
    """Say on one line everything that a rule asks for."""
    who = ", ".join(terms.approvers) if terms.approvers else "any person"
    if terms.quorum > 1:
        who = f"{terms.quorum} of {who}" if terms.approvers else f"any {terms.quorum} people"
    parts = [f"decider {terms.decider}, else {who}" if terms.decider else who]
    if not terms.self_approval:
        parts.append("not the starter")
    if terms.delegation:
        parts.append("or their deputies")
    parts.append(f"within {format_duration(terms.timeout)}")
    if terms.on_timeout == "stop":
        parts.append("or the run stops")
    if terms.notify:
        parts.append(f"notify {', '.join(terms.notify)}")
    if terms.remind_every:
        parts.append(f"remind every {format_duration(terms.remind_every)}")
    for step in terms.escalate:
        actions = {"add": step.approvers, "notify": step.notify}
        done = " and ".join(
            f"{verb} {', '.join(names)}" for verb, names in actions.items() if names
        )
        parts.append(f"after {format_duration(step.after)} {done}")
    if terms.claim_within:
        parts.append(f"claim within {format_duration(terms.claim_within)}")
    return "; ".join(parts)


def takes(charge: Charge) -> str:
    return (
        f"takes {figure(charge.amount)} from a budget of {figure(charge.max)} {period(charge.per)}"
    )


def outline(verdict: Verdict) -> str:
    """Put a verdict on one line, with its rules and what each demands."""
    names = (f"{terms.name}{', by its budget' * bool(terms.budget)}" for terms in verdict.terms)
    asked = zip(names, map(demands, verdict.terms), strict=True)
    text = verdict.effect + "".join(f" [{name}: {wanted}]" for name, wanted in asked)
    if verdict.rules and not verdict.terms:
        text += f" [{', '.join(verdict.rules)}]"
    return text if verdict.mode == "default" else f"{text} (mode {verdict.mode})"


def differs(before: Verdict, after: Verdict) -> bool:
    """Tell whether the call would be treated differently. A renamed rule is no change."""
    return (before.effect, _substance(before)) != (after.effect, _substance(after))


def _substance(verdict: Verdict) -> set[Terms]:
    return {
        terms.but(
            name="",
            fingerprint="",
            reason=None,
            error=None,
            budget=None,
            note=None,
            approvers=terms.approvers and tuple(sorted(terms.approvers)),
            notify=tuple(sorted(terms.notify)),
        )
        for terms in verdict.terms
    }
