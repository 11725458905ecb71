"""Workflow code. Every stored history must go on replaying, which tests check in the sandbox.

A run (`run.py`) alternates model turns and tool calls (`tool_call.py`). A call that needs a person
opens a request at the workflow's gate (`gate.py`). Decisions arrive as signals (`signals.py`) and
are queued (`signal_queue.py`) until the request's loop (`request_loop.py`) judges them. The ledger
is Sayso's SQL database. A workflow decides the order of things, and activities commit them there.
A `run_id` is a Sayso run's id. That is Temporal's workflow id, and not Temporal's run id.

If no worker is up, Temporal keeps a decision in the history, and the API tells its sender that it
is queued. The API has stamped it with its time of arrival, `at`. The next worker judges it by that
time, before it looks at the clock, so an approval that came in time counts even if the deadline has
passed since. Only a cancellation goes first. A signal with no stamp, as one sent by hand, is dated
when a worker first sees it, or by a stamped signal that Temporal stored after it.

Workers run this code outside the sandbox, so keep no state in a module.
Guard any change to the order of activities, timers or child workflows with `workflow.patched`,
and put the old path in `legacy.py`. An extra task or `wait_condition` can change that order too.
"""
