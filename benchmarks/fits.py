"""The time of single fits: on text, where w = 0, and on hard problems."""

import pickle
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from datasets import Matrix, gaussians, load, load_raw
from measuring import fit_quietly, table, table_with_means, three_digits, time_tasks
from peers import native
from scipy import sparse
from sklearn.svm import LinearSVC

from svmopt import SVM, AccuracyWarning, Polynomial, SVMClassifier, solve, verify


def _fit_verified(model: SVMClassifier, X: Matrix, y: np.ndarray) -> SVMClassifier:
    """Return ``model.fit(X, y)``. A fit that misses its tolerance stops the benchmark."""
    with warnings.catch_warnings(action="error", category=AccuracyWarning):
        return model.fit(X, y)


def text(folder: Path) -> str:
    """Return a table of `SVMClassifier` against ``LinearSVC`` on the 20 classes of news20."""
    X, y = load_raw(folder, "news20")
    rows = []
    for C, scheme in ((1, "ovr"), (100, "ovr"), (1, "ovo")):
        model = SVMClassifier(C=C, kernel="linear", multi_class=scheme)
        peer = LinearSVC(C=C, loss="hinge", random_state=0)
        tasks = {
            "ours": partial(_fit_verified, model, X, y),
            "theirs": partial(fit_quietly, peer, X, y),
        }
        (ours, _), (theirs, _) = time_tasks(tasks, repeats=2).values()
        one = time_tasks({"predict": partial(model.predict, X[:1])}, pause=0)["predict"].seconds
        figures = ours, theirs, theirs / ours, 1e3 * one, len(pickle.dumps(model)) / 1e6
        rows.append([f'C = {C}, `"{scheme}"`', *map(three_digits, figures)])
    header = ["news20", "`SVMClassifier` (s)", "`LinearSVC` (s)", "Speed-up", "One row (ms)"]
    return table([*header, "Pickle (MB)"], rows)


def constant(folder: Path) -> str:
    """Return a table of times against ``LinearSVC`` on problems whose optimum is w = 0."""
    X, quality = load_raw(folder, "winequality-white")
    A, rings = load_raw(folder, "abalone")
    sets = {
        "winequality-white, 7 or more": (X, quality >= 7),
        "winequality-white, exactly 7": (X, quality == 7),
        "abalone, exactly 9 rings": (A, rings == 9),
        "adult-train, State-gov": load_raw(folder, "adult-train"),
    }
    rows = []
    for title, (X, y) in sets.items():
        peer = LinearSVC(loss="hinge", random_state=0)
        tasks = {"ours": partial(native, X, y, 1e-6), "theirs": partial(fit_quietly, peer, X, y)}
        (ours, solution), (theirs, _) = time_tasks(tasks).values()
        if not solution.is_constant:
            raise SystemExit(f"The optimum of {title} is not w = 0.")
        title = f"{title} ({X.shape[0]:,} × {X.shape[1]})"
        rows.append(
            ([title, three_digits(1e3 * ours), three_digits(1e3 * theirs)], [theirs / ours])
        )
    return table_with_means(["Data", "native (ms)", "`LinearSVC` (ms)", "Speed-up"], [rows])


def slow_cases(folder: Path) -> str:
    """Return a table of the time and outcome of problems on which the native solver is slow."""
    news, topic = load(folder, "news20")
    common = np.argsort(-sparse.csc_array(news).count_nonzero(axis=0), kind="stable")[:1833]
    problems = {
        "news20, its 1,833 commonest words, dense": SVM(
            news[:8190][:, common].toarray(), topic[:8190]
        ),
        "gaussians, 8,190 × 1,833": SVM(*gaussians(8190, 1833)),
    }
    for name, degree in (
        ("svmguide1", 2),
        ("svmguide1", 3),
        ("german.numer", 3),
        ("german.numer", 5),
    ):
        problems[f"{name} unscaled, `Polynomial({degree})`"] = SVM(
            *load(folder, name), kernel=Polynomial(degree)
        )
    rows = []
    for title, svm in problems.items():
        with warnings.catch_warnings(action="ignore", category=AccuracyWarning):
            seconds, solution = time_tasks({title: partial(solve, svm)}, repeats=1)[title]
        report = verify(solution)
        outcome = "verified" if report else f"warns, at a gap of {report.relative_gap:.0e}"
        rows.append([title, three_digits(seconds), outcome])
    return table(["Problem", "Seconds", "Outcome"], rows)
