from hypothesis import given
from hypothesis import strategies as st

from sayso.core.arguments.changes import changes
from sayso.core.ids import same_json
from sayso.core.requests.revisions import Revision, arguments_at
from tests.unit.values.test_changes import ARGUMENTS


@given(st.lists(ARGUMENTS, min_size=2, max_size=4))
def test_every_earlier_revision_can_be_worked_out_from_the_stored_differences(versions):
    revisions = [
        Revision(revision=n + 1, cause="edit", since=n, changes=changes(*versions[n - 1 : n + 1]))
        for n in range(1, len(versions))
    ]
    stored = [Revision.model_validate_json(each.model_dump_json()) for each in revisions]
    for number, version in enumerate(versions, 1):
        assert same_json(arguments_at(number, versions[-1], stored), version)
