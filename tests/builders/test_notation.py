"""Details of the notation in which problems and derivations are printed."""

import cvxpy as cp
import pytest
from cases import variants

from svmopt import RBF, build_dual, build_primal, derive


@pytest.mark.parametrize("n", [8, 60])
def test_a_vector_in_feature_space_has_neither_entries_nor_a_length(n):
    primal = build_primal(*variants.rows(n), kernel=RBF(0.5))
    printed = str(derive(primal.subject_to(cp.norm(primal.w) <= 1)))
    assert "lambda ||w|| = v'w" in printed
    assert "w, v in H" in printed
    assert "L(w, b, xi;" in printed
    assert printed.index("  in w  ") < printed.index("  in b  ")


@pytest.mark.parametrize(
    ("shape", "slope", "term"),
    [((), 1, "1/(4 lambda)"), ((), 3, "9/(4 lambda)"), ((3,), 3, "27/(4 lambda)")],
)
def test_the_square_of_a_number_is_worked_out(shape, slope, term):
    x = cp.Variable(shape, name="x")
    problem = cp.Problem(cp.Minimize(slope * cp.sum(x)), [cp.sum_squares(x) <= 1])
    assert term in str(build_dual(problem))
