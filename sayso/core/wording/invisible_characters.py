"""Finding invisible characters, except those that a word or an emoji needs for its spelling."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

_CATEGORIES = {"Cc", "Cf", "Cs", "Co", "Zl", "Zp"}
# Unicode classes these as marks, letters or unassigned, but they are drawn as nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u3164\ufe00-\ufe0f\uffa0\ufff0-\ufff8"
    "\U000e0000-\U000e0fff]"
)

NON_JOINER, JOINER = "\u200c", "\u200d"
# The scripts whose letters change shape at a joiner, by the first word of their Unicode names.
_JOINING_SCRIPTS = {
    *("ARABIC", "SYRIAC", "MANDAIC", "NKO", "ADLAM", "MONGOLIAN"),
    *("DEVANAGARI", "BENGALI", "GURMUKHI", "GUJARATI", "ORIYA", "TAMIL", "TELUGU", "KANNADA"),
    *("MALAYALAM", "SINHALA", "TIBETAN", "MYANMAR", "KHMER", "BALINESE", "JAVANESE"),
}
_VIRAMA = 9  # The combining class of the mark that takes a consonant's vowel away.

_EMOJI = (
    "[\xa9\xae\u203c\u2049\u2122\u2139\u2194-\u21aa\u231a-\u23ff\u24c2\u25aa-\u27bf\u2934\u2935"
    "\u2b05-\u2b55\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]"
)
_IDEOGRAPH = "[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
# Tag characters can spell any text invisibly. Only these three flags use them legitimately.
_FLAGS = "|".join(
    "".join(chr(0xE0000 + ord(letter)) for letter in region)
    for region in ("gbeng", "gbsct", "gbwls")
)
_SEQUENCE = re.compile(
    "|".join(
        [
            f"(?<=\U0001f3f4)(?:{_FLAGS})\U000e007f",
            f"(?<={_EMOJI})(?:\ufe0f?{JOINER}(?={_EMOJI})|[\ufe0e\ufe0f])",
            "(?<=[0-9#*])\ufe0f(?=\u20e3)",  # A keycap.
            f"(?<={_IDEOGRAPH})[\ufe00-\ufe02\U000e0100-\U000e011f]",  # A variant, as in names.
            "(?<=[\u1820-\u18aa])[\u180b-\u180f]",  # A Mongolian letter's form.
        ]
    )
)
_LOOSE_END = re.compile(
    f"(?:[{NON_JOINER}{JOINER}]|(?<=[0-9#*])\ufe0f|[\U000e0061-\U000e007a]+)\\Z"
)


def replace_invisible(text: str, spell: Callable[[str], str]) -> str:
    """Put `spell(char)` in place of each character that could conceal something.

    These are the control, format and blank characters, except newline, tab, and any that a word or
    an emoji is spelt with. The inbox, the terminal and the channels all rely on this function.
    """
    if text.isascii() and text.isprintable():
        return text
    unseen = {char for char in set(text) if is_unseen(char)}
    if not unseen:
        return text
    kept = {at for found in _SEQUENCE.finditer(text) for at in range(*found.span())}
    return "".join(
        spell(char) if char in unseen and at not in kept and not _joins(text, at) else char
        for at, char in enumerate(text)
    )


def without_loose_end(text: str) -> str:
    """Drop an invisible joiner or tag character from the end of text that was just shortened.

    With the rest of its word or emoji cut off, `replace_invisible` would spell it out as an escape.
    """
    return text[:-5] + _LOOSE_END.sub("", text[-5:])


@lru_cache(4096)
def is_unseen(char: str) -> bool:
    return char not in "\n\t" and (
        unicodedata.category(char) in _CATEGORIES or _BLANK.match(char) is not None
    )


def _joins(text: str, at: int) -> bool:
    """Tell whether the character at `at` is a single joiner, placed where its script uses one."""
    if at == 0 or text[at] not in (NON_JOINER, JOINER):
        return False
    before, after = text[at - 1], text[at + 1 : at + 2] or " "
    script = _script(before)
    if script not in _JOINING_SCRIPTS or is_unseen(after):
        return False
    if _script(after) == script:
        return True
    # A word can end in a joiner: after a virama, as in Malayalam, or in the Hijri year's initial.
    return unicodedata.combining(before) == _VIRAMA or (
        text[at] == JOINER and before == "\N{ARABIC LETTER HEH}"
    )


@lru_cache(4096)
def _script(char: str) -> str | None:
    """Name the script of a letter or mark that can be seen."""
    if unicodedata.category(char)[0] not in "LM" or is_unseen(char):
        return None
    return unicodedata.name(char, "").partition(" ")[0]
