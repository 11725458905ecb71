"""Finding what an edit changed, saying it, undoing it, and joining two edits."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.core.arguments.changes import Change, changes, merged, undone, with_defaults
from sayso.core.ids import same_json
from sayso.core.masking.masks import MASK
from sayso.core.wording.differences import described, lines_of, plain, word_by_word
from sayso.core.wording.layouts import lay_out

KEYS = st.sampled_from(["a", "b", "0", "1"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3),
    lambda inner: st.dictionaries(KEYS, inner) | st.lists(inner, max_size=6),
    max_leaves=12,
)
ARGUMENTS = st.dictionaries(KEYS, VALUES)
PROSE = " ".join(f"Clause {n} binds both parties for the term." for n in range(40))


def order(count):
    return {"lines": [{"sku": f"S-{n}", "qty": 1, "price": 19.9} for n in range(count)]}


def said(before, after):
    found = described(changes(before, after), after)
    return [plain(*line) for each in found for line in lines_of(each)]


@given(ARGUMENTS, ARGUMENTS)
def test_undoing_the_changes_gives_the_old_arguments_back(before, after):
    made = changes(before, after)
    assert same_json(undone(after, made), before)
    assert bool(made) != same_json(before, after)
    assert bool(described(made, after)) == bool(made)


@pytest.mark.parametrize("count", [60, 10_000])
def test_one_quantity_in_a_long_order_is_one_change(count):
    after = order(count)
    after["lines"][41]["qty"] = 7
    assert changes(order(count), after) == (
        Change(path=("lines", "41", "qty"), kind="changed", before=1, after=7),
    )
    assert said(order(count), after) == ["lines.41.qty: 1 → 7", '  in sku "S-41", price 19.9']


def test_items_are_found_added_removed_moved_and_changed_with_the_moves_last():
    after = order(520)
    lines = after["lines"]
    lines.insert(0, lines.pop(500))
    del lines[10]
    lines.insert(100, {"sku": "New"})
    lines[0]["qty"], lines[300]["price"] = 2, 5
    assert [str(each) for each in described(changes(order(520), after))] == [
        'lines.9: removed {"sku": "S-9", "qty": 1, "price": 19.9}',
        "lines.0.qty: 1 → 2",
        'lines.100: added {"sku": "New"}',
        "lines.300.price: 19.9 → 5",
        'lines.0: moved from position 500: {"sku": "S-500", "qty": 2, "price": 19.9}',
    ]


def test_a_change_hidden_in_a_reordered_list_comes_first():
    after = order(10_000)
    after["lines"].reverse()
    after["lines"][5000]["qty"] = 900
    assert said(order(10_000), after)[0] == "lines.5000.qty: 1 → 900"


@pytest.mark.parametrize("item", [{"qty": 1}, "a@example.com", 0])
def test_changes_among_identical_items_stay_in_their_places(item):
    after = [item] * 520
    after[41] = after[300] = {"qty": 7} if isinstance(item, dict) else "b"
    made = changes([item] * 520, after)
    assert [(change.path[0], change.kind) for change in made] == [
        ("41", "changed"),
        ("300", "changed"),
    ]


def test_a_list_too_long_and_too_changed_to_align_is_still_compared_truthfully():
    before = list(range(50_000))
    after = [*before[:5], *range(-49_990, 0), *before[-5:]]
    made = changes(before, after)
    assert (len(made), made[0].path, undone(after, made)) == (49_990, ("5",), before)


def test_one_word_of_a_long_text_is_marked_and_the_rest_is_folded():
    after = PROSE.replace("Clause 7 binds both", "Clause 7 binds no").replace("39", "39 never")
    assert said({"terms": PROSE}, {"terms": after}) == [
        "terms:",
        "- …term. Clause 7 binds «both» parties for the term.…",
        "+ …term. Clause 7 binds «no» parties for the term.…",
        "- …for the term. Clause 39 binds both parties for the term.",
        "+ …for the term. Clause 39« never» binds both parties for the term.",
    ]


@given(*[st.text("ab \n.😀\u200d字", max_size=30)] * 2)
def test_marked_words_add_up_to_both_texts_and_cover_all_that_differs(before, after):
    parts = word_by_word(before, after)
    assert ["".join(part[side] for part in parts) for side in (0, 1)] == [before, after]
    assert all(old == new for old, new, differs in parts if not differs)
    (block,), _ = lay_out("edit", {"path": "a", "old_string": before, "new_string": after})
    marked = [(sign, "".join(piece.text for piece in line)) for sign, line in block.marked]
    assert marked == block.lines


def test_an_edit_of_a_file_marks_its_words_however_many_lines_it_has():
    old = "\n".join(f"limit_{n} = 10" for n in range(2000))
    arguments = {
        "path": "a",
        "old_string": old,
        "new_string": old.replace("_900 = 10", "_900 = 99"),
    }
    (block,), _ = lay_out("edit", arguments)
    assert [plain(*line) for line in block.marked if line[0] != " "] == [
        "- limit_900 = «10»",
        "+ limit_900 = «99»",
    ]


def test_a_difference_tells_types_apart_and_shows_what_is_invisible():
    before = {"a": 1, "b": "500", "c\n": "x", "gone": None, "same": [128.0]}
    after = {"a": True, "b": 500, "c\n": "x\u202e", "same": [128]}
    assert said(before, after) == [
        "a: 1 → true",
        'b: "500" → 500',
        'c\\n: "x" → "x\\u202e"',
        "  RIGHT-TO-LEFT OVERRIDE was added",
        "gone: removed null",
    ]


@pytest.mark.parametrize(
    ("before", "after", "line", "remark"),
    [
        ("rm /tmp/x", "rm / tmp/x", '"rm /tmp/x" → "rm /« »tmp/x"', "SPACE was added"),
        (
            "a@paypal.com",
            "a@p\u0430ypal.com",
            '"a@«paypal».com" → "a@«p\u0430ypal».com"',
            "LATIN SMALL LETTER A became CYRILLIC SMALL LETTER A",
        ),
    ],
)
def test_a_change_that_the_eye_would_miss_is_marked_and_named(before, after, line, remark):
    assert said({"a": before}, {"a": after}) == [f"a: {line}", f"  {remark}"]
    assert said({"a": PROSE + before}, {"a": PROSE + after})[1] == f"  {remark}"


def test_a_replaced_secret_is_a_change_that_shows_neither_value():
    masked = {"hooks": [{"pin": MASK}] * 2}
    real = [{"hooks": [{"pin": "a"}, {"pin": second}]} for second in ("old", "new")]
    (change,) = changes(masked, masked, real)
    assert (change.before, change.after) == (MASK, MASK)
    assert str(described([change])[0]) == "hooks.1.pin: a masked value was replaced"


def test_a_removed_member_names_the_default_that_the_tool_gets():
    schema = {"properties": {"jobs": {"items": {"properties": {"tries": {"default": 5}}}}}}
    before, after = {"jobs": [{"tries": 9}]}, {"jobs": [{}]}
    made = with_defaults(changes(before, after), schema)
    assert str(described(made)[0]) == "jobs.0.tries: removed, so its default applies: 9 → 5"
    assert undone(after, made) == before


def test_a_whole_list_that_an_earlier_release_stored_is_read_item_by_item():
    stored = Change(path=("to",), kind="changed", before=["a", "b"], after=["a", "c"])
    assert [str(each) for each in described([stored])] == ['to.1: "b" → "c"']
    assert undone({"to": ["a", "c"]}, [stored]) == {"to": ["a", "b"]}


@given(ARGUMENTS, ARGUMENTS)
def test_an_edit_joined_with_no_edit_or_with_itself_is_itself(base, edit):
    for sides in ((edit, base), (base, edit), (edit, edit)):
        both, clashes = merged(base, *sides)
        assert same_json(both, edit) and not clashes


@given(
    st.lists(st.sampled_from(["keep", "drop", "qty", "add"]), min_size=12, max_size=12), st.data()
)
def test_two_edits_of_different_items_are_both_kept(actions, data):
    base, owners = order(12), [data.draw(st.sampled_from(["mine", "theirs"])) for _ in actions]

    def edit(*editors):
        lines = []
        for line, action, owner in zip(base["lines"], actions, owners, strict=True):
            done = action if owner in editors else "keep"
            lines += [] if done == "drop" else [line | {"qty": 7} if done == "qty" else line]
            lines += [{"note": line["sku"]}] if done == "add" else []
        return {"lines": lines}

    both, clashes = merged(base, edit("mine"), edit("theirs"))
    wanted = edit("mine", "theirs")["lines"]
    assert (sorted(map(str, both["lines"])), clashes) == (sorted(map(str, wanted)), [])


def test_where_two_edits_change_one_value_mine_wins_and_the_clash_is_named():
    base = order(3) | {"note": "a"}
    mine, theirs = copy.deepcopy(base) | {"note": "b"}, copy.deepcopy(base) | {"note": "c"}
    mine["lines"][0]["qty"], mine["lines"][2]["qty"], theirs["lines"][0]["price"] = 2, 3, 5
    del theirs["lines"][2]
    both, clashes = merged(base, mine, theirs)
    assert [(line["qty"], line["price"]) for line in both["lines"]] == [
        (2, 5),
        (1, 19.9),
        (3, 19.9),
    ]
    assert (both["note"], clashes) == ("b", ["lines.2", "note"])
