"""The native solver against the tools that people use, each at its default tolerance."""

import sysconfig
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
from datasets import Matrix, dense, load
from measuring import (
    RatioRow,
    Timing,
    fit_quietly,
    linear_objective,
    rbf_objective,
    table_with_means,
    three_digits,
    time_and_excess,
    time_tasks,
)
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC

from svmopt import RBF, SVM, AccuracyWarning, Solution, solve

LINEAR = ["spambase", "magic04", "phishing", "a9a", "w8a"]
OTHER = ["svmguide1", "splice_all", "a5a", "mushrooms"]
RBF_SETS = ["spambase", "magic04", "phishing", "a9a"]

#: A hyperplane (w, b).
Hyperplane = tuple[np.ndarray, float]
#: A cvxpy problem, and a function that reads the hyperplane from it once it is solved.
PlainModel = tuple[cp.Problem, Callable[[], Hyperplane]]

#: (workload, data set, peer, its time over ours), for the plot.
speedups = []


def native(X: Matrix, y: np.ndarray, tol: float, **problem: object) -> Solution:
    """State and solve an SVM with the native solver. Missing `tol` stops the benchmark."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", AccuracyWarning)
        return solve(SVM(X, y, **problem), "native", tol=tol)


def plain_primal(X: Matrix, y: np.ndarray) -> PlainModel:
    """Return the primal at C = 1 in plain cvxpy, and a function that reads (w, b) from it."""
    w = cp.Variable(X.shape[1], name="w")
    b = cp.Variable()
    xi = cp.Variable(len(y))
    margins = (sparse.diags_array(y) @ X) @ w + y * b
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(xi)), [margins >= 1 - xi, xi >= 0]
    )
    return problem, lambda: (w.value, b.value)


def plain_dual(X: Matrix, y: np.ndarray) -> PlainModel:
    """Return the dual at C = 1 in plain cvxpy, and a function that reads (w, b) from it."""
    alpha = cp.Variable(len(y))
    Z = (sparse.diags_array(y) @ X).T
    objective = cp.sum(alpha) - cp.sum_squares(Z @ alpha) / 2
    problem = cp.Problem(cp.Maximize(objective), [y @ alpha == 0, alpha >= 0, alpha <= 1])
    return problem, lambda: (Z @ alpha.value, problem.constraints[0].dual_value)


def plain_kernel_dual(X: np.ndarray, y: np.ndarray, gamma: float) -> cp.Problem:
    """Return the dual at C = 1 with an RBF kernel in plain cvxpy, as a quadratic form."""
    alpha = cp.Variable(len(y))
    A = np.outer(y, y) * rbf_kernel(X, gamma=gamma)
    objective = cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(A)) / 2
    return cp.Problem(cp.Maximize(objective), [y @ alpha == 0, alpha >= 0, alpha <= 1])


def scale_gamma(X: np.ndarray) -> float:
    """Return the gamma that scikit-learn calls "scale"."""
    return 1 / (X.shape[1] * X.var())


def liquid_svm() -> type | None:
    """Return liquidSVM's classifier, or None if it is not installed."""
    # It looks for its library under a name that Python 3.11 dropped.
    sysconfig.get_config_vars().setdefault("SO", sysconfig.get_config_var("EXT_SUFFIX"))
    with suppress(ImportError):
        from liquidSVM import mcSVM

        return mcSVM
    return None


def _backend_task(
    model: Callable[..., PlainModel], X: Matrix, y: np.ndarray, solver: str
) -> Callable[[], Hyperplane]:
    """Return a task that solves a model compiled beforehand, so that cvxpy's time is left out."""
    problem, read = model(X, y)
    data, chain, inverse = problem.get_problem_data(solver, solver_opts={})

    def task() -> Hyperplane:
        """Run the backend on the compiled problem, and return (w, b)."""
        problem.unpack_results(chain.solve_via_data(problem, data), chain, inverse)
        return read()

    return task


def _fit_hyperplane(model: SVC | LinearSVC, X: Matrix, y: np.ndarray) -> Hyperplane:
    """Fit a linear scikit-learn model, and return its (w, b)."""
    fit_quietly(model, X, y)
    return model.coef_[0], model.intercept_[0]


def _cells(results: dict[str, Timing], objective: Callable[[tuple], float]) -> dict[str, str]:
    """Return each solver's table cell: its time, and how far its objective is above the best."""
    values = {name: objective(answer) for name, (_, answer) in results.items()}
    best = min(values.values())
    return {
        name: time_and_excess(results[name].seconds, values[name] / best - 1) for name in values
    }


def _linear_row(folder: Path, name: str, tol: float, with_exact_peers: bool) -> RatioRow:
    """Time the linear solvers on one data set, add to `speedups`, and return the table row.

    The exact peers are Clarabel, PIQP and ``SVC``, which are too slow for the largest sets.
    """
    X, y = load(folder, name)

    def ours() -> Hyperplane:
        """Solve with the native solver, and return (w, b)."""
        solution = native(X, y, tol)
        return solution.w, solution.b

    ours()  # loads the solver before the timing starts
    tasks = {
        "native": ours,
        "LinearSVC": partial(_fit_hyperplane, LinearSVC(loss="hinge", random_state=0), X, y),
    }
    backends = ["Clarabel", "PIQP"] if with_exact_peers else []
    models = [plain_primal, plain_dual]
    for backend in backends:
        for model in models:
            tasks[backend, model] = _backend_task(model, X, y, backend.upper())
    if with_exact_peers:  # SVC is faster on a dense copy of these sets
        tasks["SVC"] = partial(_fit_hyperplane, SVC(kernel="linear", cache_size=1024), dense(X), y)
    results = time_tasks(tasks)
    for backend in backends:  # each counts with the faster of its primal and its dual
        timings = [results.pop((backend, model)) for model in models]
        results[backend] = min(timings, key=lambda timing: timing.seconds)

    ratios = {peer: timing.seconds / results["native"].seconds for peer, timing in results.items()}
    speedups.append(("Linear", name, "LinearSVC", ratios["LinearSVC"]))
    exact = None
    if with_exact_peers:
        exact = min(ratios[peer] for peer in ("Clarabel", "PIQP", "SVC"))
        speedups.append(("Linear", name, "fastest of Clarabel, PIQP, SVC", exact))
    cells = _cells(results, lambda hyperplane: linear_objective(X, y, *hyperplane))
    shown = [cells.get(solver, "") for solver in ("native", "Clarabel", "PIQP", "SVC", "LinearSVC")]
    return [f"{name} ({X.shape[0]:,} × {X.shape[1]:,})", *shown], (exact, ratios["LinearSVC"])


def linear(folder: Path) -> str:
    """Return the table of the times of the linear solvers."""
    groups = [
        [_linear_row(folder, name, 1e-8, with_exact_peers=True) for name in LINEAR],
        [_linear_row(folder, name, 1e-8, with_exact_peers=True) for name in OTHER],
        [_linear_row(folder, "news20", 1e-6, with_exact_peers=False)],
        [_linear_row(folder, "gaussians", 1e-8, with_exact_peers=False)],
    ]
    solvers = ["native", "Clarabel", "PIQP", "SVC", "LinearSVC"]
    return table_with_means(
        ["Data", *solvers, "Against the fastest of three", "Against LinearSVC"], groups
    )


def _rbf_row(folder: Path, name: str, peers: dict[str, type[SVC]]) -> RatioRow:
    """Time the RBF solvers on one data set, add to `speedups`, and return the table row."""
    X, y = load(folder, name)
    full = dense(X)  # both SVCs are faster on a dense copy of these sets
    gamma = 0.05 if name == "a9a" else scale_gamma(full)

    def ours() -> tuple[np.ndarray, np.ndarray, float]:
        """Solve natively, and return the support rows, their coefficients and b."""
        solution = native(X, y, 1e-6, kernel=RBF(gamma))
        support = np.flatnonzero(solution.alpha)
        return support, (solution.alpha * y)[support], solution.b

    def theirs(kind: type[SVC]) -> tuple[np.ndarray, np.ndarray, float]:
        """Fit an ``SVC`` class, and return the support rows, their coefficients and b."""
        model = kind(gamma=gamma, cache_size=1024).fit(full, y)
        return model.support_, model.dual_coef_[0], model.intercept_[0]

    ours()
    results = time_tasks(
        {"native": ours} | {peer: partial(theirs, kind) for peer, kind in peers.items()}
    )
    cells = _cells(results, lambda answer: rbf_objective(full, y, gamma, *answer))
    ratios = [results[peer].seconds / results["native"].seconds for peer in peers]
    speedups.extend(("RBF", name, peer, ratio) for peer, ratio in zip(peers, ratios, strict=True))
    return [name, *cells.values()], ratios


def rbf_peers() -> dict[str, type[SVC]]:
    """Return scikit-learn's ``SVC`` by name, and Intel's too if it is installed."""
    peers = {"SVC": SVC}
    try:
        from sklearnex.svm import SVC as IntelSVC
    except ImportError:
        print("scikit-learn-intelex is not installed, so its columns are left out.")
    else:
        peers["intelex SVC"] = IntelSVC
    return peers


def rbf(folder: Path) -> str:
    """Return the table of the times of the RBF solvers."""
    peers = rbf_peers()
    groups = [[_rbf_row(folder, name, peers) for name in names] for names in (RBF_SETS, OTHER)]
    return table_with_means(
        ["Data", "native", *peers, *(f"Against {peer}" for peer in peers)], groups
    )


def exponents(folder: Path) -> str:
    """Return a table of the native solver's time at each exponent p, relative to p = 1."""
    rows = []
    powers = (1.5, 2, 3, np.pi)
    for name in (*LINEAR, "gaussians"):
        X, y = load(folder, name)
        results = time_tasks({p: partial(native, X, y, 1e-8, p=p) for p in (1, *powers)})
        hinge = results[1].seconds
        ratios = [results[p].seconds / hinge for p in powers]
        rows.append(([name, three_digits(1e3 * hinge)], ratios))
    return table_with_means(
        ["Data", "p = 1 (ms)", "p = 1.5", "p = 2", "p = 3", "p = π"], [rows], max
    )
