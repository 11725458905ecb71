import uuid

import pytest

from tests.support.concierge import CONFIG, Concierge, Customer


@pytest.fixture(scope="module")
def shared_concierge():
    return Concierge()


@pytest.fixture
def concierge(shared_concierge):
    shared_concierge.done.clear()
    shared_concierge.prompts.clear()
    return shared_concierge


@pytest.fixture(scope="module")
async def stack(shared_sayso, shared_concierge):
    """With the agents `concierge`, `brief`, which has two steps, and `boss`, which has a clerk."""
    make = shared_concierge.agent
    agents = make(), make("brief", max_steps=2), make("boss", tools=[make("clerk")])
    return await shared_sayso(*agents, **CONFIG)


@pytest.fixture
def zoe(stack):
    return Customer(stack, "zoe")


@pytest.fixture
def chat():
    return uuid.uuid4().hex
