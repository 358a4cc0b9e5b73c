"""``svmopt predict``: one label, or one number, a row."""

from argparse import Namespace
from typing import Any

import numpy as np

from svmopt.cli import measures
from svmopt.cli.arguments import refuse
from svmopt.cli.cluster import is_on_dask
from svmopt.cli.data import label_names, read_for
from svmopt.cli.outcome import Outcome, constant_note
from svmopt.cli.terminal import tell
from svmopt.data.arrays import Floats, Matrix, squared_norms
from svmopt.data.kernels import RBF, Precomputed
from svmopt.display.words import printable
from svmopt.models.document import load
from svmopt.models.model import Model
from svmopt.models.multiclass import MulticlassModel
from svmopt.problems.one_class import OneClassSVM
from svmopt.readers import Dataset


def run(args: Namespace) -> Outcome:
    """Predict each row of ``args.data``, and measure the predictions if it has labels."""
    model = load(args.model)
    if model.classes is None:
        refuse(args, "--scores", "to a regression, whose predictions are its scores. Drop it.")
    data = read_for(model, args)
    if model.is_constant:
        tell("note", constant_note(model.outline))
    scores = (_scores_on_dask if is_on_dask(args) else _scores)(model, data.X)
    shared = {"is_constant": model.is_constant, "notes": data.notes}
    if model.classes is None:
        summary, figures = measures.of_numbers(scores, data)
        lines = "\n".join(map(repr, scores.tolist()))
        return Outcome([lines], figures | {"scores": scores} | shared, summary=summary)
    return _labels(model, scores, data, args.scores).adding(shared)


def _labels(
    model: Model | MulticlassModel, scores: Floats, data: Dataset, with_scores: bool
) -> Outcome:
    names, predicted = label_names(model), (scores > 0).astype(int)
    if isinstance(model, MulticlassModel):
        predicted = model.scheme.winners(scores, model.break_ties)
        scores = model.scheme.decisions(scores)
    spelt = [printable(str(name)) for name in names]
    lines = [spelt[k] for k in predicted.tolist()]
    if with_scores:
        rows = zip(lines, scores.reshape(len(lines), -1).tolist(), strict=True)
        lines = ["\t".join([line, *map(repr, row)]) for line, row in rows]
    summary, figures = measures.of_classes(names, predicted, data)
    if model.kind is OneClassSVM and not summary:
        outliers = predicted == 0
        summary = f"outliers: {outliers.mean():.3%} ({outliers.sum()}/{len(outliers)})"
    results = {"labels": names[predicted], "classes": names, **figures, "scores": scores}
    return Outcome(["\n".join(lines)], results, summary=summary)


def _scores_on_dask(model: Model | MulticlassModel, X: Any) -> Floats:
    from dask import compute, delayed

    if not (encoding := model.encoding):
        score: Any = model.scores if isinstance(model, MulticlassModel) else model.decision_function
        return score(X).compute()

    @delayed
    def scored(rows: Any) -> tuple[Floats, list[str]]:
        return _scores(model, rows), [*encoding.filled(rows), *encoding.unseen(rows)]

    scores, notes = zip(*compute(*map(scored, X.to_delayed())), strict=True)
    if noted := [found for found in notes if found]:
        tell("note", f"{len(noted):,} of {len(notes):,} chunks have notes. Those of the first:")
        for note in noted[0]:
            tell("note", note)
    return np.concatenate(scores)


def _scores(model: Model | MulticlassModel, X: Matrix) -> Floats:
    """Return each machine's f(x). Rows may have features beyond the model's, as in LIBSVM text."""
    d, prepared = model.width, model.preparation.apply
    if model.encoding or X.shape[1] == d or isinstance(model.kernel, Precomputed):
        return model.score_features(prepared(X))
    scores = model.score_features(prepared(X[:, :d]))
    # Such features were 0 throughout training, so a scaling leaves them out and a dot product
    # misses them. They add the same amount to a row's squared distance from every support vector.
    if isinstance(model.kernel, RBF) and model.scaling is None:
        with np.errstate(over="ignore"):
            decay = np.exp(-model.kernel.gamma * squared_norms(X[:, d:]))
        decay = decay if scores.ndim == 1 else decay[:, None]
        return np.where(decay < 1, model.b + decay * (scores - model.b), scores)
    return scores
