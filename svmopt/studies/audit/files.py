"""Restating a model file of LIBSVM, ThunderSVM or LIBLINEAR as a candidate solution.

A LIBSVM or ThunderSVM file holds support vectors, which must be matched to the training rows.

A LIBLINEAR file holds only w. LIBLINEAR has no intercept, but can add a feature of constant value,
whose weight is penalised like the others. Such a model stands for an SVM with an intercept, and is
measured against that one.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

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
    candidate_from_coefficients,
    checked_parameters,
    kernel_rounding_error,
    missing_parameter_error,
    numeric_labels,
    wrong_data_error,
)
from svmopt.studies.audit.machines import AgainstRest, Machine, choose_machines

# Alphas this close, relative to their size, are at the same upper bound.
_TIE = 1e-12
# The relative accuracy to which the digits in a file give C or nu.
_FILE_ACCURACY = 1e-5
_FLOAT32_NOTE = (
    "The support vectors are rows rounded to single precision, as ThunderSVM keeps them."
)


class _Match(NamedTuple):
    """A matching of a file's support vectors to the training rows.

    A row and a support vector have the same group number if they agree in class, and in every
    digit that the file keeps.
    """

    row_groups: Indices
    vector_groups: Indices
    vectors: Matrix  # in the columns of X
    notes: tuple[str, ...] = ()

    @property
    def unmatched(self) -> Indices:
        """The indices of the support vectors that equal no training row."""
        return np.flatnonzero(~np.isin(self.vector_groups, self.row_groups))


def from_libsvm_file(model: ModelFile, request: Request) -> Iterator[AuditedModel]:
    """Yield each SVM of a LIBSVM model file that `request` selects, as an `AuditedModel`.

    Each holds the file's coefficients as a solution of the training problem on the request's data.
    """
    kind, names = FORMULATIONS[model.formulation]
    given = checked_parameters(request.given, names)
    if "C" in names and "C" not in given:
        largest = f"The largest alpha, {abs(model.table).max(initial=0):.6g}"
        raise missing_parameter_error("LIBSVM", "C", f"{largest}, is C if any row is an outlier.")
    if "epsilon" in names and "epsilon" not in given:
        raise missing_parameter_error("LIBSVM", "epsilon")
    X = points = inputs.as_matrix(request.X, copy=False)
    if isinstance(model.kernel, Precomputed):
        X, points = _kernel_and_serials(X)
    n = X.shape[0]
    y = numeric_labels(request.y, n)
    all_weights = inputs.as_weights(request.sample_weight, n)
    machines = choose_machines(kind, model.labels, y, n, request.classes)
    match = _best_match(model, points, machines[0].codes)

    for machine in machines:
        assert not isinstance(machine, AgainstRest)
        weights = all_weights * machine.rows
        stored = machine.coefficients(model.table, model.owners)
        used = np.flatnonzero(stored)
        # Equal rows differ in their weights or their targets, and the larger has the larger alpha.
        if kind.classes is None:
            assert y is not None
            ranks = y
            alpha = stored[used]
        else:
            ranks = weights
            alpha = abs(stored[used])
        rows = _assign_rows(match.row_groups, ranks, match.vector_groups[used], alpha)
        if np.any(rows < 0):
            raise _unmatched_error(model, used[rows.argmin()])
        signed = np.asarray(np.bincount(rows, stored[used], minlength=n), float)
        inferred = {"nu": _infer_nu(model, abs(signed), weights, given)} if "nu" in names else {}
        svm = machine.statement(kind, X, weights, kernel=model.kernel, **given | inferred)
        w = stored @ match.vectors if model.kernel is None else None
        candidate, unit = candidate_from_coefficients(
            svm, signed, -machine.sign * model.rho[machine.index], w
        )
        if "C" in names:
            _require_same_costs(candidate)
        yield AuditedModel(
            "LIBSVM model", candidate, machine.rows, is_reversed=unit < 0, notes=match.notes
        )


def _infer_nu(model: ModelFile, alpha: Floats, weights: Floats, given: dict[str, float]) -> float:
    """Return the nu that a model was trained with: the sum of alpha over the sum of its bounds.

    Raises ValueError if it contradicts a given nu, or if neither the alphas nor `given` show it.
    """
    bound = given.get("C", 1.0)
    if model.labels is not None:  # LIBSVM has divided the bound by rho, so only a tie shows it
        shares = alpha[weights > 0] / weights[weights > 0]
        bound = shares.max(initial=0)
        if np.count_nonzero(shares >= bound * (1 - _TIE)) < 3:  # one step can make two equal
            if "nu" not in given:
                raise missing_parameter_error(
                    "LIBSVM", "nu", "Too few alphas are at their bound to show it."
                )
            return given["nu"]
    inferred = min(math.fsum(alpha) / (bound * math.fsum(weights) or math.inf), 1.0)
    if not inferred:
        raise wrong_data_error("its alphas and their bounds leave no nu above 0")
    nu = given.get("nu", inferred)
    if not math.isclose(nu, inferred, rel_tol=_FILE_ACCURACY):
        raise ValueError(
            f"The model's alphas show nu={inferred:.6g} on these rows, and not {nu:g}. "
            "Omit nu, or pass the data and the options of its training."
        )
    return nu


def _kernel_and_serials(X: Matrix) -> tuple[Matrix, Floats]:
    """Split a precomputed X into its kernel matrix and a column of LIBSVM's serial numbers.

    A model file identifies its support vectors by those numbers. They are 1 to n if X has none.
    """
    if is_kernel_matrix(X) or bad_serials(X).any():
        require_square(X)
        return X, np.arange(1.0, X.shape[0] + 1)[:, None]
    K, serials = unnumbered(X)
    return K, serials[:, None].astype(float)


def _best_match(model: ModelFile, points: Matrix, codes: Indices) -> _Match:
    """Return the matching of a model file's support vectors to training rows that misses fewest.

    `points` are the training rows, and `codes` their class indices.
    """
    matches = []
    for match in _possible_matches(model, sparse.csr_array(points), codes):
        if not match.unmatched.size:
            return match
        matches.append(match)
    if not matches:
        last = model.vectors.indices.max()
        raise wrong_data_error(f"X has {points.shape[1]} columns, and the model has feature {last}")
    return min(matches, key=lambda match: len(match.unmatched))


def _possible_matches(model: ModelFile, points: Matrix, codes: Indices) -> Iterator[_Match]:
    """Yield matchings of a model file's support vectors to the training rows `points`.

    There is one for each way that training may have read the rows: with feature indices from 1 or
    0, and in float64 or float32. `codes` are the rows' class indices.
    """
    n, d = points.shape
    stored = model.vectors
    tags = np.r_[codes, model.owners].astype(float)
    # Indices count from 1 by custom, but LIBSVM takes a data file that counts from 0 as it is.
    bases = [
        base for base in (1, 0) if np.all((base <= stored.indices) & (stored.indices < base + d))
    ]
    for precision, notes in ((np.float64, ()), (np.float32, (_FLOAT32_NOTE,))):
        printed = _as_printed(points, precision)
        for base in bases:
            parts = (stored.data, stored.indices - base, stored.indptr)
            vectors = sparse.csr_array(parts, shape=(stored.shape[0], d))
            groups = first_duplicates(stacked(printed, _as_printed(vectors, np.float64)), tags)
            yield _Match(groups[:n], groups[n:], vectors, notes)


@np.errstate(over="ignore")
def _as_printed(X: Matrix, precision: type) -> Matrix:
    """Return sparse X rounded to the dtype `precision`, then to a LIBSVM model file's 8 digits."""
    values, places = np.unique(X.data.astype(precision), return_inverse=True)
    rounded = np.array([float(f"{value:.8g}") for value in values.tolist()])
    printed = sparse.csr_array((rounded[places], X.indices, X.indptr), X.shape, copy=True)
    printed.eliminate_zeros()
    return printed


def _assign_rows(row_groups: Indices, ranks: Floats, groups: Indices, alpha: Floats) -> Indices:
    """Return a distinct training row that equals each support vector, or -1 if none is left.

    Equal vectors share a number, in `row_groups` for the rows and `groups` for the support vectors.
    Among equal rows, the largest alpha takes the one highest in `ranks` (the sample weights or
    regression targets), and the most negative alpha takes the lowest.
    """
    free: dict[int, list[int]] = {}
    for row in np.argsort(ranks, kind="stable").tolist():
        free.setdefault(row_groups[row], []).append(row)
    rows = np.full(len(groups), -1)
    for k in np.argsort(-abs(alpha), kind="stable").tolist():
        equal = free.get(groups[k])
        if equal:
            rows[k] = equal.pop(-1 if alpha[k] > 0 else 0)
    return rows


def _unmatched_error(model: ModelFile, k: int) -> ValueError:
    """Return the error for support vector k of a model file, which matches no training row."""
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


def _require_same_costs(candidate: Solution) -> None:
    """Raise ValueError if a model's alphas show that it was trained with another C or weights.

    `candidate` holds those alphas, and the problem with the C and sample weights the user gave.
    """
    svm = candidate.svm
    form = candidate.form
    alpha = candidate.multipliers
    outside = candidate.point.shortfalls > 0.1 + 2 * kernel_rounding_error(candidate).max()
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
        if top > svm.C * (1 + _FILE_ACCURACY) or (is_bound and top < svm.C * (1 - _FILE_ACCURACY)):
            cause = (
                f"The model was not trained with C={svm.C:g} and these weights: the alphas of "
                f"{side} show that C was {'' if is_bound else 'at least '}{top:.6g}."
            )
            raise ValueError(Message(cause, Remedy.TRAINING_COSTS))


def from_liblinear_file(model: LinearFile, request: Request) -> Iterator[AuditedModel]:
    """Yield each SVM of a LIBLINEAR model file that `request` selects, as an `AuditedModel`.

    Each holds the file's (w, b) as a solution of the training problem on the request's data.
    """
    kind, names = FORMULATIONS[model.formulation]
    given = checked_parameters(request.given, names)
    missing = [name for name in names if name not in given]
    if missing:
        raise missing_parameter_error("LIBLINEAR", missing[0])
    X = inputs.as_matrix(request.X, copy=False)
    n = X.shape[0]
    W = _pad_to_width(model.W, X)
    y = numeric_labels(request.y, n)
    weights = inputs.as_weights(request.sample_weight, n)
    constant = model.constant_feature
    for machine in choose_machines(kind, model.labels, y, n, request.classes, against_rest=True):
        w = machine.sign * W[machine.index]
        b = machine.sign * model.b[machine.index]
        candidate = linear_candidate(model.objective, machine, X, weights, given, w, b, constant)
        yield AuditedModel(
            "LIBLINEAR model",
            candidate,
            machine.rows,
            constant_feature=constant,
            notes=(f"{model.solver_type} minimises {_objective_text(model)}.",),
            against_rest=machine.against_rest,
        )


def linear_candidate(
    objective: Objective,
    machine: Machine,
    X: Matrix,
    weights: Floats,
    given: dict[str, float],
    w: Floats,
    b: float,
    constant_feature: float,
) -> Solution:
    """Return LIBLINEAR's hyperplane (w, b) as a `Solution` of an SVM problem on X, with alpha = 0.

    `objective` gives the loss and penalty, `machine` the labels or targets, and `given` C, nu or
    epsilon. The problem has an intercept if `constant_feature`, LIBLINEAR's bias, is positive.
    """
    kind, _ = FORMULATIONS[objective.formulation]
    if kind is OneClassSVM:  # its rho is free, and its alphas sum to nu sum(s) where ours sum to 1
        svm = machine.statement(kind, X, weights, **given)
        unit = given["nu"] * math.fsum(weights)
    else:
        penalty = ElasticNet(1, 0) if objective.is_l1 else None
        options = {"p": objective.p, "penalty": penalty, "intercept": constant_feature > 0}
        svm = machine.statement(kind, X, weights, **given, **options)
        unit = 1.0
    return Solution(svm, alpha=np.zeros(len(weights)), b=b / unit, w=w / unit)


def _pad_to_width(W: Floats, X: Matrix) -> Floats:
    """Return the weights W padded or cut to the number of columns of X.

    Raises ValueError unless the extra columns, of W or of X, are all zero.
    """
    d = X.shape[1]
    trained = W.shape[1]
    if W[:, d:].any() or (d > trained and abs(X[:, trained:]).max()):
        raise wrong_data_error(f"X has {d:,} columns, and training had {trained:,}")
    return np.pad(W[:, :d], [(0, 0), (0, max(d - trained, 0))])


def _objective_text(model: LinearFile) -> str:
    """Return, as a formula in text, the objective that a LIBLINEAR model's solver minimised."""
    objective = model.objective
    B = model.constant_feature
    if objective.formulation == "one_class":
        return "|w|^2/2 - rho + mean(xi)/nu, in other units"
    w = f"(w, b/{B:g})" if B else "w"
    penalty = f"|{w}|_1" if objective.is_l1 else f"|{w}|^2/2"
    loss = "C sum(xi^2)" if objective.p == 2 else "C sum(xi)"
    return f"{penalty} + {loss}{', unless -R freed b' if B else ', with b = 0'}"
