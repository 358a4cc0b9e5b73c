"""The part of a `Solution` that belongs to what a user added to the primal."""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

from svmopt.answers.expansion import Expansion
from svmopt.data.arrays import Floats
from svmopt.kkt.confirmation import Evidence
from svmopt.kkt.verdict import DEFAULT_TOL
from svmopt.pickling import State


class Checkable(Protocol):
    """The protocol of a user-modified SVM problem with values for its variables.

    It gives the objective at those values, and their duality gap and constraint violations.
    """

    @property
    def objective(self) -> float:
        """The objective, with any terms that the user added, at the variables' stored values."""

    def evidence(
        self, scale: float = 0.0, seconds: float = math.inf, tol: float = DEFAULT_TOL
    ) -> Evidence:
        """Return the duality gap and the constraint violations of the variables' stored values.

        Unless the solve's own dual point confirms them at `tol`, the search for another takes up to
        `seconds`. `scale` is the least size of the objective that measures the gap.
        """


class Edit(NamedTuple):
    """The part of a solution that comes from the constraints or terms that a user added.

    Affine constraints on w and b become rows of the standard form, and need `multipliers` alone.
    Any other edit is judged in conic form, and has the other fields too.

    Attributes
    ----------
    multipliers : tuple
        One for each added constraint.
    variables : tuple of (str, array)
        The name and the value of each variable that the edit brought in.
    slacks : (xi, beta), optional
        The solver's own, since an edit may ask for more slack than the margins do.
    stored : Evidence, optional
        What a pickle keeps in the place of `candidate`.
    text : str, optional
        The first term or constraint that the standard form cannot state, quoted for messages.
    candidate : Checkable, optional
        It is missing if the problem has no dual, as with integer variables.
    expansion : Expansion, optional
        With a kernel, w as a combination of the scored rows. The solution's `Point` is then that
        of a linear problem, in the coordinates of their `Span`.
    """

    multipliers: tuple[Floats | float, ...] = ()
    variables: tuple[tuple[str, Floats], ...] = ()
    slacks: tuple[Floats, Floats] | None = None
    stored: Evidence | None = None
    text: str | None = None
    candidate: Checkable | None = None
    expansion: Expansion | None = None

    @property
    def is_conic(self) -> bool:
        """Whether the user added more to the SVM than affine constraints on w and b."""
        return self.text is not None

    @property
    def objective(self) -> float | None:
        """The solution's objective, with the terms that the user added to the SVM.

        It is None if only affine constraints on w and b were added, or if the problem has no dual.
        """
        source = self.candidate or self.stored
        return None if source is None else source.objective

    def evidence(
        self, scale: float = 0.0, seconds: float = math.inf, tol: float = DEFAULT_TOL
    ) -> Evidence:
        """Return the duality gap and constraint violations of the answer to the edited problem.

        Unless the solve's own dual point confirms it at `tol`, the first call searches for another,
        for up to `seconds`. `scale` is the least size of the objective that measures the gap.
        """
        if self.candidate is not None:
            return self.candidate.evidence(scale, seconds, tol)
        if self.stored is None:
            raise ValueError(
                f"This solution cannot be checked: the problem with {self.text} has no dual. "
                "Relax any integer variables, keep the problem convex, and solve it again."
            )
        return self.stored._replace(size=max(self.stored.size, scale))

    def to_state(self) -> State:
        """Return what the user's additions contribute to a solution, as plain data for a pickle.

        It holds their multipliers, variables and measured duality gap, but not the cvxpy problem.
        """
        evidence = self.stored if self.candidate is None else self.candidate.evidence()
        return {
            "multipliers": self.multipliers,
            "variables": self.variables,
            "slacks": self.slacks,
            "evidence": None if evidence is None else evidence._asdict(),
            "text": self.text,
            "expansion": self.expansion and tuple(self.expansion),
        }

    @staticmethod
    def from_state(state: State) -> Edit:
        """Rebuild the multipliers and variables of a user's additions from a pickle's data."""
        stored = None if state["evidence"] is None else Evidence(**state["evidence"])
        expansion = Expansion(*state["expansion"]) if state.get("expansion") else None
        fields = (state["multipliers"], state["variables"], state["slacks"], stored, state["text"])
        return Edit(*fields, expansion=expansion)
