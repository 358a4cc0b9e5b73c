"""The public names and signatures. Programs depend on them, so they may only grow."""

import inspect

import pytest

import svmopt

OPTIONS = "sample_weight=None, penalty=None, intercept=True"
VOTING = (
    "degree=3, coef0=0.0, class_weight=None, solver=None, tol=1e-06, penalty=None, "
    "fit_intercept=True, multi_class='ovo', decision_function_shape='ovr', break_ties=False, "
    "time_limit=None, n_jobs=None, edit=None)"
)
SIGNATURES = {
    "SVM": f"(X, y, *, C=1.0, p=1.0, kernel=None, {OPTIONS})",
    "NuSVM": "(X, y, *, nu=0.5, kernel=None, sample_weight=None)",
    "SVR": f"(X, y, *, C=1.0, epsilon=0.1, nu=None, p=1.0, kernel=None, {OPTIONS})",
    "OneClassSVM": "(X, *, nu=0.5, kernel=None, sample_weight=None)",
    "ElasticNet": "(l1, l2=1.0)",
    "RBF": "(gamma)",
    "Polynomial": "(degree, gamma=1.0, coef0=1.0)",
    "Precomputed": "()",
    "Solution": "(svm, *, alpha=None, b=None, w=None, values=None)",
    "build_primal": f"(X, y=None, *, C=1.0, p=1.0, kernel=None, {OPTIONS})",
    "build_dual": f"(X, y=None, *, C=1.0, p=1.0, kernel=None, {OPTIONS})",
    "derive": "(problem)",
    "build_perceptron": "(X, y)",
    "build_zero_one": "(X, y, *, bound)",
    "solve": "(svm, solver=None, *, form=None, tol=1e-06, start=None, time_limit=None, "
    "options=None)",
    "solve_exact": "(svm)",
    "verify": "(primal, dual=None, *, tol=1e-06, scale=None)",
    "certify": "(primal, dual=None)",
    "compare": "(problems, solvers=None, *, forms=('primal', 'dual'), tol=1e-06, "
    "time_limit=None, options=None, accuracies=None, repeats=1)",
    "audit": "(model, X, y=None, *, sample_weight=None, C=None, nu=None, epsilon=None, "
    "classes=None, tol=0.001)",
    "solve_path": "(svm, Cs, *, solver=None, tol=1e-06, time_limit=None, edit=None)",
    "cross_validate": "(svm, Cs=None, *, gammas=None, folds=5, scoring='accuracy', seed=0, "
    "time_limit=None, n_jobs=None, edit=None, groups=None)",
    "SVMClassifier": "(*, C=1.0, p=1.0, kernel='rbf', gamma='scale', " + VOTING,
    "SVMClassifierCV": "(*, Cs=10, gammas=10, cv=5, scoring=None, p=1.0, kernel='rbf', " + VOTING,
    "SVMRegressor": "(*, C=1.0, epsilon=0.1, p=1.0, kernel='rbf', gamma='scale', degree=3, "
    "coef0=0.0, solver=None, tol=1e-06, penalty=None, fit_intercept=True, time_limit=None, "
    "edit=None)",
    "load": "(path)",
}
RESULTS = {
    "Derivation",
    "Primal",
    "Dual",
    "Report",
    "Certificate",
    "Comparison",
    "Audit",
    "CrossValidation",
}
ERRORS = {
    "SolverError": RuntimeError,
    "InfeasibleError": ValueError,
    "NotSeparableError": ValueError,
    "AccuracyWarning": UserWarning,
}


def test_every_public_name_is_pinned_here():
    assert set(svmopt.__all__) == SIGNATURES.keys() | RESULTS | ERRORS.keys()


@pytest.mark.parametrize("name", svmopt.__all__)
def test_every_public_name_has_a_docstring(name):
    assert not getattr(svmopt, name).__doc__.startswith(f"{name}(")  # a dataclass makes that up


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    parameters = inspect.signature(getattr(svmopt, name)).parameters.values()
    plain = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    assert str(plain) == SIGNATURES[name]


@pytest.mark.parametrize("name", ERRORS)
def test_errors_keep_their_bases(name):
    assert issubclass(getattr(svmopt, name), ERRORS[name])
