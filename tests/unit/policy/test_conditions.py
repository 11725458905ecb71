from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.core.calls.verdicts import Call
from sayso.core.errors import Invalid
from sayso.policy.conditions import Condition, ConditionError


def holds(source, **arguments):
    return Condition(source).holds(Call(agent="support", tool="refund", arguments=arguments))


@pytest.mark.parametrize(
    ("source", "value", "expected"),
    [
        ("args.x > 100", 100.5, True),
        ("args.x > 100", 100, False),
        ("args.x > 99.5", 100, True),
        ("args.x > 100", 2**63, True),
        ("args.x == 500", 500.0, True),
        ("500 != args.x", 501, True),
        ("args.x == 'a'", None, False),
        ("args.x != 'a'", None, True),
        ("args.x == null", "a", False),
        ("args.x in ['all', 0]", 5, False),
        ("args.x in ['a', null]", None, True),
        ("500 in args.x", ["a", 500.0], True),
        ("500 in args.x", [1, None], False),
        ("args.x in [1, false]", True, False),
        ("args.x in ['all', 0]", "some", False),
        ("args.x[0] == args.x[1]", [500, 500.0], True),
        ("args.x[0] != args.x[1]", ["a", None], True),
        ("args.x[0] in args.x[1]", ["a", [1, "a"]], True),
        ("args.x[0] in args.x[1]", ["a", {"b": 1}], False),
        ("args.x == {'a': [1, null]}", {"a": [1.0, None]}, True),
        ("args.x == [1]", ["a", "b"], False),
        ("'x' in args && !('y' in args)", 0, True),
        ("type(args.x) in [int, double] && type([1]) == list", 5, True),
        ("timestamp(args.x) == timestamp(0)", "1970-01-01T01:00:00+01:00", True),
        ("args.?x == args.?y", None, False),
        ("args.?x[0].a.orValue(0) == 1 && has(args.?x[0].a)", [{"a": 1}], True),
        ("args.?x.a.or(args.?y) == optional.of(1)", {"a": 1}, True),
        ("args.?x.optMap(n, n + 1).orValue(0) == 2 && [?args.?y] == []", 1, True),
        ("args.x[?args.x.k].orValue(0) == 1 && !args.x[?'z'].hasValue()", {"k": "a", "a": 1}, True),
        ("args.x[?1].orValue('') == 'b'", ["a", "b"], True),
        ("args.x", False, False),
        ("has(args.y) && args.y > 1", 0, False),
        ("args.?y.orValue(7) == 7", 0, True),
        ("double(args.x) * 2.0 > 100.0", "60", True),
        ("args.x.lowerAscii().endsWith('@corp.example')", "A@CORP.example", True),
        ("args.x.all(item, item.price < 10)", [{"price": 3}, {"price": 30}], False),
        ("type(args.x) == int && args.x == 5", "5", False),
        ("tool == 'refund' && agent == 'support' && server == '' && started_by == ''", 0, True),
    ],
)
def test_a_condition_answers(source, value, expected):
    assert holds(source, x=value) is expected


def test_a_condition_sees_the_server_and_the_starter():
    call = Call(agent="a", tool="t", arguments={}, server="git", started_by="ana")
    assert Condition("server == 'git' && started_by == 'ana'").holds(call)


@pytest.mark.parametrize(
    ("source", "value", "cause"),
    [
        ("args.x > 100", float("nan"), "NaN or infinite"),
        ("args.x.y[0] < 100", {"y": [float("-inf")]}, "NaN or infinite"),
        ("double(args.x) > 100.0", "nan", "not finite"),
        ("args.x > 100", 10**30, "too large"),
        ("args.x > 100", "500", "wrong type"),
        ("args.x > 100", None, "wrong type"),
        ("args.x == 500", "500", "compares text with a number"),
        ("args.x != 500", "500", "compares text with a number"),
        ("500 in args.x", ["500"], "compares text with a number"),
        ("args.x in [500, 600]", "500", "compares text with a number"),
        ("args.x.exists(n, n == 500)", ["500"], "compares text with a number"),
        ("args.x[0] == args.x[1]", ["500", 500], "compares text with a number"),
        ("args.x[0] != args.x[1]", ["true", True], "compares text with a boolean"),
        ("args.x[0] in args.x[1]", ["500", ["a", 500]], "compares a number with text"),
        ("args.x[0] in args.x[1]", [500, {"500": 1}], "compares text with a number"),
        ("args.x[0] in [args.x[1]]", [["a"], "a"], "compares text with a list"),
        ("'500' in args.x", [500], "compares a number with text"),
        ("args.x == [500]", ["500"], "compares text with a number"),
        ("args.x == {'id': 500}", {"id": "500"}, "compares text with a number"),
        ("args.x in ['none', 500]", "500", "compares text with a number"),
        ("args.?x == optional.of(500)", "500", "compares text with a number"),
        ("args.x[?args.x.k].hasValue()", {"k": 500, "500": 1}, "compares a number with text"),
        ("args.x == true", 1, "compares a number with a boolean"),
        ("args.x == 'prod'", ["prod"], "compares a list with text"),
        ("args.x.endsWith('@corp.example')", "a@corp.example\0@else.example", "NUL"),
        ("args.x.role == 'user'", {"role\0": "user"}, "NUL"),
        ("args.x == 'a'", "\ud800", "surrogate"),
        ("args.x == 'a'", b"a", "not a JSON value"),
        ("args.x.all(n, n >= 0)", range(20_000), "not a JSON value"),
        ("args.x.all(n, n >= 0)", [0] * 20_000, "too long"),
        ("args.y > 1", 0, "the call has no args.y"),
        ("args.x", "yes", "neither true nor false"),
        ("1 / args.x > 0", 0, "divides by zero"),
        ("'a'.matches(args.x)", "(", "regular expression"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_what_cel_would_misread_is_an_error(source, value, cause):
    with pytest.raises(ConditionError, match=cause):
        holds(source, x=value)


def test_a_nul_in_a_name_is_an_error():
    with pytest.raises(ConditionError, match="NUL"):
        Condition("tool == 'read'").holds(Call(agent="a", tool="read\0wipe", arguments={}))


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("{'a': true}[args.x]", "31337-secret"),
        ("{'a': true}[args.x]", "sayso: 31337"),
        ("args.x > 1", 31337 * 10**30),
        ("'a'.matches(args.x)", "(31337"),
        ("[true][args.x]", 31337),
        ("timestamp(args.x) > timestamp(0)", "31337"),
        ("args.x.under('vault')", "/31337"),
    ],
)
def test_an_error_never_quotes_an_argument(source, value):
    with pytest.raises(ConditionError) as caught:
        holds(source, x=value)
    assert "31337" not in str(caught.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (" ", "empty"),
        ("args.x >", "Syntax error"),
        ("arg.x > 1", "Did you mean 'args'"),
        ("amount > 1", "args.amount"),
        ("args.x.startswith('a')", "Did you mean 'startsWith'"),
        ("args.x > 1 and args.y > 1", "&& for and"),
        ("args.x = 1", "== for equality"),
        ("tool", "must be true or false"),
        ("args.x == args.?y", "orValue"),
        ("dyn(args.?x) == 1", "orValue"),
        ("args.x[?0][0] == 1", "orValue"),
        ("[args.?x, 1].exists(n, n == 1)", "orValue"),
        ("args.?x.orValue(args.?y) == 1", "orValue"),
        ("(args.z ? args.?x : args.y) == args.y", "orValue"),
        ("args.x.matches('(')", "invalid regular expression"),
        ("args.x.exists(p, matches(p, '(?=a)'))", "invalid regular expression"),
        ("tool == 'a\0'", "NUL"),
        ("(" * 5000 + "true" + ")" * 5000, "does not compile"),
        ("args" + ".a" * 500, "does not compile"),
        ("[1].all(x, " * 28 + "true" + ")" * 28, "nested too deeply"),
        ("double(" * 25 + "1" + ")" * 25 + " > 0.0", "nested too deeply"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_condition_is_refused_when_compiled(source, message):
    with pytest.raises(Invalid, match=message):
        Condition(source)


@pytest.mark.parametrize(
    ("path", "folder", "expected"),
    [
        ("vault/k", "vault", True),
        ("vault", "vault/", True),
        ("docs/../vault/k", "vault", True),
        (".//vault/./k", "./vault", True),
        ("vault/../docs/a", "vault", False),
        ("vault-old/k", "vault", False),
        ("docs/vault/k", "vault", False),
        ("docs/a", ".", True),
        ("//srv/../../srv/vault/k", "/srv/vault", True),
        ("/srv/vault/../../etc/passwd", "/srv/vault", False),
        ("~/.ssh/id", "~/.ssh", True),
        ("$HOME/.ssh/id", "$HOME/.ssh", True),
        ("docs/**/*.md", "docs", True),
        ("docs/*", "vault", False),
        ("*.md", "vault", False),
        ("app/[...slug]/{id}/100%/a%20b%C3%A9t%C3%A9", "app", True),
        ("C:\\data\\x\\..\\vault\\k", "C:\\data\\vault", True),
    ],
)
def test_under_normalises_the_path(path, folder, expected):
    assert holds("args.p.under(args.f)", p=path, f=folder) is expected
    assert holds("under(args.p, args.f)", p=path, f=folder) is expected


@pytest.mark.parametrize(
    ("path", "folder"),
    [
        ("/srv/app/vault/k", "vault"),
        ("vault/k", "/srv/app/vault"),
        ("../app/vault/k", "vault"),
        ("docs/../..", "."),
        ("~/app/vault/k", "vault"),
        ("file:///srv/vault/k", "/srv/vault"),
        ("VAULT/k", "vault"),
        ("docs\\..\\vault\\k", "vault"),
        ("docs/..\\vault/k", "docs"),
        ("cafe\u0301/k", "caf\xe9"),
        ("docs/\uff0e\uff0e/vault", "docs"),
        ("vault./k", "vault"),
        (" /etc/passwd", "."),
        ("$HOME/app/vault/k", "vault"),
        ("${HOME}/.ssh/id", "."),
        ("%USERPROFILE%/k", "."),
        ("docs/$(echo ..)/vault", "docs"),
        ("docs/$UP/../a", "docs"),
        ("vault/k", "$PWD/vault"),
        ("docs/%2e%2e/vault/k", "docs"),
        ("docs/..%252fvault/k", "docs"),
        ("%76ault/k", "vault"),
        ("*/k", "vault"),
        ("v[a]ul?/k", "vault"),
        ("**/k", "srv/vault"),
        ("docs/**/../k", "docs"),
        ("docs/.*/vault", "docs"),
        ("{docs,vault}/k", "vault"),
    ],
)
def test_under_fails_when_the_text_does_not_settle_it(path, folder):
    with pytest.raises(ConditionError, match="cannot tell"):
        holds("args.p.under(args.f)", p=path, f=folder)


def test_one_condition_serves_many_threads():
    condition = Condition("args.n % 2 == 0 && args.p.under('a')")
    calls = [Call(agent="a", tool="t", arguments={"n": n, "p": "a/b"}) for n in range(400)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(condition.holds, calls)) == [True, False] * 200


def test_commands_and_queries_are_parsed():
    def holds(source, **arguments):
        return Condition(source).holds(Call(agent="a", tool="t", arguments=arguments))

    assert not holds("args.command.onlyReads()", command="git log && touch x")
    assert holds("args.command.onlyRuns(['npm test'])", command="npm test -w a")
    assert holds("args.command.onlyReadsOrRuns(args.list)", command="make | wc", list=["make"])
    assert holds("args.command.mayRun(['rm'])", command="sudo /bin/rm x")
    assert not holds("args.sql.onlySelects('postgres')", sql="select 1 into t")
    for arguments in ({"command": ["ls"], "list": []}, {"command": "ls", "list": [1]}):
        with pytest.raises(ConditionError):
            holds("args.command.onlyReadsOrRuns(args.list)", **arguments)


@pytest.mark.parametrize(
    "source",
    [
        "args.c.onlyReads()",
        "onlyRuns(args.c, ['git log', 'ls'])",
        "args.c.onlyReadsOrRuns(['make'])",
    ],
)
def test_git_does_not_pass_once_an_earlier_call_has_moved_the_shell(source):
    def passes(command, **context):
        call = Call(agent="a", tool="t", arguments={"c": command}, context=context)
        return Condition(source).holds(call)

    assert passes("git log") and passes("ls", folder="vendor/pkg")
    assert not passes("git log", folder="vendor/pkg")
    assert not passes("ls", folder="../../proc/1")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("args.sql.onlySelects('postgresql')", "one of postgres, mysql"),
        ("args.command.onlyRuns([''])", "first words of one command"),
        ("args.command.onlyRuns(['npm run *'])", "'npm run \\*'"),
        ("args.command.mayRun(['a && b'])", "first words of one command"),
        ("args.command.mayRun([])", "empty list"),
        ("args.command.onlyRead()", "onlyReads"),
    ],
)
def test_a_mistake_in_a_list_or_a_dialect_is_found_as_it_compiles(source, complaint):
    with pytest.raises(Invalid, match=complaint):
        Condition(source)
