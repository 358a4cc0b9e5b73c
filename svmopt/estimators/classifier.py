"""The scikit-learn classifier."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike

from svmopt.data.arrays import Floats, Matrix
from svmopt.display.words import short_refusals
from svmopt.estimators.voting import VotingClassifier
from svmopt.pickling import public
from svmopt.problems.penalty import ElasticNet
from svmopt.solvers.clock import Clock
from svmopt.solving import as_seconds
from svmopt.studies.editing import EditFunction


@public
@dataclass(kw_only=True, eq=False, repr=False)
class SVMClassifier(VotingClassifier):
    """A support-vector classifier that takes the place of ``SVC`` and checks every fit.

    It minimises ``|w|²/2 + C sum_i s_i xi_i**p`` for each binary problem: each pair of classes,
    or each class against the rest. A sample weight of k is the same as k copies of the row.

    Parameters
    ----------
    C : float
        The cost of slack, from 0 to ``math.inf``, which is the hard margin.
    p : float
        The exponent of slack, at least 1: 1 is the hinge loss and 2 the quadratic hinge.
    kernel : "rbf", "linear", "poly", "precomputed" or a function k(A, B), as in `SVM`
    gamma : "scale", "auto" or float
        For "rbf" and "poly". "scale" is ``1 / (d * X.var())``, weighted, and "auto" is ``1 / d``.
    degree, coef0 : int, float
        For "poly": ``(gamma * x @ z + coef0)**degree``, with ``coef0 >= 0``.
    class_weight : dict, "balanced" or None
        A factor on the weights of each class. "balanced" gives each the same total weight.
    solver : str, optional
        As in `solve`.
    tol : float
        The tolerance of `verify`, which bounds the relative duality gap.
    penalty : ElasticNet, optional
        What takes the place of ``|w|²/2``, with the linear kernel.
    fit_intercept : bool
    multi_class : "ovo" or "ovr"
        One against one, where the pairs vote; or against the rest, where the highest score wins.
    decision_function_shape : "ovr" or "ovo"
        A column for each class, or for each pair.
    break_ties : bool
        Whether summed scores decide a tied vote. If not, the first class wins it.
    time_limit : float, optional
        Seconds for the whole fit, which the binary problems share.
    n_jobs : int, optional
        How many binary problems are solved at once. It does not change the result.
    edit : function, optional
        Takes the `Primal` of a binary problem, and returns it with terms or constraints added.
        ``primal.rows`` holds the numbers of that problem's rows in your data: see `fit`. If the
        edit is itself a scikit-learn estimator, a search can tune its parameters as ``edit__name``.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in ``SVC``, with its layout and signs. A class of no weight is left out. Against the
        rest, `dual_coef_` has a row for each class.
    n_features_in_, feature_names_in_, shape_fit_
        As in ``SVC``.
    reports_ : tuple of Report
        The KKT check of each binary problem, in the order of `intercept_`. Row numbers are
        those of X.
    fit_status_ : int
        0 if every check passed, and 1 otherwise.

    Examples
    --------
    >>> model = SVMClassifier(kernel="linear", p=1.5).fit([[0], [1], [4], [5], [9]], list("aabbc"))
    >>> model.predict([[-1], [4.5], [12]]).tolist(), all(model.reports_)
    (['a', 'b', 'c'], True)
    """

    C: float = 1.0
    p: float = 1.0
    kernel: str | Callable[..., Floats] = "rbf"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    class_weight: Mapping[Any, float] | str | None = None
    solver: str | None = None
    tol: float = 1e-6
    penalty: ElasticNet | None = None
    fit_intercept: bool = True
    multi_class: str = "ovo"
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    time_limit: float | None = None
    n_jobs: int | None = None
    edit: EditFunction | None = None

    @short_refusals()
    def fit(
        self,
        X: ArrayLike | Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        rows: ArrayLike | None = None,
    ) -> Self:
        """Solve and verify each binary problem, and return self.

        `rows` has the number of each row in your data, for an edit that reads ``primal.rows``. It
        is 0 to n - 1 by default, but unknown to a clone, which may have been given only a fold.
        """
        clock = Clock(as_seconds(self.time_limit), 1)
        problem = self._state_problem(X, y, sample_weight, self.C, self.gamma)
        self._fit_problem(problem, self._edit_on(rows, len(problem.codes)), clock)
        return self
