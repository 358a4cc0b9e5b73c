"""Edits of a primal with a kernel, against models written by hand in the expansion of w."""

import copy
import math
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

import svmopt
from svmopt import (
    RBF,
    SVM,
    SVR,
    NuSVM,
    OneClassSVM,
    Polynomial,
    Precomputed,
    Solution,
    build_dual,
    build_primal,
    solve,
    verify,
)

rng = np.random.default_rng(0)
N = 30
X = rng.normal(size=(N, 2))
y = np.where(np.hypot(*X.T) + rng.normal(size=N) / 4 > 1.1, 1, -1)
X_U = rng.normal(size=(12, 2))
NEW = rng.normal(size=(20, 2))
GROUP = X[:, 0] > 0
ROWS = np.arange(N)
GAMMA = 1.5
C = 3


def laplacian_of(rows):
    weights = rbf_kernel(rows, gamma=2)
    return np.diag(weights.sum(axis=1)) - weights


def laplacian(primal):
    rows = np.vstack([X[primal.rows], X_U])
    f = primal.decision_function(rows)
    return primal.plus(0.05 * cp.quad_form(f, cp.psd_wrap(laplacian_of(rows))))


def universum(primal):
    f = primal.decision_function(cp.Constant(X_U, name="X_u"))
    return primal.plus(0.5 * cp.sum(cp.pos(cp.abs(f) - 0.1)))


def fair(primal):
    f = primal.decision_function()
    group = GROUP[primal.rows]
    return primal.subject_to(cp.abs(cp.mean(f[group]) - cp.mean(f[~group])) <= 0.01)


def by_hand(edit, rows=ROWS):
    """Return the optimum, c, b and the scores of NEW, with f = K c + b over X[rows] and X_U."""
    n = len(rows)
    points = X[rows] if edit is fair else np.vstack([X[rows], X_U])
    K = rbf_kernel(points, gamma=GAMMA)
    c, b = cp.Variable(len(K)), cp.Variable()
    f = K @ c + b
    objective = cp.quad_form(c, cp.psd_wrap(K)) / 2
    objective += C * cp.sum(cp.pos(1 - cp.multiply(y[rows], f[:n])))
    constraints = []
    if edit is laplacian:
        objective += 0.05 * cp.quad_form(f, cp.psd_wrap(laplacian_of(points)))
    elif edit is universum:
        objective += 0.5 * cp.sum(cp.pos(cp.abs(f[n:]) - 0.1))
    else:
        constraints = [cp.abs(cp.mean(f[GROUP[rows]]) - cp.mean(f[~GROUP[rows]])) <= 0.01]
    problem = cp.Problem(cp.Minimize(objective), constraints)
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)

    def scores(new):
        return rbf_kernel(new, points, gamma=GAMMA) @ c.value + b.value

    return problem.value, c.value, float(b.value), scores


def rbf_primal():
    return build_primal(X, y, C=C, kernel=RBF(GAMMA))


EDITS = [laplacian, universum, fair]


@pytest.mark.parametrize("edit", EDITS)
def test_published_variants_match_models_written_by_hand(edit):
    value, _, _, scores = by_hand(edit)
    assert value > 1.001 * solve(rbf_primal()).objective
    edited = edit(rbf_primal())
    assert edited.solve() == pytest.approx(value, rel=1e-6)
    assert verify(edited)
    assert build_dual(edited).solve() == pytest.approx(value, rel=1e-6)
    for solution in (edited.to_solution(), solve(edited), solve(edited, form="primal")):
        assert verify(solution)
        assert solution.w is None
        assert solution.objective == pytest.approx(value, rel=1e-6)
        assert solution.decision_function(NEW) == pytest.approx(scores(NEW), abs=1e-3)


@pytest.mark.parametrize("edit", EDITS)
def test_an_outside_answer_is_given_by_its_coefficients(edit):
    _, c, b, scores = by_hand(edit)
    edited = edit(rbf_primal())
    answer = Solution(edited, b=b, values={"coefficients": c})
    assert verify(answer)
    assert answer.decision_function(NEW) == pytest.approx(scores(NEW), abs=1e-9)
    assert verify(Solution(edited, b=b, values={"coefficients": answer.value_of("coefficients")}))
    assert not verify(Solution(edited, b=b, values={"coefficients": 0.99 * c}))
    for wrong in ({"w": c}, {"alpha": c}, {"values": {"coefficients": c[1:]}}, {}):
        with pytest.raises((TypeError, ValueError), match="coefficients"):
            Solution(edited, b=b, **wrong)


def gaussian(A, B):
    return rbf_kernel(A, B, gamma=GAMMA)


STATEMENTS = {
    "svm": SVM(X, y, C=C, kernel=RBF(GAMMA)),
    "hard": SVM(X, y, C=math.inf, kernel=RBF(4), sample_weight=np.arange(N) % 7),
    "squared": SVM(X, y, p=2, kernel=Polynomial(3), intercept=False),
    "sparse": SVM(sparse.csr_array(X), y, kernel=RBF(GAMMA)),
    "function": SVM(X, y, kernel=gaussian),
    "nu": NuSVM(X, y, kernel=RBF(GAMMA)),
    "one-class": OneClassSVM(X, kernel=RBF(GAMMA)),
    "regression": SVR(X, np.sin(X[:, 0]), kernel=RBF(GAMMA)),
    "nu-regression": SVR(X, np.sin(X[:, 0]), nu=0.5, kernel=Polynomial(2)),
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_an_unedited_primal_has_the_native_optimum_and_the_kkt_check(name):
    svm = STATEMENTS[name]
    primal = build_primal(svm)
    native = solve(primal)
    assert native.solver == "native"
    assert primal.solve() == pytest.approx(native.objective, rel=1e-6)
    assert verify(primal).complementarity <= 1e-6
    assert not primal.to_solution().is_edited
    expected = native.decision_function(NEW)
    assert primal.decision_function(NEW).value == pytest.approx(expected, rel=1e-3, abs=1e-3)
    assert copy.copy(primal).solve() == pytest.approx(primal.value)


@pytest.mark.parametrize("name", STATEMENTS)
def test_every_statement_can_be_edited_pickled_and_saved(name, tmp_path):
    primal = build_primal(STATEMENTS[name])
    rows = NEW[:2]
    edited = primal.subject_to(primal.decision_function(rows) == [0.02, -0.03])
    solution = solve(edited)
    assert verify(solution)
    assert solution.decision_function(rows) == pytest.approx([0.02, -0.03], abs=1e-6)
    scores = solution.decision_function(NEW)

    restored = pickle.loads(pickle.dumps(solution))
    assert np.array_equal(restored.decision_function(NEW), scores)
    assert restored.margin == pytest.approx(solution.margin)
    assert np.array_equal(verify(restored).support, verify(solution).support)
    if name == "function":
        return
    solution.save(tmp_path / "model.json")
    model = svmopt.load(tmp_path / "model.json")
    assert np.array_equal(model.decision_function(NEW), scores)
    assert np.array_equal(model.predict(NEW), solution.predict(NEW))
    assert model.support.max() < N
    assert not hasattr(model, "alpha")
    with pytest.raises(ValueError, match="cannot be checked"):
        Solution.from_model(model, X, y)


def test_the_users_own_expressions_and_constraints_have_values():
    primal = rbf_primal()
    f, g = primal.decision_function(), primal.decision_function(X_U)
    norm = cp.norm(primal.w)
    ball = (norm <= 2).set_label("ball")
    floor = g >= 0.2
    assert f.value is None
    edited = primal.subject_to(ball).subject_to(floor)
    value = edited.solve()
    solution = edited.to_solution()
    assert edited.constraints[-2].label == "ball"
    assert norm.value == pytest.approx(2) == 1 / solution.margin
    assert f.value == pytest.approx(solution.decision_function(X))
    assert g.value.min() == pytest.approx(0.2)
    assert primal.decision_function(NEW).value == pytest.approx(solution.decision_function(NEW))
    assert primal.constraints[0].id == edited.constraints[0].id
    assert primal.constraints[0].dual_value == pytest.approx(solution.alpha)
    assert floor.dual_value == pytest.approx(solution.constraint_multipliers[1])
    slope = (primal.subject_to(norm <= 2.001, floor).solve() - value) / 0.001
    edited.solve()
    assert ball.dual_value == pytest.approx(-slope, rel=1e-2)

    assert primal.subject_to(floor, g <= 0).solve() == math.inf
    assert f.value is None
    assert norm.value is None


def test_the_order_of_calls_and_edits_does_not_matter():
    primal = rbf_primal()
    late = primal.decision_function(NEW[:3])
    first = universum(primal)
    one = first.subject_to(late >= 1, cp.norm(first.w) <= 3)
    second = primal.subject_to(cp.norm(primal.w) <= 3).subject_to(late >= 1)
    assert one.solve() == pytest.approx(universum(second).solve(), rel=1e-6)


def test_the_problem_has_one_w_in_the_coordinates_of_one_factor():
    primal = rbf_primal()
    assert [name for name, _ in primal.feature_matrices] == ["X"]
    assert build_primal(X, y).feature_matrices == []
    edited = universum(universum(fair(primal))).subject_to(primal.decision_function(NEW) <= 9)
    names, matrices = zip(*edited.feature_matrices, strict=True)
    assert names == ("X", "X_u", None)
    F = np.vstack([matrix.value for matrix in matrices])
    assert pytest.approx(rbf_kernel(np.vstack([X, X_U, NEW]), gamma=GAMMA), abs=1e-12) == F @ F.T
    assert sorted(v.name() for v in edited.variables()) == ["b", "w", "xi"]
    assert {id(matrix) for matrix in matrices} <= set(map(id, edited.constants()))
    assert edited.w.size == F.shape[1]


def soc(w, b):
    return cp.SOC(cp.Constant(1.5), w)


@pytest.mark.parametrize(
    "ball",
    [
        lambda w, b: cp.sum_squares(w) <= 2.25,
        lambda w, b: cp.sum(cp.square(-w)) <= 2.25,
        lambda w, b: cp.norm(2 * w, "fro") <= 3,
        lambda w, b: cp.norm(w / 3) <= 0.5,
        lambda w, b: cp.norm(cp.Parameter(value=2.0) * w) <= 3,
        lambda w, b: cp.norm(cp.hstack([w, 2])) <= 2.5,
        lambda w, b: cp.quad_over_lin(w, 1.5) <= 1.5,
        soc,
    ],
)
def test_each_way_to_write_the_norm_means_the_whole_of_w(ball):
    primal = rbf_primal()
    reference = universum(primal).subject_to(cp.norm(primal.w) <= 1.5)
    edited = universum(primal.subject_to(ball(primal.w, primal.b)))
    assert edited.solve() == pytest.approx(reference.solve(), rel=1e-6)
    assert solve(edited).margin == pytest.approx(1 / 1.5)


@pytest.mark.parametrize(
    "term",
    [
        lambda w: w[0],
        lambda w: cp.norm(w[:5]),
        cp.norm1,
        cp.sum,
        lambda w: cp.norm(w, 3),
        lambda w: cp.norm(w - 1),
        lambda w: cp.max(cp.square(w)),
        lambda w: cp.sum(cp.hstack([cp.square(w), w])),
        lambda w: cp.sum_squares(cp.multiply(np.arange(w.size), w)),
        lambda w: cp.quad_form(w, np.diag(np.arange(1.0, w.size + 1))),
    ],
)
def test_an_edit_that_depends_on_the_basis_is_refused(term):
    primal = rbf_primal()
    with pytest.raises(ValueError, match="single entries of w"):
        primal.plus(term(primal.w))
    with pytest.raises(ValueError, match="single entries of w"):
        universum(primal).subject_to(term(primal.w) <= 1)


def test_scores_are_refused_outside_their_own_primal():
    primal = rbf_primal()
    for f in (primal.decision_function(), primal.decision_function(X_U)):
        with pytest.raises(ValueError, match="subject_to and plus"):
            cp.Problem(primal.objective, [*primal.constraints, f >= 0]).solve(cp.CLARABEL)
        with pytest.raises(ValueError, match="another primal"):
            rbf_primal().subject_to(f >= 0)


def test_a_precomputed_kernel_scores_rows_of_its_own_matrix_only():
    K = gaussian(np.vstack([X, X_U]), np.vstack([X, X_U]))
    K = (K + K.T) / 2
    with pytest.raises(ValueError, match="sample_weight 0"):
        build_primal(K[:N, :N], y, kernel=Precomputed()).decision_function(K[N:, :N])
    labels = np.r_[y, np.ones(len(X_U))]
    weights = np.arange(len(K)) < N
    primal = build_primal(K, labels, C=C, kernel=Precomputed(), sample_weight=weights)
    value, _, _, scores = by_hand(universum)
    for f in (primal.decision_function()[N:], primal.decision_function(K[N:])):
        solution = solve(primal.plus(0.5 * cp.sum(cp.pos(cp.abs(f) - 0.1))))
        assert solution.objective == pytest.approx(value, rel=1e-6)
        found = solution.decision_function(gaussian(NEW, np.vstack([X, X_U])))
        assert found == pytest.approx(scores(NEW), abs=1e-3)


def test_a_kernel_on_strings_scores_other_strings():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    primal = build_primal(["ab", "abc", "xy", "xyz"], [1, 1, -1, -1], kernel=shared_letters)
    solution = solve(primal.subject_to(primal.decision_function(["q", "long"]) == [2, -2]))
    assert solution.decision_function(["q", "long"]) == pytest.approx([2, -2])


def test_a_data_frame_is_matched_by_column_name():
    primal = build_primal(pd.DataFrame(X, columns=["a", "b"]), y, kernel=RBF(GAMMA))
    frame = pd.DataFrame(X_U, columns=["a", "b"])
    solution = solve(primal.subject_to(primal.decision_function(frame[["b", "a"]]) == 0.5))
    assert solution.decision_function(frame) == pytest.approx(0.5)


@pytest.mark.parametrize("gamma", [1e-4, 1e-2, 1, 1e3])
@pytest.mark.parametrize("distance", [0, 1e-9, 1e-5])
def test_repeated_rows_and_ill_conditioning_do_no_harm(gamma, distance):
    primal = build_primal(np.r_[X, X[:4]], np.r_[y, y[:4]], C=100, kernel=RBF(gamma))
    reference = solve(primal.plus(cp.sum_squares(primal.decision_function()[:N])))
    edited = primal.plus(cp.sum_squares(primal.decision_function(X + distance)))
    solution = solve(edited)
    assert solution.objective == pytest.approx(reference.objective, rel=1e-6 + 10 * distance)

    # The objective is that of the function which predicts.
    f = solution.decision_function(primal.svm.X)
    loss = 100 * np.maximum(1 - primal.svm.y * f, 0).sum()
    added = np.sum(solution.decision_function(X + distance) ** 2)
    assert solution.margin**-2 / 2 + loss + added == pytest.approx(solution.objective, rel=1e-7)


def test_an_answer_that_rests_on_the_last_digits_of_the_kernel_is_not_confirmed():
    edited = fair(build_primal(X, np.resize([1, -1], N), C=1e12, kernel=RBF(1e-3)))
    with pytest.warns(svmopt.AccuracyWarning):
        solution = solve(edited)
    loss = 1e12 * np.maximum(1 - edited.svm.y * solution.decision_function(X), 0).sum()
    assert solution.margin**-2 / 2 + loss != pytest.approx(solution.objective, rel=1e-6)
    assert not verify(solution)
    assert not verify(pickle.loads(pickle.dumps(solution)))


def test_a_polynomial_kernel_is_the_linear_svm_on_its_monomials():
    def monomials(rows):
        u, v = rows.T
        return np.c_[u * u, v * v, math.sqrt(2) * u * v]

    kernel = Polynomial(2, coef0=0)
    primal, linear = build_primal(X, y, kernel=kernel), build_primal(monomials(X), y)
    solution = solve(primal.subject_to(primal.decision_function(X_U) <= 0.5))
    expected = solve(linear.subject_to(linear.decision_function(monomials(X_U)) <= 0.5))
    scores = expected.decision_function(monomials(NEW))
    assert solution.decision_function(NEW) == pytest.approx(scores, abs=1e-5)


def test_too_many_rows_are_refused():
    many = rng.normal(size=(10_001, 2))
    with pytest.raises(ValueError, match="limit is 10,000 rows"):
        build_primal(many, many[:, 0] > 0, kernel=RBF(1))
    primal = rbf_primal()
    with pytest.raises(ValueError, match="limit is 10,000 rows"):
        primal.subject_to(primal.decision_function(many[N:]) <= 1)


def test_a_kernel_that_needs_centring_is_refused():
    distances = np.linalg.norm(X[:, None] - X, axis=2)
    with pytest.raises(ValueError, match="Use build_dual"):
        build_primal(-distances, y, kernel=Precomputed())


@pytest.mark.parametrize("edit", EDITS)
def test_published_variants_cross_validate_like_models_written_by_hand(edit):
    folds = [(ROWS[k != ROWS % 3], ROWS[k == ROWS % 3]) for k in range(3)]

    def mean_margin(model, rows, labels):
        return np.mean(labels * model.decision_function(rows))

    svm = STATEMENTS["svm"]
    found = svmopt.cross_validate(svm, [C], folds=folds, edit=edit, scoring=mean_margin)
    expected = [np.mean(y[test] * by_hand(edit, train)[3](X[test])) for train, test in folds]
    assert found.scores.ravel() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("edit", EDITS)
def test_a_classifier_predicts_by_the_expansion(edit):
    model = svmopt.SVMClassifier(C=C, gamma=GAMMA, edit=edit).fit(X, y)
    assert model.decision_function(NEW) == pytest.approx(by_hand(edit)[3](NEW), abs=1e-3)


def pinned(primal):
    return primal.subject_to(primal.decision_function(NEW[:2]) == [0.3, -0.2])


@pytest.mark.parametrize("to_matrix", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (svmopt.SVMRegressor(edit=pinned), X[:, 0]),
        (svmopt.SVMClassifier(edit=pinned), y),
        (svmopt.SVMClassifier(edit=pinned), ROWS % 3),
        (svmopt.SVMClassifier(edit=pinned, multi_class="ovr", class_weight={0: 0}), ROWS % 4),
    ],
)
def test_an_estimator_keeps_and_saves_the_other_rows(model, labels, to_matrix, tmp_path):
    model.fit(to_matrix(X), labels).save(tmp_path / "model.json")
    loaded = svmopt.load(tmp_path / "model.json")
    assert loaded.scores(NEW[:2]) - [[0.3], [-0.2]] == pytest.approx(0, abs=1e-6)
    assert loaded.predict(NEW) == pytest.approx(pickle.loads(pickle.dumps(model)).predict(NEW))
