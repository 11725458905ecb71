import pytest

from tests.support.deploys import Versions, Workers


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch, short_workflow_tasks):
    monkeypatch.setattr("sayso.runtime.live.processes._REFRESH_SECONDS", 0.2)
    monkeypatch.setattr("sayso.activities.survey._PASS_SECONDS", 0.1)
    monkeypatch.setattr("sayso.runtime.jobs.former_queues._PASS_SECONDS", 0.2)
    monkeypatch.setattr("sayso.runtime.jobs.former_queues._PASSES_BETWEEN_LISTS", 1)


@pytest.fixture
def versions():
    return Versions()


@pytest.fixture
async def workers(sayso):
    yield (started := Workers())
    await started.close()
