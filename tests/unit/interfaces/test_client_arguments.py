"""Policy and reviewers get the values that a gated function gets, whatever would serialize them."""

import threading
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pytest
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    RootModel,
    Secret,
    SecretStr,
    computed_field,
    field_serializer,
    model_serializer,
)

from sayso import Invalid
from sayso.client.binding import Binding, Parameters
from sayso.core.masking.masks import mask


def bind(value, annotation=Any):
    def function(value): ...

    function.__annotations__["value"] = annotation
    return Binding(Parameters(function, "function", (), (), ()), (value,), {})


class Payment(BaseModel):
    amount: int
    iban: str = Field(exclude=True)
    fee: Decimal = Field(serialization_alias="charge")

    @field_serializer("amount")
    def in_euros(self, amount):
        return amount // 100


class Abroad(Payment):
    country: str


class Batch(BaseModel):
    payments: list[Payment]

    @model_serializer
    def briefly(self):
        return "a batch"


def test_no_serializer_changes_what_is_shown():
    batch = Batch(payments=[Abroad(amount=90000, iban="X", fee=Decimal(500), country="FR")])
    shown = {"payments": [{"amount": 90000, "iban": "X", "charge": "500", "country": "FR"}]}
    assert bind(batch, Batch).arguments["value"] == shown


class Invoice(BaseModel):
    net: Decimal = Field(alias="Net")
    due: date
    grace: timedelta
    id: UUID
    raw: bytes
    tags: tuple[str, ...]
    by_year: dict[int, float]

    @computed_field
    def gross(self) -> Decimal:
        return self.net * 2


def test_an_ordinary_model_is_shown_as_pydantic_writes_it_which_released_rules_rely_on():
    given = {"due": date(2030, 1, 2), "grace": timedelta(hours=36), "id": UUID(int=1), "raw": b"a"}
    invoice = Invoice(Net=Decimal("1.50"), tags=("x",), by_year={2030: 1.0}, **given)
    binding = bind(invoice, Invoice)
    assert binding.arguments["value"] == invoice.model_dump(mode="json", by_alias=True)
    edit = binding.arguments["value"] | {"Net": "2"}
    assert binding.approved({"value": edit}).arguments["value"].gross == 4


def test_an_edit_runs_as_it_was_written():
    binding = bind(Payment(amount=90000, iban="X", fee=Decimal("1.10")), Payment)
    edit = binding.arguments["value"] | {"amount": 500, "charge": "0.1"}
    got = binding.approved({"value": edit}).arguments["value"]
    assert got == Payment(amount=500, iban="X", fee=Decimal("0.1"))


def test_an_excluded_field_that_changes_during_the_wait_runs_as_it_was_approved():
    binding = bind(payment := Payment(amount=1, iban="X", fee=Decimal(0)), Payment)
    payment.iban = "Y"
    assert binding.approved(binding.arguments).arguments["value"].iban == "X"


@dataclass
class Order:
    limit: Decimal
    total: int = field(init=False, default=0)


def test_a_field_that_is_set_later_and_an_endless_limit_are_shown():
    order = Order(Decimal("Infinity"))
    order.total = 7
    assert bind(order).arguments["value"] == {"limit": "Infinity", "total": 7}


def test_keys_that_would_hide_each_other_are_refused():
    with pytest.raises(Invalid, match="cannot be shown as JSON"):
        bind({1: "pay 900", "1": "pay 9"})


@pytest.mark.parametrize(
    "value",
    [
        Secret[str]("hunter2"),
        RootModel[SecretStr]("hunter2"),
        {"rows": [{SecretStr("hunter2")}]},
        {SecretStr("hunter2"): 1},
    ],
)
def test_a_secret_is_masked_wherever_it_is(value):
    binding = bind(value)
    assert "hunter2" not in str(mask(binding.arguments, binding.secret)[0])


class Grid:
    cells = (1, 2)


class Job(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    cents: int = Field(exclude=True)
    grid: Grid
    lock: Any = Field(exclude=True)
    parent: Any = Field(None, exclude=True)

    @field_serializer("grid")
    def as_cells(self, grid):
        return grid.cells


def test_only_a_field_with_no_json_of_its_own_is_left_to_its_model():
    job = Job(cents=5, grid=Grid(), lock=threading.Lock())
    job.parent = job
    binding = bind(job, Job)
    assert binding.arguments["value"] == {"cents": 5, "grid": [1, 2]}
    got = binding.approved({"value": {"cents": 6, "grid": [1, 2]}}).arguments["value"]
    assert (got.cents, got.grid, got.lock) == (6, job.grid, job.lock)
