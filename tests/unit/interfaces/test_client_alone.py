"""The clients where there is no Sayso: finding one, foreign replies, and misuse."""

import inspect
import json
import subprocess
import sys

import pytest

import sayso
from sayso import Client, ConfigError, Invalid, SaysoError, SyncClient, Unavailable
from sayso.client.connection import Connection, find_connection
from sayso.runtime.settings import Settings
from tests.support.model_servers import Loopback, Reply
from tests.support.servers import free_port

DEV = "http://127.0.0.1:8123"


@pytest.fixture
def nowhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / ".sayso" / "dev.json"


@pytest.fixture
def dev(nowhere):
    nowhere.parent.mkdir()
    people = nowhere.parent.with_name("people.json")
    people.write_text(json.dumps({"url": DEV, "tokens": {"ana": "t-ana", "ben": "t-ben"}}))
    found = {"url": DEV, "default": "ana", "tokens": {"local-agent": "t-agent"}}
    nowhere.write_text(json.dumps(found | {"people_file": str(people)}))
    return nowhere


def test_arguments_come_before_settings_and_settings_before_dev(dev, monkeypatch):
    assert find_connection() == Connection(DEV, "t-ana")
    assert find_connection(DEV + "/", name="ben") == Connection(DEV, "t-ben")
    monkeypatch.setenv("SAYSO_TOKEN", "t-env\n")
    assert find_connection() == Connection(DEV, "t-env")
    assert find_connection(name="ben") == Connection(DEV, "t-ben")
    monkeypatch.setenv("SAYSO_URL", "https://env.example")
    assert find_connection() == Connection("https://env.example", "t-env")
    assert find_connection("https://a.example", "t-a") == Connection("https://a.example", "t-a")
    assert "t-env" not in repr(find_connection())


def test_an_agent_gets_a_services_token_or_none(dev):
    assert find_connection(for_agent=True).token == "t-agent"
    dev.write_text(json.dumps({"url": DEV, "default": "ana", "tokens": {"ana": "t-ana"}}))
    with pytest.raises(ConfigError, match="Restart it"):
        find_connection(for_agent=True)


def test_an_address_written_into_the_project_gets_no_persons_token(dev):
    dev.write_text(dev.read_text().replace(DEV, "http://127.0.0.1:8124"))
    with pytest.raises(ConfigError, match="has no tokens for"):
        find_connection()


def test_the_data_folder_can_be_elsewhere(dev, monkeypatch):
    folder = dev.parent.rename("other")
    assert find_connection(data_dir=folder).token == "t-ana"
    monkeypatch.setenv("SAYSO_DATA_DIR", "other")
    assert find_connection().token == "t-ana"


def test_a_tilde_in_the_data_folder_is_the_home_folder(dev, monkeypatch):
    home = dev.parent.parent
    monkeypatch.setenv("HOME", str(home))
    assert find_connection(data_dir="~/.sayso").token == "t-ana"
    monkeypatch.setenv("SAYSO_DATA_DIR", "~/.sayso")
    assert find_connection().token == "t-ana"
    assert Settings().data_dir == home / ".sayso"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"url": "http://127.0.0.1:8124"}, "no token for http://127.0.0.1:8124"),
        ({"url": "https://else.example", "name": "ben"}, "Cannot act as ben"),
        ({"name": "bem"}, "Did you mean 'ben'"),
        ({"url": "localhost:8000"}, "not an HTTP URL"),
        ({"url": "http://host:port"}, "not an HTTP URL"),
        ({"url": "http://me:pw@host"}, "must not hold a user or password"),
        ({"token": "Bearer abc"}, "has a space"),
    ],
)
def test_a_connection_that_cannot_be_right_is_refused(dev, given, cause):
    with pytest.raises(ConfigError, match=cause):
        find_connection(**given)


def test_a_damaged_dev_file_names_its_repair(dev):
    dev.write_text('{"url": ')
    with pytest.raises(ConfigError, match="damaged"):
        find_connection()


def test_gated_code_imports_without_sayso_and_then_never_runs(nowhere):
    ran = []
    gated = SyncClient().gate(ran.append, tool="note")
    with pytest.raises(ConfigError, match="Start `sayso dev`"):
        gated(1)
    assert ran == []


def test_an_unreachable_api_is_named_with_the_id_for_another_try():
    url = f"http://127.0.0.1:{free_port()}"
    with SyncClient(url, "t") as client, pytest.raises(Unavailable, match=url) as failure:
        client.start_run("support", "Go")
    assert failure.value.extra["id"].startswith("run_")


@pytest.mark.parametrize(
    ("reply", "kind", "cause"),
    [
        (
            Reply(200, "<html>Sign in</html>", {"content-type": "text/html"}),
            SaysoError,
            "text/html",
        ),
        (Reply(200, '{"ok": true}'), SaysoError, "is not Sayso's: HTTP 200"),
        (Reply(404, '{"detail": "Not Found"}'), SaysoError, "is not Sayso's: HTTP 404"),
        (Reply(302, "", {"location": "/login?next=x"}), SaysoError, "a redirect to /login"),
        (Reply(502, "<html>Bad Gateway</html>"), Unavailable, "a proxy answered HTTP 502"),
    ],
)
def test_a_reply_that_is_not_saysos_says_so(reply, kind, cause):
    with Loopback(lambda received: reply) as proxy, SyncClient(proxy.url, "t") as client:
        with pytest.raises(SaysoError, match=cause) as failure:
            client.approve("req_1")
        assert type(failure.value) is kind
        assert proxy.received[0].body["decision_id"]


def test_a_bad_body_is_refused_before_it_is_sent():
    client = SyncClient(f"http://127.0.0.1:{free_port()}", "t")
    with pytest.raises(Invalid, match=r"grant\.for"):
        client.approve("req_1", grant={"for": "soon"})
    with pytest.raises(Invalid, match="cannot be sent as JSON"):
        client.request_approval("pay", {"to": object()})


def test_a_gate_that_could_not_do_its_job_is_refused(nowhere):
    def pay(card): ...

    def stream():
        yield

    for function, options, cause in [
        (pay, {"secret": ["crad"]}, "Did you mean 'card'"),
        (pay, {"secrets": ["card"]}, "no option 'secrets'"),
        (pay, {"id": "fixed"}, "must be a function"),
        (stream, {}, "generator"),
        (object(), {}, "directly on the function"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            Client().gate(**options)(function)


def test_the_blocking_client_has_every_method_of_the_async_one():
    def surface(kind):
        methods = inspect.getmembers(kind, inspect.isfunction)
        found = {n: (inspect.signature(m), m.__doc__) for n, m in methods if n[0] != "_"}
        signature, doc = found["stream"]  # Only one of them returns an async iterator.
        return found | {"stream": (signature.parameters, doc)}

    assert surface(SyncClient) == surface(Client)
    assert not inspect.getmembers(SyncClient, inspect.iscoroutinefunction)


def test_every_export_exists_and_the_client_loads_no_server_code():
    assert all(getattr(sayso, name) for name in sayso.__all__)
    heavy = "{'temporalio', 'sqlalchemy', 'fastapi', 'pydantic_ai'}"
    code = f"import sys; from sayso import Client; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
