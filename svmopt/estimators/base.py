"""What the scikit-learn estimators share: reading X, and choosing the kernel."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_consistent_length, validate_data

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Matrix
from svmopt.data.kernels import Kernel, as_samples, named_kernel, scale_gamma
from svmopt.data.precomputed import require_square
from svmopt.display.words import listing, printable, shown


class KernelEstimator(BaseEstimator):
    """An estimator with the kernel arguments of ``SVC``. It is fitted once it has `fit_status_`."""

    kernel: Any
    degree: int
    coef0: float

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_status_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> tuple[Matrix, Any, Floats]:
        for name in ("fit_status_", "n_features_in_"):  # which this fit may never come to set
            self.__dict__.pop(name, None)
        inputs.require_same_order(X, y=y, sample_weight=sample_weight)
        y, X = y if _is_plain(y, 1) else validate_data(self, y=y), self._checked(X, reset=True)
        if X.shape[0] != len(y):
            check_consistent_length(X, y)
        if self.kernel == "precomputed":
            require_square(X)
        return X, y, as_sample_weights(sample_weight, len(y))

    def _checked(self, X: Any, *, reset: bool) -> Matrix:
        """Return X as a matrix, or as the samples of a kernel function if it is no table."""
        if callable(self.kernel):
            samples = as_samples(X)
            if samples.ndim != 2 or samples.dtype != float:
                return samples
        inputs.require_no_dates(X)
        wanted = {"accept_sparse": "csr", "dtype": np.float64, "order": "C"}
        try:
            X = validate_data(self, X, reset=reset, skip_check_array=_is_plain(X, 2), **wanted)
        except ValueError as error:  # scikit-learn quotes the names of columns as they are
            error.args = ("\n".join(map(printable, str(error).split("\n"))),)
            raise
        return inputs.as_matrix(X, copy=False)

    def _feature_names(self) -> tuple[str, ...] | None:
        """Return the names for a model file. The columns of a kernel's matrix are no features."""
        has_names = hasattr(self, "feature_names_in_") and self.kernel != "precomputed"
        return tuple(self.feature_names_in_) if has_names else None

    def _kernel_at(self, gamma: float | str, X: Matrix, weights: Floats) -> Kernel:
        if callable(self.kernel):
            return self.kernel
        if isinstance(gamma, str):
            if gamma not in ("scale", "auto"):
                raise ValueError(f'gamma must be "scale", "auto" or a number, not {shown(gamma)}.')
            is_scaled = gamma == "scale" and self.kernel not in ("linear", "precomputed")
            gamma = scale_gamma(X, weights) if is_scaled else 1 / X.shape[1]
        return named_kernel(self.kernel, gamma, self.degree, self.coef0)


def _is_plain(array: Any, ndim: int) -> bool:
    """Return whether scikit-learn would pass an array, which takes it a quarter of a small fit."""
    is_array = type(array) is np.ndarray and array.ndim == ndim and array.size > 0
    return is_array and array.dtype.kind in "biuf" and bool(np.isfinite(array).all())


def as_sample_weights(weights: Any, n: int) -> Floats:
    """Return n weights. As in scikit-learn, one number stands for them all."""
    return inputs.as_weights([weights] * n if isinstance(weights, Real) else weights, n)


def as_choice(value: Any, name: str, choices: tuple[str, ...]) -> str:
    """Return `value`, which must be one of the `choices`."""
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {listing(choices)}, not {shown(value)}.")
    return value
