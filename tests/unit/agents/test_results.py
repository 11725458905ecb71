"""Whatever a tool returns reaches the model whole and people masked, or a notice says otherwise."""

import itertools
import json
import sqlite3
import tracemalloc
from collections import UserString, namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from fractions import Fraction
from threading import Event
from types import SimpleNamespace
from typing import Any

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy as sa
from pydantic import BaseModel, Field, SecretStr, field_serializer
from sqlalchemy import orm

from sayso import ToolResult
from sayso.agents.tools import results
from sayso.agents.tools.results import previewed, result_of
from sayso.core.calls.reporting import report_of
from sayso.core.calls.subjects import Subject
from sayso.core.json.converting import CUT, Converter
from sayso.core.json.exact import write_json
from sayso.core.limits import MAX_BYTES
from sayso.core.masking.masks import MASK
from sayso.core.requests.state import MaskedSubject

SUBJECT = Subject(shown=MaskedSubject(agent="a"), secret_keys=("pin",))
ROWS = [
    {"id": n, "note": "long " * 40, "password": f"open-sesame-{n}", "pin": f"{n:04}x"}
    for n in range(100)
]
FIELDS = list(ROWS[0])


def told(returned):
    return json.loads(result_of(returned, SUBJECT).outcome.observation)


def sqlite_rows(rows):
    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        query = "SELECT :id id, :note note, :password password, :pin pin"
        return [db.execute(query, row).fetchone() for row in rows]


def each(kind):
    return lambda rows: [kind(**row) for row in rows]


class Report(BaseModel):
    rows: Any


TABLES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.Table.from_pylist,
    "numpy": lambda rows: pd.DataFrame(rows).to_records(index=False),
    "series": lambda rows: [pd.Series(row) for row in rows],
    "sqlite": sqlite_rows,
    "named tuples": each(namedtuple("User", FIELDS)),
    "attrs": each(attrs.make_class("User", FIELDS)),
    "namespaces": each(SimpleNamespace),
    "generator": lambda rows: (row for row in rows),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_table_is_whole_for_the_model_and_masked_by_column_for_people(table):
    result = result_of(table(ROWS), SUBJECT)
    assert json.loads(result.outcome.observation) == result.output == ROWS
    assert json.loads(result.shown) == [row | {"password": MASK, "pin": MASK} for row in ROWS]


def test_text_that_is_json_is_masked_by_key_and_is_otherwise_left_as_it_is():
    text = json.dumps({"pin": 4821, "credentials": {"user": "kim", "phrase": "open sesame"}})
    result = result_of(text, SUBJECT)
    assert result.outcome.observation == text
    assert json.loads(result.shown) == {"pin": MASK, "credentials": {"user": MASK, "phrase": MASK}}
    for harmless in ('{ "a":1.50 }', "[1] is a footnote"):
        assert result_of(harmless, SUBJECT).shown == harmless


ROW = {"id": 1, "password": "open sesame", "credentials": {"u": ["sesame"]}, "pin": 4821}


@pytest.mark.parametrize(
    "returned",
    [
        f"Found 1 row: {json.dumps(ROW, indent=2)}, and that's all",
        f"{json.dumps(ROW)}\n{json.dumps(ROW)}",
        json.dumps(ROW)[:37],
        {"body": json.dumps(ROW, indent=1)},
        json.dumps({"body": json.dumps(ROW)}),
        ValueError(ROW),
        str({"id": 1, "api_key": b"open sesame", "pin": Decimal(4821)}),
        [{"Name": "DB_PASSWORD", "Type": "String", "Value": "sesame"}, {"name": "id", "value": 1}],
        ROW.items(),
        Report(rows=[namedtuple("User", ["id", "password"])(1, "sesame")]),
        [pd.DataFrame([ROW])["password"], pl.Series("password", ["sesame"]), {"id": 1}],
        pd.DataFrame([ROW])[["id", "password"]].pipe(lambda frame: frame.merge(frame, on="id")),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_secret_is_masked_by_its_key_however_a_result_holds_it(returned):
    result = result_of(returned, SUBJECT)
    assert "sesame" in result.outcome.observation
    assert "sesame" not in result.shown and "4821" not in result.shown
    assert "id" in result.shown and "1" in result.shown


def test_masking_by_key_in_text_leaves_the_rest_as_it_is():
    text = """{"pwd": "/srv/app", "token": null, "password": ask(), "note": "it's \\"ok\\""} 7"""
    assert SUBJECT.scrub(text) == text
    assert SUBJECT.scrub("No: {'pin': 4821, 'n': 2}") == f"No: {{'pin': '{MASK}', 'n': 2}}"


JOIN = "SELECT 1 id, 'kim' name, 77 id"


def test_two_columns_of_one_name_both_keep_their_values():
    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        of_sqlite = db.execute(JOIN).fetchall()
    with sa.create_engine("sqlite://").connect() as db:
        of_sqlalchemy = db.execute(sa.text(JOIN)).all()
    of_arrow = pa.table([[1], ["kim"], [77]], names=["id", "name", "id"])
    for rows in (of_sqlite, of_sqlalchemy, of_arrow):
        assert told(rows) == [{"id": 1, "name": "kim", "id_3": 77}]


def test_an_object_of_an_orm_gives_its_columns():
    class Base(orm.DeclarativeBase): ...

    class User(Base):
        __tablename__ = "users"
        id = sa.Column(sa.Integer, primary_key=True)

    assert told(User(id=7)) == {"id": 7}


class Node(BaseModel):
    parent: "Node | None" = None
    other: Any = None
    children: list["Node"] = []


@pytest.mark.parametrize("field", ["parent", "other"])
def test_a_model_that_holds_itself_is_shown_up_to_there(field):
    root = Node()
    root.children = [Node(**{field: root}) for _ in range(3)]
    child = {"parent": None, "other": None, "children": []}
    notice = "[Node not shown: it holds itself.]"
    assert told(root) == child | {"children": [child | {field: notice}] * 3}
    assert getattr(root.children[0], field) is root


def test_large_results_are_read_one_at_a_time_and_small_ones_do_not_wait():
    def rows(is_large, goes_on):
        yield from range(60_000)
        is_large.set()
        goes_on.wait()

    first, second, goes_on = Event(), Event(), Event()
    with ThreadPoolExecutor() as pool:
        try:
            large = [pool.submit(result_of, rows(first, goes_on), SUBJECT)]
            first.wait()
            large.append(pool.submit(result_of, rows(second, goes_on), SUBJECT))
            assert told(iter([1])) == [1]
            assert not second.wait(0.3)
        finally:
            goes_on.set()
    assert [len(each.result().output) for each in large] == [60_000] * 2


def test_a_table_inside_a_model_a_display_or_a_preview_is_masked_too():
    frame = pd.DataFrame(ROWS)
    assert told(Report(rows=frame)) == {"rows": ROWS} == {"rows": told(ToolResult(0, frame))}
    shown = [
        result_of(Report(rows=frame), SUBJECT).shown,
        result_of(ToolResult(0, display=frame), SUBJECT).shown,
        previewed(SUBJECT, frame).shown.preview,
    ]
    assert [(text.count(MASK), "sesame" in text) for text in shown] == [(200, False)] * 3


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.False_, False),
        (np.int64(7), 7),
        (np.float32(0.1), 0.1),
        (np.float64("nan"), "NaN"),
        (np.str_("a"), "a"),
        (np.arange(2000).reshape(2, 1000), [list(range(1000)), list(range(1000, 2000))]),
        (np.ma.array([1, 2], mask=[False, True]), [1, None]),
        (np.datetime64("2027-01-31T09:30:00.000000001"), "2027-01-31T09:30:00.000000001"),
        ([pd.NaT, pd.NA, np.datetime64("NaT", "s")], [None, None, None]),
        (pd.Timestamp("2027-01-31 09:30:00.000000001"), "2027-01-31T09:30:00.000000001"),
        (pd.Period("2027-01"), "2027-01"),
        (pd.Series([3, 4]), [3, 4]),
        (pd.Series({2023: 1.5, 2024: None}), {"2023": 1.5, "2024": None}),
        (pd.Series([404, 404, 500]).value_counts(), {"count": {"404": 2, "500": 1}}),
        (pd.DataFrame({"a": ["x", None]}).iloc[1:], [{"index": 1, "a": None}]),
        (UserString("hello"), "hello"),
        (pd.Index(["a", "b"]), ["a", "b"]),
        (pl.Series([3, 4]), [3, 4]),
        (pd.DataFrame({"n": [1]}, index=pd.Index([7], name="id")), [{"id": 7, "n": 1}]),
        (pd.DataFrame([[1, 2]], columns=["n", "n"]), [{"n": 1, "n_2": 2}]),
        (pd.DataFrame({("n", "min"): [1], ("n", "max"): [2]}), [{"n": {"min": 1, "max": 2}}]),
        (Decimal("1.10"), "1.10"),
        (Fraction(1, 3), "1/3"),
        ({date(2027, 1, 31): {1}, 1: "a", "1": "b"}, {"2027-01-31": [1], "1": "a", "1_3": "b"}),
        (SecretStr("hunter22"), "**********"),
        (KeyError("gone"), "KeyError: 'gone'"),
        ("a\ud800", "a?"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_keeps_its_type_and_all_of_its_content(value, expected):
    assert write_json(told({"v": value})) == json.dumps({"v": expected})


class Session:
    def __repr__(self):
        return "Session(key=open-sesame)"


class Talkative(Session):
    def __str__(self):
        return "A session with open-sesame"


class Broken:
    def to_dict(self):
        raise RuntimeError("open-sesame")


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    "odd",
    [Session(), Talkative(), Broken(), object(), LOOP, 10**5000, Session, len],
    ids=lambda value: type(value).__name__,
)
def test_what_has_no_json_is_a_notice_and_hides_nothing_beside_it(odd):
    result = result_of({"paid": True, "odd": odd}, SUBJECT)
    for text in (
        result.outcome.observation,
        result.shown,
        json.dumps(report_of([True, odd]).result),
    ):
        assert "not shown" in text and "true" in text
        assert "sesame" not in text and " at 0x" not in text


def test_a_preview_changes_when_only_a_masked_value_does():
    before, after = (previewed(SUBJECT, {"password": word}) for word in ("open", "sesame"))
    assert before.shown.preview == after.shown.preview
    assert before.preview_digest != after.preview_digest


def test_a_display_may_be_an_object_that_prints_itself():
    assert result_of(ToolResult(0, display=Talkative()), SUBJECT).shown == str(Talkative())


def test_rows_that_were_read_before_a_failure_are_kept():
    def rows():
        yield 1
        raise OSError

    assert told(rows()) == [1, "[generator not shown: reading on failed with OSError.]"]


def test_a_models_own_serializers_still_leave_things_out():
    class User(BaseModel):
        hash: str = Field("sesame", exclude=True)
        card: str = "4242 sesame"
        table: Any = np.array([1])

        @field_serializer("card", when_used="json")
        def last_four(self, card):
            return card[:4]

    assert told(User()) == {"card": "4242", "table": [1]}


@dataclass
class Export:
    rows: list


HUGE = {
    "rows": lambda: ROWS * 5000,
    "text": lambda: "é" * 50_000_000,
    "bytes": lambda: b"a" * 100_000_000,
    "model": lambda: Report(rows=ROWS * 5000),
    "dataclass": lambda: Export(ROWS * 5000),
    "frame": lambda: pd.DataFrame(np.zeros((1_000_000, 12))),
    "array": lambda: np.zeros(12_000_000),
    "endless": itertools.count,
}


@pytest.mark.parametrize("make", HUGE.values(), ids=HUGE)
def test_a_huge_result_is_cut_before_it_is_copied(make, monkeypatch):
    monkeypatch.setattr(results, "MAX_RESULT_BYTES", 200_000)
    returned = make()
    tracemalloc.start()
    try:
        result = result_of(returned, SUBJECT)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10_000_000
    assert 150_000 < len(write_json(result.output, ensure_ascii=False).encode()) < 210_000
    assert CUT in write_json(result.output)
    assert result.outcome.observation.endswith("the limit, were stored.]")
    assert "sesame" not in result.shown


@pytest.mark.parametrize("room", range(40))
def test_a_cut_never_parts_a_secret_from_its_key(room):
    cut = Converter(room).convert({"a": 1, "password": "sesame"})
    assert "ses" not in result_of(cut, SUBJECT).shown


@pytest.mark.parametrize("result", [ROWS * 100, ["\0" * 1000] * 2000], ids=["rows", "escapes"])
def test_a_clients_report_is_cut_to_fit_and_keeps_its_keys_for_masking(result):
    value = report_of(result).result
    assert value[0] == result[0]
    assert MAX_BYTES / 3 < len(write_json(value)) < MAX_BYTES


def test_a_clients_report_does_not_use_an_iterator_up():
    rows = iter([1, 2])
    assert "not shown" in json.dumps(report_of([Report(rows=rows), rows]).result)
    assert list(rows) == [1, 2]
