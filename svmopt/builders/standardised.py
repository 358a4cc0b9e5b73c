"""The perceptron and zero-one problems in the units that a solver needs.

Solvers have absolute tolerances, and HiGHS drops coefficients below 1e-9 and refuses those above
1e15. So each problem is solved on centred and scaled features, and (w, b) is converted back.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import cvxpy as cp
import numpy as np
from scipy import optimize, sparse

from svmopt.data import arrays
from svmopt.data.arrays import EPSILON, Floats, Indices, Matrix, dense, power_of_two, scale_rows
from svmopt.duality.runs import Runnable
from svmopt.errors import NotSeparableError, SolverError
from svmopt.kkt.separability import check_witness
from svmopt.problems.classification import SVM
from svmopt.problems.loss import loss_of

#: Solves a cvxpy problem with the solver and the options that the user chose.
Solve: TypeAlias = Callable[[cp.Problem], object]

# A margin counts as short of 1 beyond HiGHS's own feasibility tolerance.
_FEASIBILITY = 1e-6
# Each rescaling resolves about seven more digits of a narrow gap, and float64 has sixteen.
_MOST_RESCALINGS = 4
# A binary variable is off by up to _FEASIBILITY, and its margin by M times that. Up to the first M
# that leaves margins right. Up to the second, the solver's count is still a usable lower bound.
_SAFE_M = 1e5
_LARGEST_M = 1e9


class Answer(NamedTuple):
    """A solver's result in the user's units. `w` is None if it found no hyperplane."""

    status: str
    value: float  # under the zero-one loss, the fewest violations that the solver thinks possible
    w: Floats | None
    b: float
    problem: cp.Problem  # the standardised problem that was solved


def find_separator(svm: SVM, solve: Solve) -> Answer:
    """Return a hyperplane with every margin at least 1, or the status "infeasible".

    That status needs a witness: weights that average both classes to one point. If the classes only
    seemed to meet, the features are rescaled around that place and the problem is solved again.

    Raises
    ------
    SolverError
        If neither a hyperplane nor a witness is found.
    """
    centre = arrays.distant_centre(svm.X, np.arange(len(svm.y)))
    scale = _typical_sizes(arrays.shifted(svm.X, centre))
    transform = sparse.diags_array(1 / scale)
    failure: Exception | None = None
    for _ in range(_MOST_RESCALINGS):
        A = _signed_rows(arrays.shifted(svm.X, centre) @ transform, svm.y)
        # Any positive margin can be stretched to 1, so each row may have a scale of its own.
        row_scale = power_of_two(dense(abs(A).max(axis=1)).ravel())
        A = scale_rows(A, 1 / row_scale)
        point = cp.Variable(A.shape[1])
        problem = Runnable(cp.Minimize(0), [A @ point >= 1])
        try:
            solve(problem)
        except (cp.SolverError, ValueError) as error:  # a narrow gap can make a solver fail too
            failure = error
        if point.value is not None:
            w = transform @ point.value[:-1]
            b = arrays.score_at(centre, -w, point.value[-1])
            least = _margins(svm, w, b).min()
            # A power of two stretches the computed margins exactly.
            stretch = 2 * power_of_two(1 / least) if 0 < least < 1 - _FEASIBILITY else 1.0
            return Answer(problem.status, 0.0, stretch * w, stretch * b, problem)
        if problem.status == cp.USER_LIMIT:
            return Answer(problem.status, problem.value, None, 0.0, problem)
        weights = _nearest_witness(A) / row_scale
        if problem.status in cp.settings.INF_OR_UNB and _is_witness(svm, weights):
            return Answer(cp.INFEASIBLE, np.inf, None, 0.0, problem)
        centre, transform = _magnified(svm.X, np.flatnonzero(weights), scale)
    raise failure or SolverError(
        "The solver found no separator, and no proof that the classes overlap. They may touch to "
        "within rounding. Try svmopt.solve(SVM(X, y, C=math.inf))."
    )


def fewest_violations(svm: SVM, bound: float, solve: Solve) -> Answer:
    """Return the hyperplane with ``|w_j|, |b| <= bound`` that has the fewest margins below 1.

    Where the box allows very large scores, a solver's tolerance can hide violations. A smaller box
    is then searched too, and its hyperplane is returned if it has fewer.
    """
    centre = arrays.distant_centre(svm.X, np.arange(len(svm.y)))
    low, high = arrays.column_range(svm.X)
    scale = power_of_two(np.maximum(high - centre, centre - low))
    limits = bound * scale
    answers = []
    if limits.sum() <= _LARGEST_M:
        first = _search_box(svm, bound, centre, scale, limits, solve)
        is_final = limits.sum() <= _SAFE_M or first.status != cp.OPTIMAL
        if is_final or _count(svm, first) <= round(first.value):
            return first
        answers.append(first)
    least_possible = answers[0].value if answers else 0.0
    limits = np.minimum(limits, _SAFE_M / len(limits))
    answers.append(_search_box(svm, bound, centre, scale, limits, solve))
    best = min(answers, key=lambda answer: _count(svm, answer))
    return best if best.w is None else best._replace(value=least_possible)


def _search_box(
    svm: SVM, bound: float, centre: Floats, scale: Floats, limits: Floats, solve: Solve
) -> Answer:
    """Return the hyperplane within bounds that has the fewest margins below 1, by integer program.

    The bounds are ``|w * scale| <= limits`` and ``|b| <= bound``. The function `solve` gets the
    cvxpy problem, in the features ``(X - centre) / scale``.
    """
    Z = arrays.shifted(svm.X, centre) @ sparse.diags_array(1 / scale)
    largest_scores = abs(Z) @ limits
    shift = centre / scale
    # Once the score of the centre decides every row's side, a larger one changes nothing.
    score_limit = min(bound + abs(shift) @ limits, 1 + largest_scores.max())
    u = cp.Variable(len(limits))
    score = cp.Variable()
    z = cp.Variable(len(svm.y), boolean=True)
    margins = scale_rows(Z, svm.y) @ u + svm.y * score
    constraints = [margins >= 1 - cp.multiply(1 + largest_scores + score_limit, z)]
    constraints += [u <= limits, u >= -limits, score <= score_limit, score >= -score_limit]
    if centre.any():
        intercept = (score - shift @ u) / bound
        constraints += [intercept <= 1, intercept >= -1]
    problem = Runnable(cp.Minimize(cp.sum(z)), constraints)
    solve(problem)
    if u.value is None:
        return Answer(problem.status, problem.value, None, 0.0, problem)
    w = np.clip(u.value / scale, -bound, bound)
    b = np.clip(arrays.score_at(centre, -w, float(score.value)), -bound, bound)
    # Rounding far from the origin may leave a margin just below 1, which a stretch restores.
    is_better = len(violations_of(svm, 2 * w, 2 * b)) < len(violations_of(svm, w, b))
    if is_better and 2 * max(abs(w).max(), abs(b)) <= bound:
        w, b = 2 * w, 2 * b
    return Answer(problem.status, problem.value, w, b, problem)


def _typical_sizes(X: Matrix) -> Floats:
    """Return the median size of each column's non-zero entries, which no far row can dominate."""
    columns = sparse.csc_array(X)
    entries = np.split(abs(columns.data), columns.indptr[1:-1])
    return power_of_two(np.array([np.median(e[e > 0]) if e.any() else 0.0 for e in entries]))


def _magnified(X: Matrix, rows: Indices, scale: Floats) -> tuple[Floats, Matrix]:
    """Return a centre among `rows`, and a linear map to features in which these rows spread by 1.

    The features are the columns and then the rows' principal components, which magnify a gap that
    is parallel to no axis. A column in which the rows agree keeps its `scale`.
    """
    points = dense(X[rows])
    centre = points[0]
    spread = np.ptp(points, axis=0)
    scale = np.where(spread > 0, power_of_two(spread), scale)
    _, sizes, directions = np.linalg.svd((points - centre) / scale, full_matrices=False)
    is_real = sizes > EPSILON * sizes[0]
    components = directions[is_real].T / sizes[is_real] / scale[:, None]
    return centre, sparse.hstack([sparse.diags_array(1 / scale), components], format="csr")


def _signed_rows(Z: Matrix, y: Floats) -> sparse.csr_array:
    """Return the rows ``y_i (z_i, 1)``."""
    rows = sparse.hstack([sparse.csr_array(Z), np.ones((len(y), 1))], format="csr")
    return scale_rows(rows, y)


def _nearest_witness(A: sparse.csr_array) -> Floats:
    """Return weights v >= 0 with sum 1 that bring ``v @ A`` nearest to 0.

    With rows ``y_i (x_i, 1)`` in A, weights that reach 0 prove that the classes are not separable.
    """
    equations = np.vstack([dense(arrays.without_empty_columns(A)).T, np.ones(A.shape[0])])
    target = np.r_[np.zeros(len(equations) - 1), 1]
    return optimize.nnls(equations, target, maxiter=20 * A.shape[0])[0]


def _is_witness(svm: SVM, weights: Floats) -> bool:
    """Return whether the weighted means of the two classes coincide, so that they overlap."""
    try:
        check_witness(svm.form.with_loss(loss_of(np.inf, svm.sample_weight, 1)), weights)
    except NotSeparableError:
        return True
    return False


def violations_of(svm: SVM, w: Floats, b: float) -> Indices:
    """Return the indices of the samples with ``y (X w + b) < 1``, beyond a tolerance of 1e-6."""
    return np.flatnonzero(_margins(svm, w, b) < 1 - _FEASIBILITY)


def _margins(svm: SVM, w: Floats, b: float) -> Floats:
    """Return ``y (X w + b)`` for each row."""
    return svm.y * (svm.X @ w + b)


def _count(svm: SVM, answer: Answer) -> float:
    """Return the number of margins below 1, which is infinite if there is no hyperplane."""
    return np.inf if answer.w is None else len(violations_of(svm, answer.w, answer.b))
