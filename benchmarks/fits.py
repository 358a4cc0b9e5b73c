"""The time of single fits: over a range of C and gamma, with many classes, and where w = 0."""

import pickle
import warnings
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
from datasets import Matrix, dense_subsample, gaussians, load, load_raw
from measuring import fit_quietly, geometric_mean, table, table_with_means, three_digits, time_tasks
from peers import native, rbf_peers
from scipy import sparse
from sklearn.svm import SVC, LinearSVC

from svmopt import RBF, SVM, AccuracyWarning, Polynomial, SVMClassifier, solve, verify

MID_SIZED = [
    "abalone",
    "a5a",
    "digits",
    "magic04",
    "phishing",
    "spambase",
    "splice_all",
    "svmguide1",
]
MANY_CLASSES = ["glass", "digits", "winequality-white", "abalone"]
_time_tasks = partial(time_tasks, repeats=3, budget=0.4, pause=0.03)


def _fit_verified(model: SVMClassifier, X: Matrix, y: np.ndarray) -> SVMClassifier:
    """Return ``model.fit(X, y)``. A fit that misses its tolerance stops the benchmark."""
    with warnings.catch_warnings(action="error", category=AccuracyWarning):
        return model.fit(X, y)


def rbf_range(folder: Path) -> str:
    """Return a table of RBF speed-ups over other libraries, across nine pairs of C and gamma."""
    peers = rbf_peers()
    rows = []
    all_ratios = []
    for name in MID_SIZED:
        X, y = dense_subsample(folder, name, 4000)
        times = []
        for C, factor in product((1, 100, 1e4), (0.1, 1, 10)):
            gamma = factor / (X.shape[1] * X.var())
            tasks = {"native": partial(native, X, y, 1e-6, C=C, kernel=RBF(gamma))}
            for peer, kind in peers.items():
                tasks[peer] = partial(kind(C=C, gamma=gamma, cache_size=1024).fit, X, y)
            times.append([seconds for seconds, _ in _time_tasks(tasks).values()])
        times = np.array(times)
        ratios = times[:, 1:] / times[:, :1]
        all_ratios.append(ratios)
        rows.append(
            [name, three_digits(1e3 * geometric_mean(times[:, 0])), *_mean_and_worst(ratios)]
        )
    overall = _mean_and_worst(np.vstack(all_ratios))
    rows.append(["**All**", "", *(f"**{cell}**" for cell in overall)])
    columns = (f"{words} {peer}" for peer in peers for words in ("Against", "Worst against"))
    return table(["Data", "native (ms)", *columns], rows)


def _mean_and_worst(ratios: np.ndarray) -> list[str]:
    """Return table cells with the geometric mean and the minimum of each column of speed-ups."""
    cells = []
    for column in ratios.T:
        cells.append(three_digits(geometric_mean(column)) + "×")
        cells.append(three_digits(min(column)) + "×")
    return cells


def classes(folder: Path) -> str:
    """Return a table of the times of `SVMClassifier` and ``SVC`` on multiclass data."""
    groups = []
    for kernel in ("rbf", "linear"):
        rows = []
        groups.append(rows)
        for name in MANY_CLASSES:
            X, y = load_raw(folder, name)
            tasks = {
                "ours": partial(_fit_verified, SVMClassifier(kernel=kernel), X, y),
                "theirs": partial(SVC(kernel=kernel, cache_size=1024).fit, X, y),
            }
            (ours, model), (theirs, peer) = time_tasks(tasks, budget=1.5).values()
            if np.mean(model.predict(X) != peer.predict(X)) > 0.01:
                raise SystemExit(f"The two classifiers disagree on {name}.")
            title = f"{name} ({len(y):,} rows, {len(model.classes_)} classes), {kernel}"
            rows.append(
                ([title, three_digits(1e3 * ours), three_digits(1e3 * theirs)], [theirs / ours])
            )
    return table_with_means(["Data", "`SVMClassifier` (ms)", "`SVC` (ms)", "Speed-up"], groups)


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


def small_linear(folder: Path) -> str:
    """Return a table of times against ReHLine on linear problems of 2,000 to 8,000 rows."""
    if not find_spec("rehline"):
        return "ReHLine is not installed."
    from rehline import plqERM_Ridge

    def fit_rehline(X: np.ndarray, y: np.ndarray) -> None:
        """Fit ReHLine's SVM, with a column of ones for the intercept."""
        fit_quietly(plqERM_Ridge({"name": "svm"}, C=1.0), np.c_[X, np.ones(len(y))], y)

    rows = []
    for name in (*MID_SIZED, "mammography"):
        X, y = dense_subsample(folder, name, 8000)
        if len(y) >= 2000:
            tasks = {"ours": partial(native, X, y, 1e-6), "theirs": partial(fit_rehline, X, y)}
            (ours, _), (peer, _) = time_tasks(tasks, budget=1, pause=0.03).values()
            title = f"{name} ({X.shape[0]:,} × {X.shape[1]})"
            rows.append(
                ([title, three_digits(1e3 * ours), three_digits(1e3 * peer)], [peer / ours])
            )
    return table_with_means(["Data", "native (ms)", "ReHLine (ms)", "Speed-up"], [rows])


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
