"""The log of a server process: text for a person, or one JSON object a line."""

import json
import logging
import os
import sys
from datetime import UTC, datetime

from temporalio import activity, workflow

from sayso.core.errors import ConfigError
from sayso.core.ids import external_request_id
from sayso.core.runs.run import Event
from sayso.core.wording.text import visible

log = logging.getLogger(__name__)

_LEVELS = ("debug", "info", "warning", "error", "critical")
# Below the warning level, these libraries log URLs, headers or payloads, which may hold secrets.
_TALKATIVE = (
    *("aiohttp", "aiosmtplib", "alembic", "anthropic", "authlib", "httpcore", "httpcore2"),
    *("httpx", "httpx2", "mcp", "openai", "psycopg", "python_multipart", "slack_sdk"),
    *("sqlalchemy", "temporalio.worker", "urllib3", "uvicorn", "uvicorn.access", "websockets"),
)


def configure() -> None:
    """Log to stderr, as `SAYSO_LOG_FORMAT` and `SAYSO_LOG_LEVEL` say. Raises `ConfigError`."""
    form = _choice("SAYSO_LOG_FORMAT", ("text", "json"), "text" if sys.stderr.isatty() else "json")
    level = logging.getLevelNamesMapping()[_choice("SAYSO_LOG_LEVEL", _LEVELS, "info").upper()]
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if form == "json" else _Text())
    logging.basicConfig(level=level, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _TALKATIVE:
        logging.getLogger(name).setLevel(max(level, logging.WARNING))
    activity.logger.activity_info_on_message = False
    workflow.logger.workflow_info_on_message = False


def milestones(events: list[Event]) -> None:
    """Log the events of runs and requests. Their text is left out, because it may be content."""
    for event in events:
        noun, _, verb = event.kind.partition(".")
        if noun in ("run", "request"):
            ids = {"run_id": event.run_id, "request_id": event.request_id}
            log.info("%s %s.", noun.capitalize(), verb, extra=ids)


def _choice(variable: str, known: tuple[str, ...], default: str) -> str:
    value = os.environ.get(variable) or default
    if value.lower() not in known:
        raise ConfigError(f"{variable} is {value!r}. Use one of: {', '.join(known)}.")
    return value.lower()


def _ids(record: logging.LogRecord) -> dict[str, str]:
    """Find a log record's run and request ids: in its `extra=`, or else from the workflow's id."""
    details = vars(record)
    temporal = details.get("temporal_activity") or details.get("temporal_workflow") or {}
    workflow_id = temporal.get("workflow_id")
    if not workflow_id and activity.in_activity():
        workflow_id = activity.info().workflow_id
    external = external_request_id(workflow_id or "")
    ids = {"run_id": None if external else workflow_id, "request_id": external}
    return {key: str(id) for key, known in ids.items() if (id := details.get(key) or known)}


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_ids(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        ids = "".join(f" {key}={value}" for key, value in _ids(record).items())
        time = self.formatTime(record, "%H:%M:%S")
        line = f"{time} {record.levelname:7} {record.getMessage()}{ids}"
        if record.exc_info:
            line += "\n" + self.formatException(record.exc_info)
        # Indent further lines, so that an agent's text cannot forge a log entry.
        return visible(line).replace("\n", "\n    ")
