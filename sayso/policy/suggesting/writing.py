"""A suggestion as YAML to paste."""

import io

from ruamel.yaml import YAML

from sayso.policy.suggesting.suggestions import Suggestion


def as_yaml(suggestion: Suggestion) -> str:
    """Write the rule as an item of `rules`, with any change to an ask rule as a comment."""
    lines = _dumped([suggestion.rule])
    for name, when in suggestion.narrow.items():
        lines += [f"# Ask beats allow, so also give the rule {name!r} this condition:"]
        lines += [f"#   {line}" for line in _dumped({"when": when})]
    return "\n".join(lines)


def _dumped(value: object) -> list[str]:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1_000_000
    yaml.dump(value, text)
    return text.getvalue().splitlines()
