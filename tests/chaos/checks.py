"""The promises, as checks on one run's story. Each yields a line for every breach."""

from collections import defaultdict

from tests.chaos.people import CHANNEL, FINANCE

TIPS_IN_A_POOL = 2
_WORKFLOW_STATES = {
    "running": ["running"],
    "completed": ["completed"],
    "failed": ["failed"],
    "cancelled": ["canceled"],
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
    """An idempotent tool may run again, but only with the same key and arguments."""
    by_ref = defaultdict(list)
    for effect in story.effects:
        by_ref[effect["arguments"]["ref"]].append(effect)
    for ref, effects in by_ref.items():
        different = {(effect["key"], effect["arguments"].get("amount")) for effect in effects}
        if len(different if effects[0]["tool"] == "upsert" else effects) > 1:
            yield f"{ref} ran {len(effects)} times"


def no_budget_is_overdrawn(story):
    for pool in {e["arguments"]["pool"] for e in story.effects if e["tool"] == "tip"}:
        if story.free_tips[pool] > TIPS_IN_A_POOL:
            yield f"{pool} paid {story.free_tips[pool]} tips that nobody approved"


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


def every_202_is_accounted_for(story):
    """It was counted, or the ledger says why not."""
    for sent in story.sent:
        if 202 not in sent.answers:
            continue
        if sent.action == "cancel":
            # It may have come too late to stop the last turn.
            if story.status == "running":
                yield "a cancel got 202, and the run goes on"
        elif sent.action == "withdraw":
            if story.effects or story.pending:
                yield "a withdrawal got 202, and the call ran or still waits"
        elif sent.by == CHANNEL:  # It sends no id of its own.
            if not any(receipt["by"] == CHANNEL for receipt in story.receipts.values()):
                yield "the channel's approval got 202, and was never judged"
        elif sent.id not in story.receipts:
            yield f"{_name(sent)} got 202, and was never judged"


def no_refused_decision_counts(story):
    """A copy that was ahead of a cancel may be recorded, but no call may run on it."""
    for sent in story.sent:
        was_ahead = _only_a_repeat_got(sent, {"cancelling"})
        if sent.id and _refusals(sent) and not was_ahead and _counted(story, sent):
            yield f"{_name(sent)} got {sent.answers} {sent.codes}, and counted"


def every_run_ends_or_waits_for_a_person(story):
    if story.status == "failed":
        yield "it failed, though its model never does"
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
    no_budget_is_overdrawn,
    the_channel_hears_how_it_stands,
    no_200_is_lost,
    every_202_is_accounted_for,
    no_refused_decision_counts,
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
    if story.is_external:
        return not was_asked(story, None)
    return bool(story.parent) and story.status == "cancelled" and not story.calls


def _is_gated(story, effect):
    if effect["tool"] == "tip":
        return was_asked(story, effect["arguments"]["ref"])
    return effect["tool"] != "confirm"


def _not_run_before(story, ref):
    turn = (call for call in story.calls if call["arguments"].get("ref", "").startswith(f"{ref}."))
    return [call for call in turn if call["status"] in _NEVER_RAN]


def _refusals(sent):
    return sum(400 <= answer < 500 for answer in sent.answers if answer)


def _only_a_repeat_got(sent, codes):
    """Whether every refusal has one of these codes, and some other sending may have arrived."""
    return _refusals(sent) == sum(code in codes for code in sent.codes) < len(sent.answers)


def _is_link_used_twice(sent):
    """A callback works once, so its repeat is refused even though it counted."""
    return sent.by == CHANNEL and _only_a_repeat_got(sent, {"used", "settled"})


def _counted(story, sent):
    return any(decision["id"] == sent.id for decision in story.requests[sent.request]["decisions"])


def _name(sent):
    return f"{sent.by}'s {sent.action} {sent.id} of {sent.request}"
