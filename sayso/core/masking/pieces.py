"""Masking text that arrives in pieces, so that no cut between two pieces reveals a secret."""

import re
from collections.abc import Iterable

from sayso.core.masking.masks import Masked, all_spellings, scrub, with_known_masked

# Only a known secret or a private key can span white space. Chinese and Japanese have none, so
# their punctuation counts too, except in what may be a URL's password.
_WORD_END = re.compile(r"\s")
_CLAUSE_END = re.compile("[\u3001\u3002\uff01\uff0c\uff1b\uff1f]")
# A credential is told by at most the three words before it, as in `password: str = "..."`.
_LAST_WORDS = 4
_LONGEST_LEAD = 600
_KEY_BEGINS, _KEY_ENDS = "-----BEGIN", "-----END"


class PieceMasker:
    """Gives out masked text as soon as nothing that follows could make a secret of it.

    What it gives out adds up to the start of what `scrub` makes of the whole text. The last word is
    never given out, so the caller takes that from the whole text.
    """

    def __init__(self, secrets: Iterable[str]) -> None:
        self._known = all_spellings(secrets)
        self._spanning = [s for s in self._known if _WORD_END.search(s) or _CLAUSE_END.search(s)]
        self._held = self._lead = self._masked_lead = ""
        self._has_stopped = False

    def add(self, piece: str) -> Masked:
        if self._has_stopped:
            return Masked("")
        self._held += piece
        if not (_WORD_END.search(piece) or _CLAUSE_END.search(piece)) or not (cut := self._cut()):
            return Masked("")
        ready, self._held = with_known_masked(self._held[:cut], self._known), self._held[cut:]
        text = self._lead + ready
        masked = scrub(text, ())
        if not masked.startswith(self._masked_lead):
            self._has_stopped = True
            return Masked("")
        new = masked[len(self._masked_lead) :]
        first, *words = text.rsplit(None, _LAST_WORDS) or [""]
        self._lead = (text[len(first) :] if len(words) == _LAST_WORDS else text)[-_LONGEST_LEAD:]
        self._masked_lead = scrub(self._lead, ()) if masked != text else self._lead
        return Masked(new)

    def _cut(self) -> int:
        """Return how much of the held text is safe to give out."""
        cut = self._boundary(len(self._held))
        while cut and (start := self._secret_across(cut)) is not None:
            cut = self._boundary(start)
        return cut

    def _boundary(self, end: int) -> int:
        """Return the last place, up to `end`, at which a word or a clause ends."""
        text = self._held[:end]
        word = "" if text[-1:].isspace() else (text.rsplit(None, 1) or [""])[-1]
        ends = [match.end() for match in _CLAUSE_END.finditer(word.partition("://")[0])]
        return end - len(word) + max(ends, default=0)

    def _secret_across(self, cut: int) -> int | None:
        """Return where a secret starts that spans `cut`, or that may do so once more has come."""
        held = self._held
        if (begins := held.rfind(_KEY_BEGINS, 0, cut)) >= 0 and _KEY_ENDS not in held[begins:cut]:
            return begins
        for secret in self._spanning:
            start = held.find(secret[0], max(cut - len(secret) + 1, 0), cut)
            while start >= 0:
                if secret.startswith(held[start : start + len(secret)]):
                    return start
                start = held.find(secret[0], start + 1, cut)
        return None
