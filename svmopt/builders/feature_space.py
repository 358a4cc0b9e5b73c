"""The edits of a primal with a kernel, restated in the span of all the rows that they score.

The coordinates of w depend on which rows are scored, and that is known only once the edits are.
Until then the products of w with a set of rows are a placeholder, `Products`. Restating an edit
replaces each by ``F_k @ w``, where F_k holds those rows of one factor of the joint kernel matrix.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NoReturn

import cvxpy as cp
import numpy as np

from svmopt.answers.expansion import Span, joined
from svmopt.builders.edits import Edits, FeatureMatrix
from svmopt.data.arrays import Floats, Indices, Matrix, are_equal
from svmopt.data.gram import KernelMatrix
from svmopt.data.kernels import Precomputed
from svmopt.data.rows import first_duplicates
from svmopt.display.words import shortened
from svmopt.duality import internals
from svmopt.duality.snapshot import Node, TreeCopy
from svmopt.models.machines import is_numeric_table
from svmopt.problems.statement import Statement


class FeatureSpace:
    """What a primal with a kernel shares with all its edits: the vector w, and its latest value.

    Each span of rows has its own cvxpy variable for the coordinates of w. An edit may use any of
    them, and they all stand for the whole of w.

    Attributes
    ----------
    span : Span
        That of the training rows.
    w : cvxpy.Variable
        The coordinates of w in that span.
    training : Products
        The products of w with the training rows.
    """

    def __init__(self, svm: Statement) -> None:
        self._svm = svm
        self._variables: list[cp.Variable] = []
        self._latest: tuple[Span, Floats] | None = None
        self.span = Span(svm)
        self.w = self._new_variable(self.span)
        self.training = Products(self.w, self, "X", svm.X)

    def products(self, name: str | None, rows: Matrix) -> Products:
        """Return a placeholder for the products of w with checked `rows`, which may have a name."""
        svm = self._svm
        if isinstance(svm.kernel, Precomputed) and _located(svm.X, [rows])[0] is not None:
            raise ValueError(
                "A precomputed kernel can score only its training rows in an edit: w would expand "
                "over these rows too, and the kernel values among them are unknown. Put them in "
                "the matrix with sample_weight 0, and index decision_function()."
            )
        return Products(self.w, self, name, rows)

    def restate(self, stated: Edits, earlier: Edits | None = None) -> Edits:
        """Return a primal's parts and edits with one variable w, and with no placeholders.

        `earlier` is the result for fewer edits. Its w and its factor are kept if no rows are new.
        Raises ValueError if an edit depends on the basis of the feature space.
        """
        scored = self._scored_in([*stated.terms, *stated.constraints])
        other_rows, places = _located(self._svm.X, [products.rows for products in scored])
        span = self.span
        w = self.w
        if earlier and earlier.span and _are_same_rows(earlier.span.other_rows, other_rows):
            span = earlier.span
            w = earlier.parts.w
        elif other_rows is not None:
            span = Span(self._svm, other_rows)
            w = self._new_variable(span)

        # Equal rows share a constant, unless the user gave them different names.
        training = cp.Constant(span.training, name="phi(X)")
        matrices: list[FeatureMatrix] = [("X", training)]
        every_row = np.arange(len(span.training)).tobytes()
        constants = {("X", every_row): training, (None, every_row): training}
        replacements = {self.training.id: training @ w}
        for products, rows in zip(scored, places, strict=True):
            name = products.rows_name
            key = (name, rows.tobytes())
            if key not in constants:
                text = name or f"X{len(matrices)}"
                constants[key] = cp.Constant(span.factor[rows], name=f"phi({text})")
                matrices.append((name, constants[key]))
            replacements[products.id] = constants[key] @ w

        restated = _Substitution(self._variables, w, replacements)
        parts = stated.parts
        parts = parts._replace(
            w=w, objective=restated(parts.objective), margins=restated(parts.margins)
        )
        return replace(
            stated,
            parts=parts,
            terms=tuple(map(restated, stated.terms)),
            constraints=tuple(map(restated, stated.constraints)),
            span=span,
            feature_matrices=tuple(matrices),
        )

    def record(self, span: Span, w: cp.Expression) -> None:
        """Give the user's own expressions their values, after a solve wrote to the variable w.

        w holds coordinates in `span`. The variables of other spans get a vector of the same norm,
        which is all that an edit can read from them.
        """
        is_solved = w.value is not None
        self._latest = (span, np.array(w.value)) if is_solved else None
        for other in self._variables:
            if other is not w:
                axis = np.eye(1, other.size)[0]
                other.value = np.linalg.norm(w.value) * axis if is_solved else None

    def value_of(self, products: Products) -> Floats:
        """Return the products of the latest solve's w with the rows of a placeholder."""
        if self._latest is None:
            raise ValueError("With a kernel, only a solve gives the scores a value. Call solve().")
        span, w = self._latest
        if products is self.training:
            return span.training @ w
        _, vectors, coefficients = span.expansion(w).terms(self._svm)
        return KernelMatrix(self._svm.kernel, vectors).times(products.rows, coefficients)

    def _new_variable(self, span: Span) -> cp.Variable:
        """Return a new variable for the coordinates of w in `span`."""
        w = cp.Variable(span.factor.shape[1], name="w")
        self._variables.append(w)
        return w

    def _scored_in(self, edits: Sequence[Node]) -> list[Products]:
        """Return the placeholders in `edits` for rows that the user gave, oldest first."""
        found = {}

        def collect(node: Node, _: Node) -> Node:
            """Note a node if it is a placeholder, and leave it as it is."""
            if isinstance(node, Products) and node is not self.training:
                found[node.id] = node
            return node

        TreeCopy(collect)(list(edits))
        return [found[number] for number in sorted(found)]


class Products(internals.AffAtom):
    """The products of w with some rows in a kernel's feature space, as an affine cvxpy expression.

    It has a value once a primal of that space is solved, and can be compiled only as part of one.
    """

    def __init__(
        self, w: cp.Variable, space: FeatureSpace, rows_name: str | None, rows: Matrix
    ) -> None:
        self.space = space
        self.rows_name = rows_name
        self.rows = rows
        super().__init__(w)

    def get_data(self) -> list[object]:
        """Return the arguments after w, from which cvxpy makes a copy."""
        return [self.space, self.rows_name, self.rows]

    def name(self) -> str:
        """Return this expression as text."""
        return f"phi({self.rows_name or 'rows'}) @ w"

    def shape_from_args(self) -> tuple[int]:
        """Return the shape, which has an entry for each row."""
        return (self.rows.shape[0],)

    def sign_from_args(self) -> tuple[bool, bool]:
        """Return that the products are not known to be positive, nor to be negative."""
        return False, False

    def numeric(self, values: list[Floats]) -> Floats:
        """Return the products at the latest solve, whose w may be longer than that in `values`."""
        return self.space.value_of(self)

    def graph_implementation(self, *_: object, **__: object) -> NoReturn:
        """Refuse to be compiled in a problem that the user put together by hand."""
        raise ValueError(
            "With a kernel, the scores from decision_function cannot enter a cvxpy.Problem of "
            "your own, since w must first expand over their rows. Use subject_to and plus."
        )


class _Substitution:
    """A function that copies a term or a constraint into the coordinates of one variable w.

    Each of the `variables` becomes w, and each placeholder its entry in `replacements`, by id. A
    copy keeps its label, and a constraint shares its multipliers with the original.
    """

    def __init__(
        self,
        variables: Sequence[cp.Variable],
        w: cp.Expression,
        replacements: dict[int, cp.Expression],
    ) -> None:
        self._replacements = replacements
        # The nodes that hold entries of w, each with a vector of the same norm in the new w.
        self._vectors = {id(variable): w for variable in variables}
        self._squares: set[int] = set()  # those of them whose entries are that vector's squares
        self._copy = TreeCopy(self._changed)

    def __call__(self, edit: Node) -> Node:
        copy = self._copy(edit)
        if id(edit) in self._vectors:
            raise _basis_error(edit)
        return copy

    def _changed(self, original: Node, copy: Node) -> Node:
        """Return what replaces `original`, given a `copy` whose other arguments are replaced."""
        if isinstance(original, Products):
            return self._replacements[original.id]
        if any(id(argument) in self._vectors for argument in original.args):
            copy = self._with_new_w(original, copy)
        if copy is not original and getattr(original, "label", None) is not None:
            copy.label = original.label
        if isinstance(original, cp.Constraint):
            copy.dual_variables = original.dual_variables
        return copy

    def _with_new_w(self, original: Node, copy: Node) -> Node:
        """Return the replacement for a node that has entries of w among its arguments.

        A 2-norm is restated. A node that may still lead to one is noted in `_vectors`, and is left
        for that norm to replace. Any other node raises ValueError.
        """
        pairs = zip(original.args, copy.args, strict=True)
        arguments = [self._vectors.get(id(old), new) for old, new in pairs]
        holds_w = [id(argument) in self._vectors for argument in original.args]
        if any(id(argument) in self._squares for argument in original.args):
            if isinstance(original, internals.Sum) and original.is_scalar():
                return cp.sum_squares(arguments[0])
            raise _basis_error(original)

        match original:
            case cp.Pnorm(p=2) if original.is_scalar():
                return cp.norm(arguments[0])
            case cp.quad_over_lin() if original.is_scalar() and not holds_w[1]:
                return cp.quad_over_lin(*arguments)
            case cp.SOC() if original.num_cones() == 1 and not holds_w[0]:
                return cp.SOC(*arguments, constr_id=original.id)
            case internals.Power(p_used=2):
                self._squares.add(id(original))
                vector = arguments[0]
            case internals.NegExpression() | cp.reshape():
                vector = arguments[0]
            case internals.Hstack():
                vector = cp.hstack([cp.vec(argument, order="F") for argument in arguments])
            case cp.multiply() if sum(holds_w) == 1:
                place = holds_w.index(True)
                vector = _scalar(arguments[1 - place], original) * arguments[place]
            case internals.DivExpression() if not holds_w[1]:
                vector = arguments[0] / _scalar(arguments[1], original)
            case _:
                raise _basis_error(original)
        self._vectors[id(original)] = vector
        return original


def _scalar(factor: cp.Expression, product: cp.Expression) -> cp.Expression:
    """Return the scalar that cvxpy has broadcast to `factor`, or refuse the `product` with w."""
    scalar = factor.args[0] if isinstance(factor, internals.Promote) else factor
    if not scalar.is_scalar():
        raise _basis_error(product)
    return scalar


def _basis_error(node: Node) -> ValueError:
    """Return the error for an expression or a constraint that reads single entries of w."""
    return ValueError(
        f"`{shortened(node)}` reads single entries of w. With a kernel they have no meaning: w "
        "lies in a feature space whose basis is arbitrary. An edit can use the scores, "
        "primal.decision_function(X), and the 2-norm, cvxpy.norm(w) or cvxpy.sum_squares(w)."
    )


def _located(X: Matrix, row_sets: Sequence[Matrix]) -> tuple[Matrix | None, list[Indices]]:
    """Return the distinct rows of `row_sets` that X lacks, if any, and where each set's rows are.

    The places count through X, and then through those other rows.
    """
    if not row_sets:
        return None, []
    n = X.shape[0]
    rows = reduce(joined, row_sets, X)
    numbers = np.arange(rows.shape[0])
    # The samples of a kernel function may be objects that cannot be compared.
    first = first_duplicates(rows, np.zeros(len(numbers))) if is_numeric_table(rows) else numbers
    is_kept = (first == numbers) | (numbers < n)
    places = (np.cumsum(is_kept) - 1)[first]
    others = np.flatnonzero(is_kept)[n:]
    ends = np.cumsum([part.shape[0] for part in row_sets])
    by_set = np.split(places[n:], ends[:-1])
    # A set that is X itself keeps its own places, even where X repeats a row.
    by_set = [numbers[:n] if np.array_equal(part, first[:n]) else part for part in by_set]
    return rows[others] if others.size else None, by_set


def _are_same_rows(rows: Matrix | None, others: Matrix | None) -> bool:
    """Return whether two sets of rows, either of which may be None, are known to be equal."""
    if rows is None or others is None:
        return rows is others
    is_comparable = rows.shape == others.shape and is_numeric_table(rows)
    return is_comparable and are_equal(rows, others)
