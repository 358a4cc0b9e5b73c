"""The notation of single cvxpy atoms, given the formulas of their arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import cvxpy as cp

from svmopt.display.formulas import (
    INFINITY,
    ONE,
    TWO,
    Binding,
    Formula,
    absolute,
    call,
    fill,
    joined,
    norm,
    over,
    phrase,
    relation,
    symbol,
    words,
)
from svmopt.duality import internals
from svmopt.duality.printing.leaves import fraction, times_ones

#: A function from a cvxpy expression to its formula.
Write: TypeAlias = Callable[[cp.Expression], Formula]

#: The atoms that reduce axes and are written with an index, as a sum is.
INDEXED = (cp.Sum, cp.max, cp.min, cp.log_sum_exp)
#: All the atoms that reduce axes and have a notation.
REDUCTIONS = (*INDEXED, cp.Pnorm, cp.norm1, cp.norm_inf, cp.quad_over_lin, cp.sum_largest)
_OPERATIONS = {".*": r"\odot", "./": r"\oslash"}


def entrywise(
    atom: cp.Expression, parts: Sequence[Formula], write: Write, *, is_entry: bool
) -> Formula | None:
    """Return the formula of an atom that acts on each entry, or None if it has no notation.

    `parts` are the formulas of its arguments, and `is_entry` says whether those are scalars.
    """
    x = parts[0]
    z = parts[-1]
    match atom:
        case cp.abs():
            return absolute(x)
        case cp.maximum() | cp.minimum():
            return call("max" if isinstance(atom, cp.maximum) else "min", *parts)
        case cp.Power() if atom.p_used == 1 / 2:
            return _root(x)
        case cp.Power() if atom.p_used == -1 and is_entry:
            return ONE / x
        case cp.Power():
            return x ** (write(atom.p) if atom.p_used is None else fraction(float(atom.p.value)))
        case cp.log1p():
            return call("log", ONE + x)
        case cp.logistic():
            return call("log", ONE + call("exp", x))
        case cp.entr() if is_entry:
            return -(x * call("log", x))
        case cp.rel_entr() if is_entry:
            return x * call("log", x / z)
        case cp.huber():
            return call("huber", x, write(atom.M)).defined(_huber_definition())
        case cp.exp() | cp.log() | cp.entr() | cp.rel_entr() | cp.kl_div():
            return call(type(atom).__name__, *parts)
    return None


def of_entries(atom: cp.Expression, entry: Formula, index: str) -> Formula:
    """Return an atom of `INDEXED` from the formula of its argument's entry, and its `index`."""
    if not index:
        return entry
    if isinstance(atom, cp.log_sum_exp):
        return call("log", over("sum", call("exp", entry), index))
    return over({cp.Sum: "sum", cp.max: "max", cp.min: "min"}[type(atom)], entry, index)


def of_array(
    atom: cp.Expression, squared: Formula | None, argument: Callable[[], Formula], write: Write
) -> Formula:
    """Return a norm, a sum of squares or a sum of the largest entries of one array.

    `argument` returns that array's formula. `squared` is a formula for its squared Euclidean norm,
    if it has a better one.
    """
    u = atom.args[0]
    whole = u.args[0] if isinstance(u, cp.reshape) and u.ndim == 1 else u
    is_matrix = sum(size > 1 for size in whole.shape) > 1 and atom.size == 1
    if isinstance(atom, cp.sum_largest):
        return call("sum_largest", argument(), fraction(atom.k)).defined(_largest_definition())
    if isinstance(atom, cp.quad_over_lin):
        divisor = write(atom.args[1])
        return (squared or _euclidean(argument(), is_matrix) ** TWO) / divisor
    if isinstance(atom, cp.Pnorm) and atom.p == 2:
        return _root(squared) if squared else _euclidean(argument(), is_matrix)

    entries = call("vec", argument()) if is_matrix else argument()
    if isinstance(atom, cp.Pnorm):
        return norm(entries, fraction(float(atom.original_p)))
    return norm(entries, ONE if isinstance(atom, cp.norm1) else INFINITY)


def of_arrays(atom: cp.Expression, write: Write) -> Formula | None:
    """Return the formula of any other atom, such as a transpose, or None if it has no notation."""
    u = atom.args[0]
    match atom:
        case cp.transpose() if atom.ndim == 2 and atom.axes is None:
            return _transposed(write(u))
        case cp.reshape() if atom.ndim == 1 and atom.order == "F":
            return call("vec", write(u))
        case internals.Hstack() | internals.Concatenate() if atom.ndim == 1:
            return stacked(map(write, atom.args))
        case cp.QuadForm() if u.is_real():
            x = write(u)
            return x.dot(write(atom.args[1])) * x.grouped(Binding.POWER)
        case cp.normNuc():
            return norm(write(u), Formula("*", "*"))
        case cp.sigma_max():
            return fill("%s_2", "%s_{2}", norm(write(u)))
        case cp.Trace():
            return call("tr", write(u))
    return None


def operation(x: Formula, sign: str, z: Formula) -> Formula:
    """Return the product ".*" or the quotient "./" of two arrays, taken entry by entry."""
    parts = x.grouped(Binding.POWER), z.grouped(Binding.POWER)
    return fill(f"%s {sign} %s", f"%s {_OPERATIONS[sign]} %s", *parts, binding=Binding.ENTRYWISE)


def stacked(parts: Iterable[Formula]) -> Formula:
    """Return the vector that is made of these scalars and vectors, one after another."""
    return fill("[%s]", r"\left[%s\right]", joined(parts, "; ", r";\ "))


def repeated(x: Formula, narrow: tuple[int, ...], wide: tuple[int, ...]) -> Formula:
    """Return a scalar, a row or a column of shape `narrow`, broadcast to the shape `wide`."""
    if narrow == wide:
        return x
    if all(size == 1 for size in narrow):
        return times_ones(x, wide)
    if narrow[-1] == 1:
        return x * _transposed(times_ones(ONE, wide[1:]))
    return times_ones(ONE, wide[:1]) * (x if len(narrow) == 2 else _transposed(x))


def _transposed(x: Formula) -> Formula:
    """Return the transpose of x."""
    return fill("%s'", r"%s^\top", x.grouped(Binding.ATOM), binding=Binding.POWER)


def _euclidean(x: Formula, is_matrix: bool) -> Formula:
    """Return the Euclidean norm of a vector, or the Frobenius norm of a matrix."""
    return norm(x, symbol("F")) if is_matrix else norm(x)


def _root(x: Formula) -> Formula:
    """Return the square root of x."""
    return fill("sqrt(%s)", r"\sqrt{%s}", x)


def _huber_definition() -> Formula:
    """Return the definition of cvxpy's Huber function."""
    u = symbol("u")
    M = symbol("M")
    quadratic = relation(call("huber", u, M), "=", u**TWO)
    linear = TWO * M * absolute(u) - M**TWO
    return phrase(quadratic, " if ", relation(absolute(u), "<=", M), ", and otherwise ", linear)


def _largest_definition() -> Formula:
    """Return the definition of cvxpy's sum of the largest entries."""
    u = symbol("u")
    k = symbol("k")
    return phrase(
        call("sum_largest", u, k), " is the sum of the ", k, words(" largest entries of "), u
    )
