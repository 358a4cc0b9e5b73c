"""``svmopt fit``: train, check and save."""

import os
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

from svmopt.cli import arguments, contests, problem
from svmopt.cli.arguments import refuse
from svmopt.cli.cluster import is_on_dask
from svmopt.cli.data import read_training, reading_record
from svmopt.cli.diagnostics import poor_fit_notes
from svmopt.cli.outcome import Outcome, report_table, solution_output
from svmopt.cli.outputs import require_output
from svmopt.cli.problem import classes_of
from svmopt.cli.terminal import tell
from svmopt.data.arrays import Matrix
from svmopt.display.words import listing, printable
from svmopt.errors import AccuracyWarning, NotSeparableError
from svmopt.models.model import Model
from svmopt.models.model_file import save
from svmopt.problems.multiclass import MulticlassProblem
from svmopt.problems.statement import Statement
from svmopt.readers.parquets import files_of
from svmopt.solvers.clock import Clock
from svmopt.solving import as_seconds, solve
from svmopt.storage import files
from svmopt.verification import verify

_MOST_WARNINGS = 3  # the table names every other binary problem that fails


def add_arguments(command: ArgumentParser) -> None:
    """Add the description and the arguments of ``svmopt fit`` to its parser."""
    command.usage = "%(prog)s DATA -o MODEL [options]"
    command.description = (
        "Train an SVM, save it and print its KKT report. If the check fails, the exit code is 1, "
        "and the model is saved without replacing another."
    )
    command.add_argument("data", metavar="DATA", help=arguments.DATA_OR_FOLDER_HELP)
    command.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    arguments.add_scheduler_option(command)
    problem_options = arguments.add_problem_options(command)
    problem_options.add_argument(
        "--multi-class", choices=["ovo", "ovr"], help="one-vs-one (default), or one-vs-rest"
    )
    _add_search_options(command)
    solving_options = arguments.add_solving_options(command, "stop with the best answer so far")
    solving_options.add_argument(
        "--solver", metavar="NAME", help="use this solver only, such as clarabel"
    )
    arguments.add_reading_options(command)


def _add_search_options(command: ArgumentParser) -> None:
    """Add ``--cv`` and the options of the cross-validation that chooses C and gamma."""
    add = command.add_argument_group("choosing C and gamma").add_argument
    add(
        "--cv",
        nargs="?",
        const=5,
        type=arguments.integer_at_least(2),
        metavar="FOLDS",
        help="choose C by cross-validation (5 folds unless given)",
    )
    add(
        "--grid",
        type=arguments.list_of(arguments.positive),
        metavar="C,C",
        help="(default 2^-5, 2^-3, ..., 2^11; for a regression, in units of the target's spread)",
    )
    add(
        "--scoring",
        metavar="NAME",
        help="a scikit-learn scorer (default accuracy, or squared error)",
    )
    add("--positive", metavar="LABEL", help="the positive class, for a scoring such as f1")
    add("--group", metavar="COLUMN", help="keep rows with the same entry here in the same fold")
    add("--seed", type=arguments.integer_at_least(0), help="shuffles the folds (default 0)")
    add(
        "--jobs",
        type=arguments.integer_at_least(1),
        metavar="N",
        help="the number of folds to run at once",
    )


def run(args: Namespace) -> Outcome:
    """Train on ``args.data`` and save the model, even if its KKT check fails."""
    _refuse_unused(args)
    inputs = files_of(args.data) if is_on_dask(args) else [args.data]
    require_output("-o", args.output, "model", files.is_model, inputs)
    data = read_training(args, args.task)
    tables = []
    results: dict[str, object] = {}
    notes: list[str] = []
    if args.cv:
        from svmopt.cli.selection import choose  # loads scikit-learn

        choice = choose(args, data)
        args = choice.args
        notes = choice.notes
        results["cross_validation"] = choice.figures
        tables.append(choice.table)
    stated, prepared = problem.build_problem(args, data)
    notes = [*prepared.notes, *notes]
    for note in notes:
        tell("note", note)
    preparation = prepared.preparation
    reading = reading_record(args, data)
    raw = preparation.encoded(data.X) if preparation.scaling else None
    if args.class_weight:
        reading["class_weight"] = classes_of(args, data, prepared.weights).factors.tolist()

    if isinstance(stated, MulticlassProblem):
        model, outcome = _fit_multiclass(args, stated, raw, prepared.feature_names)
    else:
        model, outcome = _fit(args, stated, raw)
    path = args.output if outcome.ok else _unused_path(args.output)
    save(model.for_files(preparation, reading), path)
    if outcome.ok:
        for note in poor_fit_notes(args, model, prepared, data.labels):
            tell("warning", note)
            notes.append(note)
    saved = f"Saved {path}." if outcome.ok else f"Saved {path}, although its check failed."
    if path != args.output:
        saved += f" The earlier {args.output} is unchanged."
    outcome = replace(outcome, parts=[*tables, *outcome.parts, printable(saved)])
    return outcome.adding(results | {"model": path, "notes": [*data.notes, *notes]})


def _fit(args: Namespace, svm: Statement, raw: Matrix) -> tuple[Model, Outcome]:
    """Solve and verify one problem, and return its model and the command's output.

    `raw` is X before scaling, or None if it was not scaled.
    """
    solution = solve(svm, args.solver, tol=args.tol, time_limit=args.time_limit)
    report, results = solution_output(solution, verify(solution, tol=args.tol))
    results |= {"classes": svm.classes, "solver": solution.solver}
    tables = [svm.table(), report_table(report, svm)]
    return solution.to_model(raw), Outcome(tables, results, report.ok)


def _fit_multiclass(
    args: Namespace, stated: MulticlassProblem, raw: Matrix, names: tuple[str, ...] | None
) -> tuple[Model, Outcome]:
    """Solve and verify each binary problem, and return the model and the command's output.

    `raw` is X before scaling, or None if it was not scaled. `names` are the features' names.
    """
    from svmopt.studies.multiclass import fit_multiclass  # loads joblib
    from svmopt.studies.workers import Workers

    workers = Workers(args.jobs, Clock(as_seconds(args.time_limit), 1))
    with _naming_overlap(stated):
        fit = fit_multiclass(stated, args.solver, args.tol, workers)
    for warning in fit.warnings[:_MOST_WARNINGS]:
        warnings.warn(warning, AccuracyWarning, stacklevel=1)
    reports = [report() for report in fit.reports]
    model = fit.to_model(names, raw)
    verdicts = (
        contests.Verdict(k, report, k in model.constants) for k, report in enumerate(reports)
    )
    outcome = contests.summarise(model, verdicts).adding({"solver": args.solver})
    return model, replace(outcome, parts=[model.table(), *outcome.parts])


@contextmanager
def _naming_overlap(stated: MulticlassProblem) -> Iterator[None]:
    """Turn a NotSeparableError in the block into a ValueError that names the classes."""
    try:
        yield
    except NotSeparableError as error:
        labels = stated.labels[sorted(set(stated.codes[error.witness > 0]))].tolist()
        raise ValueError(
            f"The classes {listing(labels)} are not separable, so no hard margin exists. "
            "Give -C a finite value."
        ) from None


def _refuse_unused(args: Namespace) -> None:
    """Raise ValueError for an option that this fit would ignore, such as -C with --cv."""
    problem.refuse_unused(args)
    if args.cv:
        refuse(args, "-C", "with --cv, which chooses C. List the values to try in --grid.")
        refuse(args, "--solver --time-limit", "with --cv. Choose C first, then fit with -C.")
    else:
        refuse(
            args,
            "--grid --scoring --positive --group --seed --jobs",
            "without --cv. Add --cv, or drop it.",
        )


def _unused_path(output: str) -> str:
    """Return where a model that failed its check can go without replacing any other."""
    if not files.is_model(output):
        return output
    path = Path(output)
    marks = (".failed" if k == 1 else f".failed-{k}" for k in count(1))
    names = (path.with_name(f"{path.stem}{mark}{path.suffix}") for mark in marks)
    return next(str(name) for name in names if not os.path.lexists(name))
