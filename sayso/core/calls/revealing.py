"""Deciding which masked values of a call a reviewer may measure and reveal.

Only the agent's own values qualify, and only those that were masked by a guess. Every other secret
is withheld: a declared one, one from the context or the facts, one that an editor typed, and one
whose origin is unknown. So is a guessed value that holds any part of a withheld secret.

`Subject.secrets` does not say where each secret came from, so this works the origins out from the
calls themselves. That also serves the requests of earlier releases.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from sayso.core.calls.subjects import Subject
from sayso.core.json.exact import read_json
from sayso.core.masking.copies import Copies
from sayso.core.masking.guesses import Hidden, Revealed, hidden_by_guess, leaves
from sayso.core.masking.masks import mask
from sayso.core.masking.secret_schemas import UNNAMED, declared_keys
from sayso.core.wording.text import as_text


class Origins:
    """The secrets of one call, sorted by where they came from.

    `edited` is the call as it is now, if that differs from what the agent proposed. `declared` has
    any keys that the tool declares today, which the stored call may not know of.
    """

    def __init__(
        self, proposed: Subject, edited: Subject | None = None, declared: Collection[str] = ()
    ) -> None:
        versions = [proposed, edited] if edited else [proposed]
        calls = [each.call for each in versions if each.call]
        self.keys = {*declared, *(key for each in versions for key in each.secret_keys)}
        self.keys |= declared_keys([each.parameters for each in versions])
        if UNNAMED in self.keys:
            self.keys.update(key for call in calls for key in call.arguments)
        self.known = (edited or proposed).secrets
        self.proposed = self._hidden(proposed)
        self.current = self._hidden(edited) if edited else self.proposed
        self.guessed = _as_secrets(self.proposed)
        kept = {each.identity for each in self.proposed}
        self.withheld = _as_secrets(each for each in self.current if each.identity not in kept)
        sent = [*(call.arguments for call in calls), *(each.raw for each in versions)]
        self.withheld.update(self._declared_in(sent))
        self.withheld.update(mask({"": [[c.context, c.facts] for c in calls]}, self.keys)[1])

    def add_result(self, text: str) -> None:
        """Withhold what the tool returned under a declared key, or all of it if that is unclear."""
        if any(re.search(rf"""{re.escape(key)}\\?["'] ?:""", text) for key in self.keys):
            try:
                found = list(self._declared_in(read_json(text)))
            except (ValueError, RecursionError):
                found = []
            self.withheld.update(found or [text])

    def _declared_in(self, value: Any) -> Iterator[str]:
        for _, each, is_declared in leaves(value, self.keys) if self.keys else ():
            if is_declared and not isinstance(each, bool | None):
                yield as_text(each)

    def _hidden(self, subject: Subject) -> list[Hidden]:
        if not (subject.call and subject.hides_arguments):
            return []
        real, public = subject.call.arguments, subject.public_keys
        return list(hidden_by_guess(subject.shown.arguments or {}, real, self.keys, public))


def revealable(call: Origins, related: Iterable[Origins] = ()) -> list[Revealed]:
    """Return the values behind the guessed masks of a call's current arguments.

    `related` has the other calls whose secrets the agent may have seen.
    """
    every = [call, *related]
    unexplained = set(call.known).difference(*(each.guessed for each in every))
    copies = Copies(unexplained.union(*(each.withheld for each in every)))
    # Judge the agent's text and not an editor's, or edits could test guesses at a withheld secret.
    unsafe = {text for text in {each.surroundings for each in call.proposed} if copies.are_in(text)}
    safe = {each.identity for each in call.proposed}
    safe -= {each.identity for each in call.proposed if each.surroundings in unsafe}
    return [e.revealed() for e in call.current if e.identity in safe and not copies.has(e.text)]


def _as_secrets(hidden: Iterable[Hidden]) -> set[str]:
    """Return what these guesses added to `Subject.secrets`."""
    credentials = {each.credential for each in hidden}
    return credentials.union(mask({"": list(credentials)})[1])
