"""The cost of choosing C and gamma. Every search has the same folds, and every core."""

import sysconfig
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from datasets import dense_subsample, load
from measuring import RatioRow, table, table_with_means, three_digits, time_tasks
from sklearn.model_selection import GridSearchCV, LeaveOneOut, StratifiedKFold, cross_val_score
from sklearn.svm import SVC

from svmopt import RBF, SVM, cross_validate, solve, solve_path, verify
from svmopt._core.threads import thread_count

GRID_SETS = ["abalone", "a5a", "magic04", "spambase", "splice_all"]
# The default grid of SVMClassifierCV.
CS = np.logspace(-2, 4, 10)
GAMMA_FACTORS = np.logspace(-2, 2, 10)


def _liquid_svm() -> type | None:
    """Return liquidSVM's classifier, or None if it is not installed."""
    # It looks for its library under a name that Python 3.11 dropped.
    sysconfig.get_config_vars().setdefault("SO", sysconfig.get_config_var("EXT_SUFFIX"))
    with suppress(ImportError):
        from liquidSVM import mcSVM

        return mcSVM
    return None


def _grid_row(folder: Path, name: str, liquid: type | None) -> RatioRow:
    """Time a 10 × 10 grid search with each library on one data set, and return the table row."""
    X, y = dense_subsample(folder, name, 2000)
    gammas = GAMMA_FACTORS / (X.shape[1] * X.var())
    cores = thread_count()
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(SVC(), {"C": CS, "gamma": gammas}, cv=folds, n_jobs=cores)
    tasks = {
        "ours": lambda: cross_validate(SVM(X, y, kernel=RBF(1)), CS, gammas=gammas),
        "GridSearchCV": partial(search.fit, X, y),
    }
    if liquid:  # its gamma is a width
        grid = {"gammas": (gammas**-0.5).tolist(), "c_values": CS.tolist()}
        tasks["liquidSVM"] = partial(liquid, X, y, **grid, folds=5, threads=cores)
    results = time_tasks(tasks, repeats=2)
    (ours, result), *others = results.values()
    # SVC stops early, which may move a few held-out rows across the boundary.
    means = search.cv_results_["mean_test_score"].reshape(10, 10).T
    if np.median(abs(result.scores.mean(axis=2) - means)) > 1e-3:
        raise SystemExit(f"The two searches disagree on the scores of {name}.")
    return [name, *(three_digits(t) for t, _ in results.values())], [t / ours for t, _ in others]


def grid(folder: Path) -> str:
    """Return a table of grid searches: `cross_validate` against ``GridSearchCV`` and liquidSVM."""
    liquid = _liquid_svm()
    peers = ["`GridSearchCV`", "liquidSVM"] if liquid else ["`GridSearchCV`"]
    header = ["Data", "`cross_validate` (s)", *(f"{peer} (s)" for peer in peers)]
    rows = [_grid_row(folder, name, liquid) for name in GRID_SETS]
    return table_with_means([*header, *(f"Against {peer}" for peer in peers)], [rows])


def leave_one_out(folder: Path) -> str:
    """Return a table of leave-one-out: `cross_validate` against refitting ``SVC`` for each row."""
    rows = []
    for name in (*GRID_SETS, "german.numer"):
        X, y = dense_subsample(folder, name, 800)
        gamma = 1 / (X.shape[1] * X.var())
        tasks = {
            "ours": partial(cross_validate, SVM(X, y, kernel=RBF(gamma)), [1], folds=LeaveOneOut()),
            "theirs": partial(cross_val_score, SVC(gamma=gamma), X, y, cv=LeaveOneOut()),
        }
        (ours, result), (theirs, outcomes) = time_tasks(tasks, repeats=5).values()
        for row in np.flatnonzero(result.scores[0] != outcomes):  # SVC stopped too early
            others = np.arange(len(y)) != row
            model = SVC(gamma=gamma, tol=1e-7).fit(X[others], y[others])
            outcomes[row] = model.score(X[[row]], y[[row]])
        cells = [
            name,
            three_digits(1e3 * ours),
            three_digits(1e3 * theirs),
            np.sum(result.scores != outcomes),
        ]
        rows.append((cells, [theirs / ours]))
    header = ["Data", "`cross_validate` (ms)", "Refitting `SVC` (ms)", "Outcomes that differ"]
    return table_with_means([*header, "Speed-up"], [rows])


def _path_row(folder: Path, low: float, high: float) -> list[str]:
    """Time a path of 20 Cs from `low` to `high` on a9a, and return the table row."""
    data = load(folder, "a9a")
    Cs = np.geomspace(low, high, 20)
    tasks = {"path": lambda: solve_path(SVM(*data), Cs), "one": lambda: solve(SVM(*data))}
    (ours, path), (one, _) = time_tasks(tasks).values()
    if not all(map(verify, path)):
        raise SystemExit("A point of the path fails the KKT check.")
    return [f"{low:g} to {high:g}", *map(three_digits, (ours, one, ours / one))]


def path(folder: Path) -> str:
    """Return a table of the time of `solve_path`, as a multiple of one fit."""
    rows = [_path_row(folder, *ends) for ends in ((0.01, 100), (0.001, 1000))]
    return table(["C", "`solve_path` (s)", "One fit at C = 1 (s)", "Fits"], rows)
