"""The names of a dual's multipliers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count

import cvxpy as cp

from svmopt.duality import internals
from svmopt.duality.snapshot import Node
from svmopt.duality.symbolic.combinations import Combination, Multiplier, Role
from svmopt.duality.symbolic.described import Described
from svmopt.duality.symbolic.maps import Shape
from svmopt.duality.symbolic.monomials import plain_number

_OF_CONSTRAINTS = ("lambda", "mu", "nu", "eta", "theta", "kappa", "omega")
_OF_MATRICES = ("V", "U", "Z")
_OF_ATOMS = ("v", "u", "z", "q", "r")


class Names:
    """Makes multipliers, with names that differ from each other and from those in `taken`.

    `preferred` holds names for the multipliers of some constraints and atoms, by their `id`.
    """

    def __init__(self, taken: Iterable[str], preferred: Mapping[int, str]) -> None:
        self.taken = set(taken)
        self._preferred = dict(preferred)
        self._reserved = set(preferred.values())
        self._numbers: dict[str, Iterator[int]] = {}

    def of_node(self, node: Node, shape: Shape, *, symmetric: bool = False) -> Combination:
        """Return a new multiplier for a constraint or an atom, as an expression."""
        is_constraint = isinstance(node, cp.Constraint)
        name = self._preferred.pop(id(node), None)
        if name in ("alpha", "alpha*"):
            role = Role.MARGIN
        elif is_constraint:
            role = Role.CONSTRAINT if nonneg_side(node) is None else Role.SIGN
        else:
            role = Role.ATOM
        if name is None:
            letters = _OF_CONSTRAINTS if is_constraint else _OF_ATOMS
            name = self.unused(*(_OF_MATRICES if len(shape) > 1 else letters))
        else:
            self._reserved.discard(name)
            name = self.unused(name)
        return Combination.of(Multiplier(name, shape, role, symmetric=symmetric))

    def is_margin(self, node: Node) -> bool:
        """Return whether the next multiplier of a constraint or an atom will be alpha."""
        return self._preferred.get(id(node)) == "alpha"

    def unused(self, *choices: str) -> str:
        """Return the first unused name among `choices`, or else the first of them with a number."""
        choices = choices or _OF_ATOMS
        numbers = self._numbers.setdefault(choices[0], count(2))
        candidates = iter(choices)
        while True:
            name = next(candidates, None) or f"{choices[0]}{next(numbers)}"
            if name not in self.taken and name not in self._reserved:
                self.taken.add(name)
                return name


def leaves_of(parts: Iterable[Node]) -> Iterator[cp.Expression]:
    """Yield the variables, parameters and constants of some expressions or constraints."""
    for part in parts:
        yield from (*part.variables(), *part.parameters(), *part.constants())


def names_in(parts: Iterable[Node]) -> list[str]:
    """Return the names that a user has given to the leaves of some expressions or constraints."""
    names = (internals.given_name(x) for x in leaves_of(parts) if not isinstance(x, Described))
    return [name for name in names if name]


def nonneg_side(constraint: cp.Constraint) -> cp.Expression | None:
    """Return u if a constraint is ``u >= 0`` for an affine u, and otherwise None."""
    match constraint:
        case cp.NonNeg(args=[u]) if u.is_affine():
            return u
        case cp.constraints.Inequality(args=[bound, u]) if plain_number(bound) == 0:
            return u if u.is_affine() else None
    return None


def textbook_names(
    constraints: Sequence[cp.Constraint], atoms: Sequence[cp.Expression]
) -> dict[int, str]:
    """Find an SVM's margin constraints and slacks, and return "alpha" and "beta" by their `id`.

    The margins are the constraint, or the argument of a loss among the nonlinear `atoms`, that
    holds the scores of the most rows. A regression has a second one, for "alpha*" and "beta*".
    """
    signs = [constraint for constraint in constraints if nonneg_side(constraint) is not None]
    linear = (cp.constraints.Inequality, cp.constraints.Equality, cp.NonNeg, cp.NonPos, cp.Zero)
    candidates = [*(c for c in constraints if isinstance(c, linear)), *atoms]
    ranks = [rank_as_margins(node) for node in candidates]
    best = max(ranks, default=None)
    if best is None or not best[0]:
        return {}
    margins = [node for node, rank in zip(candidates, ranks, strict=True) if rank == best]
    has_labels = best[1]
    margins = margins[: 1 if has_labels else 2]
    slacks = [c for c in signs if c.shape == margins[0].shape and all(c is not m for m in margins)]
    names = dict(zip(map(id, margins), ("alpha", "alpha*"), strict=False))
    return names | dict(zip(map(id, slacks), ("beta", "beta*")[: len(margins)], strict=False))


def rank_as_margins(node: Node) -> tuple[int, bool, bool, bool]:
    """Return a key that is largest for the constraint or atom most likely to hold the margins.

    It is the number of rows scored, whether they are multiplied by labels, whether the node is a
    constraint, and whether it is anything but a quadratic penalty.
    """
    parts = _affine_parts(node)
    rows = max((part.shape[0] for part in parts if _is_scores(part)), default=0)
    has_labels = rows > 0 and any(
        isinstance(part, cp.multiply)
        and any(isinstance(x, cp.Constant) and x.ndim for x in part.args)
        for part in parts
    )
    is_quadratic = isinstance(node, cp.QuadForm | cp.quad_over_lin)
    return rows, has_labels, isinstance(node, cp.Constraint), not is_quadratic


def _affine_parts(node: Node) -> list[cp.Expression]:
    """Return the affine atoms below a constraint or an atom that no nonlinear atom hides."""
    found: dict[int, cp.Expression] = {}
    pending = list(node.args)
    while pending:
        part = pending.pop()
        if id(part) not in found and internals.is_affine_atom(part) and not part.is_constant():
            found[id(part)] = part
            pending += part.args
    return list(found.values())


def _is_scores(atom: cp.Expression) -> bool:
    """Return whether an atom is the product of a user's constant matrix and an unknown."""
    if type(atom) is not cp.MulExpression or not atom.ndim:
        return False
    return any(x.ndim == 2 and x.is_constant() and not isinstance(x, Described) for x in atom.args)
