"""svmopt's exceptions and its warning, and messages that separate the cause from the advice."""

from enum import Enum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from svmopt.pickling import public
from svmopt.released import OLD_REMEDIES


@public
class SolverError(RuntimeError):
    """A solver gave no answer at all."""


@public
class AccuracyWarning(UserWarning):
    """The answer returned is the best one found, and it misses the tolerance asked for."""


@public
class RowError(ValueError):
    """An error in one row of the data.

    Its three arguments are the text before the row's index, the index, and the text after it.
    """

    def __str__(self) -> str:
        return "{}{}{}".format(*self.args)

    def moved(self, start: int) -> Self:
        """Return this error with `start` added to its row index, for a chunk that begins there."""
        before, row, after = self.args
        return type(self)(before, start + row, after)


@public
class InfeasibleError(ValueError):
    """The constraints that were added to a problem cannot be met."""


@public
class NotSeparableError(ValueError):
    """No hard margin exists, because the convex hulls of the two classes meet.

    Attributes
    ----------
    witness : ndarray, shape (n,)
        Weights ``v >= 0`` that sum to 1 in each class and average both classes to one point.
    margin_bound : float
        ``|sum v_i y_i x_i| / 2``, which no separator's margin exceeds. It is zero to rounding.
    """

    def __init__(self, witness: NDArray[np.float64], margin_bound: float) -> None:
        self.witness = witness
        self.margin_bound = margin_bound
        super().__init__(
            "The classes are not separable, so no hard margin exists: weighted averages of "
            f"{np.count_nonzero(witness)} rows (see .witness) take both classes to one point, "
            f"which bounds every margin by {margin_bound:.3g}. Use a finite C."
        )

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.witness, self.margin_bound)


class Remedy(Enum):
    """The advice that ends a message, worded for Python. The command line has its own wording."""

    ABLE_SOLVER = "Use solver={solvers}."
    BALANCE = "Try weights that balance the classes, a kernel, or other features."
    CHOOSE_PAIR = "Choose one, as in classes=({first}, {second})."
    FEWER_FOLDS = "Use folds={folds}, or add rows of it."
    IN_MEMORY = "Use solve(SVM(X, y)) with the linear kernel, or X.compute() if it fits."
    KERNEL = "Try a kernel."
    LARGER_NU = "Try a larger nu, or a kernel."
    MORE_TIME = "Raise time_limit."
    NARROWER_TUBE = "Try a smaller epsilon or a larger nu, larger targets, or a kernel."
    NATIVE_SOLVER = "Use solve(svm), which works in blocks, or fewer rows."
    OFF_THE_ORIGIN = "The origin lies among the samples: try an RBF kernel, or a larger nu."
    POSITIVE_C = "At C=0 errors cost nothing. Use a positive C."
    SMALLER_L1 = "Try a smaller l1, or a larger C."
    SMALLER_C = "Use a smaller C, or math.inf for a hard margin."
    TRAINING_COSTS = "Pass svm-train's -c as C, and its -w as each row's sample_weight."
    TRAINING_DATA = "Pass the X, y and sample_weight that it was fitted with."
    TRAINING_OPTION = "Pass what {trainer} was given with {flag}, by default {name}={default}."

    @classmethod
    def _missing_(cls, value: object) -> "Remedy | None":
        """Return the member whose advice an earlier release worded as `value`, or None.

        Old pickles name a member by that text.
        """
        return cls.__members__.get(OLD_REMEDIES.get(str(value), ""))


@public
class Message(str):
    """The text of an error or a warning: a string that also keeps its cause and remedy apart.

    >>> message = Message("Class 1 has 3 rows.", Remedy.FEWER_FOLDS, {"folds": 3})
    >>> message
    'Class 1 has 3 rows. Use folds=3, or add rows of it.'
    >>> message.cause, message.facts
    ('Class 1 has 3 rows.', {'folds': 3})
    """

    cause: str
    remedy: Remedy
    facts: dict[str, Any]

    def __new__(cls, cause: str, remedy: Remedy | str, facts: dict[str, Any] | None = None) -> Self:
        if isinstance(remedy, str):  # a pickle holds the remedy's name
            remedy = Remedy[remedy]
        self = super().__new__(cls, f"{cause} {remedy.value.format_map(facts or {})}")
        self.cause = cause
        self.remedy = remedy
        self.facts = facts or {}
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.cause, self.remedy.name, self.facts)


def message_of(error: BaseException | str) -> str:
    """Return the text of an error: the `Message` it was raised with, or else ``str(error)``."""
    first = error.args[0] if isinstance(error, BaseException) and error.args else error
    return first if isinstance(first, Message) else str(error)


def located(place: str, text: str) -> str:
    """Return ``place: text``. If `text` is a `Message`, so is the result, with the same remedy."""
    if isinstance(text, Message):
        return Message(f"{place}: {text.cause}", text.remedy, text.facts)
    return f"{place}: {text}"
