"""`solve_exact`: the optimum in fractions.

The float solver guesses the active set, the integer active-set method pivots from there to the
optimum, and the KKT conditions are checked exactly.
"""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from svmopt._core.threads import with_serial_blas
from svmopt.answers.exact import ExactSolution
from svmopt.data.arrays import Floats, frozen
from svmopt.data.rationals import Integers, Rationals
from svmopt.errors import NotSeparableError, SolverError
from svmopt.kkt.exact import failed_conditions, is_witness
from svmopt.problems.rational import RationalForm, rational_form
from svmopt.problems.statement import Statement, require_statement
from svmopt.solvers import native
from svmopt.solvers.clock import Clock
from svmopt.solvers.exact.dual import IntegerDual
from svmopt.solvers.exact.optimal_set import intercepts, other_optimum

_GUESS_TOL = 1e-9  # tight enough to tell the active set, and seldom out of reach
_GUESS_SECONDS = 2.0  # a float solver that needs longer on so few rows is stuck
_FAR = 2.0**200  # how far along a witness to start, so that its rows keep a positive alpha
_ZERO = Fraction(0)


def solve_exact(svm: Statement) -> ExactSolution:
    """Return the optimum in fractions, with its KKT conditions checked in rational arithmetic.

    A float is read as the decimal that it prints as, so 0.1 is 1/10. Fractions, `Decimal` and
    integers are taken as they are.

    Parameters
    ----------
    svm : SVM
        With a hard margin, p = 1 or p = 2, and a linear, polynomial or precomputed kernel. The
        limits are 200 rows, 500 columns, and about 10,000 digits in a fraction of the answer.

    Returns
    -------
    ExactSolution
        With `w`, `b`, `alpha`, `objective`, `b_interval` and `alpha_is_unique`.

    Raises
    ------
    NotSeparableError
        If a hard margin is asked for and there is none, however thin.

    Examples
    --------
    >>> from svmopt import SVM
    >>> solve_exact(SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10))
    ExactSolution (3 x 2, linear, C=10, p=1)
      objective  1/4
      w          [1/2, 1/2]
      b          -2 (unique)
      alpha      [1/4, 0, 1/4] (unique)
    """
    require_statement(svm, "solve_exact")
    svm = svm.loaded("solve_exact")
    form = rational_form(svm)
    if not len(form):
        return _optimum_at_zero_cost(svm, form)
    guess = _guess(svm)[form.index]
    return with_serial_blas(lambda: optimum_from(svm, form, guess))


def optimum_from(svm: Statement, form: RationalForm, guess: Floats) -> ExactSolution:
    """Solve the problem exactly from a float guess at alpha, check the optimum and return it.

    If alpha is not unique, the guess decides which optimum is returned.
    """
    dual = IntegerDual(form)
    solver = dual.start(guess)
    ray = solver.minimise()
    if ray is not None:
        raise _not_separable_error(svm, form, ray)

    alpha = dual.alpha(solver.x, solver.unit)
    a, unit = alpha
    products = Rationals(form.A.numerators @ a, form.A.denominator * unit)
    low, high = intercepts(form, alpha, products, [solver.side(r) for r in range(len(form))])
    w = None
    if form.Z is not None:
        w = Rationals(a @ form.Z.numerators, form.Z.denominator * unit).fractions()
    # At p = 2, alpha @ (1 - A alpha) is twice the loss, which leaves half the sum of alpha.
    squared_norm = Fraction(a @ products.numerators, unit * products.denominator)
    total = Fraction(a.sum(), unit)
    objective = total - squared_norm / 2 if form.p == 1 else total / 2

    found = alpha.fractions()
    other = other_optimum(solver) if form.p == 1 else None
    claims = [(found, end) for end in {low, high}]
    if other:
        claims.append((dual.alpha(*other).fractions(), low))
    for multipliers, b in claims:
        _raise_if_any(failed_conditions(form, multipliers, w, b, objective))
    by_sample = dict(zip(form.index.tolist(), found, strict=True))
    found = tuple(by_sample.get(i, _ZERO) for i in range(svm.X.shape[0]))
    b = (low + high) / 2
    return ExactSolution(
        svm,
        w,
        b,
        found,
        objective,
        (low, high),
        alpha_is_unique=other is None,
        is_constant=squared_norm == 0,
    )


def _guess(svm: Statement) -> Floats:
    """Return the float solver's estimate of the optimal alpha, or zeros if that solver fails."""
    try:
        settings = native.Settings(_GUESS_TOL, Clock(_GUESS_SECONDS, _GUESS_TOL))
        point = native.best_point(svm.form, settings)
    except NotSeparableError as error:
        return _FAR * error.witness
    except (SolverError, ValueError):  # such as for costs that underflow
        return np.zeros(len(svm.form))
    return point.alpha


def _optimum_at_zero_cost(svm: Statement, form: RationalForm) -> ExactSolution:
    """Return the exact optimum when every cost is 0: w = 0, alpha = 0, and any b."""
    n, d = svm.X.shape
    w = None if form.Z is None else (_ZERO,) * d
    _raise_if_any(failed_conditions(form, (), w, _ZERO, _ZERO))
    interval = (-math.inf, math.inf) if form.has_intercept else (_ZERO, _ZERO)
    return ExactSolution(
        svm, w, _ZERO, (_ZERO,) * n, _ZERO, interval, alpha_is_unique=True, is_constant=True
    )


def _not_separable_error(svm: Statement, form: RationalForm, ray: Integers) -> NotSeparableError:
    """Return the error that no hard margin exists, with an unbounded dual ray as its witness."""
    if not is_witness(form, ray):
        _raise_if_any(["the witness that no hard margin exists"])
    witness = np.zeros(svm.X.shape[0])
    witness[form.index] = 2 * ray / ray.sum()
    return NotSeparableError(frozen(witness), 0.0)


def _raise_if_any(failed: list[str]) -> None:
    """Raise SolverError if the list of the exact checks that failed is not empty."""
    if failed:
        raise SolverError(
            f"The exact answer fails its check of {', '.join(failed)}. That is a bug in svmopt: "
            "please report it, and use solve meanwhile."
        )
