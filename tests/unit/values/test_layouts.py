import pytest

from sayso.core.wording.layouts import lay_out

PATCH = "*** Update File: a\n-old\n+new\n same"
EDIT = {"oldText": "a", "newText": "b"}


@pytest.mark.parametrize(
    ("tool", "arguments", "blocks", "rest"),
    [
        ("Bash", {"command": "ls\n\nrm a", "why": "x"}, [("Command", "ls\n\nrm a")], ["why"]),
        ("db", {"query": "SELECT 1"}, [("Query", "SELECT 1")], []),
        (
            "Edit",
            {"file_path": "a", "old_string": "x\ny", "new_string": "x\nz", "replace_all": True},
            [("Edit", "  x\n- y\n+ z")],
            ["file_path", "replace_all"],
        ),
        ("Write", {"path": "a", "content": "x\n"}, [("File", "+ x\n+ ")], ["path"]),
        ("edit", {"path": "a", "edits": [EDIT] * 2}, [("Edit", "- a\n+ b")] * 2, ["path"]),
        (
            "apply_patch",
            {"command": PATCH},
            [("Patch", "*** Update File: a\n- old\n+ new\n  same")],
            [],
        ),
        ("Bash", {"command": PATCH}, [("Command", PATCH)], []),
    ],
)
def test_each_argument_is_whole_in_a_block_or_among_the_rest(tool, arguments, blocks, rest):
    found, others = lay_out(tool, arguments)
    assert [(block.kind, block.text) for block in found] == blocks
    assert others == {key: arguments[key] for key in rest}


@pytest.mark.parametrize(
    "arguments",
    [
        {"query": "red shoes"},
        {"command": ["ls"]},
        {"command": " "},
        {"command": "ls", "cmd": "rm a"},
        {"command": "view", "path": "a"},
        {"path": "a", "edits": [EDIT | {"all": True}]},
        {"path": "a", "old_string": "x", "new_string": None},
    ],
)
def test_what_is_in_doubt_stays_an_argument(arguments):
    assert lay_out("tool", arguments) == ([], arguments)
