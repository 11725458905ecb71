"""What each run will do and which faults will strike, drawn from the seed."""

import json
import random
from dataclasses import dataclass

from tests.chaos import logbook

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
    """`cancel`, `reset` or `cancel and reset` at some moment, or an external `withdraw`."""
    external: bool = False
    """Its one call is made by an agent that runs elsewhere."""
    fault: str | None = None
    """The kill that it brings about."""


def faults(seed, count):
    """Dealt like cards, so that every kind comes up before any repeats."""
    dice, decks = random.Random(f"{seed} faults"), count // len(FAULTS) + 1
    return [fault for _ in range(decks) for fault in dice.sample(FAULTS, len(FAULTS))][:count]


def draw(seed, number, name="run"):
    id, pool = f"{name}-{number}", f"{name}-pool-{number // _POOL}"
    dice = random.Random(f"{seed} {id}")
    if dice.random() < 0.15:
        (name,) = dice.choices(["pay", "post", "tip"], [60, 20, 20])
        upset = "withdraw" if dice.random() < 0.2 else None
        return Plan(id, [[call(name, dice, id, pool)]], upset=upset, external=True)
    steps = range(dice.choice([1, 1, 1, 1, 2, 3]))
    turns = []
    for step in steps:
        own = [*_reads(dice, f"{id}.before{step}"), _turn(dice, f"{id}.{step}", pool)]
        turns += [[delegated(*own)]] if step == steps[-1] and dice.random() < 0.2 else own
    kinds = {"racing": 68, "away": 8, "cancel": 12, "reset": 8, "cancel and reset": 4}
    (kind,) = dice.choices([*kinds], [*kinds.values()])
    return Plan(id, turns, kind) if kind in ("racing", "away") else Plan(id, turns, upset=kind)


def crash(id):
    """An approved payment whose worker is killed after it has paid and before it says so."""
    return Plan(id, [[payment(id, "die")]], "agreeing", fault=logbook.AFTER_PAYING)


def unsignalled(id):
    """A payment whose API is killed after it has committed the approval, and before it signals."""
    id = f"{logbook.UNSIGNALLED}-{id}"
    return Plan(id, [[payment(id)]], "agreeing", fault=logbook.BEFORE_SIGNAL)


def killed_between_steps(id):
    """Its worker is killed after a read's commit, as the same activity begins the next turn."""
    return _interrupted(id, "die next", logbook.BETWEEN_STEPS)


def killed_in_a_read(id):
    return _interrupted(id, "die", logbook.IN_A_READ)


KILLERS = [crash, unsignalled, killed_between_steps, killed_in_a_read]


def absent(id):
    return Plan(id, [[payment(id)]], "away")


def payment(ref, then="return", amount=100):
    return "pay", {"ref": ref, "amount": amount, "then": then}


def read(ref, then="return"):
    return "look", {"ref": ref, "then": then}


def delegated(*turns):
    return "helper", {"task": json.dumps(turns)}


def _interrupted(id, then, fault):
    """It kills once. It has three chances, since another fault may end the activity first."""
    reads = [[read(f"{id}.{step}", then if step else "return")] for step in range(4)]
    return Plan(id, [*reads, [payment(id)]], "agreeing", fault=fault)


def _reads(dice, ref):
    """Turns that only read, and so are taken in one activity with the turn that follows."""
    return [
        [read(f"{ref}.{step}.{position}") for position in range(dice.choice([1, 1, 2]))]
        for step in range(dice.choice([0, 0, 0, 1, 2]))
    ]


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
