"""Release 0.1.0 stored every outcome of an execution as one record with optional fields."""

import pytest
from pydantic import TypeAdapter

from sayso.core import executed

ASKING = {"kind": "question", "subject": "entry_1", "summary": "Which?", "terms": []}


@pytest.mark.parametrize(
    ("status", "asking", "variant"),
    [
        ("succeeded", None, executed.CallEnded),
        ("unknown", None, executed.CallEnded),
        ("unknown", ASKING, executed.OutcomeUnknown),
        ("asked", ASKING, executed.ToolAsked),
        ("changed", ASKING, executed.AskAgain),
        ("changed", None, executed.ApprovalOutdated),
    ],
)
@pytest.mark.parametrize("doubt", [None, ASKING])
def test_each_stored_shape_reads_as_one_variant(status, asking, doubt, variant):
    stored = {"status": status, "result": "", "asking": asking, "doubt": doubt}
    found = TypeAdapter(executed.Executed).validate_python(stored)
    assert (type(found), found.status, bool(found.doubt)) == (variant, status, bool(doubt))
