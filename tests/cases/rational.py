"""Exact optima of every relative, with or without added constraints, from the textbook's numbers.

Nothing here reads a form's values. At p = 1 and 2 the dual is solved in integers by Lemke's method,
and an answer counts only if the primal objective equals the dual one.
"""

import itertools
import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from cases.optima import exact, exact_kernel, mp, precise
from svmopt import SVR, NuSVM, OneClassSVM, Solution, certify, solve
from svmopt.data.arrays import dense
from svmopt.problems.point import Point

FAR = 10**9  # an intercept that is optimal only if all beyond some point are


class Rational:
    """The rows of `svm` and of the `added` constraints, in fractions and in the form's order."""

    def __init__(self, svm, added=None):
        self.svm, self.added, self.n = svm, added, svm.X.shape[0]
        self.form = svm.form.constrained(added) if added else svm.form
        s, index, nu = exact(svm.sample_weight), np.arange(self.n), getattr(svm, "nu", None)
        nu, self.p = nu and Fraction(nu), 1
        if isinstance(svm, OneClassSVM):
            y, h, c, q = np.ones(self.n, int), 0 * s, s / (nu * s.sum()), [1]
        elif isinstance(svm, NuSVM):
            y, h, c = svm.y.astype(int), 0 * s, s / s.sum()
            half = min(nu / 2, c[y > 0].sum(), c[y < 0].sum())
            q = [half, -half]
        else:
            if isinstance(svm, SVR):
                index, y = np.tile(index, 2), np.repeat([1, -1], self.n)
                h = y * exact(svm.y)[index] - Fraction(svm.epsilon or 0)
            else:
                y, h = svm.y.astype(int), exact(np.ones(self.n))
            C, self.p = svm.C if math.isinf(svm.C) else Fraction(svm.C), svm.p
            c = np.array([weight and C * weight for weight in s[index]], object)
            q = [C * nu * s.sum() / 2, -C * nu * s.sum() / 2] if nu else [0] * svm.intercept
        e = np.c_[np.maximum(y, 0), np.minimum(y, 0)] if len(q) == 2 else y[:, None][:, : len(q)]
        e, self.points, self.own = exact(e.astype(float)), exact(svm.X), len(y)
        if added:
            j = len(added.h)
            self.points, e = np.r_[self.points, exact(added.G)], np.r_[e, exact(added.g)]
            index, y = np.r_[index, self.n + np.arange(j)], np.r_[y, [1] * j]
            h, c = np.r_[h, exact(added.h)], np.r_[c, [math.inf] * j]
        self.index, self.y, self.e, self.h, self.c = index, y.astype(object), e, h, c
        self.q, net = np.array(q, object), getattr(svm, "penalty", None)
        self.l1, self.l2 = map(Fraction, (net.l1, net.l2) if net else (0, 1))
        # Samples times w gives scores, for a w of coefficients if there is a kernel.
        self.K = svm.kernel and exact_kernel(svm.kernel, svm.X, svm.X)
        self.Z = self.y[:, None] * (self.K if svm.kernel else self.points)[index]

    def squared_norm(self, w):
        return w @ (self.K @ w if self.svm.kernel else w)

    def objective(self, w, b):
        xi = np.maximum(self.h - self.Z @ w - self.e @ b, 0)
        losses = [c * slack ** int(self.p) for c, slack in zip(self.c, xi, strict=True) if slack]
        if math.inf in losses:
            return math.inf
        return (
            self.l1 * abs(w).sum() + self.l2 * self.squared_norm(w) / 2 + self.q @ b + sum(losses)
        )

    def optimum(self):
        """Return the optimum, or None if the constraints cannot be met."""
        return self._by_pivoting() if self.p in (1, 2) else self._by_newton()

    def _by_pivoting(self):
        live = np.flatnonzero(self.c > 0)
        c, e, m = self.c[live], self.e[live], len(live)
        V = np.eye(self.n, dtype=object)[self.index[live]] if self.svm.kernel else None
        V = self.y[live, None] * V if self.svm.kernel else self.Z[live]  # v = alpha @ V
        d, k = V.shape[1], len(self.q)
        # The variables are alpha and, under an elastic net, l1 plus the part of v that is cut off.
        cuts = d if self.l1 and self.l2 else 0
        unit = np.eye(m + cuts, dtype=object)
        B = np.r_[V, -np.eye(d, dtype=object)[:cuts]] * Fraction(1)
        Q, f = 0 * unit, -self.h[live] @ unit[:m]
        if self.l2:  # l2 w = x @ B + l1
            Q = B @ (self.Z[live].T if self.svm.kernel else B.T) / self.l2
            f = f + B.sum(axis=1) * self.l1 / self.l2
        soft = np.flatnonzero(c < math.inf)
        limits = [(e.T @ unit[:m], self.q), (-e.T @ unit[:m], -self.q)]  # each is A @ x <= a
        if not self.l2:
            limits += [(V.T, [self.l1] * d), (-V.T, [self.l1] * d)]
        limits.append((unit[m:], [2 * self.l1] * cuts))
        if self.p == 1:
            limits.append((unit[soft], c[soft]))
        else:
            Q[soft, soft] += 1 / (2 * c[soft])
        A, a = (np.concatenate([np.array(pair[i], object) for pair in limits]) for i in (0, 1))
        z = lemke(np.block([[Q, A.T], [-A, np.zeros((len(A), len(A)), object)]]), np.r_[f, a])
        if z is None:
            return None

        x, plus, minus, rest = np.split(z, np.cumsum([m + cuts, k, k]))
        w = (x @ B + self.l1) / self.l2 if self.l2 else rest[:d] - rest[d : 2 * d]
        alpha, value = 0 * self.h, self.objective(w, plus - minus)
        alpha[live] = x[:m]
        phi = 0 if self.p == 1 else (x[soft] ** 2 / (4 * c[soft])).sum()
        assert value == self.h @ alpha - self.l2 * self.squared_norm(w) / 2 - phi
        # The optimal intercepts end at kinks, if they end at all.
        u = self.h - self.Z @ w
        tried = [
            {b, -FAR, FAR, *(u[e != 0] / e[e != 0])}
            for b, e in zip(plus - minus, self.e.T, strict=True)
        ]
        points = (np.array(b, object) for b in itertools.product(*tried))
        others = [b for b in points if self._is_stationary(u - self.e @ b, alpha)]
        return Answer(self, value, w, [plus - minus, *others], alpha)

    def _is_stationary(self, u, alpha):
        """Return whether alpha is a slope of the loss at the shortfalls u."""
        return all(
            a == 0 if shortfall < 0 else a == c * self.p * shortfall ** int(self.p - 1)
            for shortfall, a, c in zip(u, alpha, self.c, strict=True)
            if shortfall
        )

    def _by_newton(self):
        """Return the optimum of a plain linear problem to 60 digits, or None if that fails."""
        plane, d, p = solve(self.svm).point, self.Z.shape[1], mp.mpf(self.p)
        A, c, h = precise(np.c_[self.Z, self.e]), precise(self.c), precise(self.h)
        x, ridge = precise(np.r_[plane.w, plane.b]), precise(np.arange(A.shape[1]) < d) * mp.one
        for _ in range(8):
            xi = np.maximum(u := h - A @ x, 0)
            alpha = p * c * xi ** (p - 1)
            gradient = ridge * x - alpha @ A
            if max(abs(gradient)) < 1e-60:
                w, b = np.split(exact(x), [d])
                value = exact(x[:d] @ x[:d] / 2 + c @ xi**p).item()
                return Answer(self, value, w, [b], exact(alpha))
            hessian = np.diag(ridge) + A.T * ((p - 1) * alpha / u) @ A
            x = x - list(mp.lu_solve(mp.matrix(hessian.tolist()), mp.matrix(gradient.tolist())))
        return None


@dataclass(frozen=True, eq=False)
class Answer:
    """An optimal w and alpha, and the optimal intercepts that were found."""

    problem: Rational
    value: Fraction
    w: np.ndarray
    intercepts: list
    alpha: np.ndarray

    @cached_property
    def means(self):
        return np.array([b.sum() / max(len(b), 1) for b in self.intercepts], object)

    @cached_property
    def roles(self):
        """The samples that may be called idle, on the margin and outliers."""
        problem, own = self.problem, slice(self.problem.own)
        u = np.array([problem.h - problem.Z @ self.w - problem.e @ b for b in self.intercepts])
        u, pulls, is_dead = u[:, own], self.alpha[own] > 0, problem.c[own] == 0

        def having(rows):
            return set(problem.index[own][rows.all(axis=0)].tolist())

        idle = ((u < 0) | is_dead) & ~pulls
        busy = having(~idle.all(axis=0)[None])
        return set(range(problem.n)) - busy, having((u == 0) & pulls), having((u > 0) & pulls)

    @cached_property
    def probes(self):
        """The training points, and their scores at each optimal intercept."""
        problem = self.problem
        products = (problem.K if problem.svm.kernel else problem.points)[: problem.n] @ self.w
        return dense(problem.svm.X), products + self.means[:, None]

    def candidate(self, noise=0.0, rng=None):
        """Return the optimum in float64, with relative noise on some of alpha, b and w."""
        rng, problem = rng or np.random.default_rng(0), self.problem

        def noisy(values):
            values = values.astype(float)
            size = [0, abs(values), abs(values).max(initial=0), 1][rng.integers(4)]
            return values + noise * size * rng.normal(size=values.shape)

        plane = Point(problem.form, noisy(self.w), noisy(self.intercepts[0]))
        return Solution.of(problem.svm, replace(plane, alpha=noisy(self.alpha)), None)

    def false_claims(self, candidate):
        """Return the names of whatever is untrue in the candidate's certificate."""
        proof, problem = certify(candidate), self.problem
        sets = proof.not_support, proof.on_margin, proof.outliers
        distance = problem.squared_norm(exact(candidate.point.w) - self.w)
        claims = {
            "lower": proof.lower <= self.value,
            "upper": self.value <= proof.upper,
            "w_error": proof.w_error == math.inf or distance <= Fraction(proof.w_error) ** 2,
            "b_interval": proof.b_interval[0] <= min(self.means)
            and max(self.means) <= proof.b_interval[1],
            "partition": sorted(np.concatenate([*sets, proof.undecided])) == [*range(problem.n)],
        }
        names = "not_support", "on_margin", "outliers"
        for name, rows, allowed in zip(names, sets, self.roles, strict=True):
            claims[name] = allowed.issuperset(rows.tolist())
        if problem.svm.classes is not None and (proved := proof.proves(self.probes[0])).any():
            points, scores = self.probes
            labels = candidate.decision_function(points[proved]) > 0
            claims["proves"] = ((scores[:, proved] > 0) == labels).all()
        return [name for name, holds in claims.items() if not holds]


def lemke(M, q):
    """Return z >= 0 with ``M @ z + q >= 0`` orthogonal to it, or None, for a semidefinite M."""
    n, rows = len(q), exact(np.c_[-M, q])
    z = np.full(2 * n + 1, Fraction(0))
    if min(q, default=0) >= 0:
        return z[:n]
    rows = [[int(x * math.lcm(*(a.denominator for a in row))) for x in row] for row in rows]
    rows, basis, entering, last = np.array(rows, object), list(range(n)), 2 * n, 1
    T = np.c_[np.eye(n, dtype=object), rows[:, :n], np.full(n, -1, object), rows[:, n]]
    while True:
        column = T[:, entering] * (-1 if entering == 2 * n else 1)
        tied = np.flatnonzero(column > 0).tolist()
        if not tied:
            return None
        for j in (-1, *range(n)):  # the lexicographic rule
            if len(tied) > 1:
                least = min(ratios := [Fraction(T[i, j], column[i]) for i in tied])
                tied = [i for i, ratio in zip(tied, ratios, strict=True) if ratio == least]
        (r,) = tied
        row = T[r] * (1 if T[r, entering] > 0 else -1)
        T, last = (T * row[entering] - np.outer(T[:, entering], row)) // last, row[entering]
        T[r], leaving, basis[r] = row, basis[r], entering
        if leaving == 2 * n:
            z[basis] = [Fraction(value, last) for value in T[:, -1]]
            return z[n : 2 * n]
        entering = (leaving + n) % (2 * n)
