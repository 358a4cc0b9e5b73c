"""Exporting a model to LIBSVM: its name for the problem, its units and its signs."""

import math
from collections.abc import Mapping

import numpy as np
from scipy import sparse

from svmopt.data.kernels import Precomputed
from svmopt.display.words import shown
from svmopt.models.machines import Machines
from svmopt.problems.classification import NuSVM, OneClassSVM
from svmopt.problems.statement import Statement
from svmopt.storage.export import LibsvmMachine, write_libsvm
from svmopt.storage.files import FilePath


def is_libsvm(format: str) -> bool:
    """Return whether the `format` argument of a ``save`` is "libsvm", and not "svmopt"."""
    if format not in ("svmopt", "libsvm"):
        raise ValueError(f'format must be "svmopt" or "libsvm", not {shown(format)}.')
    return format == "libsvm"


def libsvm_formulation(svm: Statement, variables: Mapping[str, float]) -> tuple[str, float]:
    """Return LIBSVM's ``svm_type`` for a problem, and the factor that turns f(x) into LIBSVM's.

    `variables` holds the rho or epsilon that the solver chose, if it chose one.
    """
    if isinstance(svm, NuSVM):
        rho = variables["rho"]
        return "nu_svc", 1 / rho if rho > 0 else 1.0
    if isinstance(svm, OneClassSVM):
        return "one_class", svm.nu * math.fsum(svm.sample_weight)
    if svm.classes is None:
        return "nu_svr" if "epsilon" in variables else "epsilon_svr", 1.0
    return "c_svc", 1.0


def save_libsvm(machines: Machines, path: FilePath, svm_type: str, factor: float = 1.0) -> None:
    """Write a model's decision functions, times `factor`, as a LIBSVM model file of `svm_type`.

    Raises ValueError for one-vs-rest and for ``break_ties``, which the format cannot hold.
    """
    if len(machines) > 1:
        if machines.scheme.against_rest or machines.break_ties:
            raise ValueError(
                "A LIBSVM model file holds pairs whose tied vote goes to the first class. Use "
                'format="svmopt", or multi_class="ovo" and break_ties=False. Nothing was written.'
            )
        factor = -factor  # `write_libsvm` wants the later class of each pair to be positive
    exported = []
    for machine in machines:
        weights = machine.beta if machine.w is None else machine.w
        if machine.is_constant:
            weights = np.zeros_like(weights)
        if machine.w is not None:
            weights = sparse.csr_array(weights[None])
        rows = machine.rows
        if isinstance(machines.kernel, Precomputed):
            rows = machines.support[rows]
        exported.append(LibsvmMachine(factor * weights, factor * machine.b, rows))
    classes = None if svm_type == "one_class" else machines.classes
    write_libsvm(path, svm_type, machines.kernel, classes, exported, machines.support_vectors)
