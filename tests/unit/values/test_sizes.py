"""An outside service's reply, or a saved file, that is past its limit is not read to its end."""

import itertools

import pytest

from sayso.channels.base import ChannelError
from sayso.channels.mail_oauth import OAuth
from sayso.channels.slack import Slack
from sayso.config.sections import OidcOptions
from sayso.core.errors import Invalid, Unavailable
from sayso.ledger.audit.checkpoints import read_checkpoints
from sayso.replay import in_files
from sayso.web.oidc import Provider
from tests.support.model_servers import Loopback, Reply


@pytest.fixture
def endless():
    """The address of a server whose replies never end."""
    with Loopback(lambda _: Reply(body=itertools.repeat(b" " * 65536)), gets=True) as server:
        yield server.url


async def test_slacks_reply_has_a_limit(endless):
    slack = Slack(channel="#a", token="xoxb-1-2-abc", base_url=f"{endless}/")
    with pytest.raises(ChannelError, match="over the limit of 4 MiB"):
        await slack.call("auth.test")


async def test_a_mail_token_reply_has_a_limit(endless):
    oauth = OAuth(token_url=endless, client_id="a", client_secret="b", scope="c")
    with pytest.raises(ChannelError, match="over the limit of 4 MiB"):
        await oauth.access_token()


async def test_the_identity_providers_reply_has_a_limit(endless, caplog):
    provider = Provider(OidcOptions(issuer=endless, client_id="a", client_secret="b"), endless)
    with pytest.raises(Unavailable):
        await provider.begin()
    assert "over the limit of 4 MiB" in caplog.text


async def test_a_saved_file_has_a_limit(tmp_path):
    with (file := tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(4 << 30)
    ((_, fault),) = [each async for each in in_files([file])]
    assert "over the limit of 128 MiB" in fault
    with pytest.raises(Invalid, match="over the limit of 128 MiB"):
        read_checkpoints(file)
