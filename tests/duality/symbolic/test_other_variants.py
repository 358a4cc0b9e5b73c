"""The duals of published models, written in plain cvxpy with unnamed data as their users would."""

import cvxpy as cp
import numpy as np
import pytest
from cases.printed import states
from cases.variants import minimise, rows

from svmopt import RBF, build_dual, derive

n = 14
d = 4
X, y = rows(n, d, seed=3)
X = X - 0.3 * np.outer(y, np.ones(d))
t = X[:, 0] - X[:, 1] + 0.3 * y
K = RBF(0.5)(X, X)
classes = np.arange(n) % 3
MOST_MULTIPLIERS = {}


def has(count):
    """Register a model with the number of multipliers in its textbook dual."""

    def register(model):
        MOST_MULTIPLIERS[model] = count
        return model

    return register


def linear():
    w = cp.Variable(d, name="w")
    b = cp.Variable(name="b")
    return w, b, cp.multiply(y, X @ w + b)


def slack(size=n, name="xi"):
    return cp.Variable(size, name=name, nonneg=True)


def hinge(margins):
    return cp.sum(cp.pos(1 - margins))


@has(n)
def nu_svm():
    w, _, margins = linear()
    xi = slack()
    rho = slack((), "rho")
    return minimise(cp.sum_squares(w) / 2 - 0.9 * rho + cp.mean(xi), [margins >= rho - xi])


@has(n)
def data_description():
    a = cp.Variable(d, name="a")
    R = cp.Variable(name="R")
    xi = slack()
    return minimise(R + 0.2 * cp.sum(xi), [cp.sum((X - a) ** 2, axis=1) <= R + xi])


@has(n // 2 + n // 2)
def twin():
    w, b, _ = linear()
    xi = slack(n // 2)
    fit = cp.sum_squares(X[y > 0] @ w + b) / 2
    return minimise(fit + cp.sum(xi), [-(X[y < 0] @ w + b) + xi >= 1])


@has(n)
def proximal():
    w, b, margins = linear()
    e = cp.Variable(n, name="e")
    return minimise(cp.sum_squares(cp.hstack([w, b])) / 2 + cp.sum_squares(e), [margins + e == 1])


@has(n)
def lagrangian_svm():
    w, b, margins = linear()
    xi = cp.Variable(n, name="xi")
    return minimise((cp.norm(w) ** 2 + b**2) / 2 + cp.sum(xi**2), [margins + xi >= 1])


@has(n)
def one_constraint_a_row():
    w, b, _ = linear()
    xi = slack()
    margins = [y[i] * (X[i] @ w + b) >= 1 - xi[i] for i in range(n)]
    return minimise(cp.sum_squares(w) / 2 + cp.sum(xi), margins)


@has(n - 1)
def ranking():
    w, _, _ = linear()
    order = np.argsort(t)
    scores = X @ w
    return minimise(cp.sum_squares(w) / 2 + hinge(scores[order[1:]] - scores[order[:-1]]))


@has(19 + 1)
def ordinal():
    w, _, _ = linear()
    b = cp.Variable(2, name="b")
    loss = sum(
        hinge(b[k] - X[classes == k] @ w) + hinge(X[classes == k + 1] @ w - b[k]) for k in range(2)
    )
    return minimise(cp.sum_squares(w) / 2 + loss, [b[0] <= b[1]])


@has(3 * n)
def weston_watkins():
    W = cp.Variable((d, 3), name="W")
    b = cp.Variable(3, name="b")
    Y = np.eye(3)[classes]
    scores = X @ W + b
    own = cp.sum(cp.multiply(Y, scores), axis=1, keepdims=True)
    return minimise(cp.sum_squares(W) / 2 + cp.sum(cp.pos(2 * (1 - Y) - own + scores)))


@has(n)
def quantile_regression():
    w, b, _ = linear()
    r = t - X @ w - b
    return minimise(cp.sum_squares(w) / 2 + cp.sum(0.5 * cp.abs(r) + 0.2 * r))


@has(n)
def huber_regression():
    w, b, _ = linear()
    penalty = cp.Parameter(nonneg=True, name="gamma", value=0.7)
    return minimise(penalty * cp.sum_squares(w) + cp.sum(cp.huber(t - X @ w - b, 0.3)))


@has(n)
def kernel_svm():
    c = cp.Variable(n, name="c")
    b = cp.Variable(name="b")
    return minimise(cp.quad_form(c, K) / 2 + hinge(cp.multiply(y, K @ c + b)))


@has(n)
def laplacian_svm():
    c = cp.Variable(n, name="c")
    b = cp.Variable(name="b")
    L = np.diag(K.sum(axis=1)) - K
    penalty = cp.quad_form(c, cp.psd_wrap(K + 0.1 * K @ L @ K))
    return minimise(penalty / 2 + hinge(cp.multiply(y, K @ c + b)))


@has(n + 1)
def multiple_kernels():
    w, _, margins = linear()
    return minimise(cp.square(cp.norm(w[:2]) + cp.norm(w[2:])) / 2 + hinge(margins))


@has(2 * d + 1)
def minimax_probability_machine():
    w, _, _ = linear()
    roots = [np.linalg.cholesky(np.cov(X[y == k].T)).T for k in (1, -1)]
    difference = X[y > 0].mean(axis=0) - X[y < 0].mean(axis=0)
    return minimise(sum(cp.norm(S @ w) for S in roots), [difference @ w == 1])


@has(n + d)
def support_matrix_machine():
    W = cp.Variable((2, 2), name="W")
    b = cp.Variable(name="b")
    margins = cp.multiply(y, X @ cp.vec(W, order="C") + b)
    return minimise(cp.sum_squares(W) / 2 + 0.3 * cp.normNuc(W) + hinge(margins))


@has(n + d + 1)
def knowledge_based():
    w, b, margins = linear()
    u = slack(2, "u")
    B = X[:2]
    knowledge = [B.T @ u + w == 0, t[:2] @ u - b + 1 <= 0]
    return minimise(cp.norm1(w) + hinge(margins), knowledge)


@has(n)
def multi_task():
    w, _, _ = linear()
    parts = [cp.Variable(d, name=f"v{k}") for k in range(2)]
    loss = sum(hinge(cp.multiply(t[k::2], X[k::2] @ (w + v))) for k, v in enumerate(parts))
    return minimise(cp.sum_squares(w) + 2 * sum(map(cp.sum_squares, parts)) + loss)


@has(n + d)
def chance_constrained():
    w, _, margins = linear()
    xi = slack()
    S = np.linalg.cholesky(np.cov(X.T)).T / 20
    return minimise(cp.sum_squares(w) / 2 + cp.sum(xi), [margins >= 1 - xi + 2 * cp.norm(S @ w)])


@has(n + 2 * d)
def ordered_weighted_penalty():
    w, _, margins = linear()
    return minimise(0.2 * cp.sum_largest(cp.abs(w), 2) + 0.1 * cp.norm1(w) + hinge(margins))


@has(n)
def infinity_norm_penalty():
    w, _, margins = linear()
    return minimise(cp.norm(w, "inf") + hinge(margins))


@has(n)
def exponential_loss():
    w, _, margins = linear()
    return minimise(0.3 * cp.norm1(w) + cp.sum(cp.exp(-margins)))


@has(n)
def lp_boost():
    a = slack(d, "a")
    rho = cp.Variable(name="rho")
    xi = slack()
    constraints = [cp.multiply(y, X @ a) + xi >= rho, cp.sum(a) == 1]
    return cp.Problem(cp.Maximize(rho - 0.2 * cp.sum(xi)), constraints)


@has(n)
def squared_hinge_with_costs():
    w, _, margins = linear()
    costs = np.where(y > 0, 2, 0.5)
    return minimise(cp.sum_squares(w) / 2 + costs @ cp.square(cp.pos(1 - margins)))


@has(n + d)
def non_negative_weights():
    w = cp.Variable(d, name="w", nonneg=True)
    return minimise(cp.sum_squares(w) / 2 + hinge(cp.multiply(y, X @ w)))


@has(2 * n + 1)
def metric_learning():
    M = cp.Variable((d, d), name="M", PSD=True)
    distances = cp.sum(cp.multiply(X @ M, X), axis=1)
    return minimise(cp.trace(M) + hinge(cp.multiply(y, distances - 3)))


@has(d + 1)
def the_dual_of_the_svm():
    alpha = cp.Variable(n, name="alpha")
    goal = cp.sum(alpha) - cp.sum_squares(X.T @ cp.multiply(y, alpha)) / 2
    return cp.Problem(cp.Maximize(goal), [alpha >= 0, alpha <= 2, y @ alpha == 0])


@has(n + 2)
def partly_infinite_bounds():
    w, _, margins = linear()
    lower = np.array([0.5, -np.inf, -np.inf, -np.inf])
    upper = np.array([np.inf, np.inf, -0.2, np.inf])
    return minimise(cp.sum_squares(w) / 2 + hinge(margins), [w >= lower, w <= upper])


@has(n + 2 * d)
def bounds_as_an_attribute():
    w = cp.Variable(d, name="w", bounds=[-0.1, 0.3])
    return minimise(cp.sum_squares(w) / 2 + hinge(cp.multiply(y, X @ w)))


@has(n + d)
def elastic_net_without_its_square():
    w, _, margins = linear()
    ridge = cp.Parameter(nonneg=True, name="gamma", value=0)
    return minimise(ridge * cp.sum_squares(w) + cp.norm1(w) + hinge(margins))


@has(n + 2 * 3)
def universum():
    w, b, margins = linear()
    U = cp.Constant((X[:3] + X[3:6]) / 2, name="U")
    cost = cp.Parameter(nonneg=True, name="C_u", value=0.5)
    loss = cp.sum(cp.pos(cp.abs(U @ w + b) - 0.1))
    return minimise(cp.sum_squares(w) / 2 + hinge(margins) + cost * loss)


@has(n)
def kernel_logistic_regression():
    c = cp.Variable(n, name="c")
    return minimise(cp.quad_form(c, K) / 2 + cp.sum(cp.logistic(-cp.multiply(y, K @ c))))


@has(2 * n)
def reject_option():
    w, _, margins = linear()
    return minimise(cp.sum_squares(w) / 2 + cp.sum(cp.maximum(0, 1 - margins, 1 - 3 * margins)))


@has(n + d)
def interval_uncertainty():
    w, _, margins = linear()
    return minimise(cp.sum_squares(w) / 2 + hinge(margins - 0.1 * cp.norm1(w)))


@has(3 * n)
def one_loop_over_classes():
    ws = [cp.Variable(d, name=f"w{k}") for k in range(3)]
    loss = sum(hinge(-X[classes != k] @ w) for k, w in enumerate(ws))
    return minimise(sum(map(cp.sum_squares, ws)) / 2 + loss, [sum(ws) == 0])


@has(n)
def largest_slack():
    w, _, margins = linear()
    return minimise(cp.sum_squares(w) / 2 + 3 * cp.max(cp.pos(1 - margins)))


@pytest.mark.parametrize("model", MOST_MULTIPLIERS, ids=lambda model: model.__name__)
def test_the_dual_has_the_primals_value_and_the_textbooks_size(model):
    problem = model()
    dual = build_dual(problem)
    optimum = pytest.approx(problem.solve(cp.CLARABEL), rel=1e-6, abs=1e-6)
    assert dual.solve() == optimum
    assert dual.solve(cp.CLARABEL) == optimum
    assert sum(variable.size for variable in dual.variables()) <= MOST_MULTIPLIERS[model]
    assert "too large" not in str(derive(problem))


@pytest.mark.parametrize("model", MOST_MULTIPLIERS, ids=lambda model: model.__name__)
def test_the_printed_dual_is_the_solved_one(model):
    problem = model()
    dual = build_dual(problem)
    assert states(dual, dual, problem)


@pytest.mark.parametrize("shapes", [[(4, 1), (4,)], [(4, 1), (1, 4)], [(1, 4), (4,)]])
def test_a_variable_may_be_reshaped_in_several_ways(shapes):
    W = cp.Variable((2, 2), name="W")
    targets = [X[k].reshape(shape) for k, shape in enumerate(shapes)]
    losses = (cp.sum(cp.abs(cp.reshape(W, T.shape, order="F") - T)) for T in targets)
    problem = minimise(cp.sum_squares(W) + sum(losses))
    assert build_dual(problem).solve() == pytest.approx(problem.solve(cp.CLARABEL), rel=1e-6)
