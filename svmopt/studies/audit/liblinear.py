"""LIBLINEAR's models, from a file or from scikit-learn. They keep w, and nothing of the data.

LIBLINEAR has no intercept, but can add a feature of constant value, whose weight is penalised like
the others. Such a model stands for an SVM with an intercept, and is measured against that one.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.arrays import Floats, Matrix
from svmopt.problems.classification import OneClassSVM
from svmopt.problems.penalty import ElasticNet
from svmopt.storage.liblinear import LinearFile, Objective
from svmopt.studies.audit.machines import Machine, choose_machines
from svmopt.studies.audit.trained import (
    FORMULATIONS,
    AuditedModel,
    Request,
    not_its_data,
    numeric_labels,
    parameters,
    unrecorded,
)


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
