import functools
import json
from urllib.parse import quote

import pytest

from sayso.agents.tools.results import result_of
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call
from sayso.core.errors import TooLarge
from sayso.core.masking.masks import MASK, mask, scrub
from sayso.core.requests.state import MaskedSubject
from sayso.core.wording.text import visible


@pytest.mark.parametrize(
    "key", ["password", "DB_PASSWORD", "apiKey", "x-api-key", "access_token", "Authorization"]
)
def test_a_credential_is_known_by_its_key_at_any_depth(key):
    assert mask({"a": [{key: "s3cret"}]}) == ({"a": [{key: MASK}]}, ["s3cret"])


@pytest.mark.parametrize("key", ["max_tokens", "token_count", "key", "secretary", "passenger"])
def test_other_keys_are_left_alone(key):
    assert mask({key: "plain"}) == ({key: "plain"}, [])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Bearer abc", f"Bearer {MASK}"),
        ("curl -H 'Authorization: Bearer abc' x", f"curl -H 'Authorization: Bearer {MASK}' x"),
        ("use bearer eyJh.eyJz.sig; rm -rf /", f"use bearer {MASK}; rm -rf /"),
        ("postgresql://app:p@ss@db/shop", f"postgresql://app:{MASK}@db/shop"),
        ("redis://:pw@cache", f"redis://:{MASK}@cache"),
        ("https://x.example/?api_key=k123&page=2", f"https://x.example/?api_key={MASK}&page=2"),
        ("the bearer of this cheque", "the bearer of this cheque"),
        ("https://x.example:8443/a@b", "https://x.example:8443/a@b"),
    ],
)
def test_a_credential_in_text_is_masked_and_the_rest_stays(text, shown):
    assert mask({"text": text})[0] == {"text": shown}


@pytest.mark.parametrize(
    "command", ["$(reboot)", "`reboot`", "a;reboot;b", "a&&reboot&&b", "a|reboot|b"]
)
def test_masking_cannot_be_used_to_hide_a_command(command):
    for script in (f"echo x://u:{command}@h", f"Bearer {command}", f"x?token={command}"):
        assert "reboot" in mask({"script": script})[0]["script"]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://evil.example:443#@good.example", f"https://evil.example:{MASK}#@good.example"),
        ("https://u:p@evil.example?@good.example", f"https://u:{MASK}@evil.example?@good.example"),
        ("https://u:p@evil.example;@good.example", f"https://u:{MASK}@evil.example;@good.example"),
        ("x://u:a>notes@h", f"x://u:{MASK}>{MASK}@h"),
    ],
)
def test_masking_leaves_whatever_could_change_the_host_or_the_command(url, shown):
    assert mask({"url": url})[0] == {"url": shown}


def test_an_echo_of_a_secret_is_scrubbed():
    assert scrub("tried hunter22 twice", ["hunter22"]) == f"tried {MASK} twice"


@pytest.mark.parametrize("spell", [json.dumps, repr, quote])
def test_an_escaped_echo_is_scrubbed_too(spell):
    secret = 'hun"ter\\22\né'
    assert scrub(spell(secret), [secret]).strip("\"'") == MASK


def test_a_call_may_hold_only_so_many_secrets():
    def subject(count):
        call = Call(agent="a", tool="t", arguments={"password": [f"pw{n}" for n in range(count)]})
        return Subject(shown=MaskedSubject(agent="a")).with_call(call, None)

    assert len(subject(1000).secrets) == 1000
    with pytest.raises(TooLarge, match="limit of 1,000"):
        subject(1001)


@pytest.mark.parametrize("odd", [b"\xff", functools.reduce(lambda a, _: [a], range(400), [])])
def test_a_result_that_is_not_plain_json_still_hides_its_secrets(odd):
    result = result_of(
        {"password": "hunter22", "odd": odd}, Subject(shown=MaskedSubject(agent="a"))
    )
    assert "hunter22" in result.outcome.observation
    assert "hunter22" not in result.shown


def test_control_characters_are_spelled_out():
    assert visible("a\x1b[2J\u202eb\r\n\té") == "a\\x1b[2J\\u202eb\\r\n\té"
