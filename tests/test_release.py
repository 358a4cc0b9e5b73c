"""What each release wrote and named still works. fixtures/release.py made the archives."""

import ast
import json
import lzma
import pickle
import pickletools
import shutil
import subprocess
import sys
import tarfile
from importlib import import_module
from io import BytesIO
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from fixtures import release

import svmopt
from svmopt import Solution, certify, recheck, solve, verify
from svmopt.errors import Remedy
from svmopt.released import OLD_NAMES, OLD_REMEDIES

# scikit-learn warns of any pickle from another of its versions.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def archive_of(commit):
    with tarfile.open(Path(release.__file__).with_name(f"release-{commit}.tar.xz")) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


FIRST, SECOND = "2413e43", "e5f6e7e"
FILES = {commit: archive_of(commit) for commit in (FIRST, SECOND)}
# One class now holds a model of any number of classes.
RECORDS = {
    commit: json.loads(files["record"].replace(b'"MulticlassModel"', b'"Model"'))
    for commit, files in FILES.items()
}
STATEMENTS = release.statements() | release.relatives()
PICKLES = [(commit, name) for commit, record in RECORDS.items() for name in record["values"]]
SOLVED = [(commit, name) for commit in FILES for name in release.statements()]
each_release = pytest.mark.parametrize("commit", FILES)


def nearly(number):
    return pytest.approx(number, rel=1e-9, abs=1e-9, nan_ok=True)


def differences(old, new, place=""):
    """Yield each place where `new` lacks or changes something of `old`. It may hold more."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - (release.INTERNAL - new.keys()):
            yield from differences(old[key], new.get(key, "absent"), f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for k, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{place}[{k}]")
    elif new != (nearly(old) if isinstance(old, float) else old):
        yield f"{place} was {old!r} and is {new!r}"


def unpickled(commit, name, way="used"):
    data = FILES[commit][f"{name}.{way}"]
    return joblib.load(BytesIO(data)) if way == "joblib" else pickle.loads(data)


def test_a_difference_is_found_and_an_addition_is_none():
    old = {"b": 0.5, "rows": [1, 2], "name": "a"}
    assert not list(differences(old, old | {"more": 1}))
    assert len(list(differences(old, {"b": 0.50001, "rows": [1]}))) == 3


@pytest.mark.parametrize("way", ["fresh", "used", "joblib"])
@pytest.mark.parametrize(("commit", "name"), PICKLES)
def test_a_pickle_answers_as_it_did(commit, name, way):
    value, old = unpickled(commit, name, way), RECORDS[commit]["values"][name]
    for copy in (pickle.loads(pickle.dumps(value)), value):
        assert list(differences(old, release.observed(copy))) == []
        assert repr(copy)


@pytest.mark.parametrize(("commit", "name"), [p for p in PICKLES if p[1].startswith("certificate")])
def test_an_old_certificate_saves_a_proof_of_its_bounds(commit, name, tmp_path):
    certificate = unpickled(commit, name)
    if "precomputed" in repr(certificate).lower():
        with pytest.raises(ValueError, match="precomputed"):
            certificate.save(tmp_path / "proof.json")
    else:
        certificate.save(tmp_path / "proof.json")
        claim = recheck.read((tmp_path / "proof.json").read_bytes())
        recheck.check(claim)
        assert [float(claim.lower), float(claim.upper)] == nearly(
            [certificate.lower, certificate.upper]
        )


def named_in(data):
    """Return each (module, name) of svmopt that a pickle of protocol 3 imports."""
    imports = [arg.split() for op, arg, _ in pickletools.genops(data) if op.name == "GLOBAL"]
    return {(module, name) for module, name in imports if module.split(".")[0] == "svmopt"}


@pytest.mark.parametrize(("commit", "name"), PICKLES)
def test_a_new_pickle_names_no_inner_module(commit, name):
    value = unpickled(commit, name)
    release.observed(value)  # which fills its caches
    modules = {module for module, _ in named_in(pickle.dumps(value, protocol=3))}
    assert modules
    assert modules <= {"svmopt", "svmopt.readers"}


@pytest.mark.parametrize(("text", "name"), OLD_REMEDIES.items())
def test_advice_in_an_old_pickle_is_known_by_its_old_text(text, name):
    assert Remedy(text) is Remedy[name]


@pytest.mark.parametrize(("commit", "name"), SOLVED)
def test_a_pickled_solution_works_with_new_values(commit, name, tmp_path):
    old, svm = unpickled(commit, f"solution-{name}"), STATEMENTS[name]
    assert verify(old, solve(svm, tol=1e-9))
    assert verify(solve(old.svm.replace(C=3), start=old))
    certificate = certify(old)
    assert certificate.lower == pytest.approx(old.objective) == certificate.upper
    old.save(tmp_path / "model.json")
    assert svmopt.load(tmp_path / "model.json").alpha.tolist() == old.alpha.tolist()
    for array in (old.alpha, old.xi, old.svm.y, old.svm.sample_weight):
        assert not array.flags.writeable


@each_release
def test_a_pickled_solution_keeps_its_added_constraints(commit):
    bounded = unpickled(commit, "solution-bounded")
    assert verify(bounded, tol=1e-5)
    assert not verify(Solution(bounded.svm, alpha=bounded.alpha, b=bounded.b, w=bounded.w))


@pytest.mark.parametrize(
    ("commit", "name"),
    [*SOLVED, (FIRST, "scaled"), *((SECOND, name) for name in [*release.relatives(), "scaled"])],
)
def test_a_model_file_answers_as_it_did(commit, name, tmp_path):
    (path := tmp_path / "model.json").write_bytes(FILES[commit][f"model-{name}.json"])
    old = RECORDS[commit]["values"][f"model-{name}"]
    assert list(differences(old, release.observed(svmopt.load(path)))) == []
    svm = STATEMENTS.get(name, STATEMENTS["linear"])
    y = getattr(svm, "y", None)
    if y is not None and svm.classes is not None:
        y = svm.classes[(y > 0).astype(int)]
    for model in (svmopt.load(path), unpickled(commit, f"model-{name}")):
        assert verify(Solution.from_model(model, svm.X, y))


def without_wording(printed):
    """Return a command's JSON without its notes and its certificates, whose last digits matter."""
    if isinstance(printed, list):
        return [without_wording(item) for item in printed]
    if not isinstance(printed, dict):
        return printed
    return {k: without_wording(v) for k, v in printed.items() if k not in ("notes", "certificate")}


@pytest.mark.parametrize("line", release.COMMANDS)
def test_a_command_prints_what_it_did(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    release.write_tables(tmp_path)
    if not line.startswith("fit"):
        model = line.split()[1]
        (tmp_path / model).write_bytes(FILES[SECOND][f"fitted-{model}"])
    old = without_wording(RECORDS[SECOND]["commands"][line])
    assert list(differences(old, release.command_result(line))) == []


@pytest.mark.parametrize("file", ["fruit.parquet", "fruit.csv"])
def test_a_model_whose_levels_are_spelt_as_bytes_predicts_as_it_did(file, tmp_path, monkeypatch):
    """The second release fitted the model to this table as Parquet, and printed these scores."""
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(
        {
            "mass": np.arange(1.0, 9),
            "colour": [b"Red", b"green", "café".encode(), b"Red", b"green", b"it's", b"Red", b""],
            "grade": [b"1", b"2"] * 4,
            "kind": [b"no", b"no", b"yes", b"no", b"yes", b"yes", b"yes", b"no"],
        }
    )
    table.to_parquet("fruit.parquet")
    table.to_csv("fruit.csv", index=False)  # which spells them b'x'
    shutil.copy(Path(release.__file__).with_name("model-v2-bytes.json"), "model.json")
    printed = release.command_result(f"predict model.json {file}")["printed"]
    assert printed["scores"] == nearly([-1, -1, 1, -1, 1, 1, 1, -1 / 12])
    assert printed["labels"] == [str(label) for label in table["kind"]]
    assert printed["accuracy"] == 1
    assert release.command_result(f"check model.json {file}")["status"] == 0


@each_release
def test_a_pickled_classifier_fits_again(commit):
    model = unpickled(commit, "classifier-linear-three")
    assert not model.coef_.flags.writeable
    before = model.coef_
    assert np.allclose(model.fit(release.X, release.THREE).coef_, before, atol=1e-3)


@each_release
def test_every_flag_is_still_taken(commit):
    assert "--standardize" in RECORDS[commit]["flags"]["fit"]
    assert list(differences(RECORDS[commit]["flags"], release.flags())) == []


def test_an_old_module_name_costs_nothing_until_a_pickle_needs_it():
    script = "import sys, svmopt; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {f"svmopt.{name}" for name in OLD_NAMES} & set(loaded)


def test_no_source_imports_a_name_that_only_old_pickles_use():
    """The import hook would answer such an import, perhaps with a stand-in."""
    root = Path(__file__).parents[1]
    for path in (p for folder in ("svmopt", "tests") for p in (root / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("svmopt."):
                old = OLD_NAMES.get(node.module.removeprefix("svmopt."), "").split()
                used = {alias.name for alias in node.names if alias.name in old}
                assert not used or used <= vars(import_module(node.module)).keys(), path


def test_a_module_that_never_was_is_not_found():
    with pytest.raises(ModuleNotFoundError):
        import_module("svmopt.selection.absent")


def test_a_conic_dual_of_the_second_release_still_solves():
    """It is that of min |x - 1|_2 + |x|_1 in two entries, whose optimum is at x = 0."""
    data = Path(release.__file__).with_name("conic-dual-e5f6e7e.pickle.xz").read_bytes()
    assert pickle.loads(lzma.decompress(data)).solve() == pytest.approx(2**0.5)
