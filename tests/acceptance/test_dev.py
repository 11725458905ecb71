"""`sayso dev`: its ports, its processes and its data folder."""

import json
import re
import signal
import socket
import sys

import psutil
import pytest

from sayso.client.connection import find_connection
from sayso.dev import ports
from tests.support.processes import HURRIED, Dev, Sayso, is_alive, run_sayso, wait_until
from tests.support.servers import free_port

AGENTS = """
import pathlib, threading
from sayso import Agent, tool
from sayso.agents.scripted import call, scripted

@tool(requires_approval=False)
def hang() -> None:
    pathlib.Path("hanging").touch()
    threading.Event().wait()

helper = Agent("helper", model=scripted(call("hang"), "Done."), tools=[hang])
"""
CONFIG = """
people: {ben: {}, ana: {admin: true}}
services: {backend: {}}
rules: [{name: typo, tool: hnag, effect: deny}]
"""


def project(folder):
    (folder / "agents.py").write_text(AGENTS)
    (folder / "sayso.yaml").write_text(CONFIG)
    return folder


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    elsewhere = {"TEMPORAL_ADDRESS": f"127.0.0.1:{free_port()}", "TEMPORAL_NAMESPACE": "other"}
    folder = project(tmp_path_factory.mktemp("dev"))
    with Dev("dev", "agents.py", "--mode", "yolo", cwd=folder, env=elsewhere) as running:
        yield running


def test_temporal_is_the_only_child_and_everything_listens_on_loopback(dev):
    family = dev.family()
    assert [member.cmdline()[1:3] for member in family[1:]] == [["server", "start-dev"]]
    sockets = [each for member in family for each in member.net_connections()]
    listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
    assert {dev.port, dev.temporal_port, dev.temporal_port + 1000} <= {a.port for a in listening}
    assert {address.ip for address in listening} == {"127.0.0.1"}


def test_temporal_settings_that_point_elsewhere_are_ignored(dev):
    with dev.http() as http:
        assert http.get("/readyz").status_code == 200


def test_it_prints_its_addresses_links_for_people_and_warnings(dev):
    assert f"http://127.0.0.1:{dev.temporal_port + 1000}" in dev.output
    assert dev.output.count(f"{dev.url}/sign-in/link/") == 2
    assert "POLICY IS OFF" in dev.output
    assert "Did you mean 'hang'?" in dev.output
    assert not any(token in dev.output for token in dev.published["tokens"].values())


def test_the_cli_beside_it_needs_no_settings_and_acts_as_the_admin(dev):
    assert dev.published["default"] == "ana"
    assert set(dev.published["tokens"]) == {"ana", "ben", "backend", "local-agent"}
    done = run_sayso("runs", "--json", cwd=dev.cwd)
    assert done.returncode == 0, done.stderr
    json.loads(done.stdout)


def test_a_second_one_on_the_same_folder_is_refused_and_harms_nothing(dev):
    family = dev.family()
    done = run_sayso("dev", "--port", free_port(), "--temporal-port", free_port(), cwd=dev.cwd)
    assert done.returncode != 0
    assert f"process {dev.process.pid}" in done.stderr
    assert all(map(is_alive, family))


@pytest.mark.parametrize("flag", ["--port", "--temporal-port"])
def test_a_busy_port_is_named_with_its_flag(tmp_path, flag):
    chosen = {"--port": free_port(), "--temporal-port": free_port()}
    with socket.create_server((ports.LOOPBACK, chosen[flag])):
        done = run_sayso("dev", *(f"{name}={port}" for name, port in chosen.items()), cwd=tmp_path)
    assert done.returncode != 0
    assert f"Port {chosen[flag]}" in done.stderr
    assert f"with {flag}." in done.stderr
    assert "Traceback" not in done.stderr


def test_however_it_is_stopped_no_child_is_left_and_tokens_follow_the_config(tmp_path):
    with Dev("dev", cwd=project(tmp_path)) as dev:
        tokens, family = dev.published["tokens"], dev.family()
        assert dev.stop(signal.SIGINT) == 0
        assert not any(map(is_alive, family))

        family = dev.start().family()
        assert dev.published["tokens"] == tokens
        dev.stop(signal.SIGKILL)
        if sys.platform == "linux":
            wait_until(lambda: not any(map(is_alive, family)))

        (tmp_path / "sayso.yaml").write_text("people: {ben: {}, cy: {}}")
        family += dev.start().family()
        assert dev.published["default"] == "ben"
        assert dev.published["tokens"].keys() == {"ben", "cy", "local-agent"}
        assert dev.published["tokens"]["ben"] == tokens["ben"]
        assert dev.stop(signal.SIGTERM) == 0
        assert not any(map(is_alive, family))
        assert "Traceback" not in dev.output


async def test_nothing_that_can_approve_is_left_in_the_project(cli, tmp_path):
    """It starts from a dev.json as release 0.2.0 wrote it, and logs into the project."""
    file, log = project(tmp_path) / ".sayso" / "dev.json", tmp_path / "dev.log"
    old = [(await cli("token", "create", name)).out.strip() for name in ("ana", "ben")]
    file.write_text(json.dumps({"tokens": {"ana": old[0]}, "set_aside": {"ben": old[1]}}))
    logging = ("/bin/sh", "-c", 'exec "$@" > dev.log', "sh", *HURRIED)
    dev = Dev("dev", cwd=tmp_path, program=logging)
    dev.wait_for = lambda text: wait_until(lambda: log.exists() and text in log.read_text())

    def role_of(token):
        with dev.http() as http:
            me = http.get("/v1/me", headers={"Authorization": f"Bearer {token}"})
        return me.json().get("role")

    def roles_in_the_project():
        texts = (path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        tokens = {token for text in texts for token in re.findall(rb"sayso_[\w-]{43}", text)}
        return {role_of(token.decode()) for token in tokens}

    with dev:
        assert [role_of(token) for token in old] == [None, None]
        assert roles_in_the_project() == {"service"}
        assert run_sayso("requests", "--as", "ben", cwd=tmp_path).returncode == 0

        was_a_service = dev.published["tokens"]["backend"]
        (tmp_path / "sayso.yaml").write_text("people: {ana: {admin: true}, backend: {}}\n")
        dev.wait_for("backend can sign in")
        assert role_of(was_a_service) is None
        (tmp_path / "sayso.yaml").write_text("people: {ana: {admin: true}}\nrules: 3\n")
        dev.wait_for("Not reloaded")
        assert roles_in_the_project() == {"service"}
        assert role_of(find_connection(data_dir=file.parent, for_agent=True).token) == "service"
        assert role_of(find_connection(data_dir=file.parent).token) == "person"
        assert "/sign-in/link/" not in log.read_text() and "sign-in ana" in log.read_text()


def test_a_stop_while_it_is_starting_leaves_no_child(tmp_path):
    flags = ("--port", free_port(), "--temporal-port", free_port())
    with Sayso("dev", *flags, cwd=tmp_path) as dev:
        family = wait_until(lambda: dev.family()[1:])
        assert dev.stop(signal.SIGTERM) == 0
        assert not any(map(is_alive, family))
        assert "Traceback" not in dev.output


def test_a_second_ctrl_c_does_not_wait_for_a_running_tool(tmp_path):
    with Dev("dev", "agents.py", cwd=project(tmp_path)) as dev, dev.http() as http:
        http.post("/v1/runs", json={"agent": "helper", "input": "Go."})
        wait_until((tmp_path / "hanging").exists)
        family = dev.family()
        dev.process.send_signal(signal.SIGINT)
        dev.wait_for("Ctrl-C again")
        assert dev.stop(signal.SIGINT, timeout=10) == 130
        assert not any(map(is_alive, family))


def test_it_ends_and_says_so_when_temporal_dies(tmp_path):
    with Dev("dev", cwd=tmp_path) as dev:
        dev.family()[1].kill()
        assert dev.process.wait(30) != 0
        assert "temporal.log" in dev.output
        assert "Traceback" not in dev.output
