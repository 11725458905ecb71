"""Applying a `Compaction` to stored messages, to get the messages that the model is sent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.usage import RequestUsage

from sayso.activities.compaction.preface import is_news, preface, unpaired
from sayso.activities.compaction.sizes import cut, tokens_of
from sayso.agents.models.files import is_attached, with_files
from sayso.core.runs.compaction import Compaction

_SET_ASIDE = "set aside to make room"


@dataclass(frozen=True)
class View:
    """A conversation and its next prompt, as the model is sent them.

    `stored` is a prompt and a reply for each turn that no summary covers, and then the next prompt.
    Each prompt begins with the results of the reply before it.

    A reply is sent whole or not at all, since providers sign its reasoning together with its calls.
    """

    stored: Sequence[ModelMessage]
    compaction: Compaction | None

    @property
    def turns(self) -> int:
        return len(self.stored) // 2

    @cached_property
    def tokens(self) -> int:
        return tokens_of(self.messages)

    def but(self, **changes: Any) -> "View":
        """Change the compaction, which then describes all of `stored`."""
        return View(self.stored, (self.compaction or Compaction()).but(turns=self.turns, **changes))

    @cached_property
    def messages(self) -> list[ModelMessage]:
        first, *rest = self.shown
        if self.compaction and (opening := preface(self.compaction)):
            assert isinstance(first, ModelRequest)
            first = replace(first, parts=[*opening, *first.parts])
        return [first, *rest]

    @cached_property
    def shown(self) -> list[ModelMessage]:
        """The turns that are not left out, and then the new prompt."""
        if (how := self.compaction) is None:
            return list(self.stored)
        first, end = 2 * how.hidden, 2 * how.turns + 1
        shown = [self._shortened(at, how) for at in range(first, end)]
        if how.summarised or how.hidden:
            shown[0] = _opening(shown[0], is_new=first + 1 == end)
        if how.most_chars is not None:
            shown = [_with_parts_cut(message, how.most_chars) for message in shown]
        if how.most_files is not None:
            shown = with_files(shown, how.most_files, "they do not fit your context window")
        return [*shown, *self.stored[end:]]

    def _shortened(self, at: int, how: Compaction) -> ModelMessage:
        message = self.stored[at]
        if isinstance(message, ModelResponse):
            # Its count was of a longer prompt, and its id would bring back a provider's own copy.
            return replace(message, usage=RequestUsage(), provider_response_id=None)
        if at >= 2 * how.old or how.old_chars is None:
            return message
        (message,) = with_files([message], 0, f"they were {_SET_ASIDE}")
        return _with_parts_cut(message, how.old_chars, is_old=True)


def _opening(prompt: ModelMessage, *, is_new: bool) -> ModelRequest:
    """Take the results out of the first prompt that is shown, since their calls are not shown.

    Results that the model has yet to read are told in words.
    """
    assert isinstance(prompt, ModelRequest)
    results = [part for part in prompt.parts if isinstance(part, ToolReturnPart)]
    rest = [part for part in prompt.parts if not isinstance(part, ToolReturnPart)]
    return replace(prompt, parts=[*map(unpaired, results if is_new else ()), *rest])


def _with_parts_cut(message: ModelMessage, chars: int, *, is_old: bool = False) -> ModelMessage:
    """Cut each text of a prompt or, if it `is_old`, only its results and attached files."""

    def shortened(part: Any) -> Any:
        if is_old and isinstance(part, UserPromptPart) and not (is_attached(part) or is_news(part)):
            return part
        text, *files = part.content if isinstance(part.content, list) else [part.content]
        text = cut(text, chars, _SET_ASIDE) if is_old else cut(text, chars)
        return replace(part, content=[text, *files] if files else text)

    if isinstance(message, ModelResponse):
        return message
    return replace(message, parts=[*map(shortened, message.parts)])
