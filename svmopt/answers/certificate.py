"""The verdict of `certify`."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

import numpy as np

from svmopt.answers import certificate_file
from svmopt.answers.checks import Candidate, solutions
from svmopt.answers.solution import Solution
from svmopt.data.arrays import Floats, Indices, Mask
from svmopt.data.dask import Chunked
from svmopt.data.inputs import is_dask
from svmopt.display.tables import Table, Tabular, brief
from svmopt.kkt.proofs.certification import Proof, prove
from svmopt.kkt.proofs.kernel_error import has_no_formula
from svmopt.kkt.proofs.scores import OptimalScores
from svmopt.models.machines import in_training_order
from svmopt.pickling import State, public
from svmopt.storage.files import FilePath


@public
@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Tabular):
    """What is proved about the exact optimum, whatever the solver and the rounding did.

    What cannot be proved is an infinite bound or an undecided row.

    Attributes
    ----------
    lower, upper : float
        The optimal objective lies between them. It is infinite if no point is feasible.
    w_error : float
        A bound on the distance from the candidate's w to the optimal one, in the kernel's
        feature space if there is one. It is infinite under pure L1, where w need not be unique.
    b_interval : (float, float)
        Every optimal intercept lies between the two. Both are 0 if the problem has none.
    not_support : ndarray of int
        Rows whose alpha is 0 in every optimum. They include all rows of zero cost.
    on_margin : ndarray of int
        Rows that lie on the margin, or on the edge of the tube, with alpha != 0 in every optimum.
    outliers : ndarray of int
        Rows that have slack, and so alpha != 0, in every optimum.
    undecided : ndarray of int
        All the other rows.
    """

    lower: float
    upper: float
    w_error: float
    b_interval: tuple[float, float]
    not_support: Indices
    on_margin: Indices
    outliers: Indices
    undecided: Indices
    _candidate: Solution
    _multipliers: Floats
    _optimal: OptimalScores | None  # None after unpickling, until `proves` needs it

    def proves(self, X: Any) -> Mask:
        """Return, for each row of X, whether every optimum gives it the candidate's label.

        X is as for `Solution.predict`. False means "not proved", not "different". Dask data
        is fetched a few chunks at a time, and the result is not lazy.
        """
        machines = self._candidate.machines
        if machines.classes is None:
            raise TypeError("proves is about labels, and a regression has none. Read w_error.")
        if is_dask(X):
            X = Chunked(in_training_order(X, machines.feature_names))
        if isinstance(X, Chunked):
            return np.concatenate([self.proves(block) for block in X.blocks()])
        X = machines.check_input(X)
        with np.errstate(all="ignore"):
            own = machines.products(X)[:, 0] + self._candidate.b
            optimal = self._optimal_scores().at(X)
            return np.isfinite(own) & np.where(own > 0, optimal.low > 0, optimal.high <= 0)

    def save(self, path: FilePath) -> None:
        """Write `lower` and `upper` with their proof, as JSON that can be checked without svmopt.

        The file holds the problem as it was stated, **with all its training data**, and an exactly
        feasible primal and dual point. ``python svmopt/recheck.py FILE`` checks it, with the
        standard library alone. `path` is replaced whole or not at all.

        Raises
        ------
        ValueError
            If the kernel is precomputed or a function, or the file is past the checker's limits.
        """
        point = replace(self._candidate.point, alpha=self._multipliers)
        certificate_file.save(self._candidate.svm, point, self.lower, self.upper, path)

    def table(self) -> Table:
        """Return the table that ``repr`` shows: the proved bounds, the rows' roles, and notes."""
        svm = self._candidate.svm
        rows = [
            ("optimum", _interval(self.lower, self.upper, 15)),
            ("distance to the optimal w", f"at most {_rounded(self.w_error, 2, ROUND_CEILING)}"),
            ("optimal b", _interval(*self.b_interval, 10)),
            ("not support vectors", _count(self.not_support)),
            ("on the margin", _count(self.on_margin)),
            ("outliers", _count(self.outliers)),
            ("undecided", _count(self.undecided)),
        ]
        notes = []
        if not svm.form.penalty.l2:
            notes.append("Under pure L1, w need not be unique, so only the optimum is bounded.")
        if self._candidate.form.added and self.upper == math.inf:
            notes.append("No point near the candidate is proved to meet the constraints.")
        elif svm.form.is_hard_margin and self.upper == math.inf:
            notes.append("The candidate is not proved to separate the classes.")
        if svm.samples.is_indefinite:
            notes.append("Rounding has left the kernel matrix indefinite, so nothing is proved.")
        elif not svm.samples.is_tested:
            notes.append(
                "Nothing is proved, since the kernel function's matrix is too large to test for "
                "semidefiniteness, or is not symmetric to double precision."
            )
        elif has_no_formula(svm.kernel):
            notes.append("This assumes that the kernel matrix is positive semidefinite.")
        return Table(f"Certificate ({svm.summary()})", rows, notes=notes)

    def _optimal_scores(self) -> OptimalScores:
        """Return rigorous bounds on the optimal decision function, recomputed after unpickling."""
        optimal = self._optimal or _proof(self._candidate, self._multipliers).optimal_scores
        vars(self)["_optimal"] = optimal
        return optimal

    def __getstate__(self) -> State:
        """Return the state to pickle: the proved results, the candidate and its multipliers."""
        results = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return results | {"candidate": self._candidate, "multipliers": self._multipliers}

    def __setstate__(self, state: State) -> None:
        """Restore a pickled certificate. Its bounds on the scores are proved again on demand."""
        state["_candidate"] = state.pop("candidate")
        state["_multipliers"] = state.pop("multipliers")
        vars(self).update(state, _optimal=None)


def certify(primal: Candidate, dual: Candidate | None = None) -> Certificate:
    """Prove what a candidate, good or bad, shows about the exact optimum.

    There is no tolerance: every rounding error is counted, and a worse candidate only proves
    less. It takes a few products with X, or one pass over the kernel in blocks.

    Parameters
    ----------
    primal, dual : Solution, or a solved Primal or Dual
        Given two, (w, b) comes from the first and alpha from the second.

    Examples
    --------
    >>> from svmopt import SVM
    >>> svm = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> certificate = certify(Solution(svm, alpha=[0.25, 0, 0.25], b=-2))
    >>> certificate.lower <= 0.25 <= certificate.upper, certificate.on_margin
    (True, array([0, 2]))
    >>> certificate.proves([[0, 0], [2, 2]])  # the second point is on the boundary
    array([ True, False])
    """
    first, second = solutions(primal, dual)
    if first.edit.is_conic:
        raise ValueError(
            "certify takes added constraints only if they are affine in w and b, with the linear "
            f"kernel. So it cannot take {first.edit.text}. Use verify."
        )
    results = _proof(first, second.multipliers)._asdict()
    optimal = results.pop("optimal_scores")
    return Certificate(
        **results, _candidate=first, _multipliers=second.multipliers, _optimal=optimal
    )


def _proof(candidate: Solution, multipliers: Floats) -> Proof:
    """Return the bounds on the optimum that the candidate's (w, b) and these multipliers prove."""
    point = replace(candidate.point, alpha=multipliers)
    return prove(point, candidate.svm.X, candidate.svm.kernel)


def _count(rows: Indices) -> str:
    """Return the number of rows as text, followed by the rows themselves if they are few."""
    return f"{len(rows):,}" + (f": {brief(rows)}" if 0 < len(rows) <= 6 else "")


def _interval(low: float, high: float, digits: int) -> str:
    """Return an interval as text, with its ends rounded outwards."""
    return f"[{_rounded(low, digits, ROUND_FLOOR)}, {_rounded(high, digits, ROUND_CEILING)}]"


def _rounded(value: float, digits: int, direction: str) -> str:
    """Return a bound in a few digits, rounded outwards so that what is printed is true too."""
    if math.isinf(value):
        return str(value)
    return f"{Context(digits, direction).create_decimal_from_float(value):g}"
