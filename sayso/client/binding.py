"""A gated function's arguments: from Python to JSON for the reviewer, and back after an edit."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

from pydantic import (
    PydanticUndefinedAnnotation,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
)

from sayso.client.arguments import as_json
from sayso.client.edits import edited
from sayso.core.arguments.annotations import annotation_of, signature_of
from sayso.core.arguments.canonical import omitted, outermost
from sayso.core.base import JsonObject, explain
from sayso.core.errors import ConfigError, Invalid
from sayso.core.ids import digest, same_json
from sayso.core.wording.text import did_you_mean

_ANY: TypeAdapter[Any] = TypeAdapter(Any)
_Kind = inspect.Parameter


class Parameters:
    """The parameters of a gated function that reviewers see. `**kwargs` is spread into its keys."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        ignore: Collection[str],
        secret: Collection[str],
        public: Collection[str],
    ) -> None:
        self.name = name
        self.signature = signature_of(function)
        self._function = function
        every = self.signature.parameters
        self.rest = next((n for n, p in every.items() if p.kind is _Kind.VAR_KEYWORD), None)
        for unknown in () if self.rest else sorted({*ignore, *secret} - every.keys()):
            hint = did_you_mean(unknown, every)
            raise ConfigError(f"The gated function {name} has no parameter {unknown!r}.{hint}")
        self.ignored = {*ignore, *({"self", "cls"} & set(list(every)[:1]))}
        self.secret, self.public = set(secret), set(public)
        for both in sorted(self.secret & self.public):
            raise ConfigError(f"The gate on {name} lists {both!r} as both secret and public.")
        self.named = [n for n in every if n not in self.ignored and n != self.rest]

    @functools.cached_property
    def adapters(self) -> dict[str, TypeAdapter[Any]]:
        """The validators, made at the first call, when forward references can be resolved."""
        return {name: self._adapter(self.signature.parameters[name]) for name in self.named}

    @functools.cached_property
    def schema(self) -> JsonObject:
        """The JSON Schema that a reviewer's edit must fit."""
        schemas, shared = TypeAdapter.json_schemas(
            [(name, "validation", adapter) for name, adapter in self.adapters.items()]
        )
        return {
            "type": "object",
            "properties": {name: schema for (name, _), schema in schemas.items()},
            "required": self.named,
            "additionalProperties": self.rest is not None,
            **shared,
        }

    @functools.cached_property
    def returns(self) -> Any:
        """The return annotation, or `Any` if it cannot be resolved."""
        annotation = self.signature.return_annotation
        returned = _Kind("result", _Kind.KEYWORD_ONLY, annotation=annotation)
        try:
            return annotation_of(self._function, returned)
        except Exception:  # An annotation that is text is evaluated, and may raise anything.
            return Any

    def _adapter(self, parameter: inspect.Parameter) -> TypeAdapter[Any]:
        """Make a validator. With no annotation that Pydantic can read, it takes any JSON."""
        many = parameter.kind is _Kind.VAR_POSITIONAL
        try:
            hint = annotation_of(self._function, parameter)
            adapter: TypeAdapter[Any] = TypeAdapter(tuple[hint, ...] if many else hint)  # type: ignore[valid-type]
            adapter.json_schema()
        except (NameError, TypeError, PydanticUserError, PydanticUndefinedAnnotation):
            return TypeAdapter(tuple[Any, ...]) if many else _ANY
        return adapter


class Binding:
    """One call of a gated function."""

    def __init__(self, parameters: Parameters, args: tuple[Any, ...], kwargs: JsonObject) -> None:
        self._parameters = parameters
        self._bound = parameters.signature.bind(*args, **kwargs)
        passed = set(self._bound.arguments)
        self._bound.apply_defaults()
        given = self._bound.arguments
        extra = given.get(parameters.rest or "", {})
        self._kept = {name: value for name, value in extra.items() if name in parameters.ignored}
        self._values = {name: given[name] for name in parameters.named}
        if parameters.rest in parameters.ignored:
            self._kept = extra
        for name in (name for name in extra if name not in self._kept):
            if name in self._values:
                raise Invalid(f"{parameters.name} was given two arguments named {name!r}.")
            self._values[name] = extra[name]
        self.secret = parameters.secret | (
            set(extra) if parameters.rest in parameters.secret else set()
        )
        self.arguments = {name: self._json(name, value) for name, value in self._values.items()}
        sent = {name: value for name, value in self._values.items() if name in {*passed, *extra}}
        try:
            self.omitted = outermost(omitted(self._values, sent))
        # `omitted` cannot look inside a field with no JSON form.
        except (ValueError, RecursionError):
            self.omitted = tuple(name for name in self._values if name not in sent)

    def approved(self, arguments: JsonObject) -> inspect.BoundArguments:
        """Convert the approved JSON back to the function's arguments.

        An argument that was not edited is the very object that the caller passed.
        """
        parameters = self._parameters
        values = {name: self._value(name, value) for name, value in arguments.items()}
        self._bound.arguments.update({name: values.pop(name) for name in parameters.named})
        if parameters.rest:
            for name in values.keys() & parameters.ignored:
                raise Invalid(f"The edit of {parameters.name} sets {name!r}, which is ignored.")
            self._bound.arguments[parameters.rest] = values | self._kept
        return self._bound

    def _value(self, name: str, approved: Any) -> Any:
        # Convert the object again, since other code may have changed it during the wait.
        own = name in self._values
        if own and digest(self._json(name, self._values[name])) == digest(approved):
            return self._values[name]
        adapter = self._parameters.adapters.get(name, _ANY)
        try:
            before = self._json(name, self._values[name]) if own else None
            value = adapter.validate_python(edited(self._values.get(name), before, approved))
            once = self._json(name, value)
            # A validator may normalise the edit, but a second validation must change nothing more.
            again = edited(self._values.get(name), before, once)
            if (
                same_json(once, approved)
                or self._json(name, adapter.validate_python(again)) == once
            ):
                return value
            fault = "its validators change it, so it would not run as written"
        except ValidationError as error:
            fault = explain(error)
        raise Invalid(f"The edit of {self._parameters.name}'s argument {name!r} is unfit: {fault}.")

    def _json(self, name: str, value: Any) -> Any:
        try:
            return as_json(value, name, self.secret)
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise Invalid(
                f"{self._parameters.name}'s argument {name!r}, a {type(value).__name__}, cannot be "
                f"shown as JSON. If reviewers need not see it, use gate(ignore=[{name!r}])."
            ) from None
