"""Templates, and the headers that every page is sent with."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import jinja2
from fastapi.responses import HTMLResponse
from markupsafe import escape

from sayso.core.calls import budgets
from sayso.core.masking.masks import MASK
from sayso.core.people.end_users import plainly
from sayso.core.wording import differences, layouts, statements
from sayso.core.wording.durations import format_duration
from sayso.core.wording.text import call_summary, file_size, listed, visible_json
from sayso.core.wording.values import in_words
from sayso.web import formatting, markdown

STATIC = Path(__file__).with_name("static")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@functools.cache
def _static(name: str) -> str:
    """Return a static file's URL with a hash of its content, so that caches never go stale."""
    return f"/static/{name}?v={hashlib.sha256((STATIC / name).read_bytes()).hexdigest()[:8]}"


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    finalize=formatting.finalize,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(static=_static, MASK=MASK, outcomes=statements, lay_out=layouts.lay_out)
_templates.filters.update(
    ago=formatting.ago,
    as_json=visible_json,
    brief=formatting.brief,
    clock=formatting.clock,
    condensed=formatting.condensed,
    duration=format_duration,
    drawn=markdown.drawn,
    exact=escape,  # For a form's field, which must post back exactly the text that it was given.
    figure=budgets.figure,
    gist=formatting.gist,
    plainly=plainly,
    size=file_size,
    call_summary=call_summary,
    period=budgets.period,
    by_line=differences.by_line,
    differences=differences.of_revision,
    in_words=in_words,
    listed=listed,
    message=formatting.message,
    percent=formatting.percent,
    sketch=formatting.sketch,
    span=formatting.span,
    text=formatting.text,
)
_templates.tests.update(
    aligned=formatting.is_aligned,
    long=formatting.is_long,
    prose=formatting.is_prose,
    small=formatting.is_small,
)


def render(template: str, status: int, /, **context: Any) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(context), status, HEADERS)
