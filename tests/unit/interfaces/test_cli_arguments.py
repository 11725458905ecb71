from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.cli.terminal.arguments import editable, parse, readable
from sayso.core.wording.text import visible

TEXT = st.text(st.sampled_from('ab :>-"\\\n\t\r\x1b\x7f\x85\u202e\u2028\U000e0041é日'), max_size=8)
SCALARS = st.none() | st.booleans() | st.integers() | TEXT
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
ARGUMENTS = st.dictionaries(TEXT, VALUES, max_size=4)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(ARGUMENTS)
def test_the_text_to_edit_hides_nothing_and_reads_back_the_same(arguments):
    text = editable(arguments)
    assert visible(text) == text
    assert parse(text) == arguments


def test_a_value_cannot_pass_for_another_argument_or_another_type():
    assert readable({"note": "x\namount: 5", "amount": "500", "a: 1\nb": None}) == [
        "note: (2 lines)",
        "  > x",
        "  > amount: 5",
        'amount: "500"',
        '"a: 1\\nb": null',
    ]
