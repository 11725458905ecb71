"""Channels' options, Slack's limits, and `sayso channels test`."""

import asyncio
import html
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from sayso.channels import slack_blocks
from sayso.channels.base import ChannelError
from sayso.channels.network import retry_after
from sayso.channels.trial import trial
from sayso.cli.main import main
from sayso.config import config_from, load_config
from sayso.core.errors import ConfigError
from sayso.core.people.principals import Principal
from tests.support.channels import PEOPLE, SECRET, Receiver
from tests.support.docs import ROOT
from tests.support.mail_server import PASSWORD, MailServer, OAuthMailServer
from tests.support.model_servers import Reply
from tests.support.servers import free_port
from tests.support.slack_server import SlackServer, check_blocks

SOUND = {
    "webhook": {"url": "http://127.0.0.1/private", "secret": SECRET},
    "slack": {"channel": "#ops", "token": "xoxb-private"},
    "email": {"host": "smtp.example.com", "from": "Sayso <sayso@example.com>"},
}
OAUTH = {
    "token_url": "https://id.example.com",
    "client_id": "a",
    "client_secret": "b",
    "scope": "c",
}
ANA = Principal(name="ana", email="ana@example.com")


def built(entry):
    return config_from({"channels": {"c": entry}}).channels["c"]


def about(**fields):
    message = trial("c", [ANA], "http://127.0.0.1/requests/req_test")

    async def link(voter):
        return "http://127.0.0.1/decide/secret"

    return replace(message, kind="opened", request=message.request.but(**fields), link=link)


@pytest.mark.parametrize(
    ("kind", "key", "value", "repair"),
    [
        ("webhook", "url", "ftp://private/x", "Must be a URL"),
        ("webhook", "url", "http://private:port/", "Must be a URL"),
        ("webhook", "url", "http://private..example/", "Must be a URL"),
        ("webhook", "secret", "private", "whsec_"),
        ("webhook", "secret", "whsec_cHJpdmF0ZQ==", "24 to 64 bytes"),
        ("webhook", "secret", "", "whsec_"),
        ("webhook", "secret", None, "whsec_"),
        ("slack", "token", "xapp-private", "starts with xoxb-"),
        ("slack", "token", "xoxe.xoxb-1-private", "12 hours.*token rotation off"),
        ("slack", "token", "xoxe-1-private", "12 hours.*token rotation off"),
        ("slack", "app_token", "xoxb-private", "starts with xapp-"),
        ("slack", "signing_secret", "private", "Signing Secret"),
        ("slack", "channel", "two words", "#approvals"),
        ("slack", "base_url", "http://example.com/private", "https://"),
        ("slack", "can_decide", True, "Only a webhook"),
        ("email", "can_decide", True, "Only a webhook"),
        ("email", "host", "smtp.example.com:587", "no port"),
        ("email", "from", "sayso", "one address"),
        ("email", "from", "a@example.com, b@example.com", "one address"),
        ("email", "from", "a..b@example.com", "one address"),
        ("email", "from", "A\nBcc: b <a@example.com>", "one address"),
        ("email", "ca_file", "missing.pem", "PEM"),
    ],
)
def test_a_bad_option_is_named_by_its_line_and_not_quoted(kind, key, value, repair):
    others = {"type": kind, **SOUND[kind]}.items()
    lines = [(key, value), *((name, other) for name, other in others if name != key)]
    text = "".join(f"    {name}: {json.dumps(option)}\n" for name, option in lines)
    with pytest.raises(ConfigError, match=f"3: channels.c.{key}: .*{repair}") as raised:
        config_from(f"channels:\n  c:\n{text}")
    assert "private" not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "repair"),
    [
        ({"username": "a"}, "go together"),
        ({"username": "a", "password": "b", "security": "none"}, "clear text"),
        ({"port": 465}, "security: tls"),
        ({"oauth": OAUTH}, "go together"),
        ({"username": "a", "password": "b", "oauth": OAUTH}, "not both"),
        ({"username": "a", "oauth": OAUTH, "security": "none"}, "clear text"),
        ({"username": "a", "oauth": OAUTH | {"token_url": "http://example.com"}}, "https://"),
    ],
)
def test_mail_options_that_do_not_fit_together_are_refused(options, repair):
    with pytest.raises(ConfigError, match=repair):
        built({"type": "email", **SOUND["email"], **options})


@pytest.mark.parametrize("kind", ["webhook", "slack"])
def test_a_channel_does_not_print_its_secrets(kind):
    shown = repr(built({"type": kind, **SOUND[kind]}))
    assert "private" not in shown and SECRET not in shown


def test_retry_after_is_seconds_or_a_date():
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=600), usegmt=True)
    assert 500 < retry_after({"Retry-After": soon}) <= 600
    values = ["7", "-1", "nan", "inf", "soon", ""]
    assert [retry_after({"retry-after": value}) for value in values] == [7, *[None] * 5]


@given(st.text("&<>;a😀\n"), st.integers(2, 40))
def test_text_is_cut_after_escaping_and_never_inside_an_escape(text, limit):
    shown, cut = slack_blocks.fit(text, limit)
    assert len(shown.encode("utf-16-le")) <= 2 * limit
    kept = html.unescape(shown.removesuffix("…"))
    assert html.escape(kept, quote=False) == shown.removesuffix("…")
    assert text.startswith(kept) and cut == (kept != text)


@pytest.mark.parametrize("text", ["&" * 9000, "😀" * 2000, "\x1b" * 1000, "<!here> " * 500])
@pytest.mark.parametrize("field", ["tool", "arguments", "preview", "last_words", "all"])
def test_a_card_with_any_part_too_long_fits_says_so_and_cannot_approve(field, text):
    fields = dict.fromkeys(["tool", "preview", "last_words", "task"], text)
    fields["arguments"] = {"a": text}
    card = slack_blocks.card(about(**fields if field == "all" else {field: fields[field]}), True)
    check_blocks(card["blocks"])
    shown = json.dumps(card)
    assert "cut off" in shown and '"approve"' not in shown and "<!here>" not in shown


@pytest.mark.parametrize(
    ("fault", "text", "permanent", "wait"),
    [
        ("not_in_channel", "Invite the app", True, None),
        ("ratelimited", "ratelimited", False, 1),
        ({"status": 502, "text": "<html>", "content_type": "text/html"}, "HTTP 502", False, None),
        ({"text": "{", "content_type": "application/json"}, "HTTP 200", False, None),
        ({"text": "Sign in to the proxy"}, "not its API's", False, None),
    ],
)
async def test_slacks_failures_are_told_apart(fault, text, permanent, wait):
    async with SlackServer() as slack:
        fault = web.Response(**fault) if isinstance(fault, dict) else fault
        slack.faults["chat.postMessage"] = [fault]
        with pytest.raises(ChannelError, match=text) as raised:
            await built(slack.config()).send(about())
    assert (raised.value.permanent, raised.value.retry_after) == (permanent, wait)


@pytest.mark.parametrize("security", ["tls", "starttls", "none"])
async def test_an_agents_text_cannot_reach_a_mails_headers_or_pass_for_ours(tmp_path, security):
    tool = "x\r\nBcc: eve@example.com =?utf-8?q?=0D=0A?="
    async with MailServer(tmp_path, security) as smtp:
        await built(smtp.config()).send(about(tool=tool, preview="a\n\nIn the inbox: elsewhere"))
    (mail,) = smtp.mails
    assert mail.subject.isprintable() and mail.message["Bcc"] is None
    assert "\n  | In the inbox: elsewhere\n" in mail.text


@pytest.mark.parametrize(
    ("offered", "changes", "text"),
    [
        ("none", {"security": "starttls"}, "STARTTLS"),
        ("starttls", {"ca_file": None}, "TLS failed .self.signed"),
        ("starttls", {"password": "wrong"}, "535"),
        ("starttls", {"port": 0}, "connection refused"),
    ],
)
async def test_no_mail_goes_to_a_server_that_is_not_as_configured(tmp_path, offered, changes, text):
    async with MailServer(tmp_path, offered) as smtp:
        entry = smtp.config(**changes)
        entry["port"] = entry["port"] or free_port()
        with pytest.raises(ChannelError, match=text) as raised:
            await built({key: value for key, value in entry.items() if value}).send(about())
    assert (smtp.mails, PASSWORD in str(raised.value)) == ([], False)


async def test_a_server_that_has_ended_passwords_takes_mail_by_oauth(tmp_path):
    people = [ANA, Principal(name="ben", email="ben@example.com")]
    async with OAuthMailServer(tmp_path) as smtp:
        with pytest.raises(ChannelError, match=r"550 5\.7\.30 .* use `oauth`"):
            await built(smtp.config()).send(about())
        channel = built(smtp.oauth_config())
        for _ in range(2):
            assert await channel.send(replace(about(), people=people)) == "mailed ana, ben"
            smtp.tokens.pop()  # It has expired by the time of the next notice.
    assert (len(smtp.mails), smtp.tokens, PASSWORD in repr(channel)) == (4, [], False)


@pytest.mark.parametrize(
    ("changes", "fault", "text", "permanent", "wait"),
    [
        ({"client_secret": "private-secret"}, None, "invalid_client.*AADSTS7000215", True, None),
        ({"scope": "another"}, None, "invalid_scope", True, None),
        ({"username": "eve"}, None, r"535 .* for \*+\.$", True, None),
        ({}, {"status": 429, "headers": {"Retry-After": "7"}}, "HTTP 429", False, 7),
        ({}, {"status": 503, "text": "<html>"}, "HTTP 503", False, None),
        ({}, {"status": 307, "headers": {"Location": "/token"}}, "HTTP 307", False, None),
        ({}, {"text": "[]"}, "no access token", False, None),
    ],
)
async def test_oauths_failures_are_told_apart(tmp_path, changes, fault, text, permanent, wait):
    async with OAuthMailServer(tmp_path) as smtp:
        smtp.token_faults = [web.Response(**fault)] if fault else []
        with pytest.raises(ChannelError, match=text) as raised:
            await built(smtp.oauth_config(**changes)).send(about())
    assert (raised.value.permanent, raised.value.retry_after) == (permanent, wait)
    assert (smtp.mails, "private" in str(raised.value)) == ([], False)


async def test_threads_and_repeats_are_known_though_the_server_replaces_message_ids(tmp_path):
    opened = about()
    reminded = replace(opened, id="msg_2", kind="reminded")
    settled = replace(about(status="expired"), kind="settled", receipts=[{"mailed": ["ana"]}])
    async with MailServer(tmp_path) as smtp:
        smtp.replaces_ids = True
        for message in (opened, opened, reminded, settled, about(id="req_other")):
            await built(smtp.config()).send(message)

    def alike(header):
        values = [mail.message[header] for mail in smtp.mails]
        return [values.index(value) for value in values]

    assert alike("Message-ID") == [0, 1, 2, 3, 4]
    assert alike("X-Sayso-Id") == [0, 0, 2, 3, 4]
    assert alike("References") == [0, 0, 0, 0, 4]


async def test_a_senders_name_may_have_a_half_space(tmp_path):
    name = "تأیید\u200cکننده"
    async with MailServer(tmp_path) as smtp:
        await built(smtp.config(**{"from": f"{name} <sayso@example.com>"})).send(about())
    assert smtp.mails[0].message["From"].addresses[0].display_name == name


async def test_the_test_command_sends_a_trial_or_says_why_not(tmp_path, capsys):
    async def command(*arguments):
        def run():
            with pytest.raises(SystemExit) as ended:
                main(["channels", "test", *arguments, "--config", str(tmp_path / "sayso.yaml")])
            return ended.value.code or 0

        return await asyncio.to_thread(run), "".join(capsys.readouterr()).strip()

    async with SlackServer() as slack, MailServer(tmp_path) as smtp:
        with Receiver() as hook:
            channels = {"ops": slack.config(), "mail": smtp.config()}
            channels["desk"] = hook.config(can_decide=True)
            config = json.dumps({"people": PEOPLE, "channels": channels})
            (tmp_path / "sayso.yaml").write_text(config)
            assert await command("ops") == (0, "ops: posted to #approvals.")
            assert await command("mail", "--to", "ben") == (0, "mail: mailed ben.")
            assert await command("desk") == (0, "desk: posted hitl.test.")
            hook.replies = [Reply(500)]
            failures = {
                ("desk",): "The test of desk failed. The webhook answered HTTP 500.",
                ("opps",): "Did you mean 'ops'?",
                ("mail", "--to", "benn"): "Did you mean 'ben'?",
            }
            for arguments, expected in failures.items():
                code, output = await command(*arguments)
                assert code != 0 and expected in output
    assert [(post.buttons, "test message" in post.text) for post in slack.posts] == [({}, True)]
    assert [(mail.to, mail.links) for mail in smtp.mails] == [("ben", [])]
    assert "callback_url" not in hook.payloads[0]


def test_the_examples_and_the_manifest_load(monkeypatch):
    for name in ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "SMTP_PASSWORD"):
        monkeypatch.setenv(name, "xapp-1" if "APP" in name else "xoxb-1")
    monkeypatch.setenv("WEBHOOK_SECRET", SECRET)
    assert list(load_config(ROOT / "examples/channels/sayso.yaml").channels) == ["desk"]
    assert list(load_config(ROOT / "examples/channels/team.yaml").channels) == ["ops", "mail"]
    manifest = YAML(typ="safe").load(ROOT / "docs/slack-manifest.yaml")
    assert "chat:write" in manifest["oauth_config"]["scopes"]["bot"]
    assert manifest["settings"]["interactivity"]["is_enabled"]
