"""The held-out scores of one binary problem or regression, at increasing values of C.

A fold gives its held-out rows zero weight, so nothing is copied, and their scores are computed with
those of the training rows. SMO on the shared Gram matrix solves a fold where it applies, and
`solve` does so otherwise.

Each fold is warm-started from its own solution at the previous C. A fold that leaves out only a few
rows starts from the solution on all the rows instead, and often needs no solve at all: removing a
row with alpha = 0 changes nothing, and a row that is misclassified in training stays misclassified
when it is left out, since its loss can only rise.

None of that holds under an edit, which may use any row that it sees, whatever its weight. So an
edited fold is solved on a copy of its training rows alone, and then predicts the held-out rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.data.arrays import Floats, Indices, Matrix, cached_property
from svmopt.data.gram import GramMatrix
from svmopt.data.kernels import Precomputed, is_function
from svmopt.data.rows import used_columns
from svmopt.problems.classification import SVM
from svmopt.problems.loss import loss_of
from svmopt.problems.regression import SVR
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import is_native
from svmopt.solvers.optimality import has_free_row
from svmopt.solvers.smo import tabulated
from svmopt.solvers.smo.tabulated import GramSMO
from svmopt.studies.editing import EditFunction
from svmopt.studies.folds import Fold
from svmopt.studies.path import located_answer

# Up to this share of rows left out, the solution on all the rows is the better warm start.
_FEW_ROWS = 0.02
# A margin below this is a misclassification that the error of a verified solution cannot explain.
_CLEARLY_MISCLASSIFIED = -0.01
# The score against a class that a fold lacks. It exceeds any real score, and its sums are finite.
_UNOPPOSED_SCORE = 1e150

#: A trained f(x), which returns the score of each row of a matrix.
ScoreFunction = Callable[[Matrix], Floats]


class FoldSettings(NamedTuple):
    """The solver, the tolerance and any edit for the folds of a cross-validation.

    Unless `needs_values` is true, a solve may stop once the sign of f(x) is known on each held-out
    row.
    """

    needs_values: bool
    solver: str | None
    tol: float
    edit: EditFunction | None = None


class _Fit(NamedTuple):
    """One solve's f(x) and alpha for each row, and the solver state to warm-start the next from."""

    scores: Floats
    alpha: Floats
    warm_start: GramSMO | Solution | None


def leaves_few_out(fold: Fold, n: int) -> bool:
    """Return whether a fold only removes a few of the n rows, as leave-one-out does."""
    only_removes_rows = not fold.counts.any() and fold.class_factors is None
    return only_removes_rows and len(fold.changed) <= max(_FEW_ROWS * n, 1)


class FoldPath:
    """Solves one problem on a fold's training rows at increasing values of C, with warm starts.

    Parameters
    ----------
    svm : SVM or SVR
    y, weights : ndarray, shape (n,)
        The labels and sample weights. They replace those of `svm`, so that the binary problems of
        a multiclass problem can share one `SVM` object.
    members : ndarray of int
        The rows that belong to the problem, such as those of a pair of classes. The others have
        zero weight.
    name : str
        The words that name a binary problem in messages, or "" if it is the only one.
    gram : GramMatrix or None
        The kernel matrix of all the rows, if SMO may use it.
    folds : list of (number, Fold)
        One fold, or without an edit any number of folds for which `leaves_few_out` is true.
    settings : FoldSettings

    Attributes
    ----------
    warnings : list of str
        The accuracy warnings so far. The caller issues them, since this may run in a worker.
    """

    def __init__(
        self,
        svm: SVM | SVR,
        y: Floats,
        weights: Floats,
        members: Indices,
        name: str,
        gram: GramMatrix | None,
        folds: Sequence[tuple[int, Fold]],
        settings: FoldSettings,
    ) -> None:
        self.folds = folds
        self.settings = settings
        self.warnings: list[str] = []
        self._svm = svm
        self._all_y = y
        self._all_weights = weights
        self._members = members
        self._name = name
        _, first_fold = folds[0]
        self._starts_from_all_rows = leaves_few_out(first_fold, len(y))

        # The solves see only the used rows: those that have weight or are held out.
        is_used = weights > 0
        is_used[np.concatenate([fold.test for _, fold in folds])] = True
        self._rows = np.flatnonzero(is_used)
        self._y = y[is_used]

        is_small = np.count_nonzero(weights) <= tabulated.MOST_LINEAR_ROWS
        smo_applies = isinstance(svm, SVM) and is_native(settings.solver)
        self._gram = gram if smo_applies and (svm.kernel is not None or is_small) else None
        self._previous_fit: _Fit | None = None
        self._previous_problem: SVM | SVR | None = None

    def scores(self, C: float, clock: Clock) -> list[Floats]:
        """Solve at the next C, and return f(x) on the held-out rows of each fold.

        If the clock has expired by then, the scores must be discarded.
        """
        if self.settings.edit is not None:
            [(_, fold)] = self.folds
            return [self.score_function(C, clock)(self._svm.X[fold.test])]
        if self._starts_from_all_rows:
            full = self._fit_next(C, self._all_weights, None, "on all the rows", clock)
            is_stable = self._is_stable(full, C)
            return [
                self._scores_without(full, is_stable, C, number, fold, clock)
                for number, fold in self.folds
            ]
        [(number, fold)] = self.folds
        test = self._positions(fold.test)
        fit = self._fit_next(C, fold.weights(self._all_weights), test, f"in fold {number}", clock)
        return [fit.scores[test]]

    def score_function(self, C: float, clock: Clock) -> ScoreFunction:
        """Solve at C on the training rows of the only fold, with any edit, and return its f(x).

        With a precomputed kernel, the function takes a column for each row of the whole data.
        """
        [(number, fold)] = self.folds
        constant = self._fit_if_one_class(fold.weights(self._all_weights)[self._rows])
        if constant is not None:
            return lambda X: np.full(X.shape[0], constant.scores[0])
        rows, svm = self._training_subset
        solution = self._solve(svm.replace(C=C), None, f"in fold {number}", clock, rows)
        if isinstance(svm.kernel, Precomputed):
            return lambda K: solution.decision_function(K[:, rows])
        return solution.decision_function

    @cached_property
    def _training_subset(self) -> tuple[Indices, SVM | SVR]:
        """The training rows of the only fold, and the problem that holds no other row."""
        [(_, fold)] = self.folds
        rows = fold.training_rows(self._members)
        weights = fold.weights(self._all_weights)[rows]
        return rows, self._full_problem.subset(rows).replace(sample_weight=weights)

    def _fit_next(
        self, C: float, weights: Floats, test: Indices | None, where: str, clock: Clock
    ) -> _Fit:
        """Train at C with these sample weights, warm-started from the last C, and return the fit.

        Training may stop once f(x) has a known sign on the rows `test`. `where` names the fold in
        messages.
        """
        svm = self._svm
        weights = weights[self._rows]
        constant = self._fit_if_one_class(weights)
        if constant is not None:
            return constant
        previous = self._previous_fit
        smo = None
        if self._gram is not None and tabulated.suits(C, svm.p, svm.penalty):
            loss = loss_of(C, weights, svm.p)
            if previous is not None and isinstance(previous.warm_start, GramSMO):
                smo = previous.warm_start.with_loss(loss)
            else:
                smo = GramSMO(self._gram, self._rows, self._y, loss, svm.intercept)
        self._previous_fit = self._fit(smo, previous, C, weights, test, where, clock)
        return self._previous_fit

    def _scores_without(
        self, full: _Fit, is_stable: bool, C: float, number: int, fold: Fold, clock: Clock
    ) -> Floats:
        """Return f(x) at C on the held-out rows of a fold that leaves few rows out.

        `full` is the fit on all the rows, whose f(x) is reused where a refit cannot change the
        result. `is_stable` says that removing rows with alpha = 0 keeps that optimum. `number`
        names the fold in messages.
        """
        test = self._positions(fold.test)
        removed = self._positions(fold.changed[self._all_weights[fold.changed] > 0])
        scores = full.scores[test]
        if clock.expired or not removed.size or (is_stable and not full.alpha[removed].any()):
            return scores
        is_leave_one_out = len(removed) == len(test) == 1 and removed[0] == test[0]
        needs_one_sign = is_leave_one_out and not self.settings.needs_values
        if needs_one_sign and self._y[test] * scores < _CLEARLY_MISCLASSIFIED:
            return scores
        weights = fold.weights(self._all_weights)[self._rows]
        fit = self._fit_if_one_class(weights)
        if fit is None:
            smo = full.warm_start.without(removed) if isinstance(full.warm_start, GramSMO) else None
            fit = self._fit(smo, full, C, weights, test, f"in fold {number}", clock)
        return fit.scores[test]

    def _is_stable(self, full: _Fit, C: float) -> bool:
        """Return whether the optimum `full` stays the only one if rows with alpha = 0 are removed.

        With no free support vector, the interval of b may widen. With an L1 penalty, w need not be
        unique. In nu-regression, the cost of the tube depends on the total weight.
        """
        svm = self._svm
        loss = loss_of(C, self._all_weights[self._rows], svm.p)
        return (
            has_free_row(loss, full.alpha)
            and svm.penalty is None
            and getattr(svm, "nu", None) is None
        )

    def _fit(
        self,
        smo: GramSMO | None,
        nearby: _Fit | None,
        C: float,
        weights: Floats,
        test: Indices | None,
        where: str,
        clock: Clock,
    ) -> _Fit:
        """Train at C with these sample weights, and return each row's f(x) and alpha as a `_Fit`.

        The SMO solver `smo` runs first, and may stop once f(x) has a known sign on the rows `test`.
        If it is None or misses the tolerance, the general solver runs, warm-started from the fit
        `nearby`. `where` names the fold in messages.
        """
        needs_values, _, tol, _ = self.settings
        if smo is not None:
            is_accurate = smo.settle(None if needs_values else test, tol, clock)
            if is_accurate or clock.expired:
                return _Fit(smo.products + smo.b, abs(smo.beta), smo)
        start = None
        if nearby is not None and isinstance(nearby.warm_start, Solution):
            start = nearby.warm_start
        svm, rows = self._training_problem(C, weights)
        solution = self._solve(svm, start, where, clock)
        return _Fit(solution.point.scores[rows], abs(solution.alpha[rows]), solution)

    def _solve(
        self,
        svm: SVM | SVR,
        start: Solution | None,
        where: str,
        clock: Clock,
        rows: Indices | None = None,
    ) -> Solution:
        """Solve `svm` with any edit, record any accuracy warning, and return the solution.

        `start` is a warm start, `where` names the fold in messages, and `rows` are the numbers
        that an edit sees for the rows of `svm`.
        """
        _, solver, tol, edit = self.settings
        location = f"At C={svm.C:g} {where}"
        if self._name:
            location = f"{self._name}: {location}"
        solution, warning = located_answer(svm, solver, tol, start, location, clock, edit, rows)
        if warning and not clock.expired:
            self.warnings.append(warning)
        return solution

    @cached_property
    def _full_problem(self) -> SVM | SVR:
        """The SVM problem on all the rows, with the labels and weights being cross-validated.

        It is built on first use, since SMO on the Gram matrix does not need it.
        """
        if self._all_y is self._svm.y:
            return self._svm
        assert isinstance(self._svm, SVM)
        return self._svm.with_labels(self._all_y, self._all_weights)

    def _training_problem(self, C: float, weights: Floats) -> tuple[SVM | SVR, Indices | slice]:
        """Return the SVM problem at this C and these sample weights, and an index into its rows.

        The index selects the rows that `weights` refers to: those that are trained on or held out.
        """
        svm = self._full_problem
        rows = self._rows
        if isinstance(svm.samples.kernel, Precomputed) or is_function(svm.kernel):
            # A subset would copy the kernel matrix, so the unused rows stay, with zero weight.
            return svm.replace(C=C, sample_weight=np.bincount(rows, weights, len(svm.y))), rows
        problem = self._previous_problem
        if problem is None:
            problem = svm if len(rows) == len(svm.y) else svm.subset(rows)
            # Every pair of classes keeps its last solution, whose w would span all the columns.
            X, _ = used_columns(problem.X)
            if svm.kernel is None and X is not problem.X:
                problem = problem.replace(X=X)
        if np.array_equal(problem.sample_weight, weights):
            problem = problem.replace(C=C)  # keeps what is cached about the rows
        else:
            problem = problem.replace(C=C, sample_weight=weights)
        self._previous_problem = problem
        return problem, slice(None)

    def _fit_if_one_class(self, weights: Floats) -> _Fit | None:
        """Return a constant classifier if training lacks one of the two classes, and else None.

        That happens when a fold of a multiclass problem holds out every row of a small class.
        """
        signs = self._y[weights > 0]
        if self._svm.classes is None or abs(signs.sum()) < len(signs):
            return None
        score = _UNOPPOSED_SCORE if signs.sum() > 0 else -_UNOPPOSED_SCORE
        return _Fit(np.full(len(weights), score), np.zeros(len(weights)), None)

    def _positions(self, rows: Indices) -> Indices:
        """Return the positions of these rows of X among those that are trained on or held out."""
        return rows if len(self._rows) == len(self._all_y) else self._rows.searchsorted(rows)
