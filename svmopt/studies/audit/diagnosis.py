"""Explaining why a model misses its optimum.

Whether it is the optimum of another problem is tested by the search behind `Report.cause`. If it
is not, training stopped short of its own optimum, and the trainer's records say why.
"""

from functools import partial

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.causes.answer import Answer
from svmopt.causes.formulations import penalised_intercept, with_constant_feature
from svmopt.causes.hypothesis import Hypothesis
from svmopt.causes.problem import Budget, Problem
from svmopt.causes.search import COST, DATA, Stage, explanation
from svmopt.data.arrays import squared_norms
from svmopt.data.kernels import RBF, Precomputed
from svmopt.problems.statement import Statement
from svmopt.solving import solve
from svmopt.studies.audit.candidate import AuditedModel, kernel_rounding_error, kkt_violation

_LIBSVM_TOL = 1e-3  # svm-train's default, which a model file does not record


def likely_cause(model: AuditedModel, optimum: Solution, tol: float) -> str:
    """Return text that says why the model's objective is above the optimum, and what to do."""
    if model.constant_feature is not None:
        return _liblinear_cause(model, optimum, model.constant_feature, tol)
    if optimum.is_constant and "C" not in optimum.svm.parameters:
        return (
            "At this nu the optimum is w = 0, so the model's boundary is only what training left "
            f"undone. {optimum.svm.remedy.value}"
        )
    if model.stopped_at is not None:
        return _iteration_limit_cause(model)

    candidate = model.candidate
    violation, scale = kkt_violation(candidate)
    noise = float(kernel_rounding_error(candidate)[candidate.svm.sample_weight > 0].max())
    # Put both in the units of LIBSVM's tolerance.
    violation *= scale
    noise *= scale
    # Rounding is the cause if it can explain the violation, and a tolerance cannot or need not.
    beyond_tolerance = violation > 2 * (model.tol or _LIBSVM_TOL)
    if model.is_onedal and beyond_tolerance:
        return (
            f"oneDAL stopped with margins off by up to {violation:.2g}, short of "
            f"tol={model.tol:g}, or had other rows. Standardise X and pass it in double precision, "
            "or use svmopt.solve."
        )
    if not model.is_onedal and violation <= (2 * noise if beyond_tolerance else noise / 8):
        return (
            f"LIBSVM rounds the kernel to single precision, which here moves margins by "
            f"{violation:.2g} whatever the tolerance, because "
            + _why_rounding_matters(candidate.svm)
        )
    if model.tol is not None:
        return (
            f"The tolerance is too loose for this problem: at tol={model.tol:g}, training stopped "
            f"with margins off by up to {violation:.2g}. Fit with a smaller tol."
        )
    reasons = "its tolerance was too loose"
    if beyond_tolerance:
        reasons += ", or it ran out of iterations, or had other rows or parameters"
    return (
        f"Training stopped with margins off by up to {violation:.2g}, so {reasons}. "
        "Train with a smaller -e."
    )


def _iteration_limit_cause(model: AuditedModel) -> str:
    """Return the explanation for a model whose training stopped at its iteration limit."""
    return (
        f"Training stopped at max_iter={model.stopped_at} before it converged. "
        "Raise max_iter, or standardise X."
    )


def _why_rounding_matters(svm: Statement) -> str:
    """Return a clause on why rounded kernel values change this SVM's solution, and the remedy."""
    otherwise = "the margin is small beside the kernel. Raise nu, or use svmopt.solve."
    if "C" in svm.parameters:
        otherwise = "C times the kernel is large. Lower C, or use svmopt.solve."
    if isinstance(svm.kernel, Precomputed):
        return otherwise
    X = svm.X[np.flatnonzero(svm.sample_weight)]
    mean = np.ravel(X.mean(axis=0))
    size = float(squared_norms(X).mean())
    if mean @ mean > 0.95 * size and (size > 1e7 or not isinstance(svm.kernel, RBF)):
        return "X is offset far from the origin. Centre or standardise X."
    if size > 10 * X.shape[1] and not isinstance(svm.kernel, RBF):
        return f"X is unscaled, with entries up to {abs(X).max():.4g}. Standardise X."
    return otherwise


def _liblinear_cause(model: AuditedModel, optimum: Solution, constant: float, tol: float) -> str:
    """Return text that says why a LIBLINEAR model misses the optimum.

    The excess is split between the penalty on the intercept and training that stopped early.
    `constant` is the value of the feature that stands for the intercept.
    """
    has_penalised_b = constant and getattr(optimum.svm, "intercept", False)
    intended = (_with_penalised_b(optimum.svm, constant) if has_penalised_b else optimum).objective
    by_design = intended - optimum.objective
    by_training = model.candidate.objective - intended
    if abs(by_training) > tol * abs(intended):
        other_problem = _other_problem(model, constant, tol)
        if other_problem:
            return f"{other_problem} So training had other rows or parameters, or stopped early."
    # Each cause is named if it would fail the audit alone, or is the larger.
    threshold = min(tol * abs(optimum.objective), max(by_design, by_training))
    option = "-B" if model.tol is None else "intercept_scaling"
    design = (
        f"{model.trainer} penalises the intercept: its b is {model.b:.4g}, and the optimum's "
        f"is {optimum.b:.4g}. Centre {'X' if optimum.svm.classes is not None else 'X and y'}, "
        f"or raise {option}."
    )
    if model.stopped_at is not None:
        training = _iteration_limit_cause(model)
    elif model.tol is not None:
        training = (
            f"The tolerance is too loose for this problem: training stopped early at "
            f"tol={model.tol:g}. Fit with a smaller tol, or standardise X."
        )
    else:
        training = (
            "Training stopped early, or had other rows or parameters, which its file cannot show. "
            "Train with a smaller -e, or standardise X."
        )
    if model.tol is None and by_training < -max(threshold, by_design / 2):
        return f"The objective is below what a penalised intercept allows, as after -R. {training}"
    causes = sorted([(by_design, design), (by_training, training)], reverse=True)
    return " ".join(sentence for share, sentence in causes if share >= threshold)


def _other_problem(model: AuditedModel, constant: float, tol: float) -> str | None:
    """Return a sentence on another problem whose optimum a LIBLINEAR model is within `tol` of.

    Such a model holds none of its data, and its file not even C, so nothing else shows a
    difference. `constant` is the value of the feature that stands for the intercept.
    """
    found = model.candidate
    values = {"w": found.point.w, "b": np.array([found.b])}
    answer = Answer(values, errors={name: 0 * value for name, value in values.items()})
    start = Hypothesis(Problem(found.svm, Budget(found.svm)), answer)
    # LIBLINEAR penalises b by design, so that adds nothing to the rank of a hypothesis.
    stages: list[Stage] = [DATA, {partial(penalised_intercept, constant=constant): 0}]
    if model.tol is None:  # a model file
        stages.append(COST)
    return explanation(start, stages, tol)


def _with_penalised_b(svm: Statement, constant: float) -> Solution:
    """Solve LIBLINEAR's version of `svm`, and return its (w, b) as a `Solution` of `svm`."""
    w = solve(with_constant_feature(svm, constant)).point.w
    return Solution(svm, alpha=np.zeros(svm.X.shape[0]), b=constant * w[-1], w=w[:-1])
