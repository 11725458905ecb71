"""Evaluating `approvers_from`, which picks a rule's approvers from the call's own data."""

from typing import Any

from sayso.core.calls.verdicts import Terms
from sayso.core.people.roster import Roster
from sayso.core.requests.permissions import able_to_vote
from sayso.core.wording.text import listed, union
from sayso.policy.conditions import ConditionError, Inputs, expression

_MOST_NAMES = 100


def named_by(source: str, terms: Terms, inputs: Inputs, roster: Roster) -> Terms:
    """Replace a rule's approvers with the people whom the expression `source` names.

    If they are too few to meet the rule, its own approvers are asked, and `note` says why. The note
    quotes no value, since the expression may read a secret.
    """
    assert terms.approvers
    fallback = listed(terms.approvers)
    try:
        given = _names(expression(source).value(inputs))
    except ConditionError as cause:
        return terms.but(note=f"{source} named nobody, because {cause}. So it asks {fallback}.")
    found = [roster.approver(name) for name in given]
    known = terms.but(approvers=union(filter(None, found)))
    if not known.approvers:
        nobody = "nobody who is known here" if given else "nobody"
        return terms.but(note=f"{source} named {nobody}. So it asks {fallback}.")
    if len(able_to_vote(known, roster, inputs.names["started_by"] or None)) < terms.quorum:
        note = f"{source} named too few who may vote. So it also asks {fallback}."
        return terms.but(approvers=union(known.approvers, terms.approvers), note=note)
    return known.but(note=f"{source} also named someone unknown here.") if None in found else known


def _names(value: object) -> list[str]:
    names: list[Any] = [] if value in (None, "") else value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) for name in names):
        raise ConditionError("it gave neither a name nor a list of names")
    if len(names) > _MOST_NAMES:
        raise ConditionError(f"it gave more than {_MOST_NAMES} names")
    return names
