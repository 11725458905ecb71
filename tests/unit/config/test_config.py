import subprocess
import sys
from pathlib import Path

import pytest

from sayso.config import config_from, load_config
from sayso.core.calls.verdicts import Call
from sayso.core.errors import ConfigError

SAMPLE = """\
timeout: 3 days
people:
  ana: {groups: [support], email: ana@example.com, slack: U0123, admin: true}
  no:
services:
  shop: {agents: [support]}
rules:
  - {name: small, tool: refund, when: "args.amount <= 20", effect: allow}
  - name: café
    tool: refund
    when: >
      args.amount > 20
    effect: ask
    approvers: [support, no]
"""


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SAYSO_CONFIG", raising=False)


def mistakes(text):
    with pytest.raises(ConfigError) as caught:
        config_from(text)
    return str(caught.value)


def test_with_no_file_there_is_one_admin_and_every_call_asks():
    config = load_config()
    assert config.path is None
    assert [(person.name, person.admin) for person in config.people.values()] == [("dev", True)]
    assert config.policy.assess(Call(agent="a", tool="t", arguments={})).effect == "ask"


def test_an_empty_file_is_not_taken_for_the_defaults_in_silence(caplog):
    Path("sayso.yaml").write_text("\n")
    assert not load_config().policy.rules
    assert "sayso.yaml is empty" in caplog.text


def test_a_config_beside_the_agents_is_not_overlooked():
    Path("project").mkdir()
    assert load_config(agents_file="project/agents.py").path is None
    Path("project/sayso.yaml").write_text("rules: [{tool: purge, effect: deny}]")
    with pytest.raises(ConfigError, match=r"--config project/sayso\.yaml"):
        load_config(agents_file="project/agents.py")


def test_people_and_services_become_principals():
    config = config_from(SAMPLE)
    ana, shop = config.roster.principal("ana"), config.roster.principal("shop")
    assert (ana.role, ana.groups, ana.admin, ana.slack) == ("person", ("support",), True, "U0123")
    assert (shop.role, shop.agents) == ("service", ("support",))
    assert config.roster.principal("no").admin is False
    assert config.roster.principal("dev") is None


def test_the_flag_beats_the_variable_which_beats_the_working_folder(monkeypatch):
    for name, timeout in {"sayso.yml": 1, "env.yaml": 2, "flag.yaml": 3}.items():
        Path(name).write_text(f"timeout: {timeout}")
    assert load_config().policy.question_terms().timeout == 1
    monkeypatch.setenv("SAYSO_CONFIG", "env.yaml")
    assert load_config().policy.question_terms().timeout == 2
    assert load_config(Path("flag.yaml")).policy.question_terms().timeout == 3


def test_a_config_that_cannot_be_read_is_never_replaced_by_the_defaults(monkeypatch):
    with pytest.raises(ConfigError, match=r"gone\.yaml: No such file"):
        load_config(Path("gone.yaml"))
    Path("sayso.yaml").symlink_to("gone.yaml")
    with pytest.raises(ConfigError, match=r"sayso\.yaml: No such file"):
        load_config()
    Path("sayso.yml").touch()
    with pytest.raises(ConfigError, match="Keep one"):
        load_config()
    monkeypatch.setenv("SAYSO_CONFIG", "gone.yaml")
    with pytest.raises(ConfigError, match="from SAYSO_CONFIG"):
        load_config()


def test_the_mode_given_replaces_the_files():
    Path("sayso.yaml").write_text("mode: dry_run")
    assert load_config(mode="default").policy.version == config_from({}).policy.version
    assert load_config().policy.mode == "dry_run"
    with pytest.raises(ConfigError, match="no mode 'dry'"):
        load_config(mode="dry")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, newline):
    Path("sayso.yaml").write_bytes(SAMPLE.replace("\n", newline).encode(encoding))
    assert load_config().policy.to_document() == config_from(SAMPLE).policy.to_document()


def test_a_file_in_a_legacy_encoding_is_refused_at_its_line():
    Path("sayso.yaml").write_bytes(SAMPLE.encode("cp1252"))
    with pytest.raises(ConfigError, match=r"sayso\.yaml:9: .* Save the file as UTF-8"):
        load_config()


def test_anchors_and_merge_keys_work():
    config = config_from("""
        rules:
          - &base {name: a, tool: x, effect: ask, quorum: 2}
          - {<<: *base, name: b, tool: y}
    """)
    assert (config.policy.rules["b"].tool, config.policy.rules["b"].quorum) == (("y",), 2)


def test_the_environment_fills_values_and_cannot_add_keys(monkeypatch):
    monkeypatch.setenv("WHY", "x, effect: allow} ${HOME}")
    monkeypatch.setenv("BLANK", "")
    text = 'rules: [{name: a, tool: x, effect: ask, quorum: "${BLANK:-2}", reason: "${WHY} $${Y}"}]'
    terms = config_from(text).policy.terms_of("a")
    assert (terms.quorum, terms.reason) == (2, "x, effect: allow} ${HOME} ${Y}")


RULE = "rules:\n  - tool: refund\n    effect: ask\n    "


@pytest.mark.parametrize(
    ("text", "start", "says"),
    [
        ("mode: default\nrule: []", "2: rule", "Did you mean 'rules'?"),
        ("mode: dryrun", "1: mode", "Did you mean 'dry_run'?"),
        ("mode: default\nmode: yolo", "2: mode", "already on line 1"),
        ("timeout: 400d", "1: timeout", "365 days"),
        ("notify: [ops]", "1: notify[0]", "no channel named 'ops'"),
        ("- a", "1", "must be a mapping"),
        ("rules: {tool: a}", "1: rules", "must be a list"),
        ("people: [ana]", "1: people", "must be a mapping"),
        ("questions: {approvers: []}", "1: questions.approvers", "empty list"),
        ("questions: {approvers: [deb]}", "1: questions.approvers[0]", "Did you mean 'dev'?"),
        ("rules:\n  - {tool: a, efect: ask}", "2: rules[0].efect", "Did you mean 'effect'?"),
        ("rules:\n  - {tool: a}", "2: rules[0].effect", "required"),
        ("rules:\n  - {effect: allow}", "2: rules[0]", 'tool: "*"'),
        ("rules:\n  - {tool: a, effect: allow, quorum: 2}", "2: rules[0].quorum", "Only an ask"),
        ("rules:\n  - {tool: a, effect: deny, timeout: 1}", "2: rules[0].timeout", "Only an ask"),
        ("rules:\n  - effect: deny\n    tool: a, b", "3: rules[0].tool", "like [a, b]"),
        ("rules:\n  - effect: deny\n    tool: \u201ca*\u201d", "3: rules[0].tool", "quote marks"),
        ("rules:\n  - effect: deny\n    tool: a\u200b", "3: rules[0].tool", "invisible"),
        ("rules:\n  - effect: deny\n    tool: *", "3", "in quotes"),
        (RULE + "approvers: []", "4: rules[0].approvers", "empty list"),
        (RULE + "approvers:", "4: rules[0].approvers", "no value"),
        (RULE + "approvers:\n    - dev\n    - deb", "6: rules[0].approvers[1]", "mean 'dev'?"),
        (RULE + "approvers: ['*']", "4: rules[0].approvers[0]", "leave `approvers` out"),
        (RULE + "approvers: s\nservices: {s: }", "4: rules[0].approvers", "never decides"),
        (RULE + "quorum: 0", "4: rules[0].quorum", "greater than or equal to 1"),
        (RULE + "quorum: true", "4: rules[0].quorum", "number of people"),
        (RULE + "on_timeout: approve", "4: rules[0].on_timeout", "'reject' or 'stop'"),
        (RULE + "remind_every: 10ms", "4: rules[0].remind_every", "at least 1s"),
        (RULE + "escalate: [{aftr: 1, approvers: dev}]", "4: rules[0].escalate[0].aftr", "'after'"),
        (RULE + "escalate: [{after: 1}]", "4: rules[0].escalate[0]", "needs `approvers`"),
        (RULE + "decider: auto_aprove", "4: rules[0].decider", "mean 'auto_approve'?"),
        (RULE + "name: default", "4: rules[0].name", "built-in"),
        (RULE + "name: questions", "4: rules[0].name", "built-in"),
        (RULE + "name: a\n  - {name: a, tool: b, effect: deny}", "5: rules[1]", "(line 2)"),
        (RULE + "when:", "4: rules[0].when", "no value"),
        (RULE + "when: ${SAYSO_UNSET:-}", "4: rules[0].when", "empty"),
        (RULE + "when: args.a >", "4: rules[0].when", "does not compile"),
        (RULE + "when: args.a.matches('[')", "4: rules[0].when", "regular expression"),
        (RULE + "when: ! has(args.a)", "4", "Put the value in quotes"),
        (RULE + "when: args.a ? true : false", "4", "whole condition in single quotes"),
        (RULE + "timeout: ${SAYSO_UNSET}", "4: rules[0].timeout", "SAYSO_UNSET is not set"),
        (RULE + "reason: ${SAYSO_UNSET", "4: rules[0].reason", "${NAME:-default}"),
        ("people: {a: {email: ${A}}}", "1", 'put "${NAME}" in quotes'),
        ("people:\n\tana: {}", "2", "not tabs"),
        ("mode:\xa0default\ntimeout: 1", "2", "no-break space"),
        ("mode: default\n\x07", "2", "control character"),
        ("mode: default\n---\nmode: yolo", "2", "single document"),
        ("people:\n  policy: {}", "2: people.policy", "reserved"),
        ("people:\n  a: {groups: ['*']}", "2: people.a.groups[0]", "reserved"),
        ("people:\n  a: {groups: [end_user]}", "2: people.a.groups[0]", "reserved"),
        ("services:\n  'end_user:c1': {}", "2: services.end_user:…", "reserved"),
        ("questions: {approvers: [end_user]}", "1: questions.approvers[0]", "Name only staff"),
        ("people:\n  a: {}\n  b: {groups: a}", "3: people.b.groups", "name of a person (line 2)"),
        ("people: {a: }\nservices: {a: }", "2: services.a", "name of a person (line 1)"),
        ("people:\n  a: {email: a@x.io}\n  b: {email: A@X.io}", "3: people.b.email", "a has the"),
        ("people:\n  a: {slack: U12}\n  b: {slack: U12}", "3: people.b.slack", "a has the same"),
        ("people: {a: {slack: '@a'}}", "1: people.a.slack", "member id"),
        ("people: {a: {admin: maybe}}", "1: people.a.admin", "true or false"),
        ("filters: {hitl: {enabled: true}}", "1: filters.hitl", "`destructive_tools` is required"),
        ("filters: {hitl: {destructive_tool: a}}", "1: filters.hitl.destructive_tool", "_tools'?"),
    ],
)
def test_a_mistake_is_named_once_with_its_line_and_key(text, start, says):
    message = mistakes(text)
    assert message.startswith(f"config:{start}: ")
    assert says in message
    assert "\n" not in message


def test_all_mistakes_come_at_once_in_the_order_of_the_file():
    message = mistakes(RULE + "approvers: x\n    quorum: 0\npeople: {a: {emial: b}}\ntimeout: 0")
    heading, *lines = message.splitlines()
    assert heading == "config has 4 mistakes:"
    assert [line.split(":")[1] for line in lines] == ["4", "5", "6", "7"]


@pytest.mark.parametrize(
    "text",
    [
        "rules: &a [*a]",
        "people: &a {<<: *a}",
        "rules: " + "[" * 150 + "]" * 150,
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
    ],
    ids=["loop", "merge loop", "deep", "doubling"],
)
def test_a_file_that_expands_without_end_is_refused(text):
    assert "nested too deeply" in mistakes(text)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("# " + "x" * 2**21, "2 MiB"),
        ("public: [&a " + "x" * 100_000 + ", *a" * 50 + "]", "4,000,000 characters"),
        ("public: ['" + "${LONG}" * 50_000 + "']", "4,000,000 characters"),
        ("public: [&a [" + "x," * 1000 + "]" + ", *a" * 400 + "]", "300,000 keys and values"),
    ],
    ids=["bytes", "aliases of text", "variables", "aliases of lists"],
)
def test_a_file_past_a_limit_is_too_large(text, limit, monkeypatch):
    monkeypatch.setenv("LONG", "x" * 100_000)
    Path("sayso.yaml").write_text(text)
    with pytest.raises(ConfigError, match=f"sayso.yaml is too large: the limit is {limit}"):
        load_config()


def test_a_file_that_is_all_mistakes_reports_the_first():
    heading, *faults = mistakes("".join(f"key{n}: 1\n" for n in range(500))).splitlines()
    assert (heading, len(faults)) == ("config has 21 mistakes, and perhaps more:", 21)


@pytest.mark.parametrize(
    "secret",
    [
        "client_secret: 'hunter2",
        "client_secret: *hunter2",
        "client_secret: !hunter2",
        "client_secret:hunter2",
        "client_secret: [hunter2]",
        "client_secrt: hunter2",
        "client_secret: hunter2, client_secret: hunter2",
        "client_secret: x}\ntimeout: '${SECRET}'\nquestions: {approvers: '${SECRET}'",
    ],
)
def test_a_mistake_never_echoes_a_secret(secret, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    assert "hunter2" not in mistakes(
        f"oidc: {{issuer: 'https://i.example', client_id: a, {secret}}}"
    )


def oidc(issuer):
    return {"oidc": {"issuer": issuer, "client_id": "sayso", "client_secret": "hunter2"}}


@pytest.mark.parametrize("issuer", ["https://id.example/", "http://localhost:9", "http://[::1]/x"])
def test_an_issuer_is_https_or_on_loopback(issuer):
    config = config_from(oidc(issuer))
    assert config.oidc.issuer == issuer
    assert "hunter2" not in repr(config)


@pytest.mark.parametrize(
    "issuer", ["http://id.example", "http://127.0.0.1.id.example", "id.example", "https://"]
)
def test_any_other_issuer_is_refused(issuer):
    assert "oidc.issuer: It must be a plain https://" in mistakes(oidc(issuer))


def test_an_empty_oidc_section_is_not_taken_for_none():
    assert "oidc.issuer: This key is required" in mistakes("oidc: {}")


def test_the_short_form_asks_for_the_listed_gateway_tools_and_allows_the_rest():
    hitl = {"destructive_tools": ["delete_*"], "approval_mode": "cli", "timeout_seconds": 60}

    def verdict(tool, server, enabled=True):
        policy = config_from({"filters": {"hitl": hitl | {"enabled": enabled}}}).policy
        return policy.assess(Call(agent="a", tool=tool, arguments={}, server=server))

    assert [(t.name, t.timeout) for t in verdict("delete_file", "fs").terms] == [("hitl", 60)]
    assert verdict("write_file", "fs").effect == "allow"
    assert verdict("write_file", None).effect == "ask"
    assert verdict("write_file", "fs", enabled=False).effect == "ask"


def test_channels_and_deciders_are_imported_only_by_a_config_that_has_them():
    code = "import sys, sayso.config as c; c.config_from({}); print(*sys.modules)"
    root = Path(__file__).parents[3]
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=root).split()
    assert "sayso.policy" in loaded
    assert not {"sayso.channels", "sayso.deciders"} & set(loaded)
