"""Mistakes in the numbers of an answer to the right problem: signs, factors, b and rounding."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmopt.causes.answer import Answer
from svmopt.causes.hypothesis import Hypothesis, best_intercepts

# The values that one mistake may multiply by the same factor.
_GROUPS = (("w", "b"), ("alpha",), ("alpha", "w", "b"), ("alpha", "w"), ("w",))
# An estimate within this share of another number is taken for it. So a factor of 1.005 is a
# solver's error and no mistake, and a factor of 0.499 is tried as 0.5 first.
CLOSE = 0.01
# To a few digits, any answer near the optimum is a multiple of it, by a factor this near to 1.
_CLOSE_IF_ROUNDED = 0.05
# The error in b, as a share of a margin, that the right formula can leave: a solver that meets the
# default tolerance knows the scores to about its root.
_SOLVER_ERROR = 2e-3


def flipped_signs(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Undo a change of sign in (w, b), in alpha, or in all three."""
    answer = claim.answer
    is_regression = claim.problem.svm.classes is None
    for names in _groups_in(answer):
        if "alpha" in names and not is_regression and answer["alpha"].sum() >= 0:
            continue
        clause = f"the sign of {_listed(names, answer)} is flipped"
        if "alpha" not in names and not is_regression:
            clause += ", which swaps the classes"
        yield claim.corrected(answer.divided(names, -1.0), clause)


def signed_alpha(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Undo the multiplication of a classifier's alpha by its labels, or by their negatives."""
    answer = claim.answer
    svm = claim.problem.svm
    if "alpha" not in answer or svm.classes is None or answer["alpha"].min() >= 0:
        return
    y = svm.form.y
    if answer["alpha"] @ y > 0:
        clause = "alpha is signed: it holds y alpha, as scikit-learn's dual_coef_ does"
        yield claim.corrected(answer.divided(["alpha"], y), clause)
    else:
        yield claim.corrected(answer.divided(["alpha"], -y), "alpha is signed: it holds -y alpha")


def wrong_factor(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Undo the multiplication of (w, b), of alpha or of all three by a positive factor."""
    answer = claim.answer
    optimum = None if claim.fitted else claim.problem.optimum  # two factors could cancel
    if optimum is None:
        return
    least_change = _CLOSE_IF_ROUNDED if answer.is_rounded else CLOSE
    for names in _groups_in(answer):
        if "alpha" in names:  # the optimal alpha need not be unique, but its sum is
            estimate = abs(answer["alpha"]).sum() / abs(optimum.alpha).sum()
        else:
            estimate = answer["w"] @ optimum.point.w / optimum.point.squared_norm
        if not 0 < estimate < math.inf or abs(estimate - 1) <= least_change:
            continue
        for factor in short_first(estimate):
            clause = _factor_clause(names, answer, factor)
            yield claim.corrected(answer.divided(names, factor), clause).with_fitted_number()


def wrong_b(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Replace b by the best intercept for w."""
    if "b" in claim.answer:
        yield claim.with_wrong("b")


def clearly_wrong_b(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Replace b by the best intercept for w, if it is off by more than a solver's error."""
    for other in wrong_b(claim):
        try:
            best = other.answer.point(claim.problem.svm)
        except ValueError:  # the answer overflows
            return
        if abs(best.intercept - claim.answer["b"][0]) > _SOLVER_ERROR * best.scale:
            yield other


def wrong_w_or_alpha(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Of an alpha and a w that disagree, work out one from the other."""
    answer = claim.answer
    if "alpha" in answer and "w" in answer:
        yield claim.with_wrong("w")
        if "b" in answer:
            yield claim.with_wrong("w", "b")
        yield claim.with_wrong("alpha")


def unrounded(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Replace each value that is the optimum's, to the digits given, by the optimum's."""
    answer = claim.answer
    optimum = claim.problem.optimum if answer.is_rounded else None
    if optimum is None:
        return
    exact = {"alpha": optimum.alpha, "w": optimum.point.w}
    if "b" in answer:
        exact["b"] = np.clip(answer["b"], *best_intercepts(optimum))
    for name, value in claim.answer.values.items():
        error = answer.errors[name]
        if error.any() and np.all(abs(value - exact[name]) <= error):
            answer = answer.with_value(name, exact[name], 0 * error)
    if answer is not claim.answer:
        yield replace(claim, answer=answer, is_unrounded=True)


def short_first(estimate: float) -> list[float]:
    """Return the values to try for an estimate: itself, after any close number of two digits.

    >>> short_first(0.4993), short_first(1.26)
    ([0.5, 0.4993], [1.26])
    """
    short = float(f"{estimate:.2g}")
    return [short, estimate] if 0 < abs(short - estimate) <= CLOSE * estimate else [estimate]


def _groups_in(answer: Answer) -> list[tuple[str, ...]]:
    """Return the distinct groups of an answer's values that one factor may have multiplied."""
    groups = (tuple(name for name in group if name in answer) for group in _GROUPS)
    return [names for names in dict.fromkeys(groups) if names not in ((), ("b",))]


def _listed(names: tuple[str, ...], answer: Answer) -> str:
    """Return a group of values as a subject, such as "(w, b)". A b that follows w is included."""
    if names == ("w",) and "b" not in answer:
        names = ("w", "b")
    return names[0] if len(names) == 1 else f"({', '.join(names)})"


def _factor_clause(names: tuple[str, ...], answer: Answer, factor: float) -> str:
    """Return the clause that says that a group of values is `factor` times what it should be."""
    listed = _listed(names, answer)
    if "alpha" in names:
        hint = ", as from a missing or an extra ½" if f"{factor:.3g}" in ("0.5", "2") else ""
        return f"{listed} is off by a factor of {factor:.4g}{hint}"
    hint = ", and has |w| = 1" if abs(np.linalg.norm(answer["w"]) - 1) <= CLOSE else ""
    return f"the scale of {listed} is off: it is {factor:.4g} times the optimum's{hint}"
