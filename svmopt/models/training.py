"""What a model records of its training data, so that a check can recognise that data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmopt.data.arrays import Floats, Matrix, dense
from svmopt.data.kernels import Precomputed
from svmopt.errors import Message, Remedy
from svmopt.problems.multiclass import MulticlassProblem
from svmopt.problems.statement import Statement
from svmopt.storage.digests import codes_digest, matrix_digest, signs_digest


@dataclass(frozen=True, eq=False)
class Training:
    """The size, the hashes and the sample weights of a model's training data."""

    rows: int
    X_digest: str  # of X after encoding and before scaling
    y_digest: str | None  # None for one class
    sample_weight: Floats | None  # None if every weight is 1
    is_constrained: bool = False  # whether the primal was edited
    dropped: tuple[str, ...] = ()  # the text of each label that had no weight, and so is no class

    @staticmethod
    def of(svm: Statement, unscaled: Matrix | None, is_constrained: bool) -> Training:
        """Return the size, hashes and sample weights of a problem's training data.

        `unscaled` is X before scaling, or None if it was not scaled. `is_constrained` says whether
        the user changed the primal, as by adding constraints.
        """
        X = svm.X if unscaled is None else unscaled
        weights = _unless_all_ones(svm.sample_weight)
        return Training(X.shape[0], matrix_digest(X), y_digest(svm), weights, is_constrained)

    @staticmethod
    def of_multiclass(problem: MulticlassProblem, unscaled: Matrix | None = None) -> Training:
        """Return the size, hashes and sample weights of a multiclass problem's training data.

        `unscaled` is X before any scaling. For two classes the result equals that of their SVM.
        """
        X = problem.X if unscaled is None else unscaled
        if isinstance(problem.kernel, Precomputed):  # a statement makes the matrix symmetric
            half = dense(X) / 2
            X = half + half.T
        if problem.scheme.size == 2:
            labels = signs_digest(np.where(problem.codes == 1, 1.0, -1.0))
        else:
            labels = codes_digest(problem.codes)
        return Training(X.shape[0], matrix_digest(X), labels, _unless_all_ones(problem.weights))


def _unless_all_ones(weights: Floats) -> Floats | None:
    """Return the sample weights, or None if every one is 1."""
    return weights if np.any(weights != 1) else None


def y_digest(svm: Statement) -> str | None:
    """Return the hash of an SVM problem's labels or targets, or None if it has neither."""
    y = getattr(svm, "y", None)
    if y is None:
        return None
    return matrix_digest(y[:, None]) if svm.classes is None else signs_digest(y)


def not_trained_on(
    evidence: str, advice: str | Remedy = "A check needs the same rows in the same order."
) -> ValueError:
    """Return the error for data that differs from a model's training data, as `evidence` shows."""
    cause = f"This is not the data that the model was trained on: {evidence}."
    if isinstance(advice, Remedy):
        return ValueError(Message(cause, advice))
    return ValueError(f"{cause} {advice}")
