"""The base class of `SVM`, `NuSVM`, `OneClassSVM` and `SVR`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from svmopt.data import arrays, inputs
from svmopt.data.arrays import Floats, Immutable, Indices, Matrix, cached_property
from svmopt.data.dask import Chunked, in_memory
from svmopt.data.kernels import Kernel, Precomputed, is_function, kernel_name
from svmopt.data.rationals import exact_inputs
from svmopt.data.samples import KernelSamples, Samples, as_training_data, samples_of
from svmopt.display.tables import Table, Tabular
from svmopt.display.words import listing
from svmopt.errors import Remedy
from svmopt.problems.form import Form

#: What a user may pass as X. A kernel function may take any objects, such as strings.
Data: TypeAlias = Any
#: A NumPy array or a cvxpy expression.
Vector = TypeVar("Vector", bound=Any)


class Statement(Immutable, Tabular, ABC):
    """An immutable SVM problem as its user stated it: the data and the parameters.

    A subclass checks its arguments and defines `form`, the problem in a standard form of margin
    constraints, which is all that solvers and checks read.
    """

    #: The names of the constructor's arguments besides the data. Each is also an attribute.
    parameters: ClassVar[tuple[str, ...]] = ()
    #: The arguments whose exact values are kept for `solve_exact`, if float64 rounds them.
    exact_arguments: ClassVar[tuple[str, ...]] = ()
    #: Those arguments as the user gave them, by name.
    given: Mapping[str, NDArray[Any]] = {}
    #: Whether this is the statement of a solution that has constraints or terms added to it.
    lacks_edit = False
    #: What to advise if the optimum is w = 0.
    remedy_if_constant: ClassVar[Remedy] = Remedy.KERNEL
    #: Whether Dask data stays in its chunks. If not, it is loaded into memory.
    takes_chunks: ClassVar[bool] = False
    X: Matrix
    kernel: Kernel
    feature_names: tuple[str, ...] | None
    sample_weight: Floats
    #: The labels of a negative and of a positive score, or None if the score is the prediction.
    classes: NDArray[Any] | None = arrays.frozen(np.array([-1, 1]))

    def __init__(self, X: Data, kernel: Kernel) -> None:
        names = None if isinstance(kernel, Precomputed) else inputs.feature_names(X)
        if not self.takes_chunks:
            X = in_memory(X, type(self).__name__)
        X = as_training_data(X, kernel)
        self._fill(X=X, kernel=kernel, feature_names=names, samples=samples_of(X, kernel))

    @cached_property
    def samples(self) -> Samples:
        """The training samples as points in the kernel's feature space."""
        return samples_of(self.X, self.kernel)

    @property
    @abstractmethod
    def form(self) -> Form:
        """The problem in the standard form that all kinds of SVM share, as a `Form`.

        That is a penalty on w, a loss on the slacks and a list of margin constraints. Builders,
        checks and solvers read it.
        """

    @property
    def intercepts(self) -> dict[str, tuple[float, ...]]:
        """The problem's scalar variables (b, rho, epsilon) by name, each with k coefficients.

        The solvers work with k intercepts that are linear in these variables, such as b - rho and b
        + rho in a nu-SVM. A variable's tuple holds its coefficient in each intercept.
        """
        k = len(self.form.q)
        return {"b" if k == 1 else f"b{j}": tuple(row) for j, row in enumerate(np.eye(k))}

    @property
    def basis(self) -> Floats:
        """The matrix, shape (k, k), from the variables b, rho or epsilon to the k intercepts.

        The solvers work with those intercepts, which in a nu-SVM are b - rho and b + rho.
        """
        return np.array(list(self.intercepts.values()), float).reshape(2 * self.form.q.shape).T

    @property
    def remedy(self) -> Remedy:
        """The advice to give the user if the optimum of this problem is w = 0."""
        if self.form.loss.C == 0:
            return Remedy.POSITIVE_C
        return Remedy.SMALLER_L1 if self.form.penalty.l1 else self.remedy_if_constant

    def q_per_C(self) -> Floats:
        """Return the derivative in C of q, the intercepts' coefficients in the objective.

        It has an entry for each intercept, and is 0 except for nu-SVR.
        """
        return np.zeros(len(self.form.q))

    def by_sample(self, values: Vector, *, signed: bool = False) -> Vector:
        """Convert a vector over the samples' margin constraints to one over the samples.

        A regression has two constraints for a sample, whose entries are added, or subtracted if
        `signed`. Any other problem has one, and returns `values` unchanged.
        """
        return values

    def multipliers_of(self, alpha: Floats) -> Floats:
        """Convert an alpha with an entry for each sample to a multiplier for each constraint.

        A regression splits its signed alpha between a sample's two margin constraints. Any other
        problem has one constraint for a sample, and returns `alpha` unchanged.
        """
        return alpha

    def misclassified(self, scores: Floats) -> Indices:
        """Return the indices of the samples that these scores misclassify; none without labels."""
        return np.zeros(0, np.intp)

    def replace(self, **changes: object) -> Self:
        """Return this problem with some of the constructor's arguments changed.

        Data that does not change is shared, and is not checked again.
        """
        data = self._data_arguments()
        parameters = {name: getattr(self, name) for name in self.parameters}
        unknown = changes.keys() - data.keys() - parameters.keys()
        if unknown:
            raise TypeError(
                f"{type(self).__name__} has no {listing(sorted(unknown))} to replace. "
                f"Choose from {', '.join([*sorted(data, key=len), *parameters])}."
            )
        if not changes.keys() & data.keys():
            other = self._copy()
            other._set_parameters(**(parameters | changes))
        else:
            if np.all(self.given.get("sample_weight", self.sample_weight) == 1):
                parameters["sample_weight"] = None  # the default, which fits any number of rows
            arguments: dict[str, Any] = data | parameters | changes
            other = type(self)(**arguments)
            if "X" not in changes:
                other._fill(feature_names=self.feature_names)
        other._keep_exact(self.given, **changes)
        return other.under_edit() if self.lacks_edit else other

    def under_edit(self) -> Self:
        """Return a copy of this problem, marked as lacking constraints or terms that a user added.

        It serves as the `svm` of a solution found with such additions. `solve` and other calls
        refuse the copy, because they would silently solve the problem without them.
        """
        other = self._copy()
        other._fill(lacks_edit=True, form=self.form)
        return other

    def subset(self, rows: Indices) -> Self:
        """Return the same problem on some of the samples, given by increasing indices.

        A precomputed kernel is cut down to the same columns too.
        """
        part = np.ix_(rows, rows) if isinstance(self.kernel, Precomputed) else rows
        labels = {"y": self.y[rows]} if hasattr(self, "y") else {}
        other = self._copy(X=self.X[part], **labels)
        if "X" in self.given:
            other._keep_exact(other.given, X=self.given["X"][part])
        weights = self.given.get("sample_weight", self.sample_weight)
        return other.replace(sample_weight=weights[rows])

    def difference(self, other: Statement) -> str | None:
        """Name the first part in which two problems differ, or return None if they are equal."""
        if type(self) is not type(other):
            return f"kind ({type(self).__name__} and {type(other).__name__})"
        ours = self._arguments()
        theirs = other._arguments()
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
        """Return this problem with Dask data loaded into memory.

        `subject` names the caller that needs the data in memory, for the error raised if the data
        is too large.
        """
        is_chunked = isinstance(self.X, Chunked)
        return self._copy(X=self.X.loaded(subject)) if is_chunked else self

    def _copy(self, **changes: object) -> Self:
        """Return a copy with some attributes replaced, which the caller must have checked."""
        other = object.__new__(type(self))
        kept = {} if changes.keys() & {"X", "kernel"} else {"samples": self.samples}
        other._fill(**(self.__getstate__() | kept | changes))
        other._keep_exact(self.given, **changes)
        return other

    def with_feature_names(self, names: tuple[str, ...] | None) -> Self:
        """Return the same problem with these names for the columns of X."""
        return self._copy(feature_names=names)

    def with_own_arrays(self) -> Self:
        """Return the same problem with copies of its arrays, for code that may overwrite them."""
        state = self.__getstate__()
        copies = {name: value.copy() for name, value in state.items() if hasattr(value, "shape")}
        other = self._copy(**copies)
        other._fill(samples=samples_of(other.X, other.kernel))
        return other

    def with_kernel_matrix(self, K: Floats) -> Self:
        """Return the same kernel problem, with its values ``K = k(X, X)`` cached for solves."""
        assert isinstance(self.samples, KernelSamples)
        return self._copy(samples=self.samples.tabulated(K))

    def summary(self) -> str:
        """Return a one-line description of the problem, such as ``569 x 30, linear, C=1, p=1``."""
        shape = " x ".join(f"{size:,}" for size in self.X.shape)
        return f"{shape}, {self.model_summary()}"

    def model_summary(self) -> str:
        """Return a one-line description of the kernel and parameters: ``linear, C=1, p=1``."""
        return kernel_name(self.kernel)

    def table(self) -> Table:
        """Return the table that ``repr`` and notebooks show for this problem."""
        return Table(f"{type(self).__name__} ({self.summary()})", self._table_rows())

    def _table_rows(self) -> list[tuple[str, str]]:
        """Return the (label, text) rows that describe the data in this problem's ``repr``."""
        facts = [("non-zeros", f"{self.X.nnz:,}")] if sparse.issparse(self.X) else []
        weights = vars(self).get("sample_weight", 1)
        if np.any(weights != 1):
            facts.append(("weights", f"{weights.min():g} to {weights.max():g}"))
        return facts

    def _data_arguments(self) -> dict[str, Any]:
        """Return the constructor's data arguments by name: X, the kernel, and any y."""
        return {"X": self.X, "kernel": self.kernel}

    def _set_parameters(self, **parameters: object) -> None:
        """Store the constructor's `parameters` as attributes. A subclass checks them first."""
        self._fill(**parameters)

    def _keep_exact(self, earlier: Mapping[str, NDArray[Any]], /, **arguments: object) -> None:
        """Store in ``self.given`` the exact values of those `arguments` that float64 rounds.

        `earlier` holds the exact values stored before, by name. They are kept for the arguments
        that are not passed.
        """
        new = {name: arguments[name] for name in self.exact_arguments if name in arguments}
        if "X" in new and (is_function(self.kernel) or isinstance(self.X, Chunked)):
            new["X"] = None  # a function's samples need not be numbers, and chunks are not at hand
        given = {name: earlier[name] for name in earlier.keys() - new.keys()}
        given |= exact_inputs(new, self)
        if given or self.given:
            self._fill(given=given)

    def _checked_weights(self, sample_weight: ArrayLike | None) -> Floats:
        """Check a `sample_weight` argument, and return it as a vector that is not all zero."""
        weights = inputs.as_weights(sample_weight, self.X.shape[0])
        if not weights.any():
            raise ValueError("sample_weight is zero on every row. Give some a positive weight.")
        return weights

    def _require_origin(self) -> None:
        """Raise ValueError if the kernel matrix is positive semidefinite only after centring.

        Centring leaves a problem unchanged only if it has a free intercept.
        """
        if self.samples.centre.any():
            raise ValueError(
                "This kernel is positive semidefinite only once it is centred, and this "
                "problem depends on the origin. Use a kernel such as exp(-gamma * D), where D "
                "is a matrix of distances."
            )

    def _arguments(self) -> dict[str, Any]:
        """Return the data and parameters by name, which `difference` compares between problems."""
        state = self.__getstate__() | {"feature_names": None, "classes": None, "given": None}
        state.pop("lacks_edit", None)
        return {name: getattr(self, name) for name in self.parameters} | state

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes to pickle: all but the cached samples and form."""
        return {name: v for name, v in vars(self).items() if name not in ("samples", "form")}


def _are_equal(X: Matrix, Z: Matrix) -> bool:
    """Return whether two dense, sparse or Dask matrices of one shape have equal entries."""
    if isinstance(X, Chunked):
        return X.equals(Z)
    return Z.equals(X) if isinstance(Z, Chunked) else arrays.are_equal(X, Z)


def require_statement(svm: object, caller: str) -> None:
    """Raise an error that names `caller`, unless `svm` is a problem such as an `SVM` or an `SVR`.

    The ``.svm`` of a solution found with added constraints or objective terms is refused too, since
    it lacks them.
    """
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
