"""A question's form on its page: what has been typed into it, and what is wrong with that."""

from sayso.core.arguments import fields
from sayso.core.arguments.form_values import faults
from sayso.core.base import JsonObject
from sayso.core.errors import Fault, Invalid, SaysoError
from sayso.web.routing import PageContext


class PostedForm:
    """A question's form: its fields, the text in each, and any faults to show beside them."""

    def __init__(self, ctx: PageContext, form: JsonObject, error: SaysoError | None = None) -> None:
        self._form, blank = form, fields.blank(form)
        self.fields = fields.fields_for(blank, form)
        served = fields.texts_for(self.fields, blank)
        self.texts = served | {name: ctx.typed(name) for name in served if name in ctx.form}
        self.faults = fields.marked(error.faults, self.fields) if error else {}
        changed = (each for each in self.fields if self.texts[each.name] != served[each.name])
        self.unsent = "\n".join(f"{each.heading}: {self.texts[each.name]}" for each in changed)

    def value(self) -> JsonObject:
        """Read the fields, or raise `Invalid` with all their faults at once."""
        value, unread = fields.filled(self.fields, self._form, self.texts)
        found = {
            f.label: Fault("typed", f.label, unread[f.name])
            for f in self.fields
            if f.name in unread
        }
        if found:
            found = {fault.field: fault for fault in faults(self._form, value)} | found
            raise Invalid.of(*found.values(), code="invalid")
        return value
