"""What a fault test found, and its figures."""

import json
from collections import Counter

from tests.chaos import rewinding
from tests.chaos.checks import breaches
from tests.chaos.people import CHANNEL


def findings(evidence):
    return [
        *breaches(evidence.stories),
        *(f"{line} (when the faults ended)" for line in breaches(evidence.waited)),
        *breaches(evidence.rewound, rewinding.CHECKS),
        *(f"{f} never happened" for f in sorted(set(evidence.asked_for)) if not evidence.faults[f]),
        *(f"{id} did not end in time" for id in evidence.unfinished),
        *evidence.errors,
    ]


def keep(evidence, folder):
    """The ledger and its key end with the test, so write down what was read from it."""
    (folder / "stories.json").write_text(json.dumps(evidence.stories, default=vars, indent=1))
    (folder / "rewound.json").write_text(json.dumps(evidence.rewound, default=vars, indent=1))


def figures(evidence):
    stories = evidence.stories
    sent = [each for story in stories for each in story.sent]
    requests = [request for story in stories for request in story.requests.values()]
    doubts = sum("outcome is unknown" in (request["question"] or "") for request in requests)
    return {
        "Runs": _tally(s.status for s in stories if not (s.parent or s.is_external)),
        "Sub-agents' runs": _tally(story.status for story in stories if story.parent),
        "External requests": _tally(
            r["status"] for s in stories if s.is_external for r in s.requests.values()
        ),
        "Waiting when the faults ended": len(evidence.waited),
        "Continued as new or reset": sum(story.executions > 1 for story in stories),
        "Faults": "".join(f"\n  {name}: {n:,}" for name, n in sorted(evidence.faults.items())),
        "Runs under the restored ledger": _tally(each.ending for each in evidence.rewound),
        "Workflow resets": evidence.resets,
        "Requests": _tally(request["status"] for request in requests),
        "Decisions and cancels": _tally("edit" if each.edit else each.action for each in sent),
        "Answers to them": _tally(answer or "none" for each in sent for answer in each.answers),
        "Tool executions": _tally(effect["tool"] for story in stories for effect in story.effects),
        "Decisions by the channel": sum(each.by == CHANNEL for each in sent),
        "Notices taken": sum(len(each) for s in stories for each in s.notices.values()),
        "Tips over a budget": sum(
            request["tool"] == "tip" and request["expires_at"] > request["created_at"]
            for request in requests
        ),
        "Unknown outcomes put to people": doubts,
    }


def _tally(items):
    counts = Counter(map(str, items))
    parts = ", ".join(f"{name}: {count:,}" for name, count in sorted(counts.items()))
    return f"{counts.total():,} ({parts})"
