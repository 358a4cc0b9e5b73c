"""What prediction needs, and nothing else of the training data."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Matrix, cached_property, frozen
from svmopt.data.dask import by_rows
from svmopt.data.gram import KernelMatrix
from svmopt.data.kernels import Kernel, Precomputed, as_samples
from svmopt.display.words import listing
from svmopt.errors import RowError


@dataclass(frozen=True, eq=False)
class Predictor:
    """The score ``f(x) = weights @ x + b``, or ``weights @ k(landmarks, x) + b`` with a kernel."""

    kernel: Kernel
    weights: Floats  # w, or alpha_j y_j for each landmark
    landmarks: Matrix | None  # the support vectors (see kernels.support_vectors); None if linear
    b: float
    classes: NDArray[Any] | None  # None in a regression
    width: int  # the number of columns of X
    feature_names: tuple[str, ...] | None

    def decision_function(self, X: Any) -> Floats:
        """Return f(x) for each row of X, shape (m,)."""
        return by_rows(self._scores, X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return ``classes[1]`` where f(x) > 0 and ``classes[0]`` elsewhere; or f(x) itself."""
        return by_rows(self._scores if self.classes is None else self._labels, X)

    def products(self, X: Matrix) -> Floats:
        """Return ``f(x) - b`` for each row of a matrix that is already checked."""
        if self.kernel is None:
            return X @ self.weights
        return self._kernel_matrix.times(X, self.weights)

    def matrix(self, X: Any) -> Matrix:
        """Return new points as a checked matrix, a data frame's columns matched by name."""
        X = in_training_order(X, self.feature_names)
        X = as_samples(X) if callable(self.kernel) else inputs.as_matrix(X, copy=False)
        if not callable(self.kernel) or (_is_table(X) and _is_table(self.landmarks)):
            require_width(X, self.width, self.kernel)
        return X

    @np.errstate(over="ignore", invalid="ignore")
    def _scores(self, X: Any) -> Floats:
        return finite_scores(self.products(self.matrix(X)) + self.b)

    def _labels(self, X: Any) -> NDArray[Any]:
        assert self.classes is not None
        return self.classes[(self._scores(X) > 0).astype(int)]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The kernel matrix is left behind: its layout belongs to the version that made it.
        vars(self).update({field.name: frozen(state[field.name]) for field in fields(self)})

    @cached_property
    def _kernel_matrix(self) -> KernelMatrix:
        return KernelMatrix(self.kernel, self.landmarks)


def in_training_order(X: Any, trained: tuple[str, ...] | None) -> Any:
    """Return a data frame with its columns matched to the `trained` names, and else X itself."""
    names = inputs.feature_names(X)
    if not (names and trained) or names == trained:
        return X
    if missing := sorted(set(trained) - set(names)):
        raise ValueError(f"X lacks the training columns {listing(missing)}.")
    if extra := sorted(set(names) - set(trained)):
        raise ValueError(f"X has columns that training did not: {listing(extra)}. Drop them.")
    return inputs.select_columns(X, trained)


def require_width(X: Matrix, width: int, kernel: Kernel) -> None:
    """Raise ValueError unless X has the columns of a model."""
    if X.shape[1] != width:
        each = "training row" if isinstance(kernel, Precomputed) else "training feature"
        raise ValueError(
            f"X has {X.shape[1]} columns, and the model needs {width}: one for each {each}."
        )


def _is_table(samples: Matrix) -> bool:
    return samples.ndim == 2 and samples.dtype == float


def finite_scores(scores: Floats) -> Floats:
    """Return one or more scores for each row, or raise ValueError if any has overflowed."""
    if not (finite := np.isfinite(scores)).all():
        row = int(np.argwhere(~finite)[0, 0])
        raise RowError("The score of row ", row, " overflows. Scale X as it was in training.")
    return scores
