"""Guessing what is a credential, by its name or its shape.

A wrong guess either reveals a secret or masks something that a reviewer needs to see. `secret` and
`public` overrule these guesses.
"""

import functools
import re
from collections.abc import Collection, Iterator

_WORD_BREAK = re.compile(
    r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[A-Za-z])(?=\d+$)|[-. ]"
)
# Suffixes that name another copy or form of the same value, as in `password_confirmation`, or
# `password_x` after a pandas merge.
_SAME_THING = re.compile(
    r"(?:_(?:confirm(?:ation)?|again|repeat(?:ed)?|retyped?|new|old|current|(?<!token_)value"
    r"|plain(?:text)?|raw|hash|hex|b64|base64|pem|\d+|(?<!token_)(?:x|y|left|right))){1,3}$"
)
_CONFIRMING = re.compile(r"^(?:confirm|repeat|retype|verify|new|old|current)_")
_NAME = re.compile(
    r"passw(?:or)?ds?$|(?:^|_)(?:pwd|pass_?(?:phrase|code)|secret|token|credentials?|authorization"
    r"|cookie|cvv|cvc|seed_phrase|(?:access|refresh|api|auth)_?tokens?|(?:db|smtp|admin|root)_pass"
    r"|(?:api|access|secret|private|signing|encryption|master)_?keys?)$"
)
# "Token" can also mean a cryptocurrency, a pagination cursor or a piece of a model's text.
_OTHER_TOKEN = re.compile(
    r"(?:from|to|in|out|input|output|buy|sell|base|quote|collateral|reward|erc20|(?:next_)?page"
    r"|next|prev(?:ious)?|(?:next_)?continuation|pagination|cursor|stop|eos|bos|pad)_token"
)
_COIN = re.compile(r"0x[0-9a-fA-F]{40}|[A-Z]{2,5}")
_MAY_BE_A_COIN = re.compile(r"(?:(?:pay|payment|fee|gas|source|src|target|dst|destination)_)?token")
_FOLDER = re.compile(r"(?:~|\.\.?)|(?:~|\.\.?|[A-Za-z]:)?[/\\][\w .,@+()'/\\-]{0,4096}")
_MAY_BE_A_FILE = re.compile(r"(?:credentials?|cookie|(?:private|signing|encryption|master)_?key)$")
# A file's path. It must have a `.` or a `~`, because a base64 key can start with a slash too.
_FILE = re.compile(r"(?=.{0,4096}[.~])(?:~|\.\.?|[A-Za-z]:)?[/\\][\w ./\\-]{1,4096}")

_SHAPES = re.compile(
    r"(?i)\bbearer +(?=[\w.~+/-]*[0-9._-][\w~+/-]|[\w.~+/-]{16})([\w.~+/-]+=*)"
    r"|\bauthorization[\"']?: *[\"']?(?:bearer|basic|token) +([\w.~+/-]+=*)"
    r"|://[^\s:/@]{0,256}:([^\s/`|@]{1,256}(?:@[\w.~%+=!*^@-]{0,256})?)(?=@)"
    r"|(?-i:(?<![\w-])((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|xox[abps]-)"
    r"(?=[\w-]{0,64}\d)[\w-]{20,}))"
)
_WHOLE_BEARER = re.compile(r"(?i)bearer +([\w.~+/-]+=*)")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,16}PRIVATE KEY-----([^-]{1,20000})-----END")
# One line of a private key. It must be long or end in `=`, because a path can look like base64.
_KEY_LINE = re.compile(r"(?:\s|\\n)(?!\S*?///)([A-Za-z0-9+/]{60,}={0,2}|[A-Za-z0-9+/]+={1,2})")
_NAME_END = re.compile(r"(?i)(?:pass|pwd|secret|token|credential|cookie|key)[\w-]{0,32}")
_NAME_START = re.compile(r"[\w-]*")
_IN_QUERY = re.compile(r"=([\w.~+%-]+)")
# In free text, mask only a single word with no operator, variable, path or call in it. Otherwise a
# mask could conceal code from a reviewer.
_QUOTED = re.compile(
    r"""(?:\\?["'])?\]?(?:: ?str)? {0,8}(?::=|=>|[=:]) {0,8}(\\?["'])"""
    r"""([\w%@#*^!+][\w.~+/=%@#*^!:,$?-]*+)\1"""
)
_BARE = re.compile(r"(=|: | = | )(\w[\w.~+/%!@#*^$-]*+={0,2}+)(?![(\[{])")
_NO_VALUE = re.compile(r"(?i)null|none|true|false|yes|no|on|off|default|\d")
_SWITCH = re.compile(r"--(?:no|ask|prompt|use|skip|with|without)-")
_CODE = re.compile(r"\$[({]|[<>]\(|[;&].*[;&]|['\"].*['\"]|://")


def is_copy_of(key: str, declared: Collection[str]) -> bool:
    """Guess whether a key holds a copy of a declared secret, as `pin_confirmation` does."""
    return bool(declared) and _root(key) in map(_root, declared)


def is_credential(key: str, value: object = None) -> bool:
    """Guess whether a key names a credential.

    The `value` can overrule the name: `token: "ETH"` is a currency, and `credentials: "./a.json"`
    is a file's path.
    """
    root = _root(key)
    if not _NAME.search(root) or _OTHER_TOKEN.fullmatch(root):
        return False
    text = value if isinstance(value, str) else ""
    if key.lower() == "pwd":  # The shell's variable for the working folder.
        return not _FOLDER.fullmatch(text)
    if _MAY_BE_A_FILE.search(root):
        return not _FILE.fullmatch(text)
    return not (_MAY_BE_A_COIN.fullmatch(root) and _COIN.fullmatch(text))


def credentials_in(text: str, public: Collection[str] = ()) -> list[tuple[int, int]]:
    """Return where each credential in some text starts and ends, in order and without overlap."""
    if whole := _WHOLE_BEARER.fullmatch(text):
        return [whole.span(1)]
    shapes = list(_SHAPES.finditer(text))
    for key in _PRIVATE_KEY.finditer(text):
        shapes += _KEY_LINE.finditer(text, *key.span(1))
    found: list[tuple[int, int]] = []
    spans = [*(match.span(match.lastindex or 0) for match in shapes), *_assigned(text, public)]
    for start, end in sorted(spans):
        if not (found and start < found[-1][1]) and not _CODE.search(text, start, end):
            found.append((start, end))
    return found


def _assigned(text: str, public: Collection[str]) -> Iterator[tuple[int, int]]:
    """Find values given to a credential's name in code, a command, a URL or a config file."""
    done = 0
    for end in _NAME_END.finditer(text):
        if end.start() < done:
            continue
        backwards = text[max(end.start() - 64, 0) : end.start()][::-1]
        start = end.start() - len(_NAME_START.match(backwards)[0])  # type: ignore[index]
        name, before = text[start : end.end()], text[max(start - 2, 0) : start]
        if name in public or not is_credential(name):
            continue
        if before.endswith(("?", "&")) and (value := _IN_QUERY.match(text, end.end())):
            span = value.span(1)
        elif (value := _QUOTED.match(text, end.end())) or (
            (value := _BARE.match(text, end.end())) and _is_literal(name, before, *value.groups())
        ):
            span = value.span(2)
        else:
            done = value.end() if value and value[1] == "=" else done
            continue
        if is_credential(name, text[span[0] : (done := span[1])]):
            yield span


def _is_literal(name: str, before: str, sign: str, word: str) -> bool:
    """Guess whether the unquoted `word` after a name such as `password` is the secret itself.

    It could instead be a variable, another argument of a command, or the next word of a sentence.
    `sign` is what separates `name` from `word`, and `before` is the two characters before `name`.
    """
    has_digit = re.search(r"\d", word) is not None
    if _NO_VALUE.fullmatch(word) or _SWITCH.match(name):
        return False
    # After "(" or ", ", it is a keyword argument.
    if sign == "=" and not before.endswith(("(", ", ")):
        return has_digit or name.isupper() or "password" in name.lower()
    if sign == " " and not name.startswith("--"):
        return False
    return sign != "=" and has_digit and len(word) > 6 and "." not in word


@functools.lru_cache(4096)
def _root(key: str) -> str:
    words = _WORD_BREAK.sub("_", key[-200:]).lower()
    return _CONFIRMING.sub("", _SAME_THING.sub("", words))
