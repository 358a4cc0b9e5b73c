"""The cost of choosing C, as ratios within one run.

Usage: python benchmarks/selection.py DATA_FOLDER

The folder holds a9a.xz and spambase.data.xz. Both searches use the same folds and every core.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from datasets import load
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

from svmopt import RBF, SVM, cross_validate, solve, solve_path, verify
from svmopt.threads import thread_count

Row = tuple[str, float, str, float]  # our task and its seconds, then those of the reference


def race(*tasks: Callable[[], Any], repeats: int) -> list[tuple[float, Any]]:
    """Return each task's best time and its result. They take turns, to share any busy spell."""
    runs: list[list[tuple[float, Any]]] = [[] for _ in tasks]
    for _ in range(repeats):
        for task, record in zip(tasks, runs, strict=True):
            start = time.perf_counter()
            result = task()
            record.append((time.perf_counter() - start, result))
    return [min(record, key=lambda run: run[0]) for record in runs]


def path_on_a9a(folder: Path, repeats: int) -> Row:
    svm, Cs = SVM(*load(folder, "a9a")), np.logspace(-3, 2, 20)
    solve(svm)  # loads the compiled loops
    (ours, path), (one, _) = race(lambda: solve_path(svm, Cs), lambda: solve(svm), repeats=repeats)
    if not all(map(verify, path)):
        raise RuntimeError("A point of the path fails the KKT check.")
    return "`solve_path`, linear a9a, 20 values of C in [0.001, 100]", ours, "one fit, C = 1", one


def search_on_spambase(folder: Path, repeats: int) -> Row:
    X, y = load(folder, "spambase")
    Cs, cores = np.logspace(-2, 3, 10), thread_count()
    gamma = 1 / X.shape[1]
    svm = SVM(X, y, kernel=RBF(gamma))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(SVC(gamma=gamma), {"C": Cs}, cv=folds, n_jobs=cores)
    solve(svm)
    (ours, result), (theirs, _) = race(
        lambda: cross_validate(svm, Cs, n_jobs=cores), lambda: search.fit(X, y), repeats=repeats
    )
    # SVC stops early, which may move a few held-out rows across the boundary.
    if abs(result.scores.mean(axis=1) - search.cv_results_["mean_test_score"]).max() > 2e-3:
        raise RuntimeError("The two searches disagree on the scores.")
    task = "`cross_validate`, RBF spambase, 5 folds, 10 values of C in [0.01, 1000]"
    return task, ours, f"`GridSearchCV(SVC(), n_jobs={cores})`", theirs


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure paths and cross-validation.")
    parser.add_argument("folder", type=Path, help="holds a9a.xz and spambase.data.xz")
    parser.add_argument("--repeats", type=int, default=3, help="the best time is kept")
    options = parser.parse_args()
    print("| Task | Seconds | Reference | Seconds | Task / reference |")
    print("| --- | ---: | --- | ---: | ---: |")
    for measure in (path_on_a9a, search_on_spambase):
        task, ours, reference, theirs = measure(options.folder, options.repeats)
        print(f"| {task} | {ours:.2f} | {reference} | {theirs:.2f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
