"""A trained model, apart from its training data."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix, dense, frozen
from svmopt.data.dask import by_rows
from svmopt.data.kernels import Kernel
from svmopt.display.tables import Table, Tabular, brief
from svmopt.display.words import listing, shown
from svmopt.errors import Message
from svmopt.models.machines import Machines
from svmopt.models.parameters import Parameters
from svmopt.models.preprocessing import Encoding, Preparation, Scaling
from svmopt.models.training import Training
from svmopt.pickling import State, public
from svmopt.problems.multiclass import MulticlassScheme
from svmopt.problems.penalty import ElasticNet
from svmopt.problems.statement import Statement

CONSTANT = "The model is constant: w = 0, so every point gets the same score."


@public
@dataclass(frozen=True, eq=False, repr=False)
class Model(Tabular):
    """A trained model, as `load` returns it. It predicts without its training data.

    `Solution.from_model` joins it to that data again for a check, and `Solution.from_contests`
    does so for more than two classes. Such a model has a machine for each binary problem, and has
    no `alpha`, `margin`, `rho`, `solver` or `distance`.

    Attributes
    ----------
    kind : type
        `SVM`, `NuSVM`, `SVR` or `OneClassSVM`.
    C, p, nu, penalty, intercept, kernel, classes
        As in that statement, where it has them.
    w, b, rho, epsilon, alpha, margin, solver, is_constant
        As in `Solution`. They refer to the features after any encoding and scaling. With more
        than two classes, w and b have a row for each machine.
    constants : tuple of int
        The machines whose w is 0.
    feature_names : tuple of str or None
    encoding, scaling : Encoding or None, Scaling or None
        What ``svmopt fit`` did to the columns. Each method repeats it, so pass raw rows.
    reading : dict or None
        How ``svmopt fit`` read the training file.
    """

    parameters: Parameters
    machines: Machines
    training: Training
    #: The rho or epsilon of each machine, where the solver chose it.
    variables: Mapping[str, Floats] = field(default_factory=dict)
    #: ``1 / |w|``, or None with more than two classes.
    inverse_norm: float | None = None
    solver_name: str | None = None
    encoding: Encoding | None = None
    scaling: Scaling | None = None
    reading: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        for part in (vars(self.machines), vars(self.training), self.variables):
            for value in part.values():
                frozen(value)

    def decision_function(self, X: ArrayLike | Matrix) -> Floats:
        """Return the score f(x) of each row of X, shape (m,), as `Solution` does.

        With more than two classes, return a value for each class, shape (m, classes), as
        `SVMClassifier` does by default.
        """
        return self._on_raw_rows(self.machines.decisions, X)

    def predict(self, X: ArrayLike | Matrix) -> NDArray[Any]:
        """Return the predicted label of each row of X, or f(x) in a regression."""
        return self._on_raw_rows(self.machines.predictions, X)

    def scores(self, X: ArrayLike | Matrix) -> Floats:
        """Return f(x) for each row of X, with a column for each binary problem of the model."""
        return self._on_raw_rows(self.machines.scores, X)

    def distance(self, X: ArrayLike | Matrix) -> Floats:
        """Return ``f(x) / |w|``, the signed distance from each row of X to the boundary."""
        if self.inverse_norm is None:
            raise ValueError("A model of more than two classes has no one boundary. Use scores.")
        require_boundary(self.inverse_norm)
        return self.decision_function(X) * self.inverse_norm

    def _on_raw_rows(self, method: Callable[[Matrix], NDArray[Any]], X: Matrix) -> NDArray[Any]:
        """Encode and scale the rows of X as in training, and return `method` of the result.

        Dask data stays lazy.
        """
        return by_rows(partial(_preprocess_and_apply, self.preparation, self.machines, method), X)

    # The problem.

    @property
    def kind(self) -> type[Statement]:
        """The class of the problem: `SVM`, `NuSVM`, `SVR` or `OneClassSVM`."""
        return self.parameters.kind

    @property
    def C(self) -> float:
        """The cost of slack."""
        return self._parameter("C")

    @property
    def p(self) -> float:
        """The exponent of slack."""
        return self._parameter("p")

    @property
    def nu(self) -> float | None:
        """The parameter ν, or None in a regression with a given epsilon."""
        return self._parameter("nu")

    @property
    def penalty(self) -> ElasticNet | None:
        """The penalty on w, or None for ``|w|²/2``."""
        return self._parameter("penalty")

    @property
    def intercept(self) -> bool:
        """Whether b was a variable. If not, it is 0."""
        return self._parameter("intercept")

    @property
    def kernel(self) -> Kernel:
        """The kernel, or None if the model is linear."""
        return self.machines.kernel

    @property
    def classes(self) -> NDArray[Any] | None:
        """The labels in increasing order, or None in a regression."""
        return self.machines.classes

    @property
    def is_multiclass(self) -> bool:
        """Whether the model has more than two classes, and so several binary problems."""
        return len(self.machines) > 1

    @property
    def scheme(self) -> MulticlassScheme:
        """Which classes each binary problem separates: one-vs-one or one-vs-rest."""
        return self.machines.scheme

    @property
    def break_ties(self) -> bool:
        """Whether summed scores decide a tied vote. If not, the first class wins it."""
        return self.machines.break_ties

    def _parameter(self, name: str) -> Any:
        """Return a parameter of the problem, or raise AttributeError if its kind has none."""
        if name not in self.parameters.values:
            raise AttributeError(f"A model of {self.kind.__name__} has no {name}.")
        return self.parameters.values[name]

    # The training data.

    @property
    def width(self) -> int:
        """The number of features, after any encoding."""
        return self.machines.n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The name of each feature, or None if the training data had no names."""
        return self.machines.feature_names

    @property
    def preparation(self) -> Preparation:
        """The encoding and the scaling, which turn raw rows into the model's features."""
        return Preparation(self.encoding, self.scaling)

    @property
    def sample_weight(self) -> Floats:
        """The weight that each row had in training, including the weight of its class."""
        return inputs.as_weights(self.training.sample_weight, self.training.rows)

    @property
    def dropped_labels(self) -> tuple[str, ...]:
        """The text of each training label that is no class, since none of its rows had weight."""
        return self.training.dropped

    def for_files(self, preparation: Preparation, reading: Mapping[str, Any]) -> Model:
        """Return a copy that records how its training file was read, encoded and scaled.

        `preparation` holds the fitted encoding and scaling, and `reading` the file's schema and
        reading options.
        """
        encoding, scaling = preparation.encoding, preparation.scaling
        return replace(self, encoding=encoding, scaling=scaling, reading=reading)

    # The answer.

    @property
    def w(self) -> Floats | None:
        """The weight vector, or a row for each binary problem if multiclass. None with a kernel."""
        if self.machines.coef is None:
            return None
        rows = frozen(dense(self.machines.coef).T)
        return rows if self.is_multiclass else rows[0]

    @property
    def b(self) -> float | Floats:
        """The intercept, or an array with one for each binary problem of a multiclass model."""
        intercepts = self.machines.intercepts
        return intercepts if self.is_multiclass else float(intercepts[0])

    @property
    def is_expansion(self) -> bool:
        """Whether the model is an edited kernel SVM, whose coefficients are not ``y * alpha``."""
        return self.training.is_constrained and self.kernel is not None

    @property
    def support(self) -> Indices:
        """The indices of the training rows that are support vectors in some binary problem.

        After an edit with a kernel, they are the training rows over which w expands.
        """
        support = self.machines.support
        return frozen(support[support < self.training.rows])

    @property
    def constants(self) -> tuple[int, ...]:
        """The indices of the binary problems whose w is 0, so that their f(x) is constant."""
        return self.machines.constants

    @property
    def is_constant(self) -> bool:
        """Whether w is 0 in every binary problem, so that every sample gets the same prediction."""
        return len(self.constants) == len(self.machines)

    @property
    def alpha(self) -> Floats:
        """The multiplier of each training row, shape (n,). It is signed in a regression."""
        self._require_one_machine("alpha")
        if self.is_expansion:
            raise AttributeError(
                "The model of an edited kernel SVM holds the coefficients of f, and no alpha. "
                "Read alpha from the Solution."
            )
        alpha = np.zeros(self.training.rows)
        y = self.scheme.sides(0, self.machines.support_classes)
        alpha[self.support] = y * self.machines.dual_coef[0]
        return frozen(alpha)

    @property
    def margin(self) -> float:
        """The distance from the boundary to the margin: ``1 / |w|``, or ``rho / |w|``."""
        self._require_one_machine("margin")
        assert self.inverse_norm is not None
        return margin_of(self.inverse_norm, getattr(self, "rho", 1.0))

    @property
    def rho(self) -> float:
        """The margin that a `NuSVM` chose, or the threshold of a `OneClassSVM`."""
        return self._variable("rho")

    @property
    def epsilon(self) -> float:
        """Half the width of an `SVR`'s tube: the one given, or the one that `nu` chose."""
        return self._variable("epsilon")

    @property
    def solver(self) -> str | None:
        """The name of the solver that found the answer, if the model records it."""
        self._require_one_machine("solver")
        return self.solver_name

    def _variable(self, name: str) -> float:
        """Return the value of `name`, "rho" or "epsilon", as solved for or as given in training."""
        self._require_one_machine(name)
        if name in self.variables:
            return float(self.variables[name][0])
        return self._parameter(name)

    def _require_one_machine(self, name: str) -> None:
        """Raise AttributeError for the attribute `name` if the model has more than two classes."""
        if self.is_multiclass:
            raise AttributeError(
                f"A model of more than two classes has no single {name}. Use "
                "Solution.from_contests for the solution of each binary problem."
            )

    def table(self) -> Table:
        """Return the table that ``repr`` shows: the classes, the features and the solution."""
        size = f"{self.training.rows:,} x {self.width:,}"
        rows = [*self._class_rows(), *self._feature_rows(), *self._answer_rows()]
        notes = [Message(CONSTANT, self.parameters.remedy)] if self.is_constant else []
        return Table(f"Model ({size}, {self.parameters.summary()})", rows, notes=notes)

    def _class_rows(self) -> list[tuple[str, str]]:
        """Return the rows of `table` that name the classes."""
        if self.classes is None:
            return []
        labels = self.classes.tolist()
        if not self.is_multiclass:
            return [("class -1", shown(labels[0])), ("class +1", shown(labels[1]))]
        classes = f"{len(labels):,}: {listing(labels)}"
        return [("classes", classes), ("machines", self.scheme.summary())]

    def _feature_rows(self) -> list[tuple[str, str]]:
        """Return the rows of `table` that describe the features and their preprocessing."""
        rows = []
        if self.feature_names:
            rows.append(("features", f"[{listing(self.feature_names)}]"))
        if self.encoding is not None:
            columns = len(self.encoding.rules)
            rows.append(("encoding", f"applied to every input, of {columns} columns"))
        if self.scaling is not None:
            rows.append(("scaling", "applied to every input; w and the margin are in its units"))
        return rows

    def _answer_rows(self) -> list[tuple[str, str]]:
        """Return the rows of `table` for w, b and the margin, or for the support vectors."""
        if self.is_multiclass:
            return [("support vectors", f"{len(self.support):,}")]
        rows = [] if self.w is None else [("w", brief(self.w))]
        names = ["b", *self.variables, "margin"]
        return rows + [(name, f"{getattr(self, name):.6g}") for name in names]

    def __getstate__(self) -> State:
        return vars(self) | {
            "parameters": vars(self.parameters),
            "machines": self.machines.__getstate__(),
            "training": vars(self.training),
        }

    def __setstate__(self, state: State) -> None:
        vars(self).update(
            state,
            parameters=Parameters(**state["parameters"]),
            machines=Machines.from_state(state["machines"]),
            training=Training(**state["training"]),
        )
        self.__post_init__()


def _preprocess_and_apply(
    preparation: Preparation,
    machines: Machines,
    method: Callable[[Matrix], NDArray[Any]],
    X: Matrix,
) -> NDArray[Any]:
    """Encode, validate and scale the rows of X, and return `method` of the result.

    `preparation` holds the encoding and the scaling, and `machines` validates the columns. A
    category that training did not see gives a warning. Dask sends this function to its workers,
    which is why it does not take the whole model.
    """
    if preparation.encoding is not None:
        for note in preparation.encoding.unseen(X):
            warnings.warn(note, stacklevel=5)
    features = machines.check_input(preparation.encoded(X))
    if preparation.scaling is not None:
        features = machines.check_input(preparation.scaled(features))  # scaling can overflow
    return method(features)


def margin_of(inverse_norm: float, rho: float) -> float:
    """Return the margin ``rho / |w|``, given `inverse_norm` = ``1 / |w|``. It is inf if w is 0."""
    return inverse_norm * rho if inverse_norm < math.inf else math.inf


def require_boundary(inverse_norm: float) -> None:
    """Raise ValueError if ``1 / |w|`` is infinite, so that the model has no decision boundary."""
    if math.isinf(inverse_norm):
        raise ValueError(
            "w is 0, so there is no boundary to measure a distance to. Use decision_function."
        )
