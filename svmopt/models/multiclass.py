"""A trained model of more than two classes, apart from its training data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix, dense, frozen
from svmopt.data.kernels import Kernel, Precomputed, support_vectors
from svmopt.data.samples import as_training_data
from svmopt.display.tables import Table
from svmopt.display.words import listing
from svmopt.errors import Message
from svmopt.models.machines import Committee, Member, constants_of, laid_out, normals_of
from svmopt.models.model import CONSTANT, Trained, Training, altered, not_trained_on
from svmopt.models.parameters import outline
from svmopt.models.predictor import in_training_order, require_width
from svmopt.models.preprocessing import Encoding, Scaling
from svmopt.pickling import public
from svmopt.problems.classification import SVM, NuSVM
from svmopt.problems.multiclass import MulticlassProblem, MulticlassScheme
from svmopt.problems.statement import Statement
from svmopt.storage.digests import codes_digest, matrix_digest


@public
@dataclass(frozen=True, eq=False, repr=False)
class MulticlassModel(Trained):
    """What `load` returns for more than two classes: a machine for each contest, and their vote.

    `Solution.from_contests` rejoins each machine to its data.

    Attributes
    ----------
    classes : ndarray, shape (k,)
    scheme : MulticlassScheme
        Its ``contests`` are the positive and the negative class of each machine.
    w, b : ndarray, shape (contests, d) and (contests,)
        `w` is None with a kernel.
    constants : tuple of int
        The contests whose w is 0.
    break_ties : bool
        Whether summed scores decide a tied vote. If not, the first class wins it.
    kind, C, p, nu, penalty, intercept, kernel, feature_names, encoding, scaling
        As in a model of two classes.
    """

    outline: Statement  # the problem of every contest, without its data
    committee: Committee
    support: Indices  # the training row of each of the committee's landmarks
    classes: NDArray[Any]
    width: int
    feature_names: tuple[str, ...] | None
    _training: Training
    break_ties: bool = False
    rhos: Floats | None = None  # the margin that nu chose in each contest
    scaling: Scaling | None = None
    _reading: Mapping[str, Any] | None = None
    encoding: Encoding | None = None

    def __post_init__(self) -> None:
        for part in (self, self.committee, self._training):
            for value in vars(part).values():
                frozen(value)

    @staticmethod
    def of(
        problem: MulticlassProblem, members: Sequence[Member], raw: Matrix = None, **details: Any
    ) -> MulticlassModel:
        """Return the model of each contest's answer. `raw` is X before scaling, if it was."""
        scheme, kernel, X = problem.scheme, problem.kernel, problem.X
        support, counts, coefficients = laid_out(scheme, problem.codes, members)
        committee = Committee(
            scheme, kernel, counts, support_vectors(kernel, X, support), coefficients,
            np.array([member.b for member in members]), normals_of(members), constants_of(members),
        )  # fmt: skip
        kind, parameters = problem.kind
        return MulticlassModel(
            outline(kind, kernel, **parameters), committee, support, problem.labels, X.shape[1],
            _training=Training.of_classes(problem, raw), **details,
        )  # fmt: skip

    @property
    def scheme(self) -> MulticlassScheme:
        return self.committee.scheme

    @property
    def kernel(self) -> Kernel:
        return self.committee.kernel

    @property
    def w(self) -> Floats | None:
        normals = self.committee.normals
        return None if normals is None else frozen(dense(normals).T)

    @property
    def b(self) -> Floats:
        return self.committee.intercepts

    @property
    def constants(self) -> tuple[int, ...]:
        return self.committee.constants

    @property
    def is_constant(self) -> bool:
        """Whether every machine is, so that every point gets the same class."""
        return len(self.constants) == len(self.scheme)

    def scores(self, X: Any) -> Floats:
        """Return each contest's f(x) for each row of X, shape (m, contests)."""
        return self._applied(self.score_features, X)

    def decision_function(self, X: Any) -> Floats:
        """Return a value for each class, shape (m, k), as `SVMClassifier` does by default."""
        return self._applied(self._decisions, X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with the most votes, or with the highest score against the rest."""
        return self._applied(self._winners, X)

    def score_features(self, X: Matrix) -> Floats:
        return self.committee.scores(self._matrix(X))

    def problem(self, X: Any, y: Any) -> MulticlassProblem:
        """Return the problem that this model answers, or refuse data that is not its own."""
        training, raw = self._training, self._training_features(X)
        X = as_training_data(self.preparation.scaled(raw), self.kernel)
        self._require_features(X, raw)
        if y is None:
            raise ValueError("This model was trained on X and y. Pass y too.")
        place = {label: k for k, label in enumerate(self.classes.tolist())}
        labels = inputs.as_column(y, "y", training.rows, "rows").tolist()
        codes = np.array([place.get(label, -1) for label in labels], np.intp)
        if codes_digest(codes) != training.y_digest:
            raise not_trained_on("the features are the same, but some labels differ")
        self._require_support(X, codes)
        stated = self.outline if self.kind is SVM else outline(SVM, self.kernel)
        parameters = {name: getattr(stated, name) for name in ("C", "p", "penalty", "intercept")}
        nu = self.nu if self.kind is NuSVM else None
        return MulticlassProblem(
            X,
            codes,
            self.classes,
            self.sample_weight,
            self.scheme,
            self.kernel,
            **parameters,
            nu=nu,
        )

    def table(self) -> Table:
        labels = f"{len(self.classes):,}: {listing(self.classes.tolist())}"
        rows = [("classes", labels), ("machines", self.scheme.summary()), *self._facts()]
        rows.append(("support vectors", f"{len(self.support):,}"))
        notes = [Message(CONSTANT, self.outline.remedy)] * self.is_constant
        return Table(self._title(), rows, notes=notes)

    def _decisions(self, X: Matrix) -> Floats:
        return self.committee.decisions(self._matrix(X))

    def _winners(self, X: Matrix) -> NDArray[Any]:
        return self.classes[self.committee.winners(self._matrix(X), self.break_ties)]

    @property
    def _matrix(self) -> Callable[[Any], Matrix]:
        return self._checked

    def _checked(self, X: Any) -> Matrix:
        X = inputs.as_matrix(in_training_order(X, self.feature_names), copy=False)
        require_width(X, self.width, self.kernel)
        return X

    def _require_support(self, X: Matrix, codes: Indices) -> None:
        """Make sure that a check of alpha speaks for the numbers that this model predicts with."""
        points = self.committee.landmarks
        has_points = points is not None and not isinstance(self.kernel, Precomputed)
        if not np.array_equal(codes[self.support], self.committee.codes) or (
            has_points and matrix_digest(points) != matrix_digest(X[self.support])
        ):
            raise altered()
