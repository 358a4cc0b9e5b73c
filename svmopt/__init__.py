"""Support-vector machines as convex programs: built, solved and checked.

>>> import svmopt
>>> svm = svmopt.SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10)
>>> solution = svmopt.solve(svm)
>>> svmopt.verify(solution).ok, solution.w.round(9)
(True, array([0.5, 0.5]))
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from svmopt import released  # noqa: F401  (installs the import hook for old pickles)

if TYPE_CHECKING:
    from svmopt.answers.certificate import Certificate, certify
    from svmopt.answers.solution import Solution
    from svmopt.builders.dual import Dual, build_dual
    from svmopt.builders.primal import Primal, build_primal
    from svmopt.builders.reference import build_perceptron, build_zero_one
    from svmopt.data.kernels import RBF, Polynomial, Precomputed
    from svmopt.errors import AccuracyWarning, InfeasibleError, NotSeparableError, SolverError
    from svmopt.estimators.classifier import SVMClassifier
    from svmopt.estimators.regressor import SVMRegressor
    from svmopt.estimators.search import SVMClassifierCV
    from svmopt.exact_solving import solve_exact
    from svmopt.kkt.report import Report
    from svmopt.models.model_file import load
    from svmopt.problems.classification import SVM, NuSVM, OneClassSVM
    from svmopt.problems.penalty import ElasticNet
    from svmopt.problems.regression import SVR
    from svmopt.solving import solve
    from svmopt.studies.audit.verdict import Audit, audit
    from svmopt.studies.comparison import Comparison, compare
    from svmopt.studies.path import solve_path
    from svmopt.studies.validation import CrossValidation, cross_validate
    from svmopt.verification import verify

__version__ = "0.2.0"
__all__ = [
    "RBF",
    "SVM",
    "SVR",
    "AccuracyWarning",
    "Audit",
    "Certificate",
    "Comparison",
    "CrossValidation",
    "Dual",
    "ElasticNet",
    "InfeasibleError",
    "NotSeparableError",
    "NuSVM",
    "OneClassSVM",
    "Polynomial",
    "Precomputed",
    "Primal",
    "Report",
    "SVMClassifier",
    "SVMClassifierCV",
    "SVMRegressor",
    "Solution",
    "SolverError",
    "audit",
    "build_dual",
    "build_perceptron",
    "build_primal",
    "build_zero_one",
    "certify",
    "compare",
    "cross_validate",
    "load",
    "solve",
    "solve_exact",
    "solve_path",
    "verify",
]

# Each name is imported when it is first used. So cvxpy and scikit-learn, which are slow to load,
# wait until they are needed, and the command line can catch Ctrl-C before NumPy loads.
_LAZY = {
    "builders.dual": ("Dual", "build_dual"),
    "builders.primal": ("Primal", "build_primal"),
    "builders.reference": ("build_perceptron", "build_zero_one"),
    "data.kernels": ("RBF", "Polynomial", "Precomputed"),
    "errors": ("AccuracyWarning", "InfeasibleError", "NotSeparableError", "SolverError"),
    "estimators.classifier": ("SVMClassifier",),
    "estimators.regressor": ("SVMRegressor",),
    "estimators.search": ("SVMClassifierCV",),
    "answers.certificate": ("Certificate", "certify"),
    "kkt.report": ("Report",),
    "models.model_file": ("load",),
    "answers.solution": ("Solution",),
    "problems.penalty": ("ElasticNet",),
    "problems.classification": ("SVM", "NuSVM", "OneClassSVM"),
    "problems.regression": ("SVR",),
    "exact_solving": ("solve_exact",),
    "solving": ("solve",),
    "studies.audit.verdict": ("Audit", "audit"),
    "studies.comparison": ("Comparison", "compare"),
    "studies.path": ("solve_path",),
    "studies.validation": ("CrossValidation", "cross_validate"),
    "verification": ("verify",),
}

# Types that functions return or raise, and users do not construct. Pickles find them here.
_RESULT_TYPES = {
    "ConicReport": "kkt.confirmation",
    "Encoding": "models.preprocessing",
    "ExactSolution": "answers.exact",
    "Hyperplane": "builders.reference",
    "Message": "errors",
    "Model": "models.model",
    "RowError": "errors",
    "Scaling": "models.preprocessing",
    "UnsuitableSolverError": "builders.backends",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("svmopt.plot")
    if name in _RESULT_TYPES:
        return getattr(import_module(f"svmopt.{_RESULT_TYPES[name]}"), name)
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"svmopt.{module}"), name)
    raise AttributeError(f"module 'svmopt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
