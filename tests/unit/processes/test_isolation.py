"""The harness's config gives the verdicts that the real one does, and sends nothing."""

from sayso.channels.webhook import Webhook
from sayso.core.calls.verdicts import Call
from sayso.testing.isolation import isolated


def test_the_short_form_governs_mcp_tools_and_needs_no_secret():
    hitl = {"destructive_tools": ["drop"], "approval_mode": "webhook"}
    hitl |= {"webhook_url": "${NOT_SET}", "webhook_secret": "${NOT_SET}"}
    config = isolated({"filters": {"hitl": hitl}}, {}, ())
    calls = [Call(agent="a", server="db", tool=tool, arguments={}) for tool in ("drop", "select")]
    assert [config.policy.assess(call).effect for call in calls] == ["ask", "allow"]
    assert not isinstance(config.channels["hitl"], Webhook)


def test_a_muted_channel_can_still_be_asked():
    bot = {"type": "webhook", "url": "${NOT_SET}", "can_decide": True}
    isolated({"channels": {"bot": bot}}, {}, ()).roster.check_approvers(["bot"])
