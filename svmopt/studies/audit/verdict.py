"""`audit` and its result: solve a model's problem accurately, and compare the two answers."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.arrays import Immutable, Indices, Mask, cached_property
from svmopt.display.tables import Table, Tabular, brief
from svmopt.display.words import listing, shown
from svmopt.pickling import State, public
from svmopt.problems.classification import BinaryClassification
from svmopt.problems.point import Point
from svmopt.solving import solve
from svmopt.storage.files import FilePath, other_library
from svmopt.storage.liblinear import LinearFile, read_linear_file
from svmopt.storage.libsvm import ModelFile, read_model_file
from svmopt.studies.audit.candidate import AuditedModel, Request, intercept_bounds
from svmopt.studies.audit.diagnosis import likely_cause
from svmopt.studies.audit.files import from_liblinear_file, from_libsvm_file
from svmopt.verification import verify

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

# A regression's prediction has changed if it moves by this share of the targets' deviation.
_CHANGE_THRESHOLD = 0.01


@public
@dataclass(frozen=True, eq=False, repr=False)
class Audit(Immutable, Tabular):
    """How far a model is from the optimum of its own problem. It is true if ``excess <= tol``.

    Attributes
    ----------
    objective : float
        The model's primal objective, in double precision.
    excess : float
        How far `objective` is above the optimum, relative to the optimum's size; never below 0.
    changed : ndarray of int
        The rows that the optimum predicts otherwise than the model: in a regression, by over 1% of
        the targets' standard deviation. Rows of other classes are left out, as are those on the
        boundary of a one-class SVM.
    optimum : Solution
        On all the rows given, as the SVM saw them after any pipeline. Rows of other classes have
        no weight. Where many intercepts are optimal, it has the one nearest to the model's.
    cause : str or None
        The likely cause of a failure, and what to do about it. It is looked for when first read.
    tol : float
    classes : list
    """

    objective: float
    excess: float
    changed: Indices
    optimum: Solution
    tol: float
    _model: AuditedModel

    def __post_init__(self) -> None:
        self._fill(changed=self.changed)

    @property
    def ok(self) -> bool:
        """Whether the model's objective is within `tol` of the optimum."""
        return self.excess <= self.tol

    def __bool__(self) -> bool:
        return self.ok

    @cached_property
    def cause(self) -> str | None:
        """The likely cause of a failure and what to do about it, or None if the audit passed."""
        return None if self else likely_cause(self._model, self.optimum, self.tol)

    @property
    def classes(self) -> list[Hashable]:
        """The two labels of the audited SVM, or the one that it sets against the rest.

        The list is empty for a regression or a one-class SVM.
        """
        if self._model.against_rest is not None:
            return [self._model.against_rest]
        svm = self.optimum.svm
        return svm.classes.tolist() if isinstance(svm, BinaryClassification) else []

    def table(self) -> Table:
        """Return a printable table of how far the audited model is from the optimum."""
        model = self._model
        svm = self.optimum.svm
        changed = f"{len(self.changed):,} of {np.count_nonzero(model.rows):,}"
        if self.changed.size:
            changed += f": rows {brief(self.changed)}"
        rows = [("problem", svm.summary())]
        if self.classes:
            rows.append(("classes", machine_name(self.classes)))
        rows += [
            ("objective", f"{self.objective:.10g}"),
            ("optimum", f"{self.optimum.objective:.10g}"),
            ("excess", excess_text(self.excess)),
            ("intercept", f"{model.b:.6g} (optimum {self.optimum.b:.6g})"),
            ("changed predictions", changed),
        ]
        notes = [f"Likely cause: {self.cause}"] if self.cause else []
        notes += model.notes
        if model.constant_feature is not None and getattr(svm, "intercept", False):
            trainer = model.trainer
            notes.append(f"The optimum has a free intercept, which {trainer}'s own problem lacks.")
        if self.optimum.is_constant:
            notes.append("The optimum is constant: w = 0, so it gives every point the same score.")
        verdict = "passed" if self else "FAILED"
        return Table(f"Audit of {model.name} {verdict} at tol={self.tol:g}", rows, notes=notes)

    def __getstate__(self) -> State:
        state = dict(vars(self))
        state["model"] = vars(state.pop("_model"))
        return state

    def __setstate__(self, state: State) -> None:
        model = AuditedModel(**state.pop("model"))
        self._fill(_model=model, **state)


def machine_name(classes: list[Hashable]) -> str:
    """Return the labels of a binary SVM as text: both of them, or "3 against the rest"."""
    return listing(classes) if len(classes) > 1 else f"{shown(classes[0])} against the rest"


def excess_text(excess: float) -> str:
    """Format an objective's relative excess over the optimum, as a percentage unless extreme.

    A tiny or huge excess is written with an exponent.
    """
    return f"{excess:.2%}" if 1e-3 <= excess < 10 else f"{excess:.1e}"


def audit(
    model: BaseEstimator | FilePath,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    C: float | None = None,
    nu: float | None = None,
    epsilon: float | None = None,
    classes: Hashable | Sequence[Hashable] = None,
    tol: float = 1e-3,
) -> Audit:
    """Return how far a model trained elsewhere is from the optimum of its own problem.

    Parameters
    ----------
    model : estimator or path
        A fitted ``SVC``, ``NuSVC``, ``SVR``, ``NuSVR``, ``OneClassSVM``, ``LinearSVC`` or
        ``LinearSVR``, of scikit-learn or scikit-learn-intelex; a pipeline or fitted search that
        ends in one; or the path of a model file of LIBSVM, ThunderSVM or LIBLINEAR. It is not
        changed.
    X, y, sample_weight
        What it was trained on; one class needs no y. ValueError is raised where the model shows
        that they are not.
    C, nu, epsilon : float, optional
        For a model file, which does not record them. LIBSVM's alphas usually show nu.
    classes : one or two labels, optional
        Needed for a multiclass model: the pair to audit, or the class that LIBLINEAR has set
        against the rest.
    tol : float
        The largest relative excess of the objective that passes.

    Examples
    --------
    >>> from sklearn.svm import SVC, LinearSVC
    >>> X, y = [[100], [102]], [0, 1]
    >>> audit(SVC().fit(X, y), X, y).ok
    True
    >>> audit(LinearSVC().fit(X, y), X, y).changed
    array([0])
    """
    options = {"C": C, "nu": nu, "epsilon": epsilon}
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(model, str | os.PathLike):
        model = read_foreign(model)
    (result,) = audits(model, Request(X, y, sample_weight, given, classes), tol)
    return result


def read_foreign(path: FilePath) -> ModelFile | LinearFile:
    """Read a model file of LIBSVM, ThunderSVM or LIBLINEAR."""
    return read_linear_file(path) if other_library(path) == "LIBLINEAR" else read_model_file(path)


def audits(
    model: BaseEstimator | ModelFile | LinearFile, request: Request, tol: float = 1e-3
) -> Iterator[Audit]:
    """Return an iterator of `Audit`s: how far each SVM of a trained model is from its optimum.

    `request` holds the training data and selects the SVMs. `tol` is the largest relative excess of
    the objective that passes.
    """
    tol = inputs.as_positive(tol, "tol")
    if isinstance(model, ModelFile):
        machines = from_libsvm_file(model, request)
    elif isinstance(model, LinearFile):
        machines = from_liblinear_file(model, request)
    else:
        from svmopt.studies.audit.scikit import from_estimator  # loads scikit-learn

        machines = iter([from_estimator(model, request)])
    return (_audit_one(trained, tol) for trained in machines)


def _audit_one(trained: AuditedModel, tol: float) -> Audit:
    """Solve the problem of one trained SVM, and return how far that SVM is from the optimum."""
    # The optimum must be known far better than `tol`, as far as double precision allows.
    optimum = solve(trained.candidate.svm, tol=float(np.clip(tol / 100, 1e-10, 1e-6)))
    point = trained.point
    optimum = _with_intercept_near(optimum, trained.b)
    difference = point.objective - optimum.objective
    if difference <= 0:
        excess = 0.0
    elif optimum.objective == 0:
        excess = math.inf
    else:
        excess = difference / abs(optimum.objective)
    changed = np.flatnonzero(trained.rows & _changed_predictions(point, optimum))
    return Audit(point.objective, excess, changed, optimum, tol, trained)


def _changed_predictions(point: Point, optimum: Solution) -> Mask:
    """Return a mask of the samples that the (w, b) in `point` and the optimum predict differently.

    In a regression, the difference must exceed 1% of the targets' standard deviation.
    """
    svm = optimum.svm
    theirs = point.scores
    ours = optimum.point.scores
    if svm.classes is None:
        targets = svm.y[svm.sample_weight > 0]
        return abs(theirs - ours) > _CHANGE_THRESHOLD * (targets.std() or abs(targets[0]))
    differ = (theirs > 0) != (ours > 0)
    if not isinstance(svm, BinaryClassification):
        # A one-class SVM's margin is its boundary, where rounding picks the side.
        differ[verify(optimum).on_margin] = False
    return differ


def _with_intercept_near(optimum: Solution, b: float) -> Solution:
    """Return the optimal solution whose intercept is nearest to b.

    Where the optimal intercepts form an interval, another choice in it is no error of the model.
    """
    if optimum.form.loss.is_smooth or not optimum.point.b.size:
        return optimum
    low, high = intercept_bounds(optimum)
    intercepts = optimum.point.b.copy()
    for j in np.flatnonzero(low < high):  # b is their mean
        wanted = len(intercepts) * b - np.delete(intercepts, j).sum()
        intercepts[j] = np.clip(wanted, low[j], high[j])
    point = replace(optimum.point, b=intercepts)
    return Solution.of(optimum.svm, point.with_alpha(optimum.multipliers), optimum.solver)
