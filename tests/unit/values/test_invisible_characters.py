"""Which unseen characters are spelt out, and which belong to the spelling."""

import html
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.channels import wording
from sayso.core.wording.text import shorten, visible, visible_json
from sayso.web import formatting


def tags(text):
    return "".join(chr(0xE0000 + ord(char)) for char in text)


SPELT = {
    "Persian": "می\u200cخواهم کتاب\u200cها",
    "Persian after a vowel mark": "بِ\u200cگو",
    "the Hijri year": "۱۴۰۳ ه\u200d.ش",
    "Hindi": "क्\u200dष क्\u200cष",
    "Bengali, before the virama": "র\u200d্যাব",
    "Sinhala": "ශ්\u200dරී",
    "Malayalam, at the end": "അവന്\u200d വന്നു അവന്\u200d",
    "Mongolian": "ᠬᠠᠷ\u180eᠠ ᠭ\u180bᠠ",
    "a Japanese name": "葛\U000e0100城",
    "a family": "👨\u200d👩\u200d👧\u200d👦",
    "a skin tone": "👩🏽\u200d💻",
    "selectors and joiners": "🏳\ufe0f\u200d⚧\ufe0f ❤\ufe0f\u200d🔥 🙂\u200d↔\ufe0f ☺\ufe0e",
    "a keycap": "1\ufe0f\u20e3 #\ufe0f\u20e3",
    "Scotland's flag": "🏴" + tags("gbsct\x7f"),
}
CONCEALED = {
    "between Latin letters": "ad\u200cmin pay\u200dpal é\u200cé",
    "between Cyrillic or Han": "да\u200cда 日\u200d本",
    "between digits": "1\u200c000 ۱\u200c۰۰۰ १\u200d०",
    "between scripts": "a\u200cب ب\u200ca ب\u200dक",
    "in a run": "می\u200c\u200cخواهم क्\u200d\u200cष 👨\u200d\u200d👩",
    "at the edges": "\u200cکتاب\u200c \u200dکتاب\u200d क\u200d 👨\u200d \u200d👩 کتاب\u200c",
    "bidi controls": "ب\u202eب ب\u200fب ب\u061cب ب\u2067ب",
    "other blanks": "ب\u200bب a\u2060b a\xadb a\u034fb a\u3164b \ufeff",
    "tags": "hi" + tags("approve") + "👍" + tags("gbsct\x7f"),
    "a flag that is not drawn": "🏴" + tags("rmrf\x7f") + "🏴" + tags("gbsctx\x7f"),
    "selectors as data": "a\ufe0f 1\ufe0f0 😀\ufe01\U000e0158\U000e0100 葛\U000e0158",
}


@pytest.mark.parametrize("text", SPELT.values(), ids=SPELT)
def test_what_spelling_needs_stays(text):
    assert visible(text) == wording.one_line(text) == formatting.text(text) == text
    assert visible_json(text) == f'"{text}"'
    assert visible(f"\x1b{text}\n") == f"\\x1b{text}\n"


@pytest.mark.parametrize("text", CONCEALED.values(), ids=CONCEALED)
def test_what_could_conceal_something_is_spelt_out(text):
    blank = "\u034f\u3164\ufe01\ufe0f\U000e0100\U000e0158"
    parts = [c if c.isprintable() and c not in blank else ascii(c)[1:-1] for c in text]
    assert visible(text) == "".join(parts)
    marked = (part if len(part) == 1 else f"<mark>{part}</mark>" for part in parts)
    assert formatting.text(text) == "".join(marked)
    assert visible(visible_json(text)) == visible_json(text)


def test_an_emoji_keeps_one_selector_and_no_more():
    assert visible("❤\ufe0f\ufe0f\ufe0e") == "❤\ufe0f\\ufe0f\\ufe0e"


@pytest.mark.parametrize("text", SPELT.values(), ids=SPELT)
def test_a_cut_leaves_nothing_to_spell_out(text):
    cuts = [shorten(text, limit) for limit in range(1, len(text))]
    assert [cut for cut in cuts if visible(cut) != cut] == []


@given(
    st.text("a1<'\n\x01بهक्👩❤🏴葛\u200c\u200d\ufe0f\u20e3\u202e\U000e0067\U000e0100", max_size=12)
)
def test_every_surface_agrees_and_a_second_pass_changes_nothing(text):
    shown = visible(text)
    assert visible(shown) == shown
    assert (
        html.unescape(str(formatting.text(text)).replace("<mark>", "").replace("</mark>", ""))
        == shown
    )
    assert json.loads(visible_json(text)) == text
