"""What every statement of a problem has: its samples, and its way to the standard form."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmopt.data import arrays, inputs
from svmopt.data.arrays import Floats, Immutable, Indices, Matrix, cached_property
from svmopt.data.dask import Chunked, in_memory
from svmopt.data.kernels import Kernel, Precomputed, kernel_name
from svmopt.data.rationals import exact_inputs
from svmopt.data.samples import KernelSamples, Samples, as_training_data, samples_of
from svmopt.display.tables import Table, Tabular
from svmopt.display.words import listing
from svmopt.errors import Remedy
from svmopt.problems.form import Form


class Statement(Immutable, Tabular, ABC):
    """A problem in its user's terms. A subclass checks its arguments and defines `form`."""

    #: The constructor's arguments besides the data, each an attribute that `_set` checks and fills.
    parameters: ClassVar[tuple[str, ...]] = ()
    #: The arguments that are kept in `given` where float64 loses them, for an answer in fractions.
    exact_arguments: ClassVar[tuple[str, ...]] = ()
    given: Mapping[str, NDArray[Any]] = {}
    #: Whether this is the statement of a solution that has constraints or terms added to it.
    lacks_edit = False
    remedy_if_constant: ClassVar[Remedy] = Remedy.KERNEL
    takes_chunks: ClassVar[bool] = False
    X: Matrix
    kernel: Kernel
    feature_names: tuple[str, ...] | None
    sample_weight: Floats
    #: The labels of a negative and of a positive score, or None if the score is the prediction.
    classes: NDArray[Any] | None = arrays.frozen(np.array([-1, 1]))

    def __init__(self, X: Any, kernel: Kernel) -> None:
        names = None if isinstance(kernel, Precomputed) else inputs.feature_names(X)
        if not self.takes_chunks:
            X = in_memory(X, type(self).__name__)
        X = as_training_data(X, kernel)
        self._fill(X=X, kernel=kernel, feature_names=names, samples=samples_of(X, kernel))

    @cached_property
    def samples(self) -> Samples:
        """The points that X and the kernel stand for."""
        return samples_of(self.X, self.kernel)

    @property
    @abstractmethod
    def form(self) -> Form:
        """The problem as builders, checks and solvers read it."""

    @property
    def intercepts(self) -> dict[str, tuple[float, ...]]:
        """The textbook's variables beside w, each with what it adds to the form's intercepts."""
        k = len(self.form.q)
        return {"b" if k == 1 else f"b{j}": tuple(row) for j, row in enumerate(np.eye(k))}

    @property
    def basis(self) -> Floats:
        """The matrix, shape (k, k), from the `intercepts` to the form's."""
        return np.array(list(self.intercepts.values()), float).reshape(2 * self.form.q.shape).T

    @property
    def remedy(self) -> Remedy:
        """What to try when the optimum is w = 0."""
        if self.form.loss.C == 0:
            return Remedy.POSITIVE_C
        return Remedy.SMALLER_L1 if self.form.penalty.l1 else self.remedy_if_constant

    def q_per_C(self) -> Floats:
        """Return the part of the form's q that grows with C, at C = 1."""
        return np.zeros(len(self.form.q))

    def by_sample(self, values: Any, *, signed: bool = False) -> Any:
        """Return an array or a cvxpy vector over the form's own rows as one over the samples."""
        return values

    def multipliers_of(self, alpha: Floats) -> Floats:
        """Return the user's alpha as the multipliers of the form's own rows."""
        return alpha

    def misclassified(self, scores: Floats) -> Indices:
        """Return the samples that these scores get wrong."""
        return np.zeros(0, np.intp)

    def replace(self, **changes: Any) -> Self:
        """Return this problem with some of the constructor's arguments changed.

        Data that does not change is shared, and is not checked again.
        """
        data, parameters = self._data(), {name: getattr(self, name) for name in self.parameters}
        if unknown := changes.keys() - data.keys() - parameters.keys():
            raise TypeError(
                f"{type(self).__name__} has no {listing(sorted(unknown))} to replace. "
                f"Choose from {', '.join([*sorted(data, key=len), *parameters])}."
            )
        if not changes.keys() & data.keys():
            other = self.with_attributes()
            other._set(**(parameters | changes))
        else:
            if np.all(self.given.get("sample_weight", self.sample_weight) == 1):
                parameters["sample_weight"] = None  # the default, which fits any number of rows
            other = type(self)(**(data | parameters | changes))
            if "X" not in changes:
                other._fill(feature_names=self.feature_names)
        other._keep(self.given, **changes)
        return other.under_edit() if self.lacks_edit else other

    def under_edit(self) -> Self:
        """Return this statement marked as part of an edited problem, which no call takes alone."""
        other = self.with_attributes()
        other._fill(lacks_edit=True, form=self.form)
        return other

    def subset(self, rows: Indices) -> Self:
        """Return the problem on increasing `rows`. A precomputed kernel loses other columns too."""
        part = np.ix_(rows, rows) if isinstance(self.kernel, Precomputed) else rows
        labels = {"y": self.y[rows]} if hasattr(self, "y") else {}
        other = self.with_attributes(X=self.X[part], **labels)
        if "X" in self.given:
            other._keep(other.given, X=self.given["X"][part])
        weights = self.given.get("sample_weight", self.sample_weight)
        return other.replace(sample_weight=weights[rows])

    def difference(self, other: Statement) -> str | None:
        """Name the first part in which two problems differ, or return None if they are equal."""
        if type(self) is not type(other):
            return f"kind ({type(self).__name__} and {type(other).__name__})"
        ours, theirs = self._arguments(), other._arguments()
        for name, value in ours.items():
            if not hasattr(value, "shape"):
                if value != theirs[name]:
                    return f"{name} ({value!r} and {theirs[name]!r})"
            elif value.shape != theirs[name].shape:
                return f"the shape of {name} ({value.shape} and {theirs[name].shape})"
            elif not _are_equal(value, theirs[name]):
                return name
        return None

    def loaded(self, subject: str) -> Self:
        """Return this problem with X in memory, for a `subject` that cannot work in passes."""
        is_chunked = isinstance(self.X, Chunked)
        return self.with_attributes(X=self.X.loaded(subject)) if is_chunked else self

    def with_feature_names(self, names: tuple[str, ...] | None) -> Self:
        """Return this problem with names for the columns of X. It shares its arrays."""
        other = self.replace()
        other._fill(feature_names=names)
        return other

    def with_attributes(self, **changes: Any) -> Self:
        """Return a copy with other attributes, which are not checked. It shares its arrays."""
        other = object.__new__(type(self))
        kept = {} if changes.keys() & {"X", "kernel"} else {"samples": self.samples}
        other._fill(**(self.__getstate__() | kept | changes))
        other._keep(self.given, **changes)
        return other

    def with_kernel_matrix(self, K: Floats) -> Self:
        """Return the same kernel problem, with its values ``K = k(X, X)`` cached for solves."""
        assert isinstance(self.samples, KernelSamples)
        other = copy.copy(self)
        other._fill(samples=self.samples.tabulated(K))
        return other

    def summary(self) -> str:
        """Return the problem in a line: ``569 x 30, linear, C=1, p=1``."""
        return " x ".join(f"{size:,}" for size in self.X.shape) + f", {self.model_summary()}"

    def model_summary(self) -> str:
        """Return the problem without its data: ``linear, C=1, p=1``."""
        return kernel_name(self.kernel)

    def table(self) -> Table:
        return Table(f"{type(self).__name__} ({self.summary()})", self._facts())

    def _facts(self) -> list[tuple[str, str]]:
        facts = [("non-zeros", f"{self.X.nnz:,}")] if sparse.issparse(self.X) else []
        if np.any((weights := vars(self).get("sample_weight", 1)) != 1):
            facts.append(("weights", f"{weights.min():g} to {weights.max():g}"))
        return facts

    def _data(self) -> dict[str, Any]:
        """Return the constructor's arguments that are not `parameters`."""
        return {"X": self.X, "kernel": self.kernel}

    def _set(self, **parameters: Any) -> None:
        self._fill(**parameters)

    def _keep(self, earlier: Mapping[str, NDArray[Any]], /, **arguments: Any) -> None:
        """Set `given` from new arguments, and from what was given `earlier` for the others."""
        new = {name: arguments[name] for name in self.exact_arguments if name in arguments}
        if "X" in new and (callable(self.kernel) or isinstance(self.X, Chunked)):
            new["X"] = None  # a function's samples need not be numbers, and chunks are not at hand
        given = {name: earlier[name] for name in earlier.keys() - new.keys()} | exact_inputs(
            new, self
        )
        if given or self.given:
            self._fill(given=given)

    def _weights(self, sample_weight: Any) -> Floats:
        weights = inputs.as_weights(sample_weight, self.X.shape[0])
        if not weights.any():
            raise ValueError("sample_weight is zero on every row. Give some a positive weight.")
        return weights

    def _require_origin(self) -> None:
        """Refuse a kernel matrix that had to be centred, which only a free intercept allows."""
        if self.samples.centre.any():
            raise ValueError(
                "This kernel is positive semidefinite only once it is centred, and this "
                "problem depends on the origin. Use a kernel such as exp(-gamma * D)."
            )

    def _arguments(self) -> dict[str, Any]:
        """Return all that makes this problem what it is."""
        state = self.__getstate__() | {"feature_names": None, "classes": None, "given": None}
        state.pop("lacks_edit", None)
        return {name: getattr(self, name) for name in self.parameters} | state

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name not in ("samples", "form")}


def _are_equal(X: Matrix, Z: Matrix) -> bool:
    if isinstance(X, Chunked):
        return X.equals(Z)
    return Z.equals(X) if isinstance(Z, Chunked) else arrays.are_equal(X, Z)


def require_statement(svm: object, caller: str) -> None:
    """Raise TypeError unless `svm` states a problem."""
    if isinstance(svm, Statement) and svm.lacks_edit:
        raise ValueError(
            f"{caller} got the .svm of an edited solution, which lacks the edit. Pass the edited "
            "primal where that is taken, or primal.svm for the problem without the edit."
        )
    if isinstance(svm, Statement):
        return
    hint = "Make one with SVM(X, y)."
    if hasattr(svm, "subject_to"):
        hint = "Pass its .svm, which leaves out whatever was added to it."
    elif hasattr(svm, "constraints") and not hasattr(svm, "svm"):
        hint = "A cvxpy problem has its own solve(), and verify takes it afterwards."
    elif isinstance(getattr(svm, "svm", None), Statement):
        is_edited = getattr(svm, "is_edited", False)
        hint = "It has an edit, which only its primal holds." if is_edited else "Pass its .svm."
    raise TypeError(f"{caller} takes an SVM first, not {type(svm).__name__}. {hint}")
