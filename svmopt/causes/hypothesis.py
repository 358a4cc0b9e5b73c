"""`Hypothesis`: an answer and its problem with some mistakes undone, and the sentence on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.causes.answer import Answer
from svmopt.causes.problem import Problem
from svmopt.data.arrays import Floats
from svmopt.display.tables import brief

# A b is explained by a formula that comes this near to it, as a share of its distance from right.
_EXPLAINED = 0.02
_TRACE = 1e-5  # a solver leaves up to this share of the largest alpha on rows that need none
_LEAST_DECIMALS = 3  # of a printed b, which is added to margins of 1 however large it is


@dataclass(frozen=True)
class Hypothesis:
    """The claim that `answer`, which has some mistakes undone, is the optimum of `problem`.

    Attributes
    ----------
    problem : Problem
    answer : Answer
    corrections : tuple of str
        A clause on each mistake that was undone in the numbers, such as "alpha is signed".
    changes : tuple of str
        A phrase on each way in which `problem` differs from the stated one, such as "for p=2".
    wrong : dict of str to ndarray
        The values that are said to be wrong, and were left out of `answer` to be worked out again.
    ignores_b : bool
        Whether a b was left out about which nothing is said.
    is_unrounded : bool
        Whether `answer` has the optimum's values in the place of ones that they round to.
    fitted : int
        How many numbers, such as a factor or a C, were chosen to suit the answer.
    """

    problem: Problem
    answer: Answer
    corrections: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    wrong: dict[str, Floats] = field(default_factory=dict)
    ignores_b: bool = False
    is_unrounded: bool = False
    fitted: int = 0

    @property
    def evidence(self) -> int:
        """How many of the answer's numbers test the claim, which is all but the fitted ones."""
        return self.answer.size - self.fitted

    def corrected(self, answer: Answer, clause: str) -> Hypothesis:
        """Return this hypothesis with one more mistake undone in the numbers."""
        return replace(self, answer=answer, corrections=(*self.corrections, clause))

    def restated(self, problem: Problem, phrase: str, answer: Answer | None = None) -> Hypothesis:
        """Return this hypothesis for another problem, with any `answer` in that problem's terms."""
        changes = (*self.changes, phrase)
        return replace(self, problem=problem, answer=answer or self.answer, changes=changes)

    def without_b(self) -> Hypothesis:
        """Return this hypothesis as a claim about alpha and w alone."""
        return replace(self, answer=self.answer.without("b"), ignores_b=True)

    def with_wrong(self, *names: str) -> Hypothesis:
        """Return this hypothesis with the claim that the named values are wrong."""
        wrong = {name: self.answer[name] for name in names}
        return replace(self, answer=self.answer.without(*names), wrong=wrong)

    def with_fitted_number(self) -> Hypothesis:
        """Return this hypothesis with one more number counted as chosen to suit the answer."""
        return replace(self, fitted=self.fitted + 1)

    def residual(self) -> float:
        """Return the least tolerance at which the claim passes the KKT check."""
        return self.problem.residual(self.answer)

    def sentence(self, passes_at: float | None = None) -> str:
        """Return one sentence that names the mistakes.

        `passes_at` is the tolerance at which the claim holds, if that is looser than was asked for.
        """
        clauses = list(self.corrections)
        if not clauses or self.changes or self.is_unrounded or passes_at:
            verdict = self._verdict(passes_at)
            clauses.append(f"otherwise {verdict}" if clauses else verdict)
        clauses += [self._right_value(name) for name in self.wrong]
        text = "; ".join(clauses)
        return f"{text[0].upper()}{text[1:]}."

    def _verdict(self, passes_at: float | None) -> str:
        """Return the clause that says what is right, for which problem, and how accurately."""
        subject = "the answer"
        if self.wrong or self.ignores_b:
            subject = "alpha" if "alpha" in self.answer else "the vector w"
        if "alpha" in self.wrong:
            subject = "the hyperplane (w, b)"
        state = f"the optimum {' and '.join(self.changes)}" if self.changes else "right"
        if passes_at:
            rounding = "rounding or " if self.is_unrounded or self.answer.is_rounded else ""
            problem = "for that problem " if self.changes else ""
            return (
                f"{subject} is nearly {state}, as from {rounding}a solver that stopped early: "
                f"{problem}it passes at tol={passes_at:g}"
            )
        if not self.is_unrounded:
            return f"{subject} is {state}"
        if self.corrections or self.changes or self.wrong:
            return f"{subject} is {state}, apart from rounding"
        return f"{subject} is right to the digits given, but is rounded too coarsely to pass"

    def _right_value(self, name: str) -> str:
        """Return the clause that gives the right value in the place of a wrong alpha, w or b."""
        if name == "alpha":
            return "alpha does not hold its multipliers"
        svm = self.problem.svm
        right = Solution.of(svm, self.answer.point(svm), None)
        given = self.wrong[name]
        if name == "w":
            return f"w should be {brief(right.point.w)}, not {brief(given)}"
        alpha = self.answer.values.get("alpha")
        if alpha is None and self.problem.optimum is not None:
            alpha = self.problem.optimum.alpha
        return _right_b(right, float(given[0]), alpha)


#: A function that yields its argument with one more mistake undone, in each way that may apply.
Mistake: TypeAlias = Callable[[Hypothesis], Iterator[Hypothesis]]


def best_intercepts(solution: Solution) -> tuple[float, float]:
    """Return the least and the greatest b that minimise the objective for a solution's w."""
    form = solution.form
    if len(form.q) != 1 or not 0 < form.loss.C < math.inf:
        return solution.b, solution.b
    low, high = form.loss.best_shifts(solution.point.shortfalls, form.e[:, 0], form.q[0])
    return solution.b + float(low), solution.b + float(high)


def _right_b(right: Solution, b: float, alpha: Floats | None) -> str:
    """Return the clause that corrects b to that of `right`, and names a formula that gives it."""
    digits = len(f"{abs(right.b):.0f}") + _LEAST_DECIMALS
    low, high = best_intercepts(right)
    nearest = min(max(b, low), high)
    while b != nearest and f"{b:.{digits}g}" == f"{nearest:.{digits}g}":
        digits += 1
    ends = [_intercept_text(end, digits) for end in (low, high)]
    wanted = ends[0] if ends[0] == ends[1] else f"between {ends[0]} and {ends[1]}"
    clause = f"b should be {wanted}, not {b:.{digits}g}"
    for name, value in _wrong_formulas(right, alpha).items():
        if abs(value - b) <= _EXPLAINED * abs(nearest - b):
            return f"{clause}, which {name}"
    return clause


def _intercept_text(b: float, digits: int) -> str:
    """Format an intercept to so many significant digits, with a trace of rounding shown as 0."""
    return f"{round(b, 3 * digits) + 0.0:.{digits}g}"


def _wrong_formulas(right: Solution, alpha: Floats | None) -> dict[str, float]:
    """Return the values of b that common mistakes give, each under the words for its mistake."""
    values = {"has the wrong sign": -right.b}
    form = right.form
    if alpha is None or len(form) != len(alpha) or len(form.q) != 1:
        return values
    # For each row, the b that would put it on its margin.
    on_margin = right.b + form.y * right.point.shortfalls
    is_support = alpha > _TRACE * alpha.max()
    if is_support.any():
        name = "is the mean of y - w @ x over all support vectors, also those off the margin"
        values[name] = float(np.mean(on_margin[is_support]))
    values["is the mean of y - w @ x over all rows"] = float(np.mean(on_margin))
    return values
