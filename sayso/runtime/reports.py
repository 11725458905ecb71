"""Recording what an outside caller says that its call did, over HTTP or from its own workflow."""

from dataclasses import replace
from functools import partial

from sayso.agents.tools.results import result_of
from sayso.core.calls import external_claims, outcomes
from sayso.core.calls.external import Report
from sayso.core.calls.outcomes import Result
from sayso.core.calls.subjects import Subject
from sayso.core.ids import same_json
from sayso.core.requests.state import RequestState
from sayso.ledger import Ledger


async def record(ledger: Ledger, request: RequestState, report: Report) -> None:
    """Store a report, whose sender must have claimed the call. Raises `Conflict` if it is late."""
    await ledger.external.report(request, partial(_result, report))


def _result(report: Report, subject: Subject) -> Result:
    if report.handed_over:
        return Result(external_claims.HANDED_OVER)
    if report.error is None:
        result = result_of(report.result, subject)
        is_whole = not report.partial and same_json(result.output, report.result)
        return replace(result, is_whole=is_whole)
    if report.unknown:
        return Result(outcomes.unanswered(report.error), report.error)
    if report.skipped:
        return Result(outcomes.skipped(report.error), report.error)
    harmless = bool(subject.call and subject.call.read_only)
    return Result(outcomes.failed(report.error, harmless=harmless), report.error)
