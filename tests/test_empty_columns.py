"""Empty sparse columns change no answer, and take next to no memory.

A peak is counted in dense vectors w, since one of those is what any answer needs.
"""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from svmopt import (
    SVM,
    SVR,
    ElasticNet,
    NuSVM,
    Solution,
    SVMClassifier,
    SVMClassifierCV,
    build_dual,
    build_primal,
    certify,
    load,
    solve,
    verify,
)

WIDTH = 2**16
rng = np.random.default_rng(0)
NARROW = rng.normal(size=(20, 4)) + np.array([0, 0, 0, 100])  # the last column gets centred
LABELS = np.sign(NARROW[:, 0] + rng.normal(size=20))
USED = [7, 100, 5000, WIDTH - 1]
WIDE = sparse.csr_array(NARROW) @ sparse.eye_array(WIDTH, format="csr")[USED]

STATEMENTS = {
    "svm": lambda X: SVM(X, LABELS),
    "elastic net": lambda X: SVM(X, LABELS, p=2, penalty=ElasticNet(0.5, 1)),
    "l1": lambda X: SVM(X, LABELS, penalty=ElasticNet(0.5, 0)),
    "nu": lambda X: NuSVM(X, LABELS, nu=0.7),
    "svr": lambda X: SVR(X, LABELS),
}


def through_the_dual(problem):
    dual = build_dual(problem)
    dual.solve()
    return dual.to_solution()


ROUTES = {
    "build_dual": through_the_dual,
    "backend on the primal": lambda problem: solve(problem, "clarabel", form="primal"),
    "backend on the dual": lambda problem: solve(problem, "clarabel", form="dual"),
}


def with_peak(call):
    """Return the result of a call, and its peak memory in dense vectors."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1] / (8 * WIDTH)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", STATEMENTS)
def test_a_backend_gets_only_the_used_columns(name, route):
    expected = ROUTES[route](STATEMENTS[name](NARROW))
    svm = STATEMENTS[name](WIDE)
    solution, peak = with_peak(lambda: ROUTES[route](svm))
    assert peak <= 10
    assert verify(solution)
    assert solution.w[USED] == pytest.approx(expected.w, abs=1e-3)
    assert not np.delete(solution.w, USED).any()


@pytest.mark.parametrize("route", ROUTES)
def test_a_constraint_on_an_empty_column_is_kept(route):
    primal = build_primal(WIDE, LABELS)
    solution = ROUTES[route](primal.subject_to(primal.w[9] >= 2))
    optimum = solve(SVM(NARROW, LABELS)).objective + 2**2 / 2
    assert solution.objective == pytest.approx(optimum, rel=1e-6)
    assert solution.w[9] == pytest.approx(2, rel=1e-5)
    certificate = certify(solution)
    assert certificate.lower == pytest.approx(optimum, rel=1e-5)
    assert certificate.upper == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("name", STATEMENTS)
def test_a_proof_needs_no_dense_vector(name):
    expected = certify(solve(STATEMENTS[name](NARROW)))
    solution = solve(STATEMENTS[name](WIDE))
    certificate, peak = with_peak(lambda: certify(solution))
    assert peak <= 2
    assert certificate.lower == pytest.approx(expected.lower, rel=1e-6)
    assert certificate.upper == pytest.approx(expected.upper, rel=1e-6)
    assert np.array_equal(certificate.outliers, expected.outliers)


def test_a_proof_counts_a_weight_on_an_empty_column():
    best = solve(SVM(WIDE, LABELS))
    w = best.w.copy()
    w[9] = 3
    certificate = certify(Solution(best.svm, w=w, b=best.b, alpha=best.alpha))
    assert certificate.w_error >= 3
    assert certificate.upper == pytest.approx(best.objective + 3**2 / 2)


def test_a_proved_prediction_ignores_the_empty_columns():
    new = WIDE.tolil()
    new[:, 9] = 1e6
    assert certify(solve(SVM(WIDE, LABELS))).proves(new.tocsr()).all()


@pytest.mark.parametrize("p", [1, 1.5])
def test_no_pair_of_classes_keeps_a_dense_w(p, tmp_path):
    """Twelve classes make 66 pairs, and no step may take more than a vector for each class."""
    rows = np.arange(24)
    X = sparse.csr_array((1 + rows / 24, (rows, 1000 * rows)), shape=(24, WIDTH))
    y = rows % 12
    narrow = X[:, 1000 * rows].toarray()
    expected = SVMClassifier(kernel="linear", p=p).fit(narrow, y).decision_function(narrow)
    model = SVMClassifier(kernel="linear", p=p, n_jobs=1)
    steps = [
        lambda: model.fit(X, y),
        lambda: pickle.loads(pickle.dumps(model)),
        lambda: model.save(tmp_path / "model.txt", format="libsvm") or model,
        lambda: model.save(tmp_path / "model.json") or load(tmp_path / "model.json"),
        lambda: SVMClassifierCV(kernel="linear", p=p, Cs=[1], cv=2, n_jobs=1).fit(X, y),
    ]
    for step in steps:
        scores, peak = with_peak(lambda step=step: step().decision_function(X))
        assert peak <= 12
        assert scores == pytest.approx(expected, abs=1e-6)
