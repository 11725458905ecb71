"""Moving the open workflows of an earlier release to this one's code.

A workflow finds its place in the ledger. So it is enough to commit what only its history holds, and
then to reset it to its first task, which replays nothing of the old code. Only this package knows
the old formats.
"""
