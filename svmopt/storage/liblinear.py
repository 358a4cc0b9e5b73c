"""The text file that LIBLINEAR's train writes: a header, "w", and a line of weights a feature.

The solvers and their problems are those of linear.cpp in LIBLINEAR 2.50.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmopt.data.arrays import Floats
from svmopt.display.words import counted, shown
from svmopt.storage.files import FilePath
from svmopt.storage.header import Damage, Header, Lines, number, opened


class Objective(NamedTuple):
    """The problem that one of LIBLINEAR's solver types minimises."""

    formulation: str  # LIBSVM's name for the problem of the same constraints
    p: int = 1  # the exponent of slack
    is_l1: bool = False  # whether the penalty is |w|_1, and not |w|²/2


_OBJECTIVES = {
    "L2R_L2LOSS_SVC_DUAL": Objective("c_svc", 2),
    "L2R_L2LOSS_SVC": Objective("c_svc", 2),
    "L2R_L1LOSS_SVC_DUAL": Objective("c_svc", 1),
    "L1R_L2LOSS_SVC": Objective("c_svc", 2, is_l1=True),
    "L2R_L2LOSS_SVR": Objective("epsilon_svr", 2),
    "L2R_L2LOSS_SVR_DUAL": Objective("epsilon_svr", 2),
    "L2R_L1LOSS_SVR_DUAL": Objective("epsilon_svr", 1),
    "ONECLASS_SVM": Objective("one_class"),
}
_OTHER_PROBLEMS = {
    **dict.fromkeys(["L2R_LR", "L1R_LR", "L2R_LR_DUAL"], "a logistic regression"),
    "MCSVM_CS": "Crammer and Singer's joint problem for all classes",
}
_KEYS = {"solver_type", "nr_class", "label", "nr_feature", "bias", "rho"}


@dataclass(frozen=True, eq=False)
class LinearFile:
    """A LIBLINEAR model file: the scores ``W @ x + b``.

    There is one for each class against the rest, or else a single one. With two classes, that is
    positive for the first label.
    """

    solver_type: str
    labels: NDArray[np.int64] | None  # None in a regression, and for one class
    W: Floats  # a row a score; index j of the data is column j - 1
    b: Floats
    constant_feature: float  # the -B whose weight gave b, or 0

    @property
    def objective(self) -> Objective:
        """The problem that the file's solver type minimises."""
        return _OBJECTIVES[self.solver_type]

    @property
    def formulation(self) -> str:
        """LIBSVM's ``svm_type`` for that problem, such as "c_svc"."""
        return self.objective.formulation


def read_linear_file(path: FilePath) -> LinearFile:
    """Read a LIBLINEAR model file, or raise ValueError naming the line that is wrong."""
    with opened(path, "LIBLINEAR") as lines:
        header = Header(lines, _KEYS, "w")
        (solver,) = header.words("solver_type", 1)
        if solver in _OTHER_PROBLEMS:
            raise ValueError(
                f"This LIBLINEAR model, of solver_type {solver}, is {_OTHER_PROBLEMS[solver]}, "
                "which svmopt does not state. Train with -s 1, 2, 3 or 5 for an SVM."
            )
        if solver not in _OBJECTIVES:
            raise Damage(f"solver_type is {shown(solver)}, which is none of LIBLINEAR's")
        formulation = _OBJECTIVES[solver].formulation
        labels = header.labels(formulation == "c_svc")
        (d,) = header.numbers("nr_feature", 1, int)
        (bias,) = header.numbers("bias", 1)
        if d < 0:
            raise Damage(f"nr_feature is {d}")
        scores = len(labels) if labels is not None and len(labels) > 2 else 1
        columns = d + 1 if bias >= 0 else d  # -B adds a constant feature, whose weight gives b
        W = _read_weights(lines, columns, scores)
        b = bias * W[:, d:].sum(axis=1)
        if formulation == "one_class":
            b -= header.numbers("rho", 1)
        return LinearFile(solver, labels, W[:, :d], b, max(bias, 0.0))


def _read_weights(lines: Lines, features: int, scores: int) -> Floats:
    """Read the lines after the header, one for each feature, as shape (scores, features)."""
    weights = []
    for line, words in lines:
        if len(words) != scores:
            raise Damage(f"line {line} has {counted(len(words), 'weight')} instead of {scores}")
        weights += [number(word, line) for word in words]
    found = len(weights) // scores
    if found != features:
        raise Damage(
            f"it has {counted(found, 'line')} of weights, and its header needs {features:,}"
        )
    return np.reshape(weights, (features, scores)).T
