"""Guessing what is a credential, by its name or its shape.

A wrong guess either shows a secret or hides what a reviewer is approving. `secret` and `public`
overrule these guesses.
"""

import functools
import re
from collections.abc import Collection, Iterator

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Za-z])(?=\d+$)|[-. ]")
# These name another copy or form of the same thing, as in `password_confirmation`.
_SAME_THING = re.compile(
    r"(?:_(?:confirm(?:ation|ed)?|again|repeat(?:ed)?|retyped?|verify|verification|check|new|old"
    r"|current|value|text|plain(?:text)?|raw|hash|hex|b64|base64|pem|\d+)){1,3}$"
)
_CONFIRMING = re.compile(r"^(?:confirm|repeat|retype|verify|new|old|current)_")
_NAME = re.compile(
    r"passw(?:or)?ds?$|(?:^|_)(?:pwd|pass_?(?:phrase|code)|secrets?|token|credentials?|authorization"
    r"|cookie|cvv|cvc|seed_phrase|(?:access|refresh|api|auth)_?tokens?"
    r"|(?:api|access|secret|private|signing|encryption|master)_?keys?)$"
)
# A token is also a coin, a place in a list, and a piece of a model's text.
_OTHER_TOKEN = re.compile(
    r"(?:^|_)(?:from|to|in|out|input|output|buy|sell|base|quote|collateral|reward|erc20"
    r"|page|next|prev(?:ious)?|continuation|pagination|cursor|sync|stop|eos|bos|pad)_token$"
)
_COIN = re.compile(r"0x[0-9a-fA-F]{40}|[A-Z]{2,5}")

_SHAPES = re.compile(
    r"(?i)\bbearer +(?=[\w.~+/-]*[0-9._-][\w~+/-]|[\w.~+/-]{16})([\w.~+/-]+=*)"
    r"|\bauthorization[\"']?: *[\"']?(?:bearer|basic|token) +([\w.~+/-]+=*)"
    r"|://[^\s:/@]{0,256}:([^\s/`|@]{1,256}(?:@[\w.~%+=!*^@-]{0,256})?)(?=@)"
    r"|(?-i:\b((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|xox[abps]-)(?=[\w-]{0,64}\d)"
    r"[\w-]{20,512}))"
)
_WHOLE_BEARER = re.compile(r"(?i)bearer +([\w.~+/-]+=*)")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----((?:[A-Za-z0-9+/=\r\n]|\\n){32,20000})(?=-----END)")
_NAME_END = re.compile(r"(?i)(?:pass|pwd|secret|token|credential|cookie|key)[\w-]{0,32}")
_NAME_START = re.compile(r"[\w-]*")
# One word, and no variable, path or call: what is hidden must not be able to do anything.
_VALUE = re.compile(
    r"""(?:\\?["'])?\]?(?:: ?str)? {0,8}(?::=|=>|[=:]) {0,8}(?P<quote>\\?["'])"""
    r"""(?P<quoted>[^\s"'`\\$/{][^\s"'`\\]{0,511})(?P=quote)"""
    r"""|(?P<sign>=|: | )(?P<bare>\w[\w.~+/%!@#*^-]{0,511}+={0,2}+)(?![\w(\[{$])"""
)
_CODE = re.compile(r"\$[({]|[<>]\(|[;&].*[;&]|['\"].*['\"]|://")


def is_copy_of(key: str, declared: Collection[str]) -> bool:
    """Guess whether a key holds a copy of a declared secret, as `pin_confirmation` does."""
    return bool(declared) and _root(key) in map(_root, declared)


def is_credential(key: str, value: object = None) -> bool:
    """Guess whether a key names a credential. A token's value may show that it is a coin."""
    root = _root(key)
    if not _NAME.search(root) or _OTHER_TOKEN.search(root):
        return False
    return not (root.endswith("token") and isinstance(value, str) and _COIN.fullmatch(value))


def credentials_in(text: str, public: Collection[str] = ()) -> list[tuple[int, int]]:
    """Return where each credential in some text starts and ends, in order and without overlap."""
    if whole := _WHOLE_BEARER.fullmatch(text):
        return [whole.span(1)]
    shapes = [*_SHAPES.finditer(text), *_PRIVATE_KEY.finditer(text)]
    found: list[tuple[int, int]] = []
    spans = [*(match.span(match.lastindex or 0) for match in shapes), *_assigned(text, public)]
    for start, end in sorted(spans):
        if not (found and start < found[-1][1]) and not _CODE.search(text, start, end):
            found.append((start, end))
    return found


def _assigned(text: str, public: Collection[str]) -> Iterator[tuple[int, int]]:
    """Find values given to a credential's name in code, a command, a URL or a config file."""
    for end in _NAME_END.finditer(text):
        if not (value := _VALUE.match(text, end.end())):
            continue
        backwards = text[max(end.start() - 64, 0) : end.start()][::-1]
        start = end.start() - len(_NAME_START.match(backwards)[0])  # type: ignore[index]
        name, before = text[start : end.end()], text[max(start - 2, 0) : start]
        if value["sign"] == "=" and before.endswith(("(", ", ")):
            continue  # A keyword argument, whose value is a variable.
        if value["sign"] == " " and not name.startswith("--"):
            continue
        if value["sign"] == ": " and not re.search(r"\d", value["bare"]):
            continue  # Prose, or a type.
        group = "quoted" if value["quote"] else "bare"
        if name not in public and is_credential(name, value[group]):
            yield value.span(group)


@functools.lru_cache(4096)
def _root(key: str) -> str:
    words = _WORD_BREAK.sub("_", key[-200:]).lower()
    return _CONFIRMING.sub("", _SAME_THING.sub("", words))
