"""Building a request's list of revisions, which its row stores as one JSON list."""

from collections.abc import Sequence
from typing import Literal

from sayso.core.arguments.changes import changes, with_defaults
from sayso.core.calls.subjects import Subject
from sayso.core.json.exact import read_json
from sayso.core.requests.revisions import Revision
from sayso.core.requests.state import RequestState


def read(text: str) -> list[Revision]:
    return list(map(Revision.model_validate, read_json(text)))


def dump(revisions: Sequence[Revision]) -> str:
    return f"[{','.join(revision.model_dump_json() for revision in revisions)}]"


def latest(
    state: RequestState, before: Subject, after: Subject, since: int | None = None
) -> Revision:
    """Describe the current revision, compared with revision `since` or else the previous one."""
    assert before.call and after.call
    old, new = before.shown, after.shown
    real = before.call.arguments, after.call.arguments
    made = changes(old.arguments or {}, new.arguments or {}, real)
    revision = _bare(state, state.revision).but(
        since=since or state.revision - 1,
        changes=with_defaults(made, after.parameters),
        fact_changes=changes(old.facts or {}, new.facts or {}),
    )
    if revision.cause != "edit":
        revision = revision.but(cause=_cause(before, after))
    if before.preview_digest == after.preview_digest:
        return revision
    return revision.but(preview_before=old.preview, preview_after=new.preview)


def _cause(before: Subject, after: Subject) -> Literal["preview", "facts", "budget"]:
    assert before.call and after.call
    if (before.call.facts, before.call.facts_failed) != (after.call.facts, after.call.facts_failed):
        return "facts"
    return "budget" if before.verdict and before.verdict.effect == "allow" else "preview"


def whole(state: RequestState, kept: Sequence[Revision]) -> tuple[Revision, ...]:
    """List all of a request's revisions, filling in any that are missing from `kept`.

    Release 0.1.0 stored no revisions, so a filled-in one may have an author but has no changes.
    """
    by_number = {revision.revision: revision for revision in kept}
    return tuple(by_number.get(n) or _bare(state, n) for n in range(2, state.revision + 1))


def _bare(state: RequestState, number: int) -> Revision:
    for decision in state.decisions:
        if decision.edited and decision.revision == number:
            return Revision(revision=number, cause="edit", by=decision.by, at=decision.at)
    at = state.opened_at if number == state.revision else None
    return Revision(revision=number, cause="preview", at=at)
