import pytest
from pydantic import BaseModel

from sayso.config import config_from
from sayso.core.runs.run import AgentInfo, ToolInfo


class Address(BaseModel):
    country: str


class Refund(BaseModel):
    amount: float
    address: Address | None = None
    labels: dict[str, str]


def tool(name, schema=None):
    return ToolInfo(name=name, parameters=schema or {"type": "object", "properties": {"id": {}}})


AGENTS = [
    AgentInfo(
        name="support",
        model="m",
        tools=(tool("refund", Refund.model_json_schema()), tool("Close_Ticket"), tool("ask_human")),
    ),
    AgentInfo(name="ops", model="m", tools=(tool("desk__purge"),)),
]
PEOPLE = "people: {ana: , ben: {groups: finance}, cy: {groups: finance}}"


def problems(rule, services="{}", agents=AGENTS):
    text = f"{PEOPLE}\nservices: {services}\nrules:\n  - {{name: r, effect: ask, {rule}}}"
    return config_from(text).problems(agents)


@pytest.mark.parametrize(
    ("rule", "key", "says"),
    [
        ("tool: close_ticket", "tool", "Did you mean 'Close_Ticket'?"),
        ("tool: [refund, purge]", "tool[1]", "Did you mean 'desk__purge'?"),
        ("tool: 'close_*'", "tool", "match 'Close_Ticket'?"),
        ("tool: 'purge*'", "tool", "match 'desk__purge'?"),
        ("when: \"tool == 'refnd'\"", "when", "Did you mean 'refund'?"),
        ("when: \"agent in ['ops', 'suport']\"", "when", "Did you mean 'support'?"),
        ("tool: wire", "tool", "The tools are: Close_Ticket"),
        ("tool: refund, agent: ops", "tool", "no agent that it covers"),
        ("tool: ask_human", "tool", "`questions`"),
        ("tool: refund, agent: suport", "agent", "Did you mean 'support'?"),
        ("tool: refund, when: args.ammount > 1", "when", "Did you mean args.amount?"),
        ("tool: refund, when: has(args.ammount)", "when", "Did you mean args.amount?"),
        ("tool: refund, when: \"args['ammount'].x > 1\"", "when", "Did you mean args.amount?"),
        ("tool: refund, when: args.address.contry == 'x'", "when", "mean args.address.country?"),
        ("agent: support, when: args.amount > 1", "when", "of Close_Ticket. Narrow `tool`"),
        ("tool: refund, quorum: 4", "quorum", "only 3 can vote (ana, ben, cy)"),
        ("tool: refund, approvers: [finance, ben], quorum: 3", "quorum", "only 2 can vote"),
        (
            "tool: refund, approvers: ben, quorum: 3, escalate: {after: 1, approvers: finance}",
            "quorum",
            "only 2 can vote, escalation included",
        ),
        (
            "tool: refund, approvers: finance, quorum: 2, self_approval: false",
            "self_approval",
            "in a run that ben or cy starts",
        ),
        (
            "tool: refund, approvers: ben, escalate: [{after: 1d, approvers: cy}]",
            "escalate[0].after",
            "expires after 1d",
        ),
        ("tool: refund, escalate: [{after: 1, approvers: cy}]", "escalate[0].approvers", "nobody"),
        ("tool: refund, approvers: end_user, self_approval: false", "self_approval", "bars the"),
        ("tool: refund, timeout: 1h, remind_every: 2h", "remind_every", "first reminder"),
    ],
)
def test_a_rule_that_cannot_do_what_it_says_is_reported_on_its_line(rule, key, says):
    (problem,) = problems(rule)
    assert problem.startswith(f"config:4: rules[0].{key}: Rule 'r' ")
    assert says in problem


def test_an_escalation_that_comes_too_late_does_not_count_towards_the_quorum():
    rule = "tool: refund, approvers: ben, quorum: 2, escalate: {after: 2d, approvers: cy}"
    assert "only 1 can vote" in problems(rule)[-1]


@pytest.mark.parametrize(
    "rule",
    [
        "tool: 'drop_*'",
        "tool: anything, server: git, agent: claude, when: args.x > 1",
        "tool: '*', when: has(args.amount) && args.amount > 1",
        "when: tool == 'refund' && args.amount > 1",
        "tool: refund, when: args.labels.any == 'x' && args.address.country == 'args.nope'",
        "tool: refund, approvers: finance, quorum: 2, self_approval: false, "
        "escalate: {after: 1h, approvers: ana}",
    ],
)
def test_a_sound_rule_raises_no_alarm(rule):
    assert problems(rule) == []


@pytest.mark.parametrize("services", ["{bot: {agents: [crawler]}}", "{bot: }"])
@pytest.mark.parametrize("rule", ["tool: wire", "agent: crawler, tool: refnd, when: args.x > 1"])
def test_agents_that_run_elsewhere_raise_no_alarm(rule, services):
    assert problems(rule, services) == []


@pytest.mark.parametrize("rule", ["tool: refnd", "agent: suport", "agent: support, tool: wire"])
def test_a_slip_is_still_caught_beside_a_service_that_speaks_for_anyone(rule):
    assert len(problems(rule, "{bot: }")) == 1


def test_without_agents_only_the_terms_are_checked():
    (problem,) = problems("tool: refnd, agent: x, quorum: 9", agents=[])
    assert "quorum of 9" in problem


@pytest.mark.parametrize(
    ("when", "says"),
    [
        ("args.amount * 2 > 100", "2.0 > 100.0"),
        ("args.amount > '5'", "wrong type"),
        ("args.address.country > 5", "wrong type"),
        ("args.address.country == 5", "compares"),
        ("args.amount", "neither true nor false"),
        ("args.amount * 2.0 > 100.0 && args.amount == 3", None),
        ("double(args.address.country) > 1.0", None),
        ("args.labels.size > 5 || args.labels.x > 5", None),
    ],
)
def test_a_condition_is_tried_on_the_tools_own_types(when, says):
    found = problems(f'tool: refund, when: "{when}"')
    assert [says in each for each in found] == ([True] if says else [])


@pytest.mark.parametrize(
    ("allowing", "stricter", "dead"),
    [
        ({"tool": "pay", "when": "args.amount < 20"}, {"tool": "pay"}, True),
        ({"tool": "pay", "agent": "a"}, {"tool": "p*", "effect": "deny"}, True),
        ({"tool": "pay"}, {"tool": "pay", "when": "args.amount >= 20"}, False),
        ({"tool": "pay"}, {"tool": "pay", "agent": "a"}, False),
        ({"tool": "p*"}, {"tool": "p?"}, False),
        ({"tool": ["pay", "look"]}, {"tool": "pay"}, False),
    ],
)
def test_an_allow_rule_that_a_stricter_one_always_beats_is_reported(allowing, stricter, dead):
    rules = [{"effect": "allow", **allowing}, {"effect": "ask", **stricter}]
    found = config_from({"rules": rules}).problems([])
    assert ["never allows" in each for each in found] == [True] * dead
