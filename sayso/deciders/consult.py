"""Consulting a rule's decider, and its fallbacks in turn."""

import logging
from collections.abc import Mapping
from pkgutil import resolve_name

from sayso.core.masking.masks import scrub
from sayso.core.requests.state import Opinion, Request
from sayso.core.wording.text import shorten, well_formed
from sayso.deciders.base import PEOPLE, Decider, Pass, Ruling
from sayso.deciders.registry import TYPES, UNDECLARED

_MAX_REASON_CHARS = 2000
_log = logging.getLogger(__name__)


async def consult(name: str, request: Request, deciders: Mapping[str, Decider]) -> list[Opinion]:
    """Ask a decider and then each fallback, until one approves or rejects. Return their opinions.

    The last opinion counts, and "pass" there leaves the request to people. This never raises, and
    takes at most the sum of the deciders' timeouts.
    """
    if request.kind != "approval":
        return [_opinion(name, Pass("Only a person answers a question."))]
    opinions: list[Opinion] = []
    while True:
        decider = deciders.get(name) or (
            resolve_name(TYPES[name])() if name in UNDECLARED else None
        )
        if decider is None:
            # The config changed while the request waited.
            return [*opinions, _opinion(name, Pass(f"There is no decider named {name!r}."))]
        try:
            opinions.append(_opinion(name, await decider(request)))
        except Exception as error:
            _log.exception("The decider %r failed", name)
            opinions.append(_opinion(name, decider.unsure(f"It failed: {type(error).__name__}.")))
        name = decider.fallback or PEOPLE
        looped = any(opinion.decider == name for opinion in opinions)
        if opinions[-1].verdict != "pass" or name == PEOPLE or looped:
            return opinions


def _opinion(name: str, ruling: Ruling) -> Opinion:
    # Masked before it is shortened, because half of a credential would not be recognised.
    reason = scrub(well_formed(ruling.reason[: 10 * _MAX_REASON_CHARS]), ())
    reason, confidence = shorten(reason, _MAX_REASON_CHARS), ruling.confidence
    return Opinion(decider=name, verdict=ruling.verdict, reason=reason, confidence=confidence)
