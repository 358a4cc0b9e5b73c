"""``svmopt check``: the certificate of our model file, or the audit of another library's."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from svmopt.answers.certificate import Certificate, certify
from svmopt.answers.certificate_file import is_certificate
from svmopt.answers.solution import Solution
from svmopt.cli import arguments, contests
from svmopt.cli.arguments import refuse
from svmopt.cli.data import label_names, places_of, read_for, training_labels
from svmopt.cli.outcome import Outcome, attributes, report_table, solution_output
from svmopt.cli.outputs import require_output
from svmopt.data.arrays import Indices, Matrix
from svmopt.display.progress import progress
from svmopt.display.words import listing
from svmopt.models.model import Model
from svmopt.models.model_file import load
from svmopt.models.training import not_trained_on
from svmopt.readers import Dataset
from svmopt.readers.dataset import Labels
from svmopt.readers.labels import find_label
from svmopt.storage.files import other_library
from svmopt.storage.values import Member
from svmopt.verification import verify

# The attributes of a certificate that --json prints.
_BOUNDS = "lower upper w_error b_interval"
_ROLES = "not_support on_margin outliers undecided"


def add_arguments(command: ArgumentParser) -> None:
    """Add the description and the arguments of ``svmopt check`` to its parser."""
    command.usage = "%(prog)s MODEL DATA [options]"
    command.description = (
        "Certify a model file, or audit another library's. The exit code is 1 if the model is not "
        "optimal, and 2 if DATA is not its training data."
    )
    add = command.add_argument
    add("model", metavar="MODEL", help="of svmopt, LIBSVM, ThunderSVM or LIBLINEAR")
    add("data", metavar="DATA", help="the data that it was trained on")
    add("--tol", type=arguments.positive, help="(default 1e-6, or 1e-3 for an audit)")
    add("--classes", nargs=2, metavar=("A", "B"), help="one pair (default: all)")
    add("--certificate", metavar="FILE", help="save the proof and the data, for svmopt/recheck.py")
    arguments.add_scheduler_option(command)
    add = command.add_argument_group("for another library's model").add_argument
    add("-C", type=arguments.positive, help="the C of its training, which the file lacks")
    add("--epsilon", type=arguments.non_negative, help="the -p that trained an epsilon-SVR")
    add("--nu", type=arguments.positive, help="the -n of its training, unless the alphas show it")
    add(
        "--numeric",
        metavar="COLUMN",
        action="append",
        help="a feature that looks like an identifier",
    )
    arguments.add_reading_options(command, for_model=True)


def run(args: Namespace) -> Outcome:
    """Run ``svmopt check``: test whether ``args.model`` is optimal on its training data.

    Returns the tables, the JSON and the verdict. Data other than the training data raises an error,
    and is not a failed check.
    """
    if other_library(args.model):
        from svmopt.cli.audit import audit_file  # loads the solvers

        refuse(args, "--certificate", "to another library's model, which is audited. Drop it.")
        return audit_file(args)
    return _certify(args)


def _certify(args: Namespace) -> Outcome:
    """Check the KKT conditions of an svmopt model file on ``args.data``, and bound the optimum.

    Returns the tables and JSON to print, which are ok if the KKT check passes.
    """
    model = load(args.model)
    refuse(
        args,
        "-C --nu --epsilon --numeric",
        "to an svmopt model, whose file states its problem. Drop it.",
    )
    chosen = _chosen_pair(model, args)
    if args.certificate is not None:
        _require_one_problem(model, chosen)
        require_output(
            "--certificate", args.certificate, "certificate", is_certificate, [args.data]
        )
    data = read_for(model, args)
    tol = args.tol or 1e-6
    X, y, codes = _training_data(model, data, args.data)
    if model.is_multiclass:
        assert y is not None  # only a one-class model is checked without labels
        solutions = Solution.from_contests(model, X, y)
        _require_weights(model, data, codes)
        verdicts = _verdicts(solutions, chosen, len(model.scheme), tol, args.certificate)
        return contests.summarise(model, verdicts).adding({"notes": data.notes})
    solution = Solution.from_model(model, X, y)
    _require_weights(model, data, codes)
    report, results = solution_output(solution, verify(solution, tol=tol))
    certificate = _certified(solution, args.certificate)
    results |= {"certificate": attributes(certificate, f"{_BOUNDS} {_ROLES}"), "notes": data.notes}
    return Outcome([report_table(report, solution.svm), certificate.table()], results, report.ok)


def _require_one_problem(model: Model, chosen: int | None) -> None:
    """Raise ValueError unless one binary problem is checked, since a certificate states one."""
    if model.is_multiclass and chosen is None:
        remedy = "Choose a pair with --classes A B."
        if model.scheme.against_rest:
            remedy = "Drop it, or save each of Solution.from_contests from Python."
        raise ValueError(
            f"--certificate saves one binary problem, and the model has more. {remedy}"
        )


def _certified(solution: Solution, path: str | None) -> Certificate:
    """Return the certificate of a solution, and save it at `path` if there is one."""
    certificate = certify(solution)
    if path is not None:
        certificate.save(path)
    return certificate


def _verdicts(
    solutions: Iterator[tuple[Indices, Solution]],
    chosen: int | None,
    count: int,
    tol: float,
    path: str | None,
) -> Iterator[contests.Verdict]:
    """Verify and certify each of `count` binary problems, or only number `chosen`.

    `solutions` yields each problem's rows and its solution. Yields a `Verdict` for each that is
    checked. The chosen problem's certificate is saved at `path`, if there is one.
    """
    with progress("check") as advance:
        for k, (rows, solution) in enumerate(solutions):
            if chosen in (None, k):
                report = verify(solution, tol=tol).renumbered(rows)
                certificate = _certified(solution, path)
                roles = {name: rows[at] for name, at in attributes(certificate, _ROLES).items()}
                proved = attributes(certificate, _BOUNDS) | roles
                yield contests.Verdict(k, report, solution.is_constant, proved)
            advance((k + 1) / count, f"{k + 1:,} of {count:,} contests")


def _chosen_pair(model: Model, args: Namespace) -> int | None:
    """Return the index of the binary problem that ``--classes`` names, or None without it."""
    if not model.is_multiclass or model.scheme.against_rest:
        refuse(args, "--classes", "to this model, which has no pairs to choose from. Drop it.")
    elif args.classes:
        names = label_names(model).tolist()
        found = (find_label(name, names) for name in args.classes)
        i, j = sorted(-1 if k is None else k for k in found)
        if not 0 <= i < j:
            raise ValueError(
                f"--classes needs two of {listing(names)}, not {listing(args.classes)}."
            )
        return model.scheme.class_pairs.index((i, j))
    return None


def _training_data(
    model: Model, data: Dataset, path: str
) -> tuple[Matrix, Labels | None, Indices | None]:
    """Return X, y in the model's own type of labels, and the index of each row's class.

    The indices are None without classes or labels. Only a one-class model may lack y: for any
    other, ValueError is raised, naming the data file `path`.
    """
    if data.labels is None and model.parameters.has_y:
        raise ValueError(
            f"{path} has no labels, and a check needs them. Name the training file, or point "
            "out its column of labels with --label."
        )
    X = data.X
    d = model.width
    if X.shape[1] > d and sparse.issparse(X) and not X[:, d:].count_nonzero():
        X = X[:, :d]  # LIBSVM text may spell out its zeros
    if data.labels is None or model.classes is None:
        return X, data.labels, None
    codes = places_of(data.labels, training_labels(model))
    labels = model.classes
    if model.dropped_labels:
        labels = np.array([*labels.tolist(), *model.dropped_labels], dtype=object)
    return X, labels[codes], codes


def _require_weights(model: Model, data: Dataset, codes: Indices | None) -> None:
    """Raise ValueError if the file's row weights are not those that trained the model.

    `codes` holds the index of each row's class, by which the class weights are applied first.
    """
    weights = data.weights
    if weights is None:
        return
    if codes is not None and "class_weight" in (model.reading or {}):
        factors = Member(model.reading, "reading")["class_weight"].floats(model.scheme.size)
        weights = weights * factors[codes]
    if not np.array_equal(weights, model.sample_weight):
        raise not_trained_on("the weights differ")
