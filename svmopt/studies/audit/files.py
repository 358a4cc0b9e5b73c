"""A model file of LIBSVM or ThunderSVM, joined to the rows that it was trained on."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix, stacked
from svmopt.data.kernels import Precomputed
from svmopt.data.precomputed import require_square
from svmopt.data.rows import first_duplicates
from svmopt.errors import Message, Remedy
from svmopt.models.training import not_trained_on
from svmopt.problems.classification import OneClassSVM
from svmopt.problems.penalty import ElasticNet
from svmopt.storage.liblinear import LinearFile, Objective
from svmopt.storage.libsvm import ModelFile
from svmopt.storage.serials import bad_serials, is_kernel_matrix, unnumbered
from svmopt.studies.audit.candidate import (
    FORMULATIONS,
    AuditedModel,
    Request,
    not_its_data,
    numeric_labels,
    parameters,
    restated,
    rounding,
    unrecorded,
)
from svmopt.studies.audit.machines import Machine, choose_machines

# Alphas this close, relative to their size, are one bound. And how well a file's digits give it.
_TIE, _PRINTED = 1e-12, 1e-5
_IN_SINGLE = "The support vectors are rows rounded to single precision, as ThunderSVM keeps them."


class _Match(NamedTuple):
    """The rows and the support vectors in groups, each of which a file cannot tell apart."""

    of_rows: Indices
    of_vectors: Indices
    vectors: Matrix  # in the columns of X
    notes: tuple[str, ...] = ()

    @property
    def strays(self) -> Indices:
        """The support vectors that equal no row."""
        return np.flatnonzero(~np.isin(self.of_vectors, self.of_rows))


def from_file(model: ModelFile, request: Request) -> Iterator[AuditedModel]:
    """Restate each chosen machine of a LIBSVM model file."""
    kind, names = FORMULATIONS[model.formulation]
    given = parameters(request.given, names)
    if "C" in names and "C" not in given:
        largest = f"The largest alpha, {abs(model.table).max(initial=0):.6g}"
        raise unrecorded("LIBSVM", "C", f"{largest}, is C if any row is an outlier.")
    if "epsilon" in names and "epsilon" not in given:
        raise unrecorded("LIBSVM", "epsilon")
    X = points = inputs.as_matrix(request.X, copy=False)
    if isinstance(model.kernel, Precomputed):
        X, points = _kernel_and_serials(X)
    n = X.shape[0]
    y, all_weights = numeric_labels(request.y, n), inputs.as_weights(request.sample_weight, n)
    machines = choose_machines(kind, model.labels, y, n, request.classes)
    match = _match(model, points, machines[0].codes)

    for machine in machines:
        weights = all_weights * machine.rows
        stored = machine.coefficients(model.table, model.owners)
        used = np.flatnonzero(stored)
        # Equal rows differ in their weights or their targets, and the larger has the larger alpha.
        ranks, alpha = (y, stored[used]) if kind.classes is None else (weights, abs(stored[used]))
        rows = _deal(match.of_rows, ranks, match.of_vectors[used], alpha)
        if np.any(rows < 0):
            raise _unmatched(model, used[rows.argmin()])
        signed = np.asarray(np.bincount(rows, stored[used], minlength=n), float)
        shown = {"nu": _nu(model, abs(signed), weights, given)} if "nu" in names else {}
        svm = machine.problem(kind, X, weights, kernel=model.kernel, **given | shown)
        w = stored @ match.vectors if model.kernel is None else None
        candidate, unit = restated(svm, signed, -machine.sign * model.rho[machine.index], w)
        if "C" in names:
            _confirm_costs(candidate)
        yield AuditedModel(
            "LIBSVM model", candidate, machine.rows, is_reversed=unit < 0, notes=match.notes
        )


def _nu(model: ModelFile, alpha: Floats, weights: Floats, given: dict[str, float]) -> float:
    """Return nu, which is the sum of alpha over the sum of its bounds."""
    bound = given.get("C", 1.0)
    if model.labels is not None:  # LIBSVM has divided the bound by rho, so only a tie shows it
        shares = alpha[weights > 0] / weights[weights > 0]
        bound = shares.max(initial=0)
        if np.count_nonzero(shares >= bound * (1 - _TIE)) < 3:  # one step can make two equal
            if "nu" not in given:
                raise unrecorded("LIBSVM", "nu", "Too few alphas are at their bound to show it.")
            return given["nu"]
    shown = min(math.fsum(alpha) / (bound * math.fsum(weights) or math.inf), 1.0)
    if not shown:
        raise not_its_data("its alphas and their bounds leave no nu above 0")
    if not math.isclose(nu := given.get("nu", shown), shown, rel_tol=_PRINTED):
        raise ValueError(
            f"The model's alphas show nu={shown:.6g} on these rows, and not {nu:g}. "
            "Omit nu, or pass the data and the options of its training."
        )
    return nu


def _kernel_and_serials(X: Matrix) -> tuple[Matrix, Floats]:
    """Return the kernel matrix, and a column of the serial numbers by which a file knows rows."""
    if is_kernel_matrix(X) or bad_serials(X).any():
        require_square(X)
        return X, np.arange(1.0, X.shape[0] + 1)[:, None]
    K, serials = unnumbered(X)
    return K, serials[:, None].astype(float)


def _match(model: ModelFile, points: Matrix, codes: Indices) -> _Match:
    """Return the reading of the file that leaves the fewest support vectors without a row."""
    matches = []
    for match in _readings(model, sparse.csr_array(points), codes):
        if not match.strays.size:
            return match
        matches.append(match)
    if not matches:
        last = model.vectors.indices.max()
        raise not_its_data(f"X has {points.shape[1]} columns, and the model has feature {last}")
    return min(matches, key=lambda match: len(match.strays))


def _readings(model: ModelFile, points: Matrix, codes: Indices) -> Iterator[_Match]:
    """Yield a match for each way in which the file can have stored its points."""
    (n, d), stored = points.shape, model.vectors
    tags = np.r_[codes, model.owners].astype(float)
    # Indices count from 1 by custom, but LIBSVM takes a data file that counts from 0 as it is.
    bases = [
        base for base in (1, 0) if np.all((base <= stored.indices) & (stored.indices < base + d))
    ]
    for precision, notes in ((np.float64, ()), (np.float32, (_IN_SINGLE,))):
        printed = _as_printed(points, precision)
        for base in bases:
            parts = (stored.data, stored.indices - base, stored.indptr)
            vectors = sparse.csr_array(parts, shape=(stored.shape[0], d))
            groups = first_duplicates(stacked(printed, _as_printed(vectors, np.float64)), tags)
            yield _Match(groups[:n], groups[n:], vectors, notes)


@np.errstate(over="ignore")
def _as_printed(X: Matrix, precision: type) -> Matrix:
    """Return sparse X rounded to `precision`, and then to the eight digits that a file keeps."""
    values, places = np.unique(X.data.astype(precision), return_inverse=True)
    rounded = np.array([float(f"{value:.8g}") for value in values.tolist()])
    printed = sparse.csr_array((rounded[places], X.indices, X.indptr), X.shape, copy=True)
    printed.eliminate_zeros()
    return printed


def _deal(row_groups: Indices, ranks: Floats, groups: Indices, alpha: Floats) -> Indices:
    """Give each support vector its own row of the same group, or -1 if none is left.

    The largest alpha takes the row of highest rank, and the most negative that of lowest.
    """
    free: dict[int, list[int]] = {}
    for row in np.argsort(ranks, kind="stable").tolist():
        free.setdefault(row_groups[row], []).append(row)
    rows = np.full(len(groups), -1)
    for k in np.argsort(-abs(alpha), kind="stable").tolist():
        if equal := free.get(groups[k]):
            rows[k] = equal.pop(-1 if alpha[k] > 0 else 0)
    return rows


def _unmatched(model: ModelFile, k: int) -> ValueError:
    if model.holds_w_alone:
        return ValueError(
            "This file holds w alone, with no support vector to join it to its data. "
            "Check the svmopt model that it was saved from."
        )
    of_class = "" if model.labels is None else f" of class {model.labels[model.owners[k]]}"
    return not_trained_on(
        f"the support vector on line {model.lines[k]} of the file matches no row{of_class}",
        "Pass the data that training read, after any svm-scale, and check that the file is whole.",
    )


def _confirm_costs(candidate: Solution) -> None:
    """Raise ValueError if alpha shows that training had another C, or other weights."""
    svm, form, alpha = candidate.svm, candidate.form, candidate.multipliers
    outside = candidate.point.shortfalls > 0.1 + 2 * rounding(candidate).max()
    sides = ["the targets below the fit", "the targets above the fit"]
    if svm.classes is not None:
        sides = [f"class {label}" for label in svm.classes.tolist()]
    for sign, side in zip((-1, 1), sides, strict=True):
        rows = np.flatnonzero((form.y == sign) & (alpha > 0))
        with np.errstate(divide="ignore"):
            needed = alpha[rows] / form.loss.weights[rows]
        top = needed.max(initial=0)
        # Outliers that share the largest alpha were held there by the bound.
        is_bound = np.count_nonzero(outside[rows] & (needed >= top * (1 - _TIE))) > 1
        if top > svm.C * (1 + _PRINTED) or (is_bound and top < svm.C * (1 - _PRINTED)):
            cause = (
                f"The model was not trained with C={svm.C:g} and these weights: the alphas of "
                f"{side} show that C was {'' if is_bound else 'at least '}{top:.6g}."
            )
            raise ValueError(Message(cause, Remedy.TRAINING_COSTS))


def from_linear_file(model: LinearFile, request: Request) -> Iterator[AuditedModel]:
    """Restate each chosen machine of a LIBLINEAR model file."""
    kind, names = FORMULATIONS[model.formulation]
    given = parameters(request.given, names)
    if missing := [name for name in names if name not in given]:
        raise unrecorded("LIBLINEAR", missing[0])
    X = inputs.as_matrix(request.X, copy=False)
    n, W = X.shape[0], _as_wide_as(model.W, X)
    y, weights = numeric_labels(request.y, n), inputs.as_weights(request.sample_weight, n)
    constant = model.constant_feature
    for machine in choose_machines(kind, model.labels, y, n, request.classes, against_rest=True):
        w, b = (machine.sign * part[machine.index] for part in (W, model.b))
        candidate = linear_candidate(model.objective, machine, X, weights, given, w, b, constant)
        yield AuditedModel(
            "LIBLINEAR model",
            candidate,
            machine.rows,
            constant_feature=constant,
            notes=(f"{model.solver_type} minimises {_formula(model)}.",),
            against_rest=machine.against_rest,
        )


def linear_candidate(
    objective: Objective,
    machine: Machine,
    X: Matrix,
    weights: Floats,
    given: dict[str, Any],
    w: Floats,
    b: float,
    constant_feature: float,
) -> Solution:
    """Return LIBLINEAR's score ``w @ x + b`` as a candidate for the machine's problem."""
    kind, _ = FORMULATIONS[objective.formulation]
    if kind is OneClassSVM:  # its rho is free, and its alphas sum to nu S where ours sum to 1
        svm = machine.problem(kind, X, weights, **given)
        unit = svm.nu * math.fsum(weights)
    else:
        penalty = ElasticNet(1, 0) if objective.is_l1 else None
        options = {"p": objective.p, "penalty": penalty, "intercept": constant_feature > 0}
        svm, unit = machine.problem(kind, X, weights, **given, **options), 1.0
    return Solution(svm, alpha=np.zeros(len(weights)), b=b / unit, w=w / unit)


def _as_wide_as(W: Floats, X: Matrix) -> Floats:
    """Return W with a column for each of X's. Only zeros may be beyond either's last column."""
    d, trained = X.shape[1], W.shape[1]
    if W[:, d:].any() or (d > trained and abs(X[:, trained:]).max()):
        raise not_its_data(f"X has {d:,} columns, and training had {trained:,}")
    return np.pad(W[:, :d], [(0, 0), (0, max(d - trained, 0))])


def _formula(model: LinearFile) -> str:
    """Return the objective that the file's solver was given."""
    objective, B = model.objective, model.constant_feature
    if objective.formulation == "one_class":
        return "|w|^2/2 - rho + mean(xi)/nu, in other units"
    w = f"(w, b/{B:g})" if B else "w"
    penalty = f"|{w}|_1" if objective.is_l1 else f"|{w}|^2/2"
    loss = "C sum(xi^2)" if objective.p == 2 else "C sum(xi)"
    return f"{penalty} + {loss}{', unless -R freed b' if B else ', with b = 0'}"
