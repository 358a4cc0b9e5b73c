"""The quick check may turn down a right answer, and never passes one that `verify` fails."""

import numpy as np
from cases.problems import blobs
from hypothesis import given, settings
from hypothesis import strategies as st

from svmopt import RBF, SVM, Solution, solve, verify
from svmopt.kkt.batch import BatchCheck

X, y = blobs(40, distance=1.5)


def projected(solution):
    svm, start = solution.svm, np.zeros(1, np.intp)
    products = solution.decision_function(X) - solution.b
    return BatchCheck(svm.y, svm.form.loss, solution.alpha, products, np.array([solution.b]), start)


def spoiled(optimum, rng, size):
    """Return the optimum with a feasible move of alpha, and a move of b, of about this size."""
    alpha = optimum.alpha + size * optimum.alpha.max() * rng.normal(size=len(y))
    return Solution(
        optimum.svm, alpha=optimum.form.repaired(alpha), b=optimum.b + size * rng.normal()
    )


PROBLEMS = {
    "seed": st.integers(0, 99),
    "C": st.sampled_from([1e-6, 0.03, 1, 100]),
    "p": st.sampled_from([1, 2]),
    "kernel": st.sampled_from([None, RBF(0.5)]),
}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(**PROBLEMS)
def test_a_pass_implies_that_of_verify(seed, **problem):
    optimum, rng = solve(SVM(X, y, **problem), tol=1e-10), np.random.default_rng(seed)
    candidates = [spoiled(optimum, rng, size) for size in (0, *np.logspace(-10, 0, 21))]
    lengths = np.sqrt(optimum.svm.samples.diagonal)
    passes = [projected(candidate).passes(1e-6, lengths)[0] for candidate in candidates]
    assert all(verify(candidate) for candidate, ok in zip(candidates, passes, strict=True) if ok)
    assert passes[0] or problem["C"] < 1e-3
    assert not passes[-1]


def test_an_alpha_out_of_bounds_or_of_balance_fails():
    optimum = solve(SVM(X, y))
    for alpha in (1.001 * optimum.alpha, optimum.alpha * (1 - 1e-9 * (y > 0))):
        assert not projected(Solution(optimum.svm, alpha=alpha, b=optimum.b)).passes(0.5, y * y)[0]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(**PROBLEMS)
def test_a_settled_sign_is_that_of_the_optimum(seed, **problem):
    optimum, rng = solve(SVM(X, y, **problem), tol=1e-10), np.random.default_rng(seed)
    diameter = 2 * np.sqrt(optimum.svm.samples.diagonal.max())
    for size in np.logspace(-8, 0, 9):
        candidate = spoiled(optimum, rng, size)
        check, scores = projected(candidate), candidate.decision_function(X)
        settled = np.array(
            [check.sign_uncertainty(score, diameter) < 1 for score in scores[:, None]]
        )
        assert np.array_equal(candidate.predict(X)[settled], optimum.predict(X)[settled])
        assert settled.any() or size > 1e-8 or problem["C"] < 1
