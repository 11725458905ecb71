"""What a shell line does, as far as its text can tell."""

from sayso.policy.shell.reading import only_reads, only_reads_or_runs, only_runs
from sayso.policy.shell.running import may_run

__all__ = ["may_run", "only_reads", "only_reads_or_runs", "only_runs"]
