"""Workflow code. The ledger, which is Sayso's SQL database, decides. A workflow only waits.

Read `AgentRun._make_call` in `run.py` first. Each activity commits what it did and returns the
call's next `Step`, so a workflow holds no votes, no rules and no conversation. It can be reset or
continued as new at any point, and finds its place again in the ledger. A `run_id` is a Sayso run's
id, which is Temporal's workflow id and not Temporal's run id.

Workers run this code outside the sandbox, so keep no state in a module. Use no `workflow.patched`:
if a change reorders activities, timers or children, raise `WORKFLOW_FORMAT`, and `sayso migrate`
moves the open workflows to the new code.
"""
