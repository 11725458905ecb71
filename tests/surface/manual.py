"""Which facts the user docs and the examples show. Only those are promised."""

import re
from pathlib import Path

_FOR_USERS = ("README.md", "docs/*", "docs/reference/*", "examples/*/*")
_FOR_CONTRIBUTORS = {"architecture.md", "performance.md"}
_FENCED = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)


class Manual:
    """The code in a checkout's README, docs and examples. Prose does not count.

    Names are matched as words, so a field is shown if any field of that name is.
    """

    def __init__(self, root: Path) -> None:
        inline, blocks = [], []
        for path in (path for pattern in _FOR_USERS for path in root.glob(pattern)):
            if path.suffix in (".py", ".yaml"):
                blocks.append(path.read_text())
            elif path.suffix == ".md" and path.name not in _FOR_CONTRIBUTORS:
                blocks += _FENCED.findall(text := path.read_text())
                inline += re.findall(r"`([^`]+)`", _FENCED.sub("", text))
        self._code = "\n".join([*inline, *blocks])
        # Blocks have comments and strings too, so a word there counts only where it is a name.
        named = re.findall(r"""(?<=[.@])\w+|\w+(?=["']?[:=(])|\b[A-Z]\w+""", "\n".join(blocks))
        imported = re.findall(r"from sayso\S* import (.*)", self._code)
        self._names = {*named, *re.findall(r"\w+", " ".join([*inline, *imported]))}

    def shows(self, fact: str) -> bool:
        area, _, rest = fact.partition(" ")
        return getattr(self, f"_{area}")(rest)

    def _python(self, fact: str) -> bool:
        path = re.sub(r"^([a-z]+\.)+", "", fact.split()[0])  # `facts.py` chooses the modules.
        names = path.split(".") + re.findall(r" takes (?!any )(\w+)", fact)
        return self._has(*(name for name in names if not name.startswith("__")))

    def _command(self, fact: str) -> bool:
        words = re.split(r" takes | requires | --| argument ", fact)[0].split()
        return all(map(self._spells, [*words, *re.findall(r"(?<= )--?[\w-]+", fact)[:1]]))

    def _http(self, fact: str) -> bool:
        method, target, *_ = fact.split()
        if method == "model":
            return self._has(target.partition(".")[2].removesuffix("[]"))
        path = re.sub(r"\\\{\w+\\\}", r"[^/\\s]+", re.escape(target))
        is_route = re.search(rf"(?<!/v1){path}(?![\w/-])", self._code) is not None
        return is_route and self._has(*re.findall(r" query (\w+)", fact))

    def _temporal(self, fact: str) -> bool:
        name = fact.removeprefix("task ").split()[1]
        return self._spells(name) and self._has(*re.findall(r" signal (\w+)", fact))

    def _config(self, fact: str) -> bool:
        return self._has(*re.findall(r"\w+", fact))

    def _has(self, *names: str) -> bool:
        return self._names.issuperset(names)

    def _spells(self, text: str) -> bool:
        return re.search(rf"(?<![\w-]){re.escape(text)}(?![\w-])", self._code) is not None
