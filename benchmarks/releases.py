"""Time the main public calls of this checkout beside those of another, such as a release.

Usage: python benchmarks/releases.py DATA_FOLDER [OTHER_CHECKOUT] [--jobs NAME ...]

Each checkout runs in a process of its own, and the two take turns. The other checkout needs its
compiled core built in place. With no other checkout, the times of this one are printed as JSON,
which is how release-e5f6e7e.json was made, on two cores of an AMD EPYC.

This file and those that it imports must use only public names that every release has.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import cvxpy as cp
import dask.array as da
import numpy as np
from datasets import dense_subsample, gaussians, load, load_raw
from measuring import table_with_means, time_tasks

import svmopt
from svmopt.readers import read

ROUNDS = 2
#: A call that is ready to be timed.
Call = Callable[[], object]


def jobs(folder: Path) -> dict[str, Callable[[], Call]]:
    """Return, by name, functions that prepare a call and return it ready to be timed."""

    def problem(name: str, **options: object) -> svmopt.SVM:
        """Return an `SVM` on the data set of this name."""
        return svmopt.SVM(*load(folder, name), **options)

    def solving(name: str, **options: object) -> Call:
        """Return a call that states and solves an SVM."""
        X, y = load(folder, name)
        return lambda: svmopt.solve(svmopt.SVM(X, y, **options))

    def checking(check: Callable, name: str, **options: object) -> Call:
        """Return a call of `check` on an SVM that is solved beforehand."""
        solution = svmopt.solve(problem(name, **options))
        return lambda: check(solution)

    def reading_support(name: str, **options: object) -> Call:
        """Return a call that verifies a solved SVM and reads its support vectors."""
        solution = svmopt.solve(problem(name, **options))
        return lambda: svmopt.verify(solution).support

    def building(build: Callable, name: str, **options: object) -> Call:
        """Return a call that builds a primal or dual with `build`, and solves it."""
        svm = problem(name, **options)
        return lambda: build(svm).solve()

    def editing(name: str) -> Call:
        """Return a call that solves and verifies a primal with the constraint ``|w| <= 1``."""
        primal = svmopt.build_primal(problem(name))
        return lambda: svmopt.verify(svmopt.solve(primal.subject_to(cp.norm(primal.w) <= 1)))

    def comparing(name: str) -> Call:
        """Return a call that compares Clarabel and OSQP."""
        svm = problem(name)
        return lambda: svmopt.compare(svm, ["clarabel", "osqp"])

    def searching(name: str) -> Call:
        """Return a call that cross-validates a grid of C and gamma."""
        svm = svmopt.SVM(*dense_subsample(folder, name, 2000), kernel=svmopt.RBF(0.1))
        return lambda: svmopt.cross_validate(svm, [0.1, 1, 10, 100], gammas=[0.01, 0.1, 1])

    def fitting(name: str) -> Call:
        """Return a call that fits an `SVMClassifier`."""
        X, y = load_raw(folder, name)
        return lambda: svmopt.SVMClassifier().fit(X, y)

    def solving_relative(kind: Callable, name: str, **options: object) -> Call:
        """Return a call that states and solves another kind of SVM, on at most 2,000 rows."""
        X, y = dense_subsample(folder, name, 2000)
        data = (X,) if kind is svmopt.OneClassSVM else (X, y)
        return lambda: svmopt.solve(kind(*data, **options))

    def solving_exactly(name: str) -> Call:
        """Return a call that finds the optimum in fractions, on 200 rows."""
        svm = svmopt.SVM(*dense_subsample(folder, name, 200))
        return lambda: svmopt.solve_exact(svm)

    def following_path(name: str) -> Call:
        """Return a call that solves an SVM at ten values of C."""
        svm = problem(name)
        return lambda: svmopt.solve_path(svm, np.logspace(-3, 1, 10))

    def solving_on_dask(rows: int) -> Call:
        """Return a call that solves a linear SVM on a Dask array of ten chunks."""
        X, y = gaussians(rows)
        chunks = da.from_array(X, chunks=(rows // 10, -1))
        return lambda: svmopt.solve(svmopt.SVM(chunks, y))

    def predicting(name: str) -> Call:
        """Return a call that predicts the training rows with a fitted `SVMClassifier`."""
        X, y = load_raw(folder, name)
        classifier = svmopt.SVMClassifier().fit(X, y)
        return lambda: classifier.predict(X)

    def searching_classes(name: str) -> Call:
        """Return a call that fits an `SVMClassifierCV`."""
        X, y = load_raw(folder, name)
        return lambda: svmopt.SVMClassifierCV().fit(X, y)

    def reading(file: str) -> Call:
        """Return a call that reads a data file."""
        return lambda: read(folder / file)

    rbf = svmopt.RBF(0.05)
    lasso = svmopt.ElasticNet(1, 0)
    return {
        "solve, linear, heart_scale": lambda: solving("heart_scale"),
        "solve, linear, a9a": lambda: solving("a9a"),
        "solve, linear, p = 1.5, a9a": lambda: solving("a9a", p=1.5),
        "solve, RBF, heart_scale": lambda: solving("heart_scale", kernel=rbf),
        "solve, RBF, a5a": lambda: solving("a5a", kernel=rbf),
        "solve, L1, a1a": lambda: solving("a1a", penalty=lasso),
        "solve, nu-SVM, spambase": lambda: solving_relative(svmopt.NuSVM, "spambase", kernel=rbf),
        "solve, SVR, spambase": lambda: solving_relative(svmopt.SVR, "spambase", kernel=rbf),
        "solve, one class, spambase": lambda: solving_relative(
            svmopt.OneClassSVM, "spambase", kernel=rbf
        ),
        "solve, Dask, 200,000 rows": lambda: solving_on_dask(200_000),
        "solve_exact, heart_scale": lambda: solving_exactly("heart_scale"),
        "solve_path, a5a": lambda: following_path("a5a"),
        "verify, linear, heart_scale": lambda: reading_support("heart_scale"),
        "verify, linear, a9a": lambda: reading_support("a9a"),
        "verify, RBF, a9a": lambda: reading_support("a9a", kernel=rbf),
        "certify, linear, a9a": lambda: checking(svmopt.certify, "a9a"),
        "build_primal, a1a": lambda: building(svmopt.build_primal, "a1a"),
        "build_dual, a1a": lambda: building(svmopt.build_dual, "a1a"),
        "build_dual, RBF, heart_scale": lambda: building(
            svmopt.build_dual, "heart_scale", kernel=rbf
        ),
        "edit, heart_scale": lambda: editing("heart_scale"),
        "edit, a1a": lambda: editing("a1a"),
        "compare, heart_scale": lambda: comparing("heart_scale"),
        "cross_validate, RBF, svmguide1": lambda: searching("svmguide1"),
        "SVMClassifier, digits": lambda: fitting("digits"),
        "SVMClassifier.predict, digits": lambda: predicting("digits"),
        "SVMClassifierCV, digits": lambda: searching_classes("digits"),
        "read, a9a": lambda: reading("a9a.xz"),
        "read, magic04": lambda: reading("magic04.data.xz"),
        "read, adult": lambda: reading("adult-train.csv.xz"),
    }


def seconds_here(folder: Path, prefixes: list[str]) -> dict[str, float]:
    """Return the least time of each job whose name starts with one of `prefixes`."""
    chosen = {name: job for name, job in jobs(folder).items() if name.startswith(tuple(prefixes))}
    return {
        name: time_tasks({name: job()}, pause=0.02)[name].seconds for name, job in chosen.items()
    }


def seconds_in(checkout: Path, folder: Path, prefixes: list[str]) -> dict[str, float]:
    """Return `seconds_here` from a process that imports svmopt from `checkout`."""
    command = [sys.executable, __file__, str(folder), "--jobs", *prefixes]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    """Print the times of this checkout as JSON, or as a table beside those of another."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds the data sets")
    parser.add_argument("other", type=Path, nargs="?", help="the checkout to compare with")
    parser.add_argument("--jobs", nargs="*", default=[""], help="the starts of the jobs' names")
    arguments = parser.parse_args()
    if arguments.other is None:
        seconds = seconds_here(arguments.folder, arguments.jobs)
        print(json.dumps({name: float(f"{s:.3g}") for name, s in seconds.items()}, indent=2))
        return

    ours = []
    theirs = []
    for _ in range(ROUNDS):
        ours.append(seconds_in(Path(__file__).parents[1], arguments.folder, arguments.jobs))
        theirs.append(seconds_in(arguments.other, arguments.folder, arguments.jobs))
    rows = []
    for name in ours[0]:
        our_time = min(run[name] for run in ours)
        their_time = min(run[name] for run in theirs)
        rows.append(([name, f"{our_time:g}", f"{their_time:g}"], [our_time / their_time]))
    print(table_with_means(["Job", "Seconds", "The other's", "Ratio"], [rows], worst=max))


if __name__ == "__main__":
    main()
