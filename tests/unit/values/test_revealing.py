"""Which masks count as guesses, and that no declared secret comes out through one."""

import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.core.calls.revealing import Origins, revealable
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call, Verdict
from sayso.core.masking.guesses import Markers
from sayso.core.masking.masks import MASK
from sayso.core.masking.secret_schemas import declared_keys
from sayso.core.requests.state import MaskedSubject

ASK = Verdict(effect="ask", reason="")
PIN = {"format": "password"}


def subject(arguments, *, context=None, facts=None, **fields):
    call = Call(agent="a", tool="t", arguments=arguments, context=context or {}, facts=facts or {})
    about = Subject(shown=MaskedSubject(agent="a"), **fields)
    return about.with_call(call, ASK).with_facts(None)


def edited(before, arguments):
    return before.with_call(before.call.but(arguments=arguments), ASK)


def texts(*versions, related=()):
    return [each.text for each in revealable(Origins(*versions), related)]


def test_each_guess_has_its_path_its_place_among_the_masks_and_its_length():
    command = f"echo {MASK}; login --password='ab$cde' && curl -H 'Authorization: Bearer xyz.123'"
    arguments = {"pin": "9999", "command": command, "hosts": [{"token": 12345678}, {"cookie": ""}]}
    found = revealable(Origins(subject(arguments, secret_keys=("pin",))))
    assert [(each.path, each.index, each.length, each.text) for each in found] == [
        ("command", 2, 2, "ab"),
        ("command", 3, 3, "cde"),
        ("command", 4, 7, "xyz.123"),
        ("hosts.0.token", 5, 8, "12345678"),
        ("hosts.1.cookie", 6, 0, ""),
    ]


def test_a_label_follows_only_a_guessed_mask_and_the_arguments_cannot_forge_one():
    forged = next(
        iter(Markers({"a": MASK}, revealable(Origins(subject({"token": "x"})))).arguments.values())
    )
    call = subject({"a": forged, "b": "run PASSWORD=hunter22 now"})
    markers = Markers(call.shown.arguments, revealable(Origins(call)))
    assert list(markers.split(" ".join(markers.arguments.values()))) == [
        (f"{forged} run PASSWORD={MASK}", 8),
        (" now", None),
    ]


def test_a_mask_of_an_earlier_release_is_a_guess_only_if_its_text_can_be_told():
    call = subject({"pwd": "/home/kim", "note": "the code is 4711"})
    old = call.shown.but(arguments={"pwd": MASK, "note": f"the code is {MASK}"})
    assert texts(call.but(shown=old, secrets=("/home/kim", "4711"))) == ["/home/kim"]


def test_what_an_editor_typed_is_withheld_and_what_they_kept_is_not():
    before = subject({"token": "first", "keys": [{"cookie": "kept1"}], "api_key": "other"})
    typed = {"token": "typed", "keys": [{}, {"cookie": "kept1"}], "api_key": "first"}
    assert texts(before, after := edited(before, typed)) == ["kept1"]
    assert texts(subject({"token": "typed"}), related=[Origins(before, after)]) == []


def test_a_secret_of_unknown_origin_is_withheld_and_an_earlier_guess_is_not():
    call = subject({"token": "abcdef-2"}, secrets=("abcdef-1",))
    assert texts(call) == []
    assert texts(call, related=[Origins(subject({"token": "abcdef-1"}))]) == ["abcdef-2"]


@pytest.mark.parametrize("result", ['{"pin": "fresh-1"}', "Now {'pin': 'fresh-1'}"])
def test_what_a_tool_returned_under_a_declared_key_is_withheld(result):
    earlier = Origins(subject({"pin": "0000"}, secret_keys=("pin",)))
    earlier.add_result(result)
    assert texts(subject({"token": "fresh-1", "cookie": "other"}), related=[earlier]) == ["other"]


@pytest.mark.parametrize(
    ("schema", "keys"),
    [
        ({"properties": {"a": {"anyOf": [{"items": PIN}]}, "b": {}}}, {"a"}),
        ({"properties": {"a": {"properties": {"b": {"writeOnly": True}}}}}, {"b"}),
        ({"properties": {"a": {"$ref": "#/$defs/P"}, "b": {}}, "$defs": {"P": PIN}}, {"a"}),
        ({"properties": {"a": PIN, "b": {"$ref": "#/properties/a"}}}, {"a", "b"}),
        ({"properties": {"format": {"const": "password"}, "writeOnly": True}}, set()),
    ],
)
def test_a_schema_declares_keys(schema, keys):
    assert declared_keys(schema) == keys


def test_what_a_schema_calls_a_password_is_masked_and_nothing_beside_it():
    cards = {"items": {"properties": {"pin": {"$ref": "#/$defs/P"}, "to": {"$ref": "#/$defs/T"}}}}
    schema = {"properties": {"cards": cards}, "$defs": {"P": PIN, "T": {"type": "string"}}}
    about = subject({"cards": [{"pin": "4321", "to": "Maya"}]}, parameters=schema)
    assert about.shown.arguments == {"cards": [{"pin": MASK, "to": "Maya"}]}
    assert (about.scrub("Used 4321"), texts(about)) == (f"Used {MASK}", [])


def test_a_declaration_that_names_no_key_covers_every_argument():
    assert texts(subject({"token": "abc"}, parameters={"additionalProperties": PIN})) == []


SPELLINGS = [
    str,
    str.upper,
    lambda text: f"xy{text}9",
    lambda text: text[:4],
    lambda text: f"{text[-4:]}77",
    lambda text: text[1:3],
    lambda text: quote(text, safe=""),
    lambda text: json.dumps(text)[1:-1],
    lambda text: base64.b64encode(f"kim:{text}".encode()).decode(),
    lambda text: text.encode().hex(),
]
PLACES = [
    lambda text: {"api_key": text},
    lambda text: {"rows": [{"credentials": {"inner": [text]}}]},
    lambda text: {"command": f"run --password='{text}' DB_PASSWORD={text} now"},
    lambda text: {"url": f"https://kim:{text}@example.com/?token={text}"},
    lambda text: {"header": f"Authorization: Basic {text}"},
]


def declaring(how, secret, arguments):
    """A call with these arguments and its related calls, where `secret` is withheld in one way."""
    keys = {"secret_keys": ("pin",)}
    match how:
        case "key":
            return Origins(subject({"pin": {"x": [secret]}, **arguments}, **keys)), []
        case "confirmation":
            return Origins(subject({"pin_again": secret, **arguments}, **keys)), []
        case "schema":
            schema = {"properties": {"secret": PIN}}
            return Origins(subject({"secret": secret, **arguments}, parameters=schema)), []
        case "context" | "facts":
            return Origins(subject(arguments, **{how: {"password": secret}})), []
        case "edit":
            before = subject({"secret": "-", **arguments})
            return Origins(before, edited(before, {"secret": secret, **arguments})), []
    earlier = subject({"pin": secret}, **keys)
    return Origins(subject(arguments, secrets=earlier.secrets)), [Origins(earlier)]


@given(
    secret=st.text('ijqvzé5678$ &"\\+/', min_size=4, max_size=24).filter(str.strip),
    how=st.sampled_from(["key", "confirmation", "schema", "context", "facts", "edit", "earlier"]),
    spell=st.sampled_from(SPELLINGS),
    place=st.sampled_from(PLACES),
)
def test_no_declared_secret_comes_out_through_a_length_or_a_reveal(secret, how, spell, place):
    copy = spell(secret)
    found = revealable(*declaring(how, secret, place(copy) | {"cookie": "HARMLESS"}))
    assert (found[-1].path, found[-1].text) == ("cookie", "HARMLESS")
    # Free text may break an encoded copy up, and a guess may then cover a scrap that says nothing.
    assert [each for each in found[:-1] if each.text in secret or len(each.text) > 5] == []
    assert all(each.text != copy for each in found)
    assert {each.path.partition(".")[0] for each in found}.isdisjoint(
        {"pin", "pin_again", "secret"}
    )
