"""The machines of several classes as members of the model file, and back.

They share one table of support vectors. On sparse data that table is often far smaller than a w for
each pair of classes, and it is then written in their place.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.data.kernels import Kernel, Precomputed
from svmopt.models import machines as committees
from svmopt.models.machines import Committee, laid_out, normals_of
from svmopt.models.multiclass import MulticlassModel
from svmopt.problems.multiclass import MulticlassScheme
from svmopt.storage.values import Member, from_matrix, from_vector

_SCHEMES = ("ovo", "ovr")
_ROUNDING = 1e-10  # how far a score, and the objective as a share, may move when w is summed again


def voting_data(model: MulticlassModel) -> dict[str, Any]:
    """Return the member ``voting``."""
    return {"scheme": _SCHEMES[model.scheme.against_rest], "break_ties": model.break_ties}


def machines_data(model: MulticlassModel) -> dict[str, Any]:
    """Return the members ``support`` and ``machines``."""
    committee, order = model.committee, np.argsort(model.support)
    codes, places, are_summed = committee.codes[order], np.argsort(order), _are_summed(model)
    machines = []
    for k, (own, beta, b, w, _) in enumerate(committee.members()):
        increasing = np.argsort(places[own])
        own, beta = places[own][increasing], beta[increasing]
        y = model.scheme.sides(k, codes[own])
        rho = {} if model.rhos is None else {"rho": float(model.rhos[k])}
        machine: dict[str, Any] = {"b": b, **rho}
        machine["w"] = None if w is None or are_summed[k] else from_vector(w)
        machine |= {"constant": True} if k in model.constants else {}
        machine |= {"support": own.tolist(), "alpha": (y * beta).tolist()}
        machines.append(machine | {"y": y.astype(int).tolist()})
    has_vectors = any(are_summed) or not isinstance(model.kernel, Precomputed | None)
    vectors = from_matrix(committee.landmarks[order]) if has_vectors else None
    support = {"rows": model.support[order].tolist(), "classes": codes.tolist(), "vectors": vectors}
    return {"support": support, "machines": machines}


def read_machines(
    root: Member, kernel: Kernel, size: int, n: int, d: int, has_rho: bool
) -> dict[str, Any]:
    """Return the arguments of a `MulticlassModel` that hold its machines and their vote."""
    voting, support = root["voting"], root["support"]
    scheme = MulticlassScheme(size, voting["scheme"].choice(_SCHEMES) == "ovr")
    machines = root["machines"].objects(len(scheme))
    rows = support["rows"].increasing(n)
    codes = support["classes"].indices(size, len(rows))
    points = rows if isinstance(kernel, Precomputed) else None
    if points is None and (kernel is not None or not support["vectors"].is_null):
        points = support["vectors"].matrix(len(rows), d)

    members = []
    for k, machine in enumerate(machines):
        own = machine["support"].increasing(len(rows))
        alpha, y = (machine[key].floats(len(own)) for key in ("alpha", "y"))
        is_sided = y.all() and np.array_equal(y, scheme.sides(k, codes[own]))
        machine["y"].require(is_sided, "the side that each row's class takes in this contest")
        w = None
        if kernel is None:
            is_summed = points is not None and machine["w"].is_null
            w = _summed(points, own, alpha * y) if is_summed else machine["w"].vector(d)
        members.append(committees.Member(own, alpha * y, machine["b"].number(), w))
    order, counts, coefficients = laid_out(scheme, codes, members)
    committee = Committee(
        scheme, kernel, counts, None if points is None else points[order], coefficients,
        np.array([member.b for member in members]), normals_of(members),
        tuple(k for k, machine in enumerate(machines) if machine.flag("constant")),
    )  # fmt: skip
    return {
        "committee": committee,
        "support": rows[order],
        "break_ties": voting["break_ties"].of(bool, "true or false"),
        "rhos": _rhos(machines) if has_rho else None,
    }


def _rhos(machines: Sequence[Member]) -> Floats:
    return np.array([machine["rho"].number() for machine in machines])


def _are_summed(model: MulticlassModel) -> list[bool]:
    """Return which machines leave w to sparse support vectors, if that takes fewer numbers."""
    committee, points = model.committee, model.committee.landmarks
    never = [False] * len(model.scheme)
    is_priced = model.rhos is None and math.isfinite(model.C)
    if model.kernel is not None or not (is_priced and sparse.issparse(points)):
        return never
    price, are_summed, saved = model.C * model.sample_weight.max(), [], 0
    for own, beta, _, normal, _ in committee.members():
        w = np.asarray(normal)
        moves = abs(points @ (w - _summed(points, own, beta)))
        is_near = moves.max(initial=0) <= _ROUNDING and price * moves[own].sum() < _ROUNDING * w @ w
        are_summed.append(bool(is_near))
        saved += is_near * np.count_nonzero(w)
    return are_summed if points.nnz < saved else never


def _summed(points: Matrix, own: Indices, beta: Floats) -> Floats:
    return beta @ points[own]
