import pytest

from tests.support.frameworks import FRAMEWORKS
from tests.support.model_servers import ModelServer
from tests.support.refunds import Shop

# The counts of one reply, under the names of both of OpenAI's APIs.
USAGE = {"input_tokens": 10, "output_tokens": 3, "prompt_tokens": 10, "completion_tokens": 3}
USAGE |= {"total_tokens": 13, "output_tokens_details": {"reasoning_tokens": 0}}
USAGE |= {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}}


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return FRAMEWORKS[request.param]


@pytest.fixture(scope="session")
def _model_server():
    with ModelServer() as server:
        server.spoil = lambda reply: reply.update(usage=USAGE)
        yield server


@pytest.fixture
def model(_model_server):
    """A loopback provider. Set its `turns`."""
    _model_server.received.clear()
    return _model_server


@pytest.fixture
def shop():
    return Shop()
