"""`audit`: solve a model's own problem exactly, and compare."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.arrays import Immutable, Indices, Mask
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
from svmopt.studies.audit.files import from_file, from_linear_file
from svmopt.verification import verify

# A regression's prediction has changed if it moves by this share of the targets' deviation.
_NOTICEABLE = 0.01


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
        frontier of one class.
    optimum : Solution
        On all the rows given, as the SVM saw them after any pipeline. Rows of other classes have
        no weight. Where many intercepts are optimal, it has the one nearest to the model's.
    cause : str or None
        The likely cause of a failure, and what to do about it.
    tol : float
    classes : list
    """

    objective: float
    excess: float
    changed: Indices
    optimum: Solution
    cause: str | None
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

    @property
    def classes(self) -> list[Any]:
        """The machine's two labels, or the one that it sets against the rest; or none."""
        if (label := self._model.against_rest) is not None:
            return [label]
        return (
            self.optimum.svm.classes.tolist()
            if isinstance(self.optimum.svm, BinaryClassification)
            else []
        )

    def table(self) -> Table:
        model, svm = self._model, self.optimum.svm
        changed = f"{len(self.changed):,} of {np.count_nonzero(model.rows):,}"
        if self.changed.size:
            changed += f": rows {brief(self.changed)}"
        rows = [
            ("problem", svm.summary()),
            *([("classes", machine_name(self.classes))] if self.classes else []),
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


def machine_name(classes: list[Any]) -> str:
    """Return `Audit.classes` in words."""
    return listing(classes) if len(classes) > 1 else f"{shown(classes[0])} against the rest"


def excess_text(excess: float) -> str:
    """Return an excess as a percentage, unless it is tiny or huge."""
    return f"{excess:.2%}" if 1e-3 <= excess < 10 else f"{excess:.1e}"


def audit(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    C: float | None = None,
    nu: float | None = None,
    epsilon: float | None = None,
    classes: Any = None,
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
    model = read_foreign(model) if isinstance(model, str | os.PathLike) else model
    (result,) = audits(model, Request(X, y, sample_weight, given, classes), tol)
    return result


def read_foreign(path: FilePath) -> ModelFile | LinearFile:
    """Return the model in another library's file."""
    return read_linear_file(path) if other_library(path) == "LIBLINEAR" else read_model_file(path)


def audits(model: Any, request: Request, tol: float = 1e-3) -> Iterator[Audit]:
    """Audit each chosen machine of an estimator, or of a file that was read, one at a time."""
    tol = inputs.as_positive(tol, "tol")
    if isinstance(model, ModelFile):
        machines = from_file(model, request)
    elif isinstance(model, LinearFile):
        machines = from_linear_file(model, request)
    else:
        from svmopt.studies.audit.scikit import from_estimator  # loads scikit-learn

        machines = iter([from_estimator(model, request)])
    return (_measured(trained, tol) for trained in machines)


def _measured(trained: AuditedModel, tol: float) -> Audit:
    # The optimum must be known far better than `tol`, as far as double precision allows.
    optimum = solve(trained.candidate.svm, tol=float(np.clip(tol / 100, 1e-10, 1e-6)))
    plane = trained.plane
    optimum = _with_intercept_near(optimum, trained.b)
    above, size = max(plane.objective - optimum.objective, 0.0), abs(optimum.objective)
    excess = above and (above / size if size else math.inf)
    cause = likely_cause(trained, optimum, tol) if excess > tol else None
    changed = np.flatnonzero(trained.rows & _differ(plane, optimum))
    return Audit(plane.objective, excess, changed, optimum, cause, tol, trained)


def _differ(plane: Point, optimum: Solution) -> Mask:
    """Return the samples for which the plane predicts otherwise than the optimum."""
    svm, theirs, ours = optimum.svm, plane.scores, optimum.point.scores
    if svm.classes is None:
        targets = svm.y[svm.sample_weight > 0]
        return abs(theirs - ours) > _NOTICEABLE * (targets.std() or abs(targets[0]))
    differ = (theirs > 0) != (ours > 0)
    if not isinstance(
        svm, BinaryClassification
    ):  # its margin is its boundary, where rounding picks the side
        differ[verify(optimum).on_margin] = False
    return differ


def _with_intercept_near(optimum: Solution, b: float) -> Solution:
    """Return the optimum whose intercept is nearest to b, so that a free choice is no change."""
    if optimum.form.loss.is_smooth or not optimum.point.b.size:
        return optimum
    (low, high), intercepts = intercept_bounds(optimum), optimum.point.b.copy()
    for j in np.flatnonzero(low < high):  # b is their mean
        wanted = len(intercepts) * b - np.delete(intercepts, j).sum()
        intercepts[j] = np.clip(wanted, low[j], high[j])
    plane = replace(optimum.point, b=intercepts)
    return Solution.of(optimum.svm, plane.with_alpha(optimum.multipliers), optimum.solver)
