import pytest

from sayso.core.calls.verdicts import Call
from sayso.core.errors import Invalid
from sayso.core.masking.masks import MASK
from sayso.policy import bounds
from sayso.policy.conditions import Condition

ARGUMENTS = {"amount": 300.0, "to": {"iban": "DE1"}, "pin": MASK, "note": None, "in": 'a "b" \\ é'}
CALL = Call(agent="support", tool="pay", arguments=ARGUMENTS | {"dry-run": False})


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ("args.total <= 100", "no argument 'total'"),
        ("args.amount <= 100 && args.to.bic == 'X'", "no argument 'to.bic'"),
        ('args.amount <= "100"', "wrong type"),
        ("args.amount == '300'", "compares a number with text"),
        ("args.amount <= 100 && args.to.iban > 5", "wrong type"),
        ("args.amount * 2 <= 100", "does not mix them"),
        ("tool == 'mail'", "false for every call"),
        ("args.amount", "neither true nor false"),
        ("amount <= 100", "args.amount"),
    ],
)
def test_a_condition_that_could_never_apply_is_refused_with_the_cause(when, cause):
    with pytest.raises(Invalid, match=cause):
        bounds.check(when, CALL)


@pytest.mark.parametrize(
    ("when", "holds"),
    [
        ("args.amount <= 100", False),
        ("args.to.iban.startsWith('DE') && tool == 'pay'", True),
        ("!has(args.fee) || args.fee <= 5", True),
        ("args.note == null || args.note.size() < 9", True),
    ],
)
def test_a_condition_need_not_hold_for_this_call_and_may_guard_what_it_reads(when, holds):
    bounds.check(when, CALL)
    assert Condition(when).holds(CALL) is holds


def test_simple_bounds_hold_for_the_call_that_they_were_taken_from():
    offered = dict(bounds.boundable(CALL.arguments))
    assert list(offered) == ["amount", "in", "dry-run"]
    for name, value in offered.items():
        assert Condition(bounds.exactly(name, value)).holds(CALL)
    assert [Condition(bounds.at_most("amount", n)).holds(CALL) for n in (300, 299.5)] == [
        True,
        False,
    ]


def test_an_upper_bound_does_not_cover_a_negative_amount():
    negative = CALL.but(arguments={"amount": -5000})
    assert not Condition(bounds.at_most("amount", 100)).holds(negative)
    assert Condition(bounds.at_most("amount", -100)).holds(negative)
