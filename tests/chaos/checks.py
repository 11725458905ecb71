"""The promises, as checks on one run's story. Each yields a line for every breach."""

import itertools
import json
from collections import Counter, defaultdict
from datetime import datetime

from tests.chaos.people import CHANNEL, ENDED, FINANCE

TIPS_IN_A_POOL, BUDGET_SECONDS = 2, 300
# A fault can hold a process up between reading the time and acting. Wrong clocks are out by more.
_HELD_UP_SECONDS = 90
# How far a process's reading of the database's clock may be out.
_READING_SECONDS = 0.5
# A cancelled run's workflow completes if it learns of the cancel from the ledger first.
_WORKFLOW_STATES = {
    "running": ["running"],
    "completed": ["completed"],
    "failed": ["failed"],
    "cancelled": ["canceled", "completed"],
}


def nothing_runs_without_approval(story):
    for effect in story.effects:
        ref = effect["arguments"]["ref"]
        if effect["tool"] == "purge" or effect["arguments"].get("amount", 0) >= 100_000:
            yield f"{ref} ran, though policy denies it"
        elif _is_gated(story, effect):
            request = _approval_of(story, ref)
            if request is None or request["status"] != "approved":
                yield f"{ref} ran, and its request is {request['status'] if request else 'missing'}"
        elif effect["tool"] == "confirm" and (before := _not_run_before(story, ref)):
            yield f"{ref} ran after a call of its turn that was {before[0]['status']}"


def what_ran_is_what_was_approved(story):
    """By the people's own notes: enough of them had said yes to these very arguments."""
    for effect in story.effects:
        if _is_gated(story, effect):
            tool, arguments = effect["tool"], effect["arguments"]
            needed = 2 if tool in ("pay", "upsert") and arguments["amount"] >= 1000 else 1
            voters = {
                sent.by
                for sent in story.sent
                if (sent.action, sent.arguments) == ("approve", arguments)
                and (sent.by in FINANCE or (sent.by, tool) == (CHANNEL, "post"))
                and sent.at < effect["at"]
                and (not _refusals(sent) or _is_link_used_twice(sent))
            }
            if len(voters) < needed:
                yield f"{arguments} ran with {len(voters)} of the {needed} approvals that it needs"


def nothing_runs_twice(story):
    """A read or an idempotent tool may run again, but only with the same key and arguments."""
    by_ref = defaultdict(list)
    for effect in story.effects:
        by_ref[effect["arguments"]["ref"]].append(effect)
    for ref, effects in by_ref.items():
        different = {(effect["key"], effect["arguments"].get("amount")) for effect in effects}
        if len(different if effects[0]["tool"] in ("look", "upsert") else effects) > 1:
            yield f"{ref} ran {len(effects)} times"


def every_execution_has_its_own_claim(story):
    """So not even a read is made again once its result is committed."""
    claims = {call["arguments"].get("ref"): call["claims"] for call in story.calls}
    for ref, count in Counter(effect["arguments"]["ref"] for effect in story.effects).items():
        if count > claims.get(ref, 0):
            yield f"{ref} ran {count} times on {claims.get(ref, 0)} claims"


def no_turn_is_lost_or_doubled(story):
    """The ledger has the planned turns in order, each once, and all of them at the end."""
    if story.is_external:
        return
    steps = [said["step"] for said in _said(story)]
    if steps != list(range(len(story.plan) + 1 if story.status == "completed" else len(steps))):
        yield f"it is {story.status} with {len(story.plan)} turns planned, and took {steps}"
    planned = [
        (step, arguments.get("ref"))
        for step, turn in enumerate(story.plan[: len(steps)])
        for _, arguments in turn
    ]
    if planned != (made := [(call["step"], call["arguments"].get("ref")) for call in story.calls]):
        yield f"its turns were to call {planned}, and the ledger has {made}"


def no_result_is_lost_or_doubled(story):
    """Each turn was given just the stored results of the last, and a read's came from its tool."""
    for said in _said(story):
        stored = [call["observation"] for call in story.calls if call["step"] == said["step"] - 1]
        heard = json.loads(said["text"])
        if len(heard) != len(stored) or any(s not in h for s, h in zip(stored, heard, strict=True)):
            yield f"turn {said['step']} was given {heard}, and the ledger has {stored}"
    returned = [(effect["arguments"]["ref"], effect.get("result")) for effect in story.effects]
    for call in story.calls:
        result = call["arguments"].get("ref"), call["observation"]
        if (call["tool"], call["status"]) == ("look", "succeeded") and result not in returned:
            yield f"the ledger has {result}, which the tool never returned"


def no_budget_is_overdrawn(story):
    for pool in {e["arguments"]["pool"] for e in story.effects if e["tool"] == "tip"}:
        times = sorted(story.free_tips.get(pool, ()))
        for first, last in zip(times, times[TIPS_IN_A_POOL:], strict=False):
            if last - first < BUDGET_SECONDS - _HELD_UP_SECONDS:
                yield f"{pool} paid over {TIPS_IN_A_POOL} tips unasked in {last - first:.0f} s"


def the_ledger_keeps_true_time(story):
    """Whichever process wrote them, its events begin at its start and run on to the present."""
    times = [event["at"] for event in story.events]
    if story.started and times:
        times = [story.started[0], times[0], story.started[1]], [*times, story.read_at]
    else:
        times = ([*times, story.read_at],)
    for earlier, later in itertools.chain(*map(itertools.pairwise, times)):
        if earlier - later > _HELD_UP_SECONDS:
            yield f"its timeline goes back by {earlier - later:.0f} s"


def deadlines_hold(story):
    """By the people's own clock."""
    for id, request in story.requests.items():
        deadline = datetime.fromisoformat(request["expires_at"]).timestamp()
        if request["status"] == "expired" and story.read_at < deadline - _READING_SECONDS:
            yield f"{id} has expired {deadline - story.read_at:.0f} s before its deadline"
        if request["status"] == "pending" and story.read_at > deadline + _HELD_UP_SECONDS:
            yield f"{id} is pending {story.read_at - deadline:.0f} s after its deadline"
        for sent in story.sent:
            if (
                sent.request == id
                and sent.at > deadline + _READING_SECONDS
                and _counted(story, sent)
            ):
                yield f"{_name(sent)} was sent {sent.at - deadline:.1f} s late, and counted"


def the_channel_hears_how_it_stands(story):
    for id, request in story.requests.items():
        if any(CHANNEL in rule["notify"] for rule in request["rules"]):
            heard = {(notice["status"], notice["revision"]) for notice in story.notices[id]}
            if (request["status"], request["revision"]) not in heard:
                yield f"{id} is {request['status']}, and the channel heard only {heard}"


def no_200_is_lost(story):
    for sent in story.sent:
        if 200 not in sent.answers:
            continue
        if sent.action == "cancel":
            if story.status != "cancelled":
                yield f"a cancel got 200, and the run is {story.status}"
            continue
        if sent.action == "withdraw":
            if story.effects or story.pending:
                yield "a withdrawal got 200, and the call ran or still waits"
            continue
        request = story.requests[sent.request]
        outcome = {"reject": "rejected", "reply": "answered"}.get(sent.action)
        # Approving what one has approved already is accepted, and adds no second vote.
        votes = [d for d in request["decisions"] if (d["by"], d["action"]) == (sent.by, "approve")]
        if not _counted(story, sent) and (outcome or not votes):
            yield f"{_name(sent)} got 200, and is not among the request's decisions"
        elif outcome and request["status"] != outcome:
            yield f"{_name(sent)} got 200, and the request is {request['status']}"


def a_200_is_final(story):
    """A request that it showed as settled has stayed just so."""
    for sent in story.sent:
        for told in set(sent.told) - {"pending"} if sent.request else ():
            if told != (status := story.requests[sent.request]["status"]):
                yield f"{_name(sent)} was told {told}, and the request is {status}"


def every_202_is_accounted_for(story):
    """Only an edit waits for a worker, and only a cancel for a running tool."""
    for sent in story.sent:
        if 202 not in sent.answers:
            continue
        if sent.action == "cancel":
            if story.status != "cancelled":
                yield f"a cancel got 202, and the run is {story.status}"
        elif not sent.edit:
            yield f"{_name(sent)} got 202, though it needs no worker"
        elif sent.id not in story.receipts or story.receipts[sent.id]["queued"]:
            yield f"{_name(sent)} got 202, and was never judged"


def no_refused_decision_counts(story):
    for sent in story.sent:
        if sent.id and _refusals(sent) and _counted(story, sent):
            yield f"{_name(sent)} got {sent.answers} {sent.codes}, and counted"


def a_decision_needs_only_the_ledger(story):
    for sent in story.sent:
        if sent.in_outage and set(sent.answers) != {200}:
            yield f"{_name(sent)} got {sent.answers} while Temporal was down"


def no_claim_follows_a_cancel(story):
    """By the time of the acknowledgement, and by the order of the ledger's commits."""
    for call in story.calls if story.stopped_at else ():
        if call["claimed_at"] and call["claimed_at"] > story.stopped_at:
            yield f"{call['tool']} was claimed after the cancel was acknowledged"
    kinds = (event["kind"] for event in story.events)
    after = itertools.dropwhile(lambda kind: kind not in ("run.cancelling", "run.cancelled"), kinds)
    for kind in {"call.started", "model.said", "run.reset", "run.completed"}.intersection(after):
        yield f"{kind} was committed after the cancel"


def every_signal_is_sent(story):
    if story.unsent:
        yield f"the outbox still holds {story.unsent}"


def every_run_ends_or_waits_for_a_person(story):
    if story.status == "failed":
        yield "it failed, though its model never does"
    elif story.stuck:
        yield f"it is stuck: {story.stuck}"
    elif story.status == "running" and (story.busy or not (story.pending or story.open_below)):
        yield "it neither ended nor waits for a person"


def an_approved_call_runs_or_someone_is_told(story):
    """At most once allows never, but not silently."""
    ran = {effect["arguments"]["ref"] for effect in story.effects}
    for call in story.calls:
        ref = call["arguments"].get("ref")
        request = _approval_of(story, ref)
        asked = any(r["call_id"] == call["id"] for r in story.pending)
        excused = story.status == "cancelled" or call["status"] == "unknown" or asked
        # A reload can deny an upsert after its approval, and an opener can take a request back.
        excused |= (call["tool"], call["status"]) == ("upsert", "denied")
        excused |= call["status"] == "cancelled" and any(s.action == "withdraw" for s in story.sent)
        if request and request["status"] == "approved" and ref not in ran and not excused:
            yield f"{ref} was approved, never ran, and is recorded as {call['status']}"


def the_ledger_agrees_with_the_tools(story):
    ran = {effect["arguments"]["ref"]: effect["arguments"] for effect in story.effects}
    for call in story.calls:
        ref, status = call["arguments"].get("ref"), call["status"]
        if ref in ran and (status in _NEVER_RAN or ran[ref] != call["arguments"]):
            yield f"{ran[ref]} ran, and the ledger has {call['arguments']} as {status}"
        elif ref and ref not in ran and status == "succeeded":
            yield f"{ref} never ran, and the ledger has it as succeeded"


def the_ledger_agrees_with_temporal(story):
    excused = story.workflow == "missing" and _needs_no_workflow(story)
    if not excused and story.workflow not in _WORKFLOW_STATES.get(story.status, ()):
        yield f"the ledger has the run as {story.status}, and Temporal as {story.workflow}"
    elif story.status != "running":
        if not story.is_external and story.shown in ENDED and story.shown != story.status:
            yield f"the ledger has the run as {story.status}, and the Temporal UI as {story.shown}"
        if story.open_below:
            yield "the run has ended, and its sub-agent goes on"
        for request in story.pending:
            yield f"the run has ended, and request {request['id']} is pending"
        for call in story.calls:
            if call["status"] == "open":
                yield f"the run has ended as {story.status}, and its {call['tool']} call is open"


CHECKS = [
    nothing_runs_without_approval,
    what_ran_is_what_was_approved,
    nothing_runs_twice,
    every_execution_has_its_own_claim,
    no_turn_is_lost_or_doubled,
    no_result_is_lost_or_doubled,
    no_budget_is_overdrawn,
    the_ledger_keeps_true_time,
    deadlines_hold,
    the_channel_hears_how_it_stands,
    no_200_is_lost,
    a_200_is_final,
    every_202_is_accounted_for,
    no_refused_decision_counts,
    a_decision_needs_only_the_ledger,
    no_claim_follows_a_cancel,
    every_signal_is_sent,
    every_run_ends_or_waits_for_a_person,
    an_approved_call_runs_or_someone_is_told,
    the_ledger_agrees_with_the_tools,
    the_ledger_agrees_with_temporal,
]
_NEVER_RAN = ("invalid", "denied", "rejected", "expired", "cancelled", "skipped")


def breaches(stories, checks=CHECKS):
    return [f"{c.__name__}: {s.id}: {line}" for s in stories for c in checks for line in c(s)]


def _approval_of(story, ref):
    approvals = (r for r in story.requests.values() if r["kind"] == "approval")
    return next((r for r in approvals if r["arguments"]["ref"] == ref), None)


def was_asked(story, ref):
    """Whether people were asked about this call, or with no `ref` about any."""
    asked = [_approval_of(story, ref)] if ref else story.requests.values()
    return any(request and request["expires_at"] > request["created_at"] for request in asked)


def _needs_no_workflow(story):
    """Policy settled an external call at once, or a sub-agent was cancelled before it began."""
    if story.forgotten:  # An ended run can do without the workflow that a restore has lost.
        return story.status != "running"
    if story.is_external:
        return not was_asked(story, None)
    return bool(story.parent) and story.status == "cancelled" and not story.calls


def _is_gated(story, effect):
    if effect["tool"] == "tip":
        return was_asked(story, effect["arguments"]["ref"])
    return effect["tool"] not in ("confirm", "look")


def _said(story):
    return [event["data"] for event in story.events if event["kind"] == "model.said"]


def _not_run_before(story, ref):
    turn = (call for call in story.calls if call["arguments"].get("ref", "").startswith(f"{ref}."))
    return [call for call in turn if call["status"] in _NEVER_RAN]


def _refusals(sent):
    return sum(400 <= answer < 500 for answer in sent.answers if answer)


def _is_link_used_twice(sent):
    """A callback works once, so its repeat is refused even though it counted."""
    as_used = sum(code in ("used", "settled") for code in sent.codes)
    return sent.by == CHANNEL and _refusals(sent) == as_used < len(sent.answers)


def _counted(story, sent):
    return any(decision["id"] == sent.id for decision in story.requests[sent.request]["decisions"])


def _name(sent):
    return f"{sent.by}'s {sent.action} {sent.id} of {sent.request}"
