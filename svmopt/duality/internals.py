"""Every use of cvxpy's non-public parts. pyproject.toml caps its version for their sake."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import groupby
from types import SimpleNamespace
from typing import Any, TypeAlias

import clarabel
import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom as AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression as DivExpression
from cvxpy.atoms.affine.concatenate import Concatenate as Concatenate
from cvxpy.atoms.affine.hstack import Hstack as Hstack
from cvxpy.atoms.affine.index import index as index
from cvxpy.atoms.affine.index import special_index as special_index
from cvxpy.atoms.affine.promote import Promote as Promote
from cvxpy.atoms.affine.sum import Sum as Sum
from cvxpy.atoms.affine.unary_operators import NegExpression as NegExpression
from cvxpy.atoms.affine.vstack import Vstack as Vstack
from cvxpy.atoms.affine.wraps import Wrap as Wrap
from cvxpy.atoms.affine.wraps import nsd_wrap as nsd_wrap
from cvxpy.atoms.atom import Atom as Atom
from cvxpy.atoms.elementwise.elementwise import Elementwise as Elementwise
from cvxpy.atoms.elementwise.power import Power as Power
from cvxpy.atoms.geo_mean import GeoMean as GeoMean
from cvxpy.atoms.quad_form import QuadForm as QuadForm
from cvxpy.atoms.quad_form import decomp_quad
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.expressions.leaf import Leaf as Leaf
from cvxpy.problems.problem import Problem as Problem
from cvxpy.problems.problem import SolverStats as SolverStats
from cvxpy.reductions.complex2real.complex2real import Complex2Real
from cvxpy.reductions.cvx_attr2constr import lower_value
from cvxpy.reductions.dcp2cone.canonicalizers import quad_form_canon, quad_over_lin_canon
from cvxpy.reductions.dcp2cone.dcp2cone import Dcp2Cone
from cvxpy.reductions.solution import Solution as Result
from cvxpy.reductions.solution import failure_solution as failure_solution
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from scipy import sparse

from svmopt.data.arrays import Floats, Indices, Matrix, dense, scale_rows
from svmopt.data.gram import factor
from svmopt.kkt.cones import Block
from svmopt.kkt.conic import ConicForm

#: A value for each variable of a problem, or a multiplier for each constraint, by its id.
Values: TypeAlias = Mapping[int, Any]
# An exponent that cvxpy rounds by less than this is a fraction that it holds exactly.
_EXACT_EXPONENT = 1e-12
_FACTOR_ERROR = 1e-11  # of a matrix's size, in a product with its factor


class Compiler(cp.Problem):
    """A cvxpy problem that works around three bugs in cvxpy's compilation.

    - For backends that take bounds on variables, cvxpy infers bounds on expressions. Those of
      ``multiply(y, X @ w + b)`` are wrong, so none are inferred here.
    - cvxpy factorises the matrix of a quadratic form to state it as a cone. If the matrix is
      singular that factor can be wrong, so a tested one is used here.
    - cvxpy warns that it has rounded an exponent even when the exponent is exact.
    """

    #: Whether to keep cvxpy's advice on rounded exponents and on faster ways to state the problem.
    gives_advice = True

    def suits(self, solver: str) -> bool:
        """Return whether a backend has every cone that this problem needs."""
        try:
            self._construct_chain(solver=solver.upper(), ignore_dpp=True, solver_opts={})
        except cp.SolverError:
            return False
        return True

    def _construct_chain(self, **options: Any) -> Any:
        """Return cvxpy's chain of reductions, without inferred bounds or needless warnings."""
        if not self.gives_advice and (not self._supports_cpp() or self._max_ndim() > 2):
            options["canon_backend"] = options.get("canon_backend") or cp.SCIPY_CANON_BACKEND
        chain = super()._construct_chain(**options)
        for reduction in chain.reductions:
            if not isinstance(reduction, Dcp2Cone):
                continue
            methods = {**reduction.cone_canon_methods, QuadForm: _quadratic_form_as_cone}
            reduction.cone_canon_methods = methods
            if reduction.solver_context is not None:
                context = copy.copy(reduction.solver_context)
                context.solver_supports_bounds = False
                if not (self.gives_advice and _is_rounded([self.objective, *self.constraints])):
                    context.solver_supported_constraints = frozenset()
                reduction.solver_context = context
        return chain


def _quadratic_form_as_cone(atom: QuadForm, args: list[Any], solver_context: Any = None) -> Any:
    """State ``x' P x`` as a second-order cone, in the place of cvxpy's own rule for that atom.

    Returns the variable that replaces the atom, and the constraints on it.
    """
    x, P = args
    sign = 1 if atom.is_atom_convex() else -1
    Z = _accurate_factor(sign * P.value)
    if Z is None:  # cvxpy then refuses an indefinite matrix
        return quad_form_canon(atom, args, solver_context)
    square = cp.sum_squares(Z.T @ x)
    epigraph, cones = quad_over_lin_canon(square, square.args, solver_context)
    return sign * epigraph, cones


def _accurate_factor(P: Matrix) -> Matrix | None:
    """Return a factor Z with ``Z @ Z.T = P``, up to rounding error.

    Returns None if no such factor is found, as when P is indefinite.
    """
    probe = np.random.default_rng(0).normal(size=P.shape[0])

    def is_accurate(Z: Matrix) -> bool:
        """Return whether ``Z @ Z.T`` and P have the same product with a random vector."""
        error = Z @ (Z.T @ probe) - P @ probe
        return bool(np.all(abs(error) <= _FACTOR_ERROR * (abs(P) @ abs(probe)).max()))

    if sparse.issparse(P):  # cvxpy's factor is then sparse too
        scale, Z, _ = decomp_quad(P)
        Z = math.sqrt(scale) * Z
        if Z.size and is_accurate(Z):
            return Z
    Z = factor(dense(P))
    return Z if is_accurate(Z) else None


def _is_rounded(node: Any) -> bool:
    """Return whether cvxpy has rounded an exponent in an expression or a constraint."""
    parts = node if isinstance(node, list) else node.args
    return getattr(node, "approx_error", 0) > _EXACT_EXPONENT or any(map(_is_rounded, parts))


class Compiled:
    """A cvxpy problem compiled to a `ConicForm`, with the maps between their variables.

    The problem has no parameters. A maximisation is negated.
    """

    def __init__(self, problem: cp.Problem) -> None:
        data, self._chain, self._inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={})
        self._variables = problem.variables()
        self._first_columns = data["param_prob"].var_id_to_col
        is_bound = data["b"] != math.inf  # the row of ``x <= inf`` becomes ``0 <= 1``
        A = scale_rows(sparse.csr_array(data["A"]), 1.0 * is_bound)
        b = np.where(is_bound, data["b"], 1)
        offset = float(self._inverse[-1]["offset"])
        self.form = ConicForm(_quadratic(data), data["c"], offset, A, b, _blocks(data["dims"]))

    def x_of(self, values: Values) -> Floats:
        """Return the conic form's vector x for the cvxpy variables' `values`, keyed by id.

        The entries of cvxpy's auxiliary variables are 0, as are those of any without a value.
        """
        x = np.zeros(len(self.form.q))
        for variable in self._variables:
            places = self.places_of(variable)
            if places.size and variable.id in values:
                entries = np.ravel(lower_value(variable, dense(values[variable.id])), order="F")
                x[places[: len(entries)]] = entries
        return x

    def places_of(self, variable: cp.Variable) -> Indices:
        """Return the places of a real variable's entries in the conic form's x, if it has any."""
        number = variable.id
        for reduction in self._chain.reductions:
            number = getattr(reduction, "var_id_map", {}).get(number, [number])[0]
        if not (variable.is_real() and number in self._first_columns):
            return np.zeros(0, np.intp)
        return self._first_columns[number] + np.arange(variable.size)

    @property
    def has_own_objective(self) -> bool:
        """Whether the objective involves none of the variables that cvxpy has added."""
        is_own = self.x_of({v.id: np.ones(v.shape) for v in self._variables}) != 0
        return not (self.form.q[~is_own].any() or self.form.P.diagonal()[~is_own].any())

    def result(self, x: Floats, z: Floats) -> Result:
        """Return cvxpy's result for a point of the conic form, with the status "optimal"."""
        value = self.form.objective(x) - self.form.d
        raw = SimpleNamespace(
            status="Solved", x=x, z=z, obj_val=value, solve_time=None, iterations=None
        )
        return self._chain.invert(raw, self._inverse)

    def by_constraint(self, rows: Floats) -> Values:
        """Split a vector over the conic form's rows into a dict by the id of each constraint."""
        return self.result(np.zeros(len(self.form.q)), rows).dual_vars


def _quadratic(data: dict[str, Any]) -> sparse.csr_array:
    """Return the matrix P of the quadratic objective in cvxpy's data, or zeros if it has none."""
    return sparse.csr_array(data.get("P", 2 * data["c"].shape))


def _blocks(dims: Any) -> tuple[Block, ...]:
    """Return the cones of cvxpy's `dims` in row order, as blocks of one kind and size each."""
    weights = [(a, 1 - a) for a in dims.p3d] + list(dims.pnd)
    sizes: dict[Any, list[int]] = {
        "zero": [1] * dims.zero,
        "nonnegative": [1] * dims.nonneg,
        "second-order": dims.soc,
        "semidefinite": [order * (order + 1) // 2 for order in dims.psd],
        "exponential": [3] * dims.exp,
        "power": [len(a) + 1 for a in weights],
    }
    blocks = []
    start = 0
    unused = iter(weights)
    for kind in sizes:
        for size, run in groupby(sizes[kind]):
            rows = start + np.arange(sum(run)).reshape(-1, size)
            own = [next(unused) for _ in rows] if kind == "power" else []
            blocks.append(Block(kind, rows, np.array(own, float)))
            start += rows.size
    return tuple(blocks)


def with_arguments(node: Any, copy_of: Callable[[Any], Any]) -> Any:
    """Return a copy of an atom, constraint or objective, with `copy_of` applied to its parts.

    A constraint keeps its id and its label.
    """
    if isinstance(node, cp.transforms.indicator):
        return cp.transforms.indicator(copy_of(list(node.args)), node.err_tol)
    arguments = [copy_of(argument) for argument in node.args]
    if isinstance(node, cp.perspective):
        recession = None if node.f_recession is None else copy_of(node.f_recession)
        return cp.perspective(copy_of(node.f), arguments[0], recession)
    if isinstance(node, SuppFuncAtom):
        return SuppFuncAtom(arguments[0], node._parent)
    other = node.copy(arguments)
    if isinstance(node, cp.Constraint):
        other.label = node.label
    for name, part in vars(node).items():  # such as the M of huber
        if isinstance(part, cp.Expression) and part.is_constant() and part.parameters():
            vars(other)[name] = copy_of(part)
    return other


def given_name(node: cp.Expression) -> str | None:
    """Return the name of a variable, a parameter or a named constant, and otherwise None.

    cvxpy's own ``name()`` would print every entry of a constant that has no name.
    """
    return node._name if isinstance(node, Leaf) else None


def rename(variable: cp.Variable, name: str) -> None:
    """Give a variable another name."""
    variable._name = name


def is_affine_atom(node: Any) -> bool:
    """Return whether a node is an atom that is linear in the arguments which are not constant."""
    return isinstance(node, AffAtom)


def conic_form(node: Any) -> tuple[cp.Expression, list[cp.Constraint]]:
    """Return cvxpy's statement of an atom: an affine expression, and cone constraints on it.

    For a constraint, the expression is 0 and the cone constraints are equivalent to it.
    """
    restated, constraints = Dcp2Cone().canonicalize_tree(node, False)
    if isinstance(node, cp.Constraint):
        return cp.Constant(0), [restated, *constraints]
    return restated, list(constraints)


def in_real_numbers(problem: cp.Problem) -> cp.Problem:
    """Return a problem with complex numbers as an equivalent one in their two real parts."""
    return Complex2Real().apply(problem)[0]


def key_of(indexed: index | special_index) -> Any:
    """Return the index of an indexed cvxpy expression, such as the slice in ``x[1:3]``."""
    return indexed.get_data()[-1]


def value_of(leaf: cp.Variable | cp.Parameter) -> Any:
    """Return a copy of a variable's or a parameter's value in its full shape, or None."""
    if leaf._value is None:
        return None
    return np.array(dense(leaf.value_sparse if leaf.sparse_idx else leaf.value))


def amend(problem: cp.Problem, **results: Any) -> None:
    """Overwrite a problem's ``status``, ``value`` or ``solver_stats``."""
    vars(problem).update({f"_{name}": result for name, result in results.items()})


def clear(problem: cp.Problem) -> None:
    """Leave a problem with no status and no values."""
    problem.unpack(failure_solution(cp.INFEASIBLE))
    amend(problem, status=None, value=None)


def forget_solver(problem: cp.Problem) -> None:
    """Clear a problem's cached solver, so that its next solve cannot start warm."""
    problem._solver_cache.clear()


def reroute(chain: Any, runners: Mapping[str, Callable[..., Any]]) -> None:
    """Make a cvxpy solving chain call ``runners[name]`` instead of its solver's own method.

    The runner gets the solver as its first argument. A solver with no runner is left alone.
    """
    solver = chain.reductions[-1]
    run = runners.get(solver.name())
    if run:
        chain.solver = copy.copy(solver)  # all chains share the solver itself
        chain.solver.solve_via_data = partial(run, solver)


def clarabel_for(solver: Any, data: dict[str, Any], verbose: bool, options: Any) -> Any:
    """Return Clarabel's own solver object for compiled data, ready to run."""
    cones = dims_to_solver_cones(data["dims"])
    settings = solver.parse_solver_opts(verbose, options)
    P = sparse.triu(_quadratic(data), format="csc")
    return clarabel.DefaultSolver(P, data["c"], data["A"], data["b"], cones, settings)


def has_domain(atom: cp.Expression) -> bool:
    """Return whether an atom restricts its own arguments, as an even power does not."""
    return bool(atom._domain())
