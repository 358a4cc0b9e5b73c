"""`edit=` in cross-validation and paths, against models that are written out in cvxpy."""

import pickle

import cvxpy as cp
import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold, LeaveOneOut

from svmopt import (
    SVM,
    SVR,
    InfeasibleError,
    NuSVM,
    OneClassSVM,
    Solution,
    SolverError,
    build_primal,
    cross_validate,
    solve,
    solve_path,
    verify,
)

rng = np.random.default_rng(0)
y = np.resize([1.0, -1.0], 36)
X = rng.normal(size=(36, 3)) + np.outer(y, [1, -0.7, 0.3])
z = X[:, 0] + rng.normal(size=36)  # a sensitive attribute
weights = rng.integers(1, 4, 36).astype(float)
FOLDS = list(KFold(3, shuffle=True, random_state=0).split(X))


def covariance(rows, scores):
    return (z[rows] - z[rows].mean()) @ scores / len(rows)


def fair(primal):
    """An affine edit."""
    return primal.subject_to(covariance(primal.rows, primal.decision_function()) <= 0.1)


def penalised(primal):
    """An edit beyond the standard form, which reads C as a number."""
    return primal.plus(primal.svm.C * covariance(primal.rows, primal.decision_function()) ** 2)


def by_hand(edit, rows, C, is_regression=False):
    """Return w, b and the optimum of the edited model on some rows."""
    w = cp.Variable(3)
    b = cp.Variable()
    f = X[rows] @ w + b
    shortfalls = cp.abs(y[rows] - f) - 0.1 if is_regression else 1 - cp.multiply(y[rows], f)
    objective = cp.sum_squares(w) / 2 + C * weights[rows] @ cp.pos(shortfalls) ** 2
    if edit is penalised:
        objective += C * covariance(rows, f) ** 2
    problem = cp.Problem(cp.Minimize(objective), [covariance(rows, f) <= 0.1] * (edit is fair))
    problem.solve(cp.CLARABEL)
    return w.value, b.value, problem.value


def mean_score(estimator, X, y, sample_weight=None):
    return getattr(estimator, "decision_function", estimator.predict)(X).mean()


def recorded(svm, **options):
    """Return the primals that a cross-validation gives to its edit."""
    primals = []
    cross_validate(svm, [1], edit=lambda primal: primals.append(primal) or primal, **options)
    return primals


@pytest.mark.parametrize("kind", [SVM, SVR])
@pytest.mark.parametrize("edit", [fair, penalised])
def test_each_fold_solves_the_edited_model_of_its_training_rows(kind, edit):
    svm = kind(X, y, p=2, sample_weight=weights)
    result = cross_validate(svm, [2, 0.1], folds=FOLDS, scoring=mean_score, edit=edit)
    for C, scores in zip(result.Cs, result.scores, strict=True):
        for (train, test), score in zip(FOLDS, scores, strict=True):
            w, b, _ = by_hand(edit, train, C, kind is SVR)
            assert score == pytest.approx(np.mean(X[test] @ w + b), abs=1e-4)
    optimum = by_hand(edit, np.arange(36), result.best_C, kind is SVR)[2]
    assert result.solution.objective == pytest.approx(optimum, rel=1e-6)
    assert verify(result.solution)
    assert "edited" in repr(pickle.loads(pickle.dumps(result)))


def test_leave_one_out_solves_every_edited_fold():
    """Without an edit, a row with alpha = 0 needs no solve. Here it moves the constraint."""
    svm = SVM(X[:14], y[:14], p=2, sample_weight=weights[:14])
    result = cross_validate(svm, [1], folds=LeaveOneOut(), scoring=mean_score, edit=fair)
    for row, score in enumerate(result.scores[0]):
        w, b, _ = by_hand(fair, np.delete(np.arange(14), row), 1)
        assert score == pytest.approx(X[row] @ w + b, abs=1e-4)


@pytest.mark.parametrize("features", [X, sparse.csr_array(X)], ids=["dense", "sparse"])
def test_an_edit_sees_the_training_rows_and_no_others(features):
    some_zero = weights * (np.arange(36) % 5 > 0)
    primals = recorded(SVM(features, y, sample_weight=some_zero), folds=FOLDS)
    expected = [*(train for train, _ in FOLDS), np.arange(36)]
    for primal, rows in zip(primals, expected, strict=True):
        assert np.array_equal(primal.rows, rows)
        assert not abs(primal.svm.X - features[rows]).sum()
        assert np.array_equal(primal.svm.y, y[rows])
        assert np.array_equal(primal.svm.sample_weight, some_zero[rows])


def test_a_row_of_no_weight_is_held_out_only_with_its_group():
    svm = SVM(X, y, sample_weight=np.arange(36) % 3 > 0)
    for primal in recorded(svm, folds=3):
        assert np.isin(np.arange(0, 36, 3), primal.rows).all()
    groups = np.arange(36) // 6
    for primal in recorded(svm, folds=3, groups=groups)[:-1]:
        assert sorted(np.bincount(groups[primal.rows], minlength=6)) == [0, 0, 6, 6, 6, 6]


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_do_not_change_the_scores(backend):
    options = {"folds": FOLDS, "scoring": mean_score}
    expected = cross_validate(SVM(X, y), [0.1, 1], edit=penalised, **options)
    with joblib.parallel_config(backend=backend, n_jobs=2):
        result = cross_validate(SVM(X, y), [0.1, 1], edit=penalised, **options)
    assert np.array_equal(result.scores, expected.scores)


@pytest.mark.parametrize("edit", [fair, penalised])
def test_a_path_is_edited_at_each_C(edit):
    Cs = [3, 0.1, 1]
    path = solve_path(SVM(X, y, p=2, sample_weight=weights), Cs, edit=edit)
    for C, solution in zip(Cs, path, strict=True):
        assert solution.objective == pytest.approx(by_hand(edit, np.arange(36), C)[2], rel=1e-6)
        assert verify(solution)


@pytest.mark.parametrize(("norm", "error"), [(cp.sum, InfeasibleError), (cp.norm, SolverError)])
def test_an_infeasible_fold_is_named(norm, error):
    def edit(primal):
        bound = 10 if FOLDS[1][1][0] in primal.rows else 1
        return primal.subject_to(primal.w >= 1, norm(primal.w) <= bound)

    with pytest.raises(error, match=r"^At C=2 in fold 1: "):
        cross_validate(SVM(X, y), [2], folds=FOLDS, edit=edit)


@pytest.mark.parametrize("study", [cross_validate, solve_path])
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("fair", "must be a function from a Primal to a Primal, not str"),
        (KFold, "Pass an instance"),
        (lambda primal: None, "must return a Primal, not NoneType"),
        (lambda primal: primal.w >= 0, "must return a Primal, not Inequality"),
        (lambda primal: cp.Problem(primal.objective), "must return a Primal, not Problem"),
        (lambda primal: build_primal(X, y), "primal of another problem"),
        (lambda primal, bound: primal, "At C=2.*the edit failed"),
    ],
)
def test_a_wrong_edit_is_refused(study, edit, message):
    with pytest.raises((TypeError, ValueError), match=message):
        study(SVM(X, y), [2], edit=edit)


@pytest.mark.parametrize("study", [cross_validate, solve_path])
def test_an_edited_primal_is_refused_with_the_way_out(study):
    with pytest.raises(TypeError, match="edit=lambda primal"):
        study(fair(build_primal(X, y)), [1])


STATEMENTS = {
    "svm": SVM(X, y),
    "no intercept": SVM(X, y, intercept=False),
    "hard margin": SVM(X + np.outer(y, [3, 0, 0]), y, C=np.inf),
    "nu": NuSVM(X, y, nu=0.7),
    "one class": OneClassSVM(X + 3, nu=0.3),
    "svr": SVR(X, z),
    "nu-svr": SVR(X, z, nu=0.4),
}


@pytest.mark.parametrize("is_affine", [True, False])
@pytest.mark.parametrize("name", STATEMENTS)
def test_an_outside_answer_to_any_edited_statement_is_checked(name, is_affine):
    primal = build_primal(STATEMENTS[name])
    t = cp.Variable(name="t")
    if is_affine:
        primal = primal.subject_to(primal.w[1] == 0.02)
    else:
        primal = primal.plus(t / 10).subject_to(cp.norm(primal.w[1:]) <= t)
    found = solve(primal, tol=1e-8)
    values = {} if is_affine else {"t": found.value_of("t")}
    assert verify(Solution(primal, w=found.w, b=found.b, values=values))
    assert not verify(Solution(primal, w=found.w * [0.8, 1, 1], b=found.b, values=values))


@pytest.mark.parametrize("is_affine", [True, False])
@pytest.mark.parametrize(("name", "key"), [("nu", "rho"), ("nu-svr", "epsilon")])
def test_an_outside_answer_may_give_a_constrained_rho_or_epsilon(name, key, is_affine):
    primal = build_primal(STATEMENTS[name])
    bound = 1.5 * getattr(solve(primal), key)
    primal = primal.subject_to(getattr(primal, key) >= bound)
    if not is_affine:
        primal = primal.plus(cp.norm1(primal.w) / 100)
    found = solve(primal, tol=1e-8)
    assert verify(Solution(primal, w=found.w, b=found.b, values={key: bound}))
    assert not verify(Solution(primal, w=found.w, b=found.b, values={key: 1.1 * bound}))
