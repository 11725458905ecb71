"""Judging signals that were sent straight to Temporal, by the same rules as the API.

Anyone who can reach Temporal can put any name in a signal. So only `reject` counts, unless the
config has `trust_temporal_signals`.
"""

from contextlib import suppress
from typing import cast

from sayso.activities.base import Activities, activity_named, workflow_id
from sayso.core.base import JsonObject, validated
from sayso.core.errors import Conflict, Erased, Forbidden, Invalid, NotFound, TooLarge
from sayso.core.ids import derive
from sayso.core.json.strict import parse_object
from sayso.core.limits import MAX_SIGNAL_BYTES
from sayso.core.masking.masks import scrub
from sayso.core.requests.decisions import Action, Receipt, Refusal, read_signal
from sayso.core.requests.permissions import may_manage
from sayso.core.runs import timeline
from sayso.core.runs.transcript import MessageSignal
from sayso.core.wire.activity_payloads import HandSignal, HandSignals
from sayso.core.wire.names import MESSAGE_SIGNAL, Activity
from sayso.core.wording.text import shorten, visible, well_formed
from sayso.runtime import deciding

_REFUSALS = (Conflict, Forbidden, Invalid, NotFound, TooLarge)
_UNTRUSTED = (
    "A signal that is sent by hand counts only with `trust_temporal_signals: true` in the config. "
    "Use the inbox, the API or the `sayso` command."
)


class Signals(Activities):
    @activity_named(Activity.JUDGE_SIGNALS)
    async def judge(self, input: HandSignals) -> list[str]:
        """Commit each signal, or say on the timeline why not. Return the requests concerned."""
        if start := input.start:
            self.require_ledger(start.ledger)
            if await self.ledger.runs.id_is_taken(workflow_id(), start):
                return []
            await self.ledger.runs.create(workflow_id(), start)
        concerned: list[str] = []
        for signal in input.signals:
            with suppress(Erased):
                if signal.name == MESSAGE_SIGNAL:
                    await self._store_message(signal)
                elif request_id := await self._decide(signal):
                    concerned.append(request_id)
        return list(dict.fromkeys(concerned))

    async def _decide(self, signal: HandSignal) -> str | None:
        action, fields = cast("Action", signal.name), JsonObject()
        try:
            addressed, body = read_signal(action, fields := _fields(signal))
        except (Invalid, TooLarge) as error:
            cause = deciding.refusal_of(error).message
            refusal = Refusal(code="malformed", message=f"The signal is malformed. {cause}")
            await self._refuse(action, fields, derive("signal", signal.serial), refusal)
            return None
        id, by = addressed.request_id, addressed.by
        decision_id = body.decision_id or derive("signal", signal.serial)
        request, earlier, _ = await self.ledger.requests.with_receipt(id, by, decision_id)
        if request is None or request.workflow_id != workflow_id():
            unknown = Refusal(code="unknown", message=f"This workflow has no request {id!r}.")
            await self._refuse(action, fields, decision_id, unknown)
            return None
        if earlier:  # A reset delivers each signal again.
            return id
        try:
            if action != "reject":
                self._require_trust()
            if (voter := (await self.runtime.people.fresh()).people.get(by)) is None:
                raise Forbidden(f"{by} is not among the config's people.", code="ineligible")
            body = body.but(decision_id=decision_id)
            _, judged = await deciding.commit(self.runtime, id, voter, body, "signal", signal=False)
            refused = judged.receipt.refusal
        except _REFUSALS as error:
            secrets = (await self.ledger.values.subject(request.subject)).secrets
            refused = deciding.refusal_of(error, secrets)
        if refused:
            await self._refuse(action, fields, decision_id, refused)
        return id

    async def _refuse(self, action: Action, fields: JsonObject, id: str, refusal: Refusal) -> None:
        def text(key: str, default: str) -> str:
            value = fields.get(key)
            return visible(value[:200]) if isinstance(value, str) and value else default

        receipt = Receipt(
            request_id=text("request_id", "none"),
            decision_id=text("decision_id", id),
            by=text("by", "an unnamed sender"),
            action=action,
            at=await self.runtime.now(),
            refusal=refusal,
        )
        await self.ledger.decisions.refuse(receipt, workflow_id())

    async def _store_message(self, signal: HandSignal) -> None:
        run_id, by = workflow_id(), "an unnamed sender"
        try:
            message = validated(MessageSignal, _fields(signal))
            by, id = visible(message.by), message.id or signal.serial
            if await self.ledger.messages.has(run_id, id, message.by, message.text):
                return
            self._require_trust()
            run, sender = (
                await self.ledger.runs.get(run_id),
                self.runtime.roster.principal(message.by),
            )
            if not (run and sender and may_manage(run, sender)):
                raise Forbidden("Only the run's starter or an admin may send it a message.")
            await self.ledger.messages.add(run_id, id, sender.name, message.text)
        except _REFUSALS as error:
            cause = shorten(scrub(well_formed(str(error)), ()), 500)
            await self.ledger.events.add_once(
                timeline.message_refused(by, cause, signal.serial), run_id
            )

    def _require_trust(self) -> None:
        if not self.runtime.trusts_signals:
            raise Forbidden(_UNTRUSTED, code="untrusted")


def _fields(signal: HandSignal) -> JsonObject:
    if signal.body is None:
        raise TooLarge(f"The signal is over the limit of {MAX_SIGNAL_BYTES // 1024} KiB.")
    return parse_object(signal.body, "The signal")
