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
    from svmopt.builders.derivation import Derivation, derive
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
    "Derivation",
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
    "derive",
    "load",
    "solve",
    "solve_exact",
    "solve_path",
    "verify",
]

# Each name is imported when it is first used. So cvxpy and scikit-learn, which are slow to load,
# wait until they are needed, and the command line can catch Ctrl-C before NumPy loads.
_MODULES = {
    "Dual": "builders.dual",
    "build_dual": "builders.dual",
    "Derivation": "builders.derivation",
    "derive": "builders.derivation",
    "Primal": "builders.primal",
    "build_primal": "builders.primal",
    "build_perceptron": "builders.reference",
    "build_zero_one": "builders.reference",
    "RBF": "data.kernels",
    "Polynomial": "data.kernels",
    "Precomputed": "data.kernels",
    "AccuracyWarning": "errors",
    "InfeasibleError": "errors",
    "NotSeparableError": "errors",
    "SolverError": "errors",
    "SVMClassifier": "estimators.classifier",
    "SVMRegressor": "estimators.regressor",
    "SVMClassifierCV": "estimators.search",
    "Certificate": "answers.certificate",
    "certify": "answers.certificate",
    "Report": "kkt.report",
    "load": "models.model_file",
    "Solution": "answers.solution",
    "ElasticNet": "problems.penalty",
    "SVM": "problems.classification",
    "NuSVM": "problems.classification",
    "OneClassSVM": "problems.classification",
    "SVR": "problems.regression",
    "solve_exact": "exact_solving",
    "solve": "solving",
    "Audit": "studies.audit.verdict",
    "audit": "studies.audit.verdict",
    "Comparison": "studies.comparison",
    "compare": "studies.comparison",
    "solve_path": "studies.path",
    "CrossValidation": "studies.validation",
    "cross_validate": "studies.validation",
    "verify": "verification",
    # Types that functions return or raise, and users do not construct. Pickles find them here.
    "ConicReport": "kkt.confirmation",
    "DerivedDual": "builders.derived",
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
    if name in _MODULES:
        return getattr(import_module(f"svmopt.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'svmopt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
