"""Drawing a model's Markdown. It makes no link, loads nothing, and leaves HTML as text."""

import re
import secrets

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from sayso.core.masking import MASK
from sayso.web.formatting import is_prose, marked

_LONGEST = 20_000
# The rules that are off would drop text, or turn it into other characters.
_PARSER = (
    MarkdownIt("commonmark", {"html": False, "breaks": True})
    .enable("table")
    .disable(["reference", "entity", "escape", "image", "autolink", "code", "lheading"])
)
_MAY_HAVE_MARKUP = re.compile(r"[*_`#|>\[-]|^ *(?:\d+[.)]|\+) ", re.MULTILINE)
_PLAIN = {"paragraph_open", "paragraph_close", "inline", "text", "softbreak"}


def drawn(text: str) -> Markup | None:
    """Return the HTML, or None if the text is better shown as it is."""
    if len(text) > _LONGEST or not is_prose(text.strip()) or not _MAY_HAVE_MARKUP.search(text):
        return None
    stand_in = f"m{secrets.token_hex(8)}"  # The mask's stars would be read as emphasis.
    blocks = _PARSER.parse(text.replace(MASK, stand_in))
    tokens = [token for block in blocks for token in (block, *(block.children or ()))]
    if all(token.type in _PLAIN for token in tokens):
        return None
    _defuse(tokens)
    html = _PARSER.renderer.render(blocks, _PARSER.options, {})
    return marked(html.replace(stand_in, MASK))


def _defuse(tokens: list[Token]) -> None:
    address = ""
    for token in tokens:
        if token.type == "link_open":
            address = " ".join(map(str, token.attrs.values()))
            token.type, token.content = "text", ""
        elif token.type == "link_close":
            # A label can lie about where it leads, so the address is written out after it.
            token.type, token.content = "text", f" ({address})"
        elif token.type.startswith("heading"):
            token.tag = "h3"
        elif token.tag in ("th", "td"):
            token.attrs = {}  # The content security policy forbids inline styles.
