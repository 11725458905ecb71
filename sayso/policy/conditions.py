"""CEL conditions and expressions over a call. They raise rather than give a misleading answer."""

import copy
import math
import operator
import re
import threading
from collections.abc import Collection
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError

from sayso.core.calls.verdicts import Call
from sayso.core.errors import Invalid
from sayso.core.json.exact import Number, exact, holds_number, replace_numbers
from sayso.core.limits import MAX_DEPTH
from sayso.core.wording.text import did_you_mean, union, visible
from sayso.policy import functions, syntax
from sayso.policy.comparing import WRONG_TYPE
from sayso.policy.functions import ENVIRONMENT, OURS, TEXT_VARIABLES
from sayso.policy.spellings import respelt
from sayso.policy.strictness import strict

# The library does not promise thread safety, and builds a program on its first evaluation.
_LIBRARY = threading.Lock()

_ERROR = cel.Type.ERROR
_UNFIT_TEXT = re.compile("[\0\ud800-\udfff]")
_OBJECTS = {
    "args": ("the arguments are", "an argument"),
    "context": ("the context is", "a value of the context"),
    "facts": ("the facts are", "a fact"),
}
_SPELLINGS = (
    *(*_OBJECTS, *TEXT_VARIABLES, "true", "false", "null", "has", "size", "under", "matches"),
    *("contains", "startsWith", "endsWith", "lowerAscii", "exists", "all", "double", "string"),
    *functions.PARSING,
)
_ORDERINGS = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_LARGEST_EXACT = 2.0**53
_TYPE_WORDS = {"string": "text", "int64": "int", "uint64": "int", "null_type": "null"}
_KNOWN_FAILURES = {
    "out of range": "a number is too large for a condition",
    "overflow": "a number is too large for a condition",
    "by zero": "it divides by zero",
    "cannot convert": "a value cannot be converted to the type asked for",
    "regular expression": "a regular expression is invalid",
    "budget exceeded": "a list is too long for a condition to go through",
    "index": "an index is outside its list",
}


class ConditionError(Exception):
    """A condition could not be evaluated.

    The message is worded to follow "because", and quotes no argument's value. Besides a missing key
    or a wrong type, the cause may be a loop over more than about 10,000 items, or an object that
    holds a NUL, a lone surrogate or an integer beyond 64 bits.
    """

    def __init__(self, message: str, wrong_types: Collection[str] | None = None) -> None:
        super().__init__(message)
        self.wrong_types = wrong_types
        """None unless a value had the wrong type. Then it lists the types, if they are known."""

    @property
    def arithmetic_hint(self) -> str:
        """A sentence to append if arithmetic mixed ints with doubles, and otherwise ""."""
        mixed = {"double", "int"} <= set(self.wrong_types or ())
        return " Arithmetic does not mix them: write args.x * 2.0 > 100.0." if mixed else ""


class Inputs:
    """A call as CEL sees it. Share an instance among conditions, so the call is inspected once."""

    def __init__(self, call: Call) -> None:
        given = {"args": call.arguments, "context": call.context, "facts": call.facts}
        self.objects = replace_numbers(given, _as_double) if holds_number(given) else given
        self.names: dict[str, str] = {name: getattr(call, name) or "" for name in TEXT_VARIABLES}
        self._facts_failed = call.facts_failed
        self._values: dict[tuple[str, ...], Any] = {}

    @cached_property
    def flaws(self) -> dict[str, str]:
        """Why each variable is unsafe to give to CEL, by name. Sound variables are left out.

        An expression that reads such a variable fails, since CEL would silently misread it. A flaw
        in a text variable such as `tool` has the key "", and makes every expression fail.
        """
        found = {name: _flaw(value, *_OBJECTS[name]) for name, value in self.objects.items()}
        if _UNFIT_TEXT.search("".join(self.names.values())):
            found[""] = "a name holds a NUL character or a lone surrogate"
        if self._facts_failed:
            found["facts"] = "the facts could not be looked up"
        return {name: flaw for name, flaw in found.items() if flaw}

    @cached_property
    def activation(self) -> Any:
        sound = {name: value for name, value in self.objects.items() if name not in self.flaws}
        return ENVIRONMENT.Activation(data=self.names | sound)

    def at(self, path: tuple[str, ...]) -> Any:
        """Return the value that CEL would find at a path that starts with a variable, or None."""
        if path not in self._values:
            value: Any = self.names | self.objects
            try:  # One integer that is too large makes its whole variable unreadable.
                expression(f"size({path[0]})").value(self)
            except ConditionError:
                value = None
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            self._values[path] = value
        return self._values[path]


def _as_double(number: Number) -> float:
    """Convert an exact number to a float for CEL, without making it equal to a rule's limit.

    20.00000000000000001 would round to 20.0, and pass `<= 20`. So if rounding lands on a short
    number, such as a person might write in a rule, take the next float on the exact number's side.
    """
    nearest = float(number)
    could_be_a_limit = float(f"{nearest:.15g}") == nearest
    side = exact(number).compare(exact(nearest))
    return math.nextafter(nearest, math.inf * int(side)) if side and could_be_a_limit else nearest


def _flaw(value: Any, whole: str, member: str) -> str | None:
    stack: list[tuple[Any, int]] = [([value], 0)]
    while stack:
        items, depth = stack.pop()
        if depth > MAX_DEPTH:
            return f"{whole} nested deeper than {MAX_DEPTH}"
        for item in items:
            if isinstance(item, str):
                if _UNFIT_TEXT.search(item):
                    return f"{member} holds a NUL character or a lone surrogate"
            elif isinstance(item, dict):
                stack.append(([*item, *item.values()], depth + 1))
            elif isinstance(item, list | tuple):
                stack.append((item, depth + 1))
            elif isinstance(item, float):
                if not math.isfinite(item):
                    return f"{member} is NaN or infinite"
            elif item is not None and not isinstance(item, int):
                return f"{member} is not a JSON value"
    return None


class Expression:
    """Compiled CEL. Raises `Invalid` if the source does not compile. Thread-safe."""

    def __init__(self, source: str, noun: str = "expression") -> None:
        self.source = source
        try:
            with _LIBRARY:
                program = _compile(source, noun)
                self.gives = str(program.return_type()).partition("<")[0]
                """The CEL type of its value, such as `BOOL`. `DYN` if that depends on the call."""
                compiled = program.serialize()
                self._program = ENVIRONMENT.deserialize(strict(syntax.Tree(compiled)).serialize())
                self.tree = tree = syntax.Tree(compiled)
                _check_patterns(tree)
                _check_parsing(tree)
        except (DecodeError, RuntimeError):  # Protobuf allows less nesting than the CEL parser.
            raise Invalid(f"The {noun} does not compile: it is nested too deeply.") from None
        found = [(syntax.argument_path(node), node) for node in tree.nodes]
        self.variables = frozenset(node.name.text for node in tree.nodes) | {""}
        self.arguments = tuple(dict.fromkeys(path for path, _ in found if path))
        """The arguments that it reads by name, each as a path of keys."""
        self.optional = frozenset(p for p, node in found if p and syntax.tests_presence(node))
        """The arguments whose presence it tests, and which may therefore be missing."""
        paths = (syntax.path_of(node, self.variables & _OBJECTS.keys()) for node in tree.nodes)
        self._read = [path for path in paths if len(path) > 1]

    def value(self, call: Call | Inputs) -> Any:
        """Evaluate the expression, or raise `ConditionError`."""
        inputs = call if isinstance(call, Inputs) else Inputs(call)
        for name, flaw in inputs.flaws.items():
            if name in self.variables:
                raise ConditionError(flaw)
        try:
            with _LIBRARY:
                # The result is always truthy, and an error is returned rather than raised.
                result = self._program.eval(inputs.activation)
                if result.type() != _ERROR:
                    return result.plain_value()
                failure = str(result.value())
        except Exception as error:
            failure = str(error)
        raise self._error(failure)

    def _error(self, failure: str) -> ConditionError:
        """Classify the library's failure, which is only text and may quote an argument."""
        detail = failure.partition(": ")[2]
        if detail.startswith(WRONG_TYPE):
            return ConditionError(detail.removeprefix(WRONG_TYPE), ())
        if detail.startswith(OURS):
            return ConditionError(detail.removeprefix(OURS))
        if detail.startswith(("Key not found", "no_such_field")):
            named = {
                p[0]: ".".join(p) for p in self._read[::-1] if detail.endswith(f' : "{p[-1]}"')
            }
            missing = " or no ".join(sorted(named.values()))
            return ConditionError(f"the call has no {missing}" if named else "a key is missing")
        if detail.startswith("No matching overloads"):
            kinds = re.findall(r"\b(string|u?int64|double|bool|list|map|null_type)\b[,)<]", detail)
            types = [_TYPE_WORDS.get(kind, kind) for kind in kinds]
            given = f" (it was given {' and '.join(types)})" if types else ""
            return ConditionError(f"a value has the wrong type{given}", types)
        causes = (cause for sign, cause in _KNOWN_FAILURES.items() if sign in detail.lower())
        return ConditionError(next(causes, "a value does not fit what is done with it"))


class Condition(Expression):
    """A compiled `when`."""

    def __init__(self, source: str) -> None:
        super().__init__(source, "condition")
        if self.gives not in ("BOOL", "DYN"):
            raise Invalid("The condition must be true or false, like args.amount > 100.")
        required = list(self.tree.required([*_OBJECTS, *TEXT_VARIABLES]))
        self._names: dict[str, list[str]] = {}
        """For `tool`, `agent` and `server`: the strings that it compares directly with each."""
        for path, literals in self.tree.compared(("tool", "agent", "server")):
            self._names.setdefault(path[0], []).extend(t for t in literals if isinstance(t, str))
        self._texts = [
            (path, set(literals))
            for path, function, literals in required
            if function in ("_==_", "@in") and all(isinstance(each, str) for each in literals)
        ]
        self._bounds = [
            (path, _ORDERINGS[function], literals[0])
            for path, function, literals in required
            if function in _ORDERINGS and is_exact(literals[0])
        ]

    def holds(self, call: Call | Inputs) -> bool:
        """Evaluate the condition, or raise `ConditionError` if it is neither true nor false."""
        value = self.value(call)
        if not isinstance(value, bool):
            raise ConditionError("it gave neither true nor false", ())
        return value

    def other_spellings(self, call: Call) -> list[dict[str, Any]]:
        """List other spellings of a call's tool, agent and server to try this condition with.

        For a call to `Drop_Table`, the condition `tool == 'drop_table'` gives `[{"tool":
        "drop_table"}]`. The spellings come from the condition's strings. A regular expression is
        not interpreted, so it matches a name only as it is written.
        """
        choices = {}
        for key, texts in self._names.items():
            name = getattr(call, key) or ""
            # If the condition has this exact spelling, assume that its author means to tell it
            # apart from similar names, and try no others.
            others = () if name in texts else respelt(name, [*texts, *self._loose_texts])
            choices[key] = union([name], others)
        return [dict(zip(choices, names, strict=True)) for names in product(*choices.values())][1:]

    @cached_property
    def _loose_texts(self) -> tuple[str, ...]:
        """The condition's strings that are not compared directly with a variable, and their pieces.

        They may still hold a name, as `'a/B'` does in `server + '/' + tool == 'a/B'`.
        """
        paths = self.tree.compared([*_OBJECTS, *TEXT_VARIABLES])
        direct = {text for _, literals in paths for text in literals}
        texts = [t for t in map(syntax.text_of, self.tree.nodes) if t and t not in direct]
        return union(texts, *(filter(None, re.split("[/:]|__", text)) for text in texts))

    def is_surely_false(self, inputs: Inputs) -> bool:
        """Return True if the condition is false for a call, and False if it is true or fails.

        This is a fast filter. CEL is not run if the condition requires a string that the call
        lacks, or a number in another range. So a rule for each of a thousand cost centres costs
        little.
        """
        if inputs.flaws and not self.variables.isdisjoint(inputs.flaws):
            return False
        for path, texts in self._texts:
            if isinstance(value := inputs.at(path), str) and value not in texts:
                return True
        for path, compare, bound in self._bounds:
            if is_exact(value := inputs.at(path)) and not compare(value, bound):
                return True
        try:
            return self.value(inputs) is False
        except ConditionError:
            return False

    def check_every_part(self, call: Call) -> None:
        """Raise `ConditionError` if the condition fails, or if any part of it has a wrong type.

        Each operand of `&&` and `||` is also evaluated alone, since short-circuiting could hide its
        error.
        """
        self.holds(call)
        with _LIBRARY:
            whole = self._program.serialize()
        for operand in syntax.Tree(whole).parts():
            alone = copy.copy(self)
            with _LIBRARY:
                alone._program = ENVIRONMENT.deserialize(operand)
            try:
                alone.holds(call)
            except ConditionError as error:
                if error.wrong_types is not None:
                    raise


def is_exact(value: Any) -> bool:
    """Tell whether this is a number that Python and CEL compare alike, whole or not."""
    return type(value) in (int, float, Number) and abs(value) < _LARGEST_EXACT


# Cached, so that a reload of the config compiles only what has changed.
condition = lru_cache(8192)(Condition)
expression = lru_cache(8192)(Expression)


def _compile(source: str, noun: str) -> cel.Expression:
    if not source.strip():
        raise Invalid(
            f"The {noun} is empty. Write one like args.amount{' > 100' * (noun == 'condition')}."
        )
    if _UNFIT_TEXT.search(source):
        raise Invalid(f"The {noun} holds a NUL character or a lone surrogate.")
    try:
        return ENVIRONMENT.compile(source)
    except (RuntimeError, ValueError) as error:
        raise Invalid(f"The {noun} does not compile: {_complaint(source, error)}") from None


def _complaint(source: str, error: Exception) -> str:
    found = re.search(r"<input>:-?\d+:(-?\d+): (.*)", str(error))
    text = re.sub(r" \(in container ''\)| \[[A-Z_]+\]$", "", found[2] if found else str(error))
    text = visible(text) + (f" (column {found[1]})." if found else ".")
    if name := re.search(r"undeclared reference to '(\w+)", text):
        hint = did_you_mean(name[1], _SPELLINGS)
        return text + (hint or f" An argument is written args.{name[1]}, and text needs quotes.")
    if re.search(r"\s(and|or)\s|\bnot\s|[^=!<>]=[^=]", source):
        return f"{text} CEL writes && for and, || for or, ! for not, and == for equality."
    return text


def _check_patterns(tree: syntax.Tree) -> None:
    """Check regular expressions now. The library would wait for a call that reaches them."""
    for call in tree.calls("matches"):
        if (pattern := syntax.text_of(call.args[-1])) is not None:
            result = ENVIRONMENT.compile("''.matches(tool)").eval(data={"tool": pattern})
            if result.type() == cel.Type.ERROR:
                cause = visible(str(result.value()).partition(": ")[2])
                raise Invalid(f"The condition does not compile: {cause}. Patterns use RE2 syntax.")


def _check_parsing(tree: syntax.Tree) -> None:
    """Check literal command lists and SQL dialects now, rather than when a call reaches them."""
    for call in tree.calls(*functions.SHELL_LISTS, "onlySelects"):
        given, is_sql = call.args[-1], call.function == "onlySelects"
        if given.HasField("list") and not given.list.elements:
            raise Invalid(f"The condition does not compile: {call.function}() has an empty list.")
        for text in map(syntax.text_of, given.list.elements or [given]):
            if text is not None:
                trial = f"''.{call.function}({'tool' if is_sql else '[tool]'})"
                result = ENVIRONMENT.compile(trial).eval(data={"tool": text})
                if result.type() == cel.Type.ERROR:
                    cause = str(result.value()).partition(OURS)[2]
                    found = f"It has {visible(text)!r}."
                    raise Invalid(f"The condition does not compile: {cause}. {found}")
