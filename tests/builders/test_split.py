"""No dual point makes the check of a split primal confirm a wrong answer."""

import math
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from cases.edits import data

from svmopt import SVM, SVR, ElasticNet, build_primal, solve, verify
from svmopt.builders.split import Split, natural_sizes
from svmopt.duality.check import Candidate
from svmopt.kkt.confirmation import confirm

X, y = data(n=80)
X = X + np.array([0.5, 0, 0, 0, 0, 0])
DATA = {
    "plain": X,
    "shifted": X + 1e4,
    "large": 1e3 * X,
    "small": 1e-2 * X,
    "mixed": X * np.logspace(4, -2, 6),
}
PENALTIES = [None, ElasticNet(0.01, 0)]


def own_report(candidate):
    """Return the report on a candidate by its solve's own dual point alone."""
    return confirm(candidate.evidence(seconds=0), 1e-6)


def answer_to_another(problem, other):
    """Return the exact answer to `other` as one to `problem`, with the multipliers that both have.

    Both have the same variables and constraints, but for the constants in them.
    """
    candidate = solve(other, "native").edit.candidate
    assert own_report(candidate)
    svm = problem.svm
    split = Split.of(problem.snapshot, problem.edits.parts, svm.form, svm.basis)
    found = candidate.own_evidence.keywords
    return split, Candidate(problem.snapshot, candidate.values), found


def bounded(primal, expression, low, high):
    return primal.plus(cp.norm(primal.w) / 100).subject_to(expression >= low, expression <= high)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("pinned", ["b", "w", "auxiliary"])
@pytest.mark.parametrize("name", DATA)
def test_the_exact_answer_with_a_variable_pinned_fails(name, pinned, penalty):
    primal = build_primal(DATA[name], y, penalty=penalty)
    t = cp.Variable()
    primal = primal.subject_to(cp.abs(primal.b - t) <= 0.01)
    expression = {"b": primal.b, "w": primal.w[0], "auxiliary": t}[pinned]
    free = bounded(primal, expression, -1e6, 1e6)
    best = solve(free)
    value = best.w[0] if pinned == "w" else best.b
    wrong = 2 * value + (0 if pinned == "w" else 1)
    other = bounded(primal, expression, wrong, wrong + abs(wrong) / 100)
    split, candidate, found = answer_to_another(free, other)
    assert candidate.objective > (1 + 1e-5) * best.objective
    pins = split.small.compiled.form.b >= 1e6
    for z in (found["z"], np.where(pins, 0, found["z"])):
        evidence = split.evidence(candidate, found["x"], z, found["alpha"], 0.0)
        assert not confirm(evidence, 1e-6)
        assert evidence.bound - evidence.bound_error <= (1 + 1e-6) * best.objective


@pytest.mark.parametrize("unit", [1, 1e8])
def test_a_broken_constraint_is_seen_in_any_units_of_its_column(unit):
    """The first weight is about -1 / unit without its sign, and the dual point knows no sign."""
    primal = build_primal(X * np.array([-unit, 1, 1, 1, 1, 1]), y)
    signed = bounded(primal, primal.w[0], 0, 1e6)
    split, candidate, found = answer_to_another(signed, bounded(primal, primal.w[0], -1, 1e6))
    assert "primal_feasibility" in confirm(split.evidence(candidate, **found, scale=0), 1e-6).failed


@pytest.mark.parametrize(
    "svm",
    [
        *(SVM(rows, y) for rows in DATA.values()),
        SVM(X, y, p=1.5),
        SVM(X, y, penalty=ElasticNet(1, 0)),
        SVM(X + 3 * y[:, None], y, C=math.inf),
        SVR(X, X[:, 0] + X[:, 1] ** 2, nu=0.5),
    ],
)
def test_spoiled_points_fail_and_spoiled_multipliers_still_bound_the_optimum(svm):
    primal = build_primal(svm)
    t = cp.Variable()
    problem = primal.plus(t).subject_to(cp.norm(primal.w[:3]) <= t)
    solution = solve(problem, "native")
    candidate = solution.edit.candidate
    assert own_report(candidate)
    rng = np.random.default_rng(0)
    for number, value in candidate.values.items():
        for sign in (-1, 1):
            spoiled = value + sign * (0.1 * abs(value) + 0.1)
            assert not own_report(candidate.moved_to({**candidate.values, number: spoiled}))
    check = candidate.own_evidence
    for noise in (1e-6, 1e-3, 1, -3):
        for name in ("x", "z", "alpha"):
            part = check.keywords[name]
            spoiled = {name: part * (1 + noise * rng.uniform(size=part.shape))}
            evidence = check(candidate, scale=0.0, **spoiled)
            assert (
                not evidence.bound - evidence.bound_error
                > solution.objective + 1e-7 * evidence.size
            )


def test_a_useless_dual_point_is_replaced_by_a_search():
    primal = build_primal(X, y)
    solution = solve(primal.plus(cp.norm(primal.w)), "native")
    candidate = solution.edit.candidate
    check = candidate.own_evidence
    useless = replace(candidate, own_evidence=lambda *a, **k: check(*a, **k, alpha=0 * y))
    assert not own_report(useless)
    assert confirm(useless.evidence(), 1e-6)
    assert verify(solution).multipliers[0] == pytest.approx(
        useless.evidence().multipliers[0], abs=1e-3
    )


def test_a_broken_constraint_is_seen_in_large_units_if_an_edit_reads_xi_too():
    primal = build_primal(X * np.array([-1e8, 1, 1, 1, 1, 1]), y)
    primal = primal.subject_to(primal.xi <= 100)
    plain = build_primal(primal.svm)
    loose = solve(plain.plus(cp.norm(plain.w)), "native")
    assert loose.w[0] < -1e-9
    values = {primal.w.id: loose.w, primal.b.id: np.array(loose.b), primal.xi.id: loose.xi}
    snapshot = primal.subject_to(primal.w[0] >= 0).snapshot
    x = snapshot.compiled.x_of(values)
    z = np.zeros(len(snapshot.compiled.form.b))
    sizes = natural_sizes(primal.svm.form, primal.edits.parts)
    assert Candidate(snapshot, values).evidence_by(x, z, sizes=sizes).violation > 0.1
