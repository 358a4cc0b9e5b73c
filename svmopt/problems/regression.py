"""Support-vector regression: epsilon-SVR and nu-SVR."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from svmopt.data import inputs
from svmopt.data.arrays import Floats, cached_property
from svmopt.data.kernels import Kernel
from svmopt.errors import Remedy
from svmopt.pickling import public
from svmopt.problems.classification import loss_summary, options_summary
from svmopt.problems.form import Form
from svmopt.problems.loss import loss_of
from svmopt.problems.penalty import ElasticNet, SquaredNorm, as_penalty
from svmopt.problems.statement import Data, Statement, Vector

_DEFAULT_EPSILON = 0.1  # compared by identity, so that a 0.1 given beside nu is refused


@public
class SVR(Statement):
    """The problem ``min |w|²/2 + C sum_i s_i max(0, |y_i - f(x_i)| - epsilon)**p``.

    Given `nu`, epsilon is a variable, and the objective gains ``C nu S epsilon``, where S is the
    sum of the weights s. A solution's alpha is signed: ``w = sum_i alpha_i x_i``.

    Parameters
    ----------
    X, p, kernel, sample_weight, penalty, intercept
        As in `SVM`.
    y : array, shape (n,)
        The targets.
    C : float
        The cost of slack: finite, and at least 0.
    epsilon : float
        Half the width of the tube in which an error costs nothing, at least 0.
    nu : float, optional
        In the place of `epsilon`, at p = 1: the most weight outside the tube, as a share of S.

    Examples
    --------
    >>> from svmopt import solve
    >>> solution = solve(SVR([[0], [1], [2]], [1000, 1001, 1002], epsilon=0.5))
    >>> solution.alpha.round(9), solution.predict([[4]]).round(9)
    (array([-0.25,  0.  ,  0.25]), array([1002.5]))
    """

    parameters = ("C", "epsilon", "nu", "p", "sample_weight", "penalty", "intercept")
    remedy_if_constant = Remedy.NARROWER_TUBE
    takes_chunks = True
    classes = None
    y: Floats
    C: float
    epsilon: float | None
    nu: float | None
    p: float
    penalty: ElasticNet | None
    intercept: bool

    def __init__(
        self,
        X: Data,
        y: ArrayLike,
        *,
        C: float = 1.0,
        epsilon: float | None = _DEFAULT_EPSILON,
        nu: float | None = None,
        p: float = 1.0,
        kernel: Kernel = None,
        sample_weight: ArrayLike | None = None,
        penalty: ElasticNet | None = None,
        intercept: bool = True,
    ) -> None:
        inputs.require_same_order(X, y=y)
        super().__init__(X, kernel)
        self._fill(y=inputs.as_vector(y, "y", self.X.shape[0]))
        epsilon = None if nu is not None and epsilon is _DEFAULT_EPSILON else epsilon
        self._set_parameters(C, epsilon, nu, p, sample_weight, penalty, intercept)

    @property
    def intercepts(self) -> dict[str, tuple[float, ...]]:
        """The scalar variables by name, each with its coefficients in the solvers' intercepts.

        With nu there are two intercepts, b + epsilon and b - epsilon. Otherwise there is b alone,
        or none.
        """
        if self.nu is None:
            return {"b": (1,)} if self.intercept else {}
        return {"b": (1, 1), "epsilon": (1, -1)}

    @cached_property
    def form(self) -> Form:
        """The problem in standard form, with two margin constraints for each sample.

        They are ``±(f(x) - y) >= -epsilon - xi``: first all those with +, then all those with -.
        """
        n = len(self.y)
        samples = self.samples
        index = np.tile(np.arange(n), 2)
        signs = np.repeat([1.0, -1.0], n)
        if self.intercept:
            samples = samples.centred_on(np.flatnonzero(self.sample_weight))
        e = signs[:, None][:, : self.intercept]
        if self.nu is not None:  # each side has its own intercept, b ± epsilon
            e = np.c_[np.maximum(signs, 0), np.minimum(signs, 0)]
        h = signs * self.y[index] - (self.epsilon or 0.0)
        loss = loss_of(self.C, self.sample_weight[index], self.p)
        penalty = self.penalty
        q = self.C * self.q_per_C()
        return Form(samples, index, signs, e, h, q, loss, penalty or SquaredNorm())

    def q_per_C(self) -> Floats:
        """Return the derivative in C of q, the intercepts' coefficients in the objective.

        It has an entry for each intercept, and is 0 unless nu is given.
        """
        if self.nu is None:
            return np.zeros(int(self.intercept))
        return self.nu * math.fsum(self.sample_weight) / 2 * np.array([1.0, -1.0])

    def by_sample(self, values: Vector, *, signed: bool = False) -> Vector:
        """Reduce a vector over the 2n margin constraints to one over the n samples.

        A sample has a constraint for each side of the tube. Its two entries are added, or the
        second is subtracted from the first if `signed`.
        """
        above = values[: len(self.y)]
        below = values[len(self.y) :]
        return above - below if signed else above + below

    def multipliers_of(self, alpha: Floats) -> Floats:
        """Split a signed alpha, shape (n,), into the multipliers >= 0 of the 2n constraints.

        A sample has a constraint for each side of the tube. The positive parts of alpha come first,
        and then the negative parts.
        """
        both = np.r_[np.maximum(alpha, 0), np.maximum(-alpha, 0)]
        # At epsilon = 0 both rows of a sample can have a multiplier, which a signed alpha does not
        # show. What nu-SVR's equalities then lack is shared among the rows with room.
        room = np.maximum(self.C * self.sample_weight - abs(alpha), 0)
        lacking = max(abs(self.form.q).sum() - both.sum(), 0) / 2
        return both + np.tile(room * (lacking / (room.sum() or 1)), 2)

    def replace(self, **changes: object) -> Self:
        """Return this problem with some of the constructor's arguments changed.

        A new `nu` takes the place of `epsilon`, and the reverse.
        """
        if changes.get("nu") is not None or changes.get("epsilon") is not None:
            changes = {"nu": None, "epsilon": None} | changes
        return super().replace(**changes)

    def model_summary(self) -> str:
        """Return the kernel and parameters as text, such as ``linear, C=1, p=1, epsilon=0.1``."""
        tube = f"epsilon={self.epsilon:g}" if self.nu is None else f"nu={self.nu:g}"
        rest = f"{loss_summary(self.C, self.p)}, {tube}"
        return f"{super().model_summary()}, {rest}{options_summary(self.penalty, self.intercept)}"

    def _data_arguments(self) -> dict[str, Any]:
        """Return X, the kernel and the targets y, by name."""
        return super()._data_arguments() | {"y": self.y}

    def _table_rows(self) -> list[tuple[str, str]]:
        """Return the (label, text) rows of the ``repr``, starting with the range of the targets."""
        return [("targets", f"{self.y.min():g} to {self.y.max():g}"), *super()._table_rows()]

    def _set_parameters(  # type: ignore[override]
        self,
        C: float,
        epsilon: float | None,
        nu: float | None,
        p: float,
        sample_weight: ArrayLike | None,
        penalty: ElasticNet | None,
        intercept: bool,
    ) -> None:
        """Check the constructor's parameters, alone and in combination, and store them."""
        weights = self._checked_weights(sample_weight)
        p = inputs.as_exponent(p)
        C = inputs.as_C(C, weights)
        intercept = inputs.as_flag(intercept, "intercept")
        if math.isinf(C):
            raise ValueError("C must be finite in a regression. For a hard tube, use a large C.")
        if (nu is None) == (epsilon is None):
            raise ValueError(
                "Give epsilon or nu, and not both: epsilon fixes the tube, and nu lets the solver "
                "choose it."
            )
        if epsilon is not None:
            epsilon = inputs.as_number(epsilon, "epsilon")
            if not 0 <= epsilon < math.inf:
                raise ValueError(f"epsilon must be finite and at least 0, not {epsilon:g}.")
        elif p != 1 or not intercept:
            lacks = "an intercept" if p == 1 else f"p=1, not p={p:g}"
            raise ValueError(f"Regression by nu needs {lacks}. Give epsilon in the place of nu.")
        else:
            nu = inputs.as_share(nu, "nu")
        if not intercept:
            self._require_origin()
        self._fill(C=C, epsilon=epsilon, nu=nu, p=p, sample_weight=weights, intercept=intercept)
        self._fill(penalty=as_penalty(penalty, self.kernel))
