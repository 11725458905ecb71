from datetime import timedelta
from functools import partialmethod

import pytest
from temporalio.client import Client

from sayso.workflows import calling


@pytest.fixture(autouse=True)
def quick_activity_retries(monkeypatch):
    """The first retry comes after 0.1 s instead of up to a second. The pauses still double."""
    for policy in (calling.RETRY_FOREVER, calling._LEDGER_RETRY):
        monkeypatch.setattr(policy, "initial_interval", timedelta(seconds=0.1))


@pytest.fixture
def short_workflow_tasks(monkeypatch):
    """A workflow task that keeps failing is retried only when it times out, by default in 10 s."""
    start = partialmethod(Client.start_workflow, task_timeout=timedelta(seconds=1))
    monkeypatch.setattr(Client, "start_workflow", start)
