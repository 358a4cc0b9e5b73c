"""Where the optimal b is an interval, solves, paths and folds all take its middle."""

import numpy as np
import pytest
from sklearn.model_selection import (
    LeaveOneOut,
)

from svmopt import (
    RBF,
    SVM,
    SVR,
    Polynomial,
    cross_validate,
    solve,
    solve_path,
)


def middle_b(solution):
    """Return the middle of the best b for a solution's w, by trying every kink of the loss."""
    svm = solution.svm
    scores = solution.decision_function(svm.X) - solution.b
    if isinstance(svm, SVR):
        kinks = np.r_[svm.y - scores - svm.epsilon, svm.y - scores + svm.epsilon]
        excess = abs(svm.y - scores - kinks[:, None]) - svm.epsilon
    else:
        kinks = svm.y - scores
        excess = 1 - svm.y * (scores + kinks[:, None])
    losses = np.maximum(excess, 0).sum(axis=1)
    best = kinks[losses <= losses.min() + 1e-7]
    return (best.min() + best.max()) / 2


def held_out(svm):
    """Return each row's score from a refit without it, with b in the middle of its interval."""
    scores = []
    for i in range(len(svm.y)):
        kept = np.arange(len(svm.y)) != i
        refit = solve(svm.replace(X=svm.X[kept], y=svm.y[kept], sample_weight=np.ones(kept.sum())))
        assert refit.b == pytest.approx(middle_b(refit), abs=1e-6)
        scores.append(refit.decision_function(svm.X[[i]])[0])
    return np.array(scores)


@pytest.mark.parametrize(
    ("X", "kernel"),
    [
        ([[-1, -1], [3, -1], [-2, 3], [-3, 0], [-1, -3], [2, 3]], None),
        ([[3, 1], [-1, -3], [2, -1], [1, 1], [-1, -1]], RBF(0.5)),
    ],
    ids=["linear", "rbf"],
)
def test_leave_one_out_predicts_as_a_refit_does_where_b_is_an_interval(X, kernel):
    """The predicted classes are the refit's, wherever its score is not 0."""
    svm = SVM(X, np.resize([1, -1], len(X)), C=0.125, kernel=kernel)
    scores = held_out(svm)
    (hits,) = cross_validate(svm, [svm.C], folds=LeaveOneOut()).scores
    is_clear = abs(scores) > 1e-3
    assert hits[is_clear].tolist() == (svm.y * scores > 0)[is_clear].tolist()


def test_leave_one_out_of_a_regression_has_the_errors_of_a_refit():
    """The squared errors are 1.01 and 1.16 on the last two rows, as from a refit."""
    svm = SVR([[1], [-2], [-1], [3]], [-3, 1, -1, 0], C=0.125, epsilon=0.5, kernel=RBF(0.5))
    (scores,) = cross_validate(svm, [svm.C], folds=LeaveOneOut()).scores
    assert -scores == pytest.approx((held_out(svm) - svm.y) ** 2, abs=1e-4)


def test_a_path_and_solve_take_the_middle_of_an_interval_of_b():
    """Both give b = 0.964, the middle of its interval at C = 2."""
    svm = SVM([[0], [-1], [-2], [-1], [2]], [1, -1, 1, -1, 1], C=2, kernel=RBF(0.5))
    plain, last = solve(svm), solve_path(svm, [0.125, 0.25, 0.5, 1, 2])[-1]
    assert [plain.b, last.b] == pytest.approx([middle_b(plain)] * 2, abs=1e-4)


@pytest.mark.parametrize("seed", [*range(24), 28, 35, 374, 642])
def test_solves_paths_and_folds_agree_on_small_problems_of_whole_numbers(seed):
    random = np.random.default_rng(seed)
    n = random.integers(4, 10)
    X = random.integers(-3, 4, (n, random.integers(1, 3))).astype(float)
    kernel, C = [None, RBF(0.5), Polynomial(2)][seed % 3], 2.0 ** random.integers(-5, 3)
    if seed % 2:
        svm = SVR(X, random.integers(-3, 4, n), C=C, epsilon=0.5, kernel=kernel)
    else:
        svm = SVM(X, np.resize([1, -1], n), C=C, kernel=kernel)
    last = solve_path(svm, [C / 4, C / 2, C])[-1]
    assert last.b == pytest.approx(middle_b(last), abs=1e-5)
    scores = held_out(svm)
    found = cross_validate(svm, [C / 2, C], folds=LeaveOneOut()).scores[1]
    if seed % 2:
        assert -found == pytest.approx((scores - svm.y) ** 2, abs=1e-4)
    else:
        is_clear = abs(scores) > 1e-4
        assert found[is_clear].tolist() == (svm.y * scores > 0)[is_clear].tolist()
