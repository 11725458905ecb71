import base64

import pytest

from sayso.config import config_from
from sayso.core.calls.verdicts import Call
from sayso.core.errors import ConfigError

URL = "https://hooks.example/in"
SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


def test_a_channel_that_can_decide_is_an_approver_and_counts_towards_a_quorum():
    config = config_from(f"""
        channels:
          desk: {{type: webhook, url: "{URL}", can_decide: true}}
          log: {{type: webhook, url: "{URL}"}}
        rules:
          - {{tool: a, effect: ask, approvers: [dev, desk], quorum: 2, notify: [desk, log]}}
    """)
    assert [voter.name for voter in config.roster.voters()] == ["dev", "desk"]
    assert config.problems([]) == []


def test_the_short_forms_webhook_is_told_and_can_decide():
    hitl = {"destructive_tools": ["rm"], "approval_mode": "webhook", "webhook_url": URL}
    config = config_from({"filters": {"hitl": hitl | {"webhook_secret": SECRET}}})
    channel = config.channels["hitl"]
    assert channel.can_decide
    assert channel.secret.get_secret_value() == SECRET
    (terms,) = config.policy.assess(Call(agent="a", tool="rm", arguments={}, server="fs")).terms
    assert (terms.notify, terms.approvers, terms.quorum) == (("hitl",), None, 1)
    assert "hooks.example" not in str(config.policy.to_document())


HOOK = f"channels:\n  ops:\n    type: webhook\n    url: {URL}\n"
SLACK = "channels:\n  ops: {type: slack, channel: C1, token: xoxb-1}\n"
HITL = "filters:\n  hitl:\n    destructive_tools: [rm]\n    approval_mode: webhook\n"


@pytest.mark.parametrize(
    ("text", "start", "says"),
    [
        ("channels:\n  ops: {type: slak}", "2: channels.ops.type", "Did you mean 'slack'?"),
        ("channels:\n  ops: {type: webhook}", "2: channels.ops.url", "required"),
        (HOOK + "    secert: hunter2", "5: channels.ops.secert", "Did you mean 'secret'?"),
        (HOOK + "    secret: hunter2", "5: channels.ops.secret", "whsec_"),
        (HOOK + "    secret: ${SAYSO_UNSET}", "5: channels.ops.secret", "SAYSO_UNSET is not set"),
        (HOOK + "notify: [opps]", "5: notify[0]", "Did you mean 'ops'?"),
        (HOOK + "runs: {notify: [opps]}", "5: runs.notify[0]", "Did you mean 'ops'?"),
        (SLACK + "runs: {notify: [ops]}", "3: runs.notify[0]", "webhook"),
        (HOOK + "people: {ops: }", "2: channels.ops", "already the name of a person"),
        (HOOK + "questions: {approvers: ops}", "5: questions.approvers", "`can_decide: true`"),
        (HITL, "2: filters.hitl", "needs a `webhook_url`"),
        (HITL + "    webhook_url: u:hunter2@host", "5: filters.hitl.webhook_url", "URL"),
        (
            HITL + f"    webhook_url: {URL}\n    webhook_secret: hunter2",
            "6: filters.hitl.webhook_secret",
            "whsec_",
        ),
    ],
)
def test_a_mistake_in_a_channel_is_named_once_with_its_line(text, start, says):
    with pytest.raises(ConfigError) as caught:
        config_from(text)
    assert str(caught.value).startswith(f"config:{start}: ")
    assert says in str(caught.value)
    assert "hunter2" not in str(caught.value)
