"""`compare` runs backends with their own defaults, and one's failure does not affect another."""

import math
import pickle
import sys

import pytest
from cases.problems import blobs, cancer
from numpy.testing import assert_array_equal

from svmopt import RBF, SVM, Solution, build_primal, compare, solve
from svmopt.builders import backends
from svmopt.errors import Remedy
from svmopt.solvers.multipliers import best_multipliers

svm = SVM(*blobs())


def statuses(comparison):
    return [(row.solver, row.form, row.status) for row in comparison]


def test_every_backend_that_verifies_finds_the_same_40_support_vectors():
    comparison = compare(SVM(*cancer()))
    assert [row.solver for row in comparison[1::2]] == list(backends.installed())
    assert statuses(comparison)[0] == ("native", "both", "optimal")
    passed = [row for row in comparison if row.report]
    assert {"native", "clarabel", "highs"} <= {row.solver for row in passed}
    for row in passed:
        assert len(row.report.support) == 40, row
        assert_array_equal(row.report.support, passed[0].report.support)
        assert 0 <= row.compile_seconds <= row.seconds


def test_a_backend_runs_on_the_emitted_problem_with_its_own_defaults():
    primal = build_primal(svm)
    primal.solve("scs")
    (row,) = compare(svm, "SCS", forms="Primal")
    assert_array_equal(row.solution.w, primal.w.value)


def test_a_claim_is_shown_beside_the_verdict():
    loose = {"SCS": {"eps_abs": 0.1, "eps_rel": 0.1}}
    rough, fine = compare(svm, ["scs", "Clarabel", "SCS"], forms=["dual"], options=loose)
    assert (rough.status, rough.report.ok, rough.error) == ("optimal", False, None)
    assert (fine.status, fine.report.ok) == ("optimal", True)
    assert compare(svm, ["scs"], forms=["dual"], options=loose, tol=0.9)[0].report


def test_a_failure_is_a_row():
    comparison = compare(
        svm.replace(p=1.5), ["osqp", "scs", "clarabel"], forms=["dual"], options={"scs": {"x": 1}}
    )
    unsupported, failed, solved = comparison
    assert [row.status for row in comparison] == ["unsupported", "error", "optimal"]
    assert unsupported.solution is failed.report is solved.error is None
    assert "p=1.5" in unsupported.error.cause
    assert unsupported.error.remedy is Remedy.ABLE_SOLVER
    assert "'x'" in failed.error
    assert failed.error in repr(comparison)
    assert repr(pickle.loads(pickle.dumps(comparison))) == repr(comparison)
    table = comparison.to_pandas()
    assert table["ok"].tolist() == [False, False, True]
    assert table["relative_gap"].isna().tolist() == [True, True, False]


def test_overlapping_classes_are_rows_too():
    comparison = compare(svm.replace(C=math.inf), ["native", "clarabel"])
    assert [row.status for row in comparison] == ["infeasible", "infeasible", "unbounded"]
    assert all(row.error and row.solution is None for row in comparison)


@pytest.mark.parametrize("solver", ["clarabel", "osqp", "highs", "ecos", "piqp"])
def test_a_time_out_is_a_row(solver):
    if solver not in backends.installed():
        pytest.skip(f"needs {solver}")
    (row,) = compare(SVM(*cancer(standardised=False)), [solver], forms=["dual"], time_limit=1e-9)
    assert row.status == "user_limit"
    assert not row.report
    assert compare(svm, [solver], forms=["dual"], time_limit=600)[0].status == "optimal"


def test_nested_highs_options_combine_with_ours():
    nested = {"highs_options": {"qp_iteration_limit": 1, "time_limit": 60.0, "solver": "choose"}}
    (row,) = compare(svm, ["highs"], forms=["dual"], time_limit=600, options={"highs": nested})
    assert (row.status, row.error) == ("user_limit", None)
    options = {"highs_options": {"qp_regularization_value": 0.0}}
    assert solve(svm, "highs", options=options).solver == "highs"


def test_a_backends_long_error_is_cut():
    (row,) = compare(svm, ["clarabel"], forms=["dual"], options={"clarabel": {"x" * 3000: 1}})
    assert row.error.startswith("Clarabel: unrecognized")
    assert len(row.error) < 200


def test_a_kernel_has_the_dual_only():
    assert statuses(compare(svm.replace(kernel=RBF(1)), ["clarabel"])) == [
        ("clarabel", "dual", "optimal")
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"solvers": ["clarabel", "clarabell"]}, "no installed solver called 'clarabell'"),
        ({"solvers": []}, "at least one name"),
        ({"solvers": [None]}, "names only"),
        ({"solvers": 3}, "names only"),
        ({"forms": ["kernel"]}, "not 'kernel'"),
        ({"forms": None}, "forms must hold"),
        ({"forms": ["primal"], "problems": svm.replace(kernel=RBF(1))}, r'forms=\["dual"\]'),
        ({"options": {"max_iter": 3}}, "options maps a solver"),
        ({"options": ["osqp"]}, "options must be a dict of dicts"),
        ({"options": {"osqp": {}}, "solvers": ["scs"]}, r"being compared \(scs\)"),
        ({"options": {"osqp": {"rho": 1}, "OSQP": {"rho": 2}}}, "'osqp' twice"),
        ({"tol": -1}, "tol must be"),
        ({"time_limit": 0}, "time_limit must be"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"problems": svm} | arguments)


def test_to_pandas_says_what_to_install(monkeypatch):
    comparison = compare(svm, ["clarabel"], forms=["dual"])
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        comparison.to_pandas()


def test_a_function_is_not_timed_for_the_completion_of_alpha(monkeypatch):
    svm, events = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1]), []

    def completion(plane):
        events.append("completed")
        return best_multipliers(plane)

    def ready(svm):
        answer = Solution(svm, w=[0.5, 0.5], b=-2)
        events.append("returned")
        return answer

    monkeypatch.setattr("svmopt.answers.completion.best_multipliers", completion)
    (row,) = compare(svm, {"ready": ready})
    assert row.report
    assert events == ["returned", "completed"]
