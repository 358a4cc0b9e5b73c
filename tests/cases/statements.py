"""Statements of every shape that the standard form has, each beside its textbook cvxpy model."""

from functools import cached_property

import cvxpy as cp
import numpy as np

from cases.problems import blobs
from svmopt.problems.form import Form
from svmopt.problems.loss import loss_of
from svmopt.problems.statement import Statement


class Stated(Statement):
    """The rows ``y_r x_index[r] @ w + y_r b[group_r] >= h_r - xi_r``, given outright."""

    def __init__(self, X, kernel, *, y, h, weights, q, group=0, index=None, C=1.0, p=1.0):
        super().__init__(X, kernel)
        y, q = np.asarray(y, float), np.asarray(q, float)
        e = y[:, None] * (np.broadcast_to(group, y.shape)[:, None] == np.arange(len(q)))
        index = np.arange(len(y)) if index is None else index
        self._fill(index=index, y=y, e=e, h=h + 0 * y, q=q, weights=weights + 0 * y, C=C, p=p)

    @cached_property
    def form(self):
        loss, samples = loss_of(self.C, self.weights, self.p), self.samples
        if self.q.size and not self.q.sum():
            samples = samples.centred_on(np.unique(self.index[loss.weighted_rows]))
        return Form(samples, self.index, self.y, self.e, self.h, self.q, loss)


def no_intercept(X, y, kernel, C=2.0, p=1.0):
    """Return the SVM with b = 0, and its cvxpy model."""

    def model(f, b):
        return C * cp.sum(cp.pos(1 - cp.multiply(y, f)) ** p), []

    return Stated(X, kernel, y=y, h=1, weights=1, q=[], C=C, p=p), model


def some_hard(X, y, kernel, C=2.0, p=1.0):
    """The SVM in which the first row of each class may have no slack."""
    hard = np.arange(len(y)) < 2

    def model(f, b):
        t = cp.multiply(y, f + b)
        return C * cp.sum(cp.pos(1 - t[~hard]) ** p), [t[hard] >= 1]

    weights = np.where(hard, np.inf, 1)
    return Stated(X, kernel, y=y, h=1, weights=weights, q=[0], C=C, p=p), model


def nu_svm(X, y, kernel, nu=0.7):
    """Return the nu-SVM, which has two intercepts, and its cvxpy model."""

    def model(f, b):
        rho = cp.Variable()
        return cp.sum(cp.pos(rho - cp.multiply(y, f + b))) / len(y) - nu * rho, []

    rows = {"y": y, "h": 0, "weights": 1 / len(y), "group": y < 0}
    return Stated(X, kernel, q=[nu / 2, -nu / 2], **rows), model


def one_class(X, y, kernel, nu=0.3):
    """Return the one-class SVM and its cvxpy model."""

    def model(f, b):
        return cp.sum(cp.pos(-f - b)) / (nu * len(y)) + b, []

    return Stated(X + 2, kernel, y=abs(y), h=0, weights=1 / (nu * len(y)), q=[1]), model


def regression(X, y, kernel, C=2.0, p=1.0, epsilon=0.2):
    """Return an epsilon-SVR, which has two rows for each sample, and its cvxpy model."""
    t = X[:, 0] + y / 2 + 10

    def model(f, b):
        return C * cp.sum(cp.pos(cp.abs(t - f - b) - epsilon) ** p), []

    return Stated(X, kernel, q=[0], C=C, p=p, **_two_sided(t, epsilon)), model


def nu_regression(X, y, kernel, C=2.0, nu=0.4):
    """Return a nu-SVR and its cvxpy model."""
    t, n = X[:, 0] + y / 2 + 10, len(y)

    def model(f, b):
        epsilon = cp.Variable()
        return C * (cp.sum(cp.pos(cp.abs(t - f - b) - epsilon)) + nu * n * epsilon), []

    q, group = [C * nu * n / 2, -C * nu * n / 2], np.repeat([0, 1], n)
    return Stated(X, kernel, q=q, group=group, C=C, **_two_sided(t, 0)), model


def _two_sided(t, epsilon):
    """Return the rows that keep each score within epsilon of its target t."""
    signs, index = np.repeat([1, -1], len(t)), np.tile(np.arange(len(t)), 2)
    return {"index": index, "y": signs, "h": signs * t[index] - epsilon, "weights": 1}


#: Each name's maker, with the options that set it apart.
SHAPES = {
    "no intercept": (no_intercept, {}),
    "no intercept, p=1.5": (no_intercept, {"p": 1.5}),
    "some hard": (some_hard, {}),
    "some hard, p=2": (some_hard, {"p": 2}),
    "nu": (nu_svm, {}),
    "one class": (one_class, {}),
    "regression": (regression, {}),
    "regression, p=2": (regression, {"p": 2}),
    "nu regression": (nu_regression, {}),
}


def shaped(name, kernel=None, n=40, d=3, seed=0):
    """Return a statement, and the optimum of its textbook model, which knows nothing of forms."""
    make, options = SHAPES[name]
    statement, model = make(*blobs(n, d, seed), kernel, **options)
    Z = statement.X
    if kernel is not None:
        values, vectors = np.linalg.eigh(statement.samples.gram())
        Z = vectors * np.sqrt(np.maximum(values, 0))
    w = cp.Variable(Z.shape[1])
    rest, constraints = model(Z @ w, cp.Variable())
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + rest), constraints)
    return statement, problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11)
