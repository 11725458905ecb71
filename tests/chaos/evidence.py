"""What the tools, the people, the ledger and Temporal each say happened."""

import json
from collections import Counter
from dataclasses import dataclass, field

import psycopg
from psycopg.rows import dict_row
from temporalio.service import RPCError


@dataclass
class Story:
    """All that is known of one run."""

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

    @property
    def pending(self):
        return [request for request in self.requests.values() if request["status"] == "pending"]


@dataclass
class Evidence:
    stories: list
    faults: Counter
    resets: int
    server_errors: list
    unfinished: list
    """The runs that people were still attending to when time ran out."""
    waited: list
    """The stories of runs that were waiting when the faults ended, as they stood then."""


_CALLS = (
    "SELECT c.run_id, c.id, c.tool, c.status, v.body FROM calls c "
    "JOIN large_values v ON v.ref = c.subject ORDER BY c.step, c.position"
)
_RECEIPTS = "SELECT q.run_id, r.receipt FROM receipts r JOIN requests q ON q.id = r.request_id"


async def gather(cluster, people, temporal):
    """Read straight from each source, so that no code of Sayso's stands in between."""
    stories = {id: Story(id) for id in people.started}
    for story in stories.values():
        try:
            described = await temporal.get_workflow_handle(story.id).describe()
        except RPCError:
            continue
        raw = described.raw_description
        story.workflow = described.status.name.lower()
        story.busy = raw.HasField("pending_workflow_task") or bool(raw.pending_activities)
        story.executions += raw.workflow_execution_info.first_run_id != described.run_id

    def story_of(id):
        return stories.setdefault(id, Story(id))

    with psycopg.connect(cluster.database_url, row_factory=dict_row) as ledger:
        for row in ledger.execute("SELECT id, status FROM runs"):
            story_of(row["id"]).status = row["status"]
        for row in ledger.execute("SELECT run_id, id, state, shown FROM requests"):
            request = json.loads(row["shown"]) | json.loads(row["state"])
            story_of(row["run_id"]).requests[row["id"]] = request
        for row in ledger.execute(_RECEIPTS):
            receipt = json.loads(row["receipt"])
            story_of(row["run_id"]).receipts[receipt["decision_id"]] = receipt
        for row in ledger.execute(_CALLS):
            call = json.loads(row.pop("body"))["call"] or {}
            story_of(row["run_id"]).calls.append({**row, "arguments": call.get("arguments", {})})
    for line in cluster.tool_log.read_text().splitlines():
        effect = json.loads(line)
        story_of(effect["run"]).effects.append(effect)
    for sent in people.sent:
        story_of(sent.run).sent.append(sent)
    return list(stories.values())
