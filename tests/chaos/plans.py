"""What each run will do and which faults will strike, drawn from the seed."""

import json
import random
from dataclasses import dataclass

LINK_FAULTS = ("cut", "mute", "silence")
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
    *((f"link to {far}", how) for far in ("postgres", "temporal") for how in LINK_FAULTS),
    ("config", "reload"),
]
# So many runs in a row share one budget.
_POOL = 25


@dataclass(frozen=True)
class Plan:
    id: str
    turns: list
    """Each turn is a list of calls, and each call a tool's name and its arguments."""
    people: str = "racing"
    """`racing`; `agreeing`, who only approve; or `away` until the faults are over."""
    upset: str | None = None
    """`cancel` or `reset` at some moment of a run, or `withdraw` of an external request."""
    external: bool = False
    """Its one call is made by an agent that runs elsewhere."""


def faults(seed, count):
    """Dealt like cards, so that every kind comes up before any repeats."""
    dice, decks = random.Random(f"{seed} faults"), count // len(FAULTS) + 1
    return [fault for _ in range(decks) for fault in dice.sample(FAULTS, len(FAULTS))][:count]


def draw(seed, number):
    id, pool = f"run-{number}", f"pool-{number // _POOL}"
    dice = random.Random(f"{seed} {id}")
    if dice.random() < 0.15:
        (name,) = dice.choices(["pay", "post", "tip"], [60, 20, 20])
        upset = "withdraw" if dice.random() < 0.2 else None
        return Plan(id, [[call(name, dice, id, pool)]], upset=upset, external=True)
    steps = range(dice.choice([1, 1, 2, 3]))
    turns = [_turn(dice, f"{id}.{step}", pool) for step in steps]
    if dice.random() < 0.2:
        turns[-1] = [delegated(turns[-1])]
    (kind,) = dice.choices(["racing", "away", "cancel", "reset"], [70, 8, 14, 8])
    return Plan(id, turns, kind) if kind in ("racing", "away") else Plan(id, turns, upset=kind)


def crash(id):
    """An approved payment whose worker is killed after it has paid and before it says so."""
    return Plan(id, [[("pay", {"ref": id, "amount": 100, "then": "die"})]], "agreeing")


def absent(id):
    return Plan(id, [[("pay", {"ref": id, "amount": 100, "then": "return"})]], "away")


def delegated(turn):
    return "helper", {"task": json.dumps([turn])}


def _turn(dice, ref, pool):
    weights = {"pay": 48, "hurry": 10, "upsert": 10, "post": 10, "tip": 12, "ask_human": 7}
    names = dice.choices([*weights, "purge"], [*weights.values(), 3], k=dice.choice([1, 1, 1, 2]))
    calls = [call(name, dice, f"{ref}.{position}", pool) for position, name in enumerate(names)]
    # A tip that is allowed does not hold back what follows it, so those turns confirm nothing.
    confirms = dice.random() < 0.3 and "tip" not in names
    return [*calls, ("confirm", {"ref": ref})] if confirms else calls


def call(name, dice, ref, pool):
    if name == "ask_human":
        return name, {"question": f"Go on with {ref}?"}
    if name in ("purge", "tip"):
        return name, {"ref": ref} | ({"pool": pool} if name == "tip" else {})
    arguments = {"ref": ref, "amount": dice.choice([100, 100, 5000])}
    if name == "pay":
        arguments["then"] = dice.choice(["return", "return", "linger", "linger", "raise"])
    return name, arguments
