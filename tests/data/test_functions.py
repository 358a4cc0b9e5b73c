"""Kernels given as functions, on any samples that they can read."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from cases.problems import blobs
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel

from svmopt import (
    RBF,
    SVM,
    SVR,
    NuSVM,
    OneClassSVM,
    Solution,
    SVMClassifier,
    build_dual,
    certify,
    cross_validate,
    solve,
    verify,
)

X, y = blobs(90)
WORDS, SIDES, SCORES = ["aab", "aaa", "abb", "bbb"], [0, 0, 1, 1], [-1, -3, 1, 3]


def gaussian(A, B):
    """Return the RBF kernel matrix with gamma = 0.3."""
    return rbf_kernel(A, B, gamma=0.3)


def letters(A, B):
    """Return a string kernel: the inner products of the counts of the letters a and b."""
    return [[sum(list(a).count(c) * list(b).count(c) for c in "ab") for b in B] for a in A]


@pytest.fixture(params=["tabulated", "as needed"])
def either_way(request, monkeypatch):
    """Run a test with the kernel function's matrix stored whole, and evaluated as needed."""
    if request.param == "as needed":
        monkeypatch.setattr("svmopt.data.samples.MOST_TABULATED", 40)
        monkeypatch.setattr("svmopt.data.samples.SAMPLE_SIZE", 20)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [SVM, NuSVM, SVR, OneClassSVM])
def test_a_function_gives_what_the_built_in_kernel_does(kind, layout):
    data = (layout(X), y)[: 1 + (kind is not OneClassSVM)]
    new = blobs(7, seed=1)[0]
    ours, right = (solve(kind(*data, kernel=kernel)) for kernel in (gaussian, RBF(0.3)))
    assert ours.objective == pytest.approx(right.objective, rel=1e-9)
    assert_allclose(ours.decision_function(new), right.decision_function(new), atol=1e-7)
    assert verify(pickle.loads(pickle.dumps(ours)))
    assert "kernel gaussian" in repr(ours)


@pytest.mark.usefixtures("either_way")
def test_the_dual_and_the_folds_take_a_function():
    svm, right = (SVM(X, y, kernel=kernel) for kernel in (gaussian, RBF(0.3)))
    assert build_dual(svm).solve() == pytest.approx(solve(right).objective)
    assert_allclose(*(cross_validate(s, [0.1, 1], folds=3).scores for s in (svm, right)))


@pytest.mark.usefixtures("either_way")
def test_a_function_that_is_only_conditionally_positive_definite():
    found = solve(SVM(X, y, kernel=lambda A, B: -cdist(A, B, "sqeuclidean") / 2))
    assert_allclose(found.decision_function(X), solve(SVM(X, y)).decision_function(X), atol=1e-7)


@pytest.mark.parametrize(
    "samples",
    [
        WORDS,
        np.array(WORDS),
        pd.Series(WORDS, index=[9, 3, 5, 1]),
        [list(word) for word in WORDS],
        [("a", "a", "b"), tuple("aaac"), tuple("abb"), tuple("bbbcc")],
        pd.DataFrame([list(word) for word in WORDS]),
    ],
    ids=["list", "array", "series", "lists", "ragged", "frame"],
)
def test_samples_that_only_the_function_can_read(samples):
    found = solve(SVM(samples, SIDES, C=10, kernel=letters))
    model = SVMClassifier(kernel=letters, C=10).fit(samples, SIDES)
    for scores in (found.decision_function(samples), model.decision_function(samples)):
        assert_allclose(scores, SCORES)
    assert found.predict(["bb", "a"]).tolist() == model.predict(["bb", "a"]).tolist() == [1, 0]
    assert found.svm.difference(SVM(samples, SIDES, C=10, kernel=letters)) is None
    proof = certify(found)
    assert proof.lower <= 1 <= proof.upper < 1 + 1e-9
    assert proof.proves(samples).all()


@pytest.mark.parametrize("first", [0, 2**60, 2**63])
def test_sets_of_ids_stay_apart_and_may_be_of_any_size(first):
    def jaccard(A, B):
        return [[len({*a} & {*b}) / len({*a} | {*b}) for b in B] for a in A]

    pairs = [[first + i for i in pair] for pair in ([1, 2], [2, 3], [5, 7], [5, 6])]
    assert solve(SVM(pairs, SIDES, kernel=jaccard)).objective == pytest.approx(1.5)
    ragged = solve(SVM([*pairs[:3], pairs[3][:1]], SIDES, kernel=jaccard))
    assert [*ragged.predict(pairs[:1]), *ragged.predict(pairs[2:])] == [0, 1, 1]


def test_beyond_the_limit_no_call_is_for_the_whole_matrix(monkeypatch):
    monkeypatch.setattr("svmopt.data.samples.MOST_TABULATED", 2000)
    sizes = []

    def watched(A, B):
        sizes.append(len(A) * len(B))
        return np.exp(-cdist(A, B, "sqeuclidean"))

    assert verify(solve(SVM(*blobs(2100, 2, distance=5), kernel=watched)))
    assert max(sizes) <= 2**18
    assert sum(sizes) < 2100**2


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda A, B: A @ B.T + A[:, :1], r"not symmetric: it gives \S+ for samples 0 and"),
        (lambda A, B: np.tanh(A @ B.T), "function's matrix is indefinite"),
        (lambda A, B: (A @ B.T)[0], "returned shape"),
        (lambda A, B: np.nan * A @ B.T, "not a finite real number"),
    ],
)
def test_a_function_that_is_no_kernel_is_reported(function, message):
    with pytest.raises(ValueError, match=message):
        SVM(X, y, kernel=function)
    with pytest.raises(ValueError, match=message):
        SVMClassifier(kernel=function).fit(X, y)


def test_one_string_is_not_taken_for_its_letters():
    with pytest.raises(ValueError, match="list or an array of samples"):
        solve(SVM(WORDS, SIDES, kernel=letters)).predict("ab")


def looked_up(K):
    """Return the kernel function whose samples are row numbers of K."""
    return lambda A, B: K[np.ix_(A[:, 0].astype(int), B[:, 0].astype(int))]


def test_an_indefinite_kernel_function_on_2001_rows_gets_no_false_certificate():
    Z, labels = blobs(2001, 2)
    K = rbf_kernel(Z, gamma=1)
    K[1, 1000] = K[1000, 1] = 5
    with pytest.raises(ValueError, match="indefinite"):
        SVM(np.arange(2001)[:, None], labels, kernel=looked_up(K), C=10)


@pytest.mark.parametrize("why", ["too large", "not symmetric"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (SVM, {}),
        (SVM, {"p": 2}),
        (SVM, {"C": math.inf}),
        (SVM, {"intercept": False}),
        (NuSVM, {}),
        (SVR, {}),
        (OneClassSVM, {}),
    ],
)
def test_nothing_is_proved_of_a_function_that_was_not_tested_in_full(
    kind, options, why, monkeypatch
):
    K = rbf_kernel(X, gamma=3)
    rows = np.arange(len(X))[:, None]
    data = (rows,) if kind is OneClassSVM else (rows, y)
    assert certify(solve(kind(*data, kernel=looked_up(K), **options))).upper < math.inf
    if why == "too large":
        monkeypatch.setattr("svmopt.data.samples.MOST_TABULATED", 40)
        monkeypatch.setattr("svmopt.data.samples.SAMPLE_SIZE", 20)
    else:
        K[1, 2] += 1e-7
    proof = certify(solve(kind(*data, kernel=looked_up(K), **options)))
    assert proof.lower == (-math.inf if kind in (NuSVM, OneClassSVM) else 0)
    assert proof.upper == proof.w_error == math.inf
    assert proof.b_interval == ((0, 0) if "intercept" in options else (-math.inf, math.inf))
    assert len(proof.undecided) == len(X)
    assert kind is SVR or not proof.proves(rows).any()
    assert "Nothing is proved" in repr(proof)


def test_no_label_is_proved_from_the_untested_length_of_a_new_point():
    """The optima disagree on the new point 2, whose k(2, 2) = 0 makes the matrix indefinite."""
    K = np.array([[1.0, -1, -3], [-1, 1, -1], [-3, -1, 0]])
    svm = SVM([[0], [1]], [1, -1], kernel=looked_up(K), C=10, intercept=False)
    optimum = Solution(svm, alpha=[0.5, 0.5])
    other = Solution(svm, alpha=[0, 1])
    assert verify(optimum)
    assert verify(other)
    assert (optimum.predict([[2]])[0], other.predict([[2]])[0]) == (-1, 1)
    assert not certify(other).proves([[2]])[0]


@pytest.mark.parametrize("Z", [[[0, 0], [2, 0], [3, 1]], [[2, 1], [1, 3]], [[0], [2], [3]]])
@pytest.mark.parametrize(
    "of_two",
    [
        np.dot,
        np.matmul,
        lambda x, z: np.exp(-np.sum((x - z) ** 2)),
        lambda x, z: float(x[0] * z[5]),
    ],
)
def test_a_kernel_of_two_vectors_is_refused_by_name(of_two, Z):
    with pytest.raises(ValueError, match=r"(?s)kernel function.*two arrays of samples"):
        SVM(Z, [-1, 1, 1][: len(Z)], kernel=of_two)


def test_the_advice_for_a_kernel_of_two_vectors_works():
    def kernel(A, B):
        return [[np.dot(x, z) for z in B] for x in A]

    svm = SVM([[0, 0], [2, 0], [3, 1]], [-1, 1, 1], kernel=kernel)
    assert solve(svm).objective == pytest.approx(0.5)
