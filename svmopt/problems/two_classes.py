"""What the statements that separate two classes share: their labels."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices
from svmopt.data.kernels import Kernel
from svmopt.data.samples import KernelSamples
from svmopt.display.words import counted, shown
from svmopt.problems.statement import Statement


class TwoClasses(Statement):
    """A statement on samples with the labels y, which are -1 and +1 for the two `classes`."""

    y: Floats
    classes: NDArray[Any]

    def __init__(self, X: Any, y: Any, kernel: Kernel) -> None:
        inputs.require_same_order(X, y=y)
        super().__init__(X, kernel)
        classes, signs = inputs.as_labels(y, self.X.shape[0])
        self._fill(classes=classes, y=signs)

    def gram(self) -> Floats:
        """Return the dual's matrix ``A[i, j] = y_i y_j k(x_i, x_j)``, shape (n, n).

        It is refused beyond 10,000 rows.
        """
        A = KernelSamples(self.X, self.kernel).gram()  # as given, and not about any centre
        A *= self.y
        A *= self.y[:, None]
        return A

    def misclassified(self, scores: Floats) -> Indices:
        return np.flatnonzero(((scores > 0) != (self.y > 0)) & (self.sample_weight > 0))

    def _data(self) -> dict[str, Any]:
        return super()._data() | {"y": self.classes[(self.y > 0).astype(int)]}

    def _weights(self, sample_weight: Any) -> Floats:
        weights = inputs.as_weights(sample_weight, len(self.y))
        for sign, label in zip((-1, 1), self.classes.tolist(), strict=True):
            if not np.any((self.y == sign) & (weights > 0)):
                raise ValueError(
                    f"Class {shown(label)} has no weight: sample_weight is zero on all its rows, "
                    "which leaves one class. Give some of them a positive weight."
                )
        return weights

    def _facts(self) -> list[tuple[str, str]]:
        counts = np.bincount(self.y > 0).tolist()
        return [
            (f"class {sign:+d}", f"{shown(label)} ({counted(count, 'row')})")
            for sign, label, count in zip((-1, 1), self.classes.tolist(), counts, strict=True)
        ] + super()._facts()
