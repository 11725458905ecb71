import pytest

from tests.support.mcp_bank import Bank
from tests.support.mcp_gateway import RULES, Scene, running_sayso


@pytest.fixture(scope="module")
async def stack(temporal, tmp_path_factory):
    async with running_sayso(temporal, tmp_path_factory.mktemp("sayso"), rules=RULES) as stack:
        yield stack


@pytest.fixture
async def scene(stack, tmp_path):
    async with Scene(stack, tmp_path) as scene:
        yield scene


@pytest.fixture
async def bank(scene):
    async with Bank() as bank:
        await scene.start(bank.url)
        yield bank
        await scene.stop()
