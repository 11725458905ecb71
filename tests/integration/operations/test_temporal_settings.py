"""Reaching Temporal by its standard settings."""

import asyncio
import ssl
from contextlib import suppress

import httpx2
import pytest
import trustme
from temporalio.service import RPCStatusCode

from sayso.config import config_from
from sayso.core.errors import Unavailable
from sayso.runtime.runtime import open_runtime
from sayso.runtime.settings import Settings
from sayso.runtime.temporal.connection import Temporal
from sayso.server import serving
from tests.support.servers import free_port
from tests.support.temporal_gate import refusing_temporal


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


async def readiness(folder):
    """Start an API with Temporal's settings from the environment, and ask it."""
    port = free_port()
    async with (
        open_runtime(Settings(data_dir=folder, database_url=None), config_from({})) as runtime,
        serving(runtime, "127.0.0.1", port),
        httpx2.AsyncClient(trust_env=False) as http,
    ):
        response = await http.get(f"http://127.0.0.1:{port}/readyz", timeout=30)
    return response.status_code, response.json().get("detail")


async def test_an_api_is_ready_only_on_a_namespace_that_exists(
    temporal_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_server.address)
    assert await readiness(tmp_path) == (200, None)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "absent")
    status, detail = await readiness(tmp_path)
    assert status == 503
    assert "Namespace absent is not found" in detail


@pytest.mark.parametrize("code", [RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED])
@pytest.mark.parametrize("from_the_start", [False, True])
async def test_an_api_whose_credentials_are_refused_is_not_ready(
    tmp_path, monkeypatch, code, from_the_start
):
    async with refusing_temporal(code, "Key refused.", health_checks=not from_the_start) as address:
        monkeypatch.setenv("TEMPORAL_ADDRESS", address)
        status, detail = await readiness(tmp_path)
    assert status == 503
    assert "Key refused." in detail
    assert from_the_start or "credentials for the namespace default" in detail


async def test_a_port_where_nothing_listens_is_named_plainly():
    with pytest.raises(Unavailable, match=r"unreachable: the connection was refused$"):
        await Temporal(f"127.0.0.1:{free_port()}").check()
