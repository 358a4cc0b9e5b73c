"""From a trained score function to LIBSVM's name for its problem, and LIBSVM's units."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmopt.data.kernels import Precomputed
from svmopt.display.words import shown
from svmopt.models.machines import Committee
from svmopt.models.predictor import Predictor
from svmopt.problems.classification import NuSVM, OneClassSVM
from svmopt.problems.statement import Statement
from svmopt.storage.export import Machine, write_libsvm
from svmopt.storage.files import FilePath


def is_libsvm(format: str) -> bool:
    """Return whether a `save` was asked for LIBSVM's format, and not for ours."""
    if format not in ("svmopt", "libsvm"):
        raise ValueError(f'format must be "svmopt" or "libsvm", not {shown(format)}.')
    return format == "libsvm"


def save_votes_libsvm(
    committee: Committee, classes: NDArray[Any], break_ties: bool, path: FilePath
) -> None:
    """Write a committee of pairs, in which the first class wins a tied vote."""
    has_votes = committee.scheme.size > 2
    if committee.scheme.against_rest or (break_ties and has_votes):
        raise ValueError(
            "A LIBSVM model file holds pairs whose tied vote goes to the first class. Use "
            'format="svmopt", or multi_class="ovo" and break_ties=False. Nothing was written.'
        )
    sign, kernel = -1.0 if has_votes else 1.0, committee.kernel  # for the later class of a pair
    rows = committee.landmarks if isinstance(kernel, Precomputed) else None
    machines = [
        Machine(
            sign * (not is_constant) * (beta if w is None else w),
            sign * b,
            own if rows is None else rows[own],
        )
        for own, beta, b, w, is_constant in committee.members()
    ]
    write_libsvm(path, "c_svc", kernel, classes, machines, committee.landmarks)


def save_libsvm(
    svm: Statement, predictor: Predictor, chosen: Mapping[str, float], path: FilePath
) -> None:
    """Write the model of `svm`, for which the solver has `chosen` any rho or epsilon."""
    formulation, unit = "c_svc", 1.0
    if isinstance(svm, NuSVM):
        formulation, unit = "nu_svc", 1 / chosen["rho"] if chosen["rho"] > 0 else 1.0
    elif isinstance(svm, OneClassSVM):
        formulation, unit = "one_class", svm.nu * math.fsum(svm.sample_weight)
    elif predictor.classes is None:
        formulation = "nu_svr" if "epsilon" in chosen else "epsilon_svr"
    kernel, weights, points = predictor.kernel, predictor.weights, predictor.landmarks
    rows = points if isinstance(kernel, Precomputed) else np.arange(len(weights))
    machine = Machine(unit * weights, unit * predictor.b, rows)
    classes = None if formulation == "one_class" else predictor.classes
    write_libsvm(path, formulation, kernel, classes, [machine], points)
