"""The duality gap of any problem, term by term."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from cases import variants
from cases.random_models import RandomModel

from svmopt import RBF, SVM, SVR, Solution, build_primal, solve, verify

X, y = variants.rows(30, 4)


def text_of(report):
    return " ".join(str(report).split())


def test_the_terms_of_a_closed_form():
    """min (x - 2)² + |x| with x <= 1 has x = 1, and the multipliers 1 and v = 1. At x = -1:"""
    x = cp.Variable(name="x", value=-1)
    problem = cp.Problem(cp.Minimize(cp.square(x - 2) + cp.abs(x)), [(x <= 1).set_label("cap")])
    report = verify(problem)
    frame = report.to_pandas().set_index("term")
    shares = {"cap: x <= 1": 2, "(x - 2)^2": 4, "|x|": 2}
    assert frame.gap_share.to_dict() == pytest.approx(shares)
    assert frame.multiplier.to_dict() == pytest.approx(dict(zip(shares, [1, -2, 1], strict=True)))
    assert report.gap == pytest.approx(8)
    assert "50% of the gap is in the term of `(x - 2)^2`" in text_of(report)


def assert_terms_add_up(problem, spoil):
    optimum = problem.solve(cp.CLARABEL, ignore_dpp=True)
    for variable in problem.variables():
        variable.value = spoil(variable)
    report = verify(problem)
    shares = report.to_pandas().gap_share
    size = 1e-5 * (1 + abs(report.primal_objective))
    assert shares.min() >= -size
    gap = abs(report.primal_objective - optimum)
    assert shares.sum() == pytest.approx(gap, abs=size)
    assert report.gap >= gap - size or "No dual point bounds" in str(report)
    return report


@pytest.mark.parametrize("model", variants.MULTIPLIERS, ids=lambda model: model.__name__)
def test_the_terms_of_a_variant_are_not_negative_and_add_up_to_the_gap(model):
    """w = 0 is feasible, once the slacks are large enough."""
    problem = model(X, y)
    raised = {"xi": 3, "s": 3, "c": 3, "price": 0.1, "e": 1}
    report = assert_terms_add_up(problem, lambda v: np.full(v.shape, raised.get(v.name(), 0.0)))
    assert "primal_feasibility" not in report.failed
    assert not report


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(20))
def test_so_do_those_of_a_random_model_at_the_origin(seed):
    assert_terms_add_up(RandomModel(seed).problem, lambda variable: np.zeros(variable.shape))


def test_the_row_at_fault_is_named_and_a_nonneg_bound_has_its_multiplier():
    w, _, margins = variants.parts(X, y)
    xi = cp.Variable(len(y), name="xi", nonneg=True)
    rows = margins >= 1 - xi
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 2 * cp.sum(xi)), [rows])
    problem.solve(cp.CLARABEL)
    frame = verify(problem).to_pandas()
    beta = frame[frame.term == "xi >= 0"]
    assert set(beta.name) == {"beta"}
    assert beta.multiplier.to_numpy() == pytest.approx(2 - rows.dual_value, abs=1e-5)

    far = int(np.argmax(margins.value))
    xi.value = xi.value + np.eye(len(y))[far]
    assert f"100% of the gap is in the term of `xi >= 0`; worst rows {far}." in text_of(
        verify(problem)
    )
    inside = int(np.argmin(margins.value))
    xi.value = xi.value * (np.arange(len(y)) != inside)
    assert f"most of all in row {inside}." in text_of(verify(problem))


def test_a_maximum_that_is_missed_could_rise():
    x = cp.Variable(value=0.25)
    assert "could still rise by up to 0.75" in text_of(verify(cp.Problem(cp.Maximize(x), [x <= 1])))


@pytest.mark.parametrize(
    "svm",
    [
        SVM(X, y, p=1.5, sample_weight=np.resize([1, 0, 2], 30)),
        SVM(X + 3 * y[:, None], y, C=np.inf, sample_weight=np.resize([1, 0, 2], 30)),
        SVR(X, X[:, 0] + y, p=2),
    ],
    ids=["p=1.5", "hard", "regression"],
)
def test_an_edited_svm_has_a_share_for_each_sample_and_each_added_term(svm):
    primal = build_primal(svm)
    edited = primal.plus(cp.norm1(primal.w)).subject_to((primal.w[0] <= 9).set_label("cap"))
    best = solve(edited)
    report = verify(Solution(edited, w=1.2 * best.w, b=1.2 * best.b))
    for kept in (report, pickle.loads(pickle.dumps(report))):
        frame = kept.to_pandas()
        elsewhere = frame.attrs["gap_elsewhere"]
        assert len(frame) == 30
        assert set(elsewhere) == {"||w||^2", "||w||_1", "cap: w[0] <= 9"}
        assert frame.gap_share.sum() + sum(elsewhere.values()) == pytest.approx(
            report.gap, rel=1e-5
        )
    assert "the margin constraints" in set(report.by_term().term)


def test_the_terms_of_a_kernel_edit_are_written_with_its_features():
    primal = build_primal(X, y, kernel=RBF(0.5))
    scores = primal.decision_function(cp.Constant(X[:5] + 1, name="U"))
    terms = verify(solve(primal.subject_to(cp.abs(scores) <= 0.1))).by_term().term
    assert "|w'phi(u_j) + b| <= 0.1" in set(terms)
