"""Random problems, each made from its seed alone, so that a failure names its problem."""

import math

import numpy as np

from svmopt import RBF, SVM, SVR, ElasticNet, NuSVM, OneClassSVM, Polynomial


def integer_svm(seed):
    """Return an SVM on a few points of a small grid, where ties and degenerate rows are common."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(3, 9), rng.integers(1, 4)
    return SVM(
        rng.integers(-1, 4, (n, d)),
        np.resize([1, -1], n),
        C=rng.choice([1 / 64, 0.25, 0.5, 1, 1, 2, 10, 1000, math.inf]),
        p=rng.choice([1, 1, 1, 2]),
        kernel=Polynomial(2) if rng.random() < 0.2 else None,
        sample_weight=rng.integers(1, 4, n) if rng.random() < 0.2 else None,
        intercept=rng.random() < 0.9,
    )


def any_statement(seed):
    """Return any kind of statement, with any p, C and kernel, duplicate rows and zero weights."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(4, 40), rng.integers(1, 7)
    y = np.resize([1.0, -1.0], n)
    X = rng.normal(size=(n, d)) + rng.choice([0, 0.5, 3]) * y[:, None]
    X = np.round(X) if rng.random() < 0.2 else X
    if rng.random() < 0.4:
        X[rng.integers(n, size=n // 3)] = X[rng.integers(n, size=n // 3)]
    weights = None
    if rng.random() < 0.4:
        weights = np.r_[1, 1, rng.integers(4, size=n - 2)]
    targets = X @ rng.normal(size=d) + rng.normal(size=n) * rng.choice([0, 0.3])

    kernels = [
        None,
        None,
        None,
        RBF(10 ** rng.uniform(-2, 1)),
        Polynomial(int(rng.integers(2, 11))),
    ]
    kernel = kernels[rng.integers(len(kernels))]
    if kernel is None:
        X = X * 10 ** rng.uniform(-2, 3) if rng.random() < 0.3 else X
    elif isinstance(kernel, Polynomial):
        X = X / abs(X).max()
    shared = {"kernel": kernel, "sample_weight": weights}
    C = 10 ** rng.uniform(-6, 8)
    p = rng.choice([1, 1, 1.5, 2, 3, 7, rng.uniform(1, 7)])
    penalty = ElasticNet(0.5, rng.integers(2)) if kernel is None and rng.random() < 0.2 else None
    options = {"C": C, "p": p, "penalty": penalty, "intercept": rng.random() < 0.85}

    match rng.integers(8):
        case 0:
            share = np.average(y > 0, weights=weights)
            return NuSVM(X, y, nu=rng.uniform(0.05, 1) * 2 * min(share, 1 - share), **shared)
        case 1:
            return OneClassSVM(X, nu=rng.uniform(0.05, 1), **shared)
        case 2:
            return SVR(X, targets, C=C, nu=rng.uniform(0.05, 1), **shared)
        case 3 | 4:
            return SVR(X, targets, epsilon=rng.choice([0, 0.1, 1, 20]), **options, **shared)
        case _:
            return SVM(X, y, **options, **shared)
