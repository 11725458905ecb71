"""The outbox: commands for Temporal that a transaction stores, to be sent after its commit."""

from typing import Any, Literal

from sayso.core.base import KeepsDigits, Record
from sayso.core.requests.decisions import Action
from sayso.core.requests.notices import Notice
from sayso.core.requests.state import RequestState
from sayso.core.wire.names import RECORDED, WAKE_SIGNAL
from sayso.core.wire.workflow_inputs import ExternalInput


class Outgoing(KeepsDigits, Record):
    """One command in the outbox."""

    id: str = ""
    """Temporal deduplicates signals by this id, so sending the command again is safe."""
    kind: Literal["signal", "cancel", "notice", "restart", "delete"]
    workflow_id: str
    name: str = ""
    """A signal's name, or a cancel's reason."""
    body: Any = None


def signal(workflow_id: str, name: str, body: Any) -> Outgoing:
    return Outgoing(kind="signal", workflow_id=workflow_id, name=name, body=body)


def decided(state: RequestState, action: Action, by: str) -> Outgoing:
    """Tell a workflow of a committed decision. The body is for whoever reads the history."""
    return signal(
        state.workflow_id, action, {"request_id": state.id, "by": by, RECORDED: state.status}
    )


def wake(workflow_id: str, about: str | None = None) -> Outgoing:
    """Make a workflow reread the ledger. `about` narrows that to a request or a sub-agent's run."""
    return signal(workflow_id, WAKE_SIGNAL, about)


def cancel(workflow_id: str, reason: str) -> Outgoing:
    return Outgoing(kind="cancel", workflow_id=workflow_id, name=reason)


def notice(what: Notice) -> Outgoing:
    return Outgoing(kind="notice", workflow_id=what.workflow_id, body=what.model_dump(mode="json"))


def restart(workflow_id: str, agent: str) -> Outgoing:
    """Start a new workflow for a reopened external request, if its first workflow has ended."""
    start = ExternalInput(agent=agent).model_dump(mode="json", exclude_defaults=True)
    return Outgoing(kind="restart", workflow_id=workflow_id, body=start)


def delete(workflow_id: str) -> Outgoing:
    return Outgoing(kind="delete", workflow_id=workflow_id)
