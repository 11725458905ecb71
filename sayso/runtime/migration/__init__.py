"""Moving the open workflows of an earlier release to this release's code.

A workflow learns how far it has come from the ledger. So the migration commits whatever only the
history holds, and then resets the workflow to its first task, which replays none of the old code.
Only this package knows the old formats.
"""
