"""Rewriting a condition so that it fails safe.

Operations that would silently be false for a wrong type or NaN are replaced by functions that
raise. The shell tests are also passed `context.folder`, which the coding agents' hook sets once an
agent's shell has changed folder.
"""

from collections.abc import Iterator
from itertools import count

from sayso.core.errors import Invalid
from sayso.policy import functions, syntax
from sayso.policy.syntax import Node, Tree

_EQUALITY = {"_==_": functions.EQUALS, "_!=_": functions.DIFFERS}
_INDEXING = ("_[_]", "_[?_]", "_?._")


def strict(tree: Tree) -> Tree:
    """Change a tree in place. Raises `Invalid` if an optional value is used as a plain one."""
    optional = tree.optional_ids()
    # The library crashes the process when it hands an optional value to a Python function.
    if any(operand.id in optional for node in tree.nodes for operand in _plain(node, optional)):
        raise Invalid(
            "The condition does not compile: it uses an optional value as a plain one. "
            "Write args.?x.orValue(DEFAULT), or test has(args.x) first."
        )
    ids = count(max(node.id for node in tree.nodes) + 1)
    for node in reversed(tree.nodes):  # Innermost first, since wrapping a node copies its children.
        call = node.call
        if call.function == "double":
            _wrap(node, next(ids), functions.FINITE)
        elif call.function in functions.WITH_FOLDER:
            call.function = functions.WITH_FOLDER[call.function]
            _add_folder(call.args.add(id=next(ids)), ids)
        elif any(arg.call.function == "type" or arg.constant.HasField("null") for arg in call.args):
            continue
        elif call.function in _EQUALITY:
            call.function = _EQUALITY[call.function]
            for side in (arg for arg in call.args if arg.id in optional):
                inner = _emptied(side, next(ids))  # `[?x]` is a list of its value, or an empty one.
                side.list.elements.add().ParseFromString(inner)
                side.list.optional.append(0)
        elif call.function == "@in":
            options = call.args[1].list.elements
            if options and all(option.HasField("constant") for option in options):
                call.function = functions.ONE_OF
            elif not (syntax.text_of(call.args[0]) and call.args[1].name.text in syntax.OBJECTS):
                call.function = functions.AMONG
        elif call.function == "_[?_]" and _is_data(call.args[0], optional):
            _wrap(call.args[1], next(ids), functions.KEY, call.args[0])
    return tree


def _add_folder(node: Node, ids: Iterator[int]) -> None:
    """Turn an empty node into `has(context.folder) ? context.folder : '.'`."""
    node.call.function = "_?_:_"
    for test_only in (True, False):
        select = node.call.args.add(id=next(ids)).select
        select.field, select.test_only = "folder", test_only
        select.operand.id, select.operand.name.text = next(ids), "context"
    node.call.args.add(id=next(ids)).constant.text = "."


def _is_data(node: Node, optional: set[int]) -> bool:
    return node.id not in optional and bool(syntax.path_of(node, syntax.OBJECTS))


def _plain(node: Node, optional: set[int]) -> Iterator[Node]:
    """Yield the operands that a node takes as plain values."""
    call = node.call
    alike = call.args[1:] if call.function == "_?_:_" else call.args
    takes_optionals = call.function in ("or", "_?_:_", *_EQUALITY)
    if not (takes_optionals and all(arg.id in optional for arg in alike)):
        yield from call.args[call.function in _INDEXING :]
    yield from (each for at, each in enumerate(node.list.elements) if at not in node.list.optional)
    yield from (entry.key for entry in node.map.entries)
    yield from (entry.value for entry in node.map.entries if not entry.optional)


def _wrap(node: Node, new_id: int, function: str, *before: Node) -> None:
    """Turn a node into a call of `function`, with the old node as its last argument."""
    inner = _emptied(node, new_id)
    node.call.function = function
    node.call.args.extend(before)
    node.call.args.add().ParseFromString(inner)


def _emptied(node: Node, new_id: int) -> bytes:
    inner: bytes = node.SerializeToString()
    node.Clear()
    node.id = new_id
    return inner
