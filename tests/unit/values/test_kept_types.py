"""An outside caller's arguments keep their JSON types through an edit, unless its schema says."""

import pytest

from sayso.core.arguments.kept_types import require_kept_types
from sayso.core.errors import Invalid

ORDER = {"amount": 300, "rush": False, "note": None, "lines": [{"sku": "A", "count": 1}]}
EITHER = {"anyOf": [{"type": "number"}, {"type": "string"}]}


def fault(before, change, schema=None):
    try:
        require_kept_types(before, before | change, schema)
    except Invalid as error:
        return error.faults[0].field
    return None


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"amount": 99.5, "rush": True, "added": [1]}, None),
        ({"amount": "oops"}, "amount"),
        ({"amount": None}, "amount"),
        ({"amount": True}, "amount"),
        ({"rush": 0}, "rush"),
        ({"note": "Hello"}, "note"),
        ({"lines": {"sku": "A"}}, "lines"),
        ({"lines": []}, None),
        ({"lines": [{"sku": "A", "count": "1"}]}, "lines.0.count"),
        ({"lines": [{"sku": "B", "count": 2}, {"sku": "A", "count": 1}]}, None),
        ({"lines": [{"sku": "A", "count": 1}, {"sku": "B", "count": "2"}]}, "lines.1.count"),
        ({"lines": [{"sku": "A", "count": 1}, "B"]}, "lines.1"),
    ],
)
def test_with_no_schema_each_type_is_kept_at_any_depth(change, field):
    assert fault(ORDER, change) == field


def test_a_mixed_list_may_be_reordered_and_gain_items_like_its_own():
    before = {"row": [1, "a", {"x": None}, {"x": 1}], "none": []}
    assert fault(before, {"row": ["a", {"x": 1}, 1, {"x": None}], "none": [1, "a"]}) is None
    assert fault(before, {"row": [*before["row"], "b", {"x": 2}]}) is None
    assert fault(before, {"row": [*before["row"], {"x": "b"}]}) == "row.4.x"
    assert fault(before, {"row": ["1", *before["row"][1:]]}) == "row.0"


@pytest.mark.parametrize(
    ("schema", "field"),
    [
        ({"type": "object"}, "amount"),
        ({"properties": {"rush": {"type": "boolean"}}}, "amount"),
        ({"properties": {"amount": {"description": "In euros", "minimum": 0}}}, "amount"),
        ({"properties": {"amount": {"$ref": "#/nowhere"}}}, "amount"),
        ({"properties": {"amount": {"anyOf": [{"type": "number"}, {}]}}}, "amount"),
        ({"properties": {"amount": EITHER}}, None),
        ({"properties": {"amount": {"enum": [300, "all"]}}}, None),
        ({"additionalProperties": {"$ref": "#/$defs/a"}, "$defs": {"a": EITHER}}, None),
    ],
)
def test_only_a_schema_that_names_the_new_type_allows_it(schema, field):
    assert fault(ORDER, {"amount": "all"}, schema) == field


def test_a_schema_may_speak_of_one_nested_value_and_not_of_another():
    schema = {"properties": {"lines": {"type": "array", "items": {"properties": {"sku": EITHER}}}}}
    assert fault(ORDER, {"lines": [{"sku": 7, "count": 1}]}, schema) is None
    assert fault(ORDER, {"lines": [{"sku": "A", "count": "1"}]}, schema) == "lines.0.count"
