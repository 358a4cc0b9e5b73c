"""Compares a printed problem with a cvxpy problem at a random point."""

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.index import special_index

from cases.reading import evaluated, latex_sections, scopes, sections

# Numbers are printed to six digits, and a sum of them may cancel.
TOLERANCE = {"rtol": 1e-4, "atol": 1e-4}
INSIDE = 0.01  # how far a point is kept from the boundary of a domain


def move_to_a_random_point(problem, rng):
    """Give the variables values at which the objective and the constraints are finite."""
    variables = problem.variables()
    bounded = [c.args[1] for c in problem.constraints if type(c) is cp.constraints.Inequality]
    for x in variables:
        # The sum of a non-negative alpha is printed as its norm.
        signs = 1 if any(x is side for side in bounded) else rng.choice([-1, 1], x.shape)
        x.value = x.project(signs * rng.uniform(0.1, 0.9, x.shape))
    parts = [problem.objective.expr, *(x for c in problem.constraints for x in c.args)]
    domain = [c for part in parts for c in part.domain if not c.expr.is_constant()]
    if not all(c.value() for c in domain):
        distance = sum(cp.sum_squares(x - x.value) for x in variables)
        inside = [c.expr <= -INSIDE for c in domain if c.is_dcp()]
        inside += [x >= 0 for x in variables if any(x is side for side in bounded)]
        cp.Problem(cp.Minimize(distance), inside).solve(cp.CLARABEL)


def residual(constraint):
    """Return the sign and the residual of a constraint, or the point and exponent of a cone."""
    if isinstance(constraint, cp.PowCone3D):
        parts = np.broadcast_arrays(*(x.value for x in [*constraint.args, constraint.alpha]))
        return "cone", np.stack(parts, axis=-1).ravel()
    if isinstance(constraint, cp.SOC):
        head, tail = constraint.args
        return "<=", np.ravel(np.linalg.norm(tail.value, axis=constraint.axis) - head.value)
    signs = {cp.constraints.Inequality: "<=", cp.constraints.Equality: "=", cp.PSD: ">>"}
    return signs[type(constraint)], np.ravel(constraint.expr.value)


def arrays_in(node):
    """Yield the constants and the lists of indices in an expression, a constraint or a problem."""
    parts = [node.objective, *node.constraints] if isinstance(node, cp.Problem) else node.args
    if isinstance(node, cp.Constant):
        yield node.value.toarray() if hasattr(node.value, "toarray") else node.value
    if isinstance(node, special_index):
        for key in node.key if isinstance(node.key, tuple) else [node.key]:
            yield from np.nonzero(key) if np.asarray(key).dtype == bool else [np.asarray(key)]
    for part in parts:
        yield from arrays_in(part)


def agree(found, problem):
    sense, objective, residuals = found
    expected = list(map(residual, problem.constraints))
    for sign, values in residuals:
        for k, (other_sign, other) in enumerate(expected):
            is_alike = sign == other_sign and values.size in (1, other.size)
            if is_alike and np.allclose(values, other, **TOLERANCE):
                del expected[k]
                break
        else:
            return False
    is_equal = np.isclose(objective, problem.objective.value, **TOLERANCE)
    return sense == problem.objective.NAME and np.isfinite(objective) and is_equal and not expected


def states(printed, problem, source=None, **given):
    """Return whether the text and the LaTeX of `printed` have the terms of a cvxpy problem.

    The constants are those of the problem `source`, or else of `problem`, and the `given` ones.
    """
    move_to_a_random_point(problem, np.random.default_rng(0))
    source = source or problem
    leaves = [*source.constants(), *source.parameters(), *problem.variables()]
    named = {x.name(): x.value for x in leaves if not isinstance(x, cp.Constant) or x._name} | given
    arrays = [*arrays_in(source), *arrays_in(problem)]
    unnamed = {(x.shape, x.tobytes()): x for x in arrays}.values()
    for scope in scopes(printed, named, unnamed):
        if agree(evaluated(sections(printed), scope), problem):
            return agree(evaluated(latex_sections(printed.to_latex(), scope), scope), problem)
    return False
