"""The steps from raw rows to the features of a problem: an encoding, and then a scaling."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from svmopt.data.arrays import Matrix
from svmopt.models.encoding import Encoding
from svmopt.models.scaling import Scaling


@dataclass(frozen=True)
class Preparation:
    """The preprocessing that was fitted on the training rows. Either step may be absent."""

    encoding: Encoding | None = None
    scaling: Scaling | None = None

    def apply(self, X: Any) -> Matrix:
        """Return the features of raw rows."""
        return self.scaled(self.encoded(X))

    def encoded(self, X: Any) -> Any:
        return X if self.encoding is None else self.encoding.apply(X)

    def scaled(self, X: Matrix) -> Matrix:
        return X if self.scaling is None else self.scaling.apply(X)
