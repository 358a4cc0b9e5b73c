"""The geometry that a proof needs, in the space where w lives: of the inputs, or of a kernel.

Lengths and inner products are taken about a centre, which the intercepts make up for. A space holds
the primal point of the proof: the candidate, moved if it must be to meet the constraints.
"""

from __future__ import annotations

import copy
import functools
import math
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from svmopt.answers.solution import Solution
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
from svmopt.data.kernels import RBF, Polynomial, diagonal, support_vectors
from svmopt.kkt.proofs.balls import Ball, most_terms, product
from svmopt.kkt.proofs.kernel_error import (
    is_taken_as_computed,
    kernel_block,
    kernel_product,
    polynomial_lengths,
    squared_lengths,
)
from svmopt.kkt.proofs.primal_point import Exact, enclosed, feasible_point
from svmopt.kkt.proofs.problem import Problem
from svmopt.kkt.proofs.rounding import above, gamma, root_above, up


class Vector(NamedTuple):
    """A vector by its coefficients v and their image: v itself, or K v with a kernel."""

    coefficients: Ball
    image: Ball

    def squared_length(self) -> float:
        """Return an upper bound on the squared length."""
        return np.maximum((self.coefficients * self.image).sum().high, 0.0)

    def scaled(self, factor: Ball) -> Vector:
        return Vector(self.coefficients * factor, self.image * factor)

    def minus(self, other: Vector) -> Vector:
        return Vector(self.coefficients - other.coefficients, self.image - other.image)


class Measured(NamedTuple):
    """What one pass over the training rows gives."""

    products: Ball  # of every sample with w
    w: Vector
    v: Vector


class InputSpace:
    """The linear kernel, for the candidate `solution`.

    Attributes
    ----------
    points : matrix
        The samples less the centre, and then the added constraints' rows.
    w, b : Ball
        The primal point, whose intercepts are about the centre.
    is_met : ndarray of bool
        The rows of the problem that this point is known to meet.
    moved : float
        A bound on the distance from its w to the candidate's.
    """

    def __init__(self, solution: Solution, problem: Problem) -> None:
        self.svm, added, centre = solution.svm, solution.form.added, solution.form.samples.centre
        # A constraint on b is about the origin, and would be rounded about any other centre.
        self.centre = np.zeros_like(centre) if added and added.g.sum(axis=1).any() else centre
        self.points = shifted(self.svm.X, self.centre)
        w, b = solution.point.w, solution.point.b
        self.w, self.moved, self.is_met = Ball(w), 0.0, np.zeros(len(problem.y), bool)
        if added:
            self.points = stacked(self.points, added.G)
            is_held = ~problem.is_own if problem.can_stretch else problem.loss.is_hard
            point = _meeting(problem, np.flatnonzero(is_held), solution)
            if point is not None:
                w, b = np.split(point, [len(w)])
                self.w, self.is_met = enclosed(w), is_held
                step = self.w - Ball(solution.point.w)
                self.moved = root_above(Vector(step, step).squared_length())
        scores = np.array([self._centre_score(w, intercept) for intercept in b])
        self.b = Ball(scores, Ball(scores).blurred(1))

    def measure(self, v: Ball, support: Indices) -> Measured:
        """Measure w, and the combination v of the points `support`, from a feasible alpha."""
        # Points are centred only if q sums to 0, and then the centre drops out of v.
        v = product(self.points[support].T, v, len(support))
        products = product(self.points, self.w, most_terms(self.points))
        return Measured(products, Vector(self.w, self.w), Vector(v, v))

    def products(self, X: Matrix) -> Ball:
        """Return ``w @ (x - centre)`` for each row of X."""
        X = shifted(X, self.centre)
        return product(X, self.w, most_terms(X))

    def lengths(self, X: Matrix | None = None) -> Floats:
        """Return an upper bound on the distance from the centre to each row of X, or each point."""
        return root_above(squared_lengths(self.points if X is None else shifted(X, self.centre)))

    def origin(self) -> tuple[Ball, float]:
        """Return the origin's entry of `products` and of `lengths`."""
        origin = np.zeros((1, len(self.centre)))
        return self.products(origin)[0], self.lengths(origin)[0]

    def gram(self, rows: Indices) -> Ball:
        """Return the inner products of these points."""
        Z = self.points[rows]
        lengths = root_above(squared_lengths(Z))
        sizes = above(np.outer(lengths, lengths), 1)
        return Ball(dense(Z @ Z.T), above(gamma(most_terms(Z) + 2) * sizes, 1))

    def where_w_exceeds(self, size: float) -> InputSpace:
        """Return this space with its points cut to the columns in which ``|w| > size``."""
        other = copy.copy(self)
        other.points = self.points[:, self._columns_above(size)]
        return other

    def _columns_above(self, size: float) -> Indices:
        return np.flatnonzero(self.w.signed(np.sign(self.w.middle)).low > size)

    def _centre_score(self, w: Exact, b: float) -> float:
        try:
            return score_at(self.centre, w, b)
        except OverflowError:
            return math.inf


class ChunkedSpace(InputSpace):
    """The linear kernel on Dask data. One pass takes each chunk's part of every product."""

    _lengths: Floats | None = None

    def measure(self, v: Ball, support: Indices) -> Measured:
        middle, radius = np.zeros((2, len(self.points)))
        middle[support], radius[support] = v.middle, v.radius
        found = self.points.map(_measured_chunk, middle, radius, w=self.w)
        sums, *by_row = zip(*found, strict=True)
        *products, self._lengths = map(np.concatenate, by_row)
        v = functools.reduce(Ball.__add__, sums)
        return Measured(Ball(*products), Vector(self.w, self.w), Vector(v, v))

    def lengths(self, X: Matrix | None = None) -> Floats:
        return self._lengths if X is None and self._lengths is not None else super().lengths(X)

    def where_w_exceeds(self, size: float) -> InputSpace:
        other = copy.copy(self)
        other.points = self.points.mapped(itemgetter((slice(None), self._columns_above(size))))
        return other


def _measured_chunk(X: Matrix, middle: Floats, radius: Floats, w: Ball) -> tuple[Any, ...]:
    products, lengths = product(X, w, most_terms(X)), root_above(squared_lengths(X))
    rows = np.flatnonzero((middle != 0) | (radius != 0))
    v = product(X[rows].T, Ball(middle, radius)[rows], len(rows))
    return v, products.middle, products.radius, lengths


def _meeting(problem: Problem, rows: Indices, solution: Solution) -> Exact | None:
    """Return a point (w, b) near the solution's that meets these rows exactly, if one is found."""
    assert solution.form.added is not None
    points = stacked(solution.svm.X, solution.form.added.G)[problem.index[rows]]
    parts = scale_rows(points, problem.y[rows]), problem.e[rows]
    A = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    h = np.where(problem.is_own, problem.h.high, problem.h.middle)[rows]
    return feasible_point(A, h, np.r_[solution.point.w, solution.point.b])


class FeatureSpace:
    """Any other kernel, with the origin as centre. The members are those of `InputSpace`."""

    moved, is_met = 0.0, np.False_

    @property
    def places_new_points(self) -> bool:
        """Whether the Cauchy-Schwarz inequality bounds the score of a new point.

        A precomputed row does not hold k(x, x). A kernel function was tested on the training rows
        only, and may be indefinite once a new point is added.
        """
        return not is_taken_as_computed(self.svm.kernel)

    def __init__(self, solution: Solution) -> None:
        self.svm, self.b = solution.svm, Ball(solution.point.b)
        self.coefficients = solution.point.w

    def measure(self, v: Ball, support: Indices) -> Measured:
        middle, radius = np.zeros((2, len(self.coefficients), 2))
        middle[:, 0] = self.coefficients
        middle[support, 1], radius[support, 1] = v.middle, v.radius
        rows = np.union1d(np.flatnonzero(self.coefficients), support)
        V = Ball(middle, radius)[rows]
        images = self.images(V, rows)
        return Measured(images[0], *(Vector(V[:, k], images[k][rows]) for k in range(2)))

    def images(self, V: Ball, rows: Indices) -> list[Ball]:
        """Return ``K[:, rows] @ v`` for each of the two columns v of V, from one pass."""
        kernel, X = self.svm.kernel, self.svm.X
        KV = kernel_product(kernel, X, support_vectors(kernel, X, rows), V)
        return [KV[:, 0], KV[:, 1]]

    def products(self, X: Matrix) -> Ball:
        rows = np.flatnonzero(self.coefficients)
        return self.expansion(X, Ball(self.coefficients[rows]), rows)

    def expansion(self, X: Matrix, v: Ball, rows: Indices) -> Ball:
        """Return ``sum_j v_j k(x, x_j)`` over these training rows, for each row x of X."""
        kernel = self.svm.kernel
        return kernel_product(kernel, X, support_vectors(kernel, self.svm.X, rows), v[:, None])[
            :, 0
        ]

    def lengths(self, X: Matrix | None = None) -> Floats:
        kernel, X = self.svm.kernel, self.svm.X if X is None else X
        if isinstance(kernel, RBF):
            return np.ones(X.shape[0])
        if isinstance(kernel, Polynomial):
            return polynomial_lengths(kernel, X)
        return root_above(diagonal(kernel, X))

    def origin(self) -> tuple[Ball, float]:
        return Ball(0.0), 0.0

    def gram(self, rows: Indices) -> Ball:
        kernel, X = self.svm.kernel, self.svm.X
        return kernel_block(kernel, X[rows], support_vectors(kernel, X, rows))


class MatrixSpace(FeatureSpace):
    """A given kernel matrix K that is not known to be semidefinite as it stands.

    The proof is then about ``K[i, j] - m[i] - m[j]``, for the samples' centre m, which has the same
    optima but for a shift of b. If that matrix is indefinite, or was not tested in full, every
    product with it gets an infinite radius, so that no bound relies on it.
    """

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        self.m, rows = solution.form.samples.centre, np.arange(len(self.coefficients))
        samples = solution.form.samples
        self.is_semidefinite = samples.is_tested and not samples.is_indefinite
        self.b += self.offset(Ball(self.coefficients), rows)

    def offset(self, v: Ball, rows: Indices) -> Ball:
        """Return what centring adds to the intercept of the expansion v."""
        return (Ball(self.m[rows]) * v).sum()

    def images(self, V: Ball, rows: Indices) -> list[Ball]:
        unknown = Ball(0.0, 0.0 if self.is_semidefinite else math.inf)
        return [
            Kv - Ball(self.m) * V[:, k].sum() - self.offset(V[:, k], rows) + unknown
            for k, Kv in enumerate(super().images(V, rows))
        ]

    def lengths(self, X: Matrix | None = None) -> Floats:
        return root_above(up(diagonal(self.svm.kernel, self.svm.X) - 2 * self.m))

    def gram(self, rows: Indices) -> Ball:
        return super().gram(rows) - Ball(self.m[rows]) - Ball(self.m[rows, None])


Space: TypeAlias = InputSpace | FeatureSpace


def space_of(solution: Solution, problem: Problem) -> Space:
    """Return the space in which the solution's w lives."""
    if solution.w is not None:
        is_chunked = isinstance(solution.svm.X, Chunked)
        return (ChunkedSpace if is_chunked else InputSpace)(solution, problem)
    space = MatrixSpace(solution)
    return FeatureSpace(solution) if space.is_semidefinite and not space.m.any() else space
