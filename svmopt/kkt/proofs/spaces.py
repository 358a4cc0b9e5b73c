"""Inner products and norms with rigorous error bounds, in input space or a kernel's feature space.

They are taken about a centre, which the intercepts make up for. A space also holds the primal point
of the proof: the candidate, moved if necessary to meet the constraints.
"""

from __future__ import annotations

import copy
import functools
import math
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from svmopt.data.arrays import (
    Floats,
    Indices,
    Matrix,
    dense,
    scale_rows,
    score_at,
    shifted,
    stacked,
)
from svmopt.data.dask import Chunked
from svmopt.data.kernels import RBF, Kernel, Polynomial, diagonal, support_vectors
from svmopt.kkt.proofs.balls import Ball, max_row_terms, product
from svmopt.kkt.proofs.kernel_error import (
    has_no_formula,
    kernel_block,
    kernel_product,
    polynomial_lengths,
    squared_lengths,
)
from svmopt.kkt.proofs.primal_point import Exact, enclosed, feasible_point
from svmopt.kkt.proofs.problem import Problem
from svmopt.kkt.proofs.rounding import above, gamma, root_above, up
from svmopt.problems.point import Point


class Vector(NamedTuple):
    """A vector of feature space, as balls around its coefficients v and their image K v.

    For the linear kernel both are the vector itself.
    """

    coefficients: Ball
    image: Ball

    def squared_length(self) -> float:
        """Return an upper bound on the squared length."""
        return np.maximum((self.coefficients * self.image).sum().high, 0.0)

    def scaled(self, factor: Ball) -> Vector:
        """Return this vector multiplied by a scalar."""
        return Vector(self.coefficients * factor, self.image * factor)

    def minus(self, other: Vector) -> Vector:
        """Return this vector minus another."""
        return Vector(self.coefficients - other.coefficients, self.image - other.image)


class Products(NamedTuple):
    """Enclosures of each sample's ``x @ w``, of the candidate w, and of ``v = sum alpha y x``."""

    products: Ball  # of every sample with w
    w: Vector  # the candidate
    v: Vector  # sum_r alpha_r y_r x_r, for the feasible alpha


class InputSpace:
    """Rigorous products and norms for the linear kernel, with the candidate's (w, b).

    Attributes
    ----------
    points : matrix
        The samples less the centre, and then the added constraints' rows.
    w, b : Ball
        The primal point, whose intercepts are about the centre.
    exact_point : (ndarray, ndarray)
        The same w and b in floats or fractions, with the intercepts about the origin.
    is_met : ndarray of bool
        The rows of the problem that this point is known to meet.
    moved : float
        A bound on the distance from its w to the candidate's.
    """

    def __init__(self, candidate: Point, X: Matrix, problem: Problem) -> None:
        self.X = X
        added = candidate.form.added
        centre = candidate.form.samples.centre
        # A constraint on b is about the origin, and would be rounded about any other centre.
        self.centre = np.zeros_like(centre) if added and added.g.sum(axis=1).any() else centre
        self.points = shifted(self.X, self.centre)
        w: Exact = candidate.w
        b: Exact = candidate.b
        self.w = Ball(w)
        self.moved = 0.0
        self.is_met = np.zeros(len(problem.y), bool)
        if added:
            self.points = stacked(self.points, added.G)
            is_held = ~problem.is_data_row if problem.can_scale else problem.loss.is_hard
            point = _feasible_primal(problem, np.flatnonzero(is_held), candidate, X)
            if point is not None:
                d = len(w)
                w = point[:d]
                b = point[d:]
                self.w = enclosed(w)
                self.is_met = is_held
                step = self.w - Ball(candidate.w)
                self.moved = root_above(Vector(step, step).squared_length())
        self.exact_point = w, b
        scores = np.array([self._centre_score(w, intercept) for intercept in b])
        self.b = Ball(scores, Ball(scores).radius_after(1))

    def training_products(self, v: Ball, support: Indices) -> Products:
        """Return enclosures of each training sample's ``x @ w``, of w, and of ``sum_j v_j x_j``.

        The sum is over the samples `support`. All samples are taken less their centre.
        """
        # Points are centred only if q sums to 0, and then the centre drops out of v.
        v = product(self.points[support].T, v, len(support))
        products = product(self.points, self.w, max_row_terms(self.points))
        return Products(products, Vector(self.w, self.w), Vector(v, v))

    def products(self, X: Matrix) -> Ball:
        """Return a ball around ``w @ (x - centre)`` for each row x of X."""
        X = shifted(X, self.centre)
        return product(X, self.w, max_row_terms(X))

    def lengths(self, X: Matrix | None = None) -> Floats:
        """Return an upper bound on each row's distance from the centre of the training samples.

        The rows are those of X, or by default the training samples and any added constraints.
        """
        return root_above(squared_lengths(self.points if X is None else shifted(X, self.centre)))

    def origin(self) -> tuple[Ball, float]:
        """Return the product of w with the origin after centring, and the origin's norm then.

        The centre is the point that was subtracted from every sample. The results are
        ``w @ (0 - centre)`` with an error bound, and an upper bound on ``|centre|``.
        """
        origin = np.zeros((1, len(self.centre)))
        return self.products(origin)[0], self.lengths(origin)[0]

    def gram(self, rows: Indices) -> Ball:
        """Return the inner products of all pairs of ``points[rows]``, each with an error bound."""
        Z = self.points[rows]
        lengths = root_above(squared_lengths(Z))
        sizes = above(np.outer(lengths, lengths), 1)
        return Ball(dense(Z @ Z.T), above(gamma(max_row_terms(Z) + 2) * sizes, 1))

    def where_w_exceeds(self, size: float) -> InputSpace:
        """Return a copy of this object without the features whose weight in w may be small.

        Feature j is kept if ``|w_j| > size`` holds even after allowing for the rounding error of w.
        Under an L1 penalty, this selects features whose optimal weight cannot be 0.

        Only the columns of `points` are dropped, while w and the centre keep every feature. So
        use the copy only for `points` and for their Gram matrix.
        """
        other = copy.copy(self)
        other.points = self.points[:, self._columns_above(size)]
        return other

    def _columns_above(self, size: float) -> Indices:
        """Return the indices j for which ``|w_j| > size``, even allowing for rounding error."""
        return np.flatnonzero(self.w.signed(np.sign(self.w.middle)).low > size)

    def _centre_score(self, w: Exact, b: float) -> float:
        """Return ``w @ centre + b`` with one rounding, or infinity if that overflows."""
        try:
            return score_at(self.centre, w, b)
        except OverflowError:
            return math.inf


class ChunkedSpace(InputSpace):
    """Rigorous products and norms for the linear kernel on Dask data, computed in one pass."""

    _lengths: Floats | None = None

    def training_products(self, v: Ball, support: Indices) -> Products:
        """Return enclosures of each training sample's ``x @ w``, of w, and of ``sum_j v_j x_j``.

        The sum is over the samples `support`. All samples are taken less their centre. The same
        pass over the Dask chunks caches their norms.
        """
        middle, radius = np.zeros((2, len(self.points)))
        middle[support] = v.middle
        radius[support] = v.radius
        found = self.points.map(_chunk_products, middle, radius, w=self.w)
        sums, *by_row = zip(*found, strict=True)
        *products, self._lengths = map(np.concatenate, by_row)
        v = functools.reduce(Ball.__add__, sums)
        return Products(Ball(*products), Vector(self.w, self.w), Vector(v, v))

    def lengths(self, X: Matrix | None = None) -> Floats:
        """Return an upper bound on each row's distance from the centre of the training samples.

        The rows are those of X, or by default the training samples, whose result is cached.
        """
        return self._lengths if X is None and self._lengths is not None else super().lengths(X)

    def where_w_exceeds(self, size: float) -> InputSpace:
        """Return a copy of this object without the features whose weight in w may be small.

        Feature j is kept if ``|w_j| > size`` holds even after allowing for the rounding error of w.
        No data is read now: the other columns are dropped from each Dask chunk when it is read.
        Use the copy only for `points` and for their Gram matrix.
        """
        other = copy.copy(self)
        other.points = self.points.mapped(itemgetter((slice(None), self._columns_above(size))))
        return other


def _chunk_products(
    X: Matrix, middle: Floats, radius: Floats, w: Ball
) -> tuple[Ball, Floats, Floats, Floats]:
    """Compute one Dask chunk's part of the products, for v given by `middle` and `radius`.

    Returns a ball around ``v @ X``, the middle and the radius of ``X @ w``, and an upper bound on
    the norm of each row.
    """
    products = product(X, w, max_row_terms(X))
    lengths = root_above(squared_lengths(X))
    rows = np.flatnonzero((middle != 0) | (radius != 0))
    v = product(X[rows].T, Ball(middle, radius)[rows], len(rows))
    return v, products.middle, products.radius, lengths


def _feasible_primal(problem: Problem, rows: Indices, candidate: Point, X: Matrix) -> Exact | None:
    """Return a stacked (w, b) near the candidate's that meets these rows exactly, or None."""
    assert candidate.form.added is not None
    points = stacked(X, candidate.form.added.G)[problem.index[rows]]
    parts = scale_rows(points, problem.y[rows]), problem.e[rows]
    A = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    high: Floats = problem.h.high
    h = np.where(problem.is_data_row, high, problem.h.middle)
    return feasible_point(A, h[rows], np.r_[candidate.w, candidate.b])


class FeatureSpace:
    """Rigorous bounds on inner products and norms in a kernel's feature space.

    It holds the training samples X, and a candidate's intercepts b and `coefficients` of w on those
    samples. The samples are not centred, and the candidate is not moved.
    """

    moved = 0.0
    is_met = np.False_

    @property
    def bounds_new_scores(self) -> bool:
        """Whether the Cauchy-Schwarz inequality bounds the score of a new point.

        A precomputed row does not hold k(x, x). A kernel function was tested on the training rows
        only, and may be indefinite once a new point is added.
        """
        return not has_no_formula(self.kernel)

    def __init__(self, candidate: Point, X: Matrix, kernel: Kernel) -> None:
        self.X = X
        self.kernel = kernel
        self.b = Ball(candidate.b)
        self.coefficients = candidate.w
        self.exact_point: tuple[Exact, Exact] = candidate.w, candidate.b

    def training_products(self, v: Ball, support: Indices) -> Products:
        """Return enclosures of w, of each sample's product with w, and of the dual's vector.

        That vector has the coefficients v on the samples `support`.
        """
        middle, radius = np.zeros((2, len(self.coefficients), 2))
        middle[:, 0] = self.coefficients
        middle[support, 1] = v.middle
        radius[support, 1] = v.radius
        rows = np.union1d(np.flatnonzero(self.coefficients), support)
        V = Ball(middle, radius)[rows]
        images = self.images(V, rows)
        return Products(images[0], *(Vector(V[:, k], images[k][rows]) for k in range(2)))

    def images(self, V: Ball, rows: Indices) -> list[Ball]:
        """Return a ball around ``K[:, rows] @ v`` for each of the two columns v of V."""
        kernel = self.kernel
        X = self.X
        KV = kernel_product(kernel, X, support_vectors(kernel, X, rows), V)
        return [KV[:, 0], KV[:, 1]]

    def products(self, X: Matrix) -> Ball:
        """Return a ball around the feature-space product of w with each row of X."""
        rows = np.flatnonzero(self.coefficients)
        return self.expansion(X, Ball(self.coefficients[rows]), rows)

    def expansion(self, X: Matrix, v: Ball, rows: Indices) -> Ball:
        """Return a ball around ``sum_j v_j k(x, x_j)`` over training `rows`, for each x in X."""
        kernel = self.kernel
        Z = support_vectors(kernel, self.X, rows)
        return kernel_product(kernel, X, Z, v[:, None])[:, 0]

    def lengths(self, X: Matrix | None = None) -> Floats:
        """Return an upper bound on ``sqrt(k(x, x))`` for each row of X, or each training sample."""
        kernel = self.kernel
        X = self.X if X is None else X
        if isinstance(kernel, RBF):
            return np.ones(X.shape[0])
        if isinstance(kernel, Polynomial):
            return polynomial_lengths(kernel, X)
        return root_above(diagonal(kernel, X))

    def origin(self) -> tuple[Ball, float]:
        """Return a ball around ``w @ 0``, and the distance from the origin to the samples' centre.

        Both are 0, since samples are not centred in a kernel's feature space.
        """
        return Ball(0.0), 0.0

    def gram(self, rows: Indices) -> Ball:
        """Return a ball around the kernel matrix of the training samples with these indices."""
        kernel = self.kernel
        X = self.X
        return kernel_block(kernel, X[rows], support_vectors(kernel, X, rows))


class MatrixSpace(FeatureSpace):
    """Rigorous kernel products for `certify`, with a user's matrix K that may need centring.

    K may be semidefinite only as ``K[i, j] - m[i] - m[j]``, where the vector m centres the samples
    in feature space. That matrix gives the same optima but for a shift of b, so the bounds are
    proved for it. If it is indefinite, or was not tested in full, every product with it gets an
    infinite error bound, so that nothing is proved from it.
    """

    def __init__(self, candidate: Point, X: Matrix, kernel: Kernel) -> None:
        super().__init__(candidate, X, kernel)
        self.m = candidate.form.samples.centre
        rows = np.arange(len(self.coefficients))
        samples = candidate.form.samples
        self.is_semidefinite = samples.is_tested and not samples.is_indefinite
        self.b += self.offset(Ball(self.coefficients), rows)

    def offset(self, v: Ball, rows: Indices) -> Ball:
        """Return a ball around the change of intercept that centring K causes.

        The weight vector has the coefficients v on the samples `rows`.
        """
        return (Ball(self.m[rows]) * v).sum()

    def images(self, V: Ball, rows: Indices) -> list[Ball]:
        """Return a ball around the centred ``K[:, rows] @ v`` for each of the two columns of V."""
        unknown = Ball(0.0, 0.0 if self.is_semidefinite else math.inf)
        return [
            Kv - Ball(self.m) * V[:, k].sum() - self.offset(V[:, k], rows) + unknown
            for k, Kv in enumerate(super().images(V, rows))
        ]

    def lengths(self, X: Matrix | None = None) -> Floats:
        """Return an upper bound on each training sample's norm under the centred kernel matrix."""
        return root_above(up(diagonal(self.kernel, self.X) - 2 * self.m))

    def gram(self, rows: Indices) -> Ball:
        """Return a ball around the centred kernel matrix of the samples with these indices."""
        return super().gram(rows) - Ball(self.m[rows]) - Ball(self.m[rows, None])


Space: TypeAlias = InputSpace | FeatureSpace


def space_of(candidate: Point, X: Matrix, kernel: Kernel, problem: Problem) -> Space:
    """Return the object that bounds inner products and norms for a proof about `candidate`.

    It is an `InputSpace` for the linear kernel, and a `FeatureSpace` for any other.
    """
    if kernel is None:
        is_chunked = isinstance(X, Chunked)
        return (ChunkedSpace if is_chunked else InputSpace)(candidate, X, problem)
    space = MatrixSpace(candidate, X, kernel)
    return (
        FeatureSpace(candidate, X, kernel) if space.is_semidefinite and not space.m.any() else space
    )
