"""The Lagrangian of a convex problem, by one pass from the roots of its trees to their leaves.

The objective has the weight 1, and each constraint has its multiplier as its weight. As in
reverse-mode differentiation, each node hands its weight on to its arguments:

    a constant c      <weight, c> joins the dual objective
    a variable        its weights must sum to 0, which is stationarity
    an affine atom    its adjoint maps the weight
    any other atom    its conjugate brings a new multiplier, which is the weight of its argument
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import cvxpy as cp

from svmopt.duality import internals
from svmopt.duality.snapshot import Node
from svmopt.duality.symbolic import cones, restatements
from svmopt.duality.symbolic.adjoints import Share, adjoint, adjoint_by_matrix
from svmopt.duality.symbolic.combinations import Combination, Multiplier, Role
from svmopt.duality.symbolic.conjugates import (
    Conjugate,
    conjugate,
    conjugate_by_gradient,
    constant_weight,
)
from svmopt.duality.symbolic.maps import Product
from svmopt.duality.symbolic.monomials import Monomial, exact
from svmopt.duality.symbolic.names import Names, names_in, nonneg_side, textbook_names
from svmopt.duality.symbolic.normal_form import NormalForm
from svmopt.duality.symbolic.program import Condition, DualProgram, at_least_zero

_ZERO = Combination(())


class Pairing(NamedTuple):
    """A constraint or a nonlinear atom of the primal, with its multipliers.

    It contributes one non-negative term to the duality gap: ``weight * node`` less the affine
    function in `conjugate`. For a constraint, which has no weight, the first part is 0.
    """

    node: Node
    weight: Combination
    conjugate: Conjugate

    @property
    def multipliers(self) -> list[Multiplier]:
        """The multipliers that this constraint or atom brings in."""
        found = (m for _, weight in self.conjugate.shares for m in weight.multipliers)
        return [m for m in dict.fromkeys(found) if m not in self.weight.multipliers]


class Lagrangian:
    """The Lagrangian of minimising `objective` subject to `constraints`, collected by variable.

    Parameters
    ----------
    names : mapping, optional
        Names for the multipliers of constraints, by the constraints' ids. By default the margins of
        an SVM are looked for, and any label is used.
    normal : NormalForm
        The function that has copied `objective`, and is to copy the constraints.

    Attributes
    ----------
    objective, constraints
        The problem in `NormalForm`. The constraints include the variables' attributes.
    pairings : list of Pairing
        One for each constraint, and then one for each nonlinear atom.
    by_constraint : dict of int to Pairing
        The pairing of each of the given constraints, by its id, unless its bounds are all infinite.
    program : DualProgram
        The dual, with every multiplier and a stationarity equation for each variable.
    stationarity : list of Condition
    gradients : dict of Multiplier to cvxpy.Expression
        What a multiplier equals at the optimum, if that is a variable or a power of one.
    fixed : list of cvxpy.Parameter
        The parameters that enter the dual at their present values, and not as symbols.
    names : Names
        The source of any further multipliers.
    """

    def __init__(
        self,
        objective: cp.Expression,
        constraints: Sequence[cp.Constraint],
        names: Mapping[int, str] | None,
        normal: NormalForm,
    ) -> None:
        self.fixed: list[cp.Parameter] = []
        self.gradients: dict[Multiplier, cp.Expression] = {}
        variables = _variables_of([objective, *constraints])
        attributes = [c for variable in variables for c in cones.attribute_constraints(variable)]
        self.objective = objective
        self.constraints = self._finite(normal([*constraints, *attributes]))

        labels = {c.id: str(c.label) for c in constraints if c.label is not None}
        nodes = _from_the_roots([self.objective, *self.constraints])
        preferred = {} if names is not None else textbook_names(self.constraints, _nonlinear(nodes))
        given = labels if names is None else names
        preferred |= {id(c): given[c.id] for c in self.constraints if c.id in given}
        self.names = Names(names_in([objective, *self.constraints]), preferred)
        self._nonneg = {id(nonneg_side(constraint)) for constraint in self.constraints}

        one = Combination.constant(Monomial(), self.objective.shape)
        walk = _Walk(self, [(self.objective, one)], self.constraints)
        self.pairings = walk.pairings
        self.by_constraint = {p.node.id: p for p in walk.pairings[: len(self.constraints)]}
        self.stationarity = [walk.equation(variable) for variable in variables]
        self.program = DualProgram(walk.offset, (*self.stationarity, *walk.domain))

    def gradient_for(self, atom: cp.Expression, weight: Monomial) -> Combination | None:
        """Return a multiplier z that stands for a variable or its power, if `atom` is smooth in it.

        The atom must be a square, a quadratic form or a power above 1 of that one variable, and
        `weight` is the constant that multiplies it.
        """
        u = atom.args[0]
        if not isinstance(u, cp.Variable) or any(
            g.variables()[0] is u for g in self.gradients.values()
        ):
            return None
        if isinstance(atom, cp.Power) and atom.p_used > 1 and atom.p_used != 2:
            # At the boundary of the power's domain, only a constraint's multiplier balances it.
            if id(u) not in self._nonneg or weight.has_zero:
                return None
            value = cp.power(u, float(exact(atom.p_used) - 1), approx=False)
            name = self.names.unused()
        elif _is_quadratic(atom):
            value = u
            name = u.name()
        else:
            return None
        multiplier = Multiplier(name, u.shape, Role.GRADIENT)
        self.gradients[multiplier] = value
        return Combination.of(multiplier)

    def _finite(self, constraints: Iterable[cp.Constraint]) -> list[cp.Constraint]:
        """Return constraints without the entries whose bound is infinite."""
        kept = []
        for constraint in constraints:
            finite = constraint
            if cones.has_infinite_bound(constraint):
                self.fixed += constraint.parameters()
                finite = cones.finite_part(constraint)
            if finite is not None:
                kept.append(finite)
        return kept


class _Walk:
    """One pass over some weighted expressions and some constraints, as part of a `Lagrangian`.

    The pass stops at the expressions in `ends`, and at variables.

    Attributes
    ----------
    offset : Combination
        The part of the Lagrangian that has no variable.
    domain : list of Condition
        The conditions on the multipliers.
    pairings : list of Pairing
    """

    def __init__(
        self,
        lagrangian: Lagrangian,
        roots: Sequence[Share],
        constraints: Sequence[cp.Constraint],
        ends: Sequence[cp.Expression] = (),
    ) -> None:
        self._lagrangian = lagrangian
        self._weights: dict[int, list[Combination]] = defaultdict(list)
        self._offsets: list[Combination] = []
        self.domain: list[Condition] = []
        self.pairings: list[Pairing] = []

        self._hand_on(roots)
        for constraint in constraints:
            self._pair(constraint, _ZERO, self._of_constraint(constraint))
        stops = set(map(id, ends))
        for node in _from_the_roots([*(root for root, _ in roots), *constraints], stops):
            if id(node) in self._weights and node.args and id(node) not in stops:
                self._visit(node, self.weight_of(node))
        self.offset = Combination.sum(self._offsets, ())

    def weight_of(self, node: cp.Expression) -> Combination:
        """Return the sum of the weights that an expression has been handed."""
        return Combination.sum(self._weights.get(id(node), ()), node.shape)

    def equation(self, variable: cp.Variable) -> Condition:
        """Return the equation of stationarity in a variable."""
        gradient = cones.free_part(variable, self.weight_of(variable))
        return Condition("==", (gradient,), variable=variable)

    def _hand_on(self, shares: Iterable[Share]) -> None:
        """Add to each expression's weight. A constant's product with it joins the offset."""
        for node, weight in shares:
            if not node.size:
                continue
            if not node.is_constant():
                self._weights[id(node)].append(weight.summed_to(node.shape))
            elif isinstance(node, cp.AddExpression | internals.NegExpression):
                self._hand_on(adjoint(node, weight) or ())
            else:
                self._offsets.append((weight * Monomial.of(node)).total())

    def _visit(self, atom: cp.Expression, weight: Combination) -> None:
        """Hand an atom's weight on to its arguments."""
        if not internals.is_affine_atom(atom):
            self._pair(atom, weight, self._of_atom(atom, weight))
            return
        shares = adjoint(atom, weight)
        if shares is None:
            constants = (x for x in atom.args if x.is_constant())
            self._lagrangian.fixed += [p for x in constants for p in x.parameters()]
            shares = adjoint_by_matrix(atom, weight)
        self._hand_on(shares)

    def _pair(self, node: Node, weight: Combination, found: Conjugate) -> None:
        """Record a constraint's or an atom's multipliers, and hand them on as weights."""
        self.pairings.append(Pairing(node, weight, found))
        self._offsets.append(found.offset.total())
        self.domain += found.domain
        self._hand_on(found.shares)

    def _of_constraint(self, constraint: cp.Constraint) -> Conjugate:
        """Return a constraint's part of the Lagrangian."""
        names = self._lagrangian.names
        is_free_alpha = isinstance(constraint, cones.EQUALITIES) and names.is_margin(constraint)
        sign = -_sign_of_scores(constraint.expr) if is_free_alpha else 1
        found = cones.dual_cone(constraint, names, sign or 1)
        return found or self._in_conic_form(constraint, _ZERO)

    def _of_atom(self, atom: cp.Expression, weight: Combination) -> Conjugate:
        """Return a weighted nonlinear atom as a maximum over new multipliers."""
        lagrangian = self._lagrangian
        c = constant_weight(weight)
        if c is not None and atom.is_atom_convex():
            z = lagrangian.gradient_for(atom, c)
            is_needed = isinstance(atom, cp.QuadForm) or (c.has_zero and _is_smooth_power(atom))
            if z is None and is_needed:
                z = lagrangian.names.of_node(atom, atom.args[0].shape)
            if z is not None:
                return conjugate_by_gradient(atom, c, z)
        found = conjugate(atom, weight, lagrangian.names)
        if found is not None:
            return found

        restated = restatements.without_new_variables(atom)
        if restated is None:
            return self._in_conic_form(atom, weight)
        if isinstance(atom, cp.QuadForm):
            lagrangian.fixed += atom.args[1].parameters()
        u = atom.args[0]
        ends = atom.variables() if u.is_affine() else [u]
        inner = _Walk(lagrangian, [(restated, weight)], [], ends)
        return Conjugate([(x, inner.weight_of(x)) for x in ends], inner.offset, inner.domain)

    def _in_conic_form(self, node: Node, weight: Combination) -> Conjugate:
        """Return a weighted atom, or a constraint, as a maximum by way of its own conic form."""
        stand_ins = [
            cp.Variable(x.shape, symmetric=x.ndim == 2 and x.is_symmetric() and x.size > 1)
            if isinstance(x, cp.Expression) and not x.is_constant()
            else x
            for x in node.args
        ]
        value, constraints = restatements.in_conic_form(node, stand_ins)
        outer = {id(s): x for s, x in zip(stand_ins, node.args, strict=True) if s is not x}
        outer |= {id(variable): variable for variable in node.variables()}
        variables = _variables_of([value, *constraints])
        own = [variable for variable in variables if id(variable) not in outer]
        constraints += [c for variable in own for c in cones.attribute_constraints(variable)]
        if not isinstance(node, cp.Constraint):
            self._lagrangian.fixed += _hidden_parameters(node, [value, *constraints])

        value, *constraints = NormalForm()([value, *constraints])
        inner = _Walk(self._lagrangian, [(value, weight.broadcast(value.shape))], constraints)
        shares = [(outer[id(x)], inner.weight_of(x)) for x in variables if id(x) in outer]
        equations = [Condition("==", inner.equation(variable).parts) for variable in own]
        sign = -1 if isinstance(node, cp.Expression) and not node.is_convex() else 1
        return Conjugate(
            shares, inner.offset, [at_least_zero(weight * sign), *equations, *inner.domain]
        )


def _hidden_parameters(atom: cp.Expression, parts: Sequence[Node]) -> list[cp.Parameter]:
    """Return the parameters of an atom's own that its conic form `parts` holds only by value."""
    kept = {p.id for part in parts for p in part.parameters()}
    varying = (x for x in atom.args if isinstance(x, cp.Expression) and not x.is_constant())
    kept |= {p.id for x in varying for p in x.parameters()}
    return [parameter for parameter in atom.parameters() if parameter.id not in kept]


def _variables_of(parts: Iterable[Node]) -> list[cp.Variable]:
    """Return the variables of some expressions and constraints, in the order of their creation."""
    variables = {variable.id: variable for part in parts for variable in part.variables()}
    return [variables[number] for number in sorted(variables)]


def _from_the_roots(roots: Sequence[Node], stops: Iterable[int] = ()) -> list[Node]:
    """Return the nodes of some trees from left to right, each after all the nodes that use it.

    The arguments of the nodes whose `id` is in `stops` are left out.
    """
    closed = set(stops)
    seen: set[int] = set()
    finished: list[Node] = []

    def visit(node: Node) -> None:
        """Append the nodes below this one that are new, and then the node itself."""
        if id(node) in seen or not isinstance(node, cp.Expression | cp.Constraint):
            return
        seen.add(id(node))
        for argument in () if id(node) in closed else reversed(node.args):
            visit(argument)
        finished.append(node)

    for root in reversed(roots):
        visit(root)
    return finished[::-1]


def _nonlinear(nodes: Iterable[Node]) -> list[cp.Expression]:
    """Return the nonlinear atoms among some nodes."""
    atoms = (x for x in nodes if isinstance(x, internals.Atom) and not x.is_constant())
    return [atom for atom in atoms if not internals.is_affine_atom(atom)]


def _is_quadratic(atom: cp.Expression) -> bool:
    """Return whether an atom is a square, a sum of squares over a constant, or a quadratic form."""
    if isinstance(atom, cp.quad_over_lin):
        return not atom.shape and not atom.args[1].shape and atom.args[1].is_constant()
    return isinstance(atom, cp.QuadForm) or (isinstance(atom, cp.Power) and atom.p_used == 2)


def _is_smooth_power(atom: cp.Expression) -> bool:
    """Return whether `conjugate_by_gradient` has a rule for an atom."""
    return _is_quadratic(atom) or (isinstance(atom, cp.Power) and atom.p_used > 1)


def _sign_of_scores(expression: cp.Expression) -> int:
    """Return 1 or -1 as the scores are added or subtracted in an affine expression, or 0."""
    weight = Combination.of(Multiplier("alpha", expression.shape, Role.MARGIN))
    pending = [(expression, weight)]
    while pending:
        node, weight = pending.pop()
        for term, number in weight.terms.items():
            if any(isinstance(step, Product) for step in term.chain):
                return 1 if number > 0 else -1
        if internals.is_affine_atom(node) and not node.is_constant():
            shares = adjoint(node, weight) or ()
            pending += [(x, part.summed_to(x.shape)) for x, part in shares]
    return 0
