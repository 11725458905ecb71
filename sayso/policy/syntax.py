"""The syntax tree of a compiled condition.

The CEL library hands its tree out only as a serialised `cel.expr.CheckedExpr`, and ships no Python
classes for it. The fields that we read are declared here; protobuf carries the rest through.
"""

from collections.abc import Collection, Iterator
from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory

Node = Any
OBJECTS = ("args", "context", "facts")

# Field numbers are those of cel/expr/syntax.proto and checked.proto. A star marks a list.
_MESSAGES = {
    "Checked": "3:types:*Typed 4:expr:Expr",
    "Typed": "1:id:int64 2:type:Type",
    "Type": "14:abstract:bytes",
    "Expr": "2:id:int64 3:constant:Constant 4:name:Name 5:select:Select 6:call:Call 7:list:List "
    "8:map:Map 9:loop:Loop",
    "Constant": "1:null:int32 3:whole:int64 5:decimal:double 6:text:string",
    "Name": "1:text:string",
    "Select": "1:operand:Expr 2:field:string 3:test_only:bool",
    "Call": "1:target:Expr 2:function:string 3:args:*Expr",
    "List": "1:elements:*Expr 2:optional:*int32",
    "Map": "2:entries:*Entry",
    "Entry": "3:key:Expr 4:value:Expr 5:optional:bool",
    "Loop": "2:range:Expr 4:start:Expr 5:condition:Expr 6:step:Expr 7:result:Expr",
}


def _checked_class() -> Any:
    kinds: Any = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="condition.proto")
    for message, fields in _MESSAGES.items():
        declared = file.message_type.add(name=message)
        for number, name, kind in (field.split(":") for field in fields.split()):
            label = kinds.LABEL_REPEATED if kind[0] == "*" else kinds.LABEL_OPTIONAL
            field = declared.field.add(name=name, number=int(number), label=label)
            if kind.islower():
                field.type = getattr(kinds, f"TYPE_{kind.lstrip('*').upper()}")
            else:
                field.type, field.type_name = kinds.TYPE_MESSAGE, kind.lstrip("*")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Checked"))


_Checked = _checked_class()


class Tree:
    """A compiled condition's nodes. Change them in place, and `serialize` gives the new program."""

    def __init__(self, serialized: bytes) -> None:
        self._envelope = any_pb2.Any.FromString(serialized)
        self._checked = _Checked.FromString(self._envelope.value)
        self.nodes: list[Node] = list(_walk(self._checked.expr))

    def calls(self, *functions: str) -> list[Node]:
        return [node.call for node in self.nodes if node.call.function in functions]

    def optional_ids(self) -> set[int]:
        """Return the ids of the nodes whose value is optional, such as `args.?limit`."""
        found = {each.id for each in self._checked.types if each.type.HasField("abstract")}
        # CEL's type checker misses that `args.a[?0]` is optional, and so is whatever is built on
        # it.
        for node in reversed(self.nodes):
            call = node.call
            passed_on = {"_[_]": call.args[:1], "_?_:_": call.args[1:]}.get(call.function, [])
            if not node.select.test_only:
                passed_on = [*passed_on, node.select.operand, node.loop.result]
            is_made = call.function in ("_[?_]", "_?._", "or")
            if is_made or any(each.id in found for each in passed_on):
                found.add(node.id)
        return found

    def parts(self) -> list[bytes]:
        """Serialise each operand of the outermost `&&` and `||` as a program of its own."""
        whole, found = self._checked.expr.SerializeToString(), []
        for operand in [node.SerializeToString() for node in _joined(self._checked.expr)]:
            self._checked.expr.ParseFromString(operand)
            found.append(self.serialize())
        self._checked.expr.ParseFromString(whole)
        self.nodes = list(_walk(self._checked.expr))
        return found

    def required(self, roots: Collection[str]) -> Iterator[tuple[tuple[str, ...], str, list[Any]]]:
        """Yield the comparisons that must all be true for the condition to be true.

        Each is a path that starts at one of the variables in `roots`, an operator and its literals.
        For example, `args.n < 5 && …` gives `(("args", "n"), "_<_", [5])`.
        """
        waiting = [self._checked.expr]
        while waiting:
            call = waiting.pop().call
            if call.function == "_&&_":
                waiting += call.args
            elif len(call.args) == 2 and _is_plain(call.args[0]):
                left, right = call.args
                options = right.list.elements if call.function == "@in" else [right]
                if options and (path := path_of(left, roots)):
                    yield path, call.function, list(map(_literal, options))

    def equated(self, root: str) -> Iterator[str]:
        """Yield each string that the variable `root` is compared with by `==`, `!=` or `in`."""
        for call in (n.call for n in self.nodes if n.call.function in ("_==_", "_!=_", "@in")):
            if any(each.name.text == root for each in call.args):
                sides = (part for each in call.args for part in each.list.elements or [each])
                yield from filter(None, map(text_of, sides))

    def compared(self, roots: Collection[str]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
        """Yield each path that the condition reads, with the literals that it is compared with.

        A path comes once for each read, with `[None]` if the read tests its presence, and once more
        for each function or operator that takes it.
        """
        for node in self.nodes:
            if path := path_of(node, roots):
                yield path, [None] * tests_presence(node)
            operands = [node.call.target, *node.call.args]
            literals = [_literal(n) for each in operands for n in each.list.elements or [each]]
            for path in filter(None, (path_of(each, roots) for each in operands)):
                yield path, [value for value in literals if value is not None]

    def text_tests(
        self, *functions: str, required: bool = False
    ) -> Iterator[tuple[str, tuple[str, ...], str | None]]:
        """Find the uses of these functions on an argument, such as `args.sql.startsWith('SELECT')`.

        Yield the function's name, the argument's path, and the string literal that is passed, if
        any. Uses under `!` are left out. With `required`, so are uses that can be false while the
        whole condition is true.
        """
        waiting = [self._checked.expr]
        while waiting:
            call = (node := waiting.pop()).call
            if node.HasField("loop") and not required:  # As in `[…].exists(p, …startsWith(p))`.
                waiting.append(node.loop.step)
            elif call.function in ("_&&_", *(() if required else ("_||_", "_?_:_"))):
                waiting += call.args[::-1]
            elif call.function in functions:
                tested = call.target if call.HasField("target") else call.args[0]
                while tested.call.HasField("target"):  # As in `args.sql.trim().lowerAscii()`.
                    tested = tested.call.target
                if path := argument_path(tested):
                    yield call.function, path, text_of(call.args[-1]) if call.args else None

    def serialize(self) -> bytes:
        self._envelope.value = self._checked.SerializeToString()
        return self._envelope.SerializeToString()


def _joined(node: Node) -> Iterator[Node]:
    if node.call.function not in ("_&&_", "_||_"):
        yield node
    # Do not split a test of a value's type, or for null, from the operands that it guards.
    elif not any(n.call.function == "type" or n.constant.HasField("null") for n in _walk(node)):
        for operand in node.call.args:
            yield from _joined(operand)


def _walk(message: Any) -> Iterator[Node]:
    if message.DESCRIPTOR.name == "Expr":
        yield message
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _walk(child)


def text_of(node: Node) -> str | None:
    return str(node.constant.text) if node.constant.HasField("text") else None


def _literal(node: Node) -> str | float | None:
    kinds = filter(node.constant.HasField, ("text", "whole", "decimal"))
    return next((getattr(node.constant, kind) for kind in kinds), None)


def argument_path(node: Node, root: str = "args") -> tuple[str, ...] | None:
    """Return `("a", "b")` for `args.a.b`, `args["a"].b` or `args.?a.b`, or else None."""
    if node.name.text == root:
        return ()
    if node.HasField("select"):
        parent, key = node.select.operand, node.select.field
    elif node.call.function in ("_[_]", "_[?_]", "_?._"):
        parent, key = node.call.args[0], text_of(node.call.args[1])
    elif node.call.function == "@in":
        parent, key = node.call.args[1], text_of(node.call.args[0])
        if parent.name.text != root:
            return None
    else:
        return None
    path = argument_path(parent, root)
    return None if path is None or key is None else (*path, key)


def path_of(node: Node, roots: Collection[str]) -> tuple[str, ...]:
    """Return the path of a node that reads one of these variables, with the variable first."""
    paths = ((root, argument_path(node, root)) for root in roots)
    return next(((root, *path) for root, path in paths if path is not None), ())


def _is_plain(node: Node) -> bool:
    return not any(map(tests_presence, _walk(node)))


def tests_presence(node: Node) -> bool:
    return bool(node.select.test_only or node.call.function in ("_[?_]", "_?._", "@in"))
