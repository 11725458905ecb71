"""Applying only the removals of rights from a config file that was refused.

A person who is removed must lose access even if the same file has a mistake, such as a rule that
still names them. Nothing that a refused file adds takes effect.

Besides people and services, a refused file takes away any of these that it removes or changes: a
person's groups, `admin`, `email` and `slack`; a service's `agents`; a channel's `can_decide`; and
`oidc`, with its mapped groups and `trust_email`. A section that is not valid YAML takes away only
the people or services whose names are gone from the file.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from sayso.config import reading, variables
from sayso.config.building import KEYS
from sayso.config.config import Config
from sayso.config.reloading.truncation import Lines, Loss
from sayso.config.sections import OidcOptions
from sayso.config.source import Source
from sayso.core.base import JsonObject
from sayso.core.errors import ConfigError
from sayso.core.people.members import folded, holder_of, is_same_holder
from sayso.core.people.principals import Principal
from sayso.core.wording.text import union
from sayso.policy.rules import is_glob, matches

_SECTIONS = ("people", "services", "channels", "oidc")
_SECTION_START = re.compile(r"""^["']?(\w+)["']? *:""", re.MULTILINE)
_KEY = re.compile(r"""^[ \t]*+["']?([^"':\n]*+)["']?:""", re.MULTILINE)
_WORD = r"[\w@.+-]++"
_MAY_BE_A_NAME = re.compile(rf"""^[ \t]*+["']?({_WORD})|({_WORD})(["']? *:)?""", re.MULTILINE)
_BOOLEAN = TypeAdapter(bool)


@dataclass(frozen=True)
class Salvage:
    """What a refused file says about who may act."""

    sections: Mapping[str, JsonObject] = field(default_factory=dict)
    """The sections that could be read. A section that was deleted is present and empty."""
    leavers: frozenset[str] = frozenset()
    """The people and services that were certainly deleted, and not just lost to truncation."""


class _Lenient(Source):
    def fault(self, place: Any, message: str, line: int = 0) -> None:
        """Ignore it. The file's mistakes have been reported already."""


def salvage(text: str, data: Any, good: Config) -> Salvage:
    """Read what a refused file says about who may act, compared with the last `good` config.

    `data` is the parsed file, or None if it did not parse.
    """
    if not isinstance(data, dict):
        data = dict(_section_by_section(text))
    if not (data and good.lines):
        return Salvage()
    lines, last = Lines.of(text), list(data)[-1]
    cut, is_whole = lines.cut_from(good.lines), lines.ends_like(good.lines)
    old_last = [place[0] for place in good.source.lines if len(place) == 1][-1:]
    stops_early = cut is not None and cut.loss == Loss.MORE and [last] != old_last
    unknown = {key: value for key, value in data.items() if key not in KEYS}
    starts = Counter(_SECTION_START.findall(text))
    sections, leavers = {}, set[str]()
    for key in _SECTIONS:
        is_followed = key in data and key != last
        if starts[key] > 1 or (stops_early and not is_followed):
            continue
        if key not in data and (unknown or key == "people"):  # The section's key may be misspelt.
            continue
        names = {"people": good.people, "services": good.services}.get(key, {})
        entries = _filled(data.get(key) or {}, good)
        if entries is None and names and isinstance(data[key], str) and "\ufffd" not in data[key]:
            # The section is not valid YAML, perhaps from a typo in the next section's first line.
            entries = {name: good.outline[key][name] for name in _still_written(names, text)}
        if entries is not None:
            misplaced = _misplaced(entries, unknown) & names.keys()
            sections[key] = {name: good.outline.get(key, {}).get(name) for name in misplaced}
            sections[key] |= entries
            if is_followed or (is_whole and not cut):
                leavers |= names.keys() - sections[key].keys()
    # A YAML mistake can drop a name from the parsed data although the text still has it.
    return Salvage(sections, frozenset(leavers.difference(_KEY.findall(text))))


def _still_written(names: Collection[str], text: str) -> list[str]:
    """Return the `names` that the text still seems to define: they start a line or precede a colon.

    A name with unusual characters cannot be searched for, so it is assumed to be there.
    """
    found = _MAY_BE_A_NAME.findall(text)
    written = {first or word for first, word, colon in found if first or colon}
    return [name for name in names if name in written or not re.fullmatch(_WORD, name)]


def _filled(section: Any, good: Config) -> JsonObject | None:
    try:
        entries = variables.substitute(section, _Lenient("", {}, good.source.environment))
    except ConfigError:  # It is too large.
        return None
    return entries if isinstance(entries, dict) else None


def _section_by_section(text: str) -> Iterator[tuple[str, Any]]:
    """Parse each section of an invalid YAML file alone. A section that fails stays as text."""
    starts = list(_SECTION_START.finditer(text))
    ends = [start.start() for start in starts[1:]] + [len(text)] * bool(starts)
    for start, end in zip(starts, ends, strict=True):
        key, part = start[1], text[start.start() : end]
        found = part
        if key in _SECTIONS and "\ufffd" not in part:  # U+FFFD marks bytes that did not decode.
            with suppress(ConfigError):
                parsed = reading.parse(part, _Lenient(""))
                found = parsed[key] if isinstance(parsed, dict) and [*parsed] == [key] else part
        yield key, found


def _misplaced(entries: JsonObject, unknown: JsonObject) -> set[str]:
    """List the names of entries that are still in the file, but are indented wrongly."""
    mappings = (each for each in (*entries.values(), *unknown.values()) if isinstance(each, dict))
    return {*unknown, *(key for each in mappings for key in each)} - Principal.model_fields.keys()


def narrowed(good: Config, sections: Mapping[str, JsonObject]) -> Config:
    """Return the last good config, keeping only the rights that the refused file gives too.

    `sections` are those that `salvage` read from that file. A section that is not among them takes
    nothing away.
    """
    people, services, channels, oidc = good.people, good.services, good.channels, good.oidc
    if (entries := sections.get("people")) is not None:
        is_mapped = bool(good.roster.mapped)
        kept = (
            _person(p, _fields(entries[n]), is_mapped) for n, p in people.items() if n in entries
        )
        people = {person.name: person for person in kept if person}
    if (entries := sections.get("services")) is not None:
        services = {
            n: _service(s, _fields(entries[n])) for n, s in services.items() if n in entries
        }
    if (entries := sections.get("channels")) is not None:
        channels = channels | {
            name: channels[name].but(can_decide=False)
            for name in good.outline.get("channels", ())
            if not _is_true(_fields(entries.get(name)).get("can_decide"))
        }
    if oidc and (entries := sections.get("oidc")) is not None:
        oidc = _oidc(oidc, entries) if entries else None
    return replace(good, people=people, services=services, channels=channels, oidc=oidc)


def _person(person: Principal, entry: JsonObject, is_mapped: bool) -> Principal | None:
    email, slack = (str(entry.get(key) or "") for key in ("email", "slack"))
    keeps_email = folded(email) == folded(person.email or "")
    if not is_same_holder(holder_of(person), holder_of(person.but(email=email, slack=slack))):
        return None
    if is_mapped and not keeps_email:  # They could sign in under the new address, and vote twice.
        return None
    return person.but(
        groups=tuple(group for group in person.groups if group in _names(entry.get("groups"))),
        admin=person.admin and _is_true(entry.get("admin")),
        email=person.email if keeps_email else None,
        slack=person.slack if slack == person.slack else None,
    )


def _service(service: Principal, entry: JsonObject) -> Principal:
    def within(patterns: tuple[str, ...], others: tuple[str, ...]) -> list[str]:
        return [
            each
            for each in patterns
            if each in others or "*" in others or (not is_glob(each) and matches(each, others))
        ]

    old, new = service.agents, _names(entry.get("agents", "*"))
    end_users = service.end_users and entry.get("end_users") is True
    return service.but(agents=union(within(old, new), within(new, old)), end_users=end_users)


def _oidc(oidc: OidcOptions, entry: JsonObject) -> OidcOptions:
    mapped = _fields(entry.get("groups"))
    groups = {
        theirs: tuple(group for group in ours if group in _names(mapped.get(theirs)))
        for theirs, ours in oidc.groups.items()
    }
    trusts = oidc.trust_email and _is_true(entry.get("trust_email"))
    return oidc.but(groups=groups, trust_email=trusts)


def _fields(entry: Any) -> JsonObject:
    return entry if isinstance(entry, dict) else {}


def _names(value: Any) -> tuple[str, ...]:
    listed = value if isinstance(value, list) else [value]
    return tuple(each for each in listed if isinstance(each, str))


def _is_true(value: Any) -> bool:
    try:
        return _BOOLEAN.validate_python(value)
    except ValidationError:
        return False
