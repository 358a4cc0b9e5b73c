"""The verdict on a model of several classes: a line for each contest, and the worst in full."""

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
    """The check of one contest, in the row numbers of the whole file, and what it proved."""

    contest: int
    report: Report
    is_constant: bool
    certificate: dict[str, Any] | None = None


def sides(model: Model, contest: int) -> list[Any]:
    """Return the positive and the negative label of a contest. None is the rest."""
    names = label_names(model)
    return [None if k == REST else names[k] for k in model.scheme.class_pairs[contest]]


def judged(model: Model, found: Iterable[Verdict]) -> Outcome:
    """Return the tables and the figures of some contests. The check passes if all of theirs do."""
    verdicts = [
        each._replace(report=replace(each.report, notes=tuple(map(advice, each.report.notes))))
        for each in found
    ]
    records = [
        {"classes": sides(model, k), "report": report_data(report), "is_constant": is_constant}
        | ({"certificate": certificate} if certificate else {})
        for k, report, is_constant, certificate in verdicts
    ]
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


def _severity(report: Report) -> tuple[bool, float]:
    return not report.ok, report.residual


def _overview(model: Model, verdicts: Sequence[Verdict], listed: list[int]) -> Table:
    has_proofs = verdicts[0].certificate is not None
    rows = [
        (
            _name(model, contest),
            f"{len(report.support):,}",
            f"{len(report.misclassified):,}",
            f"{report.primal_objective:.8g}",
            f"{report.residual:.1e}",
            *([f"{proved['upper'] - proved['lower']:.1e}"] if proved else []),
            ("ok" if report else "FAILED") + ", constant" * is_constant,
        )
        for contest, report, is_constant, proved in (verdicts[k] for k in listed)
    ]
    header = "contest", "support", "misclassified", "objective", "residual"
    notes = [f"These are the {len(listed)} of the largest residual; --json has them all."]
    notes *= len(listed) < len(verdicts)
    if model.is_constant:
        notes.append(constant_note(model.parameters))
    elif constant := [_name(model, each.contest) for each in verdicts if each.is_constant]:
        way_out = constant_note(model.parameters).partition(". ")[2]
        notes.append(f"Constant, with w = 0: {listing(constant, str)}. {way_out}")
    passed = sum(each.report.ok for each in verdicts)
    title = f"{passed:,} of {counted(len(verdicts), 'contest')} passed the KKT check"
    return Table(title, rows, (*header, *["proved gap"] * has_proofs, "check"), notes)


def _name(model: Model, contest: int) -> str:
    names = ("the rest" if name is None else str(name) for name in sides(model, contest))
    return " vs ".join(clipped(name, _LONGEST_NAME) for name in names)
