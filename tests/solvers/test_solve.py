"""`solve` returns what passes `verify`, or says that it could not."""

import math
import pickle
import warnings

import numpy as np
import pytest
from cases import hard, reported
from cases.problems import blobs, cancer, hard_cases, hard_svm, reported_svm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.svm import SVC

from svmopt import (
    RBF,
    SVM,
    AccuracyWarning,
    ElasticNet,
    NotSeparableError,
    Polynomial,
    SolverError,
    solve,
    verify,
)
from svmopt.builders import backends
from svmopt.data.kernels import scale_gamma

quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)
svm = SVM(*blobs())


def installed(solver):
    """Return the solver's name, or skip the test if that solver is not installed."""
    if solver not in backends.installed():
        pytest.skip(f"needs {solver}")
    return solver


@pytest.mark.parametrize("name", hard_cases())
def test_hard_cases_reach_their_exact_optimum(name):
    case = hard_cases()[name]
    solution = solve(hard_svm(case), "clarabel")
    assert verify(solution)
    assert solution.objective == pytest.approx(float(case.optimum), rel=1e-6, abs=0)


@pytest.mark.parametrize("case", hard.nonseparable(), ids=lambda case: case.name)
def test_hulls_that_meet_raise_with_a_witness(case):
    with pytest.raises(NotSeparableError, match="Use a finite C") as refusal:
        solve(SVM(case.X, case.y, C=math.inf), "clarabel")
    error = pickle.loads(pickle.dumps(refusal.value))
    v = error.witness
    X = case.X - case.X[0]
    assert v.min() >= 0
    assert_allclose([v[case.y > 0].sum(), v[case.y < 0].sum()], 1, rtol=1e-12)
    assert max(*abs((v * case.y) @ X), error.margin_bound) <= 1e-12 * abs(X).max()


@pytest.mark.parametrize("kernel", [RBF(1), Polynomial(3)], ids=str)
def test_no_kernel_separates_a_point_from_itself(kernel):
    twins = SVM([[0], [1], [2], [1]], [0, 0, 1, 1], C=math.inf, kernel=kernel)
    with pytest.raises(NotSeparableError) as refusal:
        solve(twins, "clarabel")
    assert_allclose(refusal.value.witness, [0, 1, 0, 1], atol=1e-9)
    assert verify(solve(twins.replace(C=1), "clarabel"))


@pytest.mark.parametrize("name", [name for name, f in reported.CASES.items() if "obj" in f.right])
def test_reported_cases_give_their_answers(name):
    make = reported.CASES[name]
    solution = solve(reported_svm(make()), "clarabel", tol=1e-9)
    right = make.right
    assert solution.objective == pytest.approx(right["obj"], rel=1e-8, abs=0)
    for part in right.keys() & {"w", "b", "alpha"}:
        assert_allclose(getattr(solution, part), right[part], rtol=1e-5, atol=1e-5, err_msg=part)
    low, high = right.get("b_interval", (-math.inf, math.inf))
    assert low <= solution.b <= high


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("indefinite_kernel", "not positive semidefinite: it has the eigenvalue -1"),
        ("hard_margin_not_separable", "not separable"),
        ("negative_weight", "negative in row 2"),
        ("class_with_zero_weight", "Class -1.0 has no weight"),
        ("first_of_three_classes_weightless", "3 labels"),
    ],
)
def test_reported_cases_that_have_no_answer_are_refused(name, message):
    with pytest.raises(ValueError, match=message):
        solve(reported_svm(reported.CASES[name]()), "clarabel")


def test_a_weight_counts_as_copies_of_its_row():
    case = reported.weights_versus_repeats()
    X, y = (np.repeat(part, case.weights.astype(int), axis=0) for part in (case.X, case.y))
    kernel = RBF(scale_gamma(case.X, case.weights))
    weighted = SVM(case.X, case.y, kernel=kernel, sample_weight=case.weights)
    repeated = SVM(X, y, kernel=RBF(1 / X.var()))
    ours, theirs = (
        solve(s, "clarabel", tol=1e-9).decision_function(X) for s in (weighted, repeated)
    )
    assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("solver", [None, "clarabel"])
@pytest.mark.parametrize(
    ("standardised", "options"),
    [(False, {}), (True, {"C": math.inf}), (True, {"kernel": Polynomial(10)})],
    ids=["raw", "hard margin", "degree 10"],
)
def test_breast_cancer_passes(solver, standardised, options):
    assert verify(solve(SVM(*cancer(standardised), **options), solver))


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize(
    ("solver", "p"),
    [
        *[(solver, p) for solver in ("osqp", "ecos", "highs", "piqp", "scs") for p in (1, 2)],
        *[("ecos", 1.5), ("ecos", 10), ("scs", 1.5), ("clarabel", math.pi)],
    ],
)
def test_each_backend_passes_for_the_p_it_supports(solver, p, form):
    solution = solve(svm.replace(p=p), installed(solver).upper(), form=form)
    assert solution.solver == solver
    assert verify(solution)


@pytest.mark.parametrize(
    ("solver", "scale"),
    [("osqp", 1), ("ecos", 1), (None, 1), ("clarabel", 1e-6), ("clarabel", 1e6), (None, 1e6)],
)
def test_breast_cancer_has_libsvms_40_support_vectors_in_any_units(solver, scale):
    X, y = cancer()
    expected = np.sort(SVC(kernel="linear", tol=1e-8).fit(X, y).support_)
    solution = solve(SVM(scale * (X + 7), y, C=scale**-2), solver and installed(solver))
    assert len(expected) == 40
    assert_array_equal(verify(solution).support, expected)


@quick
@given(
    seed=st.integers(0, 2**32),
    p=st.sampled_from([1, 1.25, 2, math.e]),
    C=st.sampled_from([1e-4, 1, 1e3]),
    scale=st.sampled_from([1e-7, 0.3, 1e7]),
)
def test_the_optimum_survives_every_exact_change_of_variables(seed, p, C, scale):
    X, y = blobs(16, 2, seed)
    rng = np.random.default_rng(seed)
    counts = np.r_[1, 2, rng.integers(0, 3, 14)]
    rows = rng.permutation(np.repeat(np.arange(16), counts))
    moved = sparse.csr_array(scale * (X[rows] @ [[0.6, 0.8], [-0.8, 0.6]] + 50))
    first = solve(SVM(X, y, C=C, p=p, sample_weight=counts), "clarabel")
    second = solve(SVM(moved, -y[rows], C=C / scale**2, p=p), "clarabel")
    assert second.objective * scale**2 == pytest.approx(first.objective, rel=2e-6)


@pytest.mark.parametrize("solver", [None, "clarabel"])
@pytest.mark.parametrize("C", [1, math.inf])
def test_row_numbers_count_rows_of_zero_weight(solver, C):
    svm = SVM([[9], [-1], [-9], [1], [3]], [0, 0, 1, 1, 1], C=C, sample_weight=[0, 1, 0, 1, 1])
    report = verify(solve(svm, solver))
    assert report.support.tolist() == [1, 3]
    assert report.misclassified.size == 0


@pytest.mark.parametrize("solver", [None, "clarabel"])
@pytest.mark.parametrize("kernel", [None, RBF(1)], ids=str)
def test_zero_cost_and_zero_data(solver, kernel):
    assert solve(svm.replace(C=0, kernel=kernel), solver).objective == 0
    blank = SVM(np.zeros((3, 2)), [0, 1, 1], kernel=kernel)
    assert solve(blank, solver).objective == pytest.approx(2)


@pytest.mark.parametrize("tol", [1e-2, 1e-10])
def test_tol_is_that_of_verify(tol):
    assert verify(solve(svm, "clarabel", tol=tol), tol=tol)


@pytest.mark.parametrize("solver", [None, "clarabel"])
def test_an_impossible_tol_ends_with_a_warning_and_the_best_answer(solver):
    with pytest.warns(AccuracyWarning, match=r"relative gap of \d") as caught:
        solution = solve(svm.replace(p=1.5), solver, tol=1e-300)
    assert verify(solution)
    assert [warning.filename for warning in caught] == [__file__]


def test_options_are_honoured_and_a_named_solver_is_never_swapped():
    with pytest.warns(AccuracyWarning, match="from osqp"):
        solution = solve(svm, "osqp", options={"max_iter": 2})
    assert solution.solver == "osqp"
    assert not verify(solution)


@pytest.mark.parametrize("solver", ["clarabel", "osqp", "scs", "ecos", "piqp"])
def test_a_time_limit_is_reported(solver):
    # The warning is an error in these tests, and a backend may have no answer at all by then.
    with pytest.raises((AccuracyWarning, SolverError), match="time limit"):
        solve(SVM(*cancer(standardised=False)), installed(solver), time_limit=1e-9)
    assert verify(solve(svm, solver, time_limit=600))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"solver": "libsvm"}, "Only compare runs LIBSVM.* Choose from native"),
        ({"solver": "osqp", "svm": svm.replace(p=1.5)}, 'Use solver="clarabel"'),
        ({"solver": 3}, "solver"),
        ({"form": "both"}, "form"),
        ({"form": "primal", "solver": "clarabel", "svm": svm.replace(kernel=RBF(1))}, "dual"),
        ({"tol": 0}, "tol must be"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"solver": "clarabel", "options": {"no_such_option": 1}}, "no_such_option"),
        ({"options": {"no_such_option": 1}}, "option"),
        ({"start": np.zeros(60)}, "start"),
        ({"svm": svm.X}, r"Make one with SVM\(X, y\)"),
    ],
)
def test_a_bad_argument_is_refused_not_ignored(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        solve(**{"svm": svm} | arguments)


def test_ecos_solves_a_hard_margin_on_five_points_with_a_quadratic_kernel():
    """17/60 and no warning. ECOS passes on a hand-written dual at tolerances of 1e-12."""
    if "ecos" not in backends.installed():
        pytest.skip("needs ecos")
    X = [[3, -3], [0, 0], [3, -1], [-2, -2], [1, 1]]
    y = [1, -1, 1, -1, 1]
    with warnings.catch_warnings(action="error", category=AccuracyWarning):
        solution = solve(SVM(X, y, C=math.inf, kernel=Polynomial(2)), "ecos")
    assert solution.objective == pytest.approx(17 / 60, rel=2e-6)


def test_a_solver_of_linear_programs_is_refused_for_what_it_lacks():
    with pytest.raises(ValueError, match="svmopt needs a quadratic solver"):
        solve(SVM(*blobs(40, 3), penalty=ElasticNet(1, 0)), "scipy")
