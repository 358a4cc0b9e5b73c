"""The choice between the compiled loops and their definitions."""

import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import svmopt
from svmopt import _core

SCRIPT = """
import warnings
warnings.simplefilter("always")
from svmopt import RBF, SVM, _core, solve
print(_core.IS_COMPILED, _core.__file__)
for kernel in (None, RBF(1)):
    solve(SVM([[0], [1], [3]], [0, 1, 1], kernel=kernel), "native")
"""


@pytest.fixture
def clone(tmp_path):
    """Return a copy of the sources, with nothing built."""
    built = shutil.ignore_patterns("*.so", "*.pyd", "*.c")
    return shutil.copytree(Path(svmopt.__file__).parent, tmp_path / "clone/svmopt", ignore=built)


@pytest.fixture
def installed(tmp_path):
    """Return another folder for sys.path, which holds a built core."""
    if not _core.IS_COMPILED:
        pytest.skip("there is no core to install")
    folder = tmp_path / "site/svmopt/_core"
    folder.mkdir(parents=True)
    shutil.copy(import_module("svmopt._core.compiled").__file__, folder)
    return tmp_path / "site"


def run(clone, *folders, choice="", hide=False):
    """Return whether Python in the clone has the core, and the warnings that it prints."""
    script = "import sys; sys.modules['svmopt._core.compiled'] = None\n" * hide + SCRIPT
    path = os.pathsep.join(map(str, [clone.parent, *folders]))
    env = os.environ | {"PYTHONPATH": path, "SVMOPT_CORE": choice}
    done = subprocess.run(
        [sys.executable, "-P", "-c", script], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert str(clone) in done.stdout
    return done.stdout.startswith("True"), [s for s in done.stderr.splitlines() if "Warning:" in s]


def test_without_the_core_one_warning_says_what_to_do(clone):
    is_compiled, (warning,) = run(clone, hide=True)
    assert not is_compiled
    assert "was not built" in warning
    assert "Install a C compiler" in warning


def test_the_definitions_can_be_chosen_in_silence(clone, installed):
    assert run(clone, installed, choice="numpy") == (False, [])


def test_a_clone_uses_the_core_that_was_installed_from_it(clone, installed):
    assert run(clone, installed) == (True, [])


def test_a_core_built_from_other_sources_is_not_used(clone, installed):
    with (clone / "_core/smo.pxi").open("a") as file:
        file.write("# edited\n")
    is_compiled, (warning,) = run(clone, installed)
    assert not is_compiled
    assert "other sources" in warning


def test_a_native_solve_loads_little_of_scipy():
    script = f"{SCRIPT}\nimport sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    slow = {"scipy.spatial", "scipy.special", "scipy.optimize", "scipy.sparse.linalg"}
    assert not (_core.IS_COMPILED and slow.intersection(loaded))
