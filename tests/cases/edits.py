"""Edited and hand-written models that cover every cone, each in any units of the data.

With X times `unit`, a model's w is divided by it, and its optimum stays the same.
"""

import warnings
from contextlib import suppress

import cvxpy as cp
import numpy as np

from svmopt import AccuracyWarning, SolverError, build_primal, solve


def data(seed=0, n=40, d=6):
    """Return X and y for two small overlapping classes."""
    rng = np.random.default_rng(seed)
    y = np.resize([1.0, -1.0], n)
    return rng.normal(size=(n, d)) + 0.4 * y[:, None], y


def edited(edit):
    """Return the maker of an edited SVM. Its optimum is divided by the square of the unit."""

    def make(X, y, unit):
        primal = build_primal(unit * X, y, C=unit**-2)
        return edit(primal, unit * primal.w, X, y, unit**-2)

    return make


def written(model):
    """Return the maker of a hand-written problem, from its margins and its w in natural units."""

    def make(X, y, unit):
        w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
        return cp.Problem(*model((unit * y[:, None] * X) @ w + y * b, unit * w))

    return make


def cvar(primal, w, X, y, factor):
    """Add the conditional value at risk of the slacks to the objective."""
    t = cp.Variable(name="t")
    return primal.plus(factor * (4 * t + cp.sum(cp.pos(primal.xi - t))))


def robust(primal, w, X, y, factor):
    """Require each margin to hold for every point within 0.2 of the sample."""
    return primal.subject_to((y[:, None] * X) @ w + y * primal.b - cp.norm(w) / 5 >= 1 - primal.xi)


def nuclear(t, w):
    """Return the hinge loss with a nuclear norm of w, from the margins t."""
    loss = cp.sum(cp.pos(1 - t)) + 2 * cp.normNuc(cp.reshape(w, (2, 3), order="F"))
    return cp.Minimize(loss), []


def semidefinite(t, w):
    """Return the hinge loss with a semidefinite relaxation of ``|w|²``."""
    S = cp.Variable((6, 6), PSD=True)
    column = cp.reshape(w, (6, 1), order="F")
    block = cp.bmat([[S, column], [column.T, np.ones((1, 1))]])
    return cp.Minimize(cp.trace(S) + cp.sum(cp.pos(1 - t))), [block >> 0, cp.diag(S) <= 0.2]


def exponential(t, w):
    """Return the exponential loss, stated by exponential cones."""
    u = cp.Variable(t.size)
    return cp.Minimize(cp.sum(u) + cp.sum_squares(w)), [cp.ExpCone(-t, np.ones(t.size), u)]


def power(t, w):
    """Return the hinge loss to the power pi, stated by power cones."""
    u, xi = cp.Variable(t.size), cp.Variable(t.size, nonneg=True)
    cone = cp.PowCone3D(u, np.ones(t.size), xi, 1 / np.pi)
    return cp.Minimize(cp.sum(u) + cp.sum_squares(w)), [t >= 1 - xi, cone]


def mean(t, w):
    """Return a maximisation with a weighted geometric mean, stated by one power cone."""
    m, a = cp.Variable(), np.array([0.2, 0.3, 0.5])
    cone = cp.PowConeND(w[:3] + 1, m, a)
    return cp.Maximize(9 * m - cp.sum(cp.pos(1 - t)) - cp.norm1(w)), [cone, cp.sum(w) == 1]


def correlated(t, w):
    """Return the Huber loss with a quadratic form in w and a constant."""
    return cp.Minimize(cp.quad_form(w, np.eye(6) + 0.5) + cp.sum(cp.huber(1 - t)) + 3), []


MODELS = {
    "ball": edited(lambda p, w, *_: p.subject_to(cp.norm(w) <= 0.5)),
    "absolute": edited(lambda p, w, X, *_: p.subject_to(cp.abs(X[:2] @ w) <= 0.1)),
    "slack limit": edited(lambda p, *_: p.subject_to(p.xi <= 1.2)),
    "group lasso": edited(
        lambda p, w, X, y, c: p.plus(c * cp.norm(w[:3])).plus(c * cp.norm(w[3:]))
    ),
    "robust": edited(robust),
    "CVaR": edited(cvar),
    "linear": written(lambda t, w: (cp.Minimize(cp.sum(cp.pos(1 - t)) + cp.norm1(w)), [])),
    "logistic": written(lambda t, w: (cp.Minimize(cp.sum(cp.logistic(-t)) + cp.norm(w)), [])),
    "correlated": written(correlated),
    "nuclear": written(nuclear),
    "semidefinite": written(semidefinite),
    "exponential": written(exponential),
    "power": written(power),
    "mean": written(mean),
}


def pair():
    """Return the primal of the points -1 and 1. For w <= 1 its objective is w²/2 + 2 (1 - w)."""
    return build_primal([[-1], [1]], [-1, 1], C=1)


def unwarned(problem, solver=None):
    """Return the solution, or None if `solve` says that it missed."""
    with warnings.catch_warnings(), suppress(AccuracyWarning, SolverError):
        warnings.simplefilter("error", AccuracyWarning)
        return solve(problem, solver)
