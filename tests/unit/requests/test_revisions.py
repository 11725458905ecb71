from hypothesis import given
from hypothesis import strategies as st

from sayso.core.ids import same_json
from sayso.core.masking.masks import MASK
from sayso.core.requests.revisions import Revision, arguments_at, changes, merged

KEYS = st.sampled_from("abc")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.lists(st.integers(0, 1), max_size=2),
    lambda inner: st.dictionaries(KEYS, inner),
    max_leaves=6,
)
ARGUMENTS = st.dictionaries(KEYS, VALUES)


@given(st.lists(ARGUMENTS, min_size=2, max_size=4))
def test_every_earlier_revision_can_be_worked_out_from_the_differences(versions):
    revisions = [
        Revision(revision=n + 1, cause="edit", since=n, changes=changes(*versions[n - 1 : n + 1]))
        for n in range(1, len(versions))
    ]
    for number, version in enumerate(versions, 1):
        assert same_json(arguments_at(number, versions[-1], revisions), version)


@given(ARGUMENTS, ARGUMENTS)
def test_an_edit_joined_with_no_edit_is_itself(base, edit):
    for both, clashes in (merged(base, edit, base), merged(base, base, edit)):
        assert same_json(both, edit) and not clashes


def test_two_edits_of_one_list_are_joined_by_item_and_a_clash_is_named():
    base = {"items": [{"sku": "K", "price": 312}, {"sku": "M", "price": 20}], "note": "a", "x": 1}
    mine = {"items": [base["items"][0], {"sku": "M2", "price": 20}], "note": "b", "x": 1}
    theirs = {"items": [{"sku": "K", "price": 49}, base["items"][1]], "note": "c"}
    both = {"items": [theirs["items"][0], mine["items"][1]], "note": "b"}
    assert merged(base, mine, theirs) == (both, ["note"])


def test_a_number_written_another_way_is_no_change_but_a_truth_value_is():
    assert changes({"a": 128.0, "b": [1.0]}, {"a": 128, "b": [1]}) == ()
    assert [change.label for change in changes({"a": 1}, {"a": True})] == ["a"]


def test_a_replaced_secret_is_a_change_that_shows_neither_value():
    (change,) = changes({"pin": MASK}, {"pin": MASK}, ({"pin": "old"}, {"pin": "new"}))
    assert (change.is_masked, change.before, change.after) == (True, MASK, MASK)
