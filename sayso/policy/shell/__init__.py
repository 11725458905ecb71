"""The condition functions that analyse a shell command line, from its text alone.

`lines.py` parses a line into commands. `reading.py` has the tests for allow rules, and `running.py`
the test for ask and deny rules. A "reader" is a program that only reads, as `programs.toml` defines
and lists them. A line is "unclear" if it cannot be analysed with certainty: then the tests for
allow rules are false, and `may_run` is true.
"""

from sayso.policy.shell.reading import only_reads, only_reads_or_runs, only_runs
from sayso.policy.shell.running import may_run

__all__ = ["may_run", "only_reads", "only_reads_or_runs", "only_runs"]
