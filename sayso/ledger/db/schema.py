"""The tables. A change here needs a migration; a test compares the two."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Column, Index, Integer, Table, Text

from sayso.ledger.db.columns import Encrypted, EncryptedJson, EncryptedLabel, Json, Label, Time


def _key(name: str, kind: Any = Label) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _needed(name: str, kind: Any = Label) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _partial(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


metadata = sa.MetaData()
USAGE = ("requests", "input_tokens", "output_tokens", "cached_tokens")
# The known cost in billionths of a dollar, and how many of the model's replies had no known price.
COST = ("cost_nanos", "unpriced")

runs = Table(
    "runs",
    metadata,
    _key("id"),
    _needed("agent"),
    _needed("status"),  # `waiting` and `stuck` are derived, never stored
    _needed("input", EncryptedJson),
    _needed("digest", EncryptedLabel),
    Column("started_by", Label),
    Column("opened_by", Label),
    Column("output", EncryptedJson),
    Column("error", EncryptedJson),
    Column("stuck", EncryptedJson),
    _needed("created_at", Time),
    Column("ended_at", Time),
    Column("context", EncryptedJson),
    # `context`, masked
    Column("shown_context", EncryptedJson),
    # the secrets in its context, and any that its parent or the runs before it knew
    Column("secrets", EncryptedJson),
    Column("result", EncryptedJson),
    *(Column(name, sa.BigInteger, nullable=False, server_default="0") for name in USAGE + COST),
    Column("parent_id", Label),
    Column("parent_call_id", Label),
    Column("continues", Label),
    # how many turns the run in `continues` had when this follow-up began
    Column("inherited_turns", Integer),
    Column("erased_at", Time),
    Column("instructed_by", Json),  # who has instructed it, apart from its starter
    Column("stopping", EncryptedJson),  # why it was cancelled, while it waits for a running tool
    Column("cancelled_by", Label),
    Column("retrying", EncryptedJson),  # why its model keeps failing
    Column("progress", Integer, nullable=False, server_default="0"),  # counts turns and claims
    # the `progress` that its workflow had seen, if a restore of the ledger lost some of it
    Column("lost_progress", Integer),
    Column("failed_in", Label),  # Temporal's id of the execution in which it failed
    Column("end_user", Label),  # the id by which the service in `opened_by` knows its customer
    Column("first_id", Label),  # for a follow-up, the first run of its conversation
    Column("conversation_id", Label),  # the id that the conversation's opener chose
    Column("message_id", Label),  # the id of the message that started it
    Column("files", EncryptedJson),  # an `Attachment` for each file in its conversation so far
    _partial("runs_by_conversation", "first_id", "created_at", where="first_id IS NOT NULL"),
    _partial("runs_to_erase", "ended_at", "id", where="parent_id IS NULL AND erased_at IS NULL"),
    _partial("runs_by_continued", "continues", where="continues IS NOT NULL"),
    _partial("runs_stuck", "id", where="stuck IS NOT NULL"),
    Index("runs_by_starter", "started_by"),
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

# What a search of runs looks in. A run gains a row whenever it gains text.
run_texts = Table(
    "run_texts",
    metadata,
    _key("run_id"),
    _key("id"),
    _needed("search", EncryptedLabel),
    _needed("is_private", sa.Boolean),  # only the run's starter, its opener and admins search it
)

messages = Table(
    "messages",
    metadata,
    _key("run_id"),
    _key("id"),
    _needed("position", Integer),
    _needed("sender"),
    _needed("text", EncryptedJson),
    Column("step", Integer),  # the turn that read it
    Column("wants_answer", sa.Boolean),  # whether it gets a turn even while calls wait for people
)

# The run that each message of a conversation went to, so that sending it again is safe.
message_ids = Table("message_ids", metadata, _key("first_id"), _key("id"), _needed("run_id"))

# The masked words of replies that models are still writing. PostgreSQL does not log this table.
drafts = Table(
    "drafts",
    metadata,
    _key("run_id"),
    _key("number", sa.BigInteger),  # when it was written, in microseconds
    _needed("piece", Encrypted),
)

files = Table(
    "files",
    metadata,
    _key("id"),
    _needed("sent_by"),
    Column("end_user", Label),
    _needed("created_at", Time),
    _needed("about", Encrypted),  # its `Attachment`
    _needed("body", Encrypted),  # in base64
    Column("reserved_for", Label),  # the run or message that is about to take it
    Column("run_id", Label),
    Column("message_id", Label),  # null for a file that came with the run's input
    Column("position", Integer),
    Column("is_read", sa.Boolean),  # whether a turn has given it to the model
    Index("files_by_run", "run_id", "created_at"),
)

turns = Table(
    "turns",
    metadata,
    _key("run_id"),
    _key("step", Integer),
    _needed(
        "messages", Encrypted
    ),  # Pydantic AI's own JSON: the prompt or results, and the response
    _needed("secrets", EncryptedJson),
    _needed("turn", Encrypted),
    Column("feedback", Encrypted),  # what the model is told of a typed answer
    Column("compaction", Encrypted),  # the `Compaction` that this turn was the first to use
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
    _needed("proposed"),  # the reference in `large_values` of the original subject
    _needed("subject"),  # the reference of the current subject, after any edit or new verdict
    _needed("status"),
    Column("observation", EncryptedJson),  # text, or a list of the text and then its files
    _needed("created_at", Time),
    Column("ended_at", Time),
    Column("shown", EncryptedJson),  # the start of its result, masked
    Column("search", EncryptedLabel),
    Column("erased_at", Time),
    Column("cannot_run", EncryptedJson),  # why no live worker can run it, masked
    # True once a later turn has told the model that it still waits, until one gives its outcome
    Column("is_late", sa.Boolean),
    _partial("calls_open", "id", where="status = 'open'"),
    _partial("calls_to_erase", "ended_at", "id", where="run_id IS NULL AND erased_at IS NULL"),
    Index("calls_by_run", "run_id", "step", "position"),
    Index("calls_by_age", "created_at", "id"),
)

# The claims. A call has one row, and another each time that its tool is executed again with the
# answer to a question.
executions = Table(
    "executions",
    metadata,
    _key("id"),
    _needed("call_id"),
    _needed("owner"),
    _needed("attempts", Integer),
    Column("doubt", Encrypted),  # the question to people about an unknown outcome
    Column("delegated", Encrypted),  # for a call to a sub-agent, the step that starts it
    Column("result", Encrypted),
    Column("output", EncryptedJson),
    _needed("claimed_at", Time),
    Column("ended_at", Time),
    Index("executions_by_call", "call_id"),
)

# The workers that have found that they cannot run a call, or cannot check an edit of it.
misfits = Table(
    "misfits",
    metadata,
    _key("call_id"),
    _key("about"),  # the reference of the call's subject, or the id of the edit
    _key("worker_id"),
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
    _needed("digest"),  # of the call as first asked for, under the ledger's key
    Column("started_by", Label),
    Column("opened_by", Label),
    _needed("created_at", Time),
    _needed("expires_at", Time),
    Column("settled_at", Time),
    _needed("summary", EncryptedLabel),
    _needed("state", Encrypted),
    _needed("search", EncryptedLabel),
    # the `MaskedSubject`, as JSON
    _needed("shown", Encrypted),
    Column("search_state", EncryptedLabel),  # the searchable text that changes with the state
    Column("revisions", Encrypted),
    Column("revision", Integer),
    # True if it has no decision, reassignment or decider, and only its starter instructed the run
    Column("untouched", sa.Boolean),
    Column("delegable", sa.Boolean),
    Index("requests_by_deadline", "status", "expires_at", "id"),
    Index("requests_by_age", "created_at", "id"),
    Index("requests_by_settlement", "settled_at", "id"),
    Index("requests_by_run", "run_id", "status"),
    Index("requests_by_starter", "started_by"),
    Index("requests_by_call", "call_id"),
    Index("requests_by_digest", "digest", "created_at"),
)

# Everyone who has been asked about a request, and so may see it.
audience = Table(
    "audience",
    metadata,
    _key("request_id"),
    _key("name"),  # a person, a group, or "*" for any person
    Column("run_id", Label),
    Index("audience_by_name", "name"),
    Index("audience_by_run", "run_id", "name"),
)

# The index of pending requests. See `ledger/requests/pending_index.py`.
queue = Table(
    "queue",
    metadata,
    _key("request_id"),  # only while it is pending
    _key("name"),  # one of its audience, its starter or its opener
    _needed("expires_at", Time),
    Index("queue_by_name", "name", "expires_at", "request_id"),
)

# Whether each decision was accepted, so that a retry gets the same answer.
receipts = Table(
    "receipts",
    metadata,
    _key("request_id"),
    _key("voter"),
    _key("decision_id"),
    _needed("receipt", Encrypted),
    Column("queued", Encrypted),  # the decision itself, while it waits for a worker
)

# The signals, cancels and other items that committed transactions have left to send to Temporal. A
# row is deleted once Temporal has accepted it.
outbox = Table(
    "outbox",
    metadata,
    _key("id"),
    _needed("due_at", Time),  # when any worker may send it, if the committing process has not
    _needed("item", Encrypted),
    Index("outbox_by_time", "due_at"),
)

events = Table(
    "events",
    metadata,
    Column("id", sa.BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _needed("kind"),
    _needed("at", Time),
    _needed("summary", EncryptedJson),
    Column("run_id", Label),
    Column("request_id", Label),
    _needed("data", EncryptedJson),
    Column("call_id", Label),
    Index("events_by_run", "run_id", "id"),
    Index("events_by_request", "request_id", "id"),
    _partial("events_of_set_up", "id", where="run_id IS NULL AND request_id IS NULL"),
)

# Running totals for the metrics, which would otherwise count whole tables at every scrape.
totals = Table(
    "totals", metadata, _key("name"), _key("label"), _key("detail"), _needed("total", sa.BigInteger)
)

# How far each background job has read the events.
cursors = Table("cursors", metadata, _key("id"), _needed("event_id", sa.BigInteger))

values = Table(
    "large_values",
    metadata,
    _key("ref"),
    Column("owner", Label, primary_key=True, server_default=""),
    _needed("body", EncryptedJson),
    Column("early_at", Time),  # when it was stored, if its owner may not be in the ledger yet
    Index("values_by_owner", "owner"),
    _partial("values_stored_early", "early_at", where="early_at IS NOT NULL"),
)

# The links of the audit chain.
chain = Table(
    "chain",
    metadata,
    _key("number", sa.BigInteger),
    _needed("at", Time),
    _needed("about"),
    # the name of the link's `AuditEntry`
    _needed("part"),
    _needed("facts"),  # the digest of what erasure keeps
    Column("content", Label),  # the salted digest of the rest
    Column("salt", EncryptedLabel),
    _needed("hash"),
    Column("signer", Label),
    Column("signature", Label),
    Index("chain_by_record", "about"),
)

# The ids of the keys that some value is encrypted with.
encryption_keys = Table("encryption_keys", metadata, _key("id"))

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
    _needed("terms", Encrypted),
    Index("grants_by_tool", "agent", "tool", "run_id"),
)

# What each call that a budget allowed has taken from it.
charges = Table(
    "charges",
    metadata,
    _key("call_id"),
    _key("rule"),
    _key("pool"),  # the keyed digest of the value of `by`
    _needed("shape"),
    _needed("label", EncryptedLabel),  # that value, masked
    Column("run_id", Label),  # the call's top-level run, or the key of its session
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

# Named row locks, each with a change counter. See `ledger/db/locks.py`.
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
    Column("receipt", EncryptedJson),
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

# Secrets for one purpose, such as an e-mailed link or a sign-in. Unrelated to the audit chain.
links = Table(
    "links",
    metadata,
    _key("hash"),
    _needed("purpose"),
    _needed("data", Json),
    Column("expires_at", Time),
    Column("spent_at", Time),
)

# Slot 1 holds the ledger's id. Slot 2 holds the digest key, which must never leave the ledger.
KEY_SLOT = 2
identity = Table("ledger_identity", metadata, _key("slot", Integer), _needed("id", EncryptedLabel))

processes = Table(
    "processes",
    metadata,
    _key("id"),
    _needed("seen_at", Time),
    Column("stopped_at", Time),
    _needed("process", Text),
    Column("revision", Integer),  # rises when a reload changes `process`
)
