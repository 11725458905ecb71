"""The `ApplicationError` types with which a worker hands work to other workers."""

PASSED_ON = "PassedOn"
"""This worker's version of a tool cannot do the work. The activity is retried, for another's."""
MOVED = "Moved"
"""The run's agent is served on another task queue, which is the error's only detail."""
