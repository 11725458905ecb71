"""Figures, the targets that they meet or miss, and both as Markdown and JSON."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median, quantiles
from typing import Any


@dataclass(frozen=True)
class Spread:
    samples: Sequence[float]

    def __str__(self) -> str:
        low, high = min(self.samples), max(self.samples)
        if len(self.samples) >= 20:
            low, *_, high = quantiles(self.samples, n=10, method="inclusive")
        return f"{_number(median(self.samples))} ({_number(low)} to {_number(high)})"


@dataclass(frozen=True)
class Target:
    measure: str
    value: float
    unit: str
    must: float
    aim: float | None = None
    at_least: bool = False

    def meets(self, bound: float | None) -> bool | None:
        if bound is None:
            return None
        return self.value >= bound if self.at_least else self.value <= bound

    def row(self) -> dict[str, str]:
        def judged(bound: float) -> str:
            verdict = "met" if self.meets(bound) else "**MISSED**"
            return f"{'≥' if self.at_least else '≤'} {_number(bound)}: {verdict}"

        found = f"{_number(self.value)} {self.unit}"
        bounds = {"must": judged(self.must), "aim": "" if self.aim is None else judged(self.aim)}
        return {"measure": self.measure, "Sayso": found, **bounds}


@dataclass
class Section:
    about: str
    targets: list[Target]
    rows: list[dict[str, Any]]
    load: list[float] = field(default_factory=list)
    """The one-minute load average, before and after."""
    seconds: float = 0


def rows_of(figures: Mapping[str, Any], prefix: str = "") -> list[dict[str, Any]]:
    """One row for each figure, however deeply it is nested."""
    rows = []
    for name, value in figures.items():
        if isinstance(value, Mapping):
            rows += rows_of(value, f"{prefix}{name}: ")
        else:
            rows.append({"figure": f"{prefix}{name}", "value": value})
    return rows


def markdown(machine: Mapping[str, str], sections: Mapping[str, Section], reduced: bool) -> str:
    targets = [target.row() for section in sections.values() for target in section.targets]
    parts = ["## Targets", _table(targets)] if targets else []
    if reduced:
        parts.append("**A short run**: some sizes are below the defaults, so it settles no target.")
    parts.append(
        "Figures are medians. Brackets hold the range or, from 20 samples up, the 10th to the "
        "90th percentile."
    )
    for name, section in sections.items():
        load = " and ".join(f"{each:.1f}" for each in section.load)
        took = f"Took {section.seconds:.0f} s; load average {load}, before and after."
        parts += [f"## {name}", f"{section.about} {took}".strip(), _table(section.rows)]
    parts += ["## Machine", "\n".join(f"- {name}: {text}" for name, text in machine.items())]
    return "\n\n".join(filter(None, parts))


def plain(value: object) -> dict[str, Any]:
    """For `json.dumps(default=)`."""
    if isinstance(value, Spread):
        return {"median": median(value.samples), "samples": value.samples}
    if isinstance(value, Target):
        return vars(value) | {
            "must_met": value.meets(value.must),
            "aim_met": value.meets(value.aim),
        }
    return vars(value)


def _table(rows: Sequence[Mapping[str, Any]]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [[column[:1].upper() + column[1:] for column in columns], ["---"] * len(columns)]
    lines += [[_cell(row.get(column, "")) for column in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _cell(value: object) -> str:
    return _number(value) if type(value) in (int, float) else str(value)


def _number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    if value == int(value):
        return f"{value:,.0f}"
    text = f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
