"""`solve_exact` against closed forms, the float solver, Lemke's method and linear programs."""

import math
import pickle
from decimal import Decimal
from fractions import Fraction as F

import numpy as np
import pytest
from cases.rational import FAR, Rational
from matplotlib.figure import Figure
from scipy import sparse
from scipy.optimize import linprog

from svmopt import (
    RBF,
    SVM,
    SVR,
    ElasticNet,
    NotSeparableError,
    NuSVM,
    Polynomial,
    Precomputed,
    SolverError,
    build_primal,
    certify,
    compare,
    plot,
    solve,
    solve_exact,
    verify,
)
from svmopt import exact_solving as driver
from svmopt.problems.rational import rational_form
from svmopt.solvers.exact import equations

THREE = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
XOR = [[1, 1], [-1, -1], [1, -1], [-1, 1]], [-1, -1, 1, 1]
LOSSES = [{"p": 1}, {"p": 2}, {"C": math.inf}]


def small(seed):
    """Return a problem of small integers, full of ties. Its floats print as what they are."""
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 11)
    d = rng.integers(1, 4)
    reach = rng.integers(1, 4)
    X = rng.integers(-reach, reach + 1, (n, d))
    y = np.r_[1, -1, rng.choice([1, -1], n - 2)]
    kernels = [None, None, None, Polynomial(2), Polynomial(3, 0.5, 0), Precomputed()]
    kernel = kernels[rng.integers(len(kernels))]
    return SVM(
        X @ X.T if kernel == Precomputed() else sparse.csr_array(X) if seed % 7 == 0 else X,
        y,
        C=rng.choice([0.125, 0.5, 1, 3, 100, math.inf]),
        p=rng.choice([1, 1, 2]),
        kernel=kernel,
        sample_weight=np.r_[1, 2, rng.integers(0, 4, n - 2)] if seed % 3 == 0 else None,
        intercept=bool(seed % 5),
    )


def outcome(solver, *arguments):
    """Return the solver's result, or None if the classes are not separable."""
    try:
        return solver(*arguments)
    except NotSeparableError:
        return None


def certain(exact):
    """Return the parts of an outcome that no choice among optima can change."""
    return exact and (exact.w, exact.b_interval, exact.objective, exact.alpha_is_unique)


@pytest.mark.parametrize("C", [math.inf, 10, F(1, 4)])
def test_three_points(C):
    exact = solve_exact(SVM(*THREE, C=C))
    assert (exact.w, exact.b, exact.alpha) == ((F(1, 2), F(1, 2)), -2, (F(1, 4), 0, F(1, 4)))
    assert (exact.objective, exact.b_interval, exact.alpha_is_unique) == (F(1, 4), (-2, -2), True)
    for x in (*exact.w, exact.b, *exact.alpha, exact.objective, *exact.b_interval):
        assert (type(x), type(x.numerator), type(x.denominator)) == (F, int, int)


def test_xor():
    exact = solve_exact(SVM(*XOR, C=math.inf, kernel=Polynomial(2)))
    assert (exact.w, exact.b, exact.alpha, exact.objective) == (None, 0, (F(1, 8),) * 4, F(1, 4))
    assert exact.alpha_is_unique


@pytest.mark.parametrize("first", range(0, 1000, 100))
def test_it_agrees_with_solve(first):
    for svm in map(small, range(first, first + 100)):
        exact, rounded = outcome(solve_exact, svm), outcome(lambda s: solve(s, tol=1e-9), svm)
        assert (exact is None) == (rounded is None)
        if exact:
            assert rounded.objective == pytest.approx(exact.objective, rel=1e-8)
            assert exact.b_interval[0] - 1e-5 <= rounded.b <= exact.b_interval[1] + 1e-5
            assert exact.w is None or np.allclose(rounded.w, np.array(exact.w, float), atol=1e-5)
            if exact.alpha_is_unique:
                assert np.allclose(rounded.alpha, np.array(exact.alpha, float), atol=1e-5)


def test_the_objective_w_and_the_interval_of_b_are_those_of_lemkes_method():
    intervals = 0
    for svm in map(small, range(1000, 1200)):
        exact = outcome(solve_exact, svm)
        reference = Rational(svm).optimum()
        assert (exact is None) == (reference is None)
        if exact:
            assert exact.objective == reference.value
            assert exact.w is None or exact.w == tuple(reference.w)
            assert exact.b_interval == (min(reference.means), max(reference.means))
            assert FAR not in exact.b_interval
            intervals += exact.b_interval[0] < exact.b < exact.b_interval[1]
    assert intervals >= 5


def test_alpha_is_unique_when_a_linear_program_cannot_move_it():
    seen = []
    for svm in map(small, range(2000, 2300)):
        exact = outcome(solve_exact, svm.replace(p=1))
        if not exact:
            continue
        # The optima of a quadratic program are the feasible points with the same A alpha and sum.
        alpha = np.array(exact.alpha, float)
        M = np.vstack([svm.gram(), np.ones(len(alpha)), svm.y * svm.intercept])
        bounds = [(0, svm.C * s if s else 0) for s in svm.sample_weight]
        c = np.random.default_rng(0).normal(size=len(alpha))
        width = -sum(linprog(s * c, A_eq=M, b_eq=M @ alpha, bounds=bounds).fun for s in (1, -1))
        assert exact.alpha_is_unique == (width < 1e-7)
        seen.append(exact.alpha_is_unique)
    assert 30 < sum(seen) < len(seen) - 30


@pytest.mark.parametrize(
    ("X", "y", "C", "w", "interval", "is_unique"),
    [
        ([[0], [1]], [-1, 1], 1, (1,), (-1, 0), True),  # no free support vector
        ([[0], [1]], [-1, 1], 2, (2,), (-1, -1), True),  # on the margin, and at the bound
        ([[0], [0], [1]], [-1, -1, 1], math.inf, (2,), (-1, -1), False),  # a repeated row
        ([[0], [0], [1], [1]], [-1, -1, 1, 1], 1, (2,), (-1, -1), True),  # but no room to share
        ([[5], [5]], [-1, 1], 1, (0,), (-1, 1), True),  # a point in both classes
        ([[0], [1], [2]], [1, -1, 1], 1, (0,), (1, 1), True),
        ([[0], [0], [0]], [1, -1, 1], 1, (0,), (1, 1), False),
        (*XOR, 1, (0, 0), (-1, 1), True),
        # Rows on the margin with alpha = 0: to one side of the support vector, and to both.
        ([[0, 0], [2, 0], [2, 1], [2, 2]], [-1, 1, 1, 1], math.inf, (1, 0), (-1, -1), True),
        ([[0, 0], [2, 0], [2, 1], [2, -1]], [-1, 1, 1, 1], math.inf, (1, 0), (-1, -1), False),
        (*THREE, 0, (0, 0), (-math.inf, math.inf), True),
    ],
)
def test_degenerate_problems(X, y, C, w, interval, is_unique):
    exact = solve_exact(SVM(X, y, C=C))
    assert (exact.w, exact.b_interval, exact.alpha_is_unique) == (w, interval, is_unique)
    assert exact.is_constant == (not any(w)) == ("constant" in repr(exact))
    assert verify(exact)


@pytest.mark.parametrize("kernel", [None, Polynomial(2), Precomputed()])
def test_no_cost_and_no_intercept(kernel):
    exact = solve_exact(SVM(np.eye(2), [0, 1], C=0, p=2, kernel=kernel, intercept=False))
    assert (exact.alpha, exact.objective, exact.b_interval) == ((0, 0), 0, (0, 0))


def test_any_guess_leads_to_the_same_optimum():
    rng = np.random.default_rng(0)
    for svm in map(small, range(3000, 3150)):
        form = rational_form(svm)
        expected = certain(outcome(solve_exact, svm))
        wild = rng.choice([0, -1, 1e-300, 0.3, 1, 1e300, math.nan, math.inf], len(form))
        for guess in (np.zeros(len(form)), rng.random(len(form)), wild):
            assert certain(outcome(driver.optimum_from, svm, form, guess)) == expected


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kernel", [None, Polynomial(3, gamma=0.1)])
def test_a_hundred_rows_of_floats_need_few_and_short_solves(kernel, loss, monkeypatch):
    lengths = []
    solve_integers = equations.solve

    def recorded(A, b):
        x = solve_integers(A, b)
        lengths.append(x.digits())
        return x

    monkeypatch.setattr(equations, "solve", recorded)
    rng = np.random.default_rng(0)
    y = np.resize([1, -1], 100)
    X = rng.normal(size=(100, 2)) + y[:, None] * (3 if "C" in loss else 1)
    exact = solve_exact(SVM(X, y, kernel=kernel, sample_weight=rng.random(100), **loss))
    assert verify(exact, tol=1e-10)
    assert len(lengths) <= 3
    assert max(lengths) < 1500


def test_a_margin_too_thin_for_floats_is_found_and_no_margin_is_refuted():
    gap = F(1, 10**40)
    X = [[0, 0], [2, 2], [1, 1 + gap]]
    y = [-1, -1, 1]
    assert solve_exact(SVM(X, y, C=math.inf)).w == (-2 / gap, 2 / gap)
    with pytest.raises(NotSeparableError) as error:
        solve_exact(SVM([[0.1, 0.3], [0.3, 0.9], [0.2, 0.6]], y, C=math.inf))
    assert (error.value.witness.tolist(), error.value.margin_bound) == ([0.5, 0.5, 1], 0)


def test_a_weight_of_zero_removes_its_row():
    svm = SVM([[1, 1], *THREE[0]], [1, *THREE[1]], C=math.inf, sample_weight=[0, 1, 1, 1])
    assert solve_exact(svm).alpha == (0, F(1, 4), 0, F(1, 4))


@pytest.mark.parametrize(
    ("x", "value"),
    [
        (0.1, F(1, 10)),
        (np.float32(0.1), F(1, 10)),
        (1e23, 10**23),
        (F(1, 3), F(1, 3)),
        (Decimal("0.1000000000000000000001"), F(10**21 + 1, 10**22)),
        (2**53 + 1, 2**53 + 1),
        (3**50, 3**50),
    ],
)
def test_every_number_is_read_as_it_is_written(x, value):
    def first(X=((0,), (1,)), C=math.inf, **options):
        return solve_exact(SVM(X, [-1, 1], C=C, **options)).alpha[0]

    assert first([[0.0], [x]]) == F(2) / value**2
    assert first(kernel=Polynomial(1, gamma=x)) == F(2) / value
    assert first(kernel=Polynomial(2, coef0=x)) == F(2) / (1 + 2 * value)
    assert first([[0, 0], [0, x]], kernel=Precomputed()) == F(2) / value
    assert first([[0], [0]], C=x) == first([[0], [0]], C=1, sample_weight=[x, x]) == value


def test_numbers_that_underflow_are_solved_without_a_guess():
    tiny = F(1, 10**400)
    assert solve_exact(SVM([[0], [1]], [-1, 1], C=tiny)).w == (tiny,)
    assert solve_exact(SVM([[0], [1]], [-1, 1], C=1e-320)).w == (F(1, 10**320),)
    assert solve_exact(SVM([[0], [tiny]], [-1, 1], C=math.inf)).w == (2 / tiny,)


def test_a_matrix_that_rounding_made_indefinite_is_refused_and_its_fractions_are_not():
    K = np.array([[F(1, 3), 1], [1, 3]])
    with pytest.raises(ValueError, match="not exactly positive semidefinite"):
        solve_exact(SVM(K.astype(float), [1, -1], kernel=Precomputed()))
    svm = SVM(K, [1, -1], kernel=Precomputed(), C=math.inf)
    assert solve_exact(svm).alpha == (F(3, 2), F(3, 2))


def normal(n, d, **options):
    """Return an SVM on n by d standard normal data with alternating labels."""
    return SVM(np.random.default_rng(0).normal(size=(n, d)), np.arange(n) % 2, **options)


@pytest.mark.parametrize(
    ("svm", "message"),
    [
        (THREE, "takes an SVM first"),
        (NuSVM(*THREE), "not NuSVM. Use solve"),
        (SVR(*THREE), "not SVR. Use solve"),
        (SVM(*THREE, kernel=RBF(1)), "RBF.*Precomputed"),
        (SVM(*THREE, kernel=lambda A, B: A @ B.T), "lambda.*Precomputed"),
        (SVM(*THREE, p=1.5), "at p=1.5"),
        (SVM(*THREE, p=1 + F(1, 10**20)), "at p=100000000000000000001/"),
        (SVM(*THREE, penalty=ElasticNet(1, 0)), "not ElasticNet"),
        (SVM(*THREE, C=F(-1, 10**400)), "just below 0"),
        (SVM(*THREE, C=Decimal("1e-999999999")), "limit is 10,000"),
        (SVM([[0.5], [0.25]], [0, 1], kernel=Polynomial(10**9, coef0=0)), "limit is 10,000"),
        (normal(201, 2), "up to 200 rows"),
        (normal(2, 501), "500 columns"),
        (normal(100, 2, kernel=Polynomial(10)), "Round X"),
    ],
)
def test_refusals_name_the_cause(svm, message):
    with pytest.raises((TypeError, ValueError), match=message):
        solve_exact(svm)


def test_a_primal_is_refused_and_its_statement_is_taken():
    primal = build_primal(*THREE, C=math.inf, p=1.5)
    with pytest.raises(TypeError, match=r"Pass its \.svm"):
        solve_exact(primal)
    assert solve_exact(primal.svm).b == -2


def test_a_wrong_answer_is_never_returned(monkeypatch):
    monkeypatch.setattr(driver, "intercepts", lambda *_: (F(-2), F(-1)))
    with pytest.raises(SolverError, match="fails its check"):
        solve_exact(SVM(*THREE))


def test_the_answer_is_a_value():
    exact = solve_exact(SVM([[0], [1]], [-1, 1]))
    assert pickle.loads(pickle.dumps(exact)) == exact
    assert "-1/2 (any from -1 to 0)" in repr(exact)
    assert "<td" in exact._repr_html_()
    with pytest.raises(AttributeError):
        exact.b = 0


def test_fractions_too_long_to_print_are_shown_by_their_first_digits():
    exact = solve_exact(SVM([[0], [3 + F(1, 10**2200)]], [-1, 1], C=math.inf))
    assert "[~0.222222, ~0.222222]" in repr(exact)
    assert pickle.loads(pickle.dumps(exact)) == exact


@pytest.mark.parametrize("svm", [SVM(*THREE), SVM(*XOR, C=math.inf, kernel=Polynomial(2))])
def test_the_answer_goes_wherever_a_solution_does(svm):
    exact = solve_exact(svm)
    assert exact.to_solution().predict(svm.X).tolist() == svm.y.tolist()
    assert certify(exact).lower <= exact.objective <= certify(exact).upper
    assert compare(svm, {"exact": solve_exact})[0].report
    assert "fails" not in plot.boundary(exact, ax=Figure().subplots()).get_title()
