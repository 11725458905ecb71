"""Reaching Temporal by its standard settings."""

import asyncio
import ssl
from contextlib import suppress

import pytest
import trustme

from sayso.core.errors import Unavailable
from sayso.runtime.temporal import Temporal


@pytest.fixture
async def tls_proxy(temporal_server, tmp_path, monkeypatch):
    """Ends TLS in front of the real server, as Temporal Cloud's edge does."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    context.set_alpn_protocols(["h2"])

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        back, forth = await asyncio.open_connection("127.0.0.1", temporal_server.port)
        await asyncio.gather(copy(reader, forth), copy(back, writer))

    server = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{server.sockets[0].getsockname()[1]}")
    monkeypatch.setenv("TEMPORAL_API_KEY", "key-123")
    yield tmp_path / "ca.pem"
    server.close()


async def test_an_api_key_goes_over_tls(tls_proxy, monkeypatch):
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(tls_proxy))
    async with Temporal().calling() as client:
        assert client.api_key == "key-123"
        assert (await client.count_workflows("WorkflowId = '-'")).count == 0


async def test_an_untrusted_certificate_is_named_and_the_key_is_not(tls_proxy):
    with pytest.raises(Unavailable, match=r"Temporal at 127.0.0.1.*[Cc]ertificate") as raised:
        await Temporal().client()
    assert "key-123" not in str(raised.value)


async def test_a_missing_namespace_is_not_taken_for_a_closed_workflow(temporal_server, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_server.address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "absent")
    with pytest.raises(Unavailable, match="Namespace absent is not found"):
        async with Temporal().calling() as client:
            await client.get_workflow_handle("run").signal("approve")
