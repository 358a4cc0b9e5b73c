"""The notation for data: the rows x_i of a matrix, a kernel's features, and Gram matrices."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import cvxpy as cp

from svmopt.data.kernels import RBF, Kernel, Polynomial, Precomputed, kernel_name
from svmopt.display.formulas import (
    ONE,
    TWO,
    Formula,
    call,
    fill,
    joined,
    norm,
    number,
    phrase,
    relation,
    symbol,
)
from svmopt.duality.printing.leaves import Leaves
from svmopt.duality.symbolic.described import Described
from svmopt.duality.symbolic.problem import Features


class DataNotation:
    """The symbols for the rows of one problem's matrices, and for their inner products."""

    def __init__(self, leaves: Leaves, features: Features | None) -> None:
        self._leaves = leaves
        self._features = features
        self._rows: dict[int, Formula | None] = {}
        self._grams: dict[object, Formula] = {}
        self._names: dict[int, Formula] = {}  # of the data behind each matrix of features
        for name, matrix in features.matrices if features else ():
            self._names[id(matrix)] = leaves.generated(name) if name else leaves.generated(stem="X")

    def has_features(self, matrix: cp.Expression) -> bool:
        """Return whether a matrix holds a kernel's features."""
        return id(matrix) in self._names

    def matrix(self, matrix: cp.Expression) -> Formula:
        """Return the symbol of a constant matrix, which is phi(X) for a kernel's features."""
        if self.has_features(matrix):
            return self._phi(self._names[id(matrix)])
        return self._leaves.formula(matrix, is_data=True)

    def feature_vector(self, variable: cp.Expression) -> Formula:
        """Return the symbol of a variable in the kernel's feature space, which has no shape."""
        name = replace(self._leaves.formula(variable), where=())
        space = Formula("H", r"\mathcal{H}")
        k = self._kernel(symbol("x"), symbol("z"))
        meaning = phrase(space, " is the feature space of ", k)
        return name.defined(relation(name, "in", space), meaning)

    def row(self, matrix: cp.Expression, index: str) -> Formula | None:
        """Return a row of a matrix as a column vector, such as x_i, or None if it has no symbol."""
        x = self._sample(matrix, index)
        return self._phi(x) if x is not None and self.has_features(matrix) else x

    def gram(self, matrix: cp.Expression, labels: Formula | None) -> Formula | None:
        """Return a symbol for the inner products of a matrix's rows, or None if those have none.

        With the vector `labels`, entry (i, j) is multiplied by its entries i and j.
        """
        x = self._sample(matrix, "i")
        z = self._sample(matrix, "j")
        if x is None or z is None:
            return None
        if (id(matrix), labels) not in self._grams:
            name = self._leaves.generated(*("A", "Q") if labels else ("K", "G"))
            entry = self._kernel(x, z) if self.has_features(matrix) else x.dot(z)
            signs = labels.sub("i") * labels.sub("j") if labels else ONE
            self._grams[id(matrix), labels] = name.defined(
                relation(name.sub("ij"), "=", signs * entry)
            )
        return self._grams[id(matrix), labels]

    def joint_gram(
        self, matrices: Sequence[cp.Expression], parts: Formula
    ) -> tuple[Formula, Formula]:
        """Return c for the vector `parts`, and K for the kernel matrix of several sets of rows.

        `matrices` are the features of those sets, in the order of the entries of c.
        """
        key = tuple(map(id, matrices))
        if key not in self._grams:
            K = self._leaves.generated("K", "G")
            names = joined(self._names[number] for number in key)
            k = self._kernel(symbol("x"), symbol("z"))
            self._grams[key] = K.defined(phrase(K, " holds ", k, " for the rows of ", names))
        if parts not in self._grams:
            c = self._leaves.generated("c", "d")
            self._grams[parts] = c.defined(relation(c, "=", parts))
        return self._grams[parts], self._grams[key]

    def _sample(self, matrix: cp.Expression, index: str) -> Formula | None:
        """Return a row of the data, before any kernel: the matrix's name in lower case, indexed."""
        if id(matrix) not in self._rows:
            self._rows[id(matrix)] = self._row_symbol(matrix)
        x = self._rows[id(matrix)]
        return None if x is None else x.sub(index)

    def _row_symbol(self, matrix: cp.Expression) -> Formula | None:
        """Return the lower case of a matrix's letter, to stand for its rows, if that is free."""
        if not isinstance(matrix, cp.Constant | cp.Parameter) or isinstance(matrix, Described):
            return None
        name = self._names.get(id(matrix)) or self.matrix(matrix)
        lower = name.text[0].lower() + name.text[1:]
        if not re.fullmatch(r"[A-Z]\d*(_\w+)?", name.text) or not self._leaves.is_free(lower):
            return None
        x = self._leaves.generated(lower)
        return x.defined(phrase(x.sub("i"), " is row ", symbol("i"), " of ", name))

    def _phi(self, x: Formula) -> Formula:
        """Return the features of a row, or of each row of a matrix."""
        k = self._kernel(symbol("x"), symbol("z"))
        phi = symbol("phi").defined(phrase(symbol("phi"), " is the feature map of ", k))
        return fill("%s(%s)", "%s(%s)", phi, x)

    def _kernel(self, x: Formula, z: Formula) -> Formula:
        """Return ``k(x, z)``, with the kernel's formula as a definition."""
        assert self._features is not None
        k = fill("k(%s, %s)", "k(%s, %s)", x, z)
        return k.defined(_kernel_definition(self._features.kernel))


def _kernel_definition(kernel: Kernel) -> Formula:
    """Return the formula of a kernel, or its name if it has none."""
    x = symbol("x")
    z = symbol("z")
    match kernel:
        case RBF(gamma):
            value = call("exp", -number(gamma) * norm(x - z) ** TWO)
        case Polynomial(degree, gamma, coef0):
            value = (number(gamma) * x.dot(z) + number(coef0)) ** number(degree)
        case Precomputed():
            return phrase(symbol("k"), " is the precomputed kernel")
        case _:
            return phrase(symbol("k"), f" is the {kernel_name(kernel)}")
    return relation(fill("k(%s, %s)", "k(%s, %s)", x, z), "=", value)
