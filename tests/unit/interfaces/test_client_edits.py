"""An edit of a gated function's call changes what the reviewer changed, and nothing else."""

import uuid
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from sayso.client.binding import Binding, Parameters


class Purge(BaseModel):
    table: str
    days: int


class Archive(BaseModel):
    table: str
    days: int = 30


class Payment(BaseModel):
    amount: int
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    dry_run: bool = Field(False, exclude=True)
    email: str | None = Field(None, serialization_alias="eMail")
    cc: str = None


@dataclass
class Visit:
    day: date
    note: Any


def gets(annotation, value, edit):
    def function(value): ...

    function.__annotations__["value"] = annotation
    binding = Binding(Parameters(function, "function", (), (), ()), (value,), {})
    return binding.approved({"value": edit(binding.arguments["value"])}).arguments["value"]


def test_a_model_keeps_its_excluded_renamed_generated_and_unset_fields():
    sent = Payment(amount=5, dry_run=True, email="a")
    got = gets(Payment, sent, lambda shown: shown | {"amount": "6", "eMail": "b"})
    assert (got.amount, got.email, got.dry_run, got.id) == (6, "b", True, sent.id)
    assert (got.model_fields_set, sent.amount) == ({"amount", "dry_run", "email"}, 5)


def test_a_member_of_a_union_keeps_its_class():
    got = gets(list[Purge | Archive], [Archive(table="a")], lambda jobs: [jobs[0] | {"days": 7}])
    assert got == [Archive(table="a", days=7)]


def test_values_beside_an_edited_one_stay_the_callers_own():
    rows = [{"due": date(2030, 1, 1), "at": (1, 2), "n": 1}]
    assert gets(list[dict[str, Any]], rows, lambda shown: [shown[0] | {"n": 2}]) == [
        rows[0] | {"n": 2}
    ]
    visit = gets(
        Visit, Visit(date(2030, 1, 1), (1, 2)), lambda shown: shown | {"day": "2031-01-01"}
    )
    assert visit == Visit(date(2031, 1, 1), (1, 2))
    assert gets(list[Path], ["a", "b"], lambda shown: shown[1:]) == [Path("b")]
