"""The cost of choosing C and gamma. Every search has the same folds, and every core."""

from functools import partial
from pathlib import Path

import numpy as np
from datasets import dense_subsample, load
from measuring import RatioRow, table, table_with_means, three_digits, time_tasks
from peers import scale_gamma
from sklearn.model_selection import GridSearchCV, LeaveOneOut, StratifiedKFold, cross_val_score
from sklearn.svm import SVC

from svmopt import RBF, SVM, cross_validate, solve, solve_path, verify
from svmopt._core.threads import thread_count

GRID_SETS = ["abalone", "a5a", "magic04", "spambase", "splice_all"]
# The default grid of SVMClassifierCV.
CS = np.logspace(-2, 4, 10)
GAMMA_FACTORS = np.logspace(-2, 2, 10)


def _grid_row(folder: Path, name: str) -> RatioRow:
    """Time a 10 × 10 grid search with each library on one data set, and return the table row."""
    X, y = dense_subsample(folder, name, 2000)
    gammas = GAMMA_FACTORS * scale_gamma(X)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(SVC(), {"C": CS, "gamma": gammas}, cv=folds, n_jobs=thread_count())
    tasks = {
        "ours": lambda: cross_validate(SVM(X, y, kernel=RBF(1)), CS, gammas=gammas),
        "GridSearchCV": partial(search.fit, X, y),
    }
    (ours, result), (theirs, _) = time_tasks(tasks, repeats=2).values()
    # SVC stops early, which may move a few held-out rows across the boundary.
    means = search.cv_results_["mean_test_score"].reshape(10, 10).T
    if np.median(abs(result.scores.mean(axis=2) - means)) > 1e-3:
        raise SystemExit(f"The two searches disagree on the scores of {name}.")
    return [name, three_digits(ours), three_digits(theirs)], [theirs / ours]


def grid(folder: Path) -> str:
    """Return a table of grid searches: `cross_validate` against ``GridSearchCV``."""
    header = ["Data", "`cross_validate` (s)", "`GridSearchCV` (s)", "Speed-up"]
    return table_with_means(header, [[_grid_row(folder, name) for name in GRID_SETS]])


def leave_one_out(folder: Path) -> str:
    """Return a table of leave-one-out: `cross_validate` against refitting ``SVC`` for each row."""
    rows = []
    for name in (*GRID_SETS, "german.numer"):
        X, y = dense_subsample(folder, name, 800)
        gamma = scale_gamma(X)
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
