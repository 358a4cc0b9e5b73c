"""The cases, and scikit-learn's bundled data, as SVM values."""

from functools import cache

import numpy as np
from scipy import sparse
from sklearn.datasets import load_breast_cancer

from cases import hard
from svmopt import RBF, SVM, Polynomial, Precomputed, Solution


@cache
def cancer(standardised=True):
    """Return X and y of scikit-learn's breast cancer data."""
    X, y = load_breast_cancer(return_X_y=True)
    return ((X - X.mean(0)) / X.std(0) if standardised else X), y


def blobs(n=60, d=3, seed=0, distance=1.5):
    """Two Gaussian clouds with labels -1 and +1, which overlap at the default distance."""
    rng = np.random.default_rng(seed)
    y = np.where(np.arange(n) % 2, 1, -1)
    return rng.normal(size=(n, d)) + distance / 2 * y[:, None] / np.sqrt(d), y


def wide_sparse(n=900, d=3000, seed=0, noise=0.3):
    """Return a sparse X with more columns than rows, and noisy linear labels."""
    rng = np.random.default_rng(seed)
    X = sparse.random_array((n, d), density=0.01, rng=rng, format="csr") / 3
    score = X @ rng.normal(size=d)
    return X, score + noise * score.std() * rng.normal(size=n) > 0


@cache
def hard_cases(seed=0):
    """Return the planted hard cases by name."""
    return {case.name: case for case in hard.cases(seed)}


def hard_svm(case):
    """Return a planted case as an SVM."""
    return SVM(case.X, case.y, C=case.C, p=case.p, sample_weight=case.sample_weight)


def exact_solution(case):
    """Return a planted case's optimum as a Solution, with b in the middle of its range."""
    b = (case.b_low + case.b_high) / 2
    return Solution(hard_svm(case), alpha=case.alpha, b=b, w=case.w)


def reported_svm(case):
    """Return a case from `cases.reported` as an SVM."""
    options = dict(case.kernel)
    kind = {"linear": lambda: None, "rbf": RBF, "poly": Polynomial, "precomputed": Precomputed}
    kernel = kind[options.pop("kernel")](**options)
    return SVM(case.X, case.y, C=case.C, p=case.p, kernel=kernel, sample_weight=case.weights)
