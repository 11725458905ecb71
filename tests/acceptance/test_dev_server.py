"""The development server as a child process."""

import socket
import threading
import time
from datetime import timedelta

import psutil
import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from sayso.core.errors import ConfigError, Unavailable
from sayso.dev import children, ports
from tests.support.processes import is_alive
from tests.support.servers import TemporalServer


async def test_data_is_kept_for_ninety_days_and_through_a_kill(tmp_path):
    with TemporalServer(tmp_path / "odd ?#% name", durable=True) as server:
        client = await Client.connect(server.address)
        await client.start_workflow("any", id="kept", task_queue="nobody")
        server.kill()
        server.start()
        client = await Client.connect(server.address)
        assert (await client.get_workflow_handle("kept").describe()).workflow_type == "any"
        namespace = await client.workflow_service.describe_namespace(
            DescribeNamespaceRequest(namespace="default")
        )
        assert namespace.config.workflow_execution_retention_ttl.ToTimedelta() == timedelta(90)
        assert (server.folder / "temporal.db-wal").exists()


def test_a_kill_while_the_database_is_first_made_does_not_spoil_the_folder(tmp_path):
    server = TemporalServer(tmp_path, durable=True)
    server.launch()
    while server.running and not (tmp_path / "temporal.db-wal").exists():
        time.sleep(0.001)
    server.kill()
    with server:
        assert server.running


def test_a_server_that_outlived_its_parent_is_replaced(tmp_path):
    with TemporalServer(tmp_path) as survivor, TemporalServer(tmp_path, port=survivor.port) as new:
        assert new.running
        assert not survivor.running


def test_a_process_that_merely_has_the_old_servers_id_is_left_alone(tmp_path):
    bystander = children.spawn(["sleep", "60"])
    try:
        (tmp_path / "temporal.lock").write_text(str(bystander.pid))
        with TemporalServer(tmp_path):
            assert bystander.poll() is None
    finally:
        children.stop(bystander, grace=0)


def test_a_server_outlives_the_thread_that_started_it(tmp_path):
    server = TemporalServer(tmp_path)
    thread = threading.Thread(target=server.launch)
    thread.start()
    thread.join()
    launched = psutil.Process(server._child.pid)
    with server:
        assert is_alive(launched)


@pytest.mark.parametrize("above", [0, 1000], ids=["server", "UI"])
def test_a_busy_port_is_named(tmp_path, above):
    server = TemporalServer(tmp_path, ui=True)
    busy = server.port + above
    with (
        socket.create_server((ports.LOOPBACK, busy)),
        pytest.raises(ConfigError, match=f"Port {busy}.* in use.*--temporal-port"),
    ):
        server.start()


def test_a_server_that_cannot_start_shows_its_own_words(tmp_path):
    with pytest.raises(Unavailable, match=r"(?s)stopped while starting.*no-such-flag"):
        TemporalServer(tmp_path, extra_args=["--no-such-flag"]).start()
