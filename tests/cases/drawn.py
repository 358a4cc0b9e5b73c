"""Small seeded problems of every kind, with options drawn at random, and their exact optima."""

import math
from functools import cache

import numpy as np
from scipy import sparse

from cases.problems import blobs
from cases.rational import Rational
from svmopt import (
    SVM,
    SVR,
    ElasticNet,
    NuSVM,
    OneClassSVM,
    Polynomial,
    Precomputed,
)
from svmopt.problems.form import Constraints

NOISES = [0, 1e-15, 1e-12, 1e-8, 1e-4, 1e-2, 1, 1e6, 1e200]
KINDS = ["svm", "nu", "nu at its limit", "one class", "tube", "tube by nu", "tube at any p"]
VARIANTS = ["linear", "kernel", "constrained"]
PENALTIES = [None, None, ElasticNet(0.3, 0.7), ElasticNet(0.1, 0), ElasticNet(0, 3.3)]


def drawn(kind, rng, is_linear):
    """Return a small statement of this kind, with options drawn at random."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n = pick(3, 4) if "tube" in kind else pick(3, 4, 5, 6)
    X, y = blobs(n, pick(1, 2, 3), rng.integers(2**30))
    X = pick(X, X, X.round(), X + 1e3 * (np.arange(X.shape[1]) == 0))
    targets = X[:, -1] + rng.normal(size=n) + pick(0, 0, 1e3)
    kernel = (
        None if is_linear or kind == "tube at any p" else pick(Polynomial(2, 0.3), Precomputed())
    )
    if isinstance(kernel, Precomputed):
        X = np.round(8 * X) @ np.round(8 * X).T / 64  # exact, and so semidefinite
    weights = np.array([pick(1, 1, 0.1, 3.7, 0 if i > 1 else 1) for i in range(n)], float)
    options = {"kernel": kernel, "sample_weight": pick(weights, np.ones(n))}
    X = sparse.csr_array(X) if pick(0, 0, 1) else X
    if kind == "one class":
        return OneClassSVM(X, nu=pick(0.1, 0.5, 2 / n, 0.77, 1), **options)
    if kind.startswith("nu"):
        s = options["sample_weight"]
        limit = 2 * min(s[y > 0].sum(), s[y < 0].sum()) / s.sum()
        shares = (0.1, 0.5, 0.9) if kind == "nu" else (1, 1, 1 - 2**-52, 1 - 1e-14, 1 + 2**-52)
        return NuSVM(X, y, nu=min(limit * pick(*shares), 1), **options)
    options["C"] = pick(0.3, 0.3, 1e-3, 70.1, 70.1, math.inf if kind == "svm" else 2, pick(0, 1, 9))
    if kind == "tube at any p":
        return SVR(X, targets, epsilon=pick(0, 0.1), p=pick(1.5, math.e), **options | {"C": 0.3})
    options["penalty"] = None if kernel else pick(*PENALTIES)
    if kind == "tube by nu":
        return SVR(X, targets, nu=pick(0.1, 0.5, 0.77, 1), **options)
    options |= {"p": pick(1, 1, 2), "intercept": pick(True, True, False)}
    if kind == "svm":
        return SVM(X, y, **options | {"p": 1} if options["C"] == math.inf else options)
    return SVR(X, targets, epsilon=pick(0, 0.1, 0.7, 5), **options)


def drawn_constraints(svm, rng):
    """Return one or two families of constraints on (w, b)."""
    d = svm.X.shape[1]
    k = len(svm.form.q)
    w = np.eye(d, d + k)
    b = np.r_[np.zeros(d), np.ones(k) / max(k, 1)][None]
    any_row = rng.normal(size=(1, d)) @ w
    total = w.sum(axis=0)[None]
    mixed = any_row + rng.normal() * b
    families = [
        (w, [0] * d),
        (np.r_[3 * w, -3 * w], [-0.1] * (2 * d)),
        (np.r_[b, -b], [0, 0]),
        (np.r_[total, -total], [1, -1]),
        (np.r_[any_row, -any_row], [-0.01, -0.01]),
        (np.r_[mixed, -mixed], [0.3, -0.3]),
        (mixed, [rng.normal()]),
    ]
    chosen = [families[i] for i in rng.integers(len(families), size=rng.integers(1, 3))]
    A, h = (np.concatenate(parts).astype(float) for parts in zip(*chosen, strict=True))
    return Constraints(sparse.csr_array(A[:, :d]), A[:, d:], h)


@cache
def answer(kind, variant, seed):
    """Return the exact optimum of a drawn problem, or None if it has none."""
    rng = np.random.default_rng([*kind.encode(), *variant.encode(), seed])
    svm = drawn(kind, rng, is_linear=variant != "kernel")
    is_constrained = variant == "constrained" and kind != "tube at any p"
    return Rational(svm, drawn_constraints(svm, rng) if is_constrained else None).optimum()


def answers(kinds=KINDS, variants=VARIANTS, seeds=range(2)):
    """Return the known optima of the seeded problems of these kinds and variants."""
    found = (
        answer(kind, variant, seed) for seed in seeds for kind in kinds for variant in variants
    )
    return filter(None, found)
