"""Several problems, several settings and a user's own solver, and how they are ranked."""

import math
import pickle
import sys
import warnings
from contextlib import contextmanager
from itertools import count, product
from types import SimpleNamespace
from xml.etree import ElementTree

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from cases.problems import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from svmopt import (
    RBF,
    SVM,
    SVR,
    AccuracyWarning,
    Comparison,
    NuSVM,
    OneClassSVM,
    Precomputed,
    Solution,
    build_dual,
    build_primal,
    compare,
    solve,
)
from svmopt.solvers import native
from svmopt.studies.comparison import Row, runs, study

X, y = blobs(30)
svm = SVM(X, y)
primal = build_primal(svm)
PASSED, FAILED = (compare(svm, ["clarabel"], forms="dual", tol=t)[0].report for t in (1e-4, 1e-30))


def idle(svm):
    return Solution(svm, alpha=np.zeros(len(svm.y)), b=0)


def never(svm):
    pytest.fail("a solver ran")  # which is no Exception, and so no row


def run(function, problem=svm, **arguments):
    (row,) = compare(problem, {"mine": function}, **arguments)
    return row


def test_every_kind_of_problem_meets_every_kind_of_solver():
    x = cp.Variable()
    problems = {
        "plain": primal,
        0.5: svm.replace(kernel=RBF(0.5)),
        "bounded": primal.subject_to(primal.w <= 0.1),
        "by hand": cp.Problem(cp.Minimize(cp.square(x - 1) + 2), [x >= 3]),
    }
    rows = compare(problems, {"Own": "NATIVE", "cone": "Clarabel", "mine": solve}, tol=1e-5)
    entries = [("Own", "both"), ("cone", "primal"), ("cone", "dual"), ("mine", "both")]
    assert [(r.problem, (r.solver, r.form)) for r in rows] == list(product(problems, entries))
    able = np.reshape([row.status != "unsupported" for row in rows], (4, 4))
    assert_array_equal(able, [[1, 1, 1, 1], [1, 1, 1, 1], [1, 1, 1, 0], [0, 1, 1, 0]])
    for row, is_able in zip(rows, able.flat, strict=True):
        assert bool(row.report) == is_able
        if is_able:
            optimum = 6 if row.problem == "by hand" else solve(problems[row.problem]).objective
            assert abs(row.report.primal_objective) == pytest.approx(optimum, rel=1e-4)
    assert rows.summary()["verified"].tolist() == [0.75, 1, 1, 0.5]
    assert rows.to_pandas()["problem"].tolist() == [row.problem for row in rows]


def test_each_setting_of_a_backend_runs_as_given_and_counts_its_iterations():
    solvers = {"Three": ("clarabel", {"max_iter": 3}), "Five": "clarabel", "full": "clarabel"}
    rows = compare(svm, solvers, forms="dual", options={"Five": {"max_iter": 5}})
    dual = build_dual(svm)
    dual.solve("clarabel")
    assert [row.iterations for row in rows] == [3, 5, dual.solver_stats.num_iters]
    assert [row.problem for row in rows] == [None] * 3
    assert run(solve).iterations is None


@pytest.mark.parametrize(("steps", "iterations"), [(7, 7), (0, None)])
def test_the_native_solver_reports_its_iterations_if_it_counted_them(
    steps, iterations, monkeypatch
):
    def proposals(form, start, settings):
        settings.clock.steps += steps
        yield idle(svm).point

    monkeypatch.setattr(native, "proposals", proposals)
    assert compare(svm, ["native"])[0].iterations == iterations


def test_a_dict_of_options_by_name_serves_as_the_solvers():
    settings = {"Clarabel": {"max_iter": 2}}
    comparison = compare(problems=svm, solvers=settings, forms=["dual"], options=settings)
    assert comparison.svm is svm
    assert [(row.solver, row.iterations) for row in comparison] == [("clarabel", 2)]


@pytest.mark.parametrize(
    "problem",
    [
        SVM(sparse.csr_array(X), np.where(y > 0, "a", "b"), p=2, sample_weight=np.arange(30)),
        SVM(X @ X.T, y, kernel=Precomputed()),
        SVM(
            [{1}, {1, 2}, {3}], [0, 0, 1], kernel=lambda A, B: [[len(a & b) for b in B] for a in A]
        ),
        NuSVM(X, y),
        SVR(X, X[:, 0] ** 2, nu=0.5),
        OneClassSVM(X, kernel=RBF(1)),
    ],
    ids=["sparse", "precomputed", "sets", "nu", "regression", "one class"],
)
def test_a_function_gets_any_statement(problem):
    row = run(solve, problem)
    assert (row.status, row.error, row.report.ok) == ("optimal", None, True)
    assert row.solution.svm is problem
    assert row.solution.solver == "mine"


def overwrite(svm):
    svm.X.flags.writeable = True  # as compiled code does without asking
    svm.X[:] *= 2
    return idle(svm)


def spoiled(svm):
    answer = idle(svm)
    multipliers = answer.multipliers
    multipliers.flags.writeable = True
    multipliers[0] = math.nan
    return answer


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda svm: 1 / 0, "raised ZeroDivisionError: division by zero"),
        (lambda svm: sys.exit(2), "raised SystemExit: 2"),
        (lambda svm: {}["x" * 9000], "raised KeyError"),
        (lambda svm: None, "returned None. Return Solution("),
        (lambda svm: np.zeros((30, 30)), "returned array("),
        (lambda svm: math.nan, "returned nan"),
        (lambda svm: Solution(svm, alpha=math.nan * svm.y, b=0), "alpha"),
        (spoiled, "not finite"),
        (lambda svm: solve(svm.replace(C=2)), "another problem, which differs in C (1.0 and 2.0)"),
        (lambda svm: solve(svm.replace(X=2 * svm.X)), "another problem, which differs in X"),
        (lambda svm: solve(primal.subject_to(primal.b == 1)), "differs in its edits"),
        (lambda svm: setattr(svm, "C", 2), "immutable"),
        (lambda svm: svm.y.fill(1), "read-only"),
        (overwrite, "changed X of its problem"),
        (lambda svm: vars(svm).update(C=0.0), "changed C"),
    ],
)
def test_an_invalid_answer_is_an_error_row_and_the_other_rows_stand(function, reason):
    bad, good = compare(svm, {"bad": function, "good": "native"})
    assert (bad.status, bad.solution, bad.report) == ("error", None, None)
    assert reason in bad.error
    assert len(bad.error) < 200
    assert good.report
    assert svm.difference(SVM(*blobs(30))) is None


def test_an_answer_is_judged_by_its_numbers_alone():
    def cheat(svm):
        vars(svm)["form"] = svm.replace(C=0).form  # under which doing nothing is optimal
        return idle(svm)

    row = run(cheat)
    assert (row.status, row.report.ok, row.report.primal_objective) == ("optimal", False, 30)
    assert run(lambda svm: solve(SVM(X, y))).report


def test_a_function_can_say_that_it_is_unsure_or_that_there_is_no_optimum():
    def modest(svm):
        warnings.warn("unsure", AccuracyWarning, stacklevel=1)
        warnings.warn("other news", stacklevel=1)
        return idle(svm)

    with pytest.warns(UserWarning, match="other news") as heard:
        comparison = compare(svm, {"modest": modest, "bold": idle})
    assert len(heard) == 1
    assert [row.status for row in comparison] == ["optimal_inaccurate", "optimal"]
    assert comparison.summary()["false_optimal"].tolist() == [0, 1]
    assert run(solve, svm.replace(C=math.inf)).status == "infeasible"


def test_an_interrupt_stops_the_study():
    def interrupted(svm):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(svm, {"first": interrupted, "second": never})


def test_a_function_gets_its_options_and_the_tighter_time_limit():
    calls = []

    def spy(svm, step=None, time_limit=None):
        calls.append((step, time_limit))

    solvers = {"a": (spy, {"step": 1}), "b": spy, "c": (spy, {"time_limit": 5})}
    compare(svm, solvers, options={"b": {"step": 2}}, time_limit=60)
    run(spy)
    assert calls == [(1, 60), (2, 60), (None, 5), (None, None)]


def test_a_late_answer_counts_only_from_a_function_that_was_told_the_limit(monkeypatch):
    monkeypatch.setattr(runs, "time", SimpleNamespace(perf_counter=count(step=900).__next__))
    solvers = {"deaf": lambda svm: solve(svm), "told": solve, "cut": lambda s, time_limit: idle(s)}
    deaf, told, cut = compare(svm, solvers, time_limit=600)
    assert (deaf.status, deaf.report, deaf.seconds) == ("user_limit", None, 900)
    assert (told.status, told.report.ok) == ("optimal", True)
    assert (cut.status, cut.report.ok) == ("user_limit", False)


@pytest.mark.parametrize(
    ("problems", "solvers", "more", "message"),
    [
        ({}, {}, {}, "problems is empty"),
        ([svm, svm], {}, {}, r"dict\(enumerate"),
        ({"a": svm, "b": X}, {}, {}, "Problem 'b': compare takes an SVM"),
        (svm, {"b": "osqpp"}, {}, "no installed solver called 'osqpp'"),
        (svm, {"b": ("osqp", 1e-3)}, {}, r"a \(name, options\) pair"),
        (svm, {"b": None}, {}, "The solver 'b' is None"),
        (svm, {1: "osqp"}, {}, "label must be some text"),
        (svm, {"osqp": "scs", "OSQP": {}}, {}, "names 'osqp' twice"),
        (svm, {"b": (idle, {"step": 1})}, {}, "unexpected keyword argument 'step'"),
        (svm, {"b": lambda X, y: None}, {}, "missing a required argument: 'y'"),
        (svm, {"b": ("scs", {"eps": 1})}, {"options": {"b": {"eps": 2}}}, "'eps' from both"),
        (svm, {"b": "scs"}, {"options": {"scs": {}}}, r"being compared \(first, b\)"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(problems, solvers, more, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare(problems, {"first": never} | solvers, **more)


def test_a_function_in_a_list_is_told_to_take_a_label():
    with pytest.raises(ValueError, match="takes a label"):
        compare(svm, ["native", solve])


def made_up(runs, time_limit=None):
    """Return a study in which each solver has a (seconds, report) for each problem."""
    rows = tuple(
        Row(solver, "both", "optimal", seconds, report=report, problem=k)
        for solver, own in runs.items()
        for k, (seconds, report) in enumerate(own)
    )
    return Comparison({row.problem: svm for row in rows}, 1e-6, rows, time_limit)


@pytest.mark.parametrize(("time_limit", "failure"), [(None, 40), (2, 40), (60, 600)])
def test_the_summary_penalises_a_quick_wrong_answer(time_limit, failure):
    runs = {
        "slow": [(4, PASSED), (0.5, PASSED)],
        "rash": [(0.2, PASSED), (1e-6, FAILED)],
        "wrong": [(1e-6, FAILED), (1e-6, None)],
    }
    summary = made_up(runs, time_limit).summary().set_index("solver")
    assert summary["verified"].tolist() == [1, 0.5, 0]
    assert summary["false_optimal"].tolist() == [0, 1, 2]
    means = stats.gmean(np.array([[4, 0.5], [0.2, failure]]) + 0.01, axis=1) - 0.01
    assert_allclose(summary["mean_seconds"], [*means, math.inf])
    assert summary["mean_seconds"].idxmin() == "slow"


def test_a_failure_counts_as_slow_even_among_instant_runs():
    (mean,) = made_up({"rash": [(0, PASSED), (0, FAILED)]}).summary()["mean_seconds"]
    assert mean == pytest.approx(math.sqrt(0.01 * 10.01) - 0.01)


def test_a_large_study_prints_as_its_summary():
    problems = {k: svm.replace(C=k + 1) for k in range(40)}
    comparison = compare(problems, {"idle": idle, "raises": lambda svm: {}[svm.C]})
    lines = repr(comparison).splitlines()
    assert lines[0] == "Backends (40 problems) at tol=1e-06"
    assert lines[2].split() == ["idle", "both", "0%", "40", "0", "inf"]
    assert "raises: raised KeyError: 1.0" in lines[5]
    assert "all 80 rows" in lines[-1]
    assert len(lines) < 15
    assert repr(pickle.loads(pickle.dumps(comparison))) == repr(comparison)
    assert "99%" in repr(made_up({"nearly": [(1, PASSED)] * 999 + [(1, FAILED)]}))
    assert len(repr(compare(svm, {str(k): idle for k in range(50)})).splitlines()) < 40


def test_names_and_labels_stay_text():
    name = "<b>\x1b[2J&"
    comparison = compare({name: svm}, {name: idle, "x" * 500: idle})
    assert (comparison[0].problem, comparison[0].solver) == (name, name)
    page = "".join(ElementTree.fromstring(comparison._repr_html_()).itertext())
    for text in (repr(comparison), page):
        assert text.count(r"<b>\x1b[2J&") == 3
        assert "x" * 41 not in text
    assert repr(comparison[0]).isprintable()
    assert "mathjax_ignore" in ElementTree.fromstring(comparison._repr_html_()).get("class")


@pytest.mark.parametrize("method", ["summary", "to_pandas"])
def test_names_and_labels_stay_text_in_a_plain_data_frame_too(method):
    frame = getattr(compare(svm, {"$1 <b> $2": idle}), method)()
    page = frame._repr_html_()
    assert page.startswith('<div class="tex2jax_ignore mathjax_ignore">')
    assert "$1 &lt;b&gt; $2" in page
    assert type(frame) is pd.DataFrame
    assert pickle.loads(pickle.dumps(frame)).equals(frame)


def test_progress_runs_over_the_whole_study(monkeypatch):
    news = []

    @contextmanager
    def progress(title):
        yield lambda *state: news.append(state)

    monkeypatch.setattr(study, "progress", progress)
    compare({"a": svm, "b": svm}, {"mine": idle, "cone": "clarabel"}, forms="dual")
    assert news == [
        (0, "a, mine"),
        (0.25, "a, cone, dual"),
        (0.5, "b, mine"),
        (0.75, "b, cone, dual"),
    ]
