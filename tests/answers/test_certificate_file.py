"""`Certificate.save` writes the stated problem, with points that prove what `certify` claimed."""

import json
import math
import os
import pickle
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from cases.chunked import in_chunks
from cases.drawn import KINDS, NOISES, VARIANTS, answers
from cases.problems import blobs
from cases.relatives import CASES, relative
from cases.statements import shaped
from scipy import sparse

from svmopt import (
    RBF,
    SVM,
    SVR,
    NuSVM,
    Polynomial,
    Precomputed,
    Solution,
    build_dual,
    build_primal,
    certify,
    recheck,
    solve,
    solve_exact,
)

pytestmark = pytest.mark.filterwarnings("ignore::svmopt.AccuracyWarning")
X, y = blobs(20, 2)


@pytest.fixture
def rechecked(tmp_path):
    """Return a function that saves a certificate, has it checked, and returns its JSON."""

    def run(certificate):
        certificate.save(tmp_path / "proof.json")
        data = (tmp_path / "proof.json").read_bytes()
        claim = recheck.read(data)
        recheck.check(claim)
        assert (claim.lower, claim.upper) == (certificate.lower, certificate.upper)
        return json.loads(data, parse_constant=pytest.fail)

    return run


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_bounds_from_an_exact_spoiled_or_wild_candidate_are_confirmed(kind, variant, rechecked):
    rng = np.random.default_rng(0)
    for optimum in answers([kind], [variant], range(4)):
        if not isinstance(optimum.problem.svm.kernel, Precomputed):
            for noise in NOISES:
                rechecked(certify(optimum.candidate(noise, rng)))


@pytest.mark.parametrize(("name", "kernel"), CASES, ids=str)
def test_a_solved_relative_is_confirmed(name, kernel, rechecked):
    rechecked(certify(solve(relative(name, kernel))))


@pytest.mark.parametrize(
    "kernel", [None, RBF(1e-6), RBF(1), RBF(1e4), Polynomial(7, 0.3, 0)], ids=str
)
@pytest.mark.parametrize(
    ("C", "p"), [(0, 1), (0, 2), (1e-12, 1), (1e9, 1), (1, 1 + 1e-9), (1, math.pi), (1, 300)]
)
def test_extreme_parameters_are_confirmed(C, p, kernel, rechecked):
    svm = SVM(X, y, C=C, p=p, kernel=kernel)
    rechecked(certify(solve(svm)))
    rechecked(certify(Solution(svm, alpha=np.linspace(0, 1, 20), b=0.3)))


def test_the_file_holds_the_problem_as_it_was_stated(rechecked):
    frame = pd.DataFrame(X + 1e6, columns=["höhe", 'a "b"'])
    weights = np.linspace(0, 1, 20)
    svm = SVM(frame, np.where(y > 0, "yes", "no"), C=0.1, p=1.5, sample_weight=weights)
    document = rechecked(certify(solve(svm)))
    assert document["names"] == {"classes": ["no", "yes"], "features": ["höhe", 'a "b"']}
    problem = document["problem"]
    assert (problem["kind"], problem["C"], problem["p"]) == ("svm", 0.1, 1.5)
    assert problem["X"] == (X + 1e6).tolist()
    assert problem["y"] == y.tolist()
    assert problem["sample_weight"] == weights.tolist()


def test_wide_sparse_data_makes_a_small_file(rechecked):
    wide = sparse.csr_array(([1.5, -2.0], ([0, 2], [7, 199_999])), shape=(3, 200_000))
    document = rechecked(certify(solve(SVM(wide, [1, 1, -1]))))
    assert document["problem"]["X"] == [{"7": 1.5}, {}, {"199999": -2}]
    assert document["primal"]["w"].keys() <= {"7", "199999"}


def test_dask_data_is_saved_whole(rechecked):
    document = rechecked(certify(solve(SVM(in_chunks(X), y))))
    assert document["problem"]["X"] == X.tolist()


def test_two_answers_an_exact_one_and_a_pickle_are_confirmed(rechecked):
    svm = SVM(X.round(1), y)
    primal = build_primal(svm)
    dual = build_dual(svm)
    primal.solve(cp.SCS)
    dual.solve(cp.OSQP)
    certificate = certify(primal, dual)
    assert rechecked(certificate) == rechecked(pickle.loads(pickle.dumps(certificate)))
    rechecked(certify(solve_exact(svm)))


@pytest.mark.parametrize(
    "svm", [SVM(X, y), NuSVM(X, y), SVR(X, y, nu=0.5)], ids=lambda s: s.summary()
)
def test_added_constraints_are_saved_in_the_statements_variables(svm, rechecked):
    primal = build_primal(svm)
    primal = primal.subject_to(3 * primal.w[0] + 2 * primal.b >= 5)
    primal.solve()
    (constraint,) = rechecked(certify(primal))["problem"]["constraints"]
    assert {name: value for name, value in constraint.items() if value} == {
        "w": {"0": 3},
        "b": 2,
        "at_least": 5,
    }


def test_a_nu_that_rounding_put_past_its_limit_is_saved_as_the_limit(rechecked):
    svm = NuSVM(X[:5], [1, -1, -1, -1, -1], nu=0.4)
    assert Fraction(0.4) > Fraction(2, 5)
    assert rechecked(certify(solve(svm)))["problem"]["nu"] == "2/5"


def test_an_infinite_bound_needs_no_point(rechecked):
    document = rechecked(certify(Solution(SVM(X, y, C=math.inf), alpha=np.ones(20), b=0)))
    assert (document["upper"], document["primal"]) == ("inf", None)


def all_ones(svm):
    return Solution(svm, alpha=np.ones(len(svm.y)), b=0)


@pytest.mark.parametrize(
    ("candidate", "cause"),
    [
        (lambda: solve(SVM(X @ X.T, y, kernel=Precomputed())), "precomputed kernel"),
        (lambda: solve(SVM(X, y, kernel=lambda A, B: A @ B.T)), "kernel function"),
        (lambda: solve(shaped("some hard")[0]), "does not know Stated"),
        (lambda: all_ones(SVM(*blobs(2000, 501))), "1,000,000 values"),
        (lambda: all_ones(SVM(*blobs(2500, 2), kernel=RBF(1))), "2,000,000,000 steps"),
    ],
)
def test_what_cannot_be_rechecked_is_refused_and_the_old_file_stays(candidate, cause, tmp_path):
    (tmp_path / "proof.json").write_text("old")
    certificate = certify(candidate())
    with pytest.raises(ValueError, match=cause):
        certificate.save(tmp_path / "proof.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_full_disk_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "proof.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*proof\.json"):
        certify(solve(SVM(X, y))).save(tmp_path / "proof.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
