"""Filling in a form on a terminal, field by field."""

from collections.abc import Awaitable, Callable, Sequence

from sayso.cli.terminal import request_cards
from sayso.cli.terminal.printing import Printer
from sayso.core.arguments import fields
from sayso.core.arguments.form_values import faults
from sayso.core.base import JsonObject
from sayso.core.errors import Fault, Invalid
from sayso.core.wording.text import visible

Read = Callable[[str, str], Awaitable[str | None]]
"""Takes a prompt and the text to start from, and gives what was typed, or None on Esc."""


class FormDialogue:
    """Asks for a form's fields. It keeps what was typed, so a refusal or Esc loses nothing."""

    def __init__(self, printer: Printer, read: Read, form: JsonObject) -> None:
        self._printer, self._read, self._form = printer, read, form
        blank = fields.blank(form)
        self._fields = fields.fields_for(blank, form)
        self._texts = fields.texts_for(self._fields, blank)

    async def fill(self, refused: Sequence[Fault] = ()) -> JsonObject | None:
        """Ask for every field, or only for those that were `refused`. None if they back out."""
        marked = fields.marked(refused, self._fields)
        for field in self._fields:
            if (field.name in marked or not marked) and not await self._ask(field):
                return None
        return self._value()[0]

    async def _ask(self, field: fields.Field) -> bool:
        may_be_empty = field.nullable or not field.required
        offered = [each for each in field.options if field.choices and (each[0] or may_be_empty)]
        options = {str(number): option for number, option in enumerate(offered, 1)}
        self._printer.write(
            self._printer.quote("", request_cards.field_line(field, choices=False), "bold")
        )
        for number, (_, label) in options.items():
            self._printer.write(self._printer.quote(f"[{number}]", label))
        text = "" if options else self._texts[field.name]
        kept = (
            dict(options.values()).get(self._texts[field.name]) if self._texts[field.name] else ""
        )
        prompt = visible(field.path[-1] + (f" (Enter keeps {kept})" if kept else "") + ": ")
        while (typed := await self._read(prompt, text)) is not None:
            text = typed
            try:
                self._texts[field.name] = self._chosen(field, options, typed) if options else typed
                value, unread = self._value()
                marked = fields.marked(faults(self._form, value), self._fields) | unread
                if field.name not in marked:
                    return True
                raise Invalid(marked[field.name])
            except Invalid as error:
                self._printer.say(str(error), "red")
        return False

    def _chosen(self, field: fields.Field, options: dict[str, tuple[str, str]], typed: str) -> str:
        if not (typed := typed.strip()):
            return self._texts[field.name]
        by_label = {label.casefold(): text for text, label in options.values()}
        by_number = {number: text for number, (text, _) in options.items()}
        # Among choices that are numbers themselves, "2" means that choice and not the second.
        if (text := (by_number | by_label).get(typed.casefold())) is None:
            raise Invalid(f"Type a number from 1 to {len(options)}, or the choice itself.")
        return text

    def _value(self) -> tuple[JsonObject, dict[str, str]]:
        return fields.filled(self._fields, self._form, self._texts)
