"""Rendering a model's Markdown safely: no links, no images, and HTML is left as text."""

import re
import secrets
from collections import Counter

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from sayso.core.masking.masks import MASK
from sayso.web.formatting import is_prose, marked

_LONGEST = 20_000
# The disabled rules would drop text, or turn it into other characters.
_PARSER = (
    MarkdownIt("commonmark", {"html": False, "breaks": True})
    .enable("table")
    .disable(["reference", "entity", "escape", "image", "autolink", "code", "lheading"])
)
_MAY_HAVE_MARKUP = re.compile(r"[*_`#|>\[-]|^ *(?:\d+[.)]|\+) ", re.MULTILINE)
# Asterisks that must not be read as emphasis: a masked secret, or arithmetic such as 2*3*4.
_NO_EMPHASIS = re.compile(rf"{re.escape(MASK)}|(?<=\w)\*+(?=\w)")
_PLAIN = {"paragraph_open", "paragraph_close", "inline", "text", "softbreak"}


def drawn(text: str) -> Markup | None:
    """Return the HTML, or None if the text is better shown as it is."""
    if len(text) > _LONGEST or not is_prose(text.strip()) or not _MAY_HAVE_MARKUP.search(text):
        return None
    star = f"m{secrets.token_hex(8)}"
    source = _NO_EMPHASIS.sub(lambda stars: star * len(stars[0]), text)
    blocks = _PARSER.parse(source)
    tokens = [token for block in blocks for token in (block, *(block.children or ()))]
    _defuse(tokens)
    if all(token.type in _PLAIN for token in tokens) and "](" not in text:
        return None
    # Give up if rendering would lose text, as a table does with cells beyond its header's width.
    kept = "".join(token.info + token.content for token in tokens if token.type != "inline")
    if Counter(filter(str.isalnum, source)) - Counter(kept):
        return None
    return marked(_PARSER.renderer.render(blocks, _PARSER.options, {}).replace(star, "*"))


def _defuse(tokens: list[Token]) -> None:
    address = ""
    for token in tokens:
        if token.type == "link_open":
            address = " ".join(map(str, token.attrs.values()))
            token.type, token.content = "text", ""
        elif token.type == "link_close":
            # A label can lie about where it leads, so the address is written out after it.
            token.type, token.content = "text", f" ({address})"
        elif token.tag in ("em", "strong") and "_" in token.markup:  # As in __init__.py.
            token.type, token.content = "text", token.markup
        elif token.type == "list_item_open" and token.info:
            token.attrs = {"value": token.info}
        elif token.type.startswith("heading"):
            token.tag = "h3"
        elif token.tag in ("th", "td"):
            token.attrs = {}  # The content security policy forbids inline styles.
