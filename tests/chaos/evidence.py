"""What the tools, the people, the ledger and Temporal each say happened."""

import asyncio
import json
from collections import Counter
from dataclasses import dataclass, field

import psycopg
from psycopg.rows import dict_row
from temporalio.service import RPCError

from sayso.ledger import schema
from sayso.ledger.columns import Cipher
from sayso.ledger.keys import Keys
from tests.chaos.checks import was_asked
from tests.support.processes import run_sayso


@dataclass
class Story:
    """All that is known of one run, or of one external request, which then stands for a run."""

    id: str
    effects: list = field(default_factory=list)
    """The tools' own log."""
    sent: list = field(default_factory=list)
    status: str | None = None
    """The run's status in the ledger. The next three come from there too."""
    requests: dict = field(default_factory=dict)
    receipts: dict = field(default_factory=dict)
    """By decision id."""
    calls: list = field(default_factory=list)
    workflow: str = "missing"
    """Its status in Temporal."""
    busy: bool = False
    """Temporal has a task or an activity for it that no worker has finished."""
    executions: int = 1
    parent: str | None = None
    open_below: bool = False
    """A sub-agent's run that it started is still open."""
    notices: dict = field(default_factory=dict)
    """What the channel took, by request id."""
    free_tips: Counter = field(default_factory=Counter)
    """How many tips were paid with nobody's approval, by pool, in all the stories together."""

    @property
    def is_external(self):
        return self.id.startswith("request/")

    @property
    def pending(self):
        return [request for request in self.requests.values() if request["status"] == "pending"]


@dataclass
class Evidence:
    stories: list
    faults: Counter
    resets: int
    errors: list
    """What went wrong that belongs to no story."""
    unfinished: list
    """The runs that people were still attending to when time ran out."""
    waited: list
    """The stories of runs that were waiting when the faults ended, as they stood then."""


_STORY = "coalesce(q.run_id, 'request/' || q.id) AS story"
_REQUESTS = f"SELECT {_STORY}, id, state, shown FROM requests q"
_RECEIPTS = f"SELECT {_STORY}, r.receipt FROM receipts r JOIN requests q ON q.id = r.request_id"
_CALLS = (
    "SELECT coalesce(c.run_id, v.owner) AS story, c.id, c.tool, c.status, v.body FROM calls c "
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
    stories = {id: Story(id) for id in people.started}

    def story_of(id):
        return stories.setdefault(id, Story(id))

    await asyncio.to_thread(_read_ledger, cluster, story_of)
    free_tips = Counter()
    for line in cluster.tool_log.read_text().splitlines():
        story = story_of((effect := json.loads(line))["run"])
        story.effects.append(effect)
        if effect["tool"] == "tip" and not was_asked(story, effect["arguments"]["ref"]):
            free_tips[effect["arguments"]["pool"]] += 1
    for sent in people.sent:
        story_of(sent.run).sent.append(sent)
    for story in stories.values():
        story.free_tips = free_tips
        story.notices = {id: [*cluster.channel.notices.get(id, ())] for id in story.requests}
        if story.is_external and story.requests:
            story.status = "running" if story.pending else "completed"
        if story.parent and story.status == "running":
            stories[story.parent].open_below = True
        await _read_temporal(temporal, story)
    return list(stories.values())


def _read_ledger(cluster, story_of):
    cipher = Cipher(keys_of(cluster))

    def parsed(text):
        return json.loads(cipher.decrypt(text))

    with psycopg.connect(cluster.database_url, row_factory=dict_row) as ledger:
        ledger.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        for row in ledger.execute("SELECT id, status, parent_id FROM runs"):
            story_of(row["id"]).status, story_of(row["id"]).parent = row["status"], row["parent_id"]
        for row in ledger.execute(_REQUESTS):
            story_of(row["story"]).requests[row["id"]] = parsed(row["shown"]) | parsed(row["state"])
        for row in ledger.execute(_RECEIPTS):
            receipt = parsed(row["receipt"])
            story_of(row["story"]).receipts[receipt["decision_id"]] = receipt
        for row in ledger.execute(_CALLS):
            call = parsed(row.pop("body"))["call"] or {}
            story_of(row["story"]).calls.append({**row, "arguments": call.get("arguments", {})})


async def _read_temporal(temporal, story):
    try:
        described = await temporal.get_workflow_handle(story.id).describe()
    except RPCError:
        return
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
