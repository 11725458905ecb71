"""What each run will do and which faults will strike, drawn from the seed."""

import random
from dataclasses import dataclass

FAULTS = [
    ("worker", "freeze"),
    ("worker", "kill"),
    ("worker", "kill"),
    ("worker", "term"),
    ("api", "freeze"),
    ("api", "kill"),
    ("api", "term"),
    ("temporal", "kill"),
    ("postgres", "kill"),
]


@dataclass(frozen=True)
class Plan:
    id: str
    turns: list
    """Each turn is a list of calls, and each call a tool's name and its arguments."""
    people: str = "racing"
    """`racing`; `agreeing`, who only approve; or `away` until the faults are over."""
    upset: str | None = None
    """`cancel` or `reset`, at some moment of the run."""


def faults(seed, count):
    """Dealt like cards, so that every kind comes up before any repeats."""
    dice, decks = random.Random(f"{seed} faults"), count // len(FAULTS) + 1
    return [fault for _ in range(decks) for fault in dice.sample(FAULTS, len(FAULTS))][:count]


def draw(seed, id):
    dice = random.Random(f"{seed} {id}")
    steps = range(dice.choice([1, 1, 2, 3]))
    turns = [_turn(dice, f"{id}.{step}") for step in steps]
    (kind,) = dice.choices(["racing", "away", "cancel", "reset"], [70, 8, 14, 8])
    return Plan(id, turns, kind) if kind in ("racing", "away") else Plan(id, turns, upset=kind)


def crash(id):
    """An approved payment whose worker is killed after it has paid and before it says so."""
    return Plan(id, [[("pay", {"ref": id, "amount": 100, "then": "die"})]], "agreeing")


def absent(id):
    return Plan(id, [[("pay", {"ref": id, "amount": 100, "then": "return"})]], "away")


def _turn(dice, ref):
    calls = [_call(dice, f"{ref}.{position}") for position in range(dice.choice([1, 1, 1, 2]))]
    return [*calls, ("confirm", {"ref": ref})] if dice.random() < 0.3 else calls


def _call(dice, ref):
    (name,) = dice.choices(["pay", "hurry", "upsert", "ask_human", "purge"], [66, 12, 10, 8, 4])
    if name == "ask_human":
        return name, {"question": f"Go on with {ref}?"}
    if name == "purge":
        return name, {"ref": ref}
    arguments = {"ref": ref, "amount": dice.choice([100, 100, 5000])}
    if name == "pay":
        arguments["then"] = dice.choice(["return", "return", "linger", "linger", "raise"])
    return name, arguments
