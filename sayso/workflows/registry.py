"""The workflows that a worker serves and `sayso replay` replays."""

from sayso.workflows.external import ExternalRequest
from sayso.workflows.notice import DeliverNotice
from sayso.workflows.report import RecordReport
from sayso.workflows.run import AgentRun

WORKFLOWS: list[type] = [AgentRun, ExternalRequest, DeliverNotice, RecordReport]
