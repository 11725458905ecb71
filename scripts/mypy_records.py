"""A mypy plugin that checks `record.but(field=...)` against the record's own fields.

Without it `but` takes any value, and so would let plain text into a `Masked` field.
"""

from mypy.expandtype import expand_type_by_instance
from mypy.nodes import ARG_NAMED_OPT, Var
from mypy.plugin import Plugin
from mypy.types import Instance, TypeVarType, get_proper_type

RECORD = "sayso.core.base.Record"


def signature_of_but(context):
    record = get_proper_type(context.type)
    if isinstance(record, TypeVarType):
        record = get_proper_type(record.upper_bound)
    if not (isinstance(record, Instance) and record.type.has_base(RECORD)):
        return context.default_signature
    fields = {
        name: symbol.node.type
        for base in reversed(record.type.mro)
        if base.has_base(RECORD)
        for name, symbol in base.names.items()
        if isinstance(symbol.node, Var) and symbol.node.type and not symbol.plugin_generated
    }
    return context.default_signature.copy_modified(
        arg_names=list(fields),
        arg_types=[expand_type_by_instance(kind, record) for kind in fields.values()],
        arg_kinds=[ARG_NAMED_OPT] * len(fields),
    )


class Records(Plugin):
    def get_method_signature_hook(self, fullname):
        return signature_of_but if fullname.endswith(".but") else None


def plugin(version):
    return Records
