"""Another library's model, restated as a candidate solution of the problem it was trained on."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.arrays import EPSILON, Floats, Mask, squared_norms
from svmopt.data.kernels import RBF
from svmopt.errors import Message, Remedy
from svmopt.models.training import not_trained_on
from svmopt.problems.classification import SVM, NuSVM, OneClassSVM
from svmopt.problems.point import Point
from svmopt.problems.regression import SVR
from svmopt.problems.statement import Statement

#: LIBSVM rounds each kernel value to single precision, which changes it by this much at most.
FLOAT32_ERROR = 2.0**-24
#: LIBSVM's five problems by its names for them, each with its statement and its parameters.
FORMULATIONS: dict[str, tuple[type[Statement], tuple[str, ...]]] = {
    "c_svc": (SVM, ("C",)),
    "nu_svc": (NuSVM, ("nu",)),
    "one_class": (OneClassSVM, ("nu",)),
    "epsilon_svr": (SVR, ("C", "epsilon")),
    "nu_svr": (SVR, ("C", "nu")),
}
#: The flag and the default of each parameter, which LIBSVM and LIBLINEAR share.
_FLAGS = {"C": ("-c", 1), "epsilon": ("-p", 0.1), "nu": ("-n", 0.5)}


class Request(NamedTuple):
    """The unchecked arguments of `audit` that describe the model's training.

    `given` holds those of C, nu and epsilon that were passed. `classes` selects the binary SVMs.
    """

    X: ArrayLike
    y: ArrayLike | None
    sample_weight: ArrayLike | None
    given: dict[str, float]
    classes: object


@dataclass(frozen=True, eq=False)
class AuditedModel:
    """One binary SVM or regression of another library, and what is known of its training.

    Attributes
    ----------
    name : str
        Such as "SVC" or "LIBSVM model".
    candidate : Solution
        The model as an answer to its problem, on all the rows. Other classes have zero weight.
    rows : ndarray of bool
        The rows that it was trained on: all except those of other classes.
    tol : float or None
        The trainer's stopping tolerance, if it is known.
    stopped_at : int or None
        The iteration limit, if training reached it.
    constant_feature : float or None
        For LIBLINEAR, the value of the extra feature that stands for the intercept, or 0 for none.
    is_reversed : bool
        Whether the model predicts the opposite of `candidate`. LIBSVM divides a nu-SVM's scores by
        rho even if that is negative.
    notes : tuple of str
        Remarks to print under the audit.
    is_onedal : bool
        Whether scikit-learn-intelex trained it with oneDAL, and not with LIBSVM.
    against_rest : label or None
        The class that a one-against-the-rest SVM separates from the others.
    """

    name: str
    candidate: Solution
    rows: Mask
    tol: float | None = None
    stopped_at: int | None = None
    constant_feature: float | None = None
    is_reversed: bool = False
    notes: tuple[str, ...] = ()
    is_onedal: bool = False
    against_rest: Hashable = None

    @property
    def trainer(self) -> str:
        """The name of the library or estimator that trained the model."""
        return self.name.removesuffix(" model")

    @property
    def b(self) -> float:
        """The intercept that the model predicts with."""
        return -self.candidate.b if self.is_reversed else self.candidate.b

    @property
    def point(self) -> Point:
        """The weights and intercept (w, b) that the audited model predicts with, as a `Point`."""
        point = self.candidate.point
        return Point(point.form, -point.w, -point.b).at_best_width() if self.is_reversed else point


def candidate_from_coefficients(
    svm: Statement, signed: Floats, b: float, w: Floats | None = None
) -> tuple[Solution, float]:
    """Return LIBSVM's answer as a `Solution` of `svm`, and the factor by which LIBSVM scaled it.

    `signed` is LIBSVM's coefficient ``y * alpha`` of each sample. For a problem without a C, LIBSVM
    multiplies its answer by 1 / rho for two classes, and by nu times the total weight for one. The
    dual fixes the sum of alpha, which gives that factor back.
    """
    form = svm.form
    libsvm_alpha = form.y * form.by_row(signed)
    unit = 1.0
    if "C" not in svm.parameters:
        unit = float(libsvm_alpha.sum() / abs(form.q).sum()) or 1.0
    alpha = svm.by_sample(np.maximum(libsvm_alpha / unit, 0), signed=True)
    return Solution(svm, alpha=alpha, b=b / unit, w=None if w is None else w / unit), unit


def checked_parameters(given: dict[str, float], taken: Iterable[str]) -> dict[str, float]:
    """Return the C, nu or epsilon that the user gave, as floats by name.

    Raises ValueError for one that is not in `taken`, the parameters of the model's problem.
    """
    unused = sorted(given.keys() - taken)
    if unused:
        raise ValueError(f"This model's problem has no {unused[0]}. Omit it.")
    return {name: inputs.as_number(value, name) for name, value in given.items()}


def missing_parameter_error(library: str, name: str, hint: str = "") -> ValueError:
    """Return the error for a parameter that neither the model file nor the caller gives."""
    cause = f"A {library} model file does not record {name}. {hint}".strip()
    trainer = "svm-train" if library == "LIBSVM" else library
    flag, default = _FLAGS[name]
    facts = {"name": name, "trainer": trainer, "flag": flag, "default": default}
    return ValueError(Message(cause, Remedy.TRAINING_OPTION, facts))


def numeric_labels(y: ArrayLike | None, n: int) -> NDArray[Any] | None:
    """Return y as a column, with text such as "+1" converted to numbers, as in a model file.

    Labels that are not all numbers stay as they are, and so does None.
    """
    if y is None:
        return None
    column = inputs.as_column(y, "y", n, "rows")
    if column.dtype.kind in "OSU":
        with suppress(TypeError, ValueError):
            return column.astype(float)
    return column


def wrong_data_error(evidence: str) -> ValueError:
    """Return the error that a model was not trained on the given data, citing `evidence`."""
    return not_trained_on(evidence, Remedy.TRAINING_DATA)


def intercept_bounds(solution: Solution) -> tuple[Floats, Floats]:
    """Return the lower and upper bounds that the KKT conditions put on b, for the hinge loss.

    Each is an array with an entry for each intercept. A nu-SVM has two, whose mean is b.
    """
    form = solution.form
    alpha = _stored_multipliers(solution)[:, None]
    on_margin = solution.point.b + form.e * solution.point.shortfalls[:, None]
    below_bound = alpha < form.loss.alpha_max[:, None] * (1 - 1e-9)
    above_zero = alpha > 0
    positive = form.e > 0
    negative = form.e < 0
    bounds_below = (positive & below_bound) | (negative & above_zero)
    bounds_above = (positive & above_zero) | (negative & below_bound)
    return (
        on_margin.max(axis=0, where=bounds_below, initial=-np.inf),
        on_margin.min(axis=0, where=bounds_above, initial=np.inf),
    )


def _stored_multipliers(solution: Solution) -> Floats:
    """Return the multipliers that a LIBSVM model shows: in a regression, at most one a sample.

    A nu-SVR's own multipliers can be positive on both sides of the tube, if only by rounding.
    """
    if not isinstance(solution.svm, SVR):
        return solution.multipliers
    return np.maximum(np.r_[solution.alpha, -solution.alpha], 0)


def kkt_violation(solution: Solution) -> tuple[float, float]:
    """Return a solution's maximal KKT violation, and the factor that puts it in LIBSVM's units.

    The violation is how far the lower bound on an intercept exceeds the upper. LIBSVM stops when
    the product of the two numbers is below its tolerance. The factor is 1 for a problem with a C.
    Without one, LIBSVM takes each row's weight for its cost, which scales every margin.
    """
    svm = solution.svm
    low, high = intercept_bounds(solution)
    scale = 1.0 if "C" in svm.parameters else svm.sample_weight.sum() / svm.form.loss.costs.sum()
    return max(float((low - high).max()), 0.0), float(scale)


def kernel_rounding_error(solution: Solution, precision: float = FLOAT32_ERROR) -> Floats:
    """Return a bound on how far each sample's f(x) moves when LIBSVM rounds the kernel values.

    `precision` is the relative error of one kernel value. The result has shape (n,).
    """
    svm = solution.svm
    if isinstance(svm.kernel, RBF):  # it expands |x - z|², which cancels far from the origin
        precision += 16 * EPSILON * svm.kernel.gamma * squared_norms(svm.X).max()
    lengths = np.sqrt(svm.samples.diagonal)
    return precision * (abs(solution.alpha) @ lengths) * lengths
