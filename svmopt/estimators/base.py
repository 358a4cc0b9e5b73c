"""What the scikit-learn estimators share: checking X, choosing the kernel, and saving."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Matrix, dense, frozen
from svmopt.data.kernels import Kernel, Precomputed, as_samples, named_kernel, scale_gamma
from svmopt.data.precomputed import require_square
from svmopt.display.words import clipped, listing, printable, shown
from svmopt.models import model_file
from svmopt.models.export import is_libsvm, save_libsvm
from svmopt.models.machines import Machines, is_numeric_table
from svmopt.models.model import Model
from svmopt.models.parameters import Parameters, require_storable
from svmopt.models.training import Training
from svmopt.pickling import State
from svmopt.problems.statement import Statement
from svmopt.storage.files import FilePath
from svmopt.studies.editing import EditFunction, as_edit, renumbered

# The words of NumPy's errors for an entry that is no number, which scikit-learn passes on.
_CONVERSION_ERRORS = ("could not convert", "float() argument", "too large to convert")


class KernelEstimator(BaseEstimator):
    """An estimator with the kernel arguments and the fitted attributes of ``SVC``.

    It is fitted once it has `fit_status_`. It predicts from its public attributes as they stand,
    so a change to `intercept_` counts.
    """

    #: The kind of problem that a subclass solves, and LIBSVM's name for it.
    _kind: ClassVar[type[Statement]]
    _libsvm_type: ClassVar[str]

    kernel: str | Callable[..., Floats]
    degree: int
    coef0: float
    edit: EditFunction | None

    # scikit-learn's tools fit a clone, and do not tell it which of the user's rows it gets.
    _is_clone = False

    # What a fit records, besides the public attributes.
    _kernel: Kernel
    _coef: Matrix | None  # as `Machines.coef`
    _constants: tuple[int, ...]  # as `Machines.constants`
    _parameters: dict[str, Any]  # as `Parameters.values`
    _training: Training | None  # None with a kernel function, whose samples cannot be hashed

    @property
    def coef_(self) -> Floats:
        """The w of each binary SVM or regression, one in each row. It needs the linear kernel."""
        check_is_fitted(self)
        if self._coef is None:
            raise AttributeError('coef_ exists only after a fit with kernel="linear".')
        return frozen(dense(self._coef).T)

    def save(self, path: FilePath, format: str = "svmopt") -> None:
        """Write a model file for `svmopt.load` or, with ``format="libsvm"``, for svm-predict.

        The file at `path` is replaced whole or not at all. `Solution.save` lists the models that
        each format cannot hold.
        """
        if is_libsvm(format):
            save_libsvm(self._machines(), path, self._libsvm_type)
        else:
            model_file.save(self._model(), path)

    def __sklearn_clone__(self) -> Self:
        clone: Self = super().__sklearn_clone__()
        clone._is_clone = True
        return clone

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_status_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def __getstate__(self) -> State:
        state = dict(super().__getstate__())
        if state.get("_training") is not None:
            state["_training"] = vars(state["_training"])
        return state

    def __setstate__(self, state: State) -> None:
        if state.get("_training") is not None:
            state["_training"] = Training(**state["_training"])
        super().__setstate__(state)

    def _record_machines(self, machines: Machines, X: Matrix) -> None:
        """Set `support_`, `dual_coef_`, `intercept_` and the like from the SVMs trained on X."""
        self.support_ = machines.support.astype(np.int32)
        if isinstance(machines.kernel, Precomputed):
            self.support_vectors_: Matrix = np.empty((0, 0))
        else:
            self.support_vectors_ = machines.support_vectors
        self.dual_coef_ = machines.dual_coef
        self.intercept_ = machines.intercepts
        self.shape_fit_ = X.shape
        self._kernel = machines.kernel
        self._coef = machines.coef
        self._constants = machines.constants

    def _machines(self) -> Machines:
        """Return the fitted kernel, support vectors, coefficients and intercepts as `Machines`."""
        check_is_fitted(self)
        is_precomputed = isinstance(self._kernel, Precomputed)
        return Machines(
            kernel=self._kernel,
            n_features=self.shape_fit_[-1],
            feature_names=self._feature_names(),
            support=self.support_.astype(np.intp),
            support_vectors=self.support_ if is_precomputed else self.support_vectors_,
            dual_coef=self.dual_coef_,
            intercepts=self.intercept_,
            coef=self._coef,
            constants=self._constants,
            **self._class_fields(),
        )

    def _class_fields(self) -> dict[str, Any]:
        """Return by name the classes, each support vector's class and the multiclass voting rule.

        A subclass implements this. The result is passed to `Machines` as keyword arguments.
        """
        raise NotImplementedError

    def _answer_fields(self) -> dict[str, Any]:
        """Return ``1 / |w|`` and the solver's name, where known, as named arguments of `Model`."""
        raise NotImplementedError

    def _model(self) -> Model:
        """Return the fitted estimator as a `Model`, or raise ValueError if no file can hold it."""
        machines = deepcopy(self._machines())  # a model makes its arrays read-only
        require_storable(self._kernel)
        if self._training is None:
            raise ValueError(
                "An earlier svmopt fitted this estimator, and kept no record of its data. Fit it "
                'again, or use format="libsvm". Nothing was written.'
            )
        parameters = Parameters(self._kind, self._kernel, self._parameters)
        return Model(parameters, machines, self._training, **self._answer_fields())

    def _start_fit(
        self, X: ArrayLike | Matrix, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Matrix, NDArray[Any], Floats]:
        """Forget any earlier fit, and return the checked X, y and sample weights."""
        for name in ("fit_status_", "n_features_in_"):  # a fit that fails must not leave them
            self.__dict__.pop(name, None)
        if not (isinstance(self.kernel, str) or callable(self.kernel)):
            raise ValueError(
                'kernel must be "rbf", "linear", "poly", "precomputed" or a function, not '
                f"{shown(self.kernel)}."
            )
        as_edit(self.edit)
        inputs.require_same_order(X, y=y, sample_weight=sample_weight)
        labels: Any = y if _is_finite_array(y, ndim=1) else validate_data(self, y=y)
        features = self._check_X(X, reset=True)
        if features.shape[0] != len(labels):
            check_consistent_length(features, labels)
        if self.kernel == "precomputed":
            require_square(features)
        return features, labels, as_sample_weights(sample_weight, len(labels))

    def _edit_on(self, rows: ArrayLike | None, n: int) -> EditFunction | None:
        """Return the edit for a fit on n rows, which have the numbers `rows` in the user's data."""
        if rows is None and not self._is_clone:
            return self.edit
        numbers = None if rows is None else inputs.as_column(rows, "rows", n, "rows")
        return None if self.edit is None else partial(renumbered, self.edit, numbers)

    def _check_X(self, X: ArrayLike | Matrix, *, reset: bool) -> Matrix:
        """Return X as a checked matrix, or as objects such as strings for a kernel function.

        With `reset`, record the number and names of its columns. Otherwise check them against those
        recorded in training.
        """
        if callable(self.kernel):
            samples = as_samples(X)
            if not is_numeric_table(samples):
                return samples
        inputs.require_no_dates(X)
        try:
            X = validate_data(
                self,
                X,
                reset=reset,
                skip_check_array=_is_finite_array(X, ndim=2),
                accept_sparse="csr",
                dtype=np.float64,
                order="C",
            )
        except (TypeError, ValueError, OverflowError) as error:
            raise _refusal_of_X(error) from None
        return inputs.as_matrix(X, copy=False)

    def _feature_names(self) -> tuple[str, ...] | None:
        """Return the names of the training features, or None. A precomputed kernel has none."""
        if self.kernel == "precomputed" or not hasattr(self, "feature_names_in_"):
            return None
        return tuple(self.feature_names_in_)

    def _make_kernel(self, gamma: float | str, X: Matrix, weights: Floats) -> Kernel:
        """Return the kernel that the arguments name, with gamma "scale" or "auto" taken from X."""
        if callable(self.kernel):
            return self.kernel
        if isinstance(gamma, str):
            if gamma not in ("scale", "auto"):
                raise ValueError(f'gamma must be "scale", "auto" or a number, not {shown(gamma)}.')
            is_scaled = gamma == "scale" and self.kernel not in ("linear", "precomputed")
            gamma = scale_gamma(X, weights) if is_scaled else 1 / X.shape[1]
        return named_kernel(self.kernel, gamma, self.degree, self.coef0)


def _is_finite_array(value: object, ndim: int) -> bool:
    """Return whether `value` is a non-empty NumPy array of finite numbers with `ndim` axes.

    Such an array skips scikit-learn's check, which would take a quarter of a small fit.
    """
    if type(value) is not np.ndarray or value.ndim != ndim or value.size == 0:
        return False
    return value.dtype.kind in "biuf" and bool(np.isfinite(value).all())


def _refusal_of_X(error: Exception) -> Exception:
    """Return an error from scikit-learn's check of X, made printable and with a remedy added.

    The original words stay, because scikit-learn's estimator checks look for them.
    """
    # scikit-learn quotes the names of columns as they are, control characters included.
    message = "\n".join(map(printable, str(error).split("\n")))
    if any(words in message for words in _CONVERSION_ERRORS):
        message = (
            f"X must be a table of numbers ({clipped(message, 100)}). Encode any text first, as "
            "with scikit-learn's OneHotEncoder."
        )
    return TypeError(message) if isinstance(error, TypeError) else ValueError(message)


def as_sample_weights(weights: ArrayLike | None, n: int) -> Floats:
    """Return n checked sample weights. As in scikit-learn, one number stands for them all."""
    return inputs.as_weights([weights] * n if isinstance(weights, Real) else weights, n)


def as_choice(value: object, name: str, choices: tuple[str, ...]) -> str:
    """Return `value` if it is one of `choices`, or raise ValueError about the argument `name`."""
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {listing(choices)}, not {shown(value)}.")
    return value
