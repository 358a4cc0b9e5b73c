"""`Solution`: a candidate answer to a problem, and its predictions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from svmopt.answers.completion import Vector, point_from, with_best_alpha
from svmopt.answers.edit import Edit
from svmopt.answers.expansion import COEFFICIENTS, Expansion, Span
from svmopt.data.arrays import Floats, Immutable, Indices, Matrix, cached_property, frozen
from svmopt.data.kernels import support_vectors
from svmopt.display.tables import Table, Tabular, brief
from svmopt.display.words import listing, shown
from svmopt.errors import Message
from svmopt.kkt.verdict import edited_support_of, support_of
from svmopt.models import model_file
from svmopt.models.export import is_libsvm, libsvm_formulation, save_libsvm
from svmopt.models.machines import Machine, Machines
from svmopt.models.model import CONSTANT, Model, margin_of, require_boundary
from svmopt.models.parameters import Parameters, require_storable
from svmopt.models.restating import form_intercepts, restate, restate_multiclass
from svmopt.models.training import Training
from svmopt.pickling import State, public
from svmopt.problems.form import Constraints, Form
from svmopt.problems.point import Point
from svmopt.problems.statement import Data, Statement, require_statement
from svmopt.storage import files


class Primal(Protocol):
    """The protocol of an SVM's primal cvxpy problem, to which a user may have added terms.

    It turns values for its variables into a `Solution`, with any added constraints taken in.
    """

    def answer_at(
        self,
        alpha: Vector | None,
        b: float | None,
        w: Vector | None,
        values: Mapping[str, ArrayLike],
    ) -> Solution:
        """Return a user's values for the variables as a solution of this problem.

        `values` gives by name each variable that the user added to the SVM, and optionally xi.
        """


@public
class Solution(Immutable, Tabular):
    """A candidate ``(w, b, alpha)`` for `svm`, and its predictions. `verify` says how good it is.

    Give `alpha` or `w`. What is given is kept as it is, and the rest is worked out.

    Parameters
    ----------
    svm : SVM or another statement, or a Primal
        An answer to an edited primal needs w and b, and is judged with the edit. With a kernel it
        needs b and ``values={"coefficients": c}``, where ``f(x) = sum_i c_i k(x_i, x) + b``.
    alpha : array, shape (n,), optional
        The multipliers of the margin constraints. By default those that support (w, b) best,
        so that the gap is by how much their objective exceeds the optimum.
    b : float, optional
        The intercept. By default the best for w, and the middle one if several are as good.
    w : array, shape (d,), optional
        By default ``sum_i alpha_i y_i x_i``. With a kernel it is always that, and is not stored.
    values : dict, optional
        For an edited primal, the value of each variable that the edit brought in, by its name. It
        may also hold ``xi``, which by default is the best slack for the other values.

    Attributes
    ----------
    svm, alpha, b, w
        As above; `w` is None with a kernel.
    solver : str or None
        The lower-case name of the solver that found it, if one did.

    Examples
    --------
    >>> from svmopt import SVM
    >>> svm = SVM([[3, 3], [4, 3], [1, 1]], ["yes", "yes", "no"], C=math.inf)
    >>> solution = Solution(svm, alpha=[0.25, 0, 0.25], b=-2)
    >>> solution.w, solution.objective
    (array([0.5, 0.5]), 0.25)
    >>> solution.predict([[0, 0], [5, 5]]).tolist()
    ['no', 'yes']
    >>> Solution(svm, alpha=[0.25, 0, 0.25]).b
    -2.0
    >>> Solution(svm, w=[0.5, 0.5], b=-2).alpha.round(9)
    array([0.25, 0.  , 0.25])
    """

    svm: Any  # a Statement of any kind, so that callers can read its own parameters, such as C
    solver: str | None
    #: The answer in the standard form. It has no alpha if none was given: see `completed_point`.
    point: Point
    edit: Edit = Edit()
    #: Whether alpha came with the answer, and was not worked out from w and b.
    has_own_alpha: bool = True

    def __init__(
        self,
        svm: Statement | Primal,
        *,
        alpha: Vector | None = None,
        b: float | None = None,
        w: Vector | None = None,
        values: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        if hasattr(svm, "answer_at"):
            self._fill(**vars(svm.answer_at(alpha, b, w, values or {})))
        else:
            require_statement(svm, "Solution")
            if values is not None:
                raise TypeError("values is for the variables of an edited primal. Leave it out.")
            self._fill(svm=svm, point=point_from(svm, svm.form, alpha, b, w), solver=None)
        self._fill(has_own_alpha=alpha is not None)

    @classmethod
    def of(
        cls, svm: Statement, point: Point, solver: str | None, has_own_alpha: bool = True
    ) -> Solution:
        """Wrap a primal-dual point (w, b, alpha) as a solution of `svm`, without validating it.

        `solver` names the solver that found the point, if one did.
        """
        self = object.__new__(cls)
        self._fill(svm=svm, point=point, solver=solver, has_own_alpha=has_own_alpha)
        return self

    def found_by(self, solver: str | None) -> Solution:
        """Return a copy of this solution that names `solver` as its source."""
        other = Solution.of(self.svm, self.completed_point, solver, self.has_own_alpha)
        other._fill(edit=self.edit)
        return other

    def with_point(self, point: Point) -> Solution:
        """Return a copy of this solution with the (w, b, alpha) of `point`.

        The copy keeps the solver's name, and the record of what the user added to the problem.
        """
        other = Solution.of(self.svm, point, self.solver)
        other._fill(edit=self.edit)
        return other

    def with_edit(self, svm: Statement, edit: Edit) -> Solution:
        """Return this (w, b, alpha) as a solution of `svm` with added constraints or terms.

        `edit` holds the multipliers and the variables of those additions.
        """
        other = Solution.of(svm.under_edit(), self.completed_point, self.solver)
        other._fill(edit=edit)
        return other

    @cached_property
    def completed_point(self) -> Point:
        """The primal-dual point (w, b, alpha). A missing alpha is computed on first use."""
        return with_best_alpha(self.point)

    @property
    def multipliers(self) -> Floats:
        """The multiplier of each constraint of the standard form, shape (m,).

        There is one for each sample, or two in a regression, and then any for added constraints.
        """
        return frozen(self.completed_point.alpha)

    @property
    def form(self) -> Form:
        """The problem as arrays for the solvers and checks, with any added affine constraints."""
        return self.point.form

    @property
    def is_edited(self) -> bool:
        """Whether the problem solved has more constraints or terms than `svm`."""
        return self.form.added is not None or self.edit.is_conic

    @property
    def constraint_multipliers(self) -> tuple[Floats | float, ...]:
        """The multiplier of each added constraint, in its order and shape, with cvxpy's signs."""
        return self.edit.multipliers

    def value_of(self, name: str) -> Floats:
        """Return the value of a cvxpy variable that the user added to the primal, by its name.

        After an edit with a kernel, "coefficients" gives the c of ``sum_i c_i k(x_i, x) + b``.
        """
        if name == COEFFICIENTS and self.edit.expansion:
            return self.edit.expansion.coefficients
        found = [value for known, value in self.edit.variables if known == name]
        if len(found) != 1:
            names = listing(known for known, _ in self.edit.variables) or "none"
            raise ValueError(f"No one variable is named {shown(name)}. The edit has {names}.")
        return found[0]

    @cached_property
    def alpha(self) -> Floats:
        """The multiplier of each sample's margin constraint, shape (n,).

        It is signed in an `SVR`.
        """
        return frozen(self.svm.by_sample(self.multipliers[self.form.data_rows], signed=True))

    @cached_property
    def support(self) -> Indices:
        """The row numbers of the support vectors, the same as ``verify(solution).support``.

        For an answer that passes, they are those of the exact optimum, whatever traces of alpha
        a solver left on other rows.
        """
        if self.edit.is_conic:
            return edited_support_of(self.completed_point, self.edit.slacks)
        return support_of(self.completed_point, self.has_own_alpha)

    @property
    def w(self) -> Floats | None:
        """The weight vector, shape (d,), or None with a kernel."""
        return frozen(self.point.w) if self.svm.kernel is None else None

    @property
    def b(self) -> float:
        """The intercept of the score ``f(x) = w @ x + b``; 0 if the problem has none."""
        return self.point.intercept

    @property
    def rho(self) -> float:
        """The margin that a `NuSVM` chose, or the threshold of a `OneClassSVM`."""
        return self._variable("rho")

    @property
    def epsilon(self) -> float:
        """Half the width of an `SVR`'s tube: the one given, or the one that `nu` chose."""
        given = getattr(self.svm, "epsilon", None)
        return self._variable("epsilon") if given is None else given

    @cached_property
    def xi(self) -> Floats:
        """The least feasible slacks, shape (n,): ``max(0, 1 - y f(x))`` for an `SVM`.

        A row that is on its margin to within rounding has exactly 0.
        """
        if self.edit.slacks:  # an edit may ask for more slack than the margins do
            return self.edit.slacks[0]
        u = self.point.shortfalls[self.form.data_rows]
        return frozen(self.svm.by_sample(np.where(u <= self.point.least_shortfall, 0.0, u)))

    @cached_property
    def beta(self) -> Floats:
        """The multipliers of ``xi >= 0``: ``p c xi**(p - 1) - |alpha|``; 0 for a hard margin."""
        if self.edit.slacks:
            return self.edit.slacks[1]
        loss = self.svm.form.loss.take(slice(len(self.xi)))
        alpha = self.svm.by_sample(self.multipliers[self.form.data_rows])
        return frozen(np.where(math.isinf(loss.C), 0.0, loss.slope(self.xi) - alpha))

    @property
    def objective(self) -> float:
        """The primal objective of (w, b), and so an upper bound on the optimum.

        Under a hard margin (w, b) is first scaled up until every margin reaches 1. If it does
        not separate the classes, the objective is infinite. After an edit beyond affine
        constraints, it is the edited objective at the solver's point.
        """
        edited = self.edit.objective
        return self.point.objective if edited is None else edited

    @property
    def margin(self) -> float:
        """The distance from the boundary to the margin: ``1 / |w|``.

        It is ``rho / |w|`` for a `NuSVM` or a `OneClassSVM`.
        """
        return margin_of(self._inverse_norm, self._rho_and_epsilon.get("rho", 1.0))

    @property
    def _inverse_norm(self) -> float:
        """``1 / |w|``, which is infinite if w is 0."""
        return 1 / math.sqrt(self.point.squared_norm) if self.point.squared_norm > 0 else math.inf

    @property
    def _rho_and_epsilon(self) -> dict[str, float]:
        """The value of rho or epsilon by its name, if it is a variable of the problem; else {}."""
        return {name: self._variable(name) for name in self.svm.intercepts if name != "b"}

    @property
    def is_constant(self) -> bool:
        """Whether w is exactly 0, so that every point gets the score b."""
        return self.point.is_constant

    def decision_function(self, X: Data) -> Floats:
        """Return the score f(x) of each row of X, shape (m,).

        A data frame's columns are matched by name, if the names are strings. With a precomputed
        kernel, X holds the kernel values between the new points and the training rows, (m, n).
        For Dask data the result is a Dask array, as are those of `predict` and `distance`.
        """
        return self.machines.decision_function(X)

    def predict(self, X: Data) -> NDArray[Any]:
        """Return the predicted label of each row of X, or in a regression its score f(x).

        The label is ``svm.classes[1]`` where f(x) > 0, and ``svm.classes[0]`` elsewhere.
        """
        return self.machines.predict(X)

    def distance(self, X: Data) -> Floats:
        """Return ``f(x) / |w|``, the signed distance from each row of X to the boundary."""
        require_boundary(self._inverse_norm)
        return self.decision_function(X) * self._inverse_norm

    def save(self, path: files.FilePath, format: str = "svmopt") -> None:
        """Write a model file for `svmopt.load`, replacing `path` whole or not at all.

        The file is JSON. With an RBF or polynomial kernel it holds the support vectors, which are
        rows of the training data. The labels must be bool, int, float, str or bytes.

        With ``format="libsvm"`` it is a file for LIBSVM's svm-predict, and the labels must be whole
        numbers. Column j of X is feature j + 1 there.
        """
        if is_libsvm(format):
            save_libsvm(self.machines, path, *libsvm_formulation(self.svm, self._rho_and_epsilon))
        else:
            model_file.save(self.to_model(), path)

    @classmethod
    def from_model(cls, model: Model, X: Data, y: ArrayLike | None = None) -> Solution:
        """Return a loaded model as a solution on its training data, for `verify` or `certify`.

        The parameters and the weights come from the model. If it scales its features, pass the
        raw X: the result is stated on the scaled features, and does no scaling itself. A
        one-class model needs no y.

        Raises
        ------
        ValueError
            If X and y are not the rows that the model was trained on, in the same order.

        Examples
        --------
        >>> from svmopt import SVM, load, verify
        >>> X, y, path = [[3, 3], [4, 3], [1, 1]], [1, 1, -1], getfixture("tmp_path") / "m.json"
        >>> Solution(SVM(X, y), alpha=[0.25, 0, 0.25], b=-2).save(path)
        >>> verify(Solution.from_model(load(path), X, y)).ok
        True
        """
        if not isinstance(model, Model):
            raise TypeError(
                f"from_model takes a loaded model first, not {type(model).__name__}. "
                "Pass svmopt.load(path)."
            )
        if model.is_multiclass:
            raise TypeError(
                f"This model has {model.scheme.size:,} classes, and so a solution for each "
                "binary problem. Use Solution.from_contests(model, X, y)."
            )
        (machine,) = model.machines
        svm = restate(model, X, y)
        intercepts = form_intercepts(model, svm)
        return cls._of_machine(svm, machine, model.alpha, intercepts, model.solver)

    @classmethod
    def from_contests(
        cls, model: Model, X: Data, y: ArrayLike
    ) -> Iterator[tuple[Indices, Solution]]:
        """Yield the solution of each binary problem of a loaded model of more than two classes.

        Each item is the rows of X that take part, and the solution on them, with labels -1 and +1.
        X and y must be the training data, as for `from_model`.
        """
        if not (isinstance(model, Model) and model.is_multiclass):
            given = "one of two" if isinstance(model, Model) else type(model).__name__
            raise TypeError(
                "from_contests takes a loaded model of more than two classes first, not "
                f"{given}. For two, use Solution.from_model."
            )
        problem = restate_multiclass(model, X, y)

        def solution_of(k: int, machine: Machine) -> tuple[Indices, Solution]:
            """Return the rows of binary problem k, and its machine as a solution on them."""
            rows, svm = problem.binary_problem(k)
            beta = np.bincount(model.support[machine.rows], machine.beta, len(problem.codes))
            intercepts = form_intercepts(model, svm, k)
            return rows, cls._of_machine(svm, machine, svm.y * beta[rows], intercepts, None)

        return (solution_of(k, machine) for k, machine in enumerate(model.machines))

    @classmethod
    def _of_machine(
        cls, svm: Statement, machine: Machine, alpha: Floats, intercepts: Floats, solver: str | None
    ) -> Solution:
        """Return one decision function of a saved model, `machine`, as a solution of `svm`.

        `alpha` has an entry for each training sample. `intercepts` holds b, with any rho or
        epsilon, in the coordinates of the standard form. `solver` names the solver that found it.
        """
        given = cls(svm, alpha=alpha, b=machine.b, w=machine.w)
        w = np.zeros_like(given.point.w) if machine.is_constant else given.point.w
        return cls.of(svm, Point(svm.form, w, intercepts, given.multipliers), solver)

    def to_model(self, unscaled: Matrix | None = None) -> Model:
        """Return the `Model` that a file stores: the decision function and how it was trained.

        `unscaled` is the training X before its features were scaled, if they were.
        """
        require_storable(self.svm.kernel)
        return Model(
            Parameters.of(self.svm),
            self.machines_with_support(),
            Training.of(self.svm, unscaled, self.is_edited),
            {name: np.array([value]) for name, value in self._rho_and_epsilon.items()},
            self._inverse_norm,
            self.solver,
        )

    @cached_property
    def machines(self) -> Machines:
        """The score function, for prediction. With the linear kernel it holds w, and no alpha."""
        svm = self.svm
        if svm.kernel is None:
            return self._machines_on(np.zeros(0, np.intp), None, np.zeros(0))
        expansion = self.edit.expansion or Expansion(None, self.point.w)
        return self._machines_on(*expansion.terms(svm))

    def machines_with_support(self) -> Machines:
        """Return the decision function, with its support vectors listed even if it is linear."""
        if self.edit.expansion:  # alpha does not give w
            return self.machines
        svm = self.svm
        rows = np.flatnonzero(self.alpha)
        vectors = None if svm.kernel is None else support_vectors(svm.kernel, svm.X, rows)
        return self._machines_on(rows, vectors, self.form.y[rows] * self.alpha[rows])

    def _machines_on(self, rows: Indices, vectors: Matrix | None, beta: Floats) -> Machines:
        """Return the decision function with the support `vectors` and their coefficients `beta`.

        `rows` holds their numbers. Those of an edit's other rows follow the training rows', and
        after such an edit a vector's class is the sign of its coefficient.
        """
        svm = self.svm
        is_linear = svm.kernel is None
        signs = beta if self.edit.expansion else self.form.y[rows]
        return Machines(
            kernel=svm.kernel,
            n_features=svm.X.shape[-1],
            feature_names=svm.feature_names,
            classes=svm.classes,
            support=rows,
            support_classes=(signs > 0).astype(np.intp),
            support_vectors=vectors,
            dual_coef=beta[None],
            intercepts=np.array([self.b]),
            coef=self.point.w[:, None] if is_linear else None,
            constants=() if self.point.w.any() else (0,),
        )

    def table(self) -> Table:
        """Return the table that ``repr`` shows: the objective, the margin and the variables."""
        rows = [("objective", f"{self.objective:.10g}"), ("margin", f"{self.margin:.6g}")]
        if self.w is not None:
            rows.append(("w", brief(self.w)))
        rows += [(name, f"{self._variable(name):.6g}") for name in self.svm.intercepts]
        rows.append(("alpha", brief(self.alpha)))
        source = f" by {self.solver}" if self.solver else ""
        notes = [Message(CONSTANT, self.svm.remedy)] if self.is_constant else []
        summary = f"{self.svm.summary()}, edited" if self.is_edited else self.svm.summary()
        return Table(f"Solution{source} ({summary})", rows, notes=notes)

    def _variable(self, name: str) -> float:
        """Return the value of "b", "rho" or "epsilon". Raise AttributeError if there is none."""
        names = list(self.svm.intercepts)
        if name not in names:
            raise AttributeError(f"A solution of {type(self.svm).__name__} has no {name}.")
        value = float(np.linalg.solve(self.svm.basis, self.point.b)[names.index(name)])
        return max(value, 0.0) if name == "epsilon" else value  # rounding can take it below 0

    def __getstate__(self) -> State:
        """Return the state to pickle: the statement, and the answer as plain arrays."""
        point = self.point
        added = self.form.added
        state = {"svm": self.svm, "multipliers": self.multipliers, "solver": self.solver}
        if not self.has_own_alpha:
            state["has_own_alpha"] = False
        if self.is_edited:
            state["edit"] = self.edit.to_state()
        return state | {"w": point.w, "b": point.b, "added": added and tuple(added)}

    def __setstate__(self, state: State) -> None:
        """Rebuild the solution and its standard form from the state of a pickle."""
        if "edit" in state:
            state["edit"] = Edit.from_state(state["edit"])
        form = state["svm"].form
        expansion = state.get("edit", self.edit).expansion
        if expansion:  # the factor is too large to store, and another machine's may differ
            span = Span(state["svm"], expansion.other_rows)
            form = span.linear_form(state["svm"])
            state["w"] = span.coordinates(expansion.coefficients)
        added = state.pop("added")
        form = form.constrained(Constraints(*added)) if added else form
        point = Point(form, frozen(state.pop("w")), state.pop("b"), state.pop("multipliers"))
        self._fill(point=point, **state)
