"""The library's files: each has a name of its own, and they import one another in one direction."""

import ast
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = ("bin", "datasets", "engine", "jobs", "layers", "models", "recipes", "reports")
FILES = [*ROOT.glob("*.py"), *(file for name in PACKAGES for file in (ROOT / name).rglob("*.py"))]


def dotted(path):
    return ".".join(["bareflow", *path.relative_to(ROOT).parts])


MODULES = {dotted(file.with_suffix("")).removesuffix(".__init__"): file for file in FILES}


def imported_by(file):
    """Wherever the statement stands: in a function and under TYPE_CHECKING too."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), dotted(file.parent))
            for alias in node.names:
                yield name if (name := f"{source}.{alias.name}") in MODULES else source


def test_no_two_files_share_a_name():
    counts = Counter(file.name for file in FILES if file.name != "__init__.py")
    assert len(counts) > 50
    assert not [name for name, count in counts.items() if count > 1]


def test_imports_form_no_cycle():
    graph = {name: MODULES.keys() & imported_by(file) for name, file in MODULES.items()}
    assert sum(map(len, graph.values())) > len(graph)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))
