"""Fitting suggested rules to the user's config file, for the overview and the CLI alike."""

from typing import Any

from sayso.config.config import Config
from sayso.policy.conditions import condition
from sayso.policy.suggesting.suggestions import Findings, Passed, Suggestion

# A shorter value would equal a rule's value, or be a part of one, by chance.
_SHORTEST_SECRET, _SHORTEST_PART = 4, 8


def directions(config: Config) -> str:
    """Say where suggested rules go, in words that follow "Paste this"."""
    if config.path is None:
        return "into a new file, sayso.yaml, in the folder where Sayso runs"
    return f"into {config.file_name}, {config.source.opening.where}"


def fitted(config: Config, found: Findings) -> Findings:
    """Write each suggestion's `rule` as the file needs it, with no variable's value in it."""
    source = config.source
    names = {name for place in source.concealed for name, _ in source.variables[place]}
    values = {name: source.environment.get(name, "") for name in sorted(names)}
    secrets = {name: value for name, value in values.items() if len(value) >= _SHORTEST_SECRET}
    kept, passed = [], []
    for each in found.suggestions:
        when = each.rule.get("when")
        if name := next((n for n, value in secrets.items() if when and _shows(when, value)), None):
            about = {key: each.rule.get(key) for key in ("agent", "server", "tool")}
            why = f"the rule would show the value of the config's variable {name}"
            passed.append(Passed.model_validate(about | {"decisions": each.decisions, "why": why}))
        else:
            kept.append(_for_file(config, each))
    return found.but(suggestions=kept, passed_over=[*passed, *found.passed_over])


def _shows(when: str, secret: str) -> bool:
    texts = {str(each) for _, values in condition(when).tree.compared(["args"]) for each in values}
    return secret in texts or (len(secret) >= _SHORTEST_PART and any(secret in t for t in texts))


def _for_file(config: Config, suggestion: Suggestion) -> Suggestion:
    rule: dict[str, Any] = {k: _literal(v) for k, v in suggestion.rule.items() if k != "instead_of"}
    rule["instead_of"] = [
        config.source.concealed.get((*config.places.get(name, ()), "name"), _literal(name))
        for name in suggestion.asked_by
    ]
    return suggestion.but(rule=rule)


def _literal(text: str) -> str:
    """Escape `${NAME}`, which a model may have written, so that the config does not expand it."""
    return text.replace("${", "$${")
