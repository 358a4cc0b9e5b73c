"""A model trained elsewhere, restated as a candidate for its own problem."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.arrays import EPSILON, Floats, Mask, squared_norms
from svmopt.data.kernels import RBF
from svmopt.errors import Message, Remedy
from svmopt.models.training import not_trained_on
from svmopt.problems.classification import SVM, NuSVM, OneClassSVM
from svmopt.problems.point import Point
from svmopt.problems.regression import SVR

#: LIBSVM rounds each kernel value to single precision, which changes it by this much at most.
SINGLE = 2.0**-24
#: LIBSVM's five problems by its names for them, each with its statement and its parameters.
FORMULATIONS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "c_svc": (SVM, ("C",)),
    "nu_svc": (NuSVM, ("nu",)),
    "one_class": (OneClassSVM, ("nu",)),
    "epsilon_svr": (SVR, ("C", "epsilon")),
    "nu_svr": (SVR, ("C", "nu")),
}
#: The flag and the default of each parameter, which LIBSVM and LIBLINEAR share.
_FLAGS = {"C": ("-c", 1), "epsilon": ("-p", 0.1), "nu": ("-n", 0.5)}


class Request(NamedTuple):
    """What the caller says of a model's training, as yet unchecked."""

    X: Any
    y: Any
    sample_weight: Any
    given: dict[str, Any]  # any of C, nu and epsilon
    classes: Any  # which machines to audit


@dataclass(frozen=True, eq=False)
class AuditedModel:
    """What a model claims, and what is known of how it was trained."""

    name: str
    candidate: Solution  # on all the rows given; those of other classes have no weight
    rows: Mask  # all, but for those of other classes
    tol: float | None = None  # the trainer's stopping tolerance
    stopped_at: int | None = None  # the iteration limit, if the trainer hit it
    # LIBLINEAR has no intercept but an extra feature of this constant value, or 0 for none.
    constant_feature: float | None = None
    # LIBSVM divides by rho even if that is negative, and then predicts the reverse of `candidate`.
    is_reversed: bool = False
    notes: tuple[str, ...] = ()
    is_onedal: bool = False  # whether scikit-learn-intelex had oneDAL stand in for LIBSVM
    against_rest: Any = None  # the label that this machine sets against all the others

    @property
    def trainer(self) -> str:
        return self.name.removesuffix(" model")

    @property
    def b(self) -> float:
        """The intercept that the model predicts with."""
        return -self.candidate.b if self.is_reversed else self.candidate.b

    @property
    def plane(self) -> Point:
        """What the model predicts with."""
        plane = self.candidate.point
        return Point(plane.form, -plane.w, -plane.b).at_best_width() if self.is_reversed else plane


def restated(svm: Any, signed: Floats, b: float, w: Floats | None = None) -> tuple[Solution, float]:
    """Return the candidate behind LIBSVM's coefficient of each sample, and its unit of score.

    Without a C, LIBSVM rescales its answer: by 1 / rho for two classes and by nu S for one. The
    dual fixes the sum of alpha, which gives the factor back.
    """
    form = svm.form
    pulls = form.y * form.by_row(signed)
    unit = 1.0 if "C" in svm.parameters else float(pulls.sum() / abs(form.q).sum()) or 1.0
    multipliers = np.maximum(pulls / unit, 0)
    alpha = svm.by_sample(multipliers, signed=True)
    plane = Solution(svm, alpha=alpha, b=b / unit, w=None if w is None else w / unit).point
    return Solution.of(svm, plane.with_alpha(multipliers), None), unit


def parameters(given: dict[str, Any], taken: Iterable[str]) -> dict[str, float]:
    """Return the given C, nu or epsilon as numbers, or refuse one that the problem lacks."""
    if idle := sorted(given.keys() - taken):
        raise ValueError(f"This model's problem has no {idle[0]}. Omit it.")
    return {name: inputs.as_number(value, name) for name, value in given.items()}


def unrecorded(library: str, name: str, hint: str = "") -> ValueError:
    """Return the error for a parameter that neither the file nor the caller gives."""
    cause = f"A {library} model file does not record {name}. {hint}".strip()
    trainer, (flag, default) = {"LIBSVM": "svm-train"}.get(library, library), _FLAGS[name]
    facts = {"name": name, "trainer": trainer, "flag": flag, "default": default}
    return ValueError(Message(cause, Remedy.TRAINING_OPTION, facts))


def numeric_labels(y: Any, n: int) -> Any:
    """Return labels such as "+1" as the numbers that a model file has for them; or None."""
    if y is None:
        return None
    y = inputs.as_column(y, "y", n, "rows")
    with suppress(TypeError, ValueError):
        return y.astype(float) if y.dtype.kind in "OSU" else y
    return y


def not_its_data(evidence: str) -> ValueError:
    """Return the error for data that the model cannot have come from."""
    return not_trained_on(evidence, Remedy.TRAINING_DATA)


def intercept_bounds(solution: Solution) -> tuple[Floats, Floats]:
    """Return the least and the greatest value of each intercept that KKT allows, at p = 1."""
    form, alpha = solution.form, solution.multipliers[:, None]
    on_margin = solution.point.b + form.e * solution.point.shortfalls[:, None]
    may_rise, may_fall = alpha < form.loss.alpha_max[:, None] * (1 - 1e-9), alpha > 0
    up, down = form.e > 0, form.e < 0
    return (
        on_margin.max(axis=0, where=up & may_rise | down & may_fall, initial=-np.inf),
        on_margin.min(axis=0, where=up & may_fall | down & may_rise, initial=np.inf),
    )


def violation(solution: Solution) -> tuple[float, float]:
    """Return how far the rows disagree about an intercept, and LIBSVM's factor on that.

    LIBSVM stops when the product is below its tolerance. Without a C, it takes each row's weight
    for its cost, which multiplies every margin.
    """
    (low, high), svm = intercept_bounds(solution), solution.svm
    gain = 1.0 if "C" in svm.parameters else svm.sample_weight.sum() / svm.form.loss.costs.sum()
    return max(float((low - high).max()), 0.0), float(gain)


def rounding(solution: Solution, precision: float = SINGLE) -> Floats:
    """Return a bound on how far each score moves when LIBSVM rounds the kernel, shape (n,)."""
    svm = solution.svm
    if isinstance(svm.kernel, RBF):  # it expands |x - z|², which cancels far from the origin
        precision += 16 * EPSILON * svm.kernel.gamma * squared_norms(svm.X).max()
    lengths = np.sqrt(svm.samples.diagonal)
    return precision * (abs(solution.alpha) @ lengths) * lengths
