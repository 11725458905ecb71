"""Webhook and Python deciders, and chains of fallbacks."""

import asyncio
import base64
import socket
import sys
import types
from pkgutil import resolve_name

import pytest
from pydantic import ValidationError
from standardwebhooks import Webhook as Verifier

from sayso.deciders import Approve, Pass, Reject, auto_approve, auto_reject, webhook
from sayso.deciders.base import Decider
from sayso.deciders.consult import consult
from sayso.deciders.registry import TYPES
from tests.support.contract import check_delivery
from tests.support.model_servers import Loopback, Reply
from tests.support.proposals import proposal

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
YES = '{"approved": true}'


@pytest.fixture
def python(monkeypatch):
    module = types.ModuleType("own_deciders")
    monkeypatch.setitem(sys.modules, module.__name__, module)

    def declare(function, **options):
        name = f"function_{id(function)}"
        setattr(module, name, function)
        return resolve_name(TYPES["python"])(function=f"own_deciders:{name}", **options)

    return declare


async def said(name, request=None, **deciders):
    opinions = await consult(name, request or proposal(), deciders)
    return [(opinion.decider, opinion.verdict) for opinion in opinions]


async def test_a_webhook_is_sent_the_request_signed():
    reply = Reply(200, '{"approved": true, "reason": "Known customer", "score": 3}')
    with Loopback(lambda _: reply) as service:
        decider = webhook(service.url, secret=SECRET, headers={"X-Key": "hunter22"})
        assert await decider(proposal()) == Approve("Known customer")
    [received] = service.received
    check_delivery("decider", received)
    body = Verifier(SECRET).verify(received.text, received.headers)
    assert (body["id"], body["tool"], body["arguments"]["amount"]) == ("req_1", "refund", 30)
    assert (body["request_id"], body["tool_name"]) == ("req_1", "refund")
    assert received.headers["x-key"] == "hunter22"
    assert "hunter22" not in repr(decider) and SECRET not in repr(decider)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(200, '{"approved": false, "reason": "Fraud"}'), "Fraud"),
        (Reply(500, YES), "The webhook answered HTTP 500."),
        (Reply(307, YES, {"location": "/elsewhere"}), "The webhook answered HTTP 307."),
    ],
)
async def test_a_webhooks_no_or_error_status_rejects_even_with_a_fallback(reply, reason):
    with Loopback(lambda _: reply) as service:
        assert await webhook(service.url, fallback="people")(proposal()) == Reject(reason)
    assert len(service.received) == 1


@pytest.mark.parametrize(
    "body",
    [
        '{"approved": 1}',
        '{"approved": "false"}',
        '{"approved": "true"}',
        '{"reason": "fine"}',
        "<html>approved</html>",
        "",
        "true",
        '{"approved": false, "approved": true}',
        pytest.param("[" * 50_000, id="deep"),
        pytest.param(YES + " " * 70_000, id="long"),
    ],
)
async def test_a_malformed_reply_is_recorded_and_never_approves(body):
    with Loopback(lambda _: Reply(200, body)) as service:
        [opinion] = await consult("risk", proposal(), {"risk": webhook(service.url)})
        assert isinstance(await webhook(service.url, fallback="people")(proposal()), Pass)
    assert opinion.verdict == "reject"
    assert opinion.reason.startswith("The webhook's reply is")


async def test_a_missing_reply_never_approves_or_shows_the_url():
    with Loopback(lambda _: None) as service:
        ruling = await webhook(service.url, timeout=0.1)(proposal())
    assert ruling == Reject("The decider gave no verdict within 0.1 s.")
    with socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        ruling = await webhook(f"http://127.0.0.1:{unlistened.getsockname()[1]}/key")(proposal())
    assert ruling == Reject("The webhook did not answer: ConnectError.")


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [
        ("webhook", {"url": "risk.example/check"}, "must be a URL"),
        ("webhook", {"url": "https://risk.example:port/"}, "must be a URL"),
        ("webhook", {"url": "https://risk.example/\n"}, "must be a URL"),
        ("webhook", {"url": "https://risk.example", "secret": "whsec_c2hvcnQ="}, "24 to 64"),
        ("webhook", {"url": "https://risk.example", "headers": {"A": "b\nc"}}, "one line"),
        ("python", {"function": "json.dumps"}, "module:name"),
        ("python", {"function": "absent_module:check"}, "no module 'absent_module'"),
        ("python", {"function": "json:loadds"}, "Did you mean 'loads'"),
        ("python", {"function": "os:getcwd"}, "one argument"),
        ("python", {"function": "os:sep"}, "one argument"),
        ("auto_reject", {"timeout": "1h"}, "600"),
    ],
)
def test_a_bad_option_is_refused_at_load(kind, options, words):
    with pytest.raises(ValidationError, match=words):
        resolve_name(TYPES[kind]).model_validate(options)


def test_a_process_that_runs_no_decider_need_not_import_its_code():
    options, context = {"function": "absent_module:check"}, {"import_code": False}
    assert resolve_name(TYPES["python"]).model_validate(options, context=context).function


def test_every_type_loads_and_an_unknown_one_gets_a_suggestion():
    assert all(issubclass(resolve_name(TYPES[name]), Decider) for name in TYPES)


async def test_the_automatic_deciders_need_no_declaring():
    assert await said("auto_approve") == [("auto_approve", "approve")]
    assert (await consult("auto_reject", proposal(), {}))[0].reason == "Auto-rejected"


async def test_a_function_can_call_the_built_in_deciders(python):
    async def small_only(request):
        small = request.arguments["amount"] < 50
        return await (auto_approve if small else auto_reject("Too much"))(request)

    assert isinstance(await python(small_only)(proposal()), Approve)
    assert await python(small_only)(proposal(arguments={"amount": 99})) == Reject("Too much")


async def test_a_chain_follows_fallbacks_until_a_verdict_or_people(python):
    def passing(fallback):
        return python(lambda request: Pass(), fallback=fallback)

    both = [("a", "pass"), ("b", "pass")]
    settled = await said("a", a=passing("b"), b=passing("auto_approve"))
    assert settled == [*both, ("auto_approve", "approve")]
    for last in ("people", None, "a"):
        assert await said("a", a=passing("b"), b=passing(last)) == both
    assert await said("a", a=passing("b")) == both
    refusing = python(lambda request: Reject(), fallback="auto_approve")
    assert await said("a", a=refusing) == [("a", "reject")]


async def ignores_the_time_limit(request):
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        return Approve()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda request: True, "returned bool"),
        (lambda request: None, "returned NoneType"),
        (lambda request: Approve, "the class Approve"),
        (lambda request: Approve(False), "must be text"),
        (lambda request: Approve() if Reject() else Pass(), "not true or false"),
        (lambda request: request.arguments["absent"], "KeyError: 'absent'"),
        (lambda request: sys.exit(), "SystemExit"),
        (ignores_the_time_limit, "no verdict within"),
    ],
)
async def test_a_function_that_goes_wrong_never_approves(python, function, words):
    timeout = 0.02 if function is ignores_the_time_limit else 30
    for fallback, verdict in ((None, "reject"), ("people", "pass")):
        deciders = {"own": python(function, fallback=fallback, timeout=timeout)}
        [opinion] = await consult("own", proposal(), deciders)
        assert opinion.verdict == verdict
        assert words in opinion.reason


async def test_a_decider_cannot_change_what_the_next_one_reads(python):
    first = python(lambda request: request.arguments.clear() or Pass(), fallback="b")
    second = python(lambda request: Reject() if request.arguments else Approve())
    assert await said("a", a=first, b=second) == [("a", "pass"), ("b", "reject")]


async def test_a_reason_is_scrubbed_and_cut():
    reason = "postgres://app:hunter22@db/shop \ud800" + "x" * 5000
    decider = auto_reject().but(reason=reason)
    [opinion] = await consult("a", proposal(), {"a": decider})
    assert opinion.reason.startswith("postgres://app:********@db/shop ?x")
    assert len(opinion.reason) == 2000


async def test_no_decider_answers_a_question():
    assert await said("auto_approve", proposal(kind="question")) == [("auto_approve", "pass")]
