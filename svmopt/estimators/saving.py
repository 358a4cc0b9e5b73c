"""From a fitted classifier's machines to the model that a file holds."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmopt.data.arrays import Indices
from svmopt.kkt.report import Report
from svmopt.models.machines import Committee
from svmopt.models.model import Model, Training
from svmopt.models.predictor import Predictor
from svmopt.problems.statement import Statement


def model_of_pair(
    outline: Statement, committee: Committee, support: Indices, classes: NDArray[Any], width: int,
    feature_names: tuple[str, ...] | None, training: Training, report: Report,
) -> Model:  # fmt: skip
    """Return the one machine of two classes as `Solution.save` would hold it."""
    order, (b,) = np.argsort(support), committee.intercepts.tolist()
    beta, y = committee.coefficients[0, order], 2.0 * committee.codes[order] - 1
    if committee.kernel is None:
        w: Any = next(committee.members()).w
        weights, landmarks, squared_norm = w, None, float(w @ w)
    else:
        weights, landmarks, squared_norm = beta, committee.landmarks[order], _squared_norm(report)
    if committee.constants:
        weights, squared_norm = 0 * weights, 0.0
    predictor = Predictor(committee.kernel, weights, landmarks, b, classes, width, feature_names)
    per_score = 1 / math.sqrt(squared_norm) if squared_norm > 0 else math.inf
    return Model(outline, per_score, None, predictor, support[order], y * beta, y, training, {})


def _squared_norm(report: Report) -> float:
    """Return ``|w|² = sum alpha y f(x)``, in which b cancels. It needs no kernel values."""
    assert report.ledger is not None
    return float(report.ledger.alpha @ report.ledger.margin)
