"""The duality gap of an edited or hand-written problem, term by term and row by row."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from functools import cache, partial

import cvxpy as cp
import numpy as np

from svmopt.answers.solution import Solution
from svmopt.data.arrays import Indices
from svmopt.display.sheets import TooLargeToPrint
from svmopt.display.words import shortened
from svmopt.duality.check import Candidate, improved
from svmopt.duality.printing import problems
from svmopt.duality.printing.derivation import writer_for
from svmopt.duality.printing.expressions import Writer
from svmopt.duality.snapshot import Snapshot
from svmopt.duality.symbolic.lagrangian import Pairing
from svmopt.duality.symbolic.names import leaves_of, names_in
from svmopt.duality.symbolic.problem import Features, SymbolicProblem
from svmopt.duality.symbolic.terms import measured
from svmopt.kkt.confirmation import ConicReport, GapTerm


def with_terms(report: ConicReport, candidate: Candidate, solution: Solution | None) -> ConicReport:
    """Return the report on `candidate`, able to compute the terms of its gap when they are read.

    `solution` is the same answer as a `Solution`, if the problem is an edited SVM.
    """
    return replace(report, explanation=cache(partial(_gap_terms, candidate, solution)))


@np.errstate(all="ignore")
def _gap_terms(candidate: Candidate, solution: Solution | None) -> tuple[GapTerm, ...]:
    """Solve the derived dual of a candidate's problem, and return the gap's terms between the two.

    Returns no terms for a problem in complex numbers, or if no dual point is found.
    """
    snapshot = candidate.snapshot
    problem = SymbolicProblem(
        snapshot.objective, snapshot.constraints, features=_features(snapshot, solution)
    )
    if problem.is_complex or not problem.elimination.result.multipliers:
        return ()
    dual = improved(Snapshot.of(*problem.emitted(problem.elimination.result)), None, math.inf)
    if dual is None:
        return ()
    values = {**candidate.values, **problem.elimination.all_values(dual.primal_vars)}

    writer = writer_for(problem)
    terms = []
    for pairing in problem.lagrangian.pairings:
        shares, multiplier = measured(pairing, values)
        rows = np.indices(shares.shape or (1,))[0].ravel()
        name = ", ".join(m.variable.name() for m in pairing.multipliers)
        term = GapTerm(_text(pairing, writer), name, rows, multiplier.ravel(), shares.ravel())
        samples = None if solution is None else _samples(pairing, snapshot, solution)
        if samples is not None and len(samples) == len(rows):
            is_margins = pairing.node.id == snapshot.constraints[0].id
            text = "the margin constraints" if is_margins else term.text
            term = term._replace(text=text, rows=samples, is_of_samples=True)
        terms.append(term)
    return tuple(terms)


def _text(pairing: Pairing, writer: Writer) -> str:
    """Return the text of a constraint, with any label, or of an atom."""
    node = pairing.node
    try:
        if not isinstance(node, cp.Constraint):
            return writer.formula(node).text
        text = problems.constraint(writer, node).text.partition("   for all")[0]
    except TooLargeToPrint:
        return shortened(node)
    return text if node.label is None else f"{shortened(node.label)}: {text}"


def _samples(pairing: Pairing, snapshot: Snapshot, solution: Solution) -> Indices | None:
    """Return the sample of each row of one of an edited SVM's own terms, or None for another term.

    Those are the margin constraints, ``xi >= 0`` and the loss, which come first in the problem.
    """
    form = solution.svm.form
    weights = form.loss.weights
    is_soft = math.isfinite(form.loss.C)
    margins, *others = snapshot.constraints
    node = pairing.node
    if node.id == margins.id:
        return form.index[(weights > 0) | is_soft]
    if not is_soft:
        return None
    signs = others[0]
    (slack,) = signs.variables()
    is_loss = isinstance(node, cp.Power | cp.maximum) and all(v is slack for v in node.variables())
    return form.index[np.isfinite(weights)] if node.id == signs.id or is_loss else None


def _features(snapshot: Snapshot, solution: Solution | None) -> Features | None:
    """Return the kernel of an edited SVM, with the constants phi(X) that hold its features."""
    if solution is None or solution.svm.kernel is None:
        return None
    matrices = {}
    for leaf in leaves_of([snapshot.objective, *snapshot.constraints]):
        for found in filter(
            None, (re.fullmatch(r"phi\((.*)\)", name) for name in names_in([leaf]))
        ):
            matrices[id(leaf)] = found[1], leaf
    return Features(solution.svm.kernel, list(matrices.values()), snapshot.variables[0])
