"""Masking by key in text that holds JSON or a Python dict, as results and errors often do.

The text is not parsed, since the JSON may be cut off, surrounded by prose, or inside a JSON string.
"""

import re
from collections.abc import Collection

from sayso.core.masking.masks import MASK
from sayso.core.masking.secret_patterns import is_copy_of, is_credential

# A key, or the name in a pair such as {"name": "DB_PASSWORD", "value": …}.
_KEY = re.compile(
    r"""(\\?["'])(?:(?:name|key)\1 ?: ?\1([\w./ -]{1,200})\1(?=([^{}]{0,200}?\1value\1 ?:))"""
    r"""|([\w. -]{1,200})\1 ?:)""",
    re.IGNORECASE,
)
_QUOTED = r"""(?P<quote>["'])(?P<text>(?:\\.|(?!(?P=quote))[^\\\n])*)(?P=quote)?"""
_QUOTED_TWICE = r"""(?P<quote>\\["'])(?P<text>(?:\\\\\\?.|(?!(?P=quote))(?:\\.|[^\\\n]))*)"""
_TOKEN = (
    r"(?:\s|\\n)*(?:(?P<opens>[\[{(])|(?P<closes>[]})])|(?P<number>-?\d[\d.]*)"
    r"|%s(?P<is_key> ?:)?|(?P<call>[\w.]+\(|b(?=\\?['\"]))|[\w.]+|.)"
)
_TOKENS = {
    False: re.compile(_TOKEN % _QUOTED),
    True: re.compile(_TOKEN % f"{_QUOTED_TWICE}(?P=quote)?"),
}


def mask_by_key(text: str, secret: Collection[str], public: Collection[str]) -> str:
    """Mask every string and number under a quoted key that is secret, or names a credential."""
    pieces, done = [], 0
    for key in _KEY.finditer(text):
        quote, name, at = key[1], key[2] or key[4], key.end() + len(key[3] or "")
        is_declared = name in secret or is_copy_of(name, secret)
        if key.start() < done or (name in public and name not in secret):
            continue
        if not (is_declared or is_credential(name)):
            continue
        depth = 0
        while token := _TOKENS[len(quote) > 1].match(text, at):
            at = token.end()
            depth += bool(token["opens"] or "(" in (token["call"] or "")) - bool(token["closes"])
            is_secret = is_declared or depth > 0 or is_credential(name, token["text"])
            if is_secret and (token["number"] or (token["text"] and not token["is_key"])):
                start, end = token.span("number" if token["number"] else "text")
                pieces += [text[done:start], f"{quote}{MASK}{quote}" if token["number"] else MASK]
                done = end
            if depth <= 0 and not token["call"]:
                break
        pieces.append(text[done:at])
        done = at
    return "".join([*pieces, text[done:]])
