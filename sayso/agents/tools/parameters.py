"""A function tool's parameters: their JSON Schema, and validating JSON into Python values."""

import logging
from collections.abc import Callable, Collection, Iterator
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import ConfigDict, Field, TypeAdapter, with_config
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

from sayso.agents.tools.reading import by_validator
from sayso.agents.tools.secret_types import secret_keys
from sayso.core.arguments.annotations import annotation_of, fixed_keywords, signature_of
from sayso.core.arguments.canonical import SECRET_TYPES, key_of, plain
from sayso.core.arguments.decimals import validate_exactly
from sayso.core.arguments.forms import why
from sayso.core.arguments.rebuilding import Reading, exactly
from sayso.core.base import JsonObject
from sayso.core.errors import ConfigError
from sayso.core.masking.masks import mask
from sayso.core.wording.text import did_you_mean

log = logging.getLogger(__name__)

_CONFIG = ConfigDict(extra="forbid", validate_default=True)
# The kinds of Pydantic's core schema that call no code of the user's.
_PLAIN: tuple[str, ...] = ("typed-dict", "typed-dict-field", "default", "nullable", "literal")
_PLAIN += ("str", "int", "float", "bool")
# What other agent libraries pass to a tool, by package and class.
_FOREIGN_CONTEXTS = {
    ("pydantic_ai", "RunContext"),
    ("agents", "RunContextWrapper"),
    ("agents", "ToolContext"),
    ("google", "ToolContext"),
    ("langgraph", "ToolRuntime"),
    ("fastmcp", "Context"),
    ("mcp", "Context"),
}


class Untitled(GenerateJsonSchema):
    """Leaves out fields' titles, which only repeat their keys and cost tokens on every turn."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    """A function's parameters, and how to call it with them.

    `visible` holds the parameters that the model fills: all but those whose type is `context` and
    those that `functools.partial` has fixed.
    """

    def __init__(self, owner: str, function: Callable[..., Any], context: type) -> None:
        self.visible: dict[str, Parameter] = {}
        every, fixed = signature_of(function).parameters.items(), fixed_keywords(function)
        self._all = {name: parameter for name, parameter in every if name not in fixed}
        for name, parameter in self._all.items():
            if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
                raise ConfigError(f"{owner} takes {parameter}. Name each parameter instead.")
            annotation = _annotation(owner, function, parameter)
            if not _is(annotation, context):
                _refuse_contexts(owner, name, annotation, context)
                if name == "ctx" and parameter.annotation is Parameter.empty:
                    log.warning("%s takes `ctx` from the model. Type it `ToolContext`.", owner)
                self.visible[name] = parameter.replace(annotation=annotation)

    def arrange(self, values: dict[str, Any], ctx: object) -> tuple[list[Any], dict[str, Any]]:
        """Return the positional and keyword arguments for a call, with `ctx` filled in."""
        given = {name: ctx for name in self._all if name not in self.visible}
        given |= {name: values[name] for name in self.visible if name in values}
        by_place = [n for n, p in self._all.items() if p.kind is Parameter.POSITIONAL_ONLY]
        return [given.pop(name, self._all[name].default) for name in by_place], given


class Arguments:
    """The validator of one tool's arguments."""

    def __init__(
        self,
        owner: str,
        parameters: dict[str, Parameter],
        secret: Collection[str],
        public: Collection[str],
    ) -> None:
        try:
            hints = {name: _with_default(parameter) for name, parameter in parameters.items()}
            shape = with_config(_CONFIG)(TypedDict("Arguments", hints))  # type: ignore[operator]
            self._adapter: TypeAdapter[dict[str, Any]] = TypeAdapter(shape)
            self.schema = self._adapter.json_schema(schema_generator=Untitled)
            self._keys = {n: key_of(n, FieldInfo.from_annotation(h)) for n, h in hints.items()}
            typed = {k for n, h in hints.items() for k in secret_keys(self._keys[n], h, set())}
        except Exception as error:
            raise ConfigError(
                f"{owner} has a parameter that a model cannot send as JSON: {why(error)}. "
                "Use plain types, dataclasses or Pydantic models."
            ) from error
        core = list(_nodes(self._adapter.core_schema))
        if any(node.get("type") == "generator" for node in core):
            raise ConfigError(f"{owner} takes an iterable, which is checked late. Use a list.")
        # Nested models drop unknown keys by default. Refuse those keys, unless a model allows them.
        self._open = any(node.get("extra_fields_behavior") == "allow" for node in core)
        self.is_plain = is_plain(self._adapter.core_schema)
        self.schema.pop("title", None)
        self.secret = frozenset(typed | self._named(owner, "secret", secret))
        self.public = frozenset(self._named(owner, "public", public))
        for name in sorted(self.secret & self.public):
            raise ConfigError(f"{owner} lists {name!r} in `public`, but it is declared secret.")
        for name, field in _properties(self.schema):
            # Drop a secret default: the schema goes to the model and the ledger, unmasked.
            if mask({name: field.get("default")}, self.secret, self.public)[1]:
                del field["default"]

    def _named(self, owner: str, option: str, names: Collection[str]) -> set[str]:
        known = {name: name for name in keys_of(self.schema)} | self._keys
        for name in names:
            if name not in known:
                raise ConfigError(
                    f"{owner} lists {name!r} in `{option}`, but has no such argument."
                    + (did_you_mean(str(name), known) or f" It has: {', '.join(known) or 'none'}.")
                )
        return {known[name] for name in names}

    def read(self, raw: Any) -> Reading:
        """Validate what was sent. The reading's `value` has the Python values, by JSON key."""
        return by_validator(self._validate, raw, self.secret, self.public)

    def _validate(self, raw: JsonObject) -> dict[str, Any]:
        extra: Any = None if self._open else "forbid"
        values = validate_exactly(self._adapter, raw, extra=extra)
        return {self._keys[name]: value for name, value in values.items()}

    def values(self, arguments: JsonObject, raw: JsonObject) -> dict[str, Any] | None:
        """Convert canonical `arguments` to Python values, keyed by parameter name.

        Returns None if validation would change or refuse the arguments.
        """
        reading = exactly(self.read, raw, arguments)
        names = {key: name for name, key in self._keys.items()}
        return {names[key]: value for key, value in reading.value.items()} if reading else None


def _refuse_contexts(owner: str, name: str, annotation: Any, context: type) -> None:
    """Raise `ConfigError` if a type holds another library's context, or a nested `ToolContext`.

    Sayso would not fill in such a parameter, so the model would get to choose its value.
    """
    kind = get_origin(annotation) or annotation
    if isinstance(kind, type):
        foreign = (kind.__module__.partition(".")[0], kind.__name__) in _FOREIGN_CONTEXTS
        if foreign or context in kind.__mro__:
            raise ConfigError(
                f"{owner} takes {name!r}, which holds a {kind.__module__}.{kind.__name__}. Sayso "
                f"fills only a parameter whose type is `sayso.{context.__name__}`. Use that."
            )
    for argument in get_args(annotation):
        _refuse_contexts(owner, name, argument, context)


def _annotation(owner: str, function: Callable[..., Any], parameter: Parameter) -> Any:
    try:
        return annotation_of(function, parameter)
    except Exception as error:
        raise ConfigError(
            f"{owner}: the type of {parameter.name!r} cannot be read: {error}. "
            "Define or import it at the top level of the file, above the function."
        ) from error


def _is(annotation: Any, kind: type) -> bool:
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return any(_is(argument, kind) for argument in get_args(annotation))
    return annotation is kind


def _with_default(parameter: Parameter) -> Any:
    annotation, default = parameter.annotation, parameter.default
    if default is Parameter.empty:
        return annotation
    if default is None and not _takes_none(annotation):
        annotation = annotation | None
    if isinstance(default, FieldInfo):
        return Annotated[annotation, default]
    if isinstance(default, SECRET_TYPES):  # A default is validated as JSON, which has no secrets.
        default = default.get_secret_value()
    # Raise early if the default is not JSON. Reviewers see defaults, so every call would fail.
    plain(default)
    return Annotated[annotation, Field(default)]


def _takes_none(annotation: Any) -> bool:
    return _is(annotation, Any) or _is(annotation, type(None))


def is_plain(core_schema: Any) -> bool:
    """Tell whether validating by one of Pydantic's core schemas calls no code of the user's."""
    nodes = _nodes(core_schema)
    return all(n.get("type", "str") in _PLAIN and "default_factory" not in n for n in nodes)


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list | tuple):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(child)


def keys_of(schema: JsonObject) -> list[str]:
    """List the keys that a schema names, at any depth."""
    return list(dict.fromkeys(name for name, _ in _properties(schema)))


def _properties(schema: JsonObject) -> list[tuple[str, JsonObject]]:
    objects = [schema, *schema.get("$defs", {}).values()]
    return [field for each in objects for field in each.get("properties", {}).items()]
