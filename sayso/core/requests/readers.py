"""What each reader of a request is not shown: private notes, and staff's part in it."""

from sayso.core.people.end_users import END_USER
from sayso.core.people.principals import Principal
from sayso.core.requests import seats
from sayso.core.requests.state import Request, RuleState

# A list of what to keep, so that a field that is added later is withheld by default.
_FOR_END_USERS = (
    *("id", "run_id", "call_id", "kind", "status", "revision", "end_user", "erased_at"),
    *("created_at", "opened_at", "expires_at", "settled_at", "call_status", "agent", "server"),
    *("tool", "arguments", "omitted", "preview", "question", "choices", "multiple", "form"),
    *("has_form", "files"),
)


def as_read_by(request: Request, reader: Principal | None) -> Request:
    """Return a request as someone who sees it may read it. None is a channel, a model or a job."""
    if reader and reader.end_user:
        return _for_end_user(request, reader)
    if not any(each.note for each in request.decisions) or (reader and _reviews(request, reader)):
        return request
    return request.but(decisions=tuple(each.but(note=None) for each in request.decisions))


def awaits_end_user(request: Request) -> bool:
    """Tell whether a request still needs its end user's vote or answer."""
    theirs = (rule for rule in request.unmet if END_USER in (rule.approvers or ()))
    has_voted = any(vote.role == "end_user" for vote in request.approvals)
    return request.pending and not has_voted and any(rule.self_approval for rule in theirs)


def _reviews(request: Request, reader: Principal) -> bool:
    """Tell whether someone who sees a request is an admin, or was asked about it.

    A person who did not start it can see it for no other reason.
    """
    if reader.role != "person":
        return False
    is_named = any(seats.is_named(rule, reader) for rule in request.rules)
    has_voted = any(each.by == reader.name for each in request.decisions)
    return reader.admin or reader.name != request.started_by or is_named or has_voted


def _for_end_user(request: Request, reader: Principal) -> Request:
    own = tuple(each.but(rules=()) for each in request.decisions if each.by == reader.name)
    rules = tuple(
        RuleState(
            name=END_USER,
            approvers=(END_USER,),
            **rule.model_dump(include={"timeout", "deadline", "met", "self_approval"}),
        )
        for rule in request.rules
        if END_USER in (rule.approvers or ())
    )
    fields = {name: getattr(request, name) for name in _FOR_END_USERS}
    if request.settled_by == reader.name:
        fields |= {name: getattr(request, name) for name in ("settled_by", "reason", "answer")}
    return Request(subject="", rules=rules, decisions=own, **fields)
