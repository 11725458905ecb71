"""Which notices a request calls for. They derive from its state, so a crash loses none."""

from collections.abc import Iterable
from typing import Literal

from sayso.core.base import Record
from sayso.core.ids import derive
from sayso.core.requests.state import RequestState
from sayso.core.runs.run import Event

NoticeKind = Literal["opened", "reminded", "escalated", "delegated", "settled", "updated", "ended"]
"""`updated` sends no new message. It only edits the messages that were already sent."""


class Notice(Record):
    """One message for one channel. `opened` comes again for each new revision."""

    id: str
    """The same on every retry."""
    kind: NoticeKind
    channel: str
    request_id: str
    revision: int
    run_id: str | None = None
    """Only for `ended`, which is about a run and has no request."""
    to: str | None = None
    """Only for `delegated`: the person who now votes in someone's place."""

    @property
    def workflow_id(self) -> str:
        return f"notice/{self.id}"


def announce(state: RequestState) -> RequestState:
    """Mark the current revision as announced, so that `due` returns its `opened` notices.

    Nothing is announced while a decider has yet to answer, since people may not be needed.
    """
    channels = [channel for rule in state.unmet for channel in rule.notify]
    if not state.pending or any(rule.awaits_decider for rule in state.rules):
        return state
    told = tuple(dict.fromkeys([*state.channels, *channels]))
    return state.but(announced=state.revision, channels=told) if told else state


def of_run_outcome(outcome: Event, channels: Iterable[str]) -> list[Notice]:
    """Return the notices of a run's end. A run that is reset in Temporal may end again."""
    told = Notice(id="", kind="ended", channel="", request_id="", revision=0, run_id=outcome.run_id)
    return [
        told.but(id=derive("msg", outcome.run_id, "ended", outcome.id, channel), channel=channel)
        for channel in dict.fromkeys(channels)
    ]


def of_delegation(event: Event, state: RequestState) -> list[Notice]:
    """Return the notices that tell a deputy, or a seat's new holder, of a waiting request."""
    if "to" not in event.data or not event.data.get("tell", True):  # An erased event has no `to`.
        return []
    about = Notice(
        id="", kind="delegated", channel="", request_id=state.id, revision=state.revision
    )
    return [
        about.but(
            id=derive("msg", state.id, "delegated", event.id, c), channel=c, to=event.data["to"]
        )
        for c in state.channels
    ]


def due(state: RequestState) -> list[Notice]:
    """Return every notice that the present state calls for, sent already or not."""
    wanted: list[tuple[NoticeKind, object, tuple[str, ...]]] = []
    asking = [state.revision, state.recounts] if state.recounts else state.revision
    if not state.pending:
        wanted.append(("settled", asking, state.channels))
    elif state.announced == state.revision:
        start = state.opened_at.timestamp()
        late = {c for rule in state.rules for step in rule.escalate for c in step.notify}
        first = {c for rule in state.rules if not rule.escalated for c in rule.notify}
        # A channel added by an escalation gets `escalated`, and `opened` only for later revisions.
        opened = [c for c in state.channels if state.revision > 1 or c in first or c not in late]
        wanted.append(("opened", asking, tuple(opened)))
        for rule in state.unmet:
            if rule.escalated:
                after = rule.escalate[rule.escalated - 1].after
                wanted.append(("escalated", start + after, rule.notify))
            if rule.reminded and rule.remind_every:
                wanted.append(("reminded", start + rule.reminded * rule.remind_every, rule.notify))
    notices = {
        (notice_id := derive("msg", state.id, kind, mark, channel)): Notice(
            id=notice_id, kind=kind, channel=channel, request_id=state.id, revision=state.revision
        )
        for kind, mark, channels in wanted
        for channel in channels
    }
    return list(notices.values())
