import pytest

from tests.support.mcp_bank import Bank
from tests.support.mcp_gateway import RULES, Scene


@pytest.fixture(scope="module")
async def stack(shared_sayso):
    return await shared_sayso(rules=RULES)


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
