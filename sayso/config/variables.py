"""Expanding `${NAME}` in a config, and keeping the expanded secrets out of the stored policy."""

import re
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from sayso.config.source import Place, Source
from sayso.core.base import JsonObject

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-((?:(?!\$\{)[^}])*))?\})?")
_MOST_CHARS = 4_000_000
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_COMPARED = re.compile(r"[<>]=? *\0|\0 *[<>]")
_FAILING = 'dyn({})["a variable that another process has another value for"]'


def substitute(data: Any, source: Source) -> Any:
    """Expand `${NAME}` and `${NAME:-default}` in a config's values.

    This happens after parsing, so that a variable's value cannot inject YAML.
    """
    return _Filler(source).fill(data, ())


class _Filler:
    def __init__(self, source: Source) -> None:
        self._source, self._chars = source, 0

    def fill(self, data: Any, place: Place) -> Any:
        if isinstance(data, dict):
            return {self._counted(str(k)): self.fill(v, (*place, str(k))) for k, v in data.items()}
        if isinstance(data, list | tuple):
            return [self.fill(item, (*place, index)) for index, item in enumerate(data)]
        if not isinstance(data, str):
            return data
        source, faults = self._source, list[str]()
        filled = _VARIABLE.sub(lambda match: self._value(match, place, faults), self._counted(data))
        for fault in dict.fromkeys(faults):
            source.fault(place, fault)
        if faults:
            source.unreadable.add(place)
        elif place in source.variables:
            concealed = _VARIABLE.sub(self._unless_secret, data)
            if concealed != filled:
                source.concealed[place] = concealed
        return filled

    def _counted(self, text: str) -> str:
        self._chars += len(text)
        if self._chars > _MOST_CHARS:
            limit = f"{_MOST_CHARS:,} characters once its aliases and variables are filled in"
            self._source.refuse_as_too_large(limit)
        return text

    def _value(self, match: re.Match[str], place: Place, faults: list[str]) -> str:
        (name, default), environment = match.groups(), self._source.environment
        if match[0] == "$${":
            return "${"
        if name is None:
            faults.append("Write ${NAME} or ${NAME:-default}, or $${ for a literal ${.")
            return ""
        if default is None and name not in environment:
            faults.append(
                f"The environment variable {name} is not set. "
                f"Set it, or give a default: ${{{name}:-value}}."
            )
        self._source.variables.setdefault(place, set()).add((name, default or ""))
        return self._counted(environment.get(name) or default or "")

    def _unless_secret(self, match: re.Match[str]) -> str:
        """Expand one `${NAME}` only if its value is taken to be no secret.

        That is so if its default applies, or if it is a number beside `<` or `>`, as in `args.n <=
        ${MAX}`.
        """
        (name, default), text, (start, end) = match.groups(), match.string, match.span()
        if name is None:
            return match[0]
        if not (value := self._source.environment.get(name)):
            return default or ""
        around = f"{text[max(0, start - 8) : start]}\0{text[end : end + 8]}"
        return value if _NUMBER.fullmatch(value) and _COMPARED.search(around) else f"${{{name}}}"


def with_texts(document: JsonObject, texts: Iterable[tuple[Place, str]]) -> JsonObject:
    """Copy a policy's document, putting each of the `texts` at the place that it is paired with."""
    copy = deepcopy(document)
    for place, text in texts:
        _at(copy, place[:-1])[place[-1]] = text
    return copy


def revealed(document: JsonObject, concealed: Iterable[Place]) -> JsonObject:
    """Expand a stored policy's variables from this process's environment. Raises `ConfigError`."""
    source = Source("The stored policy")
    return with_texts(document, [(at, substitute(_at(document, at), source)) for at in concealed])


def failing(document: JsonObject, concealed: Iterable[Place]) -> JsonObject:
    """Copy a stored policy, with an expression that always fails at each `concealed` place.

    This is for another process's policy, when this process lacks the same values for its variables.
    An expression that fails can never allow a call.
    """
    return with_texts(document, [(place, _FAILING) for place in concealed])


def _at(data: Any, place: Place) -> Any:
    for part in place:
        data = data[part]
    return data
