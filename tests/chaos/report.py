"""What a fault test found, and its figures."""

from collections import Counter

from tests.chaos.checks import breaches


def findings(evidence):
    return [
        *breaches(evidence.stories),
        *(f"{line} (when the faults ended)" for line in breaches(evidence.waited)),
        *(f"{id} did not end in time" for id in evidence.unfinished),
        *(f"a server error: {line}" for line in evidence.server_errors),
    ]


def figures(evidence):
    stories = evidence.stories
    sent = [each for story in stories for each in story.sent]
    requests = [request for story in stories for request in story.requests.values()]
    doubts = sum("outcome is unknown" in (request["question"] or "") for request in requests)
    return {
        "Runs": _tally(story.status for story in stories),
        "Waiting when the faults ended": len(evidence.waited),
        "Continued as new or reset": sum(story.executions > 1 for story in stories),
        "Faults": _tally(evidence.faults.elements()),
        "Workflow resets": evidence.resets,
        "Requests": _tally(request["status"] for request in requests),
        "Decisions and cancels": _tally("edit" if each.edit else each.action for each in sent),
        "Answers to them": _tally(answer or "none" for each in sent for answer in each.answers),
        "Tool executions": _tally(effect["tool"] for story in stories for effect in story.effects),
        "Unknown outcomes put to people": doubts,
    }


def _tally(items):
    counts = Counter(map(str, items))
    parts = ", ".join(f"{name}: {count:,}" for name, count in sorted(counts.items()))
    return f"{counts.total():,} ({parts})"
