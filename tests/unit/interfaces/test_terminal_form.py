"""Filling in lists, choices and nested objects on a terminal, with no JSON."""

from sayso.cli.terminal.form import FormDialogue
from sayso.cli.terminal.printing import Printer
from sayso.core.errors import Fault
from tests.support.orders import Trip


async def test_every_kind_of_field_is_asked_for_and_a_refusal_asks_only_for_its_own(capsys):
    script = [
        *[("purpose", "  "), ("purpose", "Audit"), ("leaves", "31 Jan"), ("leaves", "2027-02-01 ")],
        *[("budget", ".5"), ("Add an item", "y"), ("value", "Maya"), ("Add an item", "")],
        *[("needs", "3, hotel"), ("Add it", "y"), ("street", "1 High St"), ("city", "Oslo")],
        *[("insured", "n"), ("call_at", ""), ("nights", ""), ("city", "Bergen")],
    ]

    async def read(prompt, text):
        expected, typed = script.pop(0)
        assert prompt.startswith(expected)
        return typed

    dialogue = FormDialogue(Printer(), read, Trip.model_json_schema())
    answer = await dialogue.fill()
    assert answer == {
        "purpose": "Audit",
        "leaves": "2027-02-01",
        "budget": 0.5,
        "guests": ["Maya"],
        "needs": ["Hotel", "Visa"],
        "ship_to": {"street": "1 High St", "city": "Oslo"},
        "insured": False,
        "nights": 5,
    }
    mended = await dialogue.fill([Fault("invalid", "ship_to.city", "We do not ship there.")])
    assert mended == answer | {"ship_to": {"street": "1 High St", "city": "Bergen"}}
    assert "JSON" not in capsys.readouterr().out
