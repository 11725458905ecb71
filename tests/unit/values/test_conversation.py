from datetime import UTC, datetime, timedelta

from sayso.core.runs.conversation import Member, conversation_through


def through(id, runs, hidden="", erased=""):
    """`runs` is as in "a ab ac": each run after the run that it continues, oldest first."""
    start = datetime(2030, 1, 1, tzinfo=UTC)
    tree = [
        Member(w[-1], w[:-1] or None, start + timedelta(n), w[-1] in erased, w[-1] not in hidden)
        for n, w in enumerate(runs.split())
    ]
    return " ".join(
        "…" * link.follows_hidden + link.id + "".join(f"/{each.id}" for each in link.branches)
        for link in conversation_through(id, tree)
    )


def test_every_run_of_a_chain_is_in_the_same_conversation():
    assert {through(id, "a ab bc") for id in "abc"} == {"a b c"}


def test_a_fork_leads_to_the_branch_that_was_added_to_last_and_names_the_other():
    assert through("a", "a ab ac bd") == "a/c b d"
    assert through("c", "a ab ac bd") == "a/d c"


def test_hidden_runs_are_left_out_but_not_passed_over_in_silence():
    assert through("a", "a ab bc cd", hidden="bd") == "a …c/d"
    assert through("b", "a ab ac", hidden="a") == "…b"


def test_a_conversation_ends_before_its_erased_runs_unless_all_are_erased():
    assert through("a", "a ab bc", erased="c") == "a b/c"
    assert through("c", "a ab bc", erased="c") == "a b c"
    assert through("a", "a ab", erased="ab") == "a b"
