"""A statement without its data, which is what a model keeps of its problem.

An outline is the statement itself, on two stand-in rows. So it checks its own parameters, words
its own summary, and becomes the whole problem again by `replace`.
"""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from svmopt.data.kernels import RBF, Kernel, Polynomial, Precomputed
from svmopt.problems.classification import SVM, NuSVM, OneClassSVM
from svmopt.problems.penalty import ElasticNet
from svmopt.problems.regression import SVR
from svmopt.problems.statement import Statement
from svmopt.storage.values import Member, from_extended

KINDS: dict[str, Any] = {"svm": SVM, "nu-svm": NuSVM, "regression": SVR, "one-class": OneClassSVM}
_KERNELS: dict[str, Any] = {
    "linear": type(None),
    "rbf": RBF,
    "polynomial": Polynomial,
    "precomputed": Precomputed,
}


def outline(kind: Any, kernel: Kernel, **parameters: Any) -> Statement:
    """Return the outline of a problem of one of the `KINDS`."""
    data = [np.eye(2)] if kind is OneClassSVM else [np.eye(2), [-1, 1]]
    return kind(*data, kernel=kernel, **parameters)


def outline_of(svm: Statement) -> Statement:
    """Return the outline of a statement, or refuse one that a model file cannot hold."""
    kernel_data(svm.kernel)
    return outline(KINDS[_kind_name(svm)], svm.kernel, **_parameters(svm))


def outline_data(svm: Statement) -> dict[str, Any]:
    """Return a statement's kind, parameters and kernel as JSON values.

    >>> outline_data(outline(NuSVM, RBF(2), nu=0.5))
    {'kind': 'nu-svm', 'nu': 0.5, 'kernel': {'name': 'rbf', 'gamma': 2.0}}
    """
    parameters = {
        name: asdict(value) if isinstance(value, ElasticNet) else from_extended(value)
        for name, value in _parameters(svm).items()
    }
    return {"kind": _kind_name(svm), **parameters, "kernel": kernel_data(svm.kernel)}


def read_outline(problem: Member) -> Statement:
    """Return the outline that `outline_data` described."""
    kind = KINDS[problem["kind"].choice(KINDS)]
    kernel = _KERNELS[problem["kernel"]["name"].choice(_KERNELS)]
    parameters = {name: _parameter(name, problem[name], kind is SVR) for name in _names(kind)}
    is_linear = kernel is type(None)
    return outline(kind, None if is_linear else _numbers(kernel, problem["kernel"]), **parameters)


def kernel_data(kernel: Any) -> dict[str, Any]:
    """Return a kernel's name and parameters, or refuse one that the format does not list."""
    for name, kind in _KERNELS.items():
        if isinstance(kernel, kind):
            return {"name": name} | ({} if kernel is None else asdict(kernel))
    raise holds_no_code()


def holds_no_code() -> ValueError:
    """Return the error for a kernel that is a function."""
    return ValueError(
        "A model file holds no code, and so no kernel that is a function. Use pickle, or solve "
        "with the kernel's matrix and Precomputed(). Nothing was written."
    )


def _kind_name(svm: Statement) -> str:
    for name, kind in KINDS.items():
        if isinstance(svm, kind):
            return name
    raise TypeError(
        f"A model file holds an SVM, NuSVM, SVR or OneClassSVM, not {type(svm).__name__}. "
        "Use pickle. Nothing was written."
    )


def _names(kind: type[Statement]) -> list[str]:
    return [name for name in kind.parameters if name != "sample_weight"]  # which is data


def _parameters(svm: Statement) -> dict[str, Any]:
    return {name: getattr(svm, name) for name in _names(KINDS[_kind_name(svm)])}


def _parameter(name: str, member: Member, is_optional: bool) -> Any:
    """Return a parameter's value. A regression leaves out one of epsilon and nu."""
    match name:
        case "C":
            return member.extended()
        case "p":
            return member.number(least=1)
        case "intercept":
            return member.of(bool, "true or false")
        case "penalty":
            return None if member.is_null else _numbers(ElasticNet, member)
    return None if member.is_null and is_optional else member.number()


def _numbers(kind: Any, member: Member) -> Any:
    """Return the dataclass whose fields are the numbers in an object."""
    return kind(**{field.name: member[field.name].number() for field in fields(kind)})
