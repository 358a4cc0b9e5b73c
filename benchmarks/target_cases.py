"""The problems on which the speed targets are measured, with svmopt's call and its peers'.

Every task starts from the same arrays. The small cases come first, since they are repeated, and so
the time that a library takes to load does not count.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import product
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from datasets import Matrix, Source
from peers import liquid_svm, plain_kernel_dual, plain_primal, rbf_peers, scale_gamma
from scipy import sparse
from selection import CS, GAMMA_FACTORS
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import svmopt
from svmopt import RBF, SVM, Solution, build_dual, build_primal, solve, verify
from svmopt._core.threads import thread_count
from svmopt.builders import backends

#: By the name of a task: what it returned.
Answers = dict[str, Any]

#: The data set of an edited model, its most rows, and the function that prepares its X.
EDITED = [
    ("spambase", 50, np.asarray),
    ("svmguide1", 200, np.asarray),
    ("splice_all", 200, np.asarray),
    ("german.numer", 1000, np.asarray),
    ("spambase", 2500, np.asarray),
    ("phishing", 5000, scale),
    ("mushrooms", 5000, sparse.csr_array),
    ("magic04", 10_000, np.asarray),
    ("a9a", 10_000, sparse.csr_array),
]
LEAST_LARGE = 5000  # the rows from which an edited model counts as large
GROUP_WIDTH = 5  # the columns in each group of the penalty
PENALTY_PER_ROW = 1e-3  # the penalty grows with the rows, as the loss does
SAME_OBJECTIVE = 1e-5  # the relative difference that a peer's own tolerance explains
SAME_LABELS = 0.99  # `SVC` stops early, which moves a few rows across the boundary

#: By backend: the rows of its three kernel duals. ECOS is the slowest on a dense matrix.
BACKENDS = {
    "Clarabel": (50, 200, 500),
    "OSQP": (50, 200, 500),
    "PIQP": (50, 200, 500),
    "SCS": (50, 200, 500),
    "ECOS": (50, 150, 300),
}
DUAL_SETS = ["splice_all", "german.numer", "magic04"]  # one for each size
#: Both duals get this tolerance, since some backends' defaults are too loose for `verify`.
BACKEND_TOL = 1e-9

RBF_SETS = ["svmguide1", "splice_all", "spambase", "a5a", "mushrooms", "phishing", "magic04"]
RBF_ROWS = 12_000
RANGE_SETS = ["svmguide1", "magic04", "splice_all", "a5a"]
GRID_SETS = ["a5a", "magic04", "spambase", "splice_all"]
SMALL_SETS = [*RBF_SETS, "abalone", "mammography"]
#: A data set, and how many of its largest classes are kept.
CLASSES = [("glass", 6), ("digits", 4), ("digits", 10), ("winequality-white", 7), ("abalone", 26)]


class Case(NamedTuple):
    """One problem: the tasks to time by name, and a check of their answers, which is not timed."""

    name: str
    tasks: dict[str, Callable[[], object]]
    check: Callable[[Answers], bool]
    group: str | None = None


def _title(name: str, X: Matrix) -> str:
    """Return a data set's name with its shape."""
    return f"{name} ({X.shape[0]:,} × {X.shape[1]})"


def _fit(X: Matrix, y: np.ndarray, **problem: object) -> Solution:
    """State and solve an SVM."""
    return solve(SVM(X, y, **problem))


def _passes_anew(solution: Solution) -> bool:
    """Return whether `verify` passes a copy of a solution, which has none of its cached scores."""
    return verify(Solution(solution.svm, alpha=solution.alpha, b=solution.b, w=solution.w)).ok


def _fit_passes(answers: Answers) -> bool:
    """Return whether the `Solution` of the task "svmopt" passes `verify`."""
    return _passes_anew(answers["svmopt"])


def _edited_model(name: str, X: Matrix, y: np.ndarray, group: str | None) -> Case:
    """Return the case of a linear SVM with a group penalty, and half its norm as a bound on w."""
    radius = np.linalg.norm(_fit(X, y).w) / 2

    def penalty(w: cp.Expression) -> cp.Expression:
        """Return the group penalty on w."""
        starts = range(0, w.size, GROUP_WIDTH)
        return PENALTY_PER_ROW * len(y) * sum(cp.norm(w[j : j + GROUP_WIDTH]) for j in starts)

    def edited() -> svmopt.Primal:
        """Build the model as an edit."""
        primal = build_primal(X, y)
        return primal.plus(penalty(primal.w)).subject_to(cp.norm(primal.w) <= radius)

    def by_method() -> svmopt.Report:
        """Build the model, call its own `solve`, and verify it."""
        problem = edited()
        problem.solve()
        return verify(problem)

    def plain() -> float:
        """Build the model in plain cvxpy, and return Clarabel's optimal value."""
        stock, _ = plain_primal(X, y)
        w = stock.var_dict["w"]
        objective = cp.Minimize(stock.objective.expr + penalty(w))
        return cp.Problem(objective, [*stock.constraints, cp.norm(w) <= radius]).solve("CLARABEL")

    def check(answers: Answers) -> bool:
        """Return whether both reports pass, with the plain model's objective."""
        return all(
            report.ok
            and math.isclose(report.primal_objective, answers["cvxpy"], rel_tol=SAME_OBJECTIVE)
            for report in (answers["solve(edited)"], answers["edited.solve()"])
        )

    tasks = {
        "solve(edited)": lambda: verify(solve(edited())),
        "edited.solve()": by_method,
        "cvxpy": plain,
    }
    return Case(_title(name, X), tasks, check, group)


def edited_models(source: Source) -> Iterator[Case]:
    """Yield edited linear SVMs of 50 to 10,000 rows, against plain cvxpy with Clarabel."""
    for name, rows, prepare in EDITED:
        X, y = source.binary(name, rows)
        yield _edited_model(name, prepare(X), y, "large" if rows >= LEAST_LARGE else None)


def _kernel_dual(name: str, X: np.ndarray, y: np.ndarray, factor: float, backend: str) -> Case:
    """Return the case of an RBF dual on one backend, at `factor` times the usual gamma."""
    gamma = factor * scale_gamma(X)
    options = backends.find(backend.lower()).settings(BACKEND_TOL)

    def built() -> svmopt.Dual:
        """Build the dual with svmopt, and solve it."""
        dual = build_dual(X, y, kernel=RBF(gamma))
        dual.solve(backend.upper(), **options)
        return dual

    def check(answers: Answers) -> bool:
        """Return whether svmopt's dual passes `verify`, with the hand-written dual's value."""
        dual = answers["svmopt"]
        is_same = math.isclose(dual.value, answers["cvxpy"], rel_tol=SAME_OBJECTIVE)
        return is_same and verify(dual).ok

    tasks = {
        "svmopt": built,
        "cvxpy": lambda: plain_kernel_dual(X, y, gamma).solve(backend.upper(), **options),
    }
    return Case(f"{_title(name, X)}, γ × {factor:g}, {backend}", tasks, check, backend)


def kernel_duals(source: Source) -> Iterator[Case]:
    """Yield RBF duals of three sizes and three gammas, against a hand-written quadratic form."""
    for backend, sizes in BACKENDS.items():
        if backend.upper() not in cp.installed_solvers():
            print(f"{backend} is not installed, so its duals are left out.")
            continue
        for (name, rows), factor in product(zip(DUAL_SETS, sizes, strict=True), (0.1, 1, 10)):
            yield _kernel_dual(name, *source.binary(name, rows), factor, backend)


def _rbf_tasks(
    X: np.ndarray, y: np.ndarray, C: float, gamma: float, peers: dict[str, type[SVC]]
) -> dict[str, Callable[[], object]]:
    """Return the tasks that fit an RBF SVM with svmopt and with each of the `peers`."""
    tasks = {"svmopt": partial(_fit, X, y, C=C, kernel=RBF(gamma))}
    for peer, kind in peers.items():
        tasks[peer] = partial(kind(C=C, gamma=gamma, cache_size=1024).fit, X, y)
    return tasks


def rbf_fits(source: Source) -> Iterator[Case]:
    """Yield RBF fits at C = 1, against scikit-learn's ``SVC`` and Intel's."""
    peers = rbf_peers()
    for name in RBF_SETS:
        X, y = source.binary(name, RBF_ROWS)
        yield Case(_title(name, X), _rbf_tasks(X, y, 1, scale_gamma(X), peers), _fit_passes)


def rbf_passes(source: Source) -> Iterator[Case]:
    """Yield the fits of `rbf_fits`, against one ``decision_function`` on their training rows."""
    for name in RBF_SETS:
        X, y = source.binary(name, RBF_ROWS)
        tasks = _rbf_tasks(X, y, 1, scale_gamma(X), {})
        tasks["one pass"] = partial(tasks["svmopt"]().decision_function, X)
        yield Case(_title(name, X), tasks, _fit_passes)


def rbf_range(source: Source) -> Iterator[Case]:
    """Yield RBF fits at twelve pairs of C and gamma, against ``SVC``."""
    for name, C, factor in product(RANGE_SETS, (0.01, 1, 100, 10_000), (0.1, 1, 10)):
        X, y = source.binary(name, 2500)
        tasks = _rbf_tasks(X, y, C, factor * scale_gamma(X), {"SVC": SVC})
        yield Case(f"{_title(name, X)}, C = {C:,}, γ × {factor:g}", tasks, _fit_passes)


def _classifier_passes(X: np.ndarray, answers: Answers) -> bool:
    """Return whether every pair of classes is verified, and the predictions are those of SVC."""
    agreement = np.mean(answers["svmopt"].predict(X) == answers["SVC"].predict(X))
    return all(answers["svmopt"].reports_) and agreement >= SAME_LABELS


def multiclass_fits(source: Source) -> Iterator[Case]:
    """Yield fits of 4 to 26 classes, one against one, against ``SVC``."""
    for kernel, (name, count) in product(("rbf", "linear"), CLASSES):
        X, y = source.multiclass(name, count)
        tasks = {
            "svmopt": partial(svmopt.SVMClassifier(kernel=kernel).fit, X, y),
            "SVC": partial(SVC(kernel=kernel, cache_size=1024).fit, X, y),
        }
        title = f"{_title(name, X)}, {len(np.unique(y))} classes, {kernel}"
        yield Case(title, tasks, partial(_classifier_passes, X[::10]), kernel)


def _search(X: np.ndarray, y: np.ndarray, gammas: np.ndarray) -> Solution:
    """Cross-validate the grid of C and gamma, and return the solution at its best point."""
    return svmopt.cross_validate(SVM(X, y, kernel=RBF(1)), CS, gammas=gammas).solution


def grid_searches(source: Source) -> Iterator[Case]:
    """Yield searches of a 10 × 10 grid in 5 folds, against liquidSVM."""
    liquid = liquid_svm()
    if liquid is None:
        print("liquidSVM is not installed, so the grid search is left out.")
        return
    for name in GRID_SETS:
        X, y = source.binary(name, 2000)
        gammas = GAMMA_FACTORS * scale_gamma(X)
        grid = {"gammas": (gammas**-0.5).tolist(), "c_values": CS.tolist()}  # its gamma is a width
        tasks = {
            "svmopt": partial(_search, X, y, gammas),
            "liquidSVM": partial(liquid, X, y, **grid, folds=5, threads=thread_count()),
        }
        yield Case(_title(name, X), tasks, _fit_passes)


def small_linear_fits(source: Source) -> Iterator[Case]:
    """Yield linear fits of 3,000 to 8,000 dense rows, against ReHLine."""
    if not find_spec("rehline"):
        print("ReHLine is not installed, so the small linear problems are left out.")
        return
    from rehline import plqERM_Ridge

    for name in SMALL_SETS:
        X, y = source.binary(name, 8000)
        with_ones = np.c_[X, np.ones(len(y))]  # for the intercept
        tasks = {
            "svmopt": partial(_fit, X, y),
            "ReHLine": partial(plqERM_Ridge({"name": "svm"}, C=1.0).fit, with_ones, y),
        }
        yield Case(_title(name, X), tasks, _fit_passes)
