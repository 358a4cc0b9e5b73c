"""``svmopt compare``: the backend table."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from svmopt.cli import arguments, problem
from svmopt.cli.advice import advice
from svmopt.cli.data import read_training
from svmopt.cli.outcome import Outcome, problem_data
from svmopt.cli.terminal import tell
from svmopt.problems.statement import Statement
from svmopt.studies.comparison import compare


def add_arguments(command: ArgumentParser) -> None:
    """Add the description and the arguments of ``svmopt compare`` to its parser."""
    command.usage = "%(prog)s DATA [options]"
    command.description = (
        "Run every backend, and verify what each claims. The exit code is 1 if no answer passes."
    )
    command.add_argument("data", metavar="DATA", help=arguments.DATA_HELP)
    arguments.add_problem_options(command)
    command.set_defaults(multi_class=None, cv=None)
    add = arguments.add_solving_options(command, "the time for each row of the table").add_argument
    add(
        "--solvers",
        type=arguments.list_of(str),
        metavar="A,B",
        help="backends, native or libsvm (default: native and all installed backends)",
    )
    add("--form", choices=["primal", "dual"], help="(default: both)")
    add(
        "--accuracies",
        type=arguments.list_of(arguments.positive),
        metavar="A,B",
        help="run each solver with its own tolerances at each of these, such as 1e-3,1e-6",
    )
    add(
        "--repeats",
        type=arguments.integer_at_least(1),
        default=1,
        metavar="N",
        help="run each row N times, and give the median time (default 1)",
    )
    add("--latex", action="store_true", help="print the table as LaTeX")
    arguments.add_reading_options(command)


def run(args: Namespace) -> Outcome:
    """Run ``svmopt compare``: solve one SVM on ``args.data`` with several solvers.

    Returns the table and JSON that compare them. The outcome is ok if any solution passes its KKT
    check.
    """
    problem.refuse_unused(args)
    if args.latex and args.json:
        raise ValueError("--latex and --json both set the format of the output. Keep one.")
    if args.form == "primal" and args.kernel != "linear":
        raise ValueError("A kernel SVM is compared by its dual. Drop --form primal.")
    data = read_training(args, args.task)
    svm, prepared = problem.build_problem(args, data)
    for note in prepared.notes:
        tell("note", note)
    assert isinstance(svm, Statement)  # more than two classes were refused
    forms = [args.form] if args.form else ["primal", "dual"]
    found = compare(
        svm,
        args.solvers,
        forms=forms,
        tol=args.tol,
        time_limit=args.time_limit,
        accuracies=args.accuracies,
        repeats=args.repeats,
    )
    rows = tuple(replace(row, error=row.error and advice(row.error, "compare")) for row in found)
    comparison = replace(found, rows=rows)
    notes = [*data.notes, *prepared.notes, *comparison.notes]
    results = {"problem": problem_data(svm), "backends": comparison.records(), "notes": notes}
    table = comparison.to_latex() if args.latex else comparison.table()
    return Outcome([table], results, any(row.report for row in rows))
