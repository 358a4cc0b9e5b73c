"""A cvxpy expression as a formula, either as a whole or as its entry at some indices.

Sums over the training rows are written with an index, as in ``sum_i alpha_i y_i x_i``. An atom that
has no notation of its own is written as a call.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from itertools import chain, count

import cvxpy as cp
import numpy as np

from svmopt.display.formulas import (
    ELLIPSIS,
    GREEK,
    ONE,
    ZERO,
    Binding,
    Formula,
    call,
    fill,
    joined,
    number,
    over,
    words,
)
from svmopt.display.sheets import require_printable
from svmopt.display.words import shown
from svmopt.duality import internals
from svmopt.duality.printing import atoms
from svmopt.duality.printing.data import DataNotation
from svmopt.duality.printing.leaves import ONES, Leaves, as_ratio, fraction, times_ones
from svmopt.duality.printing.shapes import (
    At,
    aligned,
    factors_of,
    is_multiple_of,
    is_square_of_number,
    keeps_its_axes,
    relabelled,
    scalar_and_array,
    summands_of,
    unbroadcast,
)
from svmopt.duality.snapshot import Node
from svmopt.duality.symbolic.adjoints import axes_of
from svmopt.duality.symbolic.monomials import plain_number
from svmopt.duality.symbolic.problem import Features

_MOST_NODES = 400  # of one formula, which bounds its length and its depth
_MOST_LISTED = 3  # indices of a slice that LaTeX lists one by one
_SHORT_DENOMINATOR = 100  # one up to this joins the symbols that divide, as in 1/(4 C)


class Writer:
    """Turns the cvxpy expressions of one problem into formulas, with consistent symbols.

    Parameters
    ----------
    names : iterable of str
        The names in the problem, which no generated symbol may take.
    sample_count : int, optional
        The number of training rows. An axis of this length has the index i.
    multipliers : collection of cvxpy.Variable
        They come first in a product, and one that is named by a word is typeset as a lambda.
    aliases : mapping, optional
        An expression to print in the place of a variable, by the variable's `id`.
    features : Features, optional
        The kernel of the problem, if it has one.
    in_feature_space : collection of cvxpy.Variable
        The variables besides w that lie in the kernel's feature space, and so have no entries.
    """

    def __init__(
        self,
        names: Iterable[str] = (),
        sample_count: int | None = None,
        multipliers: Collection[cp.Variable] = (),
        aliases: Mapping[int, cp.Expression] | None = None,
        features: Features | None = None,
        in_feature_space: Collection[cp.Variable] = (),
    ) -> None:
        self._sample_count = sample_count
        self._multipliers = set(map(id, multipliers))
        self._aliases = aliases or {}
        self._leaves = Leaves(names, sample_count, self._multipliers, self._described)
        self._data = DataNotation(self._leaves, features)
        self._has_kernel = features is not None
        self._in_feature_space = [] if features is None else [features.w, *in_feature_space]
        self._letters_in_use: list[str] = []
        self._node_count = 0

    def formula(self, node: cp.Expression, at: At = ()) -> Formula:
        """Return the formula of an expression, or of its entry at the index letters `at`."""
        self._node_count = 0
        return self._walk(node, at if at and not any(at) else aligned(at, node))

    @contextmanager
    def indices(self, shape: tuple[int, ...]) -> Iterator[At]:
        """Reserve an index letter for each axis of a shape that is longer than 1."""
        start = len(self._letters_in_use)
        at = []
        for size in shape:
            usual = "ijklmpqr" if size == self._sample_count else "jklmpqr"
            letters = chain(usual, (f"j{k}" for k in count(1)))
            letter = next(filter(self._is_free_letter, letters)) if size > 1 else ""
            self._letters_in_use.append(letter)
            at.append(letter)
        try:
            yield tuple(at)
        finally:
            del self._letters_in_use[start:]

    def call(self, node: Node) -> Formula:
        """Return an atom or a constraint as a call by cvxpy's name, with any settings."""
        parts = [self._walk(argument) for argument in node.args]
        settings = list(node.get_data() or ())
        if isinstance(node, cp.Constraint):
            settings.pop()  # the last is its id
        defaults = (None, False, getattr(node, "max_denom", None))
        while settings and any(settings[-1] is value for value in defaults):
            settings.pop()
        for setting in settings:
            is_formula = isinstance(setting, cp.Expression)
            parts.append(self._walk(setting) if is_formula else words(shown(setting)))
        return call(type(node).__name__.removesuffix("Approx"), *parts)

    def is_free(self, name: str) -> bool:
        """Return whether a name is neither the problem's nor that of a symbol printed so far."""
        return self._leaves.is_free(name)

    def _is_free_letter(self, letter: str) -> bool:
        """Return whether a letter is neither an index in use nor a name in the problem."""
        is_kernel = letter == "k" and self._has_kernel
        return letter not in self._letters_in_use and self._leaves.is_free(letter) and not is_kernel

    def _described(self, node: cp.Expression) -> Formula:
        """Return the formula of an expression in a definition, whose variables are mere letters."""
        for variable in node.variables():
            self._leaves.add_dummy(variable)
        return self._walk(unbroadcast(node), is_repeated=True)

    def _walk(self, node: Node, at: At = (), *, is_repeated: bool = False) -> Formula:
        """Return the formula of an expression, or of its entry at `at`.

        With `is_repeated`, an array of equal numbers is written as that number.
        """
        self._node_count += 1
        require_printable(self._node_count, _MOST_NODES, "symbols in one formula")
        node = self._aliases.get(id(node), node)
        if not (
            isinstance(node, cp.Expression) and (node.args or isinstance(node, internals.Leaf))
        ):
            return words(type(node).__name__)
        value = plain_number(node)
        if value is not None and (at or is_repeated or node.size == 1):
            return fraction(value)
        if any(node is vector for vector in self._in_feature_space):
            return self._data.feature_vector(node)
        if isinstance(node, internals.Leaf):
            whole = (
                self._data.matrix(node)
                if self._data.has_features(node)
                else self._leaves.formula(node)
            )
            return _entry(whole, at)
        if any(isinstance(x, cp.Problem | cp.Constraint) for x in node.args):
            return words(type(node).__name__)
        return self._entrywise(node, at) or self._reduction(node, at) or self._array(node, at)

    def _entrywise(self, node: cp.Expression, at: At) -> Formula | None:
        """Return the formula of an atom that acts on each entry, and None for any other atom."""
        u = node.args[0]
        match node:
            case cp.AddExpression():
                return sum((self._operand(part, at, node) for part in node.args), ZERO)
            case internals.NegExpression() | cp.multiply() | internals.DivExpression():
                return self._product(node, at)
            case cp.Power() | cp.quad_over_lin() if is_square_of_number(node):
                return self._product(node, at)
            case internals.Promote() | cp.broadcast_to():
                if at:
                    return self._walk(u, aligned(at, u))
                if u.size > 1 and node.ndim > 2:
                    return self._by_entry(node)
                return atoms.repeated(self._walk(u), u.shape, node.shape)
            case cp.reshape() if keeps_its_axes(node) and (at or node.size == 1):
                return self._walk(u, relabelled(at, u.shape))
            case cp.transpose() if at and node.ndim == 2 and node.axes is None:
                return self._walk(u, at[::-1])
            case internals.Wrap():
                return self._walk(u, at)
            case cp.Power() if isinstance(self._aliases.get(id(_without_clipping(u))), cp.Power):
                root = self._aliases[id(_without_clipping(u))]  # the q-th power of xi**(p - 1)
                return self._walk(root.args[0], at) ** fraction(root.p_used + 1)
            case internals.Elementwise():
                parts = [
                    self._walk(x, aligned(at, x), is_repeated=True)
                    for x in map(unbroadcast, node.args)
                ]
                found = atoms.entrywise(
                    node, parts, self._walk, is_entry=bool(at) or node.size == 1
                )
                return found or _entry(self.call(node), at)
        return None

    def _operand(self, part: cp.Expression, at: At, whole: cp.Expression) -> Formula:
        """Return a term of a sum. A symbol that is added to each entry has a 1 in LaTeX alone."""
        value, above, below = factors_of(part)
        if not above and not below:
            return fraction(float(value))
        if at or whole.size == 1 or any(x.size > 1 for x in above + below):
            return self._walk(part, aligned(at, part))
        scalar = self._walk(part, part.ndim * ("",))
        return replace(scalar, latex=(scalar * ONES).latex)

    def _product(self, node: cp.Expression, at: At) -> Formula:
        """Return a product or quotient with its numbers folded, and its constants first."""
        value, above, below = factors_of(node)
        if not value:
            return ZERO
        is_scalar = bool(at) or node.size == 1
        arrays = [] if is_scalar else [x for x in above if x.size > 1]
        divisors = [] if is_scalar else [x for x in below if x.size > 1]
        scalars = [x for x in above if is_scalar or x.size == 1]
        scalars.sort(
            key=lambda x: (x.size > 1 or not x.is_constant(), id(x) not in self._multipliers)
        )

        size = abs(value)
        dividing = [self._walk(x, aligned(at, x)) for x in below if is_scalar or x.size == 1]
        dividing.sort(key=lambda x: not re.fullmatch(GREEK, x.text))  # as in 1/(nu n)
        ratio = (
            size if dividing and size.denominator <= _SHORT_DENOMINATOR else as_ratio(float(size))
        )
        numerator = number(float(size) if ratio is None else ratio.numerator)
        denominator = reduce(
            Formula.__mul__, dividing, number(1 if ratio is None else ratio.denominator)
        )
        # A plain symbol or an entry goes into the fraction, and anything longer stands behind it.
        behind = ONE
        for x in scalars:
            formula = self._walk(x, aligned(at, x))
            if behind == ONE and (x.is_constant() or not x.args or x.size > 1):
                numerator = numerator * formula
            else:
                behind = behind * formula
        product = numerator / denominator * behind

        if not is_scalar:
            shape, *others = {x.shape for x in arrays + divisors} or {node.shape}
            if others or (shape != node.shape and node.ndim > 2):
                return self._by_entry(node)
            factors = [self._walk(x) for x in arrays] or [times_ones(ONE, shape)]
            array = reduce(lambda x, z: atoms.operation(x, ".*", z), factors)
            for divisor in divisors:
                array = atoms.operation(array, "./", self._walk(divisor))
            product = product * atoms.repeated(array, shape, node.shape)
        return -product if value < 0 else product

    def _reduction(self, node: cp.Expression, at: At) -> Formula | None:
        """Return the formula of a sum, a maximum or a norm over some axes; None for other atoms."""
        if not isinstance(node, atoms.REDUCTIONS):
            return None
        if node.size > 1 and not at:
            return self._by_entry(node)
        u = node.args[0]
        axes = axes_of(node)
        if isinstance(node, cp.Sum):
            scalar, array = scalar_and_array(u)
            if scalar is not None:
                return self._walk(scalar * cp.sum(array, node.axis, node.keepdims), at)
        kept = iter(filter(None, at))
        outer = [
            "" if axis in axes or size == 1 else next(kept) for axis, size in enumerate(u.shape)
        ]
        if not isinstance(node, atoms.INDEXED):
            line = tuple(":" if axis in axes else letter for axis, letter in enumerate(outer))
            squared = None if at else self._squared_norm(node)
            return atoms.of_array(
                node, squared, lambda: self._line(u, line if at else ()), self._walk
            )

        with self.indices(tuple(u.shape[axis] for axis in axes)) as letters:
            for axis, letter in zip(axes, letters, strict=True):
                outer[axis] = letter
            entry = self._walk(u, aligned(tuple(outer), u))
        return atoms.of_entries(node, entry, "".join(letters))

    def _line(self, u: cp.Expression, line: At) -> Formula:
        """Return a whole array, or the row or column of it that `line` marks with a colon."""
        if not line:
            is_flattened = isinstance(u, cp.reshape) and u.ndim == 1
            return self._walk(u.args[0] if is_flattened else u)
        row = self._data.row(u, line[0]) if line[1:] == (":",) and line[0] else None
        return row or _entry(
            self._walk(u), (",".join(letter or "0" for letter in line),), is_word=True
        )

    def _squared_norm(self, node: cp.Expression) -> Formula | None:
        """Return ``alpha' A alpha`` for the square of the Euclidean norm `node` of a sum of rows.

        Returns None for any other atom, and for a linear model wherever the sum reads better.
        """
        is_square = isinstance(node, cp.quad_over_lin)
        if not (is_square or (isinstance(node, cp.Pnorm) and node.p == 2)):
            return None
        matrices = []
        weights = []
        for summand in summands_of(node.args[0]):
            scalar, product = scalar_and_array(summand)
            matrix = _transposed_factor(product)
            if matrix is None:
                return None
            matrices.append(matrix)
            weights.append(product.args[1] if scalar is None else scalar * product.args[1])

        has_kernel = all(map(self._data.has_features, matrices))
        if len(matrices) == 1 and (has_kernel or is_square):
            found = self._quadratic_form(matrices[0], weights[0], has_kernel)
            if found is not None:
                return found
        if not has_kernel:
            return None
        c, K = self._data.joint_gram(matrices, atoms.stacked(map(self._walk, weights)))
        return c.dot(K) * c

    def _quadratic_form(
        self, matrix: cp.Expression, weight: cp.Expression, has_kernel: bool
    ) -> Formula | None:
        """Return ``|matrix' weight|²`` by the Gram matrix of the training rows, or None."""
        labels = None
        match weight:
            case cp.multiply(args=[cp.Constant(ndim=1) as y, rest]) if plain_number(y) is None:
                labels = self._walk(y)
                weight = rest
        parts = [factors_of(part) for part in summands_of(weight)]
        is_plain = all(
            x.args == [] and x.variables() for part in parts for x in part.above or [weight]
        )
        if not (has_kernel or (is_plain and matrix.shape[0] == self._sample_count)):
            return None
        gram = self._data.gram(matrix, labels)
        alpha = self._walk(weight)
        return None if gram is None else alpha.dot(gram) * alpha.grouped(Binding.POWER)

    def _array(self, node: cp.Expression, at: At) -> Formula:
        """Return the formula of an atom that takes whole arrays, or that of its entry at `at`."""
        u = node.args[0]
        match node:
            case cp.MulExpression():
                return self._matrix_product(u, node.args[1], at)
            case internals.index() | internals.special_index():
                whole = self._indexed(u, internals.key_of(node))
            case cp.reshape() if keeps_its_axes(node) and node.shape[0] == u.size == node.size:
                whole = self._walk(u if u.shape[0] == u.size else u.T)  # every vector is a column
            case _:
                whole = atoms.of_arrays(node, self._walk) or self.call(node)
        return _entry(whole, at)

    def _matrix_product(self, left: cp.Expression, right: cp.Expression, at: At) -> Formula:
        """Return ``left @ right`` or its entry, by the rows of the data where they have symbols."""
        if left.ndim == 1 and right.ndim == 2:  # every vector is a column
            return self._matrix_product(_transpose(right), left, at)
        if left.ndim == right.ndim == 1:
            has_no_entries = any(
                is_multiple_of(x, vector)
                for x in (left, right)
                for vector in self._in_feature_space
            )
            if has_no_entries or (left.size != self._sample_count and plain_number(left) is None):
                return self._walk(left).dot(self._walk(right))
            return self._walk(cp.sum(cp.multiply(left, right)))

        if right.ndim == 1 and at:
            row = self._data.row(left, at[0]) if at[0] else None
            if row is not None:
                return self._walk(right).dot(row)
        if right.ndim == 1 and isinstance(left, cp.transpose) and right.size == self._sample_count:
            with self.indices(right.shape) as (i,):
                row = self._data.row(left.args[0], i) if i else None
                if row is not None:
                    return _entry(over("sum", self._walk(right, (i,)) * row, i), at)
        return _entry(self._factor(left) * self._walk(right), at)

    def _factor(self, matrix: cp.Expression) -> Formula:
        """Return the left factor of a matrix product, which may be called X if it has no name."""
        data = matrix.args[0] if isinstance(matrix, cp.transpose) else matrix
        if isinstance(data, cp.Constant):
            self._data.matrix(data)
        return self._walk(matrix)

    def _by_entry(self, node: cp.Expression) -> Formula:
        """Return an array as the family of its entries, as in ``[max_j M_ij]_i``."""
        with self.indices(node.shape) as at:
            entry = self._walk(node, at)
        return fill("[%s]", r"\left[%s\right]", entry).sub("".join(at))

    def _indexed(self, u: cp.Expression, key: object) -> Formula:
        """Return the formula ``u[key]``, which counts from 0 as Python does."""
        keys = key if isinstance(key, tuple) else (key,)
        is_plain = len(keys) <= u.ndim and all(
            isinstance(k, slice | int | np.integer) for k in keys
        )
        lengths: Sequence[int | None] = u.shape if is_plain else len(keys) * [None]
        index = joined(map(self._key, keys, lengths))
        x = self._walk(u).grouped(Binding.ATOM)
        # In LaTeX, entry 2 of lambda would look like the symbol lambda2.
        is_taken = not all(self.is_free(x.text + link + index.latex) for link in ("", "_"))
        if isinstance(u, internals.Leaf) and u.ndim == len(keys) and not is_taken:
            return replace(
                x.sub(index.latex), text=f"{x.text}[{index.text}]", where=x.where + index.where
            )
        has_subscript = "_{" in x.latex and not x.latex.endswith(r"\right)")
        return fill("%s[%s]", "(%s)_{%s}" if has_subscript or is_taken else "%s_{%s}", x, index)

    def _key(self, key: object, length: int | None) -> Formula:
        """Return one index, slice or array of indices on an axis of this length, if that is known.

        A slice is written as in Python, and in LaTeX as the set of its indices.
        """
        if isinstance(key, slice):
            ends = [key.start, key.stop] if key.step is None else [key.start, key.stop, key.step]
            text = ":".join("" if end is None else str(end) for end in ends)
            if length is None or text == ":":
                return Formula(text, text.replace(":", "{:}"))
            indices = range(length)[key]
            first = indices[: 1 if indices.step == 1 else 2]
            listed = [*first, r"\dots", indices[-1]] if len(indices) > _MOST_LISTED else indices
            return Formula(text, rf"\{{{','.join(map(str, listed))}\}}")
        if key is None or key is Ellipsis:
            return words("None") if key is None else ELLIPSIS
        array = np.asarray(key)
        if array.dtype == bool:
            return joined(self._key(part, None) for part in array.nonzero())
        if array.ndim:
            return self._leaves.indices(array)
        return Formula(str(array), str(array % length if length else array))


def _entry(whole: Formula, at: At, *, is_word: bool = False) -> Formula:
    """Return the entry of an array at some index letters, or the whole array if there are none."""
    index = "".join(at)
    if not index:
        return whole
    if (whole.binding < Binding.ATOM and not whole.text.endswith("*")) or whole.text.endswith("]"):
        whole = fill("(%s)", r"\left(%s\right)", whole)
    entry = whole.sub(index)
    return replace(entry, text=f"{whole.text}[{index}]") if is_word else entry


def _without_clipping(node: cp.Expression) -> cp.Expression:
    """Return x for ``max(x, 0)`` or ``|x|``, and any other expression as it is."""
    is_clipped = isinstance(node, cp.maximum) and plain_number(unbroadcast(node.args[-1])) == 0
    return node.args[0] if is_clipped or isinstance(node, cp.abs) else node


def _transpose(matrix: cp.Expression) -> cp.Expression:
    """Return the transpose of a matrix, without two transpositions in a row."""
    return matrix.args[0] if isinstance(matrix, cp.transpose) else matrix.T


def _transposed_factor(node: cp.Expression) -> cp.Expression | None:
    """Return X if an expression is ``X.T @ v`` for a constant X and a vector v, and else None."""
    if type(node) is not cp.MulExpression or node.args[1].ndim != 1:
        return None
    left = node.args[0]
    return left.args[0] if isinstance(left, cp.transpose) and left.is_constant() else None
