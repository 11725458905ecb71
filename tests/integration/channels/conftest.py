import logging

import pytest

from sayso.activities import notify
from tests.support.channels import Receiver
from tests.support.mail_server import MailServer
from tests.support.slack_server import SlackServer


@pytest.fixture(autouse=True)
def quick_jobs(monkeypatch):
    for job in ("cards", "deputies"):
        monkeypatch.setattr(f"sayso.runtime.jobs.{job}._PASS_SECONDS", 0.1)


@pytest.fixture
async def slack():
    async with SlackServer() as server:
        yield server


@pytest.fixture
async def smtp(tmp_path):
    async with MailServer(tmp_path) as server:
        yield server


@pytest.fixture
def hook():
    with Receiver() as server:
        yield server


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(notify, "PAUSES", (0.01, 0.01))


@pytest.fixture
def logged(caplog):
    """All that Sayso and its libraries log, without the tests' own client and mail server."""
    caplog.set_level(logging.DEBUG)

    def text():
        ours = [r for r in caplog.records if not r.name.startswith(("httpx2", "httpcore", "mail."))]
        return "\n".join(caplog.handler.format(record) for record in ours)

    return text
