"""The score functions of a scheme's contests, which share their support vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmopt._core.threads import slices
from svmopt.data.arrays import Floats, Indices, Matrix, dense
from svmopt.data.gram import KernelMatrix
from svmopt.data.kernels import Kernel
from svmopt.errors import RowError
from svmopt.models.predictor import finite_scores
from svmopt.problems.multiclass import MulticlassScheme

# Normals are stored sparsely if they have this many entries (8 MB), and most are 0.
_MANY_ENTRIES, _SPARSE_SHARE = 2**20, 0.4
# Prediction holds this many scores at a time (8 MB), but enough rows to amortise its loops.
_BLOCK_SCORES, _FEWEST_BLOCK_ROWS = 2**20, 256


class Member(NamedTuple):
    """The answer to one contest: ``beta = y alpha`` on its `rows`, b, and w if it is linear."""

    rows: Indices
    beta: Floats
    b: float
    w: Floats | None
    is_constant: bool = False


@dataclass(frozen=True, eq=False)
class Committee:
    """The members' scores, laid out as in LIBSVM.

    Attributes
    ----------
    counts : ndarray of int, shape (classes,)
        How many support vectors each class has.
    landmarks : matrix
        The support vectors, grouped by class. See `kernels.support_vectors`.
    coefficients : ndarray
        Each support vector's beta in a column: against each other class in turn, or else in each
        contest against the rest.
    intercepts : ndarray, shape (contests,)
    normals : matrix or None, shape (d, contests)
        With the linear kernel, each w in a column, so that a sparse row reads only its features.
    constants : tuple of int
        The contests whose w is exactly 0. With a kernel, their beta sums to that only to rounding.
    """

    scheme: MulticlassScheme
    kernel: Kernel
    counts: NDArray[Any]
    landmarks: Matrix
    coefficients: Floats
    intercepts: Floats
    normals: Matrix | None
    constants: tuple[int, ...]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({key.replace("tournament", "scheme"): state[key] for key in state})

    @property
    def codes(self) -> Indices:
        """The class of each support vector."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def members(self) -> Iterator[Member]:
        """Yield each contest's answer, whose `rows` are its places among the support vectors."""
        codes, normals = self.codes, self.normals
        columns = sparse.csc_array(normals) if sparse.issparse(normals) else normals
        for k, (i, j) in enumerate(self.scheme.class_pairs):
            places = np.flatnonzero(self.scheme.sides(k, codes))
            rivals = i + j - codes[places]
            lines = k if self.scheme.against_rest else rivals - (rivals > codes[places])
            beta = self.coefficients[lines, places]
            w = None if columns is None else dense(columns[:, [k]]).ravel()
            b = float(self.intercepts[k])
            yield Member(places[beta != 0], beta[beta != 0], b, w, k in self.constants)

    def scores(self, X: Matrix) -> Floats:
        """Return each contest's score for each row of a checked X, shape (m, contests)."""
        return self._scores(X, self._kernel_matrix())

    def decisions(self, X: Matrix) -> Floats:
        """Return `MulticlassScheme.decisions` for each row of a checked X."""
        return np.concatenate([self.scheme.decisions(part) for part in self._score_blocks(X)])

    def winners(self, X: Matrix, break_ties: bool) -> Indices:
        """Return `MulticlassScheme.winners` for each row of a checked X."""
        blocks = self._score_blocks(X)
        return np.concatenate([self.scheme.winners(part, break_ties) for part in blocks])

    def _score_blocks(self, X: Matrix) -> Iterator[Floats]:
        """Yield `scores` for one block of rows after another, so that they are never all held."""
        matrix = self._kernel_matrix()
        height = max(_BLOCK_SCORES // len(self.intercepts), _FEWEST_BLOCK_ROWS)
        if X.shape[0] <= height:  # slicing would copy a sparse X
            yield self._scores(X, matrix)
            return
        for rows in slices(X.shape[0], height):
            try:
                scores = self._scores(X[rows], matrix)
            except RowError as error:
                raise error.moved(rows.start) from None
            yield scores

    def _kernel_matrix(self) -> KernelMatrix | None:
        """Return the kernel against the support vectors, or None if the model is linear."""
        return KernelMatrix(self.kernel, self.landmarks) if self.normals is None else None

    @np.errstate(over="ignore", invalid="ignore")
    def _scores(self, X: Matrix, matrix: KernelMatrix | None) -> Floats:
        if matrix is None:
            products = dense(X @ self.normals)
        elif len(self.coefficients) == len(self.intercepts):
            products = matrix.times(X, self.coefficients.T)
        else:
            products = self._pair_products(X, matrix)
        products[:, list(self.constants)] = 0
        products += self.intercepts
        return finite_scores(products)

    def _pair_products(self, X: Matrix, matrix: KernelMatrix) -> Floats:
        """Evaluate the kernel once for each support vector, however many pairs share it."""
        size, ends = self.scheme.size, np.r_[0, np.cumsum(self.counts)].tolist()
        pairs = np.zeros((size, size), np.intp)
        pairs[np.triu_indices(size, 1)] = np.arange(len(self.intercepts))
        pairs = (pairs + pairs.T)[~np.eye(size, dtype=bool)].reshape(size, -1)  # of each class
        products = np.zeros((len(self.intercepts), X.shape[0]))

        def add(rows: slice, columns: slice, tile: Floats) -> None:
            for i in range(size):
                low, high = max(ends[i], columns.start), min(ends[i + 1], columns.stop)
                if low < high:
                    values = tile[:, low - columns.start : high - columns.start]
                    products[pairs[i], rows] += self.coefficients[:, low:high] @ values.T

        matrix.visit(X, add)
        return products.T


def laid_out(
    scheme: MulticlassScheme, codes: Indices, members: Sequence[Member]
) -> tuple[Indices, Indices, Floats]:
    """Return the rows that support any member, and a committee's `counts` and `coefficients`."""
    rows = np.concatenate([member.rows for member in members])
    lines = np.repeat(np.arange(len(members)), [len(member.rows) for member in members])
    if not scheme.against_rest:
        rivals = np.sum(scheme.class_pairs, axis=1)[lines] - codes[rows]
        lines = rivals - (rivals > codes[rows])
    table = np.zeros((scheme.size - 1 + scheme.against_rest, len(codes)))
    table[lines, rows] = np.concatenate([member.beta for member in members])
    support = np.flatnonzero(table.any(axis=0))
    support = support[np.argsort(codes[support], kind="stable")]
    return support, np.bincount(codes[support], minlength=scheme.size), table[:, support]


def constants_of(members: Sequence[Member]) -> tuple[int, ...]:
    """Return a committee's `constants`."""
    return tuple(k for k, member in enumerate(members) if member.is_constant)


def normals_of(members: Sequence[Member]) -> Matrix | None:
    """Return a committee's `normals`."""
    if members[0].w is None:
        return None
    normals = np.column_stack([member.w for member in members])  # type: ignore[misc]
    is_sparse = normals.size > max(_MANY_ENTRIES, np.count_nonzero(normals) / _SPARSE_SHARE)
    return sparse.csr_array(normals) if is_sparse else normals
