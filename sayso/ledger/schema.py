"""The tables. A change here needs a migration; a test compares the two."""

import json
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Column, Index, Integer, Table, Text

from sayso.core.text import well_formed


class Label(sa.TypeDecorator[str]):
    """Text to compare or search. PostgreSQL takes no NUL, in a value or in a filter."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and well_formed(value).replace("\0", "\ufffd")


class Json(sa.TypeDecorator[Any]):
    """Any JSON value, as escaped text so that every string comes back exactly."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else json.dumps(value, separators=(",", ":"))

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else json.loads(value)


class Time(sa.TypeDecorator[datetime]):
    """Always UTC. SQLite would drop the zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def _key(name: str, kind: Any = Label) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _needed(name: str, kind: Any = Label) -> Column[Any]:
    return Column(name, kind, nullable=False)


metadata = sa.MetaData()
USAGE = ("requests", "input_tokens", "output_tokens")
_UNFILLED = sa.text("revisions IS NULL")
_OF_SET_UP = sa.text("run_id IS NULL AND request_id IS NULL")

runs = Table(
    "runs",
    metadata,
    _key("id"),
    _needed("agent"),
    _needed("status"),  # `waiting` and `stuck` are derived, never stored
    _needed("input", Json),
    _needed("digest"),
    Column("started_by", Label),
    Column("opened_by", Label),
    Column("output", Json),
    Column("error", Json),
    Column("stuck", Json),
    _needed("created_at", Time),
    Column("ended_at", Time),
    Column("context", Json),
    Column("shown_context", Json),
    Column("secrets", Json),  # those of its context, and those that its parent knew
    Column("result", Json),
    *(Column(name, sa.BigInteger, nullable=False, server_default="0") for name in USAGE),
    Column("parent_id", Label),
    Column("parent_call_id", Label),
    Column("continues", Label),
    Column("inherited_turns", Integer),  # how many turns the run that it continues had then
    Index("runs_by_age", "created_at", "id"),
    Index("runs_by_status", "status", "created_at", "id"),
)

# A sub-agent's run has a row for each run above it. Its parent is at distance 1.
lineage = Table(
    "lineage",
    metadata,
    _key("run_id"),
    _key("distance", Integer),
    _needed("ancestor_id"),
    Index("lineage_by_ancestor", "ancestor_id", "run_id"),
)

messages = Table(
    "messages",
    metadata,
    _key("run_id"),
    _key("id"),
    _needed("position", Integer),
    _needed("sender"),
    _needed("text", Json),
    Column("step", Integer),  # the turn that read it
)

# The open runs whose cancellation Temporal has stored.
cancellations = Table("cancellations", metadata, _key("run_id"), _needed("requested_by"))

turns = Table(
    "turns",
    metadata,
    _key("run_id"),
    _key("step", Integer),
    _needed("messages", Text),  # Pydantic AI's own JSON: the prompt or results, and the response
    _needed("secrets", Json),
    _needed("turn", Text),
    Column("feedback", Text),  # what the model is told of a typed answer
)

calls = Table(
    "calls",
    metadata,
    _key("id"),
    Column("run_id", Label),
    _needed("step", Integer),
    _needed("position", Integer),
    _needed("agent"),
    Column("tool", Label),
    _needed("proposed"),  # the subject as first asked for
    _needed("subject"),  # the subject now
    _needed("status"),
    Column("observation", Json),  # text, or a list of the text and then its files
    _needed("created_at", Time),
    Column("ended_at", Time),
    Column("shown", Json),  # the start of its result, masked
    Column("search", Label),
    Index("calls_by_run", "run_id", "step", "position"),
    Index("calls_by_age", "created_at", "id"),
)

executions = Table(
    "executions",
    metadata,
    _key("id"),
    _needed("call_id"),
    _needed("owner"),
    _needed("attempts", Integer),
    Column("doubt", Text),  # the question asked once the owner fell silent
    Column("delegated", Text),  # the sub-agent's run, which stands for the tool
    Column("result", Text),
    Column("output", Json),
    _needed("claimed_at", Time),
    Column("ended_at", Time),
    Index("executions_by_call", "call_id"),
)

requests = Table(
    "requests",
    metadata,
    _key("id"),
    Column("run_id", Label),
    _needed("call_id"),
    _needed("kind"),
    _needed("status"),
    _needed("agent"),
    Column("tool", Label),
    _needed("digest"),  # of the call as first asked for
    Column("started_by", Label),
    Column("opened_by", Label),
    _needed("created_at", Time),
    _needed("expires_at", Time),
    Column("settled_at", Time),
    _needed("summary"),
    _needed("state", Text),
    _needed("search"),
    _needed("shown", Text),
    Column("search_state", Label),  # the part of `search` that changes with the state
    Column("revisions", Text),  # null in a row that release 0.1.0 wrote, until it is filled in
    Index("requests_to_fill", "id", sqlite_where=_UNFILLED, postgresql_where=_UNFILLED),
    Index("requests_by_deadline", "status", "expires_at", "id"),
    Index("requests_by_age", "created_at", "id"),
    Index("requests_by_settlement", "settled_at", "id"),
    Index("requests_by_run", "run_id", "status"),
    Index("requests_by_call", "call_id"),
    Index("requests_by_digest", "digest", "created_at"),
)

audience = Table(
    "audience",
    metadata,
    _key("request_id"),
    _key("name"),  # a person, a group, or "*" for any person
    Column("run_id", Label),
    Index("audience_by_run", "run_id", "name"),
)

queue = Table(
    "queue",
    metadata,
    _key("request_id"),  # only while it is pending
    _key("name"),  # one of its audience, its starter or its opener
    _needed("expires_at", Time),
    Index("queue_by_name", "name", "expires_at", "request_id"),
)

receipts = Table(
    "receipts",
    metadata,
    _key("request_id"),
    _key("voter"),
    _key("decision_id"),
    _needed("receipt", Text),
)

events = Table(
    "events",
    metadata,
    Column("id", sa.BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _needed("kind"),
    _needed("at", Time),
    _needed("summary", Json),
    Column("run_id", Label),
    Column("request_id", Label),
    _needed("data", Json),
    Index("events_by_run", "run_id", "id"),
    Index("events_by_request", "request_id", "id"),
    Index("events_of_set_up", "id", sqlite_where=_OF_SET_UP, postgresql_where=_OF_SET_UP),
)

# How far each background job has read the events.
cursors = Table("cursors", metadata, _key("id"), _needed("event_id", sa.BigInteger))

values = Table("large_values", metadata, _key("ref"), _needed("body", Json))

grants = Table(
    "grants",
    metadata,
    _key("id"),
    _needed("giver"),
    _needed("agent"),
    _needed("tool"),
    Column("run_id", Label),  # or the key of a session
    Column("uses", Integer),
    _needed("used", Integer),
    _needed("created_at", Time),
    Column("expires_at", Time),
    Column("revoked_at", Time),
    _needed("terms", Text),
    Index("grants_by_tool", "agent", "tool", "run_id"),
)

grant_uses = Table(
    "grant_uses", metadata, _key("request_id"), _key("grant_id"), _needed("decision", Text)
)

# What each call that a budget allowed has taken from it.
charges = Table(
    "charges",
    metadata,
    _key("call_id"),
    _key("rule"),
    _key("pool"),  # the keyed digest of the value of `by`
    _needed("shape"),
    _needed("label"),  # that value, masked
    Column("run_id", Label),  # for a sub-agent's call, the run at the top; or a session's key
    _needed("amount", sa.BigInteger),  # in millionths
    _needed("at", Time),  # when the call started, and far in the future until then
    Index("charges_by_pool", "pool", "at"),
    Index("charges_by_age", "at"),
    Index("charges_by_run", "run_id"),
)

members = Table(
    "members", metadata, _key("issuer"), _key("subject"), _needed("name"), _needed("member", Text)
)

absences = Table("absences", metadata, _key("name"), _needed("deputy"), _needed("until", Time))

# Each row has a version that rises with every change to what it stands for, and is its lock.
versions = Table(
    "versions", metadata, _key("id"), _needed("version", sa.BigInteger), Column("body", Json)
)

deliveries = Table(
    "deliveries",
    metadata,
    _key("id"),
    _needed("request_id"),  # empty for the notice of a run's end
    _needed("channel"),
    _needed("kind"),
    _needed("revision", Integer),
    _needed("status"),
    _needed("attempts", Integer),
    Column("receipt", Json),
    _needed("at", Time),
    Index("deliveries_by_request", "request_id", "channel"),
    Index("deliveries_by_status", "status"),
)

tokens = Table(
    "tokens",
    metadata,
    _key("id"),
    _needed("name"),
    _needed("hash"),
    _needed("created_at", Time),
    Column("revoked_at", Time),
    Index("tokens_by_hash", "hash", unique=True),
)

links = Table(
    "links",
    metadata,
    _key("hash"),
    _needed("purpose"),
    _needed("data", Json),
    Column("expires_at", Time),
    Column("spent_at", Time),
)

# Slot 1 holds the ledger's id. The other holds its key, which must never leave it.
KEY_SLOT = 2
identity = Table("ledger_identity", metadata, _key("slot", Integer), _needed("id"))

processes = Table(
    "processes",
    metadata,
    _key("id"),
    _needed("seen_at", Time),
    Column("stopped_at", Time),
    _needed("process", Text),
    Column("revision", Integer),  # rises when a reload changes `process`
)
