"""Version 2 of the model file, which holds the SVM's relatives."""

import json
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
from cases.relatives import CASES, KERNEL, relative
from scipy import sparse

from svmopt import SVM, SVR, NuSVM, Precomputed, Solution, load, solve, verify
from svmopt.models.model_file import save
from svmopt.storage.digests import checksum

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def data_of(svm):
    if not hasattr(svm, "y"):
        return [svm.X]
    return [svm.X, svm.y if svm.classes is None else svm.classes[(svm.y > 0).astype(int)]]


def edited(path, name, edit):
    """Write a fixture with an edit and a sound checksum."""
    document = json.loads((FIXTURES / name).read_text())
    del document["checksum"]
    edit(document)
    path.write_text(json.dumps(document | {"checksum": checksum(document)}))
    return path


def assert_comes_back(svm, path):
    solution = solve(svm)
    solution.save(path)
    assert json.loads(path.read_text())["version"] == 2
    model = pickle.loads(pickle.dumps(load(path)))
    for method in ("decision_function", "predict"):
        ours, theirs = (getattr(it, method)(svm.X[:9] * 1.25) for it in (model, solution))
        assert ours.tobytes() == theirs.tobytes()
    for name in ("b", "rho", "epsilon"):
        assert getattr(model, name, "absent") == getattr(solution, name, "absent")
    for name in ("C", "p", "nu", "penalty", "intercept"):
        assert getattr(model, name, "absent") == getattr(svm, name, "absent")
    assert model.kind is type(svm)
    assert svm.summary() in repr(model)
    again = Solution.from_model(model, *data_of(svm))
    assert again.svm.difference(svm) is None
    assert again.objective == pytest.approx(solution.objective, rel=1e-9)
    assert verify(again)


@pytest.mark.parametrize(("name", "kernel"), CASES, ids=str)
def test_a_relative_predicts_bit_for_bit_and_can_be_checked_again(path, name, kernel):
    assert_comes_back(relative(name, kernel), path)


@pytest.mark.parametrize("name", ["nu", "one class", "regression by nu"])
def test_sparse_rows_and_kernel_matrices(path, name):
    svm = relative(name, KERNEL)
    assert_comes_back(svm.replace(X=sparse.csr_array(svm.X)), path)
    assert_comes_back(svm.replace(X=svm.X @ svm.X.T, kernel=Precomputed()), path)


@pytest.mark.parametrize("tube", [{"epsilon": 99}, {"nu": 1}], ids=str)
def test_the_widest_tube_and_the_narrowest(path, tube):
    assert_comes_back(relative("regression", KERNEL).replace(**tube), path)


def test_a_file_of_version_1_is_saved_as_version_2_with_the_same_numbers(path):
    with tarfile.open(FIXTURES / "release-2413e43.tar.xz") as archive:
        files = [archive.extractfile(it).read() for it in archive if it.name.endswith(".json")]
    assert len(files) == 12
    for content in files:
        path.write_bytes(content)
        save(load(path), path)
        old, new = json.loads(content), json.loads(path.read_text())
        assert (old["version"], new["version"]) == (1, 2)
        assert old["problem"].items() <= new["problem"].items()
        for name in ("classes", "features", "reading", "scaling", "training"):
            assert new[name] == old[name]
        (machine,) = new["machines"]
        assert old["solution"].items() <= machine.items()
        assert new["support"] | {"alpha": machine["alpha"], "y": machine["y"]} == old["support"]


def test_other_targets_or_none_are_refused():
    svm = relative("regression")
    model = solve(svm).to_model()
    with pytest.raises(ValueError, match="some targets differ"):
        Solution.from_model(model, svm.X, np.nextafter(svm.y, 9))
    with pytest.raises(ValueError, match="Pass y too"):
        Solution.from_model(model, svm.X)


def test_a_check_covers_the_width_in_the_file(path):
    X, y = [[3, 30], [4, 30], [1, 10], [2, 25], [3.5, 12]], ["pear"] * 2 + ["plum"] * 3
    model = load(edited(path, "model-v2-nu.json", lambda it: it["machines"][0].update(rho=9)))
    assert not verify(Solution.from_model(model, X, y))


def test_an_unknown_member_is_ignored_unless_it_is_required(path):
    assert (
        load(edited(path, "model-v2-nu.json", lambda it: it.update(calibration=[]))).kind is NuSVM
    )
    edited(path, "model-v2-nu.json", lambda it: it.update(requires=["calibration"], machines=[]))
    with pytest.raises(ValueError, match=r"uses 'calibration'.*Upgrade svmopt"):
        load(path)
    edited(path, "model-v2-nu.json", lambda it: it.update(machines=2 * it["machines"]))
    with pytest.raises(ValueError, match="damaged: machines must be a list of 1 object"):
        load(path)


def test_a_machine_takes_its_own_rows_of_the_table(path):
    def widen(document):
        table, (machine,) = document["support"], document["machines"]
        table.update(rows=list(range(5)), vectors=np.full((5, 2), 7.0).tolist())
        machine["support"] = original["rows"]
        for row, vector in zip(original["rows"], original["vectors"], strict=True):
            table["vectors"][row] = vector

    name = "model-v2-regression.json"
    original = json.loads((FIXTURES / name).read_text())["support"]
    assert len(original["rows"]) < 5
    model = load(edited(path, name, widen))
    assert model.kind is SVR
    assert model.predict([[3, 20]]) == load(FIXTURES / name).predict([[3, 20]])


def test_a_kernel_that_the_format_does_not_list_is_refused(path):
    solution = solve(SVM(["a", "b"], [0, 1], kernel=lambda A, B: 1.0 * (A[:, None] == B)))
    with pytest.raises(ValueError, match="no kernel that is a function"):
        solution.save(path)
    assert not list(path.parent.iterdir())
