"""`verify` accepts every exact optimum, and rejects the rest for the right reason."""

import math
import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from cases import hard
from cases.problems import blobs, exact_solution, hard_cases
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from svmopt import RBF, SVM, Precomputed, Solution, build_dual, build_primal, compare, solve, verify
from svmopt.problems.form import Constraints
from svmopt.problems.point import Point

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32)
RESIDUALS = ("stationarity", "complementarity", "primal_feasibility", "dual_feasibility")

# Rows 0 to 2 are on the margin, row 3 is an outlier, and rows 4 and 5 are not support vectors.
svm = SVM([[1, 0], [-1, 1], [-1, -1], [-2, 0], [4, 0], [-4, 0]], [1, -1, -1, 1, 1, -1], C=2)
alpha = np.array([1.5, 1.75, 1.75, 2, 0, 0])


def spoiled(**changes):
    return verify(Solution(**{"svm": svm, "alpha": alpha, "w": [1, 0], "b": 0} | changes))


def random_candidate(seed, **options):
    X, y = blobs(12, seed=seed)
    rng = np.random.default_rng(seed)
    svm = SVM(X, y, sample_weight=np.r_[1, 1, rng.integers(0, 3, 10)], **options)
    w = None if svm.kernel else rng.normal(size=3)
    return Solution(svm, alpha=rng.normal(0.5, 1, 12), b=rng.normal(), w=w)


def test_the_report_of_a_closed_form():
    report = spoiled()
    assert report.ok is bool(report) is True
    assert (report.primal_objective, report.dual_objective, report.gap) == (6.5, 6.5, 0)
    assert report.support.tolist() == [0, 1, 2, 3]
    assert report.on_margin.tolist() == [0, 1, 2]
    assert report.outliers.tolist() == report.misclassified.tolist() == [3]
    assert repr(pickle.loads(pickle.dumps(report))) == repr(report)


def test_every_planted_optimum_passes_with_its_own_support_set():
    for name, case in hard_cases().items():
        report = verify(exact_solution(case), tol=1e-9)
        assert report, name
        assert report.dual_objective == pytest.approx(float(case.optimum), rel=1e-9, abs=0), name
        assert_array_equal(report.support, np.flatnonzero(case.alpha), name)
        outliers = (np.array(case.kind) == "outlier") & (case.sample_weight > 0)
        assert_array_equal(report.outliers, np.flatnonzero(outliers), name)


def test_no_planted_optimum_passes_with_half_its_alpha():
    for name, case in hard_cases().items():
        exact = exact_solution(case)
        assert not verify(Solution(exact.svm, alpha=exact.alpha / 2, b=exact.b, w=exact.w)), name


def test_the_planted_cases_are_themselves_checked():
    case = hard_cases()["benign/p1"]
    with pytest.raises(ValueError, match="primal value"):
        hard.check(type(case)(**vars(case) | {"optimum": case.optimum + Fraction(1, 2**80)}))


def test_a_spoiled_w_fails_stationarity():
    report = spoiled(w=[1, 0.1])
    assert report.stationarity == pytest.approx(0.1**2 / 2 / report.primal_objective)
    assert "stationarity" in report.failed
    assert report.dual_feasibility == report.primal_feasibility == 0


def test_a_spoiled_b_fails_complementarity_alone():
    report = spoiled(b=0.1)
    assert report.failed == ("complementarity", "relative_gap")
    assert report.worst_rows["complementarity"].tolist() == [0, 1, 2]
    assert report.dual_objective == 6.5


@pytest.mark.parametrize(("row", "value"), [(3, 2.5), (4, -0.5)], ids=["above C", "negative"])
def test_alpha_out_of_bounds_fails_dual_feasibility_though_its_repair_is_optimal(row, value):
    report = spoiled(alpha=np.where(np.arange(6) == row, value, alpha))
    assert report.failed == ("dual_feasibility",)
    assert report.worst_rows["dual_feasibility"].tolist() == [row]


def test_an_unbalanced_alpha_fails_dual_feasibility():
    assert "dual_feasibility" in spoiled(alpha=alpha - np.eye(6)[0] / 10).failed


def test_alpha_on_a_far_row_is_blamed_on_that_row():
    report = spoiled(alpha=alpha + np.array([0, 0, 0, 0, 1e-4, 1e-4]))
    assert report.failed == ("complementarity", "relative_gap")
    assert report.worst_rows["complementarity"].tolist() == [4, 5]


@pytest.mark.parametrize("w", [0.9, 0, -1])
def test_a_broken_hard_margin_fails_primal_feasibility(w):
    svm = SVM([[-1], [1], [20]], [0, 1, 1], C=math.inf)
    report = verify(Solution(svm, alpha=[0.5, 0.5, 0], w=[w], b=0))
    assert "primal_feasibility" in report.failed
    assert {0, 1} <= set(report.worst_rows["primal_feasibility"])
    assert report.primal_objective == (0.5 if w > 0 else math.inf)


def test_tol_is_the_threshold():
    candidate = Solution(svm, alpha=alpha, b=1e-3)
    gap = verify(candidate).relative_gap
    assert verify(candidate, tol=gap * 1.001)
    assert not verify(candidate, tol=gap * 0.999)


@pytest.mark.parametrize("shares", [[0, 20 / 3, 10 / 3, 0], [6.25, 0, 0, 3.75], [3, 1, 0, 2]])
def test_alpha_need_not_be_unique(shares):
    flat = SVM([[-3], [-1], [2], [5], [0]], [1, 1, 1, 1, -1], C=10)
    report = verify(Solution(flat, alpha=[*shares, 10], b=1))
    assert report.ok == math.isclose(sum(shares), 10)


@pytest.mark.parametrize(("b", "ok"), [(-1.21, False), (-1.2, True), (0.4, True), (0.41, False)])
def test_b_need_not_be_unique(b, ok):
    assert verify(Solution(SVM([[1], [3]], [-1, 1], C=0.1), alpha=[0.1, 0.1], b=b)).ok == ok


def test_at_zero_cost_any_b_is_optimal_and_no_w_is():
    free = svm.replace(C=0)
    assert verify(Solution(free, alpha=np.zeros(6), b=-7))
    assert not verify(Solution(free, alpha=np.zeros(6), b=0, w=[0.1, 0]))


def test_a_wild_candidate_fails_without_a_warning():
    for problem in (svm, svm.replace(p=10), svm.replace(C=math.inf), svm.replace(kernel=RBF(1))):
        report = verify(Solution(problem, alpha=1e200 * alpha, b=-1e300))
        assert not report
        assert not np.isnan([getattr(report, name) for name in ("gap", *RESIDUALS)]).any()


@quick
@given(seeds, st.sampled_from([1, 1.5, 2, math.pi]), st.sampled_from([None, RBF(0.5)]))
def test_the_gap_is_the_difference_of_two_textbook_bounds(seed, p, kernel):
    candidate = random_candidate(seed, p=p, kernel=kernel)
    svm, report = candidate.svm, verify(candidate)
    c, A = svm.sample_weight, svm.gram()
    xi = np.maximum(1 - svm.y * candidate.decision_function(svm.X), 0)
    P = candidate.margin**-2 / 2 + c @ xi**p
    a = np.clip(candidate.alpha, 0, c if p == 1 else np.where(c > 0, np.inf, 0))
    sums = np.where(svm.y > 0, a[svm.y > 0].sum(), a[svm.y < 0].sum())
    a *= sums.min() / np.maximum(sums, 1e-300)
    D = a.sum() - a @ A @ a / 2
    if p > 1:
        D -= (p - 1) * c[c > 0] @ (a[c > 0] / (p * c[c > 0])) ** (p / (p - 1))
    found = report.primal_objective, report.dual_objective, report.gap
    assert found == pytest.approx((P, D, P - D), rel=1e-9, abs=1e-12)
    assert report.stationarity + report.complementarity == pytest.approx(report.relative_gap)


@quick
@given(seeds, st.sampled_from([1, 1.5, 2]), st.sampled_from([1, math.inf]), st.integers(-60, 60))
def test_the_verdict_is_free_of_units(seed, p, C, exponent):
    first, s = random_candidate(seed, p=p, C=C), 3.0**exponent
    rescaled = first.svm.replace(X=first.svm.X * s, C=C / s**2)
    second = Solution(rescaled, alpha=first.alpha / s**2, w=first.w / s, b=first.b)
    ours, theirs = verify(first), verify(second)
    for name in ("relative_gap", *RESIDUALS):
        assert getattr(theirs, name) == pytest.approx(getattr(ours, name), rel=1e-9), name
    assert_array_equal(theirs.support, ours.support)


def test_a_linear_kernel_matrix_gets_the_linear_verdict():
    K = svm.replace(X=svm.X @ svm.X.T, kernel=Precomputed())
    for guess in (alpha, alpha * [1, 1.3, 0.2, 1, 1, 1]):
        linear, kernel = (verify(Solution(problem, alpha=guess, b=0)) for problem in (svm, K))
        assert kernel.failed == linear.failed
        assert kernel.gap == pytest.approx(linear.gap)


def test_given_two_the_hyperplane_is_the_firsts_and_alpha_the_seconds():
    hyperplane = Solution(svm, alpha=np.zeros(6), w=[1, 0], b=0)
    multipliers = Solution(svm, alpha=alpha, w=[9, 9], b=9)
    assert verify(hyperplane, multipliers)
    assert not any([verify(multipliers, hyperplane), verify(hyperplane), verify(multipliers)])


@pytest.mark.parametrize(
    ("changes", "part"),
    [
        ({"C": 3}, r"C \(2.0 and 3.0\)"),
        ({"p": 2}, "p"),
        ({"kernel": RBF(1)}, "kernel"),
        ({"X": svm.X + 1e-9}, "X"),
        ({"X": sparse.csr_array(2 * svm.X)}, "X"),
        ({"X": svm.X[:, :1]}, "the shape of X"),
        ({"y": -svm.y}, "y"),
        ({"sample_weight": np.arange(1, 7)}, "sample_weight"),
    ],
)
def test_a_primal_and_a_dual_of_different_problems_are_refused(changes, part):
    first, second = (Solution(s, alpha=alpha, b=0) for s in (svm, svm.replace(**changes)))
    with pytest.raises(ValueError, match=f"different problems: they differ in {part}"):
        verify(first, second)


def test_equal_problems_need_not_be_one_object():
    twin = svm.replace(X=sparse.csr_array(svm.X))
    assert verify(Solution(svm, alpha=alpha, b=0), Solution(twin, alpha=alpha, b=0))


def test_only_answers_can_be_checked():
    with pytest.raises(TypeError, match=r"not SVM. Pass solve\(svm\)"):
        verify(svm)
    assert verify(solve(svm, "clarabel"))
    for build in (build_primal, build_dual):
        with pytest.raises(ValueError, match=r"not been solved yet. Call its solve\(\)"):
            verify(build(svm))
    for tol in (0, -1, math.inf, math.nan):
        with pytest.raises(ValueError, match="tol must be"):
            verify(Solution(svm, alpha=alpha, b=0), tol=tol)


@pytest.mark.parametrize("kernel", [None, RBF(1)], ids=str)
def test_neither_a_dense_X_nor_a_kernel_matrix_is_formed(kernel):
    n = 5000
    X = blobs(n)[0] if kernel else sparse.eye_array(n, format="csr")
    problem = SVM(X, np.arange(n) % 2, kernel=kernel)
    verify(Solution(problem, alpha=np.eye(1, n)[0], b=0))
    tracemalloc.start()
    try:
        verify(Solution(problem, alpha=np.linspace(0, 2, n), b=0))
        assert tracemalloc.get_traced_memory()[1] < 8 * n * n / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("C", [1, 1e-9])
def test_a_broken_added_constraint_is_measured_by_what_it_does_to_the_scores(C):
    """w[0] is tiny beside w[1], and yet it decides the scores of half the rows."""
    svm = SVM([[1e7, 0], [-1e7, 0], [0, 1], [0, -1]], [1, -1, 1, -1], C=C)
    free = solve(svm)

    def under(sign):
        added = Constraints(sparse.csr_array([[sign, 0.0]]), np.zeros((1, 1)), np.zeros(1))
        plane = Point(svm.form.constrained(added), free.w, free.point.b)
        return verify(Solution.of(svm, plane.with_alpha(np.r_[free.alpha, 0]), None))

    assert under(+1)
    assert under(-1).failed == ("primal_feasibility",)


@pytest.mark.parametrize("call", [solve, compare])
def test_advice_does_not_drop_added_constraints(call):
    primal = build_primal(svm)
    constrained = primal.subject_to(primal.w <= 0)
    constrained.solve()
    with pytest.raises(TypeError, match="has an edit, which only its primal holds"):
        call(constrained.to_solution())
