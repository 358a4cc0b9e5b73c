"""``svmopt predict``: print a label or a number for each row, and how good they are."""

from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

from svmopt.cli import arguments
from svmopt.cli.arguments import refuse
from svmopt.cli.cluster import is_on_dask
from svmopt.cli.data import label_names, places_of, read_for
from svmopt.cli.outcome import Outcome, constant_note
from svmopt.cli.terminal import tell
from svmopt.data.arrays import Floats, Indices, Matrix, squared_norms
from svmopt.data.kernels import RBF, Precomputed
from svmopt.display.tables import Table
from svmopt.display.words import clipped, printable
from svmopt.models.model import Model
from svmopt.models.model_file import load
from svmopt.problems.classification import OneClassSVM
from svmopt.readers import Dataset
from svmopt.readers.dataset import Labels


def add_arguments(command: ArgumentParser) -> None:
    """Add the description and the arguments of ``svmopt predict`` to its parser."""
    command.usage = "%(prog)s MODEL DATA [options]"
    command.description = (
        "Print the predicted label or number of each row. If DATA has labels, a confusion table "
        "or the error goes to standard error."
    )
    command.add_argument("model", metavar="MODEL", help="from svmopt fit, or saved in Python")
    command.add_argument("data", metavar="DATA", help=arguments.DATA_OR_FOLDER_HELP)
    command.add_argument(
        "--scores", action="store_true", help="add f(x), or a value for each class"
    )
    arguments.add_scheduler_option(command)
    arguments.add_reading_options(command, for_model=True)


def run(args: Namespace) -> Outcome:
    """Predict each row of ``args.data``, and measure the predictions if it has labels."""
    model = load(args.model)
    if model.classes is None:
        refuse(args, "--scores", "to a regression, whose predictions are its scores. Drop it.")
    data = read_for(model, args)
    if model.is_constant:
        tell("note", constant_note(model.parameters))
    scores = (_scores_on_dask if is_on_dask(args) else _scores)(model, data.X)
    shared = {"is_constant": model.is_constant, "notes": data.notes}
    if model.classes is None:
        summary, figures = _regression_metrics(scores, data)
        lines = "\n".join(map(repr, scores.tolist()))
        return Outcome([lines], figures | {"scores": scores} | shared, summary=summary)
    return _labels(model, scores, data, args.scores).adding(shared)


def _labels(model: Model, scores: Floats, data: Dataset, with_scores: bool) -> Outcome:
    """Return a classifier's output from its scores: a label for each row, and the accuracy.

    With `with_scores`, each line has the decision values too.
    """
    names = label_names(model)
    predicted = model.scheme.winners_of_decisions(scores, model.break_ties)
    texts = [printable(str(name)) for name in names]
    lines = [texts[k] for k in predicted.tolist()]
    if with_scores:
        rows = zip(lines, scores.reshape(len(lines), -1).tolist(), strict=True)
        lines = ["\t".join([line, *map(repr, row)]) for line, row in rows]
    summary, figures = _classification_metrics(names, predicted, data)
    if model.kind is OneClassSVM and not summary:
        outliers = predicted == 0
        summary = f"outliers: {outliers.mean():.3%} ({outliers.sum()}/{len(outliers)})"
    results = {"labels": names[predicted], "classes": names, **figures, "scores": scores}
    return Outcome(["\n".join(lines)], results, summary=summary)


def _scores_on_dask(model: Model, X: Matrix) -> Floats:
    """Compute the decision values of rows on Dask, chunk by chunk, and return them in memory."""
    from dask import compute, delayed

    encoding = model.encoding
    if not encoding:
        return np.asarray(model.decision_function(X))

    @delayed
    def scored(rows: Matrix) -> tuple[Floats, list[str]]:
        """Return one chunk's decision values, and notes on its missing values and new levels."""
        return _scores(model, rows), [*encoding.filled(rows), *encoding.unseen(rows)]

    scores, notes = zip(*compute(*map(scored, X.to_delayed())), strict=True)
    noted = [found for found in notes if found]
    if noted:
        tell("note", f"{len(noted):,} of {len(notes):,} chunks have notes. Those of the first:")
        for note in noted[0]:
            tell("note", note)
    return np.concatenate(scores)


def _scores(model: Model, X: Matrix) -> Floats:
    """Return the decision values of raw rows, which in LIBSVM text may have extra features."""
    d = model.width
    kernel_factors = None
    if not (model.encoding or X.shape[1] == d or isinstance(model.kernel, Precomputed)):
        # Extra features were 0 throughout training, so a scaling leaves them out and a dot product
        # misses them. They add equally to a row's squared distance from each support vector.
        if isinstance(model.kernel, RBF) and model.scaling is None:
            with np.errstate(over="ignore"):
                kernel_factors = np.exp(-model.kernel.gamma * squared_norms(X[:, d:]))
        X = X[:, :d]
    features = model.machines.check_input(model.preparation.apply(X))
    return model.machines.decisions(features, kernel_factors)


_MOST_COLUMNS = 30  # with more classes, the table shows only the commonest mistake of each
_LONGEST_NAME = 30


def _classification_metrics(
    names: Labels, predicted: Indices, data: Dataset
) -> tuple[str, dict[str, Any]]:
    """Return the confusion table and the accuracy, as text and for ``--json``.

    `predicted` holds indices into `names`. The text is empty if the data has no labels.
    """
    figures = dict.fromkeys(("accuracy", "weighted_accuracy", "confusion"))
    if data.labels is None:
        return "", figures
    truth = places_of(data.labels, names)
    right = truth == predicted
    counts = np.zeros((len(names), len(names)), np.intp)
    np.add.at(counts, (truth, predicted), 1)
    figures |= {"accuracy": right.mean(), "confusion": counts}
    text = f"accuracy: {right.mean():.3%} ({right.sum()}/{len(right)})"
    if data.weights is not None and data.weights.any():
        weighted = np.average(right, weights=data.weights)
        figures["weighted_accuracy"] = weighted
        text += f", weighted {weighted:.3%}"
    texts = [clipped(str(name), _LONGEST_NAME) for name in names]
    table = _confusion(texts, counts) if len(names) <= _MOST_COLUMNS else _mistakes(texts, counts)
    return f"{table.text()}\n{text}", figures


def _regression_metrics(predicted: Floats, data: Dataset) -> tuple[str, dict[str, Any]]:
    """Return RMSE, MAE and R², as text and for ``--json``. With no targets, the text is empty."""
    figures = dict.fromkeys(("rmse", "weighted_rmse", "mae", "r2"))
    if data.labels is None:
        return "", figures
    errors = predicted - data.labels
    squares = np.square(errors)
    variance = np.var(data.labels)
    figures |= {"rmse": np.sqrt(squares.mean()), "mae": abs(errors).mean()}
    text = f"root mean squared error: {figures['rmse']:.6g}"
    if data.weights is not None and data.weights.any():
        weighted = np.sqrt(np.average(squares, weights=data.weights))
        figures["weighted_rmse"] = weighted
        text += f", weighted {weighted:.6g}"
    text += f"\nmean absolute error: {figures['mae']:.6g}"
    if variance > 0:
        r2 = 1 - squares.mean() / variance
        figures["r2"] = r2
        text += f"\nR squared: {r2:.4f}"
    return text, figures


def _confusion(names: list[str], counts: Indices) -> Table:
    """Return the confusion matrix `counts` as a table, with the recall of each class."""
    rows = [
        (name, *map(str, row), _recall(row, k))
        for k, (name, row) in enumerate(zip(names, counts, strict=True))
    ]
    return Table("Confusion table", rows, ("true \\ predicted", *names, "right"))


def _mistakes(names: list[str], counts: Indices) -> Table:
    """Return a table of each class's size, recall and commonest wrong prediction."""

    def commonest(row: Indices) -> str:
        """Return the class with the largest count in a row of mistakes, and that count."""
        return f"{names[row.argmax()]} ({row.max()})" if row.any() else ""

    wrong = counts - np.diag(counts.diagonal())
    rows = [
        (names[k], str(counts[k].sum()), _recall(counts[k], k), commonest(wrong[k]))
        for k in np.flatnonzero(counts.any(axis=1)).tolist()
    ]
    header = "true", "rows", "right", "most often taken for"
    return Table("Confusion by class", rows, header, ["--json has the whole table."])


def _recall(row: Indices, k: int) -> str:
    """Return the recall of class k as a percentage, from its row of the confusion matrix."""
    return f"{row[k] / row.sum():.1%}" if row.any() else ""
