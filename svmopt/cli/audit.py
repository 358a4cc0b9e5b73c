"""``svmopt check`` on another library's model file: audit each of its binary classifiers."""

from argparse import Namespace
from functools import partial
from typing import Any

from svmopt.cli.arguments import given, refuse
from svmopt.cli.data import read_training
from svmopt.cli.kernel_files import checked_serials, is_numbered
from svmopt.cli.outcome import Outcome, attributes, problem_data
from svmopt.data.kernels import Precomputed
from svmopt.display.tables import Table
from svmopt.display.words import listing
from svmopt.readers import Dataset
from svmopt.storage.liblinear import LinearFile
from svmopt.storage.libsvm import ModelFile
from svmopt.studies.audit.candidate import Request
from svmopt.studies.audit.machines import EVERY
from svmopt.studies.audit.verdict import Audit, audits, excess_text, machine_name, read_foreign


def audit_file(args: Namespace) -> Outcome:
    """Compare a LIBSVM or LIBLINEAR model file with the optimum on its data, ``args.data``.

    Returns the tables and JSON to print. The outcome is ok if the objective of each binary model is
    within the tolerance of the optimum.
    """
    refuse(args, "--zero-based", "to another library's model, whose indices are those of its data.")
    model = read_foreign(args.model)
    if isinstance(model, LinearFile) and len(model.W) > 1:
        refuse(args, "--classes", "to a model that sets each class against the rest. Drop it.")
    is_regression = model.labels is None and model.formulation != "one_class"
    task = "regression" if is_regression else "classification"
    data = read_training(args, task, partial(_as_trained, model, args.data))
    parameters = given(**attributes(args, "C nu epsilon"))
    request = Request(data.X, data.labels, data.weights, parameters, _pair(args) or EVERY)

    # Each audit holds a copy of the data, so only the worst is kept whole.
    machines: list[dict[str, Any]] = []
    for result in audits(model, request, **given(tol=args.tol)):
        if all(result.excess > earlier["excess"] for earlier in machines):
            worst = result
        machines.append(_figures(result))
    results = {"problem": problem_data(worst.optimum.svm), "audit": _figures(worst)}
    tables = [_overview(machines), worst.table()] if len(machines) > 1 else [worst.table()]
    return Outcome(tables, results | {"audits": machines, "notes": data.notes}, worst.ok)


def _pair(args: Namespace) -> list[int] | None:
    """Return the two labels of ``--classes`` as integers, or None if it was not given."""
    if args.classes is None:
        return None
    try:
        return [int(label) for label in args.classes]
    except ValueError:
        raise ValueError(
            f"--classes needs this model's labels, which are whole, not {listing(args.classes)}."
        ) from None


def _as_trained(model: ModelFile | LinearFile, path: str, data: Dataset) -> Dataset:
    """Return the training data of a LIBSVM or LIBLINEAR model, which was read from `path`.

    With a precomputed kernel, the serial number that starts each row (LIBSVM's ``0:i``) is checked.
    """
    if isinstance(getattr(model, "kernel", None), Precomputed) and is_numbered(data):
        data = checked_serials(path, data)
    return data


def _figures(result: Audit) -> dict[str, Any]:
    """Return a model's objective, the optimum and the verdict on their gap, for ``--json``."""
    figures = attributes(result, "ok tol classes objective excess changed cause")
    return figures | {"optimum": result.optimum.objective}


def _overview(machines: list[dict[str, Any]]) -> Table:
    """Return a table with a line for each binary model, comparing it with the optimum.

    `machines` holds the figures of each model, as they are given to ``--json``.
    """
    rows = [
        (
            machine_name(machine["classes"]),
            f"{machine['objective']:.8g}",
            f"{machine['optimum']:.8g}",
            excess_text(machine["excess"]),
            f"{len(machine['changed']):,}",
            "ok" if machine["ok"] else "FAILED",
        )
        for machine in machines
    ]
    passed = sum(machine["ok"] for machine in machines)
    return Table(
        f"{passed:,} of {len(machines):,} machines are within tol={machines[0]['tol']:g}",
        rows,
        header=("classes", "objective", "optimum", "excess", "changed", "audit"),
        notes=["The one with the largest excess follows."],
    )
