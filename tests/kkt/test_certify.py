"""Certificates are tight and print well. test_certify_soundness checks that they are true."""

import math
import pickle
import re
import tracemalloc
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from cases.problems import blobs, cancer, exact_solution, hard_cases
from scipy import sparse

from svmopt import (
    RBF,
    SVM,
    Polynomial,
    Precomputed,
    Solution,
    build_dual,
    build_primal,
    certify,
    solve,
    verify,
)
from svmopt.data.gram import KernelMatrix
from svmopt.kkt.proofs import multipliers

X3 = [[3, 3], [4, 3], [1, 1]]
Y3 = [1, 1, -1]


def textbook(**options):
    """Return the known optimum of the three-point example as a Solution."""
    return Solution(SVM(X3, Y3, **options), alpha=[0.25, 0, 0.25], b=-2)


def test_exact_solutions_give_tight_bounds_and_decide_most_cases():
    proofs = [certify(exact_solution(case)) for case in hard_cases().values()]
    assert sum(proof.upper - proof.lower <= 1e-9 * proof.lower for proof in proofs) >= 56
    assert sum(proof.undecided.size == 0 for proof in proofs) >= 32


@pytest.mark.parametrize(
    "name", [name for name in hard_cases() if re.match("benign|offset|wide|rank|C/", name)]
)
def test_every_row_of_a_regular_case_gets_its_planted_kind(name):
    case = hard_cases()[name]
    proof = certify(exact_solution(case))
    kinds = np.array(case.kind)
    assert proof.not_support.tolist() == np.flatnonzero(kinds == "interior").tolist()
    assert proof.on_margin.tolist() == np.flatnonzero(kinds == "margin").tolist()
    assert proof.outliers.tolist() == np.flatnonzero(kinds == "outlier").tolist()


@pytest.mark.parametrize("name", ["duplicates/p1", "duplicates/hard", "crowded/p1"])
def test_dependent_margin_rows_stay_undecided(name):
    # Their alphas are not unique, so none need be a support vector in every optimum.
    case = hard_cases()[name]
    proof = certify(exact_solution(case))
    assert proof.undecided.tolist() == [i for i, kind in enumerate(case.kind) if kind == "margin"]


@pytest.mark.parametrize("kernel", [None, RBF(1 / 30), Polynomial(3, 1 / 30)], ids=str)
def test_solved_breast_cancer_leaves_nothing_open(kernel):
    X, y = cancer()
    solution = solve(SVM(X, y, kernel=kernel))
    proof = certify(solution)
    report = verify(solution)
    assert proof.undecided.size == 0
    assert proof.on_margin.tolist() == report.on_margin.tolist()
    assert proof.outliers.tolist() == report.outliers.tolist()
    assert proof.proves(X).all()
    assert proof.proves(sparse.csr_array(X)).all()


def test_a_precomputed_kernel_proves_new_points_without_their_own_lengths():
    X, y = blobs(80)
    K = KernelMatrix(RBF(0.5), X[:60]).block(X)
    proof = certify(solve(SVM(K[:60], y[:60], kernel=Precomputed())))
    assert proof.undecided.size == 0
    assert proof.proves(K[60:]).all()
    assert "positive semidefinite" in repr(proof)


def test_a_label_that_the_optimum_contradicts_is_not_proved():
    off = Solution(textbook().svm, alpha=[0.25, 0, 0.25], b=-2.001)
    between = [[2.0005, 2.0005]]
    assert off.predict(between) != textbook().predict(between)
    assert certify(off).proves([*between, [0, 0], [4, 4]]).tolist() == [False, True, True]


@pytest.mark.parametrize("kernel", [None, RBF(1.0), Polynomial(3)], ids=str)
def test_proves_takes_no_points_and_points_that_overflow(kernel):
    proof = certify(solve(SVM(X3, Y3, kernel=kernel)))
    assert proof.proves(np.empty((0, 2))).shape == (0,)
    assert proof.proves([[1e308, -1e308], [4, 3]]).tolist() == [False, True]


def test_proves_reads_new_points_as_predict_does():
    svm = SVM(pd.DataFrame(X3, columns=["a", "b"]), Y3)
    proof = certify(Solution(svm, alpha=[0.25, 0, 0.25], b=-2))
    assert proof.proves(pd.DataFrame({"b": [0, 3], "a": [0, 1]})).tolist() == [True, False]
    with pytest.raises(ValueError, match="3 columns"):
        proof.proves([[1, 2, 3]])


@pytest.mark.parametrize("kernel", [None, RBF(1.0)], ids=str)
@pytest.mark.parametrize("p", [1, 2.5])
def test_at_zero_cost_no_row_matters_and_any_intercept_is_optimal(kernel, p):
    svm = SVM(X3, Y3, C=0, p=p, kernel=kernel)
    proof = certify(Solution(svm, alpha=[0, 0, 0], b=5))
    assert proof.lower == 0 <= proof.upper < 1e-300
    assert proof.b_interval == (-math.inf, math.inf)
    assert proof.not_support.tolist() == [0, 1, 2]
    assert not proof.proves(X3).any()
    wrong = Solution(svm, alpha=[1, 0, 2], b=0)
    assert certify(wrong).w_error == pytest.approx(1 / wrong.margin)


@pytest.mark.parametrize("C", [1, math.inf])
def test_a_row_without_weight_changes_nothing_however_far_out(C):
    svm = SVM([[1e140, 1e140], *X3], [-1, *Y3], C=C, sample_weight=[0, 1, 1, 1])
    proof = certify(Solution(svm, alpha=[7, 0.25, 0, 0.25], b=-2, w=[0.5, 0.5]))
    assert (proof.lower, proof.upper) == pytest.approx((0.25, 0.25), rel=1e-12)
    assert (proof.not_support.tolist(), proof.on_margin.tolist()) == ([0, 2], [1, 3])


@pytest.mark.parametrize("p", [1 + 2**-52, 1.0001, 1e3, 1e18, 1e308])
def test_extreme_exponents_give_ordered_bounds(p):
    proof = certify(textbook(p=p))
    assert 0 <= proof.lower <= 0.25 <= proof.upper
    assert proof.b_interval[0] < proof.b_interval[1]


def test_the_primal_gives_the_upper_bound_and_the_dual_the_lower():
    svm = SVM(*blobs(), C=2, p=1.5)
    primal = build_primal(svm)
    dual = build_dual(svm)
    primal.solve()
    dual.solve()
    both = certify(primal, dual)
    zero = Solution(svm, alpha=np.zeros(60), b=0)
    assert both.upper - both.lower < 1e-6 * both.upper
    assert (certify(primal, zero).lower, certify(primal, zero).upper) == (0, both.upper)
    assert certify(zero, dual).lower == both.lower
    assert certify(zero, dual).upper == pytest.approx(2 * 60)


def test_what_is_not_a_candidate_for_a_standard_form_is_refused():
    primal = build_primal(X3, Y3)
    constrained = primal.subject_to(cp.norm(primal.w) <= 0.5)
    constrained.solve()
    for candidate in (constrained, constrained.to_solution()):
        with pytest.raises(ValueError, match="added constraints"):
            certify(candidate)
    with pytest.raises(ValueError, match="different problems"):
        certify(textbook(), textbook(C=2))
    with pytest.raises(TypeError, match=r"solve\(svm\)"):
        certify(primal.svm)


def test_too_many_open_rows_stay_undecided(monkeypatch):
    monkeypatch.setattr(multipliers, "MAX_OPEN_ROWS", 1)
    assert certify(textbook()).undecided.tolist() == [0, 2]


def test_a_kernel_is_visited_once_and_never_held_whole(monkeypatch):
    n = 3000
    visit = KernelMatrix.visit
    entries = []

    def counted(matrix, X, use):
        entries.append(X.shape[0] * matrix.Z.shape[0])
        visit(matrix, X, use)

    candidate = Solution(SVM(*blobs(n), kernel=RBF(1.0)), alpha=np.full(n, 0.5), b=0)
    certify(candidate)  # fills the caches
    monkeypatch.setattr(KernelMatrix, "visit", counted)
    monkeypatch.setattr("svmopt._core.threads._ASKED", "1")  # each thread holds a tile
    tracemalloc.start()
    certify(candidate)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert entries == [n * n]
    assert peak < 8 * n * n / 10


def test_a_certificate_is_an_immutable_value_of_plain_numbers():
    proof = certify(textbook())
    assert {type(x) for x in (proof.lower, proof.upper, proof.w_error, *proof.b_interval)} == {
        float
    }
    assert not proof.on_margin.flags.writeable
    with pytest.raises(AttributeError):
        proof.lower = 1.0
    assert pickle.loads(pickle.dumps(proof)).proves([[0, 0], [2, 2]]).tolist() == [True, False]


def test_printed_bounds_are_rounded_outwards():
    proof = certify(textbook())
    text = repr(proof)
    optimum, b = (map(Fraction, pair) for pair in re.findall(r"\[(\S+\.\S+), (\S+)\]", text))
    for (low, high), inner in [(optimum, (proof.lower, proof.upper)), (b, proof.b_interval)]:
        assert low <= inner[0] <= inner[1] <= high < low + 1e-5
    assert Fraction(re.search(r"at most (\S+)", text)[1]) >= proof.w_error
    assert re.search(r"on the margin +2: \[0, 2\]", text)
    assert proof._repr_html_().count("<tr>") == 7


def test_a_failure_to_separate_is_explained():
    text = repr(certify(Solution(SVM(X3, Y3, C=math.inf), alpha=[0, 0, 0], b=0)))
    assert "[0, inf]" in text
    assert "not proved to separate" in text
