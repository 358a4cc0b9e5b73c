"""The check of a hand-written problem passes its optimum and nothing else, in any units."""

import math
from contextlib import suppress

import cvxpy as cp
import numpy as np
import pytest
from cases import known_optima
from scipy import sparse

import svmopt
from svmopt import (
    build_dual,
    compare,
    verify,
)


def at(point, state):
    """Return the problem that `state` makes of a variable, with that variable at `point`."""
    x = cp.Variable(len(point), name="x")
    objective, *constraints = state(x)
    x.value = np.array(point, dtype=float)
    return cp.Problem(cp.Minimize(objective), constraints)


WRONG_POINTS = {
    # (x - 1e4)² + 1, multiplied out: 26 at this point, and 1 at the optimum.
    "cancelled square": ([1e4 + 5], lambda x: [cp.sum_squares(x) - 2e4 * x[0] + (1e8 + 1)]),
    # 51 at this point, and 1 at the optimum.
    "cancelled line": ([1e8 + 50], lambda x: [x[0] - (1e8 - 1), x >= 1e8]),
    # The second entry should be 1 at least, or 0 at least.
    "loose bound": ([1, 0], lambda x: [x[0], x[0] >= 1, x[1] >= x[0], x <= 1e9]),
    "loose bound and a sign": ([1, -5], lambda x: [x[0], x[0] >= 1, x[1] >= 0, x <= 1e9]),
    # About 50 widths of the window outside it.
    "above a far window": ([1e8 + 50], lambda x: [x[0], x >= 1e8, x <= 1e8 + 1]),
    "the far end of a far window": ([1e7 + 5], lambda x: [x[0], x >= 1e7, x <= 1e7 + 5]),
    "a cheap variable below its bound": ([1, -1], lambda x: [x[0] + 1e-7 * x[1], x >= [1, 0]]),
    "big M": ([1, 0], lambda x: [x[1] - x[0], x[0] <= 1e7 * x[1], x >= 0, x <= 1]),
    "square multiplied out far away": ([1e7 + 5], lambda x: [x[0] ** 2 - 2e7 * x[0] + (1e14 + 1)]),
    "below a far window": ([1e8 - 50], lambda x: [x[0], x >= 1e8, x <= 1e8 + 1]),
}


@pytest.mark.parametrize("name", WRONG_POINTS)
def test_a_wrong_point_of_a_hand_written_problem_is_not_confirmed(name):
    """Not confirmed, since each point is far from optimal or far from feasible."""
    assert not verify(at(*WRONG_POINTS[name]))


RIGHT_POINTS = {
    # Each has one optimum, which follows from symmetry or from a derivative.
    "small cubes": ([1e-3] * 3, lambda x: [cp.sum(x**3), cp.sum(x) >= 3e-3]),
    "large cubes": ([1e3] * 3, lambda x: [cp.sum(x**3), cp.sum(x) >= 3e3]),
    "fourth powers": ([1e3] * 3, lambda x: [cp.sum(x**4), cp.sum(x) >= 3e3]),
    "ball": ([1e3] * 3, lambda x: [cp.sum(x), cp.sum_squares(x - 2e3) <= 3e6]),
    "square multiplied out": ([1e6], lambda x: [cp.sum_squares(x) - 2e6 * x[0] + (1e12 + 1)]),
    "terms that cancel": ([0], lambda x: [cp.exp(x[0]) - x[0] - 1]),
    "reciprocals": ([1e6] * 3, lambda x: [cp.sum(cp.inv_pos(x)), cp.sum(x) <= 3e6]),
}


@pytest.mark.parametrize("name", RIGHT_POINTS)
def test_the_optimum_of_a_hand_written_problem_is_confirmed_in_any_units(name):
    """Confirmed, as each is in units in which its entries are 1."""
    assert verify(at(*RIGHT_POINTS[name]))


def test_an_indefinite_form_in_psd_wrap_is_not_confirmed():
    """A refusal, or not confirmed: the saddle (1, 0) has -1, and (1, 5) has -26."""
    Q = cp.psd_wrap(np.diag([1.0, -1.0]))
    problem = at([1, 0], lambda x: [cp.quad_form(x, Q) - 2 * x[0], x >= -5, x <= 5])
    with suppress(ValueError):
        assert not verify(problem)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("atom", "first"), [(lambda x: x**1.5, 1), (lambda x: -cp.entr(x), math.exp(0.5))],
    ids=["power", "entropy"],
)  # fmt: skip
def test_a_point_outside_a_domain_by_rounding_is_confirmed(atom, first):
    """Confirmed with -1e-14 in the place of 0, as it is with 0."""

    def state(x):  # the slope in the first entry is 1.5 at `first`
        return [cp.sum(atom(x)) - 1.5 * x[0] + 100 * x[1]]

    assert verify(at([first, 0], state))
    assert verify(at([first, -1e-14], state))


def test_an_exact_optimum_of_zero_is_no_false_claim():
    """x = (1, 1), where a sum of squares is exactly 0, is no false "optimal"."""
    x = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - 1)), [x >= 0])
    assert problem.solve(cp.OSQP) <= 1e-30
    assert compare(problem, ["osqp"], forms=["primal"]).summary().false_optimal.sum() == 0


@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_dual_of_a_form_that_is_semidefinite_but_for_rounding():
    """-13/12, the value at x = (-1/6, -1)."""
    x = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.quad_form(x, np.diag([3, -1e-17])) + cp.sum(x)), [x >= -1])
    assert build_dual(problem).solve() == pytest.approx(-13 / 12, rel=1e-5)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("call", ["verify", "compare"])
def test_a_panic_in_clarabel_does_not_escape(call):
    """A report or a SolverError from verify, and a row for each form from compare."""
    x = cp.Variable(3)
    cone = cp.PowConeND(x[:2], x[2], np.array([0.5, 0.5]))
    problem = cp.Problem(cp.Maximize(x[2]), [cone, x[0] <= 1e4, x[1] <= 1e11, x[2] >= 1e5])
    x.value = np.ones(3)  # which is not feasible
    if call == "compare":
        assert len(list(compare(problem, ["clarabel"]))) == 2
    else:
        with suppress(svmopt.SolverError):
            assert not verify(problem)


THREE = np.array([[0.0, 0], [2, 0], [3, 1]]), np.array([-1.0, 1, 1])


def dual_by_hand(X, y, C, atom):
    """Return the linear SVM's dual as a student would type it, and its variable."""
    alpha, Z = cp.Variable(len(y)), y[:, None] * X
    if atom == "quad_form":
        square = cp.quad_form(alpha, cp.psd_wrap(Z @ Z.T))
    else:
        square = cp.sum_squares(Z.T @ alpha)
    constraints = [alpha >= 0, alpha <= C, y @ alpha == 0]
    return cp.Problem(cp.Maximize(cp.sum(alpha) - square / 2), constraints), alpha


@pytest.mark.parametrize(
    ("C", "atom"), [(1e4, "quad_form"), (1e6, "sum_squares"), (1e10, "sum_squares")]
)
def test_the_exact_optimum_of_a_hand_written_dual_is_confirmed_at_a_large_C(C, atom):
    """alpha = (1/2, 1/2, 0) is confirmed, as it is at C = 10; its value is 1/2."""
    for bound in (10, C):
        problem, alpha = dual_by_hand(*THREE, bound, atom)
        alpha.value = np.array([0.5, 0.5, 0])
        assert verify(problem), bound


def test_a_right_answer_to_such_a_dual_is_no_false_claim():
    """No false "optimal" for OSQP, whose value is 1/2 to nine digits."""
    problem, _ = dual_by_hand(*THREE, 1e6, "sum_squares")
    (row,) = compare(problem, ["osqp"], forms=["primal"])
    assert row.status == "optimal"
    assert row.report.primal_objective == pytest.approx(0.5, rel=1e-9)
    assert row.report


def box_qp(P, q, low, high):
    """Return the problem of minimising x'Px / 2 + q'x over a box, with P declared semidefinite."""
    x = cp.Variable(len(q))
    objective = cp.quad_form(x, cp.psd_wrap(np.array(P, float))) / 2 + np.array(q) @ x
    return cp.Problem(cp.Minimize(objective), [x >= low, x <= high])


@pytest.mark.parametrize(
    ("P", "q", "low", "high", "optimum"),
    [([[1, 2], [2, 1]], [-3, -3], 0, 2, -4), ([[2, 0], [0, -0.5]], [-2, 0], -2, 2, -2)],
    ids=["dense", "diagonal"],
)
def test_a_saddle_point_under_psd_wrap_is_not_confirmed(P, q, low, high, optimum):
    """A refusal or "not confirmed", since (2, 0) gives -4 and (1, 2) gives -2."""
    singular = box_qp([[1, 1], [1, 1]], [-1, -2], 0, 1)
    singular.solve(cp.CLARABEL)
    assert verify(singular)

    problem = box_qp(P, q, low, high)
    problem.solve(cp.CLARABEL)
    with suppress(ValueError):
        assert not verify(problem) or problem.value == pytest.approx(optimum, rel=1e-5)


def test_a_diagonal_entry_that_rounds_below_zero_keeps_its_dual():
    """The dual's value is the primal's, -7/6 at x = (1/3, 1)."""
    problem = box_qp([[3, 0], [0, -1e-17]], [-1, -1], 0, 1)
    assert build_dual(problem).solve() == pytest.approx(-7 / 6, rel=1e-6)


def power_in_the_objective():
    x = cp.Variable(2)
    return cp.Problem(cp.Minimize(cp.sum(x**2.5) - 2.5 * x[0] + x[1])), x, [1]


def entropy_in_the_objective():
    x = cp.Variable(3)
    constraints = [cp.sum(x) == 1, x[0] + x[1] >= 1]
    return cp.Problem(cp.Maximize(cp.sum(cp.entr(x))), constraints), x, [0.5, 0.5]


def power_in_a_constraint():
    x = cp.Variable(2)
    return cp.Problem(cp.Minimize(cp.sum_squares(x - [4, -1])), [cp.sum(x**1.5) <= 1]), x, [1]


@pytest.mark.parametrize(
    "build", [power_in_the_objective, entropy_in_the_objective, power_in_a_constraint]
)
def test_an_optimum_that_is_1e_14_outside_a_domain_is_confirmed(build):
    """Confirmed, as with 0 in that place: the violation is far below tol."""
    problem, x, rest = build()
    problem.solve(cp.CLARABEL)
    verdicts = []
    for last in (0, -1e-14, -0.01):
        x.value = np.array([*rest, last], float)
        verdicts.append(bool(verify(problem)))
    assert verdicts == [True, True, False]


@pytest.mark.parametrize("constant", [0, 10])
def test_an_exact_fit_is_not_counted_as_a_false_claim(constant):
    """No false "optimal", since x = (1, 1) leaves no residual and both solvers find it."""
    x = cp.Variable(2)
    residual = np.array([[2, 1], [1, 3]]) @ x - [3, 4]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(residual) + constant))
    study = compare(problem, ["clarabel", "osqp"], forms=("primal",))
    assert list(study.summary()["false_optimal"]) == [0, 0]


def budget():
    """Return a geometric mean under a budget, whose optimum is 1000 at x = (1000, 1000, 1000)."""
    x = cp.Variable(3)
    return cp.Problem(cp.Maximize(cp.geo_mean(x, approx=False)), [np.ones(3) @ x <= 3000])


def test_verify_survives_a_panic_in_clarabel():
    """A report, or svmopt's SolverError, on an answer that is right to 1e-8."""
    problem = budget()
    assert problem.solve(cp.CLARABEL) == pytest.approx(1000)
    with suppress(svmopt.SolverError):
        assert verify(problem).primal_objective == pytest.approx(1000)


def test_compare_survives_a_panic_in_clarabel():
    """Four rows, since a failure is a row."""
    rows = compare(budget(), ["scs", "clarabel"]).to_pandas()
    assert list(rows["solver"]) == ["scs", "scs", "clarabel", "clarabel"]


def verdicts_on(seed):
    """Return whether the optimum of a rescaled problem passes, and how many wrong points do."""
    problem, variable, optimum, wrong = known_optima.case(seed)
    assert wrong
    verdicts = []
    for point in (optimum, *wrong):
        variable.value = point
        verdicts.append(verify(problem).ok)
    return verdicts[0], sum(verdicts[1:])


@pytest.mark.parametrize(
    "seeds", [range(40), pytest.param(range(40, 540), marks=pytest.mark.slow)], ids=str
)
def test_units_origins_and_loose_bounds_change_no_verdict(seeds):
    right, wrong = np.array([verdicts_on(seed) for seed in seeds]).T
    assert wrong.sum() == 0
    assert right.mean() >= 0.99


@pytest.mark.parametrize("units", [(1, 1), (1e8, 1), (1e-6, 1e-6), (1e-6, 1e8)])
def test_a_saddle_point_is_not_confirmed_in_any_units(units):
    Q, s = np.diag([1.0, -1.0]) * np.square(units), np.array(units)
    problem = at([0, 0], lambda x: [cp.quad_form(x, cp.psd_wrap(Q)), cp.abs(x) <= 1 / s])
    with suppress(ValueError):
        assert not verify(problem)


def test_a_constant_does_not_hide_an_error():
    def state(x):
        return [cp.sum_squares(x - 1) + cp.sum(x) + 1e9]

    assert verify(at([0.5, 0.5], state))
    assert not verify(at([0.5, 0.6], state))


def test_an_optimum_of_zero_at_the_origin_is_confirmed():
    def state(x):
        return [x[0] + 2 * x[1], x >= 0, cp.sum(x) <= 4]

    assert verify(at([0, 0], state))
    assert not verify(at([0, 1e-9], state))
    assert not verify(at([0, 0], lambda x: [x[0] - 1e-9 * x[1], x >= 0, cp.sum(x) <= 4]))


@pytest.mark.parametrize("s", [1e3, 1e6])
def test_the_entries_of_one_atom_may_have_different_units(s):
    units = np.array([1 / s, s])
    for state in (
        lambda x: [units**-3 @ x**3 - 3 / units @ x],
        lambda x: [units @ cp.inv_pos(x) + 1 / units @ x],
        lambda x: [-cp.geo_mean(x), 1 / units @ x <= 2],
    ):
        assert verify(at(units, state))
        assert not verify(at(units * [1.3, 0.7], state))


@pytest.mark.parametrize("solver", ["CLARABEL", "OSQP"])
def test_constraints_with_no_link_to_the_objective_allow_a_solvers_error(solver):
    x, u = cp.Variable(), cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.square(x) + x), [u >= 0, u[0] == 0, cp.sum(u) == 1])
    problem.solve(solver)
    assert verify(problem)
    u.value = [1e-4, 0.5, 0.4999]
    assert verify(problem).failed == ("primal_feasibility",)


def test_a_sum_of_squares_of_a_sparse_expression_is_checked():
    x = cp.Variable((2, 2))
    pattern = sparse.csr_array([[50.0, 0.0], [0.0, 20.0]])
    problem = cp.Problem(cp.Minimize(cp.sum_squares(cp.multiply(pattern, x))), [x >= 1])
    problem.solve(cp.CLARABEL)
    assert verify(problem).dual_objective == pytest.approx(2900)
    x.value = np.full((2, 2), 1.01)
    assert not verify(problem)
