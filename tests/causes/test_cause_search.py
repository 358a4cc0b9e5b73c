"""The search for a cause runs only when asked, within its budget, on any kind of problem."""

import copy
import math
import pickle

import numpy as np
import pytest
from cases.homework import classroom, optimum
from cases.problems import blobs
from cases.relatives import RELATIVES, relative
from scipy import sparse

from svmopt import (
    RBF,
    SVM,
    SVR,
    ElasticNet,
    Precomputed,
    Solution,
    build_primal,
    solve,
    verify,
)
from svmopt.causes import problem


@pytest.fixture
def work(monkeypatch):
    """Count the checks and the solves of every search."""
    counts = {"verdict": 0, "best_point": 0}
    for owner, name in ((problem, "verdict"), (problem.native, "best_point")):
        function = getattr(owner, name)

        def counted(*args, function=function, name=name):
            counts[name] += 1
            return function(*args)

        monkeypatch.setattr(owner, name, counted)
    return counts


def for_another_C():
    svm = classroom()
    return Solution(svm, **optimum(svm.replace(C=0.3)))


def test_the_search_runs_once_and_only_when_the_cause_is_read(work):
    report = verify(for_another_C())
    assert not report
    assert report.failed
    report.to_pandas()
    assert not any(work.values())
    assert str(report).splitlines()[0] == report.cause
    spent = dict(work)
    assert all(spent.values())
    assert report.renumbered(np.arange(30)).cause == report.cause
    assert work == spent


@pytest.mark.parametrize("twin", [copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r))])
def test_a_cause_that_was_never_read_survives_a_copy(twin):
    report = twin(verify(for_another_C()))
    assert "C=0.3 instead of C=2" in report.cause
    assert report.renumbered(np.arange(30)).cause == report.cause


def test_a_large_problem_gets_a_few_checks_and_no_solve(work, monkeypatch):
    svm = classroom()
    right = optimum(svm)
    monkeypatch.setattr(problem, "_WORK", 5 * (svm.X.size + 100 * 30))
    assert "b should be" in verify(Solution(svm, alpha=right["alpha"], b=3)).cause
    assert "flipped" in verify(Solution(svm, w=-right["w"], b=-right["b"])).cause
    work.update(verdict=0)
    assert verify(for_another_C()).cause is None
    assert work == {"verdict": 5, "best_point": 0}


def test_a_huge_problem_is_printed_with_no_more_work(work):
    y = np.resize([-1.0, 1], 30_000)
    alpha = np.r_[1.0, 1, np.zeros(len(y) - 2)]
    svm = SVM(np.linspace(0, 1, len(y))[:, None], y, kernel=RBF(1))
    assert "FAILED" in str(verify(Solution(svm, alpha=alpha, b=5)))
    assert not any(work.values())


@pytest.mark.parametrize("name", RELATIVES)
def test_a_wrong_b_is_named_in_a_relative(name):
    found = solve(relative(name))
    if not found.form.q.size:
        assert "flipped" in verify(Solution(found.svm, w=-found.w)).cause
        return
    wrong = Solution(found.svm, alpha=found.alpha, w=found.w, b=found.b + 3)
    assert "b should be" in verify(wrong).cause


X, Y = blobs(30)


@pytest.mark.parametrize(
    "svm",
    [
        SVM(sparse.csr_array(X), Y),
        SVM(X @ X.T, Y, kernel=Precomputed()),
        SVM(X, Y, kernel=lambda A, B: A @ B.T),
        SVM(X, Y, penalty=ElasticNet(1, 0)),
        SVM(X, Y, intercept=False),
        SVM(X + 1e6, Y),
        SVM(X, Y, C=0),
        SVM(X, Y, C=1e300),
        SVM(X, Y, C=1e-300),
        SVM(X, np.resize([0, 1], 30), C=math.inf),
        SVM(np.ones((30, 3)), Y),
        SVR(X, X[:, 0]),
        SVR(X, X[:, 0], nu=0.5),
    ],
    ids=lambda svm: svm.model_summary(),
)
@pytest.mark.parametrize("size", [0, 1e-300, 1, 1e200])
def test_a_wild_answer_to_an_odd_problem_prints(svm, size):
    rng = np.random.default_rng(0)
    w = size * rng.normal(size=3) if svm.kernel is None else None
    b = size if svm.form.q.size else None
    report = verify(Solution(svm, alpha=size * rng.normal(size=30), w=w, b=b))
    assert ("FAILED" in str(report)) != report.ok


def test_a_primal_is_diagnosed_with_the_alpha_of_its_dual():
    svm = classroom()
    primal = build_primal(svm)
    primal.solve()
    dual = Solution(svm, alpha=3 * optimum(svm)["alpha"])
    assert verify(primal, dual).cause == "Alpha is off by a factor of 3."


@pytest.mark.parametrize("tol", [1e-2, 1e-17])
def test_a_mistake_is_named_at_any_tolerance(tol):
    svm = classroom()
    right = optimum(svm)
    answer = Solution(svm, w=right["w"], b=right["b"] + 1)
    assert "b should be -1.526" in verify(answer, tol=tol).cause


def test_an_edited_problem_has_no_cause():
    primal = build_primal(classroom())
    edited = primal.subject_to(primal.w[0] <= 0.1)
    found = solve(edited)
    report = verify(Solution(edited, w=found.w, b=found.b + 1))
    assert (report.ok, report.cause) == (False, None)


def test_a_w_of_zero_is_not_taken_for_the_optimum_of_another_problem():
    svm = classroom().replace(C=0.5, penalty=ElasticNet(1, 0))
    assert solve(svm.replace(C=0.5 / 30)).is_constant
    report = verify(Solution(svm, w=np.zeros(svm.X.shape[1]), b=0))
    assert (report.ok, report.cause) == (False, None)


def test_fitting_p_leaves_the_solves_that_two_usual_mistakes_need(monkeypatch):
    svm = classroom()
    values = optimum(svm.replace(p=2, C=svm.C / 30))
    monkeypatch.setattr(problem, "_WORK", 50 * 50 * (svm.X.size + 100 * 30))
    assert "p=2 instead of p=1 and for C=" in verify(Solution(svm, w=values["w"])).cause
