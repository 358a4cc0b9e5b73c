"""Hand-written convex problems whose optimum is known by construction, in any units and origin.

A problem is made from its optimum x and multipliers: the linear term of the objective is whatever
meets the KKT conditions there. No solver is involved.
"""

from typing import NamedTuple

import cvxpy as cp
import numpy as np

N = 4  # variables in the objective. One more is in constraints alone.
#: Convex functions of a positive x, each with its gradient.
FUNCTIONS = [
    (lambda x: cp.sum_squares(x) / 2, lambda x: x),
    (lambda x: cp.quad_form(x, np.eye(N) + 0.5), lambda x: 2 * x + x.sum()),
    (lambda x: cp.sum(x**3), lambda x: 3 * x**2),
    (lambda x: cp.sum(x**1.5), lambda x: 1.5 * x**0.5),
    (lambda x: cp.norm(x), lambda x: x / np.linalg.norm(x)),
    (lambda x: cp.norm1(x), np.ones_like),
    (lambda x: cp.sum(cp.inv_pos(x)), lambda x: -1 / x**2),
    (lambda x: cp.sum(cp.exp(x)), np.exp),
    (lambda x: -cp.sum(cp.log(x)), lambda x: -1 / x),
    (lambda x: -cp.sum(cp.entr(x)), lambda x: 1 + np.log(x)),
    (lambda x: cp.sum(cp.huber(x)), lambda x: 2 * np.minimum(x, 1)),
    (lambda x: cp.log_sum_exp(x), lambda x: np.exp(x) / np.exp(x).sum()),
    (lambda x: cp.max(x), lambda x: 1.0 * (x == x.max())),
    (lambda x: cp.sum(x), np.ones_like),
]


class Case(NamedTuple):
    """A problem in other units, its one variable, and values of it that are right and wrong."""

    problem: cp.Problem
    variable: cp.Variable
    optimum: np.ndarray
    wrong: list[np.ndarray]


def value(function, x):
    """Return a cvxpy function's value at the array x."""
    return float(function(cp.Constant(x)).value)


def natural_problem(rng):
    """Return an optimum, and a function from an expression for x to the objective and constraints.

    Each constraint is a pair: an expression that is at most 0, and whether it must equal 0.
    """
    best = rng.uniform(0.5, 2, N + 1)
    x = best[:N]
    objective, gradient = FUNCTIONS[rng.integers(len(FUNCTIONS))]
    slope = gradient(x)

    curved = [FUNCTIONS[k] for k in rng.integers(len(FUNCTIONS), size=rng.integers(3))]
    slacks = rng.choice([0, 0.5], len(curved))
    for (_, its_gradient), slack in zip(curved, slacks, strict=True):
        slope = slope + (slack == 0) * rng.uniform(0.5, 2) * its_gradient(x)

    A = rng.normal(size=(rng.integers(1, N), N))
    is_equality = rng.random() < 0.3
    slope = slope + rng.uniform(0.5, 2, len(A)) @ A
    is_linked = rng.random() < 0.5

    def state(v):
        u = v[:N]
        rows = [(A @ u - A @ x, is_equality), (0.1 - v, False), (u - 5, False)]
        rows += [(f(u) - value(f, x) - s, False) for (f, _), s in zip(curved, slacks, strict=True)]
        if is_linked:
            rows.append((u[0] - v[N] - (x[0] - best[N] + 0.5), False))
        return objective(u) - slope @ u, rows

    return best, state


def error_of(state, best, x):
    """Return the relative error of the objective at x or its largest violation, if that is more."""
    objective, rows = state(cp.Constant(x))
    optimum = state(cp.Constant(best))[0].value
    with np.errstate(all="ignore"):
        violations = [np.max(abs(e.value) if is_zero else e.value) for e, is_zero in rows]
        return np.nanmax([abs(objective.value / optimum - 1), *violations])


def case(seed):
    """Return a problem whose variables, constraints and objective are rescaled and moved."""
    rng = np.random.default_rng(seed)
    best, state = natural_problem(rng)

    def factor(size=None):
        return 10 ** rng.uniform(-6, 8, size)

    unit = factor(N + 1) if rng.random() < 0.5 else np.full(N + 1, factor())
    origin = unit * factor(N + 1) * rng.choice([-1, 1], N + 1) * (rng.random() < 0.7)
    variable = cp.Variable(N + 1, name="x")
    objective, rows = state((variable - origin) / unit)
    constraints = [factor() * e == 0 if is_zero else factor() * e <= 0 for e, is_zero in rows]
    if rng.random() < 0.7:
        loose = (abs(origin) + unit) * 10 ** rng.uniform(1, 12)
        constraints += [variable <= loose, variable >= -loose]
    weight = factor()
    goal = (
        cp.Minimize(weight * objective) if rng.random() < 0.7 else cp.Maximize(-weight * objective)
    )

    moves = [size * rng.normal(size=N + 1) for size in (1e-3, 1e-2, 1)]
    moves.append(np.r_[np.zeros(N), 0.09 - best[N]])  # breaks a constraint that has no multiplier
    wrong = [best + move for move in moves if error_of(state, best, best + move) > 1e-4]
    return Case(
        cp.Problem(goal, constraints),
        variable,
        origin + unit * best,
        [origin + unit * x for x in wrong],
    )
