"""Optima in rational or 80-digit arithmetic, and the claims of a certificate that they refute."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import inf, isinf

import mpmath
import numpy as np

from cases.problems import hard_svm
from svmopt import RBF, SVM, Polynomial, Precomputed, Solution, certify, solve, verify
from svmopt.data.arrays import dense

mp = mpmath.mp.clone()
mp.dps = 80
NOISES = [0, *(10.0**-k for k in range(15, 0, -1))]


def exact(values):
    """Return floats or mpmath numbers as an array of Fractions."""

    def convert(value):
        if isinstance(value, mp.mpf):
            return int(mp.sign(value)) * int(value.man) * Fraction(2) ** value.exp
        return Fraction(value)

    return np.vectorize(convert, otypes=[object])(np.asarray(dense(values), dtype=object))


def precise(values):
    """Return floats or Fractions as an array of mpmath numbers."""
    return np.vectorize(mp.convert, otypes=[object])(np.asarray(values, dtype=object))


def exact_kernel(kernel, X, Z):
    """Return k(X, Z) in Fractions: exact, or to 80 digits for a Gaussian."""
    if isinstance(kernel, Precomputed):
        return exact(X)
    X, Z = exact(X), exact(Z)
    if isinstance(kernel, RBF):
        exponents = Fraction(kernel.gamma) * ((X[:, None] - Z) ** 2).sum(axis=2)
        return exact([[mp.exp(-mp.convert(min(e, 2000))) for e in row] for row in exponents])
    if isinstance(kernel, Polynomial):
        return (Fraction(kernel.gamma) * (X @ Z.T) + Fraction(kernel.coef0)) ** kernel.degree
    return X @ Z.T


@dataclass(frozen=True, eq=False)
class Optimum:
    """An optimal alpha and the range of optimal b. Margins within `blur` of 1 are equal to 1."""

    svm: SVM
    value: Fraction
    alpha: np.ndarray
    b_low: Fraction
    b_high: Fraction
    blur: Fraction = Fraction(0)

    @cached_property
    def coefficients(self):
        return self.alpha * exact(self.svm.y)

    @cached_property
    def w(self):
        return self.coefficients @ exact(self.svm.X)

    @cached_property
    def K(self):
        return exact_kernel(self.svm.kernel, self.svm.X, self.svm.X)

    def scores(self, X):
        """Return the scores of X at the least and the greatest optimal b, shape (2, m)."""
        if self.svm.kernel is None:
            products = exact(X) @ self.w
        else:
            products = exact_kernel(self.svm.kernel, X, self.svm.X) @ self.coefficients
        return np.array([products + self.b_low, products + self.b_high])

    @cached_property
    def excess(self):
        """The training margins less 1, at both ends of the range of b."""
        excess = self.scores(self.svm.X) * exact(self.svm.y) - 1
        return np.where(abs(excess) <= self.blur, 0, excess)

    @cached_property
    def probes(self):
        """Points and their scores: the training rows, and a path that closes in on the boundary."""
        X, scores = dense(self.svm.X), self.scores(self.svm.X)[0]
        inside, outside = X[scores.argmin()], X[scores.argmax()]
        if isinstance(self.svm.kernel, Precomputed):
            return X, self.scores(X)
        path = []
        for _ in range(55):
            path.append(inside / 2 + outside / 2)
            if self.scores(path[-1][None])[0, 0] > 0:
                outside = path[-1]
            else:
                inside = path[-1]
        points = np.vstack([X, path])
        return points, self.scores(points)

    def squared_distance(self, solution):
        """Return ``|w - w*|²`` for a solution, exactly."""
        if solution.w is not None:
            return ((exact(solution.w) - self.w) ** 2).sum()
        difference = exact(solution.alpha * self.svm.y) - self.coefficients
        return difference @ self.K @ difference

    def candidate(self, noise=0.0, rng=None):
        """Return the optimum in float64, with relative noise on some of alpha, b and w."""
        rng = rng or np.random.default_rng(0)

        def noisy(values):
            values = np.asarray(values, dtype=float)
            size = [0, abs(values), abs(values).max()][rng.integers(3)]
            return values + noise * size * rng.normal(size=values.shape)

        w = noisy(self.w) if self.svm.kernel is None else None
        b = noisy((self.b_low + self.b_high) / 2)
        return Solution(self.svm, alpha=noisy(self.alpha), b=float(b), w=w)

    def false_claims(self, primal, dual=None):
        """Return the names of whatever is untrue in the candidate's certificate."""
        proof, has_weight = certify(primal, dual), self.svm.sample_weight > 0
        (points, scores), is_support = self.probes, self.alpha > 0
        proved = proof.proves(points)
        labels = primal.decision_function(points[proved]) > 0 if proved.any() else []
        rows = np.r_[proof.not_support, proof.on_margin, proof.outliers, proof.undecided]
        claims = {
            "lower": proof.lower <= self.value,
            "upper": self.value <= proof.upper,
            "w_error": proof.w_error == inf
            or self.squared_distance(primal) <= Fraction(proof.w_error) ** 2,
            "b_interval": proof.b_interval[0] <= self.b_low and self.b_high <= proof.b_interval[1],
            "not_support": (((self.excess > 0) | ~has_weight) & ~is_support)[
                :, proof.not_support
            ].all(),
            "on_margin": ((self.excess == 0) & is_support)[:, proof.on_margin].all(),
            "outliers": ((self.excess < 0) & is_support)[:, proof.outliers].all(),
            "proves": ((scores[:, proved] > 0) == labels).all(),
            "partition": sorted(rows) == list(range(len(has_weight))),
        }
        return [name for name, holds in claims.items() if not holds]


def planted(case):
    """Return the optimum of one of the hard cases."""
    b_low, b_high = Fraction(case.b_low), Fraction(case.b_high)
    return Optimum(hard_svm(case), case.optimum, exact(case.alpha), b_low, b_high)


def two_points(svm):
    """Return the optimum for a positive row and then a negative one, for p = 1 or 2."""
    K = exact_kernel(svm.kernel, svm.X, svm.X)
    spread = K[0, 0] + K[1, 1] - 2 * K[0, 1]
    c = [inf, inf] if isinf(svm.C) else Fraction(svm.C) * exact(svm.sample_weight)
    softness = [1 / (2 * cost) if svm.p == 2 and cost < inf else 0 for cost in c]
    alpha = 2 / (spread + sum(softness)) if spread + sum(softness) else inf
    alpha = min(alpha, *c) if svm.p == 1 else alpha
    # The intercepts at which each row has the slack that alpha asks for.
    high = 1 - alpha * (K[0, 0] - K[0, 1] + softness[0])
    low = -1 - alpha * (K[0, 1] - K[1, 1] - softness[1])
    if svm.p == 1 and c[0] != c[1]:  # the row of the larger cost sits on its margin
        low = high = high if c[0] > c[1] else low
    value = 2 * alpha - alpha**2 * (spread + sum(softness)) / 2
    return Optimum(svm, value, np.array([alpha, alpha]), low, high)


def refined(svm):
    """Return the optimum of a small problem to 60 digits, or None if Newton's method fails.

    `solve` gives the starting point only: the result is checked against the KKT conditions.
    """
    start = solve(svm)
    y, p, tiny = precise(svm.y), mp.mpf(svm.p), mp.mpf(10) ** -60
    c = np.array([mp.mpf(svm.C) * s if s else mp.zero for s in svm.sample_weight])
    A = precise(exact_kernel(svm.kernel, svm.X, svm.X)) * np.outer(y, y)
    is_smooth = svm.p > 1 and not isinf(svm.C)
    try:
        alpha, b = (_newton if is_smooth else _active_set)(start, A, y, c, p)
    except ZeroDivisionError:
        return None

    has_cost, kinks = c > 0, y * (1 - A @ alpha)
    low = high = b
    if not is_smooth:
        low = max(kinks[has_cost & np.where(y > 0, alpha < c, alpha > 0)])
        high = min(kinks[has_cost & np.where(y > 0, alpha > 0, alpha < c)])
    xi = np.maximum(y * (kinks - low), 0)
    norm = alpha @ A @ alpha
    primal = norm / 2 + (0 if isinf(svm.C) else c @ xi**p)
    dual = alpha.sum() - norm / 2
    if is_smooth:
        dual -= (
            (p - 1) * c[has_cost] * (alpha[has_cost] / (p * c[has_cost])) ** (p / (p - 1))
        ).sum()
    feasible = min(alpha) >= 0 and (is_smooth or all(alpha <= c)) and low <= high + tiny
    if not (feasible and abs(y @ alpha) < tiny * sum(alpha) and abs(primal - dual) < tiny * primal):
        return None
    value, low, high = exact([primal, low, high])
    return Optimum(svm, value, exact(alpha), low, high, blur=Fraction(1, 10**50))


def _active_set(start, A, y, c, p):
    """Return alpha and b from the KKT equations of the start's support vectors, at p = 1."""
    report = verify(start)
    free, alpha = report.on_margin, precise(np.zeros(len(y)))
    alpha[report.outliers] = c[report.outliers]
    if free.size == 0:
        return alpha, None
    right = np.append(1 - A[free] @ alpha, -y @ alpha)
    *alpha[free], b = _solve_bordered(A[np.ix_(free, free)], y[free], y[free], right)
    return alpha, b


def _newton(start, A, y, c, p):
    """Return alpha and b from Newton's method on the KKT equations, for p > 1."""
    shortfall = precise(1 - start.svm.y * start.decision_function(start.svm.X))
    b = mp.mpf(start.b)
    for _ in range(10):
        alpha = p * c * np.maximum(shortfall, 0) ** (p - 1)
        slopes = (p - 1) * alpha / shortfall
        residual = np.append(shortfall - 1 + A @ alpha + y * b, y @ alpha)
        *step, rise = _solve_bordered(np.eye(len(y)) + A * slopes, y, y * slopes, -residual)
        shortfall, b = shortfall + step, b + rise
    return p * c * np.maximum(shortfall, 0) ** (p - 1), b


def _solve_bordered(M, column, row, right):
    """Solve the system ``[[M, column], [row, 0]] @ x = right`` to 80 digits."""
    system = np.vstack([np.c_[M, column], np.append(row, 0)])
    return list(mp.lu_solve(mp.matrix(system.tolist()), mp.matrix(right.tolist())))
