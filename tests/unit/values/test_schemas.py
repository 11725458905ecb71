"""Checking arguments against other people's schemas, and parsing those sent as text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from sayso.core.arguments.schemas import Schema
from sayso.core.errors import Invalid, TooLarge

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
INTEGER, TEXT, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
LIST = {"type": "array", "items": INTEGER}
LOOK_AHEAD = {"pattern": "^(?=b)"}


def schema_of(field, **root):
    return Schema("pay", {"type": "object", "properties": {"x": field, "n": INTEGER}, **root})


def fits(field, value, **root):
    return schema_of(field, **root).fault({"x": value}) is None


def brief(value):
    return str(value)[:40]


@pytest.mark.parametrize("dialect", [None, DRAFT_4, DRAFT_7, "urn:house-style", 7], ids=brief)
@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ({"multipleOf": 0.01}, [19.99, 0.07, 0.1 + 0.2, 1e308, 123456789012.34], [19.995]),
        ({"multipleOf": 5}, [10, 10.0, -5], [7, 10**30 + 1]),
        ({"type": "object", "required": False}, [{}], [1]),
        ({"type": "object", "required": True}, [{}], [1]),
        ({"minimum": 0, "exclusiveMinimum": True}, [0.5, 1], [0]),
        ({"maximum": 9, "exclusiveMaximum": False}, [9], [10]),
        ({"exclusiveMinimum": 0}, [0.5], [0]),
        ({"type": "string", "enum": ["a"], "nullable": True}, [None, "a"], ["b", 1]),
        ({"$ref": "#/properties/n", "nullable": True}, [None, 1], ["1"]),
        ({"type": ["string", "null"], "enum": ["a"]}, [None], ["b"]),
        ({"type": "string", "default": None}, [None], [1]),
        ({"type": "INTEGER"}, [1, 1.0], ["1", True]),
        ({"type": ["float", None]}, [1.5, None], ["1"]),
        ({"type": "array", "enum": ["a"]}, [["a"]], ["a"]),
        ({"items": [INTEGER, TEXT], "additionalItems": False}, [[1, "a"]], [["a"], [1, "a", 2]]),
        ({"prefixItems": [INTEGER], "items": False}, [[1]], [[1, 2]]),
        ({"dependencies": {"a": ["b"], "c": {"required": ["d"]}}}, [{}], [{"a": 1}, {"c": 1}]),
        ({"oneOf": [INTEGER, {"type": "number"}]}, [1, 1.5], ["1"]),
        ({"pattern": r"^\w+$"}, ["Zoë"], ["a b"]),
        ({"pattern": r"^\W$"}, ["ë"], ["e"]),
        ({"pattern": r"^\<a\>$"}, ["<a>"], ["a b"]),
        ({"patternProperties": {r"^\p{L}$": INTEGER}}, [{"ë": 1}], [{"ë": "1"}]),
        ({"$id": "#/properties/x", "allOf": [{"$ref": "#/properties/n"}]}, [1], ["1"]),
    ],
    ids=brief,
)
def test_a_keyword_is_read_as_it_was_meant_whatever_the_dialect(field, good, bad, dialect):
    root = {"$schema": dialect} if dialect else {}
    assert [value for value in good + bad if fits(field, value, **root)] == good


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ({"$ref": "#/nowhere"}, 1),
        ({"$ref": "other.json#/a"}, 1),
        ({"$ref": "#/properties/n/type"}, 1),
        ({"$ref": "#/properties/x"}, 1),
        ({"$ref": "http://["}, 1),
        ({"$ref": 5, "$id": 5}, 1),
        ({"type": "money"}, 1),
        ({"type": "any"}, 1),
        ({"minimum": "5", "maximum": None, "multipleOf": 0}, 1),
        ({"maxLength": -1, "minLength": "9", "pattern": 5}, "a"),
        ({"enum": [], "anyOf": [], "allOf": {}, "type": []}, 1),
        ({"required": "name", "properties": [], "additionalProperties": False}, {"a": 1}),
        ({"properties": {"a": "string", "b": None}}, {"a": 1, "b": 1}),
        ("string", 1),
        ({"pattern": "("}, "a"),
        ({"pattern": "/^a$/i"}, "A"),
        ({"pattern": "^[a&&b]$"}, "&"),
        ({"pattern": "^[^]$"}, "a"),
        ({"patternProperties": {"^(?!_)": {}}, "additionalProperties": False}, {"a": 1}),
        ({"not": LOOK_AHEAD}, "a"),
        ({"not": {"anyOf": [{"$ref": "#/nowhere"}]}}, "a"),
        ({"if": LOOK_AHEAD, "then": False}, "a"),
        ({"oneOf": [LOOK_AHEAD, TEXT]}, "a"),
        ({"contains": LOOK_AHEAD, "maxContains": 1}, ["a", "b"]),
        ({"$ref": "#/nowhere", "unevaluatedProperties": False}, {"a": 1}),
    ],
    ids=brief,
)
def test_what_cannot_be_read_is_left_to_the_tool_and_the_rest_is_still_checked(field, value):
    assert fits(field, value)
    assert schema_of(field).fault({"x": value, "n": "500"}).field == "n"


def test_a_type_is_checked_beside_a_keyword_that_cannot_be_read():
    assert not fits({"type": "array", "items": INTEGER | {"minimum": "0"}, "maxItems": ""}, ["5"])


def test_the_neighbours_of_a_ref_count_only_in_the_drafts_that_say_so():
    field = {"$ref": "#/properties/n", "maximum": 5}
    assert not fits(field, 6)
    assert fits(field, 6, **{"$schema": DRAFT_7})


def test_references_resolve_by_id_and_by_anchor():
    inner = {"$id": "inner", "$ref": "#/$defs/a", "$defs": {"a": INTEGER}}
    root = {"$id": "https://shop.example/pay", "$defs": {"a": TEXT | {"$anchor": "a"}, "i": inner}}
    for ref, good, bad in [("inner", 1, "a"), ("#a", "a", 1), ("pay#/$defs/a", "a", 1)]:
        assert fits({"$ref": ref}, good, **root)
        assert not fits({"$ref": ref}, bad, **root)


@pytest.mark.parametrize(
    ("items", "unique"),
    [
        ([1, 1.0], False),
        ([0, -0.0], False),
        ([{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}], False),
        ([1, True, "1", [1], [True], {"a": 0}, {"a": False}, None, "None"], True),
        ([2**53 + 1, float(2**53)], True),
        ([["a,b"], ["a", "b"], ["a','b"], [], {}], True),
    ],
    ids=brief,
)
def test_items_are_unique_by_json_schemas_equality(items, unique):
    assert fits({"uniqueItems": True}, items) is unique


def test_large_values_are_checked_to_their_end():
    rows = [{"id": number} for number in range(20_000)]
    assert fits({"uniqueItems": True}, rows)
    assert "20000 repeats 7" in str(schema_of({"uniqueItems": True}).fault({"x": [*rows, rows[7]]}))


def test_a_recursive_union_is_checked_at_the_greatest_depth():
    def operation(name):
        return {"properties": {"of": {"$ref": "#/properties/x"}, "op": {"const": name}}}

    field = {"type": "object", "anyOf": [operation("and"), operation("or")]}
    good, bad = {"op": "or"}, {"op": "xor"}
    for _ in range(62):
        good, bad = {"of": good, "op": "or"}, {"of": bad, "op": "or"}
    assert fits(field, good)
    assert not fits(field, bad)


def test_a_key_is_matched_without_backtracking():
    field = {"patternProperties": {"^(a+)+$": {}}, "additionalProperties": False}
    assert not fits(field, {"a" * 200 + "!": 1})


def test_unevaluated_members_are_those_that_no_branch_speaks_of():
    field = {"allOf": [{"properties": {"a": {}}, "prefixItems": [{}]}]}
    field |= {"unevaluatedProperties": False, "unevaluatedItems": INTEGER}
    values = [{"a": 1}, ["a", 1], {"b": 1}, ["a", "b"]]
    assert [fits(field, value) for value in values] == [True, True, False, False]


KEYS = st.sampled_from("abc")
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, 2.5, 6, "", "a", "abc"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=5,
)
PLAIN = st.sampled_from(
    [
        *(True, False, INTEGER, TEXT, {"type": ["array", "object"]}, {"enum": [1, "a", [True]]}),
        *({"const": {"a": 1}}, {"minimum": 1}, {"multipleOf": 2}, {"maxLength": 1}),
        *({"minItems": 1}, {"pattern": "^a"}, {"uniqueItems": True}, {"required": ["a"]}),
        {"$ref": "#/properties/n"},
    ]
)


def compound(inner):
    several = st.lists(inner, min_size=1, max_size=3)
    single = ("not", "if", "then", "else", "items", "contains", "additionalProperties")
    keyword = st.one_of(
        st.tuples(st.sampled_from([*single, "propertyNames"]), inner),
        st.tuples(st.sampled_from(["allOf", "anyOf", "prefixItems"]), several),
        st.tuples(
            st.sampled_from(["properties", "patternProperties", "dependentSchemas"]),
            st.dictionaries(KEYS, inner),
        ),
    )
    return st.lists(keyword, min_size=1, max_size=3).map(dict)


@settings(max_examples=200, deadline=None)
@given(st.recursive(PLAIN, compound, max_leaves=6), st.lists(VALUES, min_size=3, max_size=5))
def test_a_well_formed_schema_means_what_the_standard_says(field, values):
    standard = Draft202012Validator({"properties": {"x": field, "n": INTEGER}})
    for value in values:
        assert fits(field, value) == standard.is_valid({"x": value})


ANY_KEYWORD = st.sampled_from(
    [*Draft202012Validator.VALIDATORS, "$id", "id", "$schema", "$anchor", "$defs", "dependencies"]
)
NONSENSE = st.recursive(
    VALUES | st.sampled_from(["#", "#a", "#/a", "object", DRAFT_4]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(ANY_KEYWORD | KEYS, inner),
    max_leaves=8,
)


@settings(max_examples=200, deadline=None)
@given(st.dictionaries(ANY_KEYWORD, NONSENSE, max_size=4), st.dictionaries(KEYS, VALUES))
def test_no_schema_breaks_the_check(nonsense, arguments):
    schema = Schema("pay", nonsense)
    fault = schema.fault(schema.parsed(arguments))
    assert fault is None or fault.kind != "schema"


@pytest.mark.parametrize(
    ("field", "sent", "read"),
    [
        (LIST, " [1, 2]", [1, 2]),
        (LIST, '["1"]', [1]),
        (LIST, ["1"], [1]),
        ({"type": "object", "properties": {"a": LIST}}, '{"a": "[1]"}', {"a": [1]}),
        ({"type": "object", "additionalProperties": INTEGER}, {"a": "1"}, {"a": 1}),
        ({"anyOf": [LIST, NULL]}, "null", None),
        ({"anyOf": [TEXT, LIST]}, "[1]", [1]),
        ({"anyOf": [TEXT | {"format": "date"}, NULL]}, "null", None),
        ({"anyOf": [TEXT | {"enum": ["a"]}, NULL]}, "null", None),
        ({}, '{"a": 1}', {"a": 1}),
        ({"$ref": "#/nowhere"}, "[1]", [1]),
        ({"$ref": "#/properties/n"}, "500", 500),
        ({"type": "number"}, "19.99", 19.99),
        ({"type": "boolean"}, "false", False),
    ],
    ids=brief,
)
def test_json_text_is_parsed_where_a_server_would_parse_it(field, sent, read):
    assert repr(schema_of(field).parsed({"x": sent})) == repr({"x": read})


@pytest.mark.parametrize(
    ("field", "sent"),
    [
        (TEXT, "[1]"),
        ({"anyOf": [TEXT, NULL]}, "null"),
        ({"anyOf": [TEXT, INTEGER]}, "5"),
        ({"anyOf": [TEXT, LIST]}, '{"a": 1}'),
        ({"type": "array", "items": {}}, ["[1]", "null"]),
        ({}, "5"),
        ({}, '"[1]"'),
        (LIST, "[1,"),
        (INTEGER, "1.5"),
        (INTEGER, "true"),
    ],
    ids=brief,
)
def test_other_text_stays_as_it_is(field, sent):
    arguments = {"x": sent, "undeclared": "[1]"}
    assert schema_of(field).parsed(arguments) == arguments


def test_text_is_parsed_when_the_whole_schema_cannot_be_read():
    assert Schema("pay", {"$ref": "other.json"}).parsed({"x": "[1]"}) == {"x": [1]}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('{"to": "cy", "to": "eve"}', "twice"),
        ("[NaN]", "not a finite number"),
        ('["\\ud800"]', "lone surrogate"),
        ("[" * 64 + "]" * 64, "deeper than the limit"),
        ("[" * 9000 + "]" * 9000, "deeper than the limit"),
        ("[" + "1e15," * 220_000 + "1]", "over the limit"),
    ],
    ids=brief,
)
def test_json_text_is_held_to_the_rules_for_all_arguments(text, says):
    with pytest.raises((Invalid, TooLarge), match=says):
        schema_of({}).parsed({"x": text})
