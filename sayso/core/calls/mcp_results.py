"""Whether an MCP result's `structuredContent` says more than its text."""

from collections.abc import Sequence
from typing import Any

from sayso.core.ids import same_json
from sayso.core.json.exact import read_json


def adds_to(texts: Sequence[str], structured: Any) -> bool:
    """Tell whether a reader of these text blocks alone would miss something."""
    if structured is None:
        return False
    forms = [structured]
    # Servers wrap a non-object, as in {"result": 3}, and give the bare value as text.
    if isinstance(structured, dict) and len(structured) == 1:
        forms += structured.values()
    values = list(map(_value_in, texts))
    said = [*texts, *values, "\n".join(texts), list(texts), values] if texts else []
    return not any(same_json(form, each) for form in forms for each in said)


def _value_in(text: str) -> Any:
    """Parse text that is JSON, or that has a JSON object inside prose or a code fence."""
    for candidate in (text, text[text.find("{") : text.rfind("}") + 1]):
        try:
            return read_json(candidate)
        except (ValueError, RecursionError):
            continue
    return text
