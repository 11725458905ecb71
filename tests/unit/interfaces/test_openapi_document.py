"""The OpenAPI document by itself. tests/support/contract.py checks real traffic against it."""

import ast
import re
from itertools import combinations, product
from typing import get_args

import httpx2
import pytest
import schemathesis
from pydantic import ValidationError

from sayso.api import problems
from sayso.api.callbacks import webhook
from sayso.core.calls.external import NewRequest, Report
from sayso.core.errors import Invalid
from sayso.core.people.principals import NewAway
from sayso.core.requests.decisions import Approval, Reassignment, Refusal, Reply
from sayso.core.runs.run import NewRun
from sayso.core.runs.transcript import NewMessage
from tests.support.contract import check_reply, document, faults, operation_at
from tests.support.docs import ROOT

FORM = {"properties": {"size": {"type": "string"}}}
BLANKS = [" ", "\x1c\x85\u3000"]
BODIES = {
    "Report": (
        Report.model_validate,
        {},
        {"result": [None, 0], "error": [None, ""]}
        | {flag: [True, False] for flag in ("unknown", "skipped", "handed_over", "partial")},
    ),
    "Reply": (
        Reply.model_validate,
        {},
        {"answer": [None, "Red"], "value": [None, "Red", ["Red"], {}], "revision": [2.0, 2.5, 0]},
    ),
    "Callback": (
        webhook._decision,
        {},
        {"approved": [None, True, False], "reason": [None, "Why"]}
        | {"answer": [None, "Blue"], "value": [None, ["Blue"]]},
    ),
    "NewRun": (
        NewRun.model_validate,
        {"input": "Go."},
        {"agent": [None, "a"], "continues": [None, "run_1"]},
    ),
    "NewRequest": (
        NewRequest.model_validate,
        {"agent": "a"},
        {"tool": ["pay", None], "question": ["Which?", None, *BLANKS], "arguments": [{"a": 1}]}
        | {"choices": [["Red"], None], "multiple": [True], "form": [FORM, {"properties": {}}, {}]}
        | {"id": ["a1", f"req_{'0' * 20}"], "join": [True, False], "timeout": ["1h", "soon"]}
        | {"read_only": [True], "claim": [True], "parameters": [FORM], "facts": [{"a": 1}]}
        | {"secret": [["a"], []], "public": [["b"]], "omitted": [["a"]], "preview": ["Pays"]},
    ),
    "NewMessage": (NewMessage.model_validate, {}, {"text": ["Hi", "", *BLANKS]}),
    "Reassignment": (Reassignment.model_validate, {}, {"to": ["ben", *BLANKS]}),
    "Approval": (
        Approval.model_validate,
        {},
        {"grant": [{"for": d} for d in (90, "90", "1h30m", "1 day, 2 hours", 0, 4e7, "", "1y")]},
    ),
    "NewAway": (
        NewAway.model_validate,
        {"to": "ben"},
        {
            "until": [
                *("2030-01-31", "2030-01-31[Asia/Tokyo]", "2030-01-31T17:00[-08:00]"),
                *("2030-01-31T17:00:00.123Z", "2030-01-31T17:00+01:00"),
                *("2030-01-31T17:00", "2030-01-31T17:00:00z", "tomorrow"),
            ]
        },
    ),
}
"""For each body: what the API parses it with, the fields that it needs, and values to combine."""


def is_taken(parse, body):
    try:
        parse(body)
    except (ValidationError, Invalid):
        return False
    return True


@pytest.mark.parametrize("name", BODIES)
def test_the_document_allows_the_bodies_that_the_api_takes_and_no_others(name):
    parse, needed, values = BODIES[name]
    bodies = [
        needed | dict(zip(fields, chosen, strict=True))
        for count in range(5)
        for fields in combinations(values, count)
        for chosen in product(*(values[field] for field in fields))
    ]
    taken = [is_taken(parse, body) for body in bodies]
    assert any(taken) and not all(taken)
    assert [b for b, ok in zip(bodies, taken, strict=True) if ok == bool(faults(b, name))] == []


@pytest.mark.parametrize("name", ["Reply", "Callback"])
def test_the_document_allows_no_answer_that_fits_no_question(name):
    answers = [{"answer": " "}, *({"value": value} for value in (" ", [], [1], 1, True))]
    assert [body for body in answers if not faults(body, name)] == []


def test_a_body_is_optional_only_where_an_empty_one_will_do():
    bodies = [o.get("requestBody") for ms in document()["paths"].values() for o in ms.values()]
    for body in filter(None, bodies):
        (media,) = body["content"].values()
        assert body["required"] == bool(faults({}, media["schema"]))


def test_the_document_is_valid_openapi():
    schemathesis.openapi.from_dict(document()).validate()


def test_operations_have_plain_ids():
    routes = document()["paths"] | document()["webhooks"]
    ids = [each["operationId"] for methods in routes.values() for each in methods.values()]
    assert len(set(ids)) == len(ids)
    assert [id for id in ids if not re.fullmatch("[a-z]+(_[a-z]+)?", id)] == []
    assert operation_at("POST", "/v1/requests")["operationId"] == "open_request"


def test_every_field_has_a_description():
    schemas = document()["components"]["schemas"]
    fields = {(n, k): field for n, s in schemas.items() for k, field in s["properties"].items()}
    assert [name for name, field in fields.items() if not field["description"].strip()] == []
    assert "Send it with a decision" in fields["Request", "revision"]["description"]
    assert "The default is `true`." in fields["NewRequest", "may_ask"]["description"]


def test_a_request_always_has_every_field_and_none_of_the_ledgers_counters():
    request = document()["components"]["schemas"]["Request"]
    assert request["required"] == [*request["properties"]]
    assert request["properties"].keys().isdisjoint({"version", "announced", "recounts"})


def test_every_code_that_the_api_can_send_is_in_the_enum():
    def codes(path):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.keyword("code", ast.Constant(str(code))):
                    yield code

    packages = ("api", "services", "runtime", "ledger", "core")
    files = [path for package in packages for path in (ROOT / "sayso" / package).rglob("*.py")]
    raised = {code for path in files for code in codes(path)}
    raised |= set(get_args(Refusal.model_fields["code"].annotation))
    # Erasure, migration and the inbox's conversations have no route.
    assert raised - set(get_args(problems.Code)) == {"in_run", "tampered", "upgrading", "continued"}


@pytest.mark.parametrize(
    ("status", "extra", "headers"),
    [
        (418, {}, None),
        (409, {"code": "new"}, None),
        (409, {"surprise": 1}, None),
        (409, {}, {"Retry-After": "1"}),
        (401, {}, {"WWW-Authenticate": "Basic"}),
    ],
)
def test_a_reply_that_the_document_does_not_describe_would_be_noticed(status, extra, headers):
    def check(reply):
        sent = httpx2.Headers(reply.raw_headers)
        check_reply(operation_at("GET", "/v1/me"), reply.status_code, sent, reply.body)

    check(problems.problem(409, "No.", {"code": "stale"}))
    with pytest.raises(AssertionError, match="untrue"):
        check(problems.problem(status, "No.", extra, headers))
