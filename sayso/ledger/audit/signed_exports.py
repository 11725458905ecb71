"""Signed exports, which can be checked with nothing but the public key.

Each line is signed together with its line number, so a check can name any line that was changed,
removed or moved. The last line is signed too. Instead of a record it gives the count of records,
the filters and the number of faults in the ledger. An export without that line was cut short.
"""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sayso.core.base import JsonObject
from sayso.core.errors import Invalid
from sayso.core.ids import digest
from sayso.core.json.strict import parse_object
from sayso.core.wording.text import counted
from sayso.ledger.audit.entries import when
from sayso.ledger.audit.saved_files import lines_of
from sayso.ledger.db.crypto_keys import PublicKey, SigningKey

_DEEPEST = 200


class SignedExport:
    """Signs the lines of one export, in order."""

    def __init__(self, key: SigningKey) -> None:
        self._key, self._id, self._lines = key, secrets.token_hex(8), 0

    def line(self, fields: JsonObject) -> JsonObject:
        self._lines += 1
        seal = {"export": self._id, "line": self._lines, "key": self._key.public.id}
        signature = self._key.sign("export", _message(fields, seal))
        return {**fields, "seal": {**seal, "signature": signature}}

    def last_line(self, ledger: str, chosen: Mapping[str, str | None], faults: int) -> JsonObject:
        only = {name: value for name, value in chosen.items() if value}
        end = {"ledger": ledger, "at": datetime.now(UTC).isoformat(), "records": self._lines}
        return self.line({"end": {**end, "only": only, "faults": faults}})


def _message(fields: JsonObject, seal: JsonObject) -> str:
    return digest([fields, seal])


@dataclass
class ExportCheck:
    """A check of a signed export. Iterating over `faults()` does the work."""

    file: Path
    trusted: Sequence[PublicKey]
    _end: JsonObject | None = None
    _export: str | None = None
    _next: int = 1
    _unverified: int = 0
    _skipped: dict[range, set[int]] = field(default_factory=dict)
    """Each gap in the line numbers, with the lines of that gap that turned up later."""

    def faults(self) -> Iterator[str]:
        if not self.trusted:
            raise Invalid("Give --public-key. `sayso keys public` prints it where Sayso runs.")
        for number, line in enumerate(lines_of(self.file, "export"), 1):
            if line.strip() and (fault := self._of_line(number, line)):
                yield f"line {number}{fault}"
        for gap, late in self._skipped.items():
            if missing := len(gap) - len(late):
                yield f"{counted(missing, 'record')} removed, before record {gap.stop}."
        if self._end is None:
            yield f"It was cut short: its last line is missing, after record {self._next - 1}."

    @property
    def ledger_faults(self) -> int:
        """How many faults the ledger had when the export was made."""
        return int(self._end["faults"]) if self._end else 0

    def summary(self) -> str:
        assert self._end
        end = self._end
        only = ", ".join(f"--{name} {value}" for name, value in end["only"].items())
        return (
            f"Intact: {counted(end['records'], 'record')} of the ledger {end['ledger']}, exported "
            f"at {when(datetime.fromisoformat(end['at']))}{f' with {only}' if only else ''}."
        )

    def _of_line(self, number: int, line: str) -> str | None:
        try:
            fields: JsonObject | None = parse_object(line, "The line", _DEEPEST)
        except Invalid:
            fields = None
        seal: Any = fields.pop("seal", None) if fields else None
        if number == 1 and not seal:
            self._refuse_unless_signed()
        if not (fields and isinstance(seal, dict)):
            self._unverified += 1
            return ": it is not a whole signed record."
        name = f" (call {fields['call_id']})" if "call_id" in fields else ""
        signature = seal.pop("signature", None)
        if not any(key.made(signature, "export", _message(fields, seal)) for key in self.trusted):
            if number == 1 and seal.get("key") not in [key.id for key in self.trusted]:
                raise Invalid(
                    f"{self.file} is signed with the key {seal.get('key')}, not this one."
                )
            self._unverified += 1
            return f"{name}: it was changed."
        self._export = self._export or seal["export"]
        if seal["export"] != self._export:
            return f"{name}: it is from another export."
        self._end = fields.get("end", self._end)
        return self._of_place(seal["line"], name)

    def _of_place(self, place: int, name: str) -> str | None:
        if place < self._next:
            late = next((late for gap, late in self._skipped.items() if place in gap), None)
            if late is None or place in late:
                return f"{name}: it is a copy of record {place}."
            late.add(place)
            return f"{name}: it was moved, and belongs at line {place}."
        # A line that failed its check has been reported already, so it does not count as a gap.
        if gap := range(self._next + self._unverified, place):
            self._skipped[gap] = set()
        self._next, self._unverified = place + 1, 0
        return None

    def _refuse_unless_signed(self) -> None:
        if not any('"seal"' in line for line in lines_of(self.file, "export")):
            raise Invalid(
                f"{self.file} is not a signed export. `sayso audit export` signs JSON Lines "
                "when SAYSO_SIGNING_KEY is set."
            )
