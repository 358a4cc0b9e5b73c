"""SVR, nu-SVM, one-class and penalised SVMs, timed against scikit-learn, Clarabel and ReHLine."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from datasets import REGRESSIONS, load, two_classes
from measuring import fit_quietly, table, three_digits, time_and_excess, time_tasks
from peers import Hyperplane
from sklearn import svm as libsvm

from svmopt import (
    RBF,
    SVM,
    SVR,
    AccuracyWarning,
    ElasticNet,
    NuSVM,
    OneClassSVM,
    Solution,
    build_primal,
    solve,
)

SETS = [*REGRESSIONS, "spambase", "mammography"]
EPSILON = 0.1
#: The penalty's l1 and l2, and whether w >= 0.
LINEAR = {"Elastic net": (1, 1, False), "Pure L1": (1, 0, False), "w ≥ 0": (0, 1, True)}
_time_tasks = partial(time_tasks, repeats=4, budget=1.0)


class LinearProblem(NamedTuple):
    """A linear SVM or SVR with the penalty ``l1 |w|_1 + l2 |w|² / 2``, and perhaps w >= 0."""

    X: np.ndarray
    y: np.ndarray
    is_regression: bool
    l1: float
    l2: float
    is_nonnegative: bool


def _native(problem: SVM | SVR | NuSVM | OneClassSVM | cp.Problem) -> Solution:
    """Solve with the native solver. Missing the tolerance stops the benchmark."""
    with warnings.catch_warnings(action="error", category=AccuracyWarning):
        return solve(problem, "native")


def _rbf_rows(folder: Path, name: str) -> Iterator[list[str]]:
    """Yield table rows that time SVR, nu-SVM and one-class against scikit-learn on one data set."""
    X, y = load(folder, name)
    labels = two_classes(name, y)
    kernel = RBF(1 / X.shape[1])
    nu = min(np.mean(labels > 0), np.mean(labels < 0))  # half its limit
    options = {"gamma": kernel.gamma, "cache_size": 1024}
    pairs = {
        "SVR": (partial(SVR, X, y, epsilon=EPSILON), libsvm.SVR(epsilon=EPSILON, **options), y),
        "NuSVM": (partial(NuSVM, X, labels, nu=nu), libsvm.NuSVC(nu=nu, **options), labels),
        "OneClassSVM": (
            partial(OneClassSVM, X, nu=0.5),
            libsvm.OneClassSVM(nu=0.5, **options),
            None,
        ),
    }
    for title, (state, peer, targets) in pairs.items():
        tasks = {
            "ours": lambda state=state: _native(state(kernel=kernel)),
            "theirs": partial(peer.fit, X, targets),
        }
        (ours, _), (theirs, _) = _time_tasks(tasks).values()
        yield [
            f"{name}, `{title}`",
            *map(three_digits, (1e3 * ours, 1e3 * theirs)),
            _speed_up(theirs, ours),
        ]


def _solve_natively(linear: LinearProblem) -> Hyperplane:
    """State the problem in svmopt, solve it with the native solver, and return (w, b)."""
    X, y, is_regression, l1, l2, is_nonnegative = linear
    state = partial(SVR, epsilon=EPSILON) if is_regression else SVM
    problem = state(X, y, penalty=ElasticNet(l1, l2) if l1 else None)
    if is_nonnegative:
        primal = build_primal(problem)
        problem = primal.subject_to(primal.w >= 0)
    solution = _native(problem)
    return solution.w, solution.b


def _clarabel_task(
    linear: LinearProblem,
) -> tuple[Callable[[], Hyperplane], Callable[[Hyperplane], float]]:
    """Return a task that runs Clarabel on the compiled problem, and the objective of any (w, b)."""
    X, y, is_regression, l1, l2, is_nonnegative = linear
    w = cp.Variable(X.shape[1])
    b = cp.Variable()
    xi = cp.Variable(len(y))
    f = X @ w + b
    rows = [f - y - EPSILON, y - f - EPSILON] if is_regression else [1 - cp.multiply(y, f)]
    terms = (l1, cp.norm1(w)), (l2, cp.sum_squares(w) / 2)
    penalty = sum(weight * term for weight, term in terms if weight)
    constraints = [xi >= 0, *(xi >= row for row in rows)]
    if is_nonnegative:
        constraints.append(w >= 0)
    problem = cp.Problem(cp.Minimize(penalty + cp.sum(xi)), constraints)
    data, chain, inverse = problem.get_problem_data("CLARABEL", solver_opts={})

    def task() -> Hyperplane:
        """Run Clarabel on the compiled problem, and return (w, b)."""
        problem.unpack_results(chain.solve_via_data(problem, data), chain, inverse)
        return w.value, b.value

    def objective(hyperplane: Hyperplane) -> float:
        """Return the primal objective at (w, b), with the least feasible slack."""
        w.value, b.value = hyperplane
        return penalty.value + np.max([0 * y, *(row.value for row in rows)], axis=0).sum()

    return task, objective


def _solve_with_rehline(linear: LinearProblem) -> Hyperplane:
    """Solve the problem with ReHLine, and return (w, b).

    ReHLine has no free intercept, so b is the weight of a column of ones, with a ridge on it.
    """
    import rehline

    X, y, is_regression, l1, l2, is_nonnegative = linear
    d = X.shape[1]
    loss = {"name": "svr", "epsilon": EPSILON} if is_regression else {"name": "svm"}
    if is_nonnegative:
        signs = {"name": "custom", "A": np.eye(d, d + 1), "b": np.zeros(d)}
        model = rehline.plqERM_Ridge(loss, [signs], C=1.0)
    else:
        omega = np.r_[np.ones(d), 0]
        total = l1 + l2
        model = rehline.plqERM_ElasticNet(loss, C=1 / total, l1_ratio=l1 / total, omega=omega)
    fit_quietly(model, np.c_[X, np.ones(len(y))], y)
    return np.maximum(model.coef_[:d], 0 if is_nonnegative else -np.inf), model.coef_[d]


def _linear_rows(folder: Path, name: str) -> Iterator[list[str]]:
    """Yield table rows that time each of the `LINEAR` problems on one data set."""
    X, y = load(folder, name)
    for title, (l1, l2, is_nonnegative) in LINEAR.items():
        is_regression = name in REGRESSIONS and not is_nonnegative
        targets = y if is_regression else two_classes(name, y)
        problem = LinearProblem(X, targets, is_regression, l1, l2, is_nonnegative)
        clarabel, objective = _clarabel_task(problem)
        tasks = {"ours": partial(_solve_natively, problem), "Clarabel": clarabel}
        if l2 and find_spec("rehline"):
            tasks["ReHLine"] = partial(_solve_with_rehline, problem)
        results = _time_tasks(tasks)
        values = {solver: objective(hyperplane) for solver, (_, hyperplane) in results.items()}
        best = min(values.values())
        cells = {
            key: time_and_excess(results[key].seconds, values[key] / best - 1) for key in tasks
        }
        speed_up = _speed_up(results["Clarabel"].seconds, results["ours"].seconds)
        yield [
            f"{name}, {title}",
            cells["ours"],
            cells["Clarabel"],
            speed_up,
            cells.get("ReHLine", ""),
        ]


def _speed_up(theirs: float, ours: float) -> str:
    """Format their time divided by ours, as in "2.50×"."""
    return f"{three_digits(theirs / ours)}×"


def measure(folder: Path) -> str:
    """Return the table of the RBF problems, and that of the linear ones."""
    rbf = [row for name in SETS for row in _rbf_rows(folder, name)]
    linear = [row for name in SETS for row in _linear_rows(folder, name)]
    return "\n\n".join(
        [
            table(["RBF", "svmopt", "scikit-learn", "Speed-up"], rbf),
            table(["Linear", "svmopt", "Clarabel", "Speed-up", "ReHLine"], linear),
        ]
    )
