"""An agent that places a long order, and one that asks for a form with every kind of field."""

from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from sayso import Agent, tool
from sayso.agents.scripted import call, scripted
from sayso.core.json.exact import read_json
from tests.support.forms import clerk

TERMS = " ".join(f"Clause {n} says that payment is due within 30 days." for n in range(12))


class Line(BaseModel):
    sku: str
    qty: int = Field(ge=1)
    price: Decimal


class Address(BaseModel):
    street: str
    city: str


class Trip(BaseModel):
    purpose: str
    leaves: date
    budget: Decimal
    guests: list[str] = []
    needs: list[Literal["Hotel", "Car", "Visa"]] = []
    ship_to: Address | None = None
    insured: bool
    call_at: datetime | None = None
    nights: int = 5

    @field_validator("leaves")
    @classmethod
    def _is_a_weekday(cls, day):
        if day.weekday() > 4:
            raise ValueError("Choose a weekday.")
        return day


def order(count):
    lines = [{"sku": f"S-{n}", "qty": 1, "price": read_json("19.90")} for n in range(count)]
    return {"lines": lines, "terms": TERMS}


def buyer(count, placed=None):
    """Each order that is placed is appended to `placed`."""

    @tool
    def place_order(
        lines: list[Line],
        terms: str,
        express: bool = False,
        tries: int = 5,
        deliver: date | None = None,
        ship_to: Address | None = None,
    ) -> str:
        placed.append({"lines": lines, "express": express, "deliver": deliver, "ship_to": ship_to})
        return "Placed."

    return Agent(
        "buyer", scripted(call("place_order", **order(count)), "Done"), tools=[place_order]
    )


def travel_clerk():
    return clerk(call("code"), lambda seen: seen.results[0], form=Trip)
