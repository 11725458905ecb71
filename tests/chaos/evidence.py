"""What the tools, the people, the ledger and Temporal each say happened."""

import asyncio
import copy
import json
import time
from collections import Counter
from dataclasses import dataclass, field

import psycopg
from psycopg.rows import dict_row
from temporalio.common import SearchAttributeKey
from temporalio.service import RPCError, RPCStatusCode

from sayso.core.wire.names import STATUS
from sayso.ledger.db import schema
from sayso.ledger.db.columns import Cipher
from sayso.ledger.db.crypto_keys import Keys
from tests.chaos import logbook
from tests.chaos.checks import was_asked
from tests.support.processes import run_sayso


@dataclass
class Story:
    """All that is known of one run, or of one external request, which then stands for a run."""

    id: str
    effects: list = field(default_factory=list)
    """The tools' own log."""
    sent: list = field(default_factory=list)
    started: tuple | None = None
    """The true times between which it was started. A sub-agent's run has none."""
    stopped_at: float | None = None
    """When a cancel of it or of its parent, or its withdrawal, was first acknowledged."""
    status: str | None = None
    """The run's status in the ledger. What follows comes from there too, down to `read_at`."""
    plan: list = field(default_factory=list)
    stuck: str | None = None
    progress: int = 0
    requests: dict = field(default_factory=dict)
    receipts: dict = field(default_factory=dict)
    """By decision id."""
    calls: list = field(default_factory=list)
    events: list = field(default_factory=list)
    unsent: list = field(default_factory=list)
    """What the outbox holds for its workflow."""
    read_at: float = 0
    workflow: str = "missing"
    """Its status in Temporal."""
    shown: str | None = None
    """The status that the Temporal UI shows."""
    forgotten: bool = False
    """It had a workflow, which the backup that Temporal was restored from lacks."""
    busy: bool = False
    """Temporal has a task or an activity for it that no worker has finished."""
    executions: int = 1
    parent: str | None = None
    open_below: bool = False
    """A sub-agent's run that it started is still open."""
    notices: dict = field(default_factory=dict)
    """What the channel took, by request id."""
    free_tips: dict = field(default_factory=dict)
    """When tips were paid with nobody's approval, by pool, in all the stories together."""

    @property
    def is_external(self):
        return self.id.startswith("request/")

    @property
    def pending(self):
        return [request for request in self.requests.values() if request["status"] == "pending"]


@dataclass
class Evidence:
    stories: list = field(default_factory=list)
    asked_for: list = field(default_factory=list)
    """The faults that were to happen."""
    faults: Counter = field(default_factory=Counter)
    """Those that did."""
    resets: int = 0
    errors: list = field(default_factory=list)
    """What went wrong that belongs to no story."""
    unfinished: list = field(default_factory=list)
    """The runs that people were still attending to when time ran out."""
    waited: list = field(default_factory=list)
    """The stories of runs that were waiting when the faults ended, as they stood then."""
    rewound: list = field(default_factory=list)
    """A `Rewound` for each run that was there when the ledger was restored."""

    def __add__(self, other):
        return Evidence(**{name: own + getattr(other, name) for name, own in vars(self).items()})


_STORY = "coalesce(q.run_id, 'request/' || q.id) AS story"
_REQUESTS = f"SELECT {_STORY}, id, state, shown FROM requests q"
_RECEIPTS = (
    f"SELECT {_STORY}, r.receipt, r.queued IS NOT NULL AS queued "
    "FROM receipts r JOIN requests q ON q.id = r.request_id"
)
_EVENTS = (
    "SELECT coalesce(run_id, 'request/' || request_id) AS story, kind, at, data FROM events "
    "WHERE coalesce(run_id, request_id) IS NOT NULL ORDER BY id"
)
_CALLS = (
    "SELECT coalesce(c.run_id, v.owner) AS story, c.id, c.step, c.tool, c.status, c.observation, "
    "e.claimed_at, coalesce(e.attempts, 0) AS claims, v.body FROM calls c "
    "LEFT JOIN executions e ON e.call_id = c.id "
    "JOIN large_values v ON v.ref = c.subject AND v.owner = "
    "coalesce(c.run_id, (SELECT 'request/' || id FROM requests WHERE call_id = c.id)) "
    "ORDER BY c.step, c.position"
)
# Every payment's summary begins so, and is in both databases.
_CONTENT = b"pay(ref="


def keys_of(cluster):
    return Keys(*filter(None, [cluster.settings.get("SAYSO_ENCRYPTION_KEYS")]))


async def gather(cluster, people, temporal):
    """Read straight from each source, so that no code of Sayso's but its cipher is in between."""
    stories = {id: Story(id, started=times) for id, times in people.started.items()}

    def story_of(id):
        return stories.setdefault(id, Story(id))

    await asyncio.to_thread(_read_ledger, cluster, story_of)
    free_tips = {}
    for effect in logbook.effects(cluster.logbook):
        (story := story_of(effect["run"])).effects.append(effect)
        if effect["tool"] == "tip" and not was_asked(story, effect["arguments"]["ref"]):
            free_tips.setdefault(effect["arguments"]["pool"], []).append(effect["at"])
    for sent in people.sent:
        (story := story_of(sent.run)).sent.append(copy.deepcopy(sent))
        if sent.action in ("cancel", "withdraw"):
            story.stopped_at = story.stopped_at or sent.acknowledged_at
    for story in stories.values():
        story.free_tips = free_tips
        story.notices = {id: [*cluster.channel.notices.get(id, ())] for id in story.requests}
        if story.is_external and story.requests:
            story.status = "running" if story.pending else "completed"
        if story.parent:
            stories[story.parent].open_below |= story.status == "running"
            story.stopped_at = stories[story.parent].stopped_at
    room = asyncio.Semaphore(8)
    await asyncio.gather(*(_read_temporal(temporal, story, room) for story in stories.values()))
    return list(stories.values())


def _read_ledger(cluster, story_of):
    cipher = Cipher(keys_of(cluster))

    def parsed(text):
        return text and json.loads(cipher.decrypt(text))

    with psycopg.connect(cluster.database_url, row_factory=dict_row) as ledger:
        ledger.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        read_at = time.time()
        for row in ledger.execute("SELECT * FROM runs"):
            story = story_of(row["id"])
            story.status, story.parent = row["status"], row["parent_id"]
            story.plan = json.loads(parsed(row["input"]) or "[]")
            story.stuck, story.progress = parsed(row["stuck"]), row["progress"]
        for row in ledger.execute(_REQUESTS):
            story_of(row["story"]).requests[row["id"]] = parsed(row["shown"]) | parsed(row["state"])
        for row in ledger.execute(_RECEIPTS):
            receipt = parsed(row["receipt"]) | {"queued": row["queued"]}
            story_of(row["story"]).receipts[receipt["decision_id"]] = receipt
        for row in ledger.execute(_CALLS):
            call = parsed(row.pop("body"))["call"] or {}
            row["observation"] = parsed(row["observation"])
            row["claimed_at"] = row["claimed_at"] and row["claimed_at"].timestamp()
            story_of(row["story"]).calls.append({**row, "arguments": call.get("arguments", {})})
        for row in ledger.execute(_EVENTS):
            event = {"kind": row["kind"], "at": row["at"].timestamp(), "data": parsed(row["data"])}
            story_of(row["story"]).events.append(event)
            story_of(row["story"]).read_at = read_at
        for row in ledger.execute("SELECT item FROM outbox"):
            if (item := parsed(row["item"]))["kind"] != "notice":
                story_of(item["workflow_id"]).unsent.append(item["name"] or item["kind"])


async def _read_temporal(temporal, story, room):
    try:
        async with room:
            described = await temporal.get_workflow_handle(story.id).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return
    story.shown = described.typed_search_attributes.get(SearchAttributeKey.for_keyword(STATUS))
    raw = described.raw_description
    story.workflow = described.status.name.lower()
    story.busy = raw.HasField("pending_workflow_task") or bool(raw.pending_activities)
    story.executions += raw.workflow_execution_info.first_run_id != described.run_id


def record_faults(cluster):
    """Check what holds of the whole: that the chain is intact, and that content is encrypted."""
    verified = run_sayso("audit", "verify", cwd=cluster.folder, env=cluster.settings, timeout=600)
    faults = [f"audit verify: {verified.stdout}{verified.stderr}"] if verified.returncode else []
    with psycopg.connect(cluster.database_url) as ledger:
        rows = (ledger.execute(f"SELECT t::text FROM {name} t") for name in schema.metadata.tables)
        in_ledger = any(_CONTENT.decode() in text for table in rows for (text,) in table)
    files = (path for path in (cluster.folder / "temporal").glob("*.db*"))
    in_temporal = any(_CONTENT in path.read_bytes() for path in files)
    for place, found in {"the ledger": in_ledger, "Temporal": in_temporal}.items():
        if found == bool(keys_of(cluster)):
            faults.append(f"{place} holds {'content' if found else 'no content'} in clear")
    return faults
