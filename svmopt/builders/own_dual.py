"""The check of a dual that a user derived by hand.

Such a dual is right if its point is feasible for the true dual, its objective is the true one
there, and that meets the primal's. The true dual is the one that `build_dual` derives.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import fields
from itertools import product
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svmopt.builders.derived import DerivedDual
from svmopt.data.arrays import Floats
from svmopt.display.formulas import spelled_out
from svmopt.display.sheets import TooLargeToPrint
from svmopt.display.words import listing
from svmopt.duality.check import Candidate, completed
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Values
from svmopt.duality.printing import problems
from svmopt.duality.printing.derivation import writer_for
from svmopt.duality.snapshot import Snapshot, values_of
from svmopt.duality.symbolic.combinations import Multiplier, Role
from svmopt.duality.symbolic.problem import SymbolicProblem
from svmopt.kkt.confirmation import ConicReport, Evidence
from svmopt.kkt.report import Report, ratio

# The sign of a free multiplier is a convention. Both signs are tried for this many of them.
_MOST_FREE = 3
_WITHOUT_POINT = {
    cp.UNBOUNDED: "The dual is unbounded, which the dual of a feasible problem never is. It lacks "
    "a constraint, such as alpha <= C, or a term.",
    cp.INFEASIBLE: "The dual is infeasible, though the primal has an optimum. One of its "
    "constraints is wrong.",
}


class Match(NamedTuple):
    """The value that a user's dual gives to a multiplier, and whether it did so by name."""

    value: Floats
    is_by_name: bool


def with_own_dual(report: Report, primal: SymbolicProblem, dual: cp.Problem) -> ConicReport:
    """Return the `report` on a primal's answer, with the verdict on a solved `dual` of it added.

    The result passes only if both are right.
    """
    given = values_of(dual)
    if not given or any(value is None for value in given.values()):
        state = (dual.status or "").removesuffix("_inaccurate")
        raise ValueError(_WITHOUT_POINT.get(state, "The dual is unsolved. Call its solve() first."))
    claimed = float(Evaluation(given)(dual.objective))
    if type(dual.objective) is type(primal.objective):  # as when books minimise the negated dual
        claimed = -claimed

    objective, constraints = primal.emitted(primal.elimination.result)
    true_dual = Snapshot.of(objective, constraints)
    if isinstance(dual, DerivedDual) and not dual.snapshot.compiled.form.equals(
        true_dual.compiled.form
    ):
        raise ValueError(
            "This is the dual of another problem, or of other values of its parameters. "
            "Build it again with build_dual(problem)."
        )
    best = None
    for values in _readings(primal, _matches(primal, dual, given)):
        candidate = Candidate(true_dual, completed(true_dual, values))
        evidence = candidate.evidence_without_bound()
        found = _combined(report, evidence, claimed, _text(primal, constraints, evidence))
        if best is None or found:
            best = found
        if found:
            break
    assert best is not None
    return best


def _matches(primal: SymbolicProblem, dual: cp.Problem, given: Values) -> dict[Multiplier, Match]:
    """Match a dual's variables to the true dual's multipliers: by name, or by a unique shape.

    A variable that is named after an eliminated multiplier is left out. Raises ValueError if alpha,
    or in another problem every multiplier, is without a match.
    """
    wanted = list(primal.elimination.result.multipliers)
    variables = dual.variables()
    matches = {}
    for multiplier in primal.elimination.multipliers:
        named = [v for v in variables if _key(v) == _key(multiplier.variable)]
        if len(named) == 1:
            variables = [v for v in variables if v is not named[0]]
            if multiplier in wanted:
                matches[multiplier] = Match(given[named[0].id], is_by_name=True)

    unmatched = [multiplier for multiplier in wanted if multiplier not in matches]
    for multiplier in unmatched:
        shape = _squeezed(multiplier.variable)
        ours = [m for m in unmatched if _squeezed(m.variable) == shape]
        theirs = [v for v in variables if _squeezed(v) == shape]
        if len(ours) == len(theirs) == 1:
            matches[multiplier] = Match(given[theirs[0].id], is_by_name=False)

    sides = _two_sides(primal)
    if sides and not all(side in matches for side in sides):
        values = [matches[side].value for side in sides if side in matches]
        values += [given[v.id] for v in variables if _squeezed(v) == _squeezed(sides[0].variable)]
        if len(values) == 1:  # the one vector is alpha - alpha*
            values = [np.maximum(values[0], 0), np.maximum(-values[0], 0)]
        if len(values) == 2:
            for side, value in zip(sides, values, strict=True):
                matches[side] = Match(value, is_by_name=False)

    if not matches or any(m.role is Role.MARGIN and m not in matches for m in wanted):
        described = (f"{m.variable.name()} of shape {m.shape}" for m in wanted)
        raise ValueError(
            f"The dual's variables cannot be matched to the multipliers, which are "
            f"{listing(described)}. Give its variables those names, as derive(problem) shows them."
        )
    return matches


def _two_sides(primal: SymbolicProblem) -> list[Multiplier]:
    """Return the multipliers alpha and alpha* of a regression's tube, or else an empty list."""
    margins = [m for m in primal.elimination.result.multipliers if m.role is Role.MARGIN]
    return margins if len(margins) == 2 and margins[0].shape == margins[1].shape else []


def _readings(primal: SymbolicProblem, matches: dict[Multiplier, Match]) -> Iterator[Values]:
    """Yield the values that a dual may mean for the multipliers, the most literal first.

    A free multiplier may have the other sign. And a variable that is matched only by its shape may
    be another quantity, so that the multiplier is left to be chosen, unless it is alpha.
    """
    nonneg = primal.elimination.result.nonneg
    free = [multiplier for multiplier in matches if multiplier not in nonneg][:_MOST_FREE]
    certain = [m for m, match in matches.items() if match.is_by_name or m.role is Role.MARGIN]
    choices = [list(matches), certain] if 0 < len(certain) < len(matches) else [list(matches)]
    for values, used in product(_conventions(primal, matches), choices):
        for signs in product((1, -1), repeat=len(free)):
            sign = dict(zip(free, signs, strict=True))
            yield {m.variable.id: sign.get(m, 1) * values[m].reshape(m.shape) for m in used}


def _conventions(
    primal: SymbolicProblem, matches: dict[Multiplier, Match]
) -> Iterator[dict[Multiplier, Floats]]:
    """Yield the matched values as they are, and then under the other usual convention for alpha.

    In a regression, alpha and alpha* may be exchanged. Otherwise alpha may carry the labels' signs.
    """
    values = {multiplier: match.value for multiplier, match in matches.items()}
    yield values
    sides = _two_sides(primal)
    if sides:
        yield values | {sides[0]: values[sides[1]], sides[1]: values[sides[0]]}
        return
    nonneg = primal.elimination.result.nonneg
    alphas = [m for m in values if m.role is Role.MARGIN and m in nonneg]
    if any(np.any(values[m] < 0) for m in alphas):
        yield values | {m: abs(values[m]) for m in alphas}


def _combined(report: Report, dual: Evidence, claimed: float, violated: str) -> ConicReport:
    """Return a primal's `report` with the figures of a point of the true dual in it.

    `claimed` is the user's dual objective at that point, and `violated` the text of the constraint
    that the point violates most.
    """
    P = report.primal_objective
    D = dual.objective
    size = report.gap / report.relative_gap if 0 < report.relative_gap < math.inf else abs(P)
    distance = float(np.fmin(abs(P - D), math.inf))
    misstatement = float(np.fmin(abs(claimed - D), math.inf))
    gap = max(report.gap, distance + misstatement)

    fault = ""
    if dual.violation > report.tol:
        fault = f"The dual's point breaks {violated}, which is a constraint of the true dual."
    elif ratio(misstatement, size) > report.tol / 2:
        fault = f"At the dual's point its objective is {claimed:.7g}, and the true one is {D:.7g}."
    elif report and ratio(gap, size) > report.tol:
        fault = (
            f"The dual's point is feasible, but its objective {D:.7g} does not meet the primal's "
            f"{P:.7g}. A constraint is too tight, or the solve stopped early."
        )
    changes: dict[str, Any] = {
        "dual_objective": D,
        "gap": gap,
        "relative_gap": max(report.relative_gap, ratio(gap, size)),
        "dual_feasibility": max(report.dual_feasibility, dual.violation),
        "dual_fault": fault,
    }
    return ConicReport(**{f.name: getattr(report, f.name) for f in fields(report)} | changes)


def _text(primal: SymbolicProblem, constraints: list[cp.Constraint], dual: Evidence) -> str:
    """Return the constraint of the true dual that a point violates most, quoted, with its row."""
    number, row = dual.violated_at
    if not dual.violation or number >= len(constraints):
        return dual.violated
    try:
        text = problems.constraint(writer_for(primal), constraints[number]).text
    except TooLargeToPrint:
        return dual.violated
    return f"`{text.partition('   for all')[0]}`" + ("" if row is None else f" in row {row}")


def _key(variable: cp.Variable) -> tuple[str, tuple[int, ...]]:
    """Return a variable's name and shape, in one spelling."""
    return spelled_out(variable.name()).replace("_star", "*"), _squeezed(variable)


def _squeezed(variable: cp.Variable) -> tuple[int, ...]:
    """Return a variable's shape without the axes of length 1."""
    return tuple(size for size in variable.shape if size > 1)
