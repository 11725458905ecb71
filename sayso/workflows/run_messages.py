"""The signal `message`, from its arrival until the ledger has the message or its refusal."""

from temporalio import workflow

from sayso.core.messages import MessagesInput, RawMessage, RunInput
from sayso.core.names import MESSAGE_SIGNAL, Activity
from sayso.workflows import legacy
from sayso.workflows.gate import Gate

_STORED_AT_ONCE = 20


class RunMessages:
    """Stores messages in the order of their arrival. The API writes its own to the ledger."""

    def __init__(self, gate: Gate, start: RunInput) -> None:
        self._gate, self._start = gate, start
        self._unstored: list[RawMessage] = []

    def receive(self, data: bytes) -> None:
        if legacy.ignores_messages():
            return
        if not self._unstored:
            self._gate.scheduler.background(self._store())
        serial = self._gate.signals.serial(MESSAGE_SIGNAL, data)
        self._unstored.append(RawMessage(serial=serial, body=data.decode(errors="replace")))
        self._gate.drain_if_long()

    async def until_stored(self) -> None:
        """Wait, so that the next turn reads every message that came before it."""
        if self._unstored:
            await workflow.wait_condition(lambda: not self._unstored)

    async def _store(self) -> None:
        while batch := tuple(self._unstored[:_STORED_AT_ONCE]):
            run_id = workflow.info().workflow_id
            sent = MessagesInput(run_id=run_id, start=self._start, messages=batch)
            await self._gate.scheduler.local_activity(Activity.STORE_MESSAGES, sent)
            del self._unstored[: len(batch)]
