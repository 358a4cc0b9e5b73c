"""The parameters of the problem that a model was trained on, and their form in a model file."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, TypeVar

from svmopt.data import inputs
from svmopt.data.kernels import RBF, Kernel, Polynomial, Precomputed, kernel_name
from svmopt.errors import Remedy
from svmopt.problems.classification import SVM, NuSVM, OneClassSVM, loss_summary, options_summary
from svmopt.problems.penalty import ElasticNet, as_penalty
from svmopt.problems.regression import SVR
from svmopt.problems.statement import Statement
from svmopt.storage.values import JsonObject, Member, number_to_json

#: The kinds of problem that a model file can hold, by their names in the file.
_KINDS: dict[str, type[Statement]] = {
    "svm": SVM,
    "nu-svm": NuSVM,
    "regression": SVR,
    "one-class": OneClassSVM,
}
_KERNELS: dict[str, type[RBF | Polynomial | Precomputed]] = {
    "rbf": RBF,
    "polynomial": Polynomial,
    "precomputed": Precomputed,
}
_Numbers = TypeVar("_Numbers", bound=RBF | Polynomial | Precomputed | ElasticNet)


@dataclass(frozen=True)
class Parameters:
    """A problem without its data: ``kind(X, y, kernel=kernel, **values)`` states it again.

    >>> Parameters(NuSVM, RBF(2), {"nu": 0.5}).to_json()
    {'kind': 'nu-svm', 'nu': 0.5, 'kernel': {'name': 'rbf', 'gamma': 2.0}}
    """

    kind: type[Statement]
    kernel: Kernel
    values: Mapping[str, Any]  # C, p, nu, epsilon, penalty and intercept, where the kind has them

    @staticmethod
    def of(svm: Statement) -> Parameters:
        """Return the class, kernel and hyperparameters of an SVM problem, without its data.

        Raises TypeError for a class of problem that a model file cannot hold.
        """
        for kind in _KINDS.values():
            if isinstance(svm, kind):
                values = {name: getattr(svm, name) for name in _parameter_names(kind)}
                return Parameters(kind, svm.kernel, values)
        raise TypeError(
            f"A model file holds an SVM, NuSVM, SVR or OneClassSVM, not {type(svm).__name__}. "
            "Use pickle. Nothing was written."
        )

    @property
    def has_y(self) -> bool:
        """Whether the problem takes labels or targets, as all but the one-class SVM do."""
        return self.kind is not OneClassSVM

    @property
    def variable_names(self) -> tuple[str, ...]:
        """The names of the variables that the solver chooses besides w and b: rho or epsilon."""
        if self.values.get("nu") is None:
            return ()
        return ("epsilon",) if self.kind is SVR else ("rho",)

    @property
    def remedy(self) -> Remedy:
        """The change of parameters to advise when the optimum is w = 0, such as a positive C."""
        if self.values.get("C") == 0:
            return Remedy.POSITIVE_C
        penalty = self.values.get("penalty")
        return Remedy.SMALLER_L1 if penalty and penalty.l1 else self.kind.remedy_if_constant

    def summary(self) -> str:
        """Return the parameters in a line, such as ``linear, C=1, p=1``."""
        values = self.values
        parts = [kernel_name(self.kernel)]
        if self.kind is OneClassSVM:
            parts.append("one class")
        if "C" in values:
            parts.append(loss_summary(values["C"], values["p"]))
        for name in ("epsilon", "nu"):
            if values.get(name) is not None:
                parts.append(f"{name}={values[name]:g}")
        options = options_summary(values.get("penalty"), values.get("intercept", True))
        return ", ".join(parts) + options

    def to_json(self) -> JsonObject:
        """Return the kind, the parameters and the kernel as a model file holds them."""
        require_storable(self.kernel)
        kind_names = {kind: name for name, kind in _KINDS.items()}
        members: JsonObject = {"kind": kind_names[self.kind]}
        for name, value in self.values.items():
            members[name] = (
                asdict(value) if isinstance(value, ElasticNet) else number_to_json(value)
            )
        members["kernel"] = {"name": "linear"}
        for name, kernel_type in _KERNELS.items():
            if isinstance(self.kernel, kernel_type):
                members["kernel"] = {"name": name, **asdict(self.kernel)}
        return members

    @staticmethod
    def from_json(problem: Member) -> Parameters:
        """Return the kind, kernel and hyperparameters in a model file's JSON member `problem`.

        Raises ValueError for an invalid one.
        """
        kind = _KINDS[problem["kind"].choice(_KINDS)]
        name = problem["kernel"]["name"].choice(["linear", *_KERNELS])
        kernel = None if name == "linear" else _read_numbers(_KERNELS[name], problem["kernel"])
        values = {name: _read_value(name, problem[name], kind) for name in _parameter_names(kind)}
        as_penalty(values.get("penalty"), kernel)  # which refuses a penalty with a kernel
        if kind is SVR:
            problem["C"].require(values["C"] != math.inf, "finite in a regression")
            has_one_tube = (values["nu"] is None) != (values["epsilon"] is None)
            problem["nu"].require(has_one_tube, "null if and only if epsilon is a number")
        return Parameters(kind, kernel, values)


def require_storable(kernel: Kernel) -> None:
    """Raise ValueError for a kernel that is a function, which a model file cannot hold."""
    if not isinstance(kernel, RBF | Polynomial | Precomputed | None):
        raise ValueError(
            "A model file holds no code, and so no kernel that is a function. Use pickle, or solve "
            "with the kernel's matrix and Precomputed(). Nothing was written."
        )


def _parameter_names(kind: type[Statement]) -> list[str]:
    """Return the names of the parameters of a kind of problem. The sample weights count as data."""
    return [name for name in kind.parameters if name != "sample_weight"]


def _read_value(name: str, member: Member, kind: type[Statement]) -> float | ElasticNet | None:
    """Return the checked value of one parameter in a model file."""
    may_be_null = name == "penalty" or (kind is SVR and name in ("epsilon", "nu"))
    if may_be_null and member.is_null:
        return None
    match name:
        case "C":
            return member.number_or_infinity()
        case "p":
            return member.number(least=1)
        case "epsilon":
            return member.number(least=0)
        case "nu":
            return inputs.as_share(member.number(), "nu")
        case "intercept":
            return member.boolean()
    return _read_numbers(ElasticNet, member)


def _read_numbers(cls: type[_Numbers], member: Member) -> _Numbers:
    """Return a kernel or a penalty of class `cls`, from a JSON object that holds its fields."""
    numbers: dict[str, Any] = {field.name: member[field.name].number() for field in fields(cls)}
    return cls(**numbers)  # type: ignore[return-value]
