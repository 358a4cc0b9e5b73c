"""Run every backend on the hard cases, and write their profile and table into the docs.

Usage: python benchmarks/backends.py
"""

import sys
from importlib.metadata import version
from pathlib import Path

import matplotlib
from measuring import DOCS, publish, table, three_digits
from run import machine

from svmopt import compare, plot
from svmopt.studies.comparison.summaries import failure_seconds, percent

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cases.problems import hard_cases, hard_svm

TIME_LIMIT = 2  # seconds for each run, on problems of at most a few hundred rows
HEADER = ["Solver", "Form", "Verified", 'False "optimal"', "Unsupported", "Mean time, ms"]


def main() -> None:
    """Compare the backends, print the summary table, and write it and the profile to the docs."""
    matplotlib.use("agg")
    problems = {name: hard_svm(case) for name, case in hard_cases().items()}
    study = compare(problems, time_limit=TIME_LIMIT)
    rows = [
        [
            row.solver,
            row.form,
            percent(row.verified),
            row.false_optimal,
            row.unsupported,
            three_digits(1000 * row.mean_seconds),
        ]
        for row in study.summary().itertuples()
    ]
    conditions = (
        f"There are {study.subject}, `tol={study.tol:g}` and `time_limit={TIME_LIMIT:g}`, and a "
        f"failure costs {three_digits(failure_seconds(study, TIME_LIMIT))} s."
    )
    others = ", ".join(f"{name} {version(name)}" for name in ("ecos", "highspy", "osqp", "scs"))
    text = f"{table(HEADER, rows)}\n\n{conditions}\n{machine()}\nThe other backends: {others}."
    print(text)
    publish("profile", text)
    picture = plot.profile(study).figure
    picture.savefig(DOCS / "images" / "profile.png", dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    main()
