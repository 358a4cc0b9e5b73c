"""The score functions of a trained model, which are all that prediction needs.

A machine is one score function ``f(x) = w @ x + b``, or ``sum_i beta_i k(x_i, x) + b`` with a
kernel. A model of more than two classes has several machines, and any other model has one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from svmopt._core.threads import slices
from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix, cached_property, dense
from svmopt.data.dask import by_rows
from svmopt.data.gram import KernelMatrix
from svmopt.data.kernels import Kernel, Precomputed, as_samples, is_function
from svmopt.display.words import listing
from svmopt.errors import RowError
from svmopt.pickling import State
from svmopt.problems.multiclass import MulticlassScheme

# The weight vectors are stored sparsely if they have more entries than this (8 MB) ...
_MIN_SPARSE_ENTRIES = 2**20
# ... and a smaller share of them than this is not 0.
_MAX_SPARSE_DENSITY = 0.4
# A shorter w is kept dense while the others are trained, since a sparse one takes time to make.
_MIN_PACKED_LENGTH = 1024
# Prediction holds this many scores at a time (8 MB) ...
_BLOCK_SCORES = 2**20
# ... but at least this many rows, to amortise its loops over the classes.
_MIN_BLOCK_ROWS = 256


class Machine(NamedTuple):
    """The decision function f(x) of one binary problem or regression.

    `rows` index its support vectors, `beta` holds their coefficients ``y * alpha``, and b is the
    intercept. w is None unless the kernel is linear. It is a vector, or after `packed` it may be a
    sparse column.
    """

    rows: Indices
    beta: Floats
    b: float
    w: Matrix | None
    is_constant: bool = False  # whether w is exactly 0

    def packed(self) -> Machine:
        """Return this machine with a long, mostly zero w as a sparse column, for `combine`.

        On sparse data each pair of classes uses few of the features, so a dense w for every pair
        could take far more memory than the data.
        """
        w = self.w
        if w is None or len(w) < _MIN_PACKED_LENGTH:
            return self
        used = np.flatnonzero(w)
        if len(used) >= _MAX_SPARSE_DENSITY * len(w):
            return self
        return self._replace(w=sparse.csc_array((w[used], used, [0, len(used)]), (len(w), 1)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Machines:
    """The decision functions f(x) of a model, which share their support vectors as in LIBSVM.

    A machine is the f(x) of one binary problem or regression, and beta is ``y * alpha``.

    Attributes
    ----------
    kernel : kernel or None
    n_features : int
        The number of columns of X.
    feature_names : tuple of str or None
    classes : ndarray or None
        The labels, increasing. A regression has none.
    support : ndarray of int, shape (s,)
        The training row of each support vector.
    support_classes : ndarray of int, shape (s,)
        The number of each one's class, which is 1 throughout in a regression and for one class.
        With more than two classes, the support vectors are sorted by class.
    support_vectors : matrix or None
        Those rows of X, or `support` itself for a precomputed kernel. A linear model may lack them.
    dual_coef : ndarray, shape (classes - 1, s) or (machines, s)
        Column i holds the beta of support vector i: against each other class in turn under
        one-against-one, and otherwise in each machine.
    intercepts : ndarray, shape (machines,)
    coef : matrix or None, shape (n_features, machines)
        With the linear kernel, each w in a column, so that a sparse row reads only its features.
    constants : tuple of int
        The machines whose w is exactly 0. With a kernel, their beta sums to that only to rounding.
    scheme : MulticlassScheme
        Which classes each machine separates.
    break_ties : bool
        Whether summed scores decide a tied vote. If not, the first class wins it.
    """

    kernel: Kernel
    n_features: int
    feature_names: tuple[str, ...] | None
    classes: NDArray[Any] | None
    support: Indices
    support_classes: Indices
    support_vectors: Matrix | None
    dual_coef: Floats
    intercepts: Floats
    coef: Matrix | None
    constants: tuple[int, ...] = ()
    scheme: MulticlassScheme = field(default=MulticlassScheme(2))
    break_ties: bool = False

    @staticmethod
    def combine(
        machines: Sequence[Machine],
        scheme: MulticlassScheme,
        *,
        kernel: Kernel,
        points: Matrix | None,
        codes: Indices,
        classes: NDArray[Any],
        n_features: int,
    ) -> Machines:
        """Merge the decision functions of a classifier, storing each support vector once.

        The ``rows`` of each of the `machines` index the samples `points` and their class numbers,
        `codes`. `scheme` says which classes each separates. The result has those indices as its
        `support`, sorted by class, and has no feature names.
        """
        rows = np.concatenate([machine.rows for machine in machines])
        owners = np.repeat(np.arange(len(machines)), [len(machine.rows) for machine in machines])
        height = scheme.size if scheme.against_rest else scheme.size - 1
        table = np.zeros((height, len(codes)))
        betas = np.concatenate([machine.beta for machine in machines])
        table[scheme.dual_coef_rows(owners, codes[rows]), rows] = betas
        support = np.flatnonzero(table.any(axis=0))
        support = support[np.argsort(codes[support], kind="stable")]
        return Machines(
            kernel=kernel,
            n_features=n_features,
            feature_names=None,
            classes=classes,
            support=support,
            support_classes=codes[support],
            support_vectors=None if points is None else points[support],
            dual_coef=table[:, support],
            intercepts=np.array([machine.b for machine in machines]),
            coef=_weight_columns(machines),
            constants=tuple(k for k, machine in enumerate(machines) if machine.is_constant),
            scheme=scheme,
        )

    def __len__(self) -> int:
        return len(self.intercepts)

    def __iter__(self) -> Iterator[Machine]:
        """Yield each machine. Its ``rows`` are its places in the table of support vectors."""
        columns = sparse.csc_array(self.coef) if sparse.issparse(self.coef) else self.coef
        for k in range(len(self)):
            places = np.flatnonzero(self.scheme.sides(k, self.support_classes))
            beta = self.dual_coef[
                self.scheme.dual_coef_rows(k, self.support_classes[places]), places
            ]
            is_used = beta != 0
            w = None if columns is None else dense(columns[:, [k]]).ravel()
            b = float(self.intercepts[k])
            yield Machine(places[is_used], beta[is_used], b, w, k in self.constants)

    def decision_function(self, X: ArrayLike | Matrix) -> Floats:
        """Validate X and return its decision values, lazily if X is Dask data.

        They are f(x), shape (m,), or with more than two classes a value for each class.
        """
        return by_rows(lambda rows: self.decisions(self.check_input(rows)), X)

    def predict(self, X: ArrayLike | Matrix) -> NDArray[Any]:
        """Validate X and return each row's predicted label, or f(x) in a regression.

        The result is lazy if X is Dask data.
        """
        return by_rows(lambda rows: self.predictions(self.check_input(rows)), X)

    def check_input(self, X: ArrayLike | Matrix) -> Matrix:
        """Return new rows as a matrix of the model's width, matching a data frame by column name.

        Under a kernel that is a function, the rows may be other objects, such as strings.
        """
        X = in_training_order(X, self.feature_names)
        return as_new_rows(X, self.kernel, self.n_features, self.support_vectors)

    @np.errstate(over="ignore", invalid="ignore")
    def products(self, X: Matrix) -> Floats:
        """Return ``f(x) - b`` for each row of a validated X, with a column for each binary model.

        The values are not checked for overflow.
        """
        if self.kernel is None:
            products = dense(X @ self.coef)
        elif len(self.dual_coef) == len(self):
            products = self._kernel_matrix.times(X, self.dual_coef.T)
        else:
            products = self._one_against_one_products(X)
        products[:, list(self.constants)] = 0
        return products

    @np.errstate(over="ignore", invalid="ignore")
    def scores(self, X: Matrix, kernel_factors: Floats | None = None) -> Floats:
        """Return f(x) for each row of a validated X, with a column for each binary model.

        `kernel_factors`, shape (m,), multiplies all the kernel values of each row. Raises RowError
        if a value overflows.
        """
        scores = self.products(X)
        if kernel_factors is not None:
            scores *= kernel_factors[:, None]
        scores += self.intercepts
        is_finite = np.isfinite(scores)
        if not is_finite.all():
            row = int(np.argwhere(~is_finite)[0, 0])
            raise RowError("The score of row ", row, " overflows. Scale X as it was in training.")
        return scores

    def decisions(self, X: Matrix, kernel_factors: Floats | None = None) -> Floats:
        """Return the decision values of a validated X: f(x), or one for each of several classes.

        A class's value is its f(x) under one-vs-rest. Under one-vs-one it is its votes, plus its
        summed f(x) mapped into (-1/3, 1/3). `kernel_factors`, shape (m,), multiplies all the kernel
        values of each row.
        """
        blocks = self._score_blocks(X, kernel_factors)
        return np.concatenate([self.scheme.decisions(scores) for scores in blocks])

    def predictions(self, X: Matrix) -> NDArray[Any]:
        """Return the predicted label of each row of a checked X, or f(x) in a regression."""
        if self.classes is None:
            return self.decisions(X)
        winners = [self.scheme.winners(scores, self.break_ties) for scores in self._score_blocks(X)]
        return self.classes[np.concatenate(winners)]

    def _score_blocks(self, X: Matrix, kernel_factors: Floats | None = None) -> Iterator[Floats]:
        """Yield f(x) of every binary model for one block of rows at a time, to bound the memory.

        `kernel_factors`, shape (m,), multiplies all the kernel values of each row.
        """
        height = max(_BLOCK_SCORES // len(self), _MIN_BLOCK_ROWS)
        if len(self) == 1 or X.shape[0] <= height:  # slicing would copy a sparse X
            yield self.scores(X, kernel_factors)
            return
        for rows in slices(X.shape[0], height):
            factors = None if kernel_factors is None else kernel_factors[rows]
            try:
                scores = self.scores(X[rows], factors)
            except RowError as error:
                raise error.moved(rows.start) from None
            yield scores

    @cached_property
    def _kernel_matrix(self) -> KernelMatrix:
        """The kernel between new rows and the support vectors."""
        return KernelMatrix(self.kernel, self.support_vectors)

    def _one_against_one_products(self, X: Matrix) -> Floats:
        """Return ``f(x) - b`` for each pair of classes, evaluating each kernel value only once."""
        size = self.scheme.size
        starts = np.searchsorted(self.support_classes, np.arange(size + 1)).tolist()
        # Row i of `machines_of` lists the machines of class i, in the order of `dual_coef`.
        numbers = np.zeros((size, size), np.intp)
        numbers[np.triu_indices(size, 1)] = np.arange(len(self))
        machines_of = (numbers + numbers.T)[~np.eye(size, dtype=bool)].reshape(size, -1)
        products = np.zeros((len(self), X.shape[0]))

        def add_tile(rows: slice, columns: slice, tile: Floats) -> None:
            """Add the terms of one tile of the kernel matrix to `products`, class by class."""
            for i in range(size):
                low = max(starts[i], columns.start)
                high = min(starts[i + 1], columns.stop)
                if low < high:
                    values = tile[:, low - columns.start : high - columns.start]
                    products[machines_of[i], rows] += self.dual_coef[:, low:high] @ values.T

        self._kernel_matrix.visit(X, add_tile)
        return products.T

    def __getstate__(self) -> State:
        """Return the fields as plain data, without the cached kernel matrix."""
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        return state | {"scheme": (self.scheme.size, self.scheme.against_rest)}

    def __setstate__(self, state: State) -> None:
        vars(self).update(state, scheme=MulticlassScheme(*state["scheme"]))

    @staticmethod
    def from_state(state: State) -> Machines:
        """Return a model's decision functions, rebuilt from the dict that pickling them stores."""
        machines = object.__new__(Machines)
        machines.__setstate__(state)
        return machines


def _weight_columns(machines: Sequence[Machine]) -> Matrix | None:
    """Return the w of each binary model as a column of a matrix, or None with a kernel.

    The matrix is sparse if it is large and mostly zero.
    """
    columns = [machine.w for machine in machines if machine.w is not None]
    if not columns:
        return None
    entries = columns[0].shape[0] * len(columns)
    nonzeros = sum(w.nnz if sparse.issparse(w) else np.count_nonzero(w) for w in columns)
    if entries > _MIN_SPARSE_ENTRIES and nonzeros < _MAX_SPARSE_DENSITY * entries:
        blocks = [sparse.csc_array(w.reshape(-1, 1)) for w in columns]
        return sparse.hstack(blocks, format="csc").tocsr()
    return np.column_stack([dense(w) for w in columns])


def in_training_order(X: ArrayLike | Matrix, trained: tuple[str, ...] | None) -> Matrix:
    """Return a data frame with its columns in the order of the `trained` names.

    X is returned as it is if either has no names. Raise ValueError if the names differ.
    """
    names = inputs.feature_names(X)
    if not (names and trained) or names == trained:
        return X
    missing = sorted(set(trained) - set(names))
    if missing:
        raise ValueError(f"X lacks the training columns {listing(missing)}. Add them.")
    extra = sorted(set(names) - set(trained))
    if extra:
        raise ValueError(f"X has columns that training did not: {listing(extra)}. Drop them.")
    return inputs.select_columns(X, trained)


def as_new_rows(
    X: ArrayLike | Matrix, kernel: Kernel, n_features: int, trained: Matrix | None
) -> Matrix:
    """Return rows to be scored as a matrix of `n_features` columns, or raise ValueError.

    Under a kernel that is a function they may be other objects, such as strings. Their width is
    then checked only if they and the training samples, `trained`, are tables of numbers.
    """
    if is_function(kernel):
        X = as_samples(X)
        if not (is_numeric_table(X) and is_numeric_table(trained)):
            return X
    else:
        X = inputs.as_matrix(X, copy=False)
    if X.shape[1] != n_features:
        each = "row" if isinstance(kernel, Precomputed) else "feature"
        raise ValueError(
            f"X has {X.shape[1]} columns, and the model needs {n_features}: one for each "
            f"training {each}."
        )
    return X


def is_numeric_table(samples: Matrix) -> bool:
    """Return whether the samples of a kernel function are rows of floats, and not other objects."""
    return samples.ndim == 2 and samples.dtype == float
