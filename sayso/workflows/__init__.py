"""Workflow code. The ledger, which is Sayso's SQL database, decides. A workflow only waits.

An approval goes like this. `AgentRun._make_call` in `run.py` is the place to start reading.

1. The activity `take_turns` asks the model, applies the policy, and commits the turn. If a call
   needs a person, that commit also opens a request, and the call's step is `Wait`.
2. The workflow waits for a signal, under a durable timer for the next reminder or the deadline.
3. A person decides through the API, which counts the vote and commits it with no workflow
   involved. When a commit settles the request, the API sends `approve`, `reject` or `reply`. If
   the API dies first, a worker finds the unsent signal in the ledger and sends it.
4. After an approval, the activity `execute_tool` checks the call again and claims it. The claim is
   a ledger row that only an approved call can get, and only once. Then it runs the tool. So a
   repeated signal, a retry or a reset starts nothing. `waiting.py` says what becomes of a signal
   that someone sends by hand.
5. After a timer or any other signal, the activity `check_call` has the ledger apply what is due:
   a reminder, an escalation or expiry. The model reads a rejection or an expiry in its next turn.

If a worker dies after the claim, the retry finds a claim with no result. It asks people what
happened, and runs the tool again only if the tool is read-only or idempotent.

A cancel through the API is committed first, so no claim can follow it, and then cancels the
workflow. A cancel in Temporal reaches the ledger through `finish_run`. Either way, the workflow
waits for a running tool with effects to finish.

Each activity commits what it did and returns the call's next `Step`, so a workflow holds no votes,
no rules and no conversation. It can be reset or continued as new at any point, and finds its place
again in the ledger. A `run_id` is a Sayso run's id, which is Temporal's workflow id and not
Temporal's run id. A lane is a task queue with its own worker slots. A decider is a program that
votes, and a chore is an activity that a pending request needs, such as asking a decider.
`record.but(x=1)` is a copy with that field changed.

Workers run this code outside the sandbox, so keep no state in a module. Use no `workflow.patched`:
if a change reorders activities, timers or children, raise `WORKFLOW_FORMAT`, and `sayso migrate`
moves the open workflows to the new code.
"""
