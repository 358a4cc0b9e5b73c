"""`verify` on a dual that was derived by hand."""

import re

import cvxpy as cp
import numpy as np
import pytest
from cases import variants

from svmopt import RBF, SVM, SVR, build_primal, solve, verify

X, y = variants.rows(40, 4)
C = variants.C


def by_hand(half=0.5, balance=True, bound=C, constant=0, name=None, K=X @ X.T, negated=False):
    alpha = cp.Variable(len(y), name=name)
    A = cp.psd_wrap(np.outer(y, y) * K)
    gain = cp.sum(alpha) - half * cp.quad_form(alpha, A) + constant
    rows = [alpha >= 0, alpha <= bound] + [y @ alpha == 0] * balance
    dual = cp.Problem(cp.Minimize(-gain) if negated else cp.Maximize(gain), rows)
    dual.solve(cp.CLARABEL)
    return dual


def solved(problem):
    problem.solve(cp.CLARABEL)
    return problem


PRIMALS = {
    "hand-written": lambda: solved(variants.hinge(X, y)),
    "without slack": lambda: solved(variants.hinge_without_slack(X, y)),
    "Primal": lambda: solved(build_primal(X, y, C=C)),
    "Solution": lambda: solve(SVM(X, y, C=C)),
}
MISTAKES = {
    "no half": ({"half": 1}, "its objective is .*, and the true one is"),
    "no balance": ({"balance": False}, "breaks `sum_i alpha_i y_i = 0`"),
    "loose bound": ({"bound": 2 * C}, r"breaks `alpha <= [2C]` in row \d+"),
    "tight bound": ({"bound": C / 2}, "feasible, but its objective .* does not meet"),
    "stray constant": ({"constant": 0.01}, "its objective is .*, and the true one is"),
}


@pytest.mark.parametrize("primal", PRIMALS)
@pytest.mark.parametrize("options", [{}, {"name": "α"}, {"name": "lambda"}, {"negated": True}])
def test_a_right_dual_passes(primal, options):
    report = verify(PRIMALS[primal](), by_hand(**options))
    assert report
    assert report.dual_objective == pytest.approx(report.primal_objective)


@pytest.mark.parametrize("primal", PRIMALS)
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_wrong_dual_fails_and_the_report_says_how(primal, mistake):
    options, words = MISTAKES[mistake]
    report = verify(PRIMALS[primal](), by_hand(**options))
    assert not report
    assert re.search(words, " ".join(str(report).split()))


def test_a_constant_that_hides_a_wrong_bound_does_not_pass():
    problem = PRIMALS["hand-written"]()
    shift = problem.value - by_hand(bound=C / 2).value
    dual = by_hand(bound=C / 2, constant=shift)
    assert dual.value == pytest.approx(problem.value)
    assert not verify(problem, dual)


def test_a_right_dual_does_not_excuse_a_wrong_primal():
    problem = PRIMALS["without slack"]()
    problem.var_dict["b"].value += 0.2
    assert not verify(problem, by_hand())


def test_with_a_kernel():
    solution = solve(SVM(X, y, C=C, kernel=RBF(0.5)))
    assert verify(solution, by_hand(K=RBF(0.5)(X, X)))
    assert not verify(solution, by_hand(K=RBF(0.6)(X, X)))


def dual_of(gain, *rows):
    return solved(cp.Problem(cp.Maximize(gain), list(rows)))


def test_a_dual_may_have_more_or_fewer_multipliers_than_the_derived_one():
    alpha, v = cp.Variable(len(y)), cp.Variable(X.shape[1])
    u = X.T @ cp.multiply(y, alpha)
    box = [alpha >= 0, alpha <= C, y @ alpha == 0]
    robust, net = (solved(model(X, y)) for model in (variants.robust, variants.elastic_net))
    for factor in (1, 1.1):
        ball = cp.norm(v) <= factor * 0.2 * cp.sum(alpha)
        longer = dual_of(cp.sum(alpha) - cp.sum_squares(u - v) / 2, *box, ball)
        assert verify(robust, longer).ok == (factor == 1)
        shrunk = cp.pos(cp.abs(u) - factor * 3)
        shorter = dual_of(cp.sum(alpha) - cp.sum_squares(shrunk) / 2, *box)
        assert verify(net, shorter).ok == (factor == 1)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_free_multiplier_may_have_either_sign(sign):
    a = cp.Variable(len(y))
    square = cp.sum_squares(X.T @ cp.multiply(y, a)) / 2 + cp.sum_squares(a) / (2 * C)
    dual = dual_of(sign * cp.sum(a) - square, y @ a == 0)
    assert verify(solved(variants.least_squares(X, y)), dual)


@pytest.mark.parametrize("half", [0.5, 1])
@pytest.mark.parametrize(
    "names", [("alpha", "alpha_star"), ("alpha*", "alpha"), ("a", "s"), ("alpha",), ("beta1",)]
)
def test_a_regressions_dual_is_judged_in_any_convention(names, half):
    t = y + X[:, 0]
    variables = [cp.Variable(len(y), name=name) for name in names]
    if len(names) == 2:
        a, s = variables
        beta, total, bounds = a - s, cp.sum(a + s), [a >= 0, s >= 0, a <= C, s <= C]
    else:
        (beta,) = variables
        total, bounds = cp.norm1(beta), [cp.abs(beta) <= C]
    gain = t @ beta - 0.1 * total - half * cp.sum_squares(X.T @ beta)
    report = verify(solve(SVR(X, t, C=C, epsilon=0.1)), dual_of(gain, *bounds, cp.sum(beta) == 0))
    assert report.ok == (half == 0.5)


@pytest.mark.parametrize("half", [0.5, 1])
def test_alpha_may_carry_the_signs_of_the_labels(half):
    a = cp.Variable(len(y))
    bounds = cp.multiply(y, a) >= 0, cp.multiply(y, a) <= C
    dual = dual_of(y @ a - half * cp.sum_squares(X.T @ a), *bounds, cp.sum(a) == 0)
    assert verify(PRIMALS["Primal"](), dual).ok == (half == 0.5)


def test_a_dual_with_no_optimum_is_told_why():
    a = cp.Variable(len(y))
    primal = PRIMALS["Primal"]()
    with pytest.raises(ValueError, match=r"unbounded.* lacks a constraint"):
        verify(primal, dual_of(cp.sum(a), a >= 0, y @ a == 0))
    with pytest.raises(ValueError, match=r"infeasible.* constraints is wrong"):
        verify(primal, dual_of(cp.sum(a), a >= 1, a <= 0))


def test_vectors_that_cannot_be_told_apart_need_their_names():
    a, b = cp.Variable(len(y)), cp.Variable(len(y))
    with pytest.raises(ValueError, match=r"cannot be matched.*alpha of shape \(40,\)"):
        verify(PRIMALS["Primal"](), dual_of(cp.sum(a), a >= 0, b >= 0, a + b == C))


def test_an_unsolved_dual_and_an_edited_solution_are_refused():
    primal = build_primal(X, y, C=C)
    with pytest.raises(ValueError, match="Call its solve"):
        verify(solved(primal), cp.Problem(cp.Maximize(cp.sum(cp.Variable(40)))))
    with pytest.raises(ValueError, match="Pass the solved edited primal"):
        verify(solve(primal.plus(cp.norm1(primal.w))), by_hand())
