"""Mistakes in the problem that was solved: other data, another loss, a changed intercept."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from svmopt.answers.solution import Solution
from svmopt.causes.answer import Answer
from svmopt.causes.hypothesis import Hypothesis
from svmopt.causes.numbers import CLOSE, short_first
from svmopt.causes.problem import Problem
from svmopt.data.arrays import Floats, Matrix, dense, stacked
from svmopt.data.kernels import RBF, Polynomial, kernel_name
from svmopt.problems.statement import Statement

_MOST_COPIED = 1_000_000  # entries of a matrix that is copied to state another problem
_MOST_DECADES = 8  # between the stated C and one that is searched for
_C_DIGITS = 1e-7  # the relative accuracy of that search
_P_GRID = np.array([1.01, 1.1, 1.25, 1.5, 2, 3, 5, 10, 20])  # a p is sought between the ends


def standardised(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Restate the problem on columns of mean 0 and variance 1."""
    if _has_columns(claim.problem.svm):
        X = dense(claim.problem.svm.X)
        yield from _on_columns(claim, "standardised columns", X.mean(axis=0), X.std(axis=0))


def otherwise_scaled(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Restate the problem on columns that are scaled in one of the other usual ways."""
    if not _has_columns(claim.problem.svm):
        return
    X = dense(claim.problem.svm.X)
    scalings = {
        "standardised columns (with n - 1 in the variance)": (X.mean(axis=0), X.std(0, ddof=1)),
        "columns scaled to [0, 1]": (X.min(axis=0), np.ptp(X, axis=0)),
    }
    for name, (shift, scale) in scalings.items():
        yield from _on_columns(claim, name, shift, scale)


def unweighted(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Restate the problem with a weight of 1 on every row."""
    if np.any(claim.problem.svm.sample_weight != 1):
        yield claim.restated(claim.problem.replace(sample_weight=None), "without sample_weight")


def other_kernel(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Restate the problem with the kernels that other conventions for its parameters give."""
    kernel = claim.problem.svm.kernel
    others: list[RBF | Polynomial | None] = []
    if isinstance(kernel, RBF):
        gamma = kernel.gamma
        as_widths = [1 / gamma, 1 / gamma / gamma / 2]
        gammas = [gamma / 2, 2 * gamma, *as_widths]
        others = [*(RBF(value) for value in gammas if 0 < value < math.inf), None]
    elif isinstance(kernel, Polynomial):
        others = [replace(kernel, coef0=0.0), replace(kernel, coef0=1.0), None]
    for other in others:
        if other != kernel:
            phrase = f"for the kernel {kernel_name(other)} instead of {kernel_name(kernel)}"
            yield claim.restated(claim.problem.replace(kernel=other), phrase)


def other_usual_p(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Restate the problem with the hinge loss or with the quadratic hinge."""
    return _with_p(claim, [1.0, 2.0])


def other_rare_p(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Restate the problem with the exponents that are next most often used."""
    return _with_p(claim, [1.5, 3.0])


def any_other_p(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Restate the problem with the exponent of slack that suits the answer best."""
    svm: Any = claim.problem.svm
    estimate = _estimated_p(claim.problem, claim.answer) if _has_exponent(svm) else None
    if estimate is not None and abs(estimate - svm.p) > CLOSE * estimate:
        yield from _with_p(claim.with_fitted_number(), short_first(estimate))


def other_usual_C(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Restate the problem with the C of other ways of writing the objective, or the default C."""
    svm: Any = claim.problem.svm
    if "C" not in svm.parameters or not 0 < svm.C < math.inf:
        return
    if svm.classes is not None:
        phrase = f"for a hard margin (no upper bound on alpha) instead of C={svm.C:g}"
        yield from _with_C(claim, math.inf, phrase)
    n = svm.X.shape[0]
    formulas = {"C/n": svm.C / n, "C/2": svm.C / 2, "2C": 2 * svm.C, "nC": n * svm.C}
    for formula, C in formulas.items():
        yield from _with_C(claim, C, f"for C={C:.4g} ({formula}) instead of C={svm.C:g}")
    if 1 not in (svm.C, *formulas.values()):
        yield from _with_C(claim, 1.0, f"for C=1 instead of C={svm.C:g}")


def any_other_C(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Restate the problem with the C whose optimum has the size of the answer."""
    svm: Any = claim.problem.svm
    if "C" not in svm.parameters:
        return
    stated = f"C={svm.C:g}"
    softenings = {"": claim.problem}
    if math.isinf(svm.C):  # a hard margin has no p, so a soft one in its place may have either
        stated = "a hard margin"
        softenings = {f" and p={p}": claim.problem.replace(p=p) for p in (1, 2)}
    for p_text, problem in softenings.items():
        estimate = _estimated_C(problem, claim.answer)
        if estimate is None or abs(estimate - svm.C) <= CLOSE * estimate:
            continue
        softened = replace(claim, problem=problem).with_fitted_number()
        for C in short_first(estimate):
            yield from _with_C(softened, C, f"for C={C:.4g}{p_text} instead of {stated}")


def missing_half(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Restate the problem without the ½ of its quadratic term, in the dual or in the primal.

    That dual's optimum is half the alpha for 2C. It leaves no row on the margin, so the b that was
    read from one means nothing. That primal has the (w, b) for C/2, and twice its alpha.
    """
    svm: Any = claim.problem.svm
    answer = claim.answer
    if "C" not in svm.parameters or svm.penalty is not None:
        return
    claim = claim.with_fitted_number()
    what = "the right alpha" if math.isinf(svm.C) else f"the alpha for C={2 * svm.C:g}"
    phrase = f"of a dual with a missing ½ in its quadratic term (a factor of 0.5 times {what})"
    doubled = replace(claim, answer=answer.divided(["alpha", "w"], 0.5)).without_b()
    yield from _with_C(doubled, 2 * svm.C, phrase)
    if "alpha" in answer:
        what = "the right alpha" if math.isinf(svm.C) else f"the alpha for C={svm.C / 2:g}"
        phrase = f"of a primal with a missing ½ before |w|² (a factor of 2 times {what})"
        yield from _with_C(replace(claim, answer=answer.divided(["alpha"], 2)), svm.C / 2, phrase)


def no_intercept(claim: Hypothesis) -> Iterator[Hypothesis]:
    """Restate the problem without b, whose dual lacks the constraint ``sum(alpha y) = 0``."""
    svm = claim.problem.svm
    if not _has_plain_intercept(svm):
        return
    phrase = "with no intercept, whose dual lacks the constraint sum(alpha y) = 0"
    if "alpha" in claim.answer:
        total = svm.multipliers_of(claim.answer["alpha"]) @ svm.form.y
        phrase = f"without the constraint sum(alpha y) = 0 (the sum is {total:.4g})"
    yield claim.without_b().restated(claim.problem.replace(intercept=False), phrase)


def penalised_intercept(claim: Hypothesis, constant: float = 1.0) -> Iterator[Hypothesis]:
    """Restate the problem with b as the weight of one more feature, of the value `constant`."""
    svm = claim.problem.svm
    answer = claim.answer
    entries = svm.X.size if svm.kernel is None else svm.X.shape[0] ** 2
    if not _has_plain_intercept(svm) or entries > _MOST_COPIED:
        return
    problem = claim.problem.variant(constant, lambda: with_constant_feature(svm, constant))
    phrase = "with a penalised intercept (b as the weight of a constant feature)"
    if "w" not in answer:
        yield claim.without_b().restated(problem, phrase)
        return
    if "b" in answer:
        weight = answer["b"] / constant
        error = answer.errors["b"] / constant
    elif problem.optimum is not None:
        claim = claim.without_b()
        weight = problem.optimum.point.w[-1:]
        error = np.zeros(1)
    else:
        return
    extended = answer.with_value("w", np.r_[answer["w"], weight], np.r_[answer.errors["w"], error])
    yield claim.restated(problem, phrase, extended.without("b"))


def with_constant_feature(svm: Statement, constant: float) -> Statement:
    """Return LIBLINEAR's version of `svm`, which has the rows ``(x, constant)`` and no intercept.

    The weight of the last feature stands for ``b / constant``, and so b is penalised. With a
    kernel, x is a row of a factor of the kernel matrix.
    """
    X = svm.samples.factor()
    extended = stacked(X.T, np.full((1, X.shape[0]), constant)).T
    return svm.replace(X=extended, kernel=None, intercept=False)


def _has_columns(svm: Statement) -> bool:
    """Return whether X holds features, and few enough to copy them into a dense matrix."""
    has_features = isinstance(svm.kernel, RBF | Polynomial | None)
    return has_features and math.prod(svm.X.shape) <= _MOST_COPIED


def _has_plain_intercept(svm: Statement) -> bool:
    """Return whether the problem has the intercept b alone, and can be stated without it."""
    is_optional = "intercept" in svm.parameters and not svm.samples.centre.any()
    return is_optional and len(svm.form.q) == 1


def _on_columns(claim: Hypothesis, name: str, shift: Floats, scale: Floats) -> Iterator[Hypothesis]:
    """Restate the problem on ``(X - shift) / scale``, which is called `name`.

    A given (w, b) is tried as it is, and then as if it had been converted back to the units of X.
    """
    svm = claim.problem.svm
    answer = claim.answer
    scale = np.where(scale > 0, scale, 1.0)
    X: Matrix = (dense(svm.X) - shift) / scale
    problem = claim.problem.variant(name, lambda: svm.replace(X=X))
    yield claim.restated(problem, f"for {name}")
    if "w" not in answer:
        return
    converted = answer.divided(["w"], 1 / scale)
    if "b" in answer:
        error = answer.errors["b"] + abs(shift) @ answer.errors["w"]
        converted = converted.with_value("b", answer["b"] + shift @ answer["w"], error)
    yield claim.restated(problem, f"for {name}, converted back to the units of X", converted)


def _has_exponent(svm: Statement) -> bool:
    """Return whether the problem has slack, whose exponent p it lets the user choose."""
    return "p" in svm.parameters and 0 < svm.form.loss.C < math.inf and not getattr(svm, "nu", None)


def _with_p(claim: Hypothesis, exponents: list[float]) -> Iterator[Hypothesis]:
    """Restate a soft-margin problem with each of these exponents of slack but its own."""
    if not _has_exponent(claim.problem.svm):
        return
    own = claim.problem.svm.form.loss.p
    for p in exponents:
        if p != own:
            yield claim.restated(claim.problem.replace(p=p), f"for p={p:.4g} instead of p={own:g}")


def _with_C(claim: Hypothesis, C: float, phrase: str) -> Iterator[Hypothesis]:
    """Restate the problem with another C, unless the statement refuses it, as when it overflows."""
    try:
        problem = claim.problem.replace(C=C)
    except ValueError:
        return
    yield claim.restated(problem, phrase)


def _estimated_p(problem: Problem, answer: Answer) -> float | None:
    """Return the p at which the optimum is nearest to the answer, or None if none can be solved.

    The distance is that of alpha, which is unique for p > 1, or else of w. It can have several
    local minima, so the least on a grid is found first, and then refined by Brent's method.
    """

    def distance(log_excess: float) -> float:
        """Return the squared distance to the optimum for ``p = 1 + exp(log_excess)``."""
        optimum = problem.replace(p=1 + math.exp(log_excess)).optimum
        if optimum is None:
            raise ValueError("There is no optimum to compare with.")
        if "alpha" in answer:
            return float(np.square(optimum.alpha - answer["alpha"]).sum())
        return float(np.square(optimum.point.w - answer["w"]).sum())

    grid = np.log(_P_GRID - 1)
    try:
        best = np.argmin([distance(value) for value in grid])
        if best in (0, len(grid) - 1):
            return None
        found = scipy.optimize.minimize_scalar(distance, tuple(grid[best - 1 : best + 2]))
    except ValueError:
        return None
    return 1 + math.exp(found.x)


def _estimated_C(problem: Problem, answer: Answer) -> float | None:
    """Return the C at which the optimum has the answer's sum of alpha, or else its |w|.

    Both grow with C, so it is bracketed by powers of ten and then found by Brent's method. The
    result is None if there is no such C, or if the budget for solves runs out.
    """
    svm: Any = problem.svm
    has_alpha = "alpha" in answer
    wanted = abs(answer["alpha"]).sum() if has_alpha else np.linalg.norm(answer["w"])

    def size(optimum: Solution) -> float:
        """Return the measure of an optimum that is compared with the answer's."""
        return float(abs(optimum.alpha).sum() if has_alpha else np.linalg.norm(optimum.point.w))

    def excess(log_C: float) -> float:
        """Return the optimum's relative excess in size, which is 0 where it is negligible."""
        optimum = problem.replace(C=10**log_C).optimum
        if optimum is None:
            raise ValueError("There is no optimum to compare with.")
        share = float(size(optimum) / wanted) - 1
        return share if abs(share) > _C_DIGITS else 0.0

    near = math.log10(svm.C) if 0 < svm.C < math.inf else 0.0
    try:
        step = -1 if excess(near) > 0 else 1
        for _ in range(_MOST_DECADES):
            if step * excess(near + step) >= 0:
                return float(10 ** scipy.optimize.brentq(excess, near, near + step, xtol=_C_DIGITS))
            near += step
    except (ValueError, OverflowError):
        return None
    return None
