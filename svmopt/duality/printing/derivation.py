"""The lines in which the derivation of a dual is printed, part by part."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cvxpy as cp

from svmopt.data.arrays import cached_property
from svmopt.display.formulas import Formula, as_text, continued, fill, joined, phrase, relation
from svmopt.display.sheets import Line, noted, packed, require_printable, section
from svmopt.duality.printing import problems
from svmopt.duality.printing.expressions import Writer
from svmopt.duality.printing.shapes import is_multiple_of, summands_of
from svmopt.duality.symbolic import cones, emission
from svmopt.duality.symbolic.combinations import Call, Combination, Multiplier, Role
from svmopt.duality.symbolic.lagrangian import Pairing
from svmopt.duality.symbolic.problem import SymbolicProblem
from svmopt.duality.symbolic.program import Condition, DualProgram
from svmopt.duality.symbolic.steps import Reason, Step
from svmopt.duality.symbolic.terms import affine_side, weighted

_MOST_ATOMS = 40
_LONG = 70  # a formula of more characters may be broken inside a sentence


class DerivationLines:
    """The printed parts of the derivation of one problem's dual, in one set of symbols.

    Raises `TooLargeToPrint` if the problem has too many constraints or atoms.
    """

    def __init__(self, problem: SymbolicProblem) -> None:
        self._problem = problem
        self._lagrangian = problem.lagrangian
        require_printable(
            len(self._lagrangian.constraints), problems.MOST_CONSTRAINTS, "constraints"
        )
        require_printable(len(self._atoms), _MOST_ATOMS, "nonlinear atoms")
        self._elimination = problem.elimination
        self._writer = writer_for(problem)
        self.primal()  # the user's own symbols get their names first
        self._L = self._function("L", "Lagrangian")
        self._D = self._function("D", "Dual")

    def primal(self) -> list[Line]:
        """Return the primal, with each constraint's multipliers beside it."""
        writer = self._writer
        constraints = []
        for pairing in self._constraints:
            names = joined(map(self._symbol, pairing.multipliers))
            constraints.append(noted(problems.constraint(writer, pairing.node), "(", names, ")"))
        goal = self._problem.goal
        objective = problems.total(writer, summands_of(goal.expr))
        return section(goal.NAME, [objective]) + section("subject to", constraints)

    def lagrangian(self) -> list[Line]:
        """Return the Lagrangian, and the conjugate form of each atom that is not differentiated."""
        summands = summands_of(self._problem.goal.expr)
        for pairing in self._constraints:
            term = cp.sum(self._slack_times_multiplier(pairing))
            is_added = self._is_upper_bound(pairing) == (self._problem.sign > 0)
            summands.append(term if is_added else -term)
        variables = [equation.variable for equation in self._equations]
        multipliers = [m.variable for pairing in self._constraints for m in pairing.multipliers]
        arguments = [
            joined(map(self._writer.formula, part)) for part in (variables, multipliers) if part
        ]
        head = fill("%s(%s)", "%s(%s)", self._L, joined(arguments, "; ", r";\ "))
        value = relation(head, "=", problems.total(self._writer, summands))
        return section("", [value]) + section("with", list(map(self._identity, self._conjugated)))

    def stationarity(self) -> list[Line]:
        """Return the equation of stationarity in each variable."""
        lines = []
        for equation in self._equations:
            variable = self._writer.formula(equation.variable)
            lines += section(phrase("in ", variable), [self._condition(equation)])
        return lines

    def conditions(self) -> list[Line]:
        """Return the KKT conditions."""
        stationarity = list(map(self._condition, self._equations))
        primal = [problems.constraint(self._writer, pairing.node) for pairing in self._constraints]
        return (
            section("stationarity", stationarity)
            + section("primal", primal)
            + self._on_multipliers()
        )

    def further_conditions(self) -> list[Line]:
        """Return the KKT conditions, but only name those that are printed above them."""
        others = self._on_multipliers()
        if self._constraints and others:
            earlier = "Stationarity, the primal's constraints, and"
        elif self._constraints:
            earlier = "Stationarity and the primal's constraints"
        else:
            earlier = "Stationarity and" if others else "Stationarity"
        return section("", [phrase(earlier)]) + others

    def _on_multipliers(self) -> list[Line]:
        """Return dual feasibility and complementary slackness."""
        writer = self._writer
        dual = [c for c in self._elimination.start.conditions if c.variable is None]
        slackness = [self._slack_times_multiplier(pairing) == 0 for pairing in self._inequalities]
        slackness += [weighted(pairing) == affine_side(pairing) for pairing in self._conjugated]
        return [
            *section("dual", packed(self._conditions(dual))),
            *section("slackness", [problems.constraint(writer, c) for c in slackness]),
        ]

    def steps(self) -> list[Line]:
        """Return the dual function, and each step that removes a multiplier from it."""
        best = "minimum" if self._problem.sign > 0 else "maximum"
        opening = f"Given stationarity, the {best} of"
        lines = section(
            "", [_sentence(opening, self._L, "is", self._objective(self._elimination.start))]
        )
        for count, step in enumerate(self._elimination.steps, start=1):
            lines += section(f"step {count}", list(self._step(step)))
        return lines

    def dual(self) -> list[Line]:
        """Return the dual after the last step."""
        result = self._elimination.result
        objective, constraints = self._problem.emitted(result)
        return problems.problem(self._writer, objective, constraints, self._alpha(result))

    @cached_property
    def _equations(self) -> list[Condition]:
        """The equations of stationarity, with that in a kernel's w first."""
        features = self._problem.features
        equations = self._lagrangian.stationarity
        if features is None:
            return equations
        return sorted(equations, key=lambda equation: equation.variable is not features.w)

    @cached_property
    def _constraints(self) -> list[Pairing]:
        """The primal's constraints with their multipliers."""
        return [p for p in self._lagrangian.pairings if isinstance(p.node, cp.Constraint)]

    @property
    def _inequalities(self) -> list[Pairing]:
        """Those of the constraints that are not equations."""
        return [p for p in self._constraints if not isinstance(p.node, cones.EQUALITIES)]

    @cached_property
    def _atoms(self) -> list[Pairing]:
        """The primal's nonlinear atoms with their multipliers."""
        return [p for p in self._lagrangian.pairings if not isinstance(p.node, cp.Constraint)]

    @property
    def _conjugated(self) -> list[Pairing]:
        """Those of the atoms that are replaced by a conjugate form, and not differentiated."""
        gradients = self._lagrangian.gradients
        return [p for p in self._atoms if not any(m in gradients for m in p.multipliers)]

    def _function(self, letter: str, word: str) -> Formula:
        """Return the symbol of a function: a calligraphic letter, and in text a word if need be."""
        return Formula(letter if self._writer.is_free(letter) else word, rf"\mathcal{{{letter}}}")

    def _symbol(self, multiplier: Multiplier) -> Formula:
        """Return the symbol of a multiplier."""
        return self._writer.formula(multiplier.variable)

    def _alpha(self, program: DualProgram) -> cp.Variable | None:
        """Return the variable alpha of a dual, if it has one that is non-negative."""
        margins = (m for m in program.nonneg if m.role is Role.MARGIN)
        return next((m.variable for m in margins if m.variable.name() == "alpha"), None)

    def _condition(self, condition: Condition) -> Formula:
        """Return the formula of one condition of the dual."""
        return problems.constraint(self._writer, emission.constraint(condition))

    def _conditions(self, conditions: Sequence[Condition]) -> list[Formula]:
        """Return the formulas of conditions of the dual, with pairs of bounds joined."""
        require_printable(len(conditions), problems.MOST_CONSTRAINTS, "constraints in its dual")
        return problems.constraint_lines(self._writer, map(emission.constraint, conditions))

    def _objective(self, program: DualProgram) -> Formula:
        """Return the equation that gives a dual's objective."""
        objective = emission.expression(program.objective * self._problem.sign)
        return relation(self._D, "=", problems.total(self._writer, summands_of(objective)))

    def _is_upper_bound(self, pairing: Pairing) -> bool:
        """Return whether `_slack_times_multiplier` is added to an objective that is minimised."""
        node = pairing.node
        if isinstance(node, cp.constraints.Inequality):
            return problems.sides_of(node)[1] == "<="
        if isinstance(node, cones.INEQUALITIES + cones.EQUALITIES):
            return min(pairing.conjugate.shares[0][1].terms.values()) > 0
        return False

    def _slack_times_multiplier(self, pairing: Pairing) -> cp.Expression:
        """Return a constraint's multiplier times its left side less its right, for each entry.

        For a cone it is the inner product of the multipliers with the constraint's arguments.
        """
        node = pairing.node
        if not isinstance(node, cones.INEQUALITIES + cones.EQUALITIES):
            return affine_side(pairing, sign=-1)
        (multiplier,) = pairing.multipliers
        if len(node.args) == 1:
            return cp.multiply(multiplier.variable, node.args[0])
        left, _, right = problems.sides_of(node)
        difference = sum((-part for part in summands_of(right)), left)
        return cp.multiply(multiplier.variable, difference)

    def _identity(self, pairing: Pairing) -> Formula:
        """Return the equation that writes a weighted atom as a maximum over its multipliers."""
        domain = DualProgram(Combination(()), tuple(pairing.conjugate.domain)).simplified()
        own = [m for m in domain.multipliers if m not in pairing.weight.multipliers]
        names = joined(map(self._symbol, dict.fromkeys([*pairing.multipliers, *own])))
        best = "max" if self._problem.sign > 0 else "min"
        value = affine_side(pairing, self._problem.sign, is_summed=True)
        total = problems.total(self._writer, summands_of(value))
        first, *rest = total.pieces
        opening = fill(
            f"{best} over %s of {{ %s",
            rf"\{best}_{{%s}} \Bigl\{{%s",
            names,
            replace(first, where=total.where),
        )
        conditions = self._conditions([c for c in domain.conditions if any(map(c.has, own))])
        given = (
            [fill(": %s", r"\ :\ %s", joined(conditions, ",  ", r",\quad "))] if conditions else []
        )
        *pieces, last = (opening, *rest, *given)
        maximum = continued(*pieces, fill("%s }", r"%s\Bigr\}", last))
        atom = self._writer.formula(self._problem.sign * cp.sum(weighted(pairing)))
        return relation(atom, "=", maximum)

    def _step(self, step: Step) -> Iterator[Formula]:
        """Yield the lines of one step: its reason and result, and what changes in the dual."""
        yield self._reason(step)
        before = step.before.conditions
        after = step.after.conditions
        old = self._conditions([c for c in before if c not in after and c is not step.equation])
        new = self._conditions([c for c in after if c not in before])
        if old and new:
            verb = "becomes" if len(old) == 1 else "become"
            yield _sentence("Then", *_listed(old), verb, *_listed(new))
        if step.after.objective != step.before.objective:
            yield self._objective(step.after)

    def _reason(self, step: Step) -> Formula:
        """Return the sentence that says what a step substitutes, and why it may."""
        name = self._symbol(step.multiplier)
        equation = step.equation
        if step.reason is Reason.DIRECTION:
            (call,) = (term.base for term in step.value.terms if isinstance(term.base, Call))
            u, s = (self._writer.formula(emission.expression(x)) for x in call.arguments)
            return _sentence("The best", name, "of length", s, "points along", u)
        if step.reason is Reason.CHANGE_OF_VARIABLE and equation is not None:
            return _sentence("Substitute", self._condition(equation))

        value = emission.factored(step.value)
        result = problems.constraint(self._writer, step.multiplier.variable == value)
        if step.reason is Reason.CHANGE_OF_VARIABLE:
            return _sentence("Substitute", result)
        if equation is None:
            size = "smaller" if step.reason is Reason.LOWER_BOUND else "larger"
            return _sentence(f"A {size}", name, "is never worse, so", result)
        if equation.variable is None:
            return _sentence(self._condition(equation), "gives", result)
        return _sentence(
            "Stationarity in", self._writer.formula(equation.variable), "gives", result
        )


def writer_for(problem: SymbolicProblem) -> Writer:
    """Return a `Writer` for the expressions of a problem and of its dual."""
    lagrangian = problem.lagrangian
    multipliers = [m for m in problem.elimination.multipliers if m not in lagrangian.gradients]
    alphas = [m for m in multipliers if m.role is Role.MARGIN and m.shape]
    return Writer(
        names=lagrangian.names.taken,
        sample_count=alphas[0].shape[0] if alphas else None,
        multipliers=[m.variable for m in multipliers],
        aliases={id(m.variable): value for m, value in lagrangian.gradients.items()},
        features=problem.features,
        in_feature_space=_in_feature_space(problem),
    )


def _in_feature_space(problem: SymbolicProblem) -> list[cp.Variable]:
    """Return the multipliers that lie in a kernel's feature space, such as that of ``norm(w)``."""
    if problem.features is None:
        return []
    w = problem.features.w
    return [
        multiplier.variable
        for pairing in problem.lagrangian.pairings
        if any(is_multiple_of(argument, w) for argument in pairing.node.args)
        for multiplier in pairing.multipliers
        if multiplier.shape == w.shape
    ]


def _sentence(*parts: str | Formula) -> Formula:
    """Return words and formulas as one sentence, which may be broken between any two of them."""
    pieces = []
    for k, part in enumerate(parts):
        if isinstance(part, str):
            spaced = ("" if k == 0 else " ") + part + " "
            pieces.append(Formula(part, as_text(spaced)))
        else:
            pieces.append(part if len(part.text) > _LONG else replace(part, split=()))
    return continued(*pieces)


def _listed(formulas: Sequence[Formula]) -> list[str | Formula]:
    """Return formulas with "and" between them."""
    return [part for formula in formulas for part in ("and", formula)][1:]
