"""Filling in a form on a terminal, field by field."""

from collections.abc import Awaitable, Callable, Sequence

from sayso.cli.terminal.printing import Printer
from sayso.core.arguments.fields import ABSENT, Field, Part, Rows, Ticks, Variants
from sayso.core.arguments.form_builder import Form
from sayso.core.arguments.form_values import faults
from sayso.core.base import JsonObject
from sayso.core.errors import Fault, Invalid
from sayso.core.wording.text import visible

Read = Callable[[str, str], Awaitable[str | None]]
"""Takes a prompt and the text to start from, and gives what was typed, or None on Esc."""

_EXAMPLES = {
    "date": "A date, such as 2027-01-31.",
    "date-time": "A local date and time, such as 2027-01-31 09:30.",
    "time": "A time, such as 09:30.",
    "json": "As JSON.",
}
_YES_AND_NO = {"y": "true", "n": "false"}


class _BackedOut(Exception):
    pass


class FormDialogue:
    """Asks for a form's fields. It keeps what was typed, so a refusal or Esc loses nothing."""

    def __init__(self, printer: Printer, read: Read, form: JsonObject) -> None:
        self._printer, self._read, self._schema = printer, read, form
        self._form = Form(form, ABSENT)

    async def fill(self, refused: Sequence[Fault] = ()) -> JsonObject | None:
        """Ask for every field, or only for those that were `refused`. None if they back out."""
        self._form.read()
        self._form.mark(refused)
        try:
            for part in (self._form.faulty if refused else []) or [self._form.root]:
                await self._ask(part)
        except _BackedOut:
            return None
        value: JsonObject = self._form.read()
        return value

    async def _ask(self, part: Part) -> None:
        if part.is_fixed:
            return None
        if part.key and not part.key.isdecimal():
            self._printer.write(self._printer.quote("", line_for(part, choices=False), "bold"))
        if isinstance(part, Field | Ticks):
            return await self._ask_one(part)
        if isinstance(part, Variants):
            await self._ask_one(part.chooser, part)
            return await self._ask(part.chosen) if part.chosen else None
        if not isinstance(part, Rows):
            for member in part.inner:
                await self._ask(member)
            return None
        thing = {"list": "an item", "map": "an entry", "object": "it"}[part.holds]
        for number, row in enumerate(part.rows, 1):
            if row.is_new or row.part.value is not ABSENT:
                typed = await self._line(f"Keep number {number}? (n, or Enter to go through it) ")
                row.is_kept = typed.strip().lower() not in ("n", "no")
            for each in row.parts if row.is_kept else ():
                await self._ask(each)
        while not part.is_full:
            typed = await self._line(f"Add {thing}? (y, or Enter to go on) ")
            if typed.strip().lower() not in ("y", "yes"):
                break
            for each in part.add().parts:
                await self._ask(each)
        return None

    async def _ask_one(self, part: Field | Ticks, of: Part | None = None) -> None:
        options = _offered(part)
        for number, label in enumerate(options.values(), 1):
            self._printer.write(self._printer.quote(f"[{number}]", label))
        chosen = part.ticked if isinstance(part, Ticks) else {part.text} - {""}
        kept = ", ".join(label for text, label in options.items() if text in chosen)
        name = "value" if part.key.isdecimal() else part.key or "value"
        prompt = visible(name + (f" (Enter keeps {kept})" if kept else "") + ": ")
        text = part.text if isinstance(part, Field) and not options else ""
        while True:
            text = await self._line(prompt, text)
            try:
                if isinstance(part, Ticks) and text.strip():
                    numbers = text.replace(",", " ").split()
                    part.ticked = {_chosen(options, each) for each in numbers if each != "0"}
                elif isinstance(part, Field) and (text.strip() or not options):
                    part.text = _chosen(options, text) if options else text
                self._check(of or part)
            except Invalid as error:
                self._printer.say(str(error), "red")
            else:
                return

    def _check(self, part: Part) -> None:
        value = self._form.read()
        if not (isinstance(part, Variants) and part.chosen):  # Its fields have yet to be asked for.
            self._form.mark(faults(self._schema, value))
        if part.fault:
            raise Invalid(part.fault)

    async def _line(self, prompt: str, text: str = "") -> str:
        if (typed := await self._read(prompt, text)) is None:
            raise _BackedOut
        return typed


def outline(form: JsonObject) -> str:
    """Say what each of a form's fields takes."""
    return "\n".join(map(line_for, Form(form, ABSENT).root.inner))


def line_for(part: Part, *, choices: bool = True) -> str:
    notes = [part.hint]
    if isinstance(part, Field | Ticks) and choices and (options := _offered(part)):
        listed = ", ".join(label for text, label in options.items() if text)
        notes.append(f"{'One' if isinstance(part, Field) else 'Any'} of: {listed}.")
    elif isinstance(part, Ticks):
        notes.append("Type the numbers of any choices, or 0 for none.")
    elif isinstance(part, Field):
        notes.append(_EXAMPLES.get(part.kind, ""))
    name = part.key + ("" if part.required else " (optional)")
    return ": ".join(filter(None, [name, " ".join(filter(None, notes))]))


def _offered(part: Field | Ticks) -> dict[str, str]:
    if isinstance(part, Field) and part.kind not in ("choice", "boolean"):
        return {}
    may_be_empty = part.shape.nullable or not part.required
    return {text: label for text, label in part.options.items() if text or may_be_empty}


def _chosen(options: dict[str, str], typed: str) -> str:
    by_number = {str(number): text for number, text in enumerate(options, 1)}
    short = {key: text for key, text in _YES_AND_NO.items() if text in options}
    # Among choices that are numbers themselves, "2" means that choice and not the second.
    by_name = {name.casefold(): text for text, label in options.items() for name in (text, label)}
    if (text := (by_number | short | by_name).get(typed.strip().casefold())) is None:
        raise Invalid(f"Type a number from 1 to {len(options)}, or the choice itself.")
    return text
