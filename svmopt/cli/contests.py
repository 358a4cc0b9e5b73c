"""The report on a multiclass model: a line for each binary problem, and the worst in full.

The output and the JSON call a binary problem a contest.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from svmopt.cli.advice import advice
from svmopt.cli.data import label_names
from svmopt.cli.outcome import Outcome, constant_note, report_data
from svmopt.display.tables import Table
from svmopt.display.words import clipped, counted, listing
from svmopt.kkt.report import Report
from svmopt.models.model import Model
from svmopt.problems.multiclass import REST

_MOST_LINES = 45  # the pairs of ten classes
_LONGEST_NAME = 30


class Verdict(NamedTuple):
    """The KKT report of one binary problem of a multiclass model, and its certificate if any.

    `contest` is the problem's index. Row numbers refer to the whole file.
    """

    contest: int
    report: Report
    is_constant: bool
    certificate: dict[str, Any] | None = None


def sides(model: Model, contest: int) -> list[object]:
    """Return the positive and the negative label of a model's binary problem number `contest`.

    Under one-vs-rest the negative label is None, which stands for all the other classes.
    """
    names = label_names(model)
    return [None if k == REST else names[k] for k in model.scheme.class_pairs[contest]]


def summarise(model: Model, found: Iterable[Verdict]) -> Outcome:
    """Return the tables and JSON for the KKT checks of a multiclass model's binary problems.

    The outcome is ok if every check in `found` passed.
    """
    verdicts = []
    for verdict in found:
        notes = tuple(map(advice, verdict.report.notes))
        verdicts.append(verdict._replace(report=replace(verdict.report, notes=notes)))
    records = [_verdict_data(model, verdict) for verdict in verdicts]
    ranks = sorted(range(len(verdicts)), key=lambda k: _severity(verdicts[k].report), reverse=True)
    worst = verdicts[ranks[0]]
    listed = sorted(ranks[:_MOST_LINES])
    tables = [_overview(model, verdicts, listed), worst.report.table()]
    tables[1] = replace(tables[1], title=f"{_name(model, worst.contest)}: {tables[1].title}")
    problem = {"rows": len(model.sample_weight), "features": model.width}
    scheme = {"multi_class": "ovr" if model.scheme.against_rest else "ovo"}
    data = records[ranks[0]] | {
        "classes": label_names(model),
        "problem": problem | model.parameters.to_json() | scheme,
        "is_constant": model.is_constant,
        "contests": records,
    }
    return Outcome(tables, data, worst.report.ok)


def _verdict_data(model: Model, verdict: Verdict) -> dict[str, object]:
    """Return the classes, report and certificate of one binary problem for ``--json``."""
    data: dict[str, object] = {
        "classes": sides(model, verdict.contest),
        "report": report_data(verdict.report),
        "is_constant": verdict.is_constant,
    }
    if verdict.certificate:
        data["certificate"] = verdict.certificate
    return data


def _severity(report: Report) -> tuple[bool, float]:
    """Return a sort key that is largest for the failed report with the largest residual."""
    return not report.ok, report.residual


def _overview(model: Model, verdicts: Sequence[Verdict], listed: list[int]) -> Table:
    """Return a table with one line for each binary problem whose position is in `listed`."""
    has_proofs = verdicts[0].certificate is not None
    rows = [(_name(model, verdicts[k].contest), *_cells(verdicts[k])) for k in listed]
    header = ["contest", "support", "misclassified", "objective", "residual"]
    if has_proofs:
        header.append("proved gap")
    notes = []
    if len(listed) < len(verdicts):
        notes.append(f"These are the {len(listed)} of the largest residual; --json has them all.")
    constant = [_name(model, each.contest) for each in verdicts if each.is_constant]
    if model.is_constant:
        notes.append(constant_note(model.parameters))
    elif constant:
        way_out = constant_note(model.parameters).partition(". ")[2]
        notes.append(f"Constant, with w = 0: {listing(constant, str)}. {way_out}")
    passed = sum(each.report.ok for each in verdicts)
    title = f"{passed:,} of {counted(len(verdicts), 'contest')} passed the KKT check"
    return Table(title, rows, (*header, "check"), notes)


def _name(model: Model, contest: int) -> str:
    """Return the name of a binary problem, such as "setosa vs virginica" or "a vs the rest"."""
    names = ("the rest" if name is None else str(name) for name in sides(model, contest))
    return " vs ".join(clipped(name, _LONGEST_NAME) for name in names)


def _cells(verdict: Verdict) -> list[str]:
    """Return the figures and result of one binary problem's KKT check, as cells of a table row."""
    report = verdict.report
    cells = [
        f"{len(report.support):,}",
        f"{len(report.misclassified):,}",
        f"{report.primal_objective:.8g}",
        f"{report.residual:.1e}",
    ]
    if verdict.certificate:
        cells.append(f"{verdict.certificate['upper'] - verdict.certificate['lower']:.1e}")
    result = "ok" if report else "FAILED"
    cells.append(f"{result}, constant" if verdict.is_constant else result)
    return cells
