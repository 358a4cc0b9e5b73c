"""Each mistake gets its own cause, a stated cause holds, and nothing else gets one."""

import math
import pickle
import re

import cvxpy as cp
import numpy as np
import pytest
from cases.homework import (
    FORMS,
    MISTAKES,
    classroom,
    dual_by_hand,
    exercise,
    handed_in,
    optimum,
    primal_by_hand,
    shifted_rbf,
    standardised,
    submission,
    times,
)
from sklearn.svm import SVC, LinearSVC

from svmopt import RBF, SVM, Polynomial, Solution, build_primal, compare, solve, verify

NUMBER = r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)"
SIZES = [5, pytest.param(100, marks=pytest.mark.slow)]


def failing(mistake, count, decimals=None):
    """Return the values, the problem and the cause of `count` failing answers with this mistake."""
    found = []
    for seed in range(10 * count):
        svm, values = submission(mistake, seed, decimals)
        report = verify(Solution(svm, **values))
        if not report:  # a mistake can be harmless
            found.append((svm, values, report.cause))
        if len(found) == count:
            return found
    raise AssertionError(f"Too few answers fail with the mistake {mistake}.")


def holds(cause, svm, values):
    """Return whether an answer passes once the mistakes are undone as a reader of `cause` would."""
    values = dict(values)
    tol = 1e-6
    completed = Solution(svm, **{name: values[name] for name in values.keys() - {"b"}})
    if values.get("b") == completed.b:  # it was computed from the others, and changes with them
        del values["b"]
    if {"alpha", "w"} <= values.keys() and np.allclose(
        values["w"], values["alpha"] * svm.y @ svm.X
    ):
        del values["w"]

    def said(pattern):
        return re.search(pattern, cause, re.IGNORECASE)

    def divide(names, divisor):
        values.update({name: values[name] / divisor for name in values.keys() & names})

    if said("^(alpha|the vector w) is (nearly )?the optimum"):
        values.pop("b", None)
    if found := said(r"the sign of (.*?) is flipped"):
        divide(re.findall(r"\w+", found[1]), -1)
    if said("alpha is signed: it holds y alpha"):
        divide(["alpha"], svm.y)
    scale = said(rf"scale of (.*?) is off: it is {NUMBER}")
    if found := scale or said(rf"(alpha|\(.*?\)) is off by a factor of {NUMBER}"):
        divide(re.findall(r"\w+", found[1].lower()), float(found[2]))
        tol = 3e-3  # the sentence has four digits
    if said("dual with a missing ½"):
        divide(["alpha", "w"], 0.5)
        svm = svm.replace(C=2 * svm.C)
    if said("standardised columns"):
        svm = standardised(svm)
    if said("for a hard margin"):
        svm = svm.replace(C=math.inf)
    if found := said(rf"for C={NUMBER}.* instead of"):
        svm, tol = svm.replace(C=float(found[1])), 3e-3
    if found := said(rf"p={NUMBER} instead of"):
        svm = svm.replace(p=float(found[1]))
    if said(r"constraint sum\(alpha y\) = 0"):
        svm = svm.replace(intercept=False)
    if said("penalised intercept"):
        if svm.kernel is None:
            svm = svm.replace(X=np.c_[svm.X, np.ones(len(svm.y))], intercept=False)
        else:
            svm = svm.replace(kernel=shifted_rbf, intercept=False)
        b = values.pop("b", None)
        if "w" in values:
            values["w"] = np.r_[values["w"], values["alpha"] @ svm.y if b is None else b]
    if found := said(rf"b should be (?:between )?{NUMBER}"):
        values["b"], tol = float(found[1]), 1e-2 if math.isinf(svm.C) else 3e-3
    if found := said(rf"passes at tol={NUMBER}"):
        tol = float(found[1])
    return verify(Solution(svm, **values), tol=tol).ok


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("mistake", MISTAKES)
def test_each_mistake_gets_its_own_cause_and_every_cause_holds(mistake, count):
    answers = failing(mistake, count)
    named = [re.search(MISTAKES[mistake][2], cause or "") for *_, cause in answers]
    assert sum(map(bool, named)) >= 0.95 * count
    assert [cause for *answer, cause in answers if cause and not holds(cause, *answer)] == []


@pytest.mark.parametrize("mistake", sorted(MISTAKES.keys() - {"early"}))
def test_the_cause_of_another_mistake_does_not_hold(mistake):
    ((svm, values, cause),) = failing(mistake, 1)
    ((*_, other),) = failing("p" if mistake == "standardised" else "standardised", 1)
    assert holds(cause, svm, values)
    assert not holds(other, svm, values)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("mistake", sorted(MISTAKES.keys() - {"early"}))
def test_each_mistake_is_named_in_an_answer_rounded_to_four_decimals(mistake, count):
    answers = failing(mistake, count, decimals=4)
    named = [re.search(MISTAKES[mistake][2], cause or "") for *_, cause in answers]
    assert sum(map(bool, named)) >= 0.95 * count


@pytest.mark.parametrize("count", SIZES)
def test_right_answers_and_noise_get_no_cause(count):
    for seed in range(count):
        svm = exercise(seed, hard=seed % 5 == 1)
        rng = np.random.default_rng(seed)
        right = optimum(svm)
        noise = {name: rng.normal(size=np.shape(value)) for name, value in right.items()}
        noise["alpha"] = rng.uniform(0, min(svm.C, 1), len(svm.y))
        form = FORMS[seed % len(FORMS)]
        assert verify(Solution(svm, **handed_in(right, form))).cause is None
        report = verify(Solution(svm, **handed_in(noise, form)))
        assert (report.ok, report.cause) == (False, None)


def mean_over_support(svm):
    values = dual_by_hand(svm)
    return values | {"b": np.mean((svm.y - svm.X @ values["w"])[values["alpha"] > 1e-5])}


def by_svc(svm):
    model = SVC(kernel="linear", C=svm.C, tol=0.01).fit(svm.X, svm.y)
    alpha = np.bincount(model.support_, abs(model.dual_coef_[0]), len(svm.y))
    return {"alpha": alpha, "w": model.coef_[0], "b": model.intercept_[0]}


@pytest.mark.parametrize("form", ["w b", "alpha w b"])
@pytest.mark.parametrize(
    ("work", "words"),
    [
        (lambda svm: dual_by_hand(svm, half=1), "dual with a missing ½|scale"),
        (lambda svm: dual_by_hand(svm, balanced=False), r"constraint sum\(alpha y\) = 0"),
        (lambda svm: primal_by_hand(svm, half=1), r"missing ½|C=1 \(C/2\)"),
        (lambda svm: primal_by_hand(svm, on_b=0.5), "penalised intercept"),
        (lambda svm: primal_by_hand(svm, total=cp.mean, solver="SCS"), r"C=0.06667 \(C/n\)"),
        (lambda svm: primal_by_hand(standardised(svm), total=cp.mean), "standardised.* and .*C/n"),
        (lambda svm: times(primal_by_hand(svm.replace(p=2)), -1, "w b"), "flipped.*otherwise.*p=2"),
        (lambda svm: optimum(svm.replace(p=1.5)), "p=1.5 instead of p=1"),
        (lambda svm: optimum(svm.replace(C=0.3)) | {"b": 5.0}, "C=0.3 .*; b should be"),
        (lambda svm: times(optimum(svm), -1, "b"), "b should be .* which has the wrong sign"),
        (mean_over_support, "b should be .* mean of y - w @ x over all support vectors"),
        (lambda svm: by_svc(standardised(svm)), "nearly the optimum for standardised columns"),
    ],
)
def test_the_work_of_a_class(work, words, form):
    svm = classroom()
    assert re.search(words, verify(Solution(svm, **handed_in(work(svm), form))).cause)


def test_an_svc_at_its_default_C_is_told_so():
    y = np.resize([1, -1], 30)
    X = np.random.default_rng(2).normal(size=(30, 4)) + np.outer(y, [0.7, -0.5, 0.3, 0])
    model = SVC(kernel="linear").fit(X, y)
    cause = verify(Solution(SVM(X, y, C=10), w=model.coef_, b=model.intercept_)).cause
    assert re.search("for C=1 instead of C=10.*: for that problem it passes at", cause)


def test_weights_that_were_converted_back_from_standardised_columns():
    svm = classroom().replace(p=2)
    values = optimum(standardised(svm))
    w = values["w"] / svm.X.std(axis=0)
    answer = Solution(svm, w=w, b=values["b"] - svm.X.mean(axis=0) @ w)
    assert "standardised columns, converted back" in verify(answer).cause


def test_the_error_of_a_solver_is_not_called_a_wrong_b():
    svm = classroom()
    right = optimum(svm)
    cause = verify(Solution(svm, alpha=right["alpha"], b=right["b"] + 5e-4)).cause
    assert re.match("The answer is nearly right, .* stopped early", cause)


def test_linear_svc_makes_two_changes():
    svm = classroom()
    model = LinearSVC(C=svm.C).fit(svm.X, svm.y)
    cause = verify(Solution(svm, w=model.coef_, b=model.intercept_)).cause
    assert "for p=2 instead of p=1 and with a penalised intercept" in cause


THREE = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
HARD = THREE.replace(C=math.inf)
ALPHA = [0.25, 0, 0.25]


@pytest.mark.parametrize(
    ("svm", "values", "cause"),
    [
        (THREE, {"alpha": ALPHA, "b": -2.1}, "Alpha is right; b should be -2, not -2.1."),
        (
            THREE.replace(C=1e6),
            {"alpha": ALPHA, "b": -2.00002},
            "Alpha is right; b should be -2, not -2.00002.",
        ),
        (
            SVM([[0], [1]], [-1, 1]),
            {"w": [1], "b": 0.7},
            "The vector w is right; b should be between -1 and 0, not 0.7.",
        ),
        (
            HARD,
            {"w": [2, 2], "b": -8},
            "The scale of (w, b) is off: it is 4 times the optimum's.",
        ),
        (
            HARD,
            {"w": np.full(2, 0.5**0.5), "b": -(8**0.5)},
            "The scale of (w, b) is off: it is 1.414 times the optimum's, and has |w| = 1.",
        ),
        (
            HARD,
            {"alpha": [1 / 8, 0, 1 / 8]},
            "Alpha is off by a factor of 0.5, as from a missing or an extra ½.",
        ),
        (THREE, {"alpha": [-0.25, 0, -0.25]}, "The sign of alpha is flipped."),
        (THREE, {"alpha": [-0.25, 0, 0.25]}, "Alpha is signed: it holds -y alpha."),
        (
            THREE,
            {"alpha": ALPHA, "w": [1, 0.3], "b": -2},
            "Alpha is right; w should be [0.5, 0.5], not [1, 0.3].",
        ),
        (
            THREE,
            {"alpha": [0.1, 0.7, 0.2], "w": [0.5, 0.5], "b": -2},
            "The hyperplane (w, b) is right; alpha does not hold its multipliers.",
        ),
        (
            SVM([[0], [3]], [-1, 1]),
            {"w": [0.667], "b": -1},
            "The answer is right to the digits given, but is rounded too coarsely to pass.",
        ),
    ],
)
def test_closed_forms(svm, values, cause):
    assert verify(Solution(svm, **values)).cause == cause


def separable():
    return exercise(1, hard=True)


@pytest.mark.parametrize(
    ("stated", "changes", "words"),
    [
        (lambda: separable().replace(C=0.1), {"C": math.inf}, "for a hard margin"),
        (separable, {"C": 0.25, "p": 2}, "C=0.25 and p=2 instead of a hard margin"),
        (lambda: exercise(3), {"sample_weight": None}, "without sample_weight"),
        (lambda: exercise(0, kernel=True), {"kernel": RBF(0.15)}, r"RBF\(gamma=0.15\) instead"),
        (lambda: exercise(0, kernel=True), {"kernel": None}, "kernel linear instead"),
        (
            lambda: exercise(0).replace(kernel=Polynomial(2)),
            {"kernel": Polynomial(2, coef0=0)},
            "coef0=0.* instead",
        ),
    ],
)
def test_the_optimum_of_another_problem(stated, changes, words):
    svm = stated()
    assert re.search(words, verify(Solution(svm, alpha=solve(svm.replace(**changes)).alpha)).cause)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("p", [1.2, 1.25, 1.75, 2.5, 3, 4, 7])
def test_any_other_p_is_found(p, form):
    svm = classroom()
    cause = verify(Solution(svm, **handed_in(optimum(svm.replace(p=p)), form))).cause
    assert f"the optimum for p={p:g} instead of p=1" in cause


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize(
    "twin",
    [
        lambda solution: solution,
        lambda solution: pickle.loads(pickle.dumps(solution)),
        lambda solution: solution.found_by("me"),
    ],
)
def test_an_alpha_that_was_never_given_is_never_blamed(twin, is_edited):
    primal = build_primal(classroom())
    problem = primal.subject_to(primal.b <= 9) if is_edited else primal.svm
    report = verify(twin(Solution(problem, w=np.ones(primal.w.size), b=0.3)))
    assert not report
    assert "alpha" not in str(report).lower()


def test_a_solver_function_that_gives_no_alpha_is_not_told_of_one():
    def doubled(svm):
        return Solution(svm, **handed_in(times(optimum(svm), 2, "w b"), "w b"))

    (row,) = compare(classroom(), {"doubled": doubled})
    assert "scale of (w, b)" in row.report.cause
    assert "alpha" not in str(row.report).lower()


def test_the_outliers_of_a_wrong_hyperplane_are_all_its_rows_with_slack():
    svm = classroom()
    answer = Solution(svm, **handed_in(times(optimum(svm), -1, "w b"), "w b"))
    report = verify(answer)
    assert np.array_equal(report.outliers, np.flatnonzero(answer.xi))
    assert np.array_equal(answer.support, report.support)
