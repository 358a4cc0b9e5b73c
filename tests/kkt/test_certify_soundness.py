"""No certificate is false: each claim is compared with an optimum that is known independently."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from cases import hard
from cases.optima import NOISES, Optimum, exact, planted, refined, two_points
from cases.problems import blobs, hard_cases
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from scipy import sparse

from svmopt import RBF, SVM, Polynomial, Precomputed, Solution, certify
from svmopt.kkt.proofs import rounding

quick = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
ROUGH_START = pytest.mark.filterwarnings("ignore::svmopt.AccuracyWarning")


@cache
def optimum_of(name):
    """Return the known optimum for the hard case of this name."""
    return planted(hard_cases()[name])


@pytest.mark.parametrize("name", hard_cases())
def test_hard_cases_at_and_near_the_optimum(name):
    optimum = optimum_of(name)
    rng = np.random.default_rng(list(name.encode()))
    for noise in NOISES:
        assert optimum.false_claims(optimum.candidate(noise, rng)) == [], noise


@pytest.mark.parametrize("name", ["benign/p1", "offset/p2", "offset/hard", "weights/zero"])
@pytest.mark.parametrize("k", [-480, 0, 450])
def test_sparse_data_at_the_ends_of_the_exponent_range(name, k):
    case = hard._scaled(hard_cases()[name], k)
    optimum = planted(case)
    svm = optimum.svm.replace(X=sparse.csr_array(case.X))
    optimum = replace(optimum, svm=svm)
    for noise in (0, 1e-12, 1e-3):
        assert optimum.false_claims(optimum.candidate(noise)) == []


@st.composite
def small_problems(draw):
    X, y = blobs(draw(st.integers(3, 7)), draw(st.integers(1, 4)), draw(st.integers(0, 999)))
    kernel = draw(
        st.sampled_from(
            [RBF(0.7), None, Polynomial(3, 0.3), Precomputed(), RBF(0.02), Polynomial(2, 1.1, 0)]
        )
    )
    if isinstance(kernel, Precomputed):
        X = X @ X.T + 0.1 * np.eye(len(y))
    else:
        if not isinstance(kernel, Polynomial):
            X[:, 0] += draw(st.sampled_from([0, 1e3, 1e6]))
        X = sparse.csr_array(X) if draw(st.booleans()) else X
    weights = [draw(st.sampled_from([1, 0.1, 3.7, 0 if i > 1 else 1])) for i in range(len(y))]
    separable = isinstance(kernel, Precomputed) or kernel == RBF(0.7)
    C = draw(st.sampled_from([0.3, 1e-3, 70.1] + [math.inf] * separable))
    p = draw(st.sampled_from([1, math.sqrt(2), 1, math.e, 2, 1.1, 2 * math.pi]))
    return SVM(X, y, C=C, p=p, kernel=kernel, sample_weight=weights)


@ROUGH_START
@settings(quick, max_examples=50)
@given(small_problems(), st.integers(0, 999))
@pytest.mark.slow
def test_kernels_and_irrational_p_against_high_precision(svm, seed):
    optimum = refined(svm)
    rng = np.random.default_rng(seed)
    assume(optimum)
    for noise in NOISES[::3]:
        first = optimum.candidate(noise, rng)
        second = optimum.candidate(noise, rng)
        assert optimum.false_claims(first) == []
        assert optimum.false_claims(first, second) == []


def magnitudes(low, high):
    """Numbers with any digits, spread evenly over the powers of two from low to high."""
    return st.builds(math.ldexp, st.floats(1, 1.999), st.integers(low, high) | st.integers(-3, 3))


def signed(low, high):
    """Return a strategy for 0 and for numbers of either sign, within a range of exponents."""
    return st.just(0.0) | magnitudes(low, high) | magnitudes(low, high).map(lambda x: -x)


def pairs(elements):
    """Return a strategy for lists of two elements."""
    return st.lists(elements, min_size=2, max_size=2)


@st.composite
def extreme_problems(draw):
    kernel = draw(st.none() | st.builds(Polynomial, st.integers(1, 3), magnitudes(-1074, 300)))
    X = draw(pairs(pairs(signed(-1074, 490))))
    weights = draw(pairs(magnitudes(-1074, 1023)))
    C = draw(magnitudes(-1074, 1023) | st.just(math.inf))
    p = draw(st.sampled_from([1, 2]))
    assume(math.isfinite(C) or (kernel is None and X[0] != X[1]))
    try:
        return SVM(X, [1, -1], C=C, p=p, kernel=kernel, sample_weight=weights)
    except ValueError:  # it overflows
        assume(False)


@settings(quick, max_examples=150)
@given(extreme_problems(), pairs(signed(-1074, 1023)), pairs(signed(-1074, 1023)), signed(-9, 1023))
@pytest.mark.slow
def test_overflow_underflow_and_wild_candidates(svm, alpha, w, b):
    optimum = two_points(svm)
    wild = Solution(svm, alpha=alpha, b=b, w=None if svm.kernel else w)
    assert optimum.false_claims(wild) == []
    if max(*abs(optimum.w), *optimum.alpha, abs(optimum.b_low), abs(optimum.b_high)) < 1e308:
        good = optimum.candidate()
        assert optimum.false_claims(good) == []
        assert optimum.false_claims(good, wild) == optimum.false_claims(wild, good) == []


@pytest.mark.parametrize("case", hard.nonseparable(), ids=lambda case: case.name)
@pytest.mark.parametrize("size", [0, 1, 1e12, 1e300])
def test_without_a_hard_margin_only_a_lower_bound_is_claimed(case, size):
    svm = SVM(case.X, case.y, C=math.inf)
    proof = certify(Solution(svm, alpha=size * case.witness, b=0, w=[1e9, 0, 0, 0]))
    assert 0 <= proof.lower < proof.upper == proof.w_error == math.inf
    assert proof.b_interval == (-math.inf, math.inf)
    assert len(proof.undecided) == len(case.y)
    assert not proof.proves(case.X).any()


@ROUGH_START
def test_claims_turn_false_without_the_rounding_terms(monkeypatch):
    problems = [
        SVM(*blobs(6, 2, seed), C=0.3, p=p, kernel=kernel)
        for seed in range(6)
        for p in (1, math.e)
        for kernel in (None, RBF(0.7))
    ]
    optima = [refined(svm) for svm in problems]

    def false_claims():
        return {name for optimum in optima for name in optimum.false_claims(optimum.candidate())}

    assert false_claims() == set()
    monkeypatch.setattr(rounding, "UNIT", 0.0)
    assert false_claims() >= {"lower", "upper", "w_error", "b_interval"}


def test_rows_and_labels_turn_false_without_the_rounding_terms(monkeypatch):
    # Summed from left to right, the last two scores come to 256 and 212. They are 1 and -43.
    far = 2.0**61
    X = [[0.25] * 4, [-0.25] * 4, [far, 257, -far, -256], [far, 257, -far, -300]]
    svm = SVM(sparse.csr_array(X), [1, -1, 1, 1], C=math.inf, sample_weight=[1, 1, 1, 0])
    optimum = Optimum(svm, value=2, alpha=exact([2, 2, 0, 0]), b_low=0, b_high=0)
    candidate = optimum.candidate()
    assert optimum.false_claims(candidate) == []
    monkeypatch.setattr(rounding, "UNIT", 0.0)
    proof = certify(candidate)
    assert optimum.excess[0, 2] == 0
    assert 2 in proof.not_support
    assert optimum.scores(svm.X)[0, 3] < 0 < candidate.decision_function(svm.X)[3]
    assert proof.proves(svm.X)[3]


def test_claims_turn_false_without_the_underflow_term(monkeypatch):
    optimum = two_points(SVM([[1.0], [-1.0]], [1, -1], C=1e-200, sample_weight=[1e-200, 1e-200]))
    assert optimum.false_claims(optimum.candidate()) == []
    monkeypatch.setattr(rounding, "TINY", 0.0)
    assert "upper" in optimum.false_claims(optimum.candidate())


def test_nothing_that_a_solution_has_cached_is_trusted():
    optimum = optimum_of("benign/p1")
    candidate = optimum.candidate(1e-3)
    n = len(optimum.svm.y)
    honest = repr(certify(candidate))
    passes = {name: np.ones(n) for name in ("products", "margins", "shortfalls")}
    vars(candidate.point).update(passes, objective=0.0, squared_norm=0.0, centred_b=np.zeros(1))
    assert candidate.objective == 0
    assert repr(certify(candidate)) == honest
