"""Imports run one way, packages keep to their own members, and slow imports wait."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import svmopt

ROOT = Path(svmopt.__file__).parent
PAGE = Path(__file__).parents[1] / "docs/reference/architecture.md"
#: The names in the first column of the page's table of layers, row by row.
LAYERS = [
    re.findall(r"`(\w+)", row.split("|")[1])
    for row in PAGE.read_text("utf-8").split("## Layers")[1].split("\n## ")[0].splitlines()
    if row.startswith("| `")
]
LAYER = {name: level for level, names in enumerate(LAYERS) for name in names}
MODULES = {".".join(p.relative_to(ROOT).with_suffix("").parts): p for p in ROOT.rglob("*.py")}


def imported(source):
    """Return every dotted name that `source` imports, inside functions too."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            names |= {node.module} | {f"{node.module}.{alias.name}" for alias in node.names}
    return names


def within(names):
    """Return those of the dotted names that are svmopt's, without that prefix."""
    return {name.removeprefix("svmopt.") for name in names if name.startswith("svmopt.")}


SOURCES = {module: path.read_text("utf-8") for module, path in MODULES.items()}
IMPORTS = {module: imported(source) for module, source in SOURCES.items()}
GRAPH = {module: within(names) for module, names in IMPORTS.items()}


def part(module):
    return module.partition(".")[0]


def test_delayed_imports_are_seen():
    assert "svmopt.cli" in imported("def f():\n    from svmopt import cli")


def test_the_page_lists_every_part():
    assert LAYER.keys() == set(map(part, MODULES))


def test_the_page_names_only_files_that_exist():
    paths = re.findall(r"`((?!tests/)\w+/[\w/]*(?:\.pxi|\.py)?)`", PAGE.read_text("utf-8"))
    assert len(paths) > 20
    assert [path for path in paths if not (ROOT / path).exists()] == ["svmopt/"]


def test_each_part_imports_only_from_lower_layers():
    upward = [
        (module, other)
        for module, others in GRAPH.items()
        for other in others - {"__version__"}
        if part(other) != part(module) and LAYER[part(other)] >= LAYER[part(module)]
    ]
    assert upward == []


def test_checks_and_solvers_read_the_form_and_no_statement():
    statements = {"problems.statement", "problems.classification", "problems.regression"}
    lower = [module for module in GRAPH if part(module) in ("kkt", "solvers")]
    assert [module for module in lower if GRAPH[module] & statements] == []


def test_no_modules_form_a_cycle():
    order = TopologicalSorter({module: others & MODULES.keys() for module, others in GRAPH.items()})
    assert set(order.static_order()) == MODULES.keys()


def is_private(name):
    """Return whether `name` has a leading underscore that means it: a named tuple's does not."""
    return re.fullmatch(r"_(?!(core|replace|asdict|fields)$)[^_].*", name or "") is not None


def members(source):
    """Return the underscore names that `source` defines or has on self, and the others."""
    own, reached = set(), set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name("self" | "cls"), attr=name):
                own.add(name)
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.arg(name):
                own.add(name)
            case ast.Name(name, ast.Store()):
                own.add(name)
            case ast.Attribute(attr=name) | ast.keyword(name):
                reached.add(name)
            case ast.Call(ast.Name("getattr" | "hasattr"), [_, ast.Constant(name), *_]):
                reached.add(name)
    return set(filter(is_private, own)), set(filter(is_private, reached))


def trespasses(sources):
    """Return each module's uses of underscore names that its own package does not have."""
    names = {module: members(source) for module, source in sources.items()}
    found = []
    for module, source in sources.items():
        own = set().union(*(names[other][0] for other in names if part(other) == part(module)))
        foreign = {name for name in within(imported(source)) if part(name) != part(module)}
        hidden = {name for name in foreign if any(map(is_private, name.split(".")))}
        found += [f"{module}: {name}" for name in sorted(names[module][1] - own | hidden)]
    return found


def test_no_module_reaches_into_another_package():
    names = "_domain _name _parent _solver_cache _value"
    cvxpys = [f"duality.internals: {name}" for name in sorted(names.split())]
    assert trespasses(SOURCES) == cvxpys


@pytest.mark.parametrize(
    "line",
    [
        "svm._live",
        "self.svm._live = 1",
        "replace(svm, _live=1)",
        "getattr(svm, '_live')",
        "from svmopt.problems.classification import _live",
        "from svmopt.problems._live import rows",
    ],
)
def test_reaching_into_another_package_is_seen(line):
    sources = {"problems.svm": "class SVM:\n    _live = 0"}
    assert trespasses(sources | {"plot.plane": line})
    assert not trespasses(sources | {"problems.form": line})


def test_the_tests_mirror_the_package():
    tests = Path(__file__).parent
    packages = {path.parent.relative_to(ROOT) for path in ROOT.rglob("__init__.py")}
    tested = {path.parent.relative_to(tests) for path in tests.rglob("test_*.py")}
    assert tested <= packages
    assert {package.parts[:1] for package in packages} == {folder.parts[:1] for folder in tested}


def test_only_two_packages_import_cvxpy():
    users = {part(module) for module, names in IMPORTS.items() if "cvxpy" in map(part, names)}
    assert users == {"duality", "builders"}


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import svmopt; svmopt.SVM", {"cvxpy", "matplotlib", "joblib", "sklearn", "pandas"}),
        ("import svmopt; svmopt.solve(svmopt.SVM([[0], [1]], [0, 1]))", {"cvxpy", "sklearn"}),
        ("import svmopt; svmopt.build_dual([[0], [1]], [0, 1]).solve()", {"sklearn", "matplotlib"}),
    ],
)
def test_slow_imports_wait(code, absent):
    script = f"{code}; import sys; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "numpy" in loaded
    assert not loaded & absent
