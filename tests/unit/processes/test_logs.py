import dataclasses
import json
import logging

import pytest
from temporalio.testing import ActivityEnvironment

from sayso.core.errors import ConfigError
from sayso.runtime.telemetry import logs

log = logging.getLogger("sayso.test")


@pytest.fixture
def configure(monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])
    loggers = [logging.root, *map(logging.getLogger, logs._TALKATIVE)]
    levels = [logger.level for logger in loggers]

    def configure(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"SAYSO_LOG_{name.upper()}", value)
        monkeypatch.setattr(logging.root, "handlers", [])
        logs.configure()
        return lambda: capsys.readouterr().err.splitlines()

    yield configure
    logging.captureWarnings(False)
    for logger, level in zip(loggers, levels, strict=True):
        logger.setLevel(level)


def test_off_a_terminal_each_entry_is_one_line_of_json_with_its_ids(configure):
    lines = configure()
    log.error("Two\nlines", exc_info=ValueError("bad"), extra={"run_id": "r", "request_id": "q"})
    (entry,) = map(json.loads, lines())
    assert entry.pop("time").endswith("+00:00")
    assert entry == {
        "level": "error",
        "logger": "sayso.test",
        "message": "Two\nlines",
        "run_id": "r",
        "request_id": "q",
        "exception": "ValueError: bad",
    }


@pytest.mark.parametrize(
    ("workflow_id", "ids"), [("run_1", {"run_id": "run_1"}), ("request/q", {"request_id": "q"})]
)
def test_any_logger_inside_an_activity_names_its_run_or_request(configure, workflow_id, ids):
    lines, environment = configure(), ActivityEnvironment()
    environment.info = dataclasses.replace(environment.info, workflow_id=workflow_id)
    environment.run(lambda: logging.getLogger("users.tool").info("Paying"))
    (entry,) = map(json.loads, lines())
    assert {key: value for key, value in entry.items() if key.endswith("_id")} == ids


def test_libraries_that_print_urls_stay_quiet_even_at_debug(configure):
    lines = configure(level="DEBUG")
    for name in ("httpx2", "httpcore2.http11", "slack_sdk.web.client", "uvicorn.access", "openai"):
        logging.getLogger(name).info("POST https://hooks.example/secret")
    log.debug("Ours")
    assert [json.loads(line)["message"] for line in lines()] == ["Ours"]


def test_text_from_an_agent_cannot_forge_an_entry_or_move_the_cursor(configure):
    lines = configure(format="text")
    log.info("a\x1b[2J\n12:00:00 INFO    Request approved.", extra={"run_id": "r"})
    first, second = lines()
    assert first.endswith("INFO    a\\x1b[2J")
    assert second == "    12:00:00 INFO    Request approved. run_id=r"


@pytest.mark.parametrize("setting", ["format", "level"])
def test_a_bad_setting_is_named_with_the_values_that_it_takes(configure, setting):
    with pytest.raises(ConfigError, match=f"SAYSO_LOG_{setting.upper()} is 'loud'. Use one of"):
        configure(**{setting: "loud"})
