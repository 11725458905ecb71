"""The inputs of the workflows. Open workflows hold them, so add fields only with defaults."""

from typing import Any

from pydantic import Field, ValidationError, ValidationInfo, model_validator

from sayso.core.base import Input, JsonObject, KeepsDigits, Record, explain
from sayso.core.requests.decisions import Name
from sayso.core.wording.text import shorten, well_formed


class DirectStart(Input):
    """The public input of the workflow `sayso.run`, for a Temporal Schedule or another starter."""

    agent: Name
    input: str = Field(min_length=1)
    context: JsonObject | None = None
    started_by: Name | None = None


class RunInput(KeepsDigits, Record):
    """Starts a run, and carries it across continue-as-new."""

    agent: str
    input: str = ""
    input_ref: str | None = None
    """A reference to the input in the ledger. The API uses it to keep the input out of the history.
    """
    started_by: str | None = None
    opened_by: str | None = None
    ledger: str | None = None
    """The id of the ledger that the run belongs in."""
    progress: int = 0
    """The run's `Position.progress`, carried across continue-as-new. It is 0 at the first start."""
    context: JsonObject | None = None
    context_ref: str | None = None
    """Refers to the context in the ledger, in place of `context`."""
    opening_ref: str | None = None
    """Refers to the run's `Opening` in the ledger, if it has one."""
    continues: str | None = None
    fault: str | None = None
    """What is wrong with a `DirectStart`. The run's first turn fails with it."""
    first_execution: str | None = None
    """For a `DirectStart`, Temporal's first execution run id. It tells a reset from a new start."""

    @model_validator(mode="wrap")
    @classmethod
    def _read_any_input(cls, data: Any, handler: Any, info: ValidationInfo) -> Any:
        """Accept a bad input, and set `fault`. If this raised, the SDK would retry for ever."""
        if info.mode == "python" or (isinstance(data, dict) and "ledger" in data):
            return handler(data)
        try:
            DirectStart.model_validate(data)
        except ValidationError as error:
            given = data if isinstance(data, dict) else {}
            texts = {key: given[key] for key in _TEXTS if isinstance(given.get(key), str)}
            fault = explain(error) if given else "it must be a JSON object with `agent` and `input`"
            data = {"agent": "", **texts, "fault": shorten(well_formed(fault), 500)}
        return handler(data)


_TEXTS = ("agent", "input", "input_ref", "started_by", "opened_by")


class ExternalInput(KeepsDigits, Record):
    """Starts an external request. It needs no body once the ledger has the request."""

    agent: str
    body_ref: str | None = None
    """From the API: refers to the `NewRequest` in the ledger."""
    body: JsonObject | None = None
    """From a user's own workflow, which cannot reach the ledger: the `NewRequest` itself."""
    started_by: str | None = None
    opened_by: str | None = None
    claimant: str | None = None
    """If a user's workflow asked: its Temporal run id. Once approved, the call is claimed for it.
    """
    came_encrypted: bool = False
    """Whether the user's workflow has Sayso's codec, and so can read an encrypted reply."""
