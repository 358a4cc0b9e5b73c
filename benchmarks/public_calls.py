"""Every public call, with its closest peer, as functions from an `Example` to a task to time."""

import io
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
from examples import CS, RADIUS, Example, bounded
from matplotlib.figure import Figure
from peers import plain_dual, plain_kernel_dual, plain_primal
from sklearn import svm as scikit
from sklearn.datasets import load_svmlight_file
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import svmopt
from svmopt import SVM, Solution, plot, readers, recheck, solve, verify
from svmopt._core.threads import thread_count

Task = Callable[[], object]
#: Prepares a call's arguments from an example, and returns the call, ready to be timed.
Preparation = Callable[[Example], Task]

# The rows of the large input, by what a call costs.
LINEAR = 16_000
KERNEL = 4000
BACKEND = 2000
DENSE = 600  # a backend on a whole kernel matrix
EXACT = 200
INTEGER = 40

FOLDS = 3
_SCIKIT_FIT = """
import sys, joblib
from sklearn.datasets import load_svmlight_file
from sklearn.svm import SVC
X, y = load_svmlight_file(sys.argv[1])
joblib.dump(SVC(cache_size=1024).fit(X.toarray(), y), sys.argv[2])
"""
_SCIKIT_PREDICT = """
import sys, joblib
from sklearn.datasets import load_svmlight_file
model = joblib.load(sys.argv[2])
X, _ = load_svmlight_file(sys.argv[1], n_features=model.n_features_in_)
print(*model.predict(X.toarray()), sep="\\n")
"""


class Call(NamedTuple):
    """A public call, the rows of its large input, and its closest peer if it has one."""

    title: str
    rows: int
    ours: Preparation
    peer_title: str = ""
    peer: Preparation | None = None


def _whole(work: Callable[[Example], object]) -> Preparation:
    """Return the preparation of a call that needs none, so that all of `work` is timed."""
    return lambda e: partial(work, e)


def _solving(kind: type, **options: object) -> Preparation:
    """Return the preparation of a call that states a problem of this kind, and solves it."""
    return _whole(lambda e: solve(kind(e.X, e.y, **options)))


def _solving_rbf(kind: type, **options: object) -> Preparation:
    """Return `_solving` with the example's RBF kernel."""
    return lambda e: _solving(kind, kernel=e.rbf, **options)(e)


def _fitting(model: object) -> Preparation:
    """Return the preparation of a call that fits an estimator."""
    return lambda e: partial(model.fit, e.X, e.y)


def _solve_precomputed(e: Example) -> Task:
    """Return a task that solves an SVM from its kernel matrix."""
    K = e.rbf(e.X, e.X)
    return lambda: solve(SVM(K, e.y, kernel=svmopt.Precomputed()))


def _refuse_hard_margin(e: Example) -> None:
    """Find that no hard margin exists, after giving the first row both labels."""
    with suppress(svmopt.NotSeparableError):
        solve(SVM(np.r_[e.X, e.X[:1]], np.r_[e.y, -e.y[0]], C=np.inf))


def _plain_bounded(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Solve the linear SVM with a bounded norm in plain cvxpy, and return (w, b)."""
    stock, read = plain_primal(X, y)
    bound = cp.norm(stock.var_dict["w"]) <= RADIUS
    cp.Problem(stock.objective, [*stock.constraints, bound]).solve("CLARABEL")
    return read()


def _plain_folds(e: Example) -> float:
    """Cross-validate the plain model with a bounded norm, refit it, and return its accuracy."""
    scores = []
    for train, test in StratifiedKFold(FOLDS).split(e.X, e.y):
        w, b = _plain_bounded(e.X[train], e.y[train])
        scores.append(np.mean(np.sign(e.X[test] @ w + b) == e.y[test]))
    _plain_bounded(e.X, e.y)
    return np.mean(scores)


def _verify_outside(solution: Solution) -> Task:
    """Return a task that verifies a solution's alpha and b, as if another solver had found them."""
    return lambda: verify(Solution(solution.svm, alpha=solution.alpha, b=solution.b))


def _verify_own_dual(e: Example) -> Task:
    """Return a task that verifies a hand-written dual of the linear SVM."""
    primal = svmopt.build_primal(e.X, e.y)
    primal.solve()
    dual, _ = plain_dual(e.X, e.y)
    dual.solve("CLARABEL")
    return partial(verify, primal, dual)


def _verify_plain(e: Example) -> Task:
    """Return a task that verifies a solved hand-written primal."""
    problem, _ = plain_primal(e.X, e.y)
    problem.solve("CLARABEL")
    return partial(verify, problem)


def _python(*arguments: object) -> Task:
    """Return a task that runs Python in a new process, and raises an error if that fails."""
    command = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, command, check=True, capture_output=True)


_command = partial(_python, "-m", "svmopt")


def _fit_command(e: Example) -> Task:
    """Return a task that trains an RBF model from the command line, and saves it as fit.json."""
    return _command("fit", e.libsvm_file, "--kernel", "rbf", "-o", e.folder / "fit.json")


def _model_command(name: str, e: Example) -> Task:
    """Return a task that runs a command on the model of `_fit_command` and its training rows."""
    _fit_command(e)()
    return _command(name, e.folder / "fit.json", e.libsvm_file)


def _recheck(e: Example) -> Task:
    """Return a task that rechecks a saved certificate."""
    path = e.folder / "proof.json"
    svmopt.certify(e.linear_solution).save(path)
    return _python("-I", "-S", recheck.__file__, path)


def _svc_file(e: Example) -> Path:
    """Save the fitted ``SVC`` with joblib, and return its path."""
    path = e.folder / "svc.joblib"
    joblib.dump(e.svc, path)
    return path


def _drawing(draw: Callable, subject: Callable[[Example], object]) -> Preparation:
    """Return the preparation of a call that draws ``subject(example)`` and renders it as a PNG."""

    def render(argument: object) -> None:
        """Draw on new axes, and render the figure."""
        figure = Figure()
        draw(argument, ax=figure.subplots())
        figure.savefig(io.BytesIO())

    return lambda e: partial(render, subject(e))


def _plane(e: Example) -> Example:
    """Return an example with two features, which are random combinations of this one's."""
    directions = np.random.default_rng(0).normal(size=(e.X.shape[1], 2))
    return Example(e.X @ directions, e.y, e.folder)


def _draw_svc(svc: scikit.SVC, ax: object) -> None:
    """Draw the support vectors and the boundary of a fitted ``SVC`` with scikit-learn."""
    DecisionBoundaryDisplay.from_estimator(svc, svc.support_vectors_, ax=ax)
    ax.scatter(*svc.support_vectors_.T)


_fit_svc = _whole(lambda e: e.new_svc().fit(e.X, e.y))
_fit_svr = _fitting(scikit.SVR(cache_size=1024))
_fit_linear_svc = _fitting(scikit.LinearSVC(loss="hinge", random_state=0))
_search_svc = _fitting(GridSearchCV(scikit.SVC(), {"C": CS}, cv=FOLDS, n_jobs=thread_count()))
_solve_plain_bounded = _whole(lambda e: _plain_bounded(e.X, e.y))

SOLVING = [
    Call("`SVM`", LINEAR, lambda e: e.linear),
    Call("`solve`, linear", LINEAR, _solving(SVM), "`LinearSVC`", _fit_linear_svc),
    Call("`solve`, p = 1.5", LINEAR, _solving(SVM, p=1.5)),
    Call("`solve`, `ElasticNet`", LINEAR, _solving(SVM, penalty=svmopt.ElasticNet(1))),
    Call("`solve`, to `NotSeparableError`", LINEAR, _whole(_refuse_hard_margin)),
    Call("`solve`, `RBF`", KERNEL, _solving_rbf(SVM), "`SVC`", _fit_svc),
    Call(
        "`solve`, `Polynomial`",
        KERNEL,
        _solving(SVM, kernel=svmopt.Polynomial(3, 0.1)),
        "`SVC`",
        _fitting(scikit.SVC(kernel="poly", gamma=0.1, coef0=1, cache_size=1024)),
    ),
    Call(
        "`solve`, `Precomputed`",
        KERNEL,
        _solve_precomputed,
        "`SVC`",
        lambda e: partial(scikit.SVC(kernel="precomputed").fit, e.rbf(e.X, e.X), e.y),
    ),
    Call(
        "`solve`, `NuSVM`",
        KERNEL,
        _solving_rbf(svmopt.NuSVM, nu=0.4),
        "`NuSVC`",
        _fitting(scikit.NuSVC(nu=0.4, cache_size=1024)),
    ),
    Call("`solve`, `SVR`", KERNEL, _solving_rbf(svmopt.SVR), "`SVR`", _fit_svr),
    Call(
        "`solve`, `OneClassSVM`",
        KERNEL,
        _whole(lambda e: solve(svmopt.OneClassSVM(e.X, kernel=e.rbf))),
        "`OneClassSVM`",
        _fitting(scikit.OneClassSVM(cache_size=1024)),
    ),
    Call("`solve_exact`", EXACT, _whole(lambda e: svmopt.solve_exact(e.linear()))),
    Call(
        "`RBF(gamma)(X, X)`",
        KERNEL,
        lambda e: partial(e.rbf, e.X, e.X),
        "`rbf_kernel`",
        lambda e: partial(rbf_kernel, e.X, gamma=e.gamma),
    ),
    Call(
        "`Polynomial(3)(X, X)`",
        KERNEL,
        lambda e: partial(svmopt.Polynomial(3), e.X, e.X),
        "`polynomial_kernel`",
        lambda e: partial(polynomial_kernel, e.X, gamma=1),
    ),
]

MODELING = [
    Call(
        "`build_primal`, `Primal.solve`",
        BACKEND,
        _whole(lambda e: svmopt.build_primal(e.X, e.y).solve()),
        "cvxpy",
        _whole(lambda e: plain_primal(e.X, e.y)[0].solve("CLARABEL")),
    ),
    Call(
        "`build_dual`, `Dual.solve`",
        BACKEND,
        _whole(lambda e: svmopt.build_dual(e.X, e.y).solve()),
        "cvxpy",
        _whole(lambda e: plain_dual(e.X, e.y)[0].solve("CLARABEL")),
    ),
    Call(
        "The same, RBF",
        DENSE,
        _whole(lambda e: svmopt.build_dual(e.kernel()).solve()),
        "cvxpy",
        _whole(lambda e: plain_kernel_dual(e.X, e.y, e.gamma).solve("CLARABEL")),
    ),
    Call(
        "`solve`, edited",
        BACKEND,
        _whole(lambda e: solve(e.edited())),
        "cvxpy",
        _solve_plain_bounded,
    ),
    Call(
        "`solve`, edited, RBF",
        DENSE,
        _whole(lambda e: solve(bounded(svmopt.build_primal(e.kernel())))),
    ),
    Call("`build_dual`, edited", LINEAR, _whole(lambda e: svmopt.build_dual(e.edited()))),
    Call("`derive`, printed", LINEAR, _whole(lambda e: str(svmopt.derive(e.linear())))),
    Call(
        "`derive`, edited, `Derivation.to_latex`",
        LINEAR,
        _whole(lambda e: svmopt.derive(e.edited()).to_latex()),
    ),
    Call("`build_perceptron`", LINEAR, lambda e: partial(svmopt.build_perceptron, e.X, e.y)),
    Call(
        "`build_zero_one`, solved",
        INTEGER,
        _whole(lambda e: svmopt.build_zero_one(_plane(e).X, e.y, bound=10).solve()),
    ),
]

CHECKING = [
    Call("`verify`, linear", LINEAR, lambda e: partial(verify, e.linear_solution)),
    Call("`verify`, RBF", KERNEL, lambda e: partial(verify, e.kernel_solution)),
    Call("`verify`, outside answer", LINEAR, lambda e: _verify_outside(e.linear_solution)),
    Call("The same, RBF", KERNEL, lambda e: _verify_outside(e.kernel_solution)),
    Call("`verify`, edited", BACKEND, lambda e: partial(verify, solve(e.edited()))),
    Call("`verify`, hand-written primal", BACKEND, _verify_plain),
    Call("`verify`, hand-written dual", BACKEND, _verify_own_dual),
    Call("`Report.to_pandas`", LINEAR, lambda e: verify(e.linear_solution).to_pandas),
    Call("`certify`, linear", LINEAR, lambda e: partial(svmopt.certify, e.linear_solution)),
    Call("`certify`, RBF", KERNEL, lambda e: partial(svmopt.certify, e.kernel_solution)),
    Call(
        "`Certificate.save`",
        BACKEND,
        lambda e: partial(svmopt.certify(e.linear_solution).save, e.folder / "proof.json"),
    ),
    Call("`recheck.py`", BACKEND, _recheck),
    Call("`audit`, `Audit.ok`", KERNEL, _whole(lambda e: svmopt.audit(e.svc, e.X, e.y).ok)),
]

STUDIES = [
    Call("`solve_path`", LINEAR, _whole(lambda e: svmopt.solve_path(e.linear(), CS))),
    Call(
        "`solve_path`, edited",
        BACKEND,
        _whole(lambda e: svmopt.solve_path(e.linear(), CS, edit=bounded)),
    ),
    Call(
        "`cross_validate`, RBF",
        BACKEND,
        _whole(lambda e: svmopt.cross_validate(e.kernel(), CS, folds=FOLDS)),
        "`GridSearchCV`",
        _search_svc,
    ),
    Call(
        "`cross_validate`, edited",
        BACKEND,
        _whole(lambda e: svmopt.cross_validate(e.linear(), [1], folds=FOLDS, edit=bounded)),
        "cvxpy",
        _whole(_plain_folds),
    ),
    Call(
        "`CrossValidation.to_pandas`",
        BACKEND,
        lambda e: svmopt.cross_validate(e.linear(), CS).to_pandas,
    ),
    Call(
        "`compare`, Clarabel",
        BACKEND,
        _whole(lambda e: svmopt.compare(e.linear(), ["clarabel"])),
        "cvxpy",
        _whole(lambda e: [f(e.X, e.y)[0].solve("CLARABEL") for f in (plain_primal, plain_dual)]),
    ),
    Call("`Comparison.to_latex`", DENSE, lambda e: e.comparison.to_latex),
]

ESTIMATORS = [
    Call("`SVMClassifier.fit`", KERNEL, _fitting(svmopt.SVMClassifier()), "`SVC`", _fit_svc),
    Call(
        "The same, linear and edited",
        BACKEND,
        _fitting(svmopt.SVMClassifier(kernel="linear", edit=bounded)),
        "cvxpy",
        _solve_plain_bounded,
    ),
    Call(
        "`SVMClassifierCV.fit`",
        BACKEND,
        lambda e: partial(svmopt.SVMClassifierCV(Cs=CS, gammas=[e.gamma], cv=FOLDS).fit, e.X, e.y),
        "`GridSearchCV`",
        _search_svc,
    ),
    Call("`SVMRegressor.fit`", KERNEL, _fitting(svmopt.SVMRegressor()), "`SVR`", _fit_svr),
    Call(
        "`SVMClassifier.predict`",
        KERNEL,
        lambda e: partial(e.classifier.predict, e.X),
        "`SVC`",
        lambda e: partial(e.svc.predict, e.X),
    ),
    Call(
        "The same, one row",
        KERNEL,
        lambda e: partial(e.classifier.predict, e.X[:1]),
        "`SVC`",
        lambda e: partial(e.svc.predict, e.X[:1]),
    ),
    Call(
        "`Solution.predict`, linear",
        LINEAR,
        lambda e: partial(e.linear_solution.predict, e.X),
        "`LinearSVC`",
        lambda e: partial(_fit_linear_svc(e)().predict, e.X),
    ),
]

FILES = [
    Call(
        "`Solution.save`, RBF",
        KERNEL,
        lambda e: partial(e.kernel_solution.save, e.folder / "saved.json"),
        "`joblib.dump`",
        _whole(_svc_file),
    ),
    Call(
        "`load`",
        KERNEL,
        lambda e: partial(svmopt.load, e.model_file),
        "`joblib.load`",
        lambda e: partial(joblib.load, _svc_file(e)),
    ),
    Call(
        "`Solution.from_model`",
        KERNEL,
        lambda e: partial(Solution.from_model, svmopt.load(e.model_file), e.X, e.y),
    ),
    Call(
        "Pickling and unpickling a classifier",
        KERNEL,
        _whole(lambda e: pickle.loads(pickle.dumps(e.classifier))),
        "`SVC`",
        _whole(lambda e: pickle.loads(pickle.dumps(e.svc))),
    ),
    Call(
        "`readers.read`, LIBSVM",
        LINEAR,
        lambda e: partial(readers.read, e.libsvm_file),
        "`load_svmlight_file`",
        lambda e: partial(load_svmlight_file, e.libsvm_file),
    ),
    Call(
        "`readers.read`, CSV",
        KERNEL,
        lambda e: partial(readers.read, e.csv_file),
        "`pandas.read_csv`",
        lambda e: partial(pd.read_csv, e.csv_file, header=None),
    ),
]

PLOTS = [
    Call(
        "`plot.boundary`",
        BACKEND,
        _drawing(plot.boundary, lambda e: _plane(e).kernel_solution),
        "`DecisionBoundaryDisplay`",
        _drawing(_draw_svc, lambda e: _plane(e).svc),
    ),
    Call("`plot.multipliers`", LINEAR, _drawing(plot.multipliers, lambda e: e.linear_solution)),
    Call("`plot.losses`", DENSE, _drawing(plot.losses, lambda e: (1, 2))),
    Call("`plot.path`", LINEAR, _drawing(plot.path, lambda e: svmopt.solve_path(e.linear(), CS))),
    Call(
        "`plot.validation_curve`",
        BACKEND,
        _drawing(plot.validation_curve, lambda e: svmopt.cross_validate(e.linear(), CS)),
    ),
    Call(
        "`plot.backends`",
        DENSE,
        _drawing(plot.backends, lambda e: svmopt.compare(e.linear(), ["native", "clarabel"])),
    ),
    Call(
        "`plot.profile`",
        DENSE,
        _drawing(plot.profile, lambda e: svmopt.compare(e.linear(), ["native", "clarabel"])),
    ),
    Call("`plot.work_precision`", DENSE, _drawing(plot.work_precision, lambda e: e.comparison)),
]

COMMANDS = [
    Call(
        "`svmopt fit`, RBF",
        KERNEL,
        _fit_command,
        "A script with `SVC`",
        lambda e: _python("-c", _SCIKIT_FIT, e.libsvm_file, e.folder / "fit.joblib"),
    ),
    Call(
        "`svmopt predict`",
        KERNEL,
        partial(_model_command, "predict"),
        "A script with `SVC`",
        lambda e: _python("-c", _SCIKIT_PREDICT, e.libsvm_file, _svc_file(e)),
    ),
    Call("`svmopt check`", KERNEL, partial(_model_command, "check")),
    Call("`svmopt compare`", DENSE, lambda e: _command("compare", e.libsvm_file)),
]
