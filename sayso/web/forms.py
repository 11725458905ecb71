"""An edit or an answer in progress, on either of its two tabs: fields or JSON."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

from sayso.core.arguments import spellings
from sayso.core.arguments.changes import changes
from sayso.core.arguments.fields import ABSENT, Group, Part
from sayso.core.arguments.form_builder import Form
from sayso.core.base import JsonObject
from sayso.core.errors import Fault, Invalid
from sayso.core.json.exact import write_json
from sayso.core.wording.differences import described, lines_of, plain
from sayso.core.wording.text import visible_json
from sayso.web import cookies
from sayso.web.routing import PageContext, address


class Draft:
    """Starts from `original`, which is `ABSENT` for an answer."""

    def __init__(self, schema: JsonObject | None, original: Any, zone: tzinfo) -> None:
        self.schema, self.original, self.zone = schema, original, zone
        self.form = Form(schema, original, zone)
        self.has_fields = self.form.root.layout != "field"
        self.base = ""
        """The JSON that the fields were built from, if that is not `original`."""
        self.json = (
            None if self.has_fields else visible_json({} if original is ABSENT else original, 2)
        )
        """The text of the JSON tab, if that tab is open."""
        self.json_fault = ""
        self.focus: Part | None = None

    @classmethod
    def posted(cls, ctx: PageContext, schema: JsonObject | None, original: Any) -> "Draft":
        """Fill a draft with whatever the page's form had in it."""
        # Times are read in the zone in which they were shown, even if the cookie has changed since.
        zone = cookies.zone_named(ctx.form["zone"]) if "zone" in ctx.form else ctx.zone
        draft = cls(schema, original, zone)
        if "json" in ctx.form:
            draft.json = ctx.typed("json")
            return draft
        if "base" in ctx.form:
            draft.show(object_in(ctx.typed("base")), as_json=False)
        draft.form.type_in({name: ctx.typed(name) for name in ctx.form})
        return draft

    @property
    def is_faulty(self) -> bool:
        return bool(self.json_fault or self.form.faulty)

    def show(self, value: JsonObject, *, as_json: bool) -> None:
        """Start again from another value, on one of the tabs."""
        self.form = Form(self.schema, value, self.zone, is_answer=self.original is ABSENT)
        self.base = write_json(value)
        self.json = visible_json(value, 2) if as_json or self.form.root.layout == "field" else None

    def rearrange(self, ctx: PageContext) -> None:
        """Add a row or change tabs, if that is the button that was pressed."""
        if row := self.form.add_row(ctx.typed("add")):
            inner = (each for part in row.parts for each in part.walk())
            self.focus = next((each for each in inner if not isinstance(each, Group)), None)
        if (tab := ctx.typed("tab")) in ("fields", "json"):
            value = self.read()
            # A field that is merely empty loses nothing by the move.
            if not (self.json_fault or any(part.is_touched for part in self.form.faulty)):
                self.show(value, as_json=tab == "json")

    def read(self) -> JsonObject:
        """Return the value as typed. It is complete only if the draft is not faulty afterwards."""
        try:
            value: JsonObject = self.form.read() if self.json is None else object_in(self.json)
        except Invalid as error:
            value, self.json_fault = {}, str(error)
        return value

    def mark(self, faults: Sequence[Fault]) -> list[Fault]:
        """Show faults beside their fields, and return those that belong to no field."""
        self.read()
        if self.json is None:
            return self.form.mark(faults)
        self.json_fault = self.json_fault or str(Invalid.of(*faults))
        return []

    def unsent(self) -> str:
        """Write out what was typed, for a page that has no form left to show it in."""
        if self.json is not None:
            return self.json
        start = Form(self.schema, self.original, self.zone).read()
        found = described(changes(start, self.read()))
        lines = [plain(*line) for each in found for line in lines_of(each)]
        unread = (part for part in self.form.faulty if part.is_touched)
        return "\n".join([*lines, *(f"{p.heading}: {getattr(p, 'text', '')}" for p in unread)])


def object_in(text: str) -> JsonObject:
    if not isinstance(value := spellings.json_value(text), dict):
        raise Invalid('This text must be a JSON object, such as {"name": "value"}.')
    return value


def page_of(ctx: PageContext, revision: int) -> tuple[str, str]:
    """Return a name for the fields on this page, and an address that renders them again.

    drafts.js returns to that address. Its `draft` is the revision to show, however old that is.
    """
    typed = ctx.query.get("typed") if "zone" in ctx.form else None
    query = {**ctx.query, "typed": typed, "seen": None, "draft": revision}
    return f"{typed or 'new'} {revision}", address(ctx.path, **query)
