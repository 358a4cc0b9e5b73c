"""``svmopt demo``: both problems, every backend and a KKT report, on real data."""

import textwrap
from argparse import ArgumentParser, Namespace

from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from svmopt.builders.dual import build_dual
from svmopt.builders.primal import build_primal
from svmopt.cli.outcome import Outcome, report_data
from svmopt.display.tables import Table
from svmopt.problems.classification import SVM
from svmopt.studies.comparison import compare
from svmopt.verification import verify


def add_arguments(command: ArgumentParser) -> None:
    """Add the description of ``svmopt demo``, which has no arguments, to its parser."""
    command.usage = "%(prog)s [options]"
    command.description = (
        "Build, solve and check an SVM on bundled data. It takes a few seconds, and writes no file."
    )


def run(args: Namespace) -> Outcome:
    """Build, solve, compare and verify an SVM on the breast-cancer data. Return the tables."""
    data = load_breast_cancer()
    svm = SVM(scale(data.data), data.target_names[data.target], C=1)
    primal = build_primal(svm)
    dual = build_dual(svm)
    primal.solve()
    dual.solve()
    comparison = compare(svm)
    report = verify(primal, dual)

    problems = Table(
        "Two cvxpy problems, solved by Clarabel",
        [
            ("build_primal(svm)", "min |w|^2/2 + C sum(xi)", f"{primal.value:.8f}"),
            ("build_dual(svm)", "max sum(alpha) - |sum(alpha y x)|^2/2", f"{dual.value:.8f}"),
        ],
    )
    claimed = sum(row.status == "optimal" for row in comparison)
    passed = sum(bool(row.report) for row in comparison)
    steps = {
        "State the problem: tell benign tumours from malignant ones by 30 standardised "
        "measurements (the Wisconsin breast-cancer data).": svm.table(),
        "Build the primal and the dual, and solve each alone. Their optimal values must "
        "meet.": problems,
        f"Compare the solvers at their default settings. Of {len(comparison)} runs, {claimed} "
        f'claim "optimal" and {passed} pass an independent check.': comparison.table(),
        "Check the KKT conditions, with (w, b) from the primal and alpha from the dual. No "
        "solver's status is consulted.": report.table(),
    }
    parts: list[Table | str] = []
    for number, (explanation, table) in enumerate(steps.items(), 1):
        parts += [textwrap.fill(f"{number}. {explanation}", 80, subsequent_indent="   "), table]
    parts.append("Next, on your own data: svmopt fit DATA -o MODEL")
    results = {
        "primal_value": primal.value,
        "dual_value": dual.value,
        "backends": comparison.records(),
        "report": report_data(report),
    }
    return Outcome(parts, results, report.ok)
