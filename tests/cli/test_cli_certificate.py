"""``svmopt check --certificate`` saves a proof that the checker accepts, over no other file."""

import json
from pathlib import Path

import pytest
from sklearn.datasets import load_iris

from svmopt import recheck


@pytest.fixture
def iris(command):
    frame = load_iris(as_frame=True).frame[::3]
    frame.to_csv("three.csv", index=False)
    frame[frame.target > 0].to_csv("two.csv", index=False)
    return command


@pytest.mark.parametrize(
    ("data", "fit", "check"),
    [
        ("two.csv", "--standardise --kernel rbf", ""),
        ("three.csv", "--task regression", ""),
        ("three.csv", "", "--classes 1 2"),
    ],
)
def test_it_saves_the_bounds_that_it_prints(iris, data, fit, check):
    iris(f"fit {data} -o model.json {fit}")
    for _ in range(2):  # a certificate may replace a certificate
        printed = iris(f"check model.json {data} {check} --certificate proof.json --json")
    saved = json.loads(Path("proof.json").read_text())
    assert saved["lower"] == printed.certificate["lower"]
    assert saved["upper"] == printed.certificate["upper"]
    assert recheck.main(["proof.json"]) == 0


@pytest.mark.parametrize("target", ["model.json", "two.csv", "three.csv"])
def test_it_replaces_no_model_and_no_data(iris, target):
    iris("fit two.csv -o model.json")
    before = Path(target).read_bytes()
    assert "would overwrite" in iris(f"check model.json two.csv --certificate {target}", 2).err
    assert Path(target).read_bytes() == before


def test_it_needs_one_binary_problem_of_an_svmopt_model(iris):
    iris("fit three.csv -o model.json")
    assert "--classes A B" in iris("check model.json three.csv --certificate proof.json", 2).err
    Path("libsvm.model").write_text("svm_type c_svc\n")
    assert "does not apply" in iris("check libsvm.model two.csv --certificate proof.json", 2).err
    assert not Path("proof.json").exists()
