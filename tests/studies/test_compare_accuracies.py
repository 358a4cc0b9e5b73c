"""Accuracy against time: each solver's own tolerances, fair repeats, and what a table says."""

import math
import pickle
import subprocess
import sys
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from cases.problems import blobs
from cases.typesetting import typeset
from numpy.testing import assert_array_equal

from svmopt import RBF, SVM, Solution, build_dual, build_primal, compare, solve
from svmopt.builders import backends
from svmopt.duality import reference
from svmopt.studies.comparison import runs

svm = SVM(*blobs(60))


def idle(svm):
    return Solution(svm, alpha=np.zeros(len(svm.y)), b=0)


@pytest.mark.parametrize("solver", ["clarabel", "ecos", "piqp", "scs", "libsvm"])
def test_a_tighter_accuracy_takes_more_iterations_and_leaves_less_error(solver):
    if solver not in ("libsvm", *backends.installed()):
        pytest.skip(f"needs {solver}")
    loose, tight = compare(svm, [solver], forms="primal", accuracies=[0.1, 1e-9])
    assert (loose.accuracy, tight.accuracy) == (0.1, 1e-9)
    assert loose.iterations < tight.iterations
    assert tight.residual < 1e-6 < loose.residual


def test_an_accuracy_sets_the_tolerances_and_nothing_else():
    dual = build_dual(svm)
    dual.solve("osqp", eps_abs=0.01, eps_rel=0.01, polishing=False)
    (row,) = compare(svm, {"osqp": {"polishing": False}}, forms="dual", accuracies=0.01)
    assert_array_equal(row.solution.alpha, dual.to_solution().alpha)


def test_the_native_solver_and_a_function_aim_at_the_accuracy_and_are_checked_at_tol():
    problem = SVM(*blobs(300), kernel=RBF(1))
    rows = compare(problem, {"native": "native", "mine": solve}, accuracies=[0.1, 1e-10])
    for row in rows:
        assert (row.status, row.report.tol) == ("optimal", 1e-6)
        assert_array_equal(row.solution.alpha, solve(problem, "native", tol=row.accuracy).alpha)
        assert row.residual <= row.accuracy
    assert rows.summary().accuracy.tolist() == [0.1, 1e-10] * 2


def test_optimal_is_false_only_beyond_the_accuracy_that_was_asked_for():
    near = solve(svm.replace(C=1.001))
    solvers = {"near": lambda svm, tol: Solution(svm, alpha=near.alpha, b=near.b)}
    comparison = compare(svm, solvers, accuracies=[0.1, 1e-5])
    assert not any(row.report for row in comparison)
    assert comparison.summary().false_optimal.tolist() == [0, 1]


def test_a_solver_with_no_tolerance_gets_one_row_and_a_note(monkeypatch):
    monkeypatch.setitem(backends.installed(), "scs", backends.Backend("scs"))
    solvers = {"scs": "scs", "idle": idle, "native": "native"}
    comparison = compare(svm, solvers, forms="dual", accuracies=[1e-3, 1e-6])
    assert [row.accuracy for row in comparison] == [None, None, 1e-3, 1e-6]
    assert comparison[0].status == "optimal"
    for text in (repr(comparison), comparison._repr_html_(), comparison.to_latex()):
        assert "scs has no tolerance option" in text
        assert "idle has no tolerance option" in text
        assert "native has no" not in text


def test_an_accuracy_that_a_backend_refuses_is_not_loosened():
    taken, refused = compare(svm, ["highs"], forms="dual", accuracies=[1e-10, 1e-11])
    assert (taken.status, refused.status) == ("optimal", "unsupported")
    assert "below 1e-10" in refused.error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"accuracies": []}, "accuracies is empty"),
        ({"accuracies": [1e-3, 0]}, "above 0"),
        ({"accuracies": [math.nan]}, "accuracy"),
        ({"accuracies": "tight"}, "accuracy"),
        ({"repeats": 0}, "repeats must be"),
        ({"repeats": 2.5}, "repeats must be"),
        ({"solvers": {"osqp": {"eps_rel": 0}}}, "'eps_rel' from both"),
        ({"solvers": {"scs": {"eps": 1}}}, "'eps' from both"),
        ({"solvers": {"libsvm": {"tol": 1}}}, "'tol' from both"),
        ({"solvers": {"mine": (solve, {"tol": 1})}}, "'tol' from both"),
        ({"solvers": ["libsmv"]}, "Choose from native, libsvm"),
    ],
)
def test_a_mistake_is_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare(svm, **{"accuracies": [1e-3]} | arguments)


def test_solvers_take_turns_and_the_median_counts(monkeypatch):
    readings = accumulate([0, 9, 0, 4, 0, 1, 0, 5, 0, 2, 0, 60])
    monkeypatch.setattr(runs, "time", SimpleNamespace(perf_counter=readings.__next__))
    a, b = comparison = compare(svm, {"a": idle, "b": idle}, repeats=3)
    assert (a.times, a.seconds) == ((9, 1, 2), 2)
    assert (b.times, b.seconds) == ((4, 5, 60), 5)
    assert "medians of 3" in repr(comparison)
    assert repr(pickle.loads(pickle.dumps(comparison))) == repr(comparison)


def test_a_row_passes_only_if_every_repeat_does():
    solvers = iter([solve, idle, solve])
    (row,) = compare(svm, {"moody": lambda svm: next(solvers)(svm)}, repeats=3)
    assert row.verdict == "FAILED"


def test_no_run_inherits_anything_from_another(monkeypatch):
    seen = []

    def spy(problem, *arguments, **keywords):
        seen.append((problem.samples, "form" in vars(problem)))
        return best_answer(problem, *arguments, **keywords)

    best_answer = runs.best_answer
    once = compare(svm, ["native", "scs"], forms="dual")
    monkeypatch.setattr(runs, "best_answer", spy)
    thrice = compare(svm, ["native", "scs"], forms="dual", repeats=3)
    assert len({id(samples) for samples, is_cached in seen if not is_cached}) == 3
    assert [row.iterations for row in thrice] == [row.iterations for row in once]
    assert all(row.solution.svm is svm for row in thrice)


def test_solvers_are_loaded_before_the_first_timed_run():
    script = """
import sys
from cases.problems import blobs
from svmopt import SVM, compare
loaded = []
def note(svm):
    loaded.append(set(sys.modules))
names = {name: name for name in ("native", "libsvm", "osqp", "scs", "clarabel")}
compare(SVM(*blobs(200)), {"first": note} | names | {"last": note})
print(sorted(loaded[1] - loaded[0]))
"""
    tests = str(Path(__file__).parents[1])
    command = [sys.executable, "-c", f"import sys; sys.path.append({tests!r}){script}"]
    assert subprocess.check_output(command, text=True).strip() == "[]"


def test_every_table_says_why_a_row_with_no_gap_failed():
    hard = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=math.inf)
    solvers = {"short": lambda svm: Solution(svm, w=[0.25, 0.25], b=-1), "right": solve}
    comparison = compare(hard, solvers)
    assert comparison[0].report.relative_gap < 1e-12
    assert comparison[0].residual == pytest.approx(0.5)
    for text in (repr(comparison), comparison._repr_html_(), comparison.to_latex()):
        assert text.count("primal feasibility") == 1
    assert comparison.to_pandas().failed.tolist() == ["primal feasibility", ""]
    assert "failed on" not in repr(replace(comparison, rows=comparison[1:]))


def by_hand():
    x = cp.Variable(3)
    return cp.Problem(cp.Minimize(cp.norm(x - [1, 2, 3]) + cp.sum_squares(x)))


def edited():
    primal = build_primal(svm)
    return primal.subject_to(cp.norm(primal.w) <= 0.1)


@pytest.mark.parametrize("build", [by_hand, edited])
def test_a_backend_is_not_blamed_when_the_check_finds_no_bound(build, monkeypatch):
    monkeypatch.setattr(reference, "proposals", lambda *arguments: iter(()))
    comparison = compare(build(), ["clarabel"], forms="primal")
    (row,) = comparison
    assert (row.status, row.verdict, row.failed) == ("optimal", "undecided", "")
    assert comparison.summary()[["verified", "false_optimal"]].values.tolist() == [[0, 0]]
    assert "found no bound" in repr(comparison)


@pytest.mark.parametrize("build", [by_hand, edited])
def test_a_backend_is_blamed_when_the_check_has_a_bound(build):
    loose = {"clarabel": {"tol_gap_abs": 0.1, "tol_gap_rel": 0.1, "tol_feas": 0.1}}
    comparison = compare(build(), loose, forms="primal")
    assert comparison[0].verdict == "FAILED"
    assert comparison.summary().false_optimal.tolist() == [1]


def test_latex_has_scientific_notation_and_keeps_names_as_text(tmp_path):
    comparison = compare(svm, {"R&D 5%": "native"}, accuracies=[1e-3])
    report = replace(comparison[0].report, relative_gap=3e-10)
    latex = replace(comparison, rows=(replace(comparison[0], report=report),)).to_latex()
    assert r"$3.0 \times 10^{-10}$" in latex
    assert "$10^{-3}$" in latex
    assert "R&D 5%" in typeset(latex, tmp_path)


def test_latex_cuts_no_line():
    assert "solver 49 &" in compare(svm, {f"solver {k}": idle for k in range(50)}).to_latex()
