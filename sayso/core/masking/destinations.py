"""Guessing where a call sends data, so that an edit cannot redirect a masked secret."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

_SERVERS = {"url", "uri", "host", "hostname", "server", "endpoint", "proxy", "dsn", "domain"}
_SERVERS |= {"ip", "port", "registry", "remote", "webhook"}
_RECIPIENTS = {"to", "cc", "bcc", "recipient", "email", "mail", "address", "phone", "channel"}
_RECIPIENTS |= {"chat", "user", "customer", "target", "destination", "id"}
_COMMANDS = {"command", "cmd", "script", "shell", "argv", "arg"}
_URL = re.compile(r"[A-Za-z][\w+.-]*://\S")
_IP_OR_PORT = re.compile(r"\d+(\.\d+){3}(:\d+)?|[A-Za-z][\w.-]*:\d{2,5}")
_EMAIL = re.compile(r"[^\s@]+@[^\s@]+")
_COMMAND = re.compile(
    r"\s(?:--[a-z]|-[A-Za-z]\b)|&&|\$[({]|\b(?:curl|wget)\s|^(?:ssh|git|psql|mysql)\s", re.MULTILINE
)
_TAG = re.compile(r"<[^<>\s][^<>]*>?")
_LEADS_OUT = re.compile(r"//|@|\]\(|[|`]|\w\.[^\W\d]{2}|\d\.\d{1,3}\.\d")


def words_of(key: str) -> set[str]:
    """Split a name such as `smtpServer` or `to_emails` into words, in the singular."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", key)
    return {word.lower().removesuffix("s") if word[-2:] != "ss" else word.lower() for word in words}


def destinations(key: str, value: Any, *, recipients: bool, commands: bool) -> Iterator[str]:
    """Yield the servers that a value names and, if asked, its recipients and commands too."""
    if isinstance(value, dict | list):
        for inner, item in value.items() if isinstance(value, dict) else ((key, v) for v in value):
            yield from destinations(inner, item, recipients=recipients, commands=commands)
    elif value and not isinstance(value, bool):
        text, words = str(value).strip(), words_of(key)
        is_recipient = words & _RECIPIENTS or _EMAIL.fullmatch(text[:400])
        if commands and words & _COMMANDS:
            yield text
        elif _URL.match(text):
            yield _origin(text)
        elif words & _SERVERS or _IP_OR_PORT.fullmatch(text) or (recipients and is_recipient):
            yield text


def is_command(path: tuple[str, ...], text: str = "") -> bool:
    """Guess whether an argument is a command, in which any plain word could name a host."""
    return any(words_of(key) & _COMMANDS for key in path) or bool(_COMMAND.search(text))


def ways_out(text: str) -> Counter[str]:
    """Count the tags, addresses and links in prose, any of which could leak a secret beside it."""
    bare = _TAG.sub(" ", text).split()
    return Counter([*_TAG.findall(text), *filter(_LEADS_OUT.search, bare)])


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    return f"{parts.scheme}://{parts.netloc}"
