"""How much of a conversation fits a model, from its known window or from its refusals."""

import math
from collections.abc import Callable
from functools import cached_property

from pydantic_ai.messages import ModelResponse

from sayso.activities.compaction.sizes import tokens_of
from sayso.activities.compaction.view import View
from sayso.agents.agent import Agent
from sayso.agents.models.asking import prepare
from sayso.agents.models.failures import ContextFull
from sayso.agents.models.files import file_count
from sayso.core.runs.compaction import Window

SMALLEST_ROOM = 200
_FOR_THE_REPLY = 0.2
_SQUEEZE = 0.6
# A server's count of a short prompt is mostly its template, and says little about the text. So
# this share of the window is added to both that count and the estimate, before comparing them.
_DAMPING = 0.05
_USUAL_WINDOW = 8192
_MOST_DENSITY = 4


class Room:
    """How much one turn's messages may hold, in estimated tokens. Each refusal makes it smaller."""

    def __init__(self, agent: Agent, fixed_tokens: Callable[[], int], view: View) -> None:
        self._agent, self._view, self._model = agent, view, prepare(agent)
        self._fixed_tokens = fixed_tokens
        self._name = f"{self._model.model_name} {self._model.base_url or ''}"
        learnt = view.compaction and view.compaction.window
        self.learnt = learnt if learnt and learnt.model == self._name else None
        self.most_files: int | None = None
        self._most = math.inf
        self._was_refused, self._refused_density = False, 0.0

    @cached_property
    def fixed(self) -> int:
        """The part of the prompt that cannot be shortened: the instructions and the tools."""
        return self._fixed_tokens()

    @property
    def _window(self) -> int | None:
        return self.learnt.tokens if self.learnt else self._model.context_window

    @property
    def _for_the_prompt(self) -> float:
        """Return the tokens that a prompt may have, which leaves room for the reply."""
        if not (window := self._window):
            return math.inf
        settings = {**(self._model.settings or {}), **self._agent.model_settings}
        asked: int = settings.get("max_tokens") or 0
        return window - max(window * _FOR_THE_REPLY, min(asked, window / 2))

    @property
    def _last_count(self) -> int:
        """Return the server's own count of the last turn's prompt."""
        replies = self._view.stored[-2:-1]
        return sum(each.usage.input_tokens for each in replies if isinstance(each, ModelResponse))

    @cached_property
    def _last_estimate(self) -> int:
        return tokens_of(self._view.messages[:-2]) + self.fixed

    @property
    def _density(self) -> float:
        """Return how many tokens the server counts for each that Sayso estimates."""
        damping = (self._window or _USUAL_WINDOW) * _DAMPING
        ratio = (self._last_count + damping) / (self._last_estimate + damping)
        return min(max(ratio, self._refused_density, 1), _MOST_DENSITY)

    @property
    def tokens(self) -> float:
        return min(self._for_the_prompt / self._density - self.fixed, self._most)

    def is_full(self) -> bool:
        """Tell whether to compact before asking. The usual answer does not measure old turns."""
        if not self._window:
            return False
        new = _MOST_DENSITY * tokens_of(self._view.stored[-2:])
        if self._last_count + new <= self._for_the_prompt:
            return False
        return SMALLEST_ROOM <= self.tokens < self._view.tokens

    def learn(self, full: ContextFull, refused: View) -> bool:
        """Make the room smaller after a refusal. Returns False if the prompt is not to blame."""
        if full.usage and full.window and full.usage.output_tokens > full.usage.input_tokens:
            return False  # The reply took most of the window, and would fill it again.
        if full.window and full.prompt_tokens > full.window and not file_count(refused.messages):
            self._refused_density = full.prompt_tokens / (refused.tokens + self.fixed)
        if full.window and full.window != self._window and not self._was_refused:
            self.learnt = Window(model=self._name, tokens=full.window, is_guess=full.is_guess)
        elif self._was_refused or not self._window or (self.learnt and self.learnt.is_guess):
            self.tighten(refused)
        self._was_refused = True
        return True

    def tighten(self, refused: View) -> None:
        """Leave out more files if there are any, since their size is unknown, or else more text."""
        if files := file_count(refused.messages) if self.most_files != 0 else 0:
            newest = file_count(refused.messages[-1:])
            self.most_files = newest if newest < min(files, self.most_files or files) else 0
        elif not self._window or (self.learnt and self.learnt.is_guess):
            size = (refused.tokens + self.fixed) * self._density
            size = min(size, self._window or size)
            # The last prompt did fit, so it is the best guess unless it was far smaller.
            is_guess = not size / 2 < self._last_count < size
            tokens = int(size / 2) if is_guess else self._last_count
            self.learnt = Window(model=self._name, tokens=tokens, is_guess=is_guess)
        else:
            self._most = min(self.tokens, refused.tokens) * _SQUEEZE
