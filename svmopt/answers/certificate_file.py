"""Writing the certificate file that `svmopt/recheck.py` checks.

The format is in docs/reference/certificate-file.md. No number in the file comes from the checker,
which is asked only whether the finished file is within its size limits.
"""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from svmopt import recheck
from svmopt.data.arrays import Matrix
from svmopt.data.kernels import RBF, Kernel, Polynomial
from svmopt.kkt.proofs.exact_points import Entries, exact_points
from svmopt.kkt.proofs.kernel_error import has_no_formula
from svmopt.problems.classification import SVM, NuSVM, OneClassSVM
from svmopt.problems.form import Constraints
from svmopt.problems.point import Point
from svmopt.problems.regression import SVR
from svmopt.problems.statement import Statement
from svmopt.storage import files
from svmopt.storage.values import JsonObject

FORMAT = "svmopt-certificate"
VERSION = 1
_TOO_LONG = 10**recheck.MAX_DIGITS

Builtin = SVM | NuSVM | OneClassSVM | SVR


def save(svm: Statement, point: Point, lower: float, upper: float, path: files.FilePath) -> None:
    """Write a certificate of the bounds that `certify` proved from `point`, whole or not at all.

    Raises ValueError if the checker could not check it.
    """
    if type(svm) not in (SVM, NuSVM, OneClassSVM, SVR):
        raise ValueError(
            f"A saved certificate states an SVM, NuSVM, OneClassSVM or SVR, and the checker does "
            f"not know {type(svm).__name__}. State the problem as one of those."
        )
    assert isinstance(svm, Builtin)
    if has_no_formula(svm.kernel):
        raise ValueError(
            "A certificate cannot be saved with a precomputed kernel or a kernel function, which "
            "the checker could not prove positive semidefinite. Use the linear kernel, "
            "Polynomial or RBF."
        )
    X = svm.loaded("Certificate.save").X
    if max(X.size, X.shape[0]) > recheck.MAX_NUMBERS:  # the size of a sparse X is its non-zeros
        raise _too_large(f"it is too large: the limit is {recheck.MAX_NUMBERS:,} values")

    costs, q = _exact_costs_and_q(svm)
    costs += [math.inf] * (len(point.form) - len(costs))  # added constraints allow no slack
    found = exact_points(point, svm.X, svm.kernel, costs, q)
    document = {
        "format": FORMAT,
        "version": VERSION,
        # The bounds in a pickle from another release or machine may differ in their last digits.
        "lower": _number(min(lower, found.lower)),
        "upper": _number(max(upper, found.upper)),
        "names": _names(svm),
        "problem": _problem(svm, X, point.form.added),
        "primal": None if found.primal is None else _primal(svm, *found.primal, len(point.w)),
        "dual": None if found.alpha is None else {"alpha": _vector(found.alpha, len(costs))},
    }
    text = _text(document)
    try:
        recheck.read(f"{text}\n".encode())
    except ValueError as error:
        raise _too_large(str(error)) from None
    files.write_text(text, path)


def _too_large(cause: str) -> ValueError:
    """Return the error for a certificate that the checker would refuse for this cause."""
    return ValueError(
        f"The certificate was not saved, since the checker would refuse it: {cause}. Use fewer "
        "rows or columns, or with a kernel fewer support vectors or a lower degree."
    )


def _text(value: Any, indent: str = "") -> str:
    """Return JSON with a line for each member of the two outer levels, and for each row of X."""
    inner = indent + "  "
    if isinstance(value, dict) and len(indent) <= 2:
        lines = [f'{inner}"{name}": {_text(member, inner)}' for name, member in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], list | dict):
        lines = [inner + _text(row, inner) for row in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def is_certificate(path: files.FilePath) -> bool:
    """Return whether the file at `path` starts as `save` starts one."""
    start = f'{{\n  "format": "{FORMAT}"'.encode()
    with open(path, "rb") as file:
        return file.read(len(start)) == start


def _names(svm: Builtin) -> JsonObject:
    """Return the user's names of the classes -1 and +1 and of the columns, or None for either."""
    classes = list(map(str, svm.classes)) if isinstance(svm, SVM | NuSVM) else None
    return {"classes": classes, "features": svm.feature_names}


def _problem(svm: Builtin, X: Matrix, added: Constraints | None) -> JsonObject:
    """Return the problem as its user stated it, with the data X in memory."""
    penalty = svm.form.penalty
    labels = {} if isinstance(svm, OneClassSVM) else {"y": _numbers(svm.y.tolist())}
    return {
        **_parameters(svm),
        "kernel": _kernel(svm.kernel),
        "l1": _number(penalty.l1),
        "l2": _number(penalty.l2),
        "features": X.shape[1],
        "X": _rows(X),
        **labels,
        "sample_weight": _numbers(svm.sample_weight.tolist()),
        "constraints": _constraints(svm, added) if added else [],
    }


def _parameters(svm: Builtin) -> JsonObject:
    """Return the kind of problem, and the parameters of that kind."""
    if isinstance(svm, NuSVM | OneClassSVM):
        kind = "nu-svm" if isinstance(svm, NuSVM) else "one-class"
        return {"kind": kind, "nu": _number(_nu(svm))}
    if isinstance(svm, SVR) and svm.nu is not None:
        return {"kind": "nu-svr", "C": _number(svm.C), "nu": _number(svm.nu)}
    shared = {"C": _number(svm.C), "p": _number(svm.p), "intercept": svm.intercept}
    if isinstance(svm, SVR):
        return {"kind": "svr", **shared, "epsilon": svm.epsilon}
    return {"kind": "svm", **shared}


def _kernel(kernel: Kernel) -> JsonObject:
    """Return the name and the parameters of the linear, polynomial or RBF kernel."""
    if isinstance(kernel, RBF):
        return {"name": "rbf", "gamma": kernel.gamma}
    if isinstance(kernel, Polynomial):
        parameters = {"degree": kernel.degree, "gamma": kernel.gamma, "coef0": kernel.coef0}
        return {"name": "polynomial", **parameters}
    return {"name": "linear"}


def _constraints(svm: Builtin, added: Constraints) -> list[JsonObject]:
    """Return each added inequality, with its coefficients of w and of b, rho or epsilon."""
    constraints = []
    for normal, g, h in zip(_rows(added.G), added.g, added.h, strict=True):
        scalars = {name: _number(_dot(g, column)) for name, column in svm.intercepts.items()}
        constraints.append({"w": normal, **scalars, "at_least": _number(h)})
    return constraints


def _primal(svm: Builtin, w: Entries, b: list[Fraction], length: int) -> JsonObject:
    """Return w, which has this length, and the form's intercepts as b, rho or epsilon."""
    primal: JsonObject = {"w": _vector(w, length)}
    for name, column in svm.intercepts.items():  # these columns are orthogonal
        primal[name] = _number(_dot(b, column) / _dot(column, column))
    return primal


def _exact_costs_and_q(svm: Builtin) -> tuple[list[Fraction | float], list[Fraction]]:
    """Return the costs of the rows of ``svm.form``, and its q, without their rounding."""
    weights = [Fraction(weight) for weight in svm.sample_weight[svm.form.index].tolist()]
    total = _total(svm.sample_weight)
    if isinstance(svm, OneClassSVM):
        return [weight / (_nu(svm) * total) for weight in weights], [Fraction(1)]
    if isinstance(svm, NuSVM):
        return [weight / total for weight in weights], [_nu(svm) / 2, -_nu(svm) / 2]
    q = [Fraction(0)] * len(svm.form.q)
    if math.isinf(svm.C):
        return [math.inf if weight else weight for weight in weights], q
    C = Fraction(svm.C)
    if isinstance(svm, SVR) and svm.nu is not None:
        half = C * Fraction(svm.nu) * total / 2
        q = [half, -half]
    return [C * weight for weight in weights], q


def _nu(svm: NuSVM | OneClassSVM) -> Fraction:
    """Return nu, or the largest feasible nu if it exceeds that, as it may by rounding."""
    if isinstance(svm, OneClassSVM):
        return Fraction(svm.nu)
    totals = [_total(svm.sample_weight[svm.y == y]) for y in (-1, 1)]
    return min(Fraction(svm.nu), 2 * min(totals) / sum(totals))


def _total(values: Iterable[float]) -> Fraction:
    """Return the exact sum of some floats."""
    return sum(map(Fraction, values), Fraction(0))


def _dot(u: Iterable[Fraction | float], v: Iterable[float]) -> Fraction:
    """Return the exact inner product of two vectors."""
    return sum((Fraction(a) * Fraction(b) for a, b in zip(u, v, strict=True)), Fraction(0))


def _rows(X: Matrix) -> list[Any]:
    """Return each row of a dense matrix as an array, or of a CSR matrix as entries by column."""
    if not sparse.issparse(X):
        return [_numbers(row) for row in X.tolist()]
    columns = np.split(X.indices, X.indptr[1:-1])
    values = np.split(X.data, X.indptr[1:-1])
    return [
        dict(zip(map(str, at.tolist()), _numbers(row.tolist()), strict=True))
        for at, row in zip(columns, values, strict=True)
    ]


def _vector(entries: Entries, length: int) -> list[float | str] | JsonObject:
    """Return a vector as an array or, if most of it is 0, as its non-zero entries by index."""
    if 2 * len(entries) < length:
        return {str(j): _number(entry) for j, entry in entries.items()}
    return _numbers(entries.get(j, 0.0) for j in range(length))


def _numbers(values: Iterable[Fraction | float]) -> list[float | str]:
    """Return each value as `_number` does."""
    return [_number(value) for value in values]


def _number(value: Fraction | float) -> float | str:
    """Return a value exactly: as a JSON number if it is a float64, or as "2/3", "inf" or "-inf"."""
    if isinstance(value, Fraction) and (abs(value) > sys.float_info.max or float(value) != value):
        if max(abs(value.numerator), value.denominator) >= _TOO_LONG:
            raise _too_large(f"it has a fraction of over {recheck.MAX_DIGITS:,} digits")
        return f"{value.numerator}/{value.denominator}"
    value = float(value)
    if math.isinf(value):
        return str(value)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
