"""A trained model, apart from its training data."""

from __future__ import annotations

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix, dense, frozen
from svmopt.data.dask import Chunked, by_rows
from svmopt.data.kernels import Kernel, Precomputed
from svmopt.display.tables import Table, Tabular, brief
from svmopt.display.words import listing, shown
from svmopt.errors import Message, Remedy
from svmopt.models.parameters import outline
from svmopt.models.predictor import Predictor, in_training_order
from svmopt.models.preprocessing import Encoding, Preparation, Scaling
from svmopt.pickling import public
from svmopt.problems.classification import SVM
from svmopt.problems.multiclass import MulticlassProblem
from svmopt.problems.statement import Statement
from svmopt.storage.digests import codes_digest, matrix_digest, signs_digest

CONSTANT = "The model is constant: w = 0, so every point gets the same score."


@dataclass(frozen=True, eq=False)
class Training:
    """What recognises the training data, and restates the problem once it is at hand."""

    rows: int
    X_digest: str  # after encoding, and before scaling
    y_digest: str | None  # None for one class
    sample_weight: Floats | None  # None if every weight is 1
    is_constrained: bool  # whether `subject_to` added to the problem
    dropped: tuple[str, ...] = ()  # the text of each label that had no weight, and so is no class

    @staticmethod
    def of(svm: Statement, raw: Matrix, is_constrained: bool) -> Training:
        """Return the record of a statement's data. `raw` is X before scaling, or None."""
        X, weights = svm.X if raw is None else raw, svm.sample_weight
        given = weights if np.any(weights != 1) else None
        return Training(X.shape[0], matrix_digest(X), _y_digest(svm), given, is_constrained)

    @staticmethod
    def of_classes(problem: MulticlassProblem, raw: Matrix = None) -> Training:
        """Return the record of a scheme's data, which for two classes is that of their SVM."""
        X, codes, weights = problem.X if raw is None else raw, problem.codes, problem.weights
        if isinstance(problem.kernel, Precomputed):
            X = dense(X) / 2
            X = X + X.T
        is_pair = problem.scheme.size == 2
        y_digest = signs_digest(np.where(codes == 1, 1.0, -1.0)) if is_pair else codes_digest(codes)
        given = weights if np.any(weights != 1) else None
        return Training(X.shape[0], matrix_digest(X), y_digest, given, False)


class Trained(Tabular, ABC):
    """What all models have: their problem, the way from raw rows to features, and their past."""

    outline: Statement
    scaling: Scaling | None
    encoding: Encoding | None
    _training: Training
    _reading: Mapping[str, Any] | None

    C, p, nu, penalty, intercept, kind = (
        property(attrgetter(f"outline.{name}"))
        for name in ("C", "p", "nu", "penalty", "intercept", "__class__")
    )

    @property
    def reading(self) -> Mapping[str, Any] | None:
        """How the command line read the training file, if it made this model."""
        return self._reading

    @property
    def preparation(self) -> Preparation:
        """What takes raw rows to the features that the model scores."""
        return Preparation(self.encoding, self.scaling)

    @property
    def sample_weight(self) -> Floats:
        """The weight that each row had in training, with that of its class."""
        return inputs.as_weights(self._training.sample_weight, self._training.rows)

    @property
    def dropped_labels(self) -> tuple[str, ...]:
        """The text of each training label that is no class, since none of its rows had weight."""
        return self._training.dropped

    def for_files(self, preparation: Preparation, reading: Mapping[str, Any]) -> Self:
        """Return this model with how its training file was read and prepared."""
        return replace(self, **vars(preparation), _reading=reading)  # type: ignore[type-var]

    @abstractmethod
    def score_features(self, X: Matrix) -> Floats:
        """Return f(x) for rows that are already encoded and scaled."""

    @property
    @abstractmethod
    def _matrix(self) -> Callable[[Any], Matrix]:
        """What makes a checked matrix of encoded rows. Workers get this, and not the model."""

    def _applied(self, function: Callable[[Matrix], Any], X: Any) -> Any:
        """Return `function` of the features of raw rows."""
        return by_rows(partial(_prepared, self.preparation, self._matrix, function), X)

    def _training_features(self: Any, X: Any, takes_chunks: bool = False) -> Matrix:
        """Return X after encoding and before scaling, if it has the training data's shape."""
        X, trained = self.preparation.encoded(X), (self._training.rows, self.width)
        if takes_chunks and inputs.is_dask(X):
            raw: Matrix = Chunked(in_training_order(X, self.feature_names))
        elif takes_chunks and isinstance(X, Chunked):
            raw = X
        else:
            raw = self._matrix(X) if inputs.feature_names(X) else inputs.as_matrix(X)
        if raw.shape != trained:
            shape = "{:,} x {:,}".format
            raise not_trained_on(f"it is {shape(*raw.shape)}, and that was {shape(*trained)}")
        return raw

    def _require_features(self, stated: Matrix, raw: Matrix) -> None:
        # A statement makes a precomputed kernel symmetric, and that is the matrix that was hashed.
        if matrix_digest(stated if self.scaling is None else raw) != self._training.X_digest:
            raise not_trained_on("the features differ in some value, or in their order")

    def _title(self: Any) -> str:
        return f"Model ({self._training.rows:,} x {self.width:,}, {self.outline.model_summary()})"

    def _facts(self: Any) -> list[tuple[str, str]]:
        facts = [("features", f"[{listing(self.feature_names)}]")] if self.feature_names else []
        if self.encoding is not None:
            columns = len(self.encoding.rules)
            facts.append(("encoding", f"applied to every input, of {columns} columns"))
        if self.scaling is not None:
            facts.append(("scaling", "applied to every input; w and the margin are in its units"))
        return facts


@public
@dataclass(frozen=True, eq=False, repr=False)
class Model(Trained):
    """What `load` returns: it predicts alone, and `Solution.from_model` rejoins it to its data.

    Attributes
    ----------
    kind : type
        `SVM`, `NuSVM`, `SVR` or `OneClassSVM`.
    C, p, nu, penalty, intercept, kernel, classes
        As in that statement, where it has them.
    w, b, rho, epsilon, alpha, margin, solver, is_constant
        As in `Solution`. They refer to the features after any encoding and scaling.
    feature_names : tuple of str or None
    encoding, scaling : Encoding or None, Scaling or None
        What ``svmopt fit`` did to the columns. Each method repeats it, so pass raw rows.
    """

    outline: Statement  # the problem without its data
    _per_score: float  # 1 / |w|, the distance over which the score changes by 1
    solver: str | None
    _predictor: Predictor
    _support: Indices  # the rows where alpha is not 0
    _alpha: Floats  # on those rows
    _y: Floats  # on those rows
    _training: Training
    _variables: Mapping[str, float]  # rho or epsilon, where the solver chose it
    scaling: Scaling | None = None
    _reading: Mapping[str, Any] | None = None  # how the command line read the training file
    encoding: Encoding | None = None

    def __post_init__(self) -> None:
        for part in (self, self._predictor, self._training):
            for value in vars(part).values():
                frozen(value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "outline" not in state:  # release 0.1.0 had only the SVM
            problem = outline(SVM, state["_predictor"].kernel, C=state.pop("C"), p=state.pop("p"))
            state |= {"outline": problem, "_variables": {}, "_per_score": state.pop("margin")}
        vars(self).update(state)

    @property
    def margin(self) -> float:
        return margin_of(self._per_score, self._variables)

    @property
    def kernel(self) -> Kernel:
        return self._predictor.kernel

    @property
    def classes(self) -> Any:
        return self._predictor.classes

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self._predictor.feature_names

    @property
    def width(self) -> int:
        return self._predictor.width

    @property
    def w(self) -> Floats | None:
        return self._predictor.weights if self.kernel is None else None

    @property
    def b(self) -> float:
        return self._predictor.b

    @property
    def rho(self) -> float:
        return self._variable("rho")

    @property
    def epsilon(self) -> float:
        return self._variable("epsilon")

    @property
    def intercepts(self) -> Floats:
        """The intercepts of the standard form. Their mean is the b that predicts."""
        values = [self._variables.get(name, 0.0) for name in self.outline.intercepts]
        spread = self.outline.basis @ values
        return self.b + (spread - spread.sum() / max(len(spread), 1))

    @property
    def alpha(self) -> Floats:
        alpha = np.zeros(self._training.rows)
        alpha[self._support] = self._alpha
        return frozen(alpha)

    @property
    def is_constant(self) -> bool:
        return not self._predictor.weights.any()

    @property
    def predictor(self) -> Predictor:
        """What scores features that are already scaled."""
        return self._predictor

    def with_intercept(self, b: float) -> Model:
        """Return this model with another b."""
        return replace(self, _predictor=replace(self._predictor, b=b))

    def score_features(self, X: Matrix) -> Floats:
        return self._predictor.decision_function(X)

    def decision_function(self, X: Any) -> Floats:
        """Return the score f(x) of each row of X, shape (m,), as `Solution` does."""
        return self._applied(self._predictor.decision_function, X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return ``classes[1]`` where f(x) > 0 and ``classes[0]`` elsewhere; or f(x) itself."""
        return self._applied(self._predictor.predict, X)

    def distance(self, X: Any) -> Floats:
        """Return ``f(x) / |w|``, the signed distance from each row of X to the boundary."""
        require_boundary(self._per_score)
        return self.decision_function(X) * self._per_score

    @property
    def _matrix(self) -> Callable[[Any], Matrix]:
        return self._predictor.matrix

    def _variable(self, name: str) -> float:
        """Return what the solver chose, or else what the problem fixed."""
        return self._variables[name] if name in self._variables else getattr(self.outline, name)

    def problem(self, X: Any, y: Any) -> Statement:
        """Return the problem that this model answers, or refuse data that is not its own."""
        training = self._training
        if training.is_constrained:
            raise ValueError(
                "This model was trained under added constraints, which its file does not hold, "
                "so it can predict but cannot be checked. Verify the Primal itself."
            )
        raw = self._training_features(X, self.outline.takes_chunks and self.kernel is None)
        data = {"X": self.preparation.scaled(raw), "sample_weight": training.sample_weight}
        svm = self.outline.replace(**data, **self._labels(y))
        self._require_features(svm.X, raw)
        if _y_digest(svm) != training.y_digest:
            what = "targets" if self.classes is None else "labels"
            raise not_trained_on(f"the features are the same, but some {what} differ")
        self._require_support(svm)
        return svm.with_attributes(feature_names=self.feature_names)

    def _labels(self, y: Any) -> dict[str, Any]:
        """Return the statement's argument y, if it takes one, with labels of the model's type."""
        if self._training.y_digest is None:
            return {}
        if y is None:
            raise ValueError("This model was trained on X and y. Pass y too.")
        if self.classes is None:
            return {"y": y}
        if self.dropped_labels:  # their rows were hashed as negative, and have no weight
            known, y = self.classes.tolist(), inputs.as_column(y, "y", self._training.rows, "rows")
            is_known = np.array([label in known for label in y.tolist()])
            if self.sample_weight[~is_known].any():
                raise not_trained_on(
                    f"a row that had weight has none of the labels {listing(known)}"
                )
            y = [label if label in known else known[0] for label in y.tolist()]
        classes, signs = inputs.as_labels(y, self._training.rows)
        if classes.tolist() != self.classes.tolist():
            ours, theirs = (listing(labels.tolist()) for labels in (self.classes, classes))
            raise not_trained_on(f"its labels are {theirs}, and those were {ours}")
        return {"y": self.classes[(signs > 0).astype(int)]}

    def _require_support(self, svm: Statement) -> None:
        """Make sure that a check of alpha speaks for the numbers that this model predicts with."""
        points: Matrix = self._predictor.landmarks
        same = np.array_equal(svm.form.y[self._support], self._y)
        if same and points is not None and points.ndim == 2:
            same = matrix_digest(points) == matrix_digest(svm.X[self._support])
        if not same:
            raise altered()

    def table(self) -> Table:
        labels = [] if self.classes is None else self.classes.tolist()
        rows = [(f"class {2 * k - 1:+d}", shown(label)) for k, label in enumerate(labels)]
        rows += self._facts()
        if self.w is not None:
            rows.append(("w", brief(self.w)))
        numbers = {"b": self.b, **self._variables, "margin": self.margin}
        rows += [(name, f"{value:.6g}") for name, value in numbers.items()]
        notes = [Message(CONSTANT, self.outline.remedy)] * self.is_constant
        return Table(self._title(), rows, notes=notes)


def _prepared(
    preparation: Preparation, matrix: Callable[[Any], Matrix], function: Callable[..., Any], X: Any
) -> Any:
    for note in preparation.encoding.unseen(X) if preparation.encoding else ():
        warnings.warn(note, stacklevel=5)
    return function(preparation.scaled(matrix(preparation.encoded(X))))


def _y_digest(svm: Any) -> str | None:
    if not hasattr(svm, "y"):
        return None
    return matrix_digest(svm.y[:, None]) if svm.classes is None else signs_digest(svm.y)


def not_trained_on(
    evidence: str, advice: str | Remedy = "A check needs the same rows in the same order."
) -> ValueError:
    """Return the error for data that differs from a model's training data."""
    cause = f"This is not the data that the model was trained on: {evidence}."
    return ValueError(Message(cause, advice) if isinstance(advice, Remedy) else f"{cause} {advice}")


def altered() -> ValueError:
    """Return the error for a model whose support vectors are not those of its training data."""
    return ValueError(
        "The model's support vectors are not the training rows that it says they are, so its "
        "file was altered. Train the model again."
    )


def margin_of(per_score: float, variables: Mapping[str, float]) -> float:
    """Return the margin as a distance, from ``1 / |w|``. In scores it is rho, or else 1."""
    return per_score * variables.get("rho", 1.0) if per_score < math.inf else math.inf


def require_boundary(margin: float) -> None:
    """Raise ValueError if the margin ``1 / |w|`` is infinite."""
    if math.isinf(margin):
        raise ValueError(
            "w is 0, so there is no boundary to measure a distance to. Use decision_function."
        )
