"""The source's layout. `lint-imports` checks the layers."""

import ast
from graphlib import TopologicalSorter

import grimp
import pytest

from tests.support.docs import ROOT

PACKAGES = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("sayso/**/__init__.py"))


def test_no_modules_import_each_other_in_a_circle_even_for_types():
    graph = grimp.build_graph("sayso", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("sayso.core.requests.machine") < order.index("sayso.ledger.ledger")


@pytest.mark.parametrize("package", PACKAGES)
def test_every_package_says_what_belongs_in_it(package):
    assert ast.get_docstring(ast.parse((ROOT / package).read_text()))
