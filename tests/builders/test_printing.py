"""How problems print: their parameters, their users' names, and the limits on their size."""

import math
import re

import cvxpy as cp
import numpy as np
import pytest
from cases.problems import blobs

from svmopt import SVR, Precomputed, build_dual, build_primal, derive

X, y = blobs(10, 3)


@pytest.mark.parametrize("build", [build_primal, build_dual])
def test_the_present_value_of_C_is_printed(build):
    problem = build(SVR(X, X[:, 0] + y, nu=0.4))
    problem.solve()
    assert str(problem).splitlines()[0].endswith("optimal")
    problem.C.value = 0.125
    assert "changed since it was solved" in str(problem)
    assert "C = 0.125" in str(problem)
    assert "C = 0.125" in problem.to_latex()
    for value in (None, math.inf):
        problem.C.value = value
        assert f"cannot be solved with C.value = {value}" in repr(problem)


def test_what_has_no_formula_is_said():
    assert "k is the precomputed kernel" in str(build_dual(X @ X.T, y, kernel=Precomputed()))
    assert "is 1 for class 'b' and -1 for 'a'" in str(build_primal(X, np.where(y > 0, "b", "a")))


def test_a_users_leaves_are_told_apart_and_defined():
    primal = build_primal(X, y)
    w = cp.Variable(3, name="w", bounds=[0, 1])
    C = cp.Parameter(name="C", value=7)
    limit = cp.Parameter(name="limit")
    z = cp.Variable(name="z", boolean=True)
    text = str(primal.subject_to(primal.w + w <= C * z + limit))
    parts = ["w_j + (w#2)_j <= C#2 z + limit", "0 <= w#2 <= 1", "C#2 = 7", "limit has no value"]
    assert [part for part in [*parts, "z in R, boolean"] if part not in text] == []


@pytest.mark.parametrize(
    "name", ["$x$", r"\href{a}", "5%_}{", "<script>", "\x1b[2J\n\u202e", "^~#&", r"\end{aligned}"]
)
def test_names_stay_text(name):
    def kernel(A, B):
        return A @ B.T

    kernel.__name__ = name
    labels = np.where(y > 0, name, "")
    primal = build_primal(X, labels)
    x = cp.Variable(name=name)
    bound = x + primal.b <= cp.Parameter(name=name, value=1)
    edited = primal.plus(cp.abs(x)).subject_to(bound.set_label(name))
    for printed in (
        edited,
        build_dual(edited),
        derive(edited),
        build_dual(X, labels, kernel=kernel),
    ):
        assert all(line.isprintable() for line in str(printed).split("\n"))
        latex = re.sub(r"\\[#$%&_{}\\]", "", printed._repr_latex_())
        assert (latex.count("$"), latex.count(r"\end")) == (2, 2)
        assert latex.count("{") == latex.count("}")
        assert {row.count("&") for row in latex.split("\n")[1:-1] if "rlap" not in row} == {3}
        assert not re.search(r"[%#~\x1b\u202e]|<\w|\\href", latex)


def nested(primal):
    x = primal.b
    for _ in range(10):
        x = cp.maximum(x, x)
    return primal.subject_to(x <= 1)


TOO_LARGE = {
    "symbols in one formula": nested,
    "terms in one sum": lambda primal: primal.plus(sum(cp.abs(primal.b - k) for k in range(70))),
    "constraints": lambda primal: primal.subject_to(*(primal.w <= k for k in range(50))),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("things", TOO_LARGE)
def test_a_problem_that_is_too_large_to_print_names_the_limit(things):
    problem = TOO_LARGE[things](build_primal(X, y))
    assert re.search(rf"more than \d+ {things}", str(problem))
    assert len(str(problem)) < 400
    assert problem._repr_latex_() is None
    with pytest.raises(ValueError, match=things):
        problem.to_latex()


def test_the_length_does_not_grow_with_the_data():
    primal = build_primal(*blobs(2000, 50))
    edited = primal.subject_to(primal.svm.X[:500] @ primal.w <= np.arange(500))
    assert len(str(edited)) < 1000
    assert len(str(build_dual(edited))) < 1000


def test_a_long_sum_breaks_into_lines_as_its_terms_would():
    one_by_one = primal = build_primal(X, y)
    terms = [cp.square(primal.b - k / 7) for k in range(1, 7)]
    for term in terms:
        one_by_one = one_by_one.plus(term)
    at_once = primal.plus(sum(terms))
    assert str(at_once) == str(one_by_one)
    assert max(map(len, str(at_once).splitlines())) < 100
