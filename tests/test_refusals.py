"""However long or strange a bad argument is, svmopt refuses it in a few printable lines."""

import inspect
import re
import traceback
import warnings
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from cases.problems import blobs
from matplotlib.figure import Figure
from sklearn.svm import SVC

import svmopt
from svmopt import SVM, Solution, SVMClassifier, plot, readers
from svmopt.cli import main
from svmopt.display.words import LONGEST

X, y = blobs(40, 2)
svm = SVM(X, y)
solution = Solution(svm, alpha=np.zeros(40), b=0)
TEXT = "\u202e\x1b[2J" + "long" * 2000
BAD = {
    "text": TEXT,
    "numbers": list(range(2000)),
    "words": [f"{TEXT}{k}" for k in range(40)],
    "two words": [f"{TEXT}{k % 2}" for k in range(40)],
    "one word": [TEXT] * 40,
    "rows of words": [[TEXT, TEXT]] * 40,
    "vector": np.linspace(-1, 1, 900),
    "matrix": np.full((30, 30), -np.pi),
    "frame": pd.DataFrame({f"{TEXT}{k}": [np.nan] * 40 for k in range(9)}),
    "renamed": pd.DataFrame({f"{TEXT}{k}": [1.0] * 40 for k in range(2)}),
    "dict": {f"{TEXT}{k}": k for k in range(300)},
    "options": {"clarabel": {TEXT: 1}},
    "integer": -(10**1000),
    "NumPy word": np.str_("a"),
    "NumPy number": np.float64(-0.5),
    "NumPy words": np.array(list("ab" * 20)),
    "NumPy words as objects": np.array([*np.resize(list("abc"), 40)], dtype=object),
    "NumPy keys": {np.str_("a"): np.float64(-1)},
}


def fit(X=X, y=y, sample_weight=None, **settings):
    # Only the polynomial kernel reads every setting.
    return SVMClassifier(**{"kernel": "poly"} | settings).fit(X, y, sample_weight)


named = pd.DataFrame(X, columns=["u", "v"])
data = {"X": X, "y": y}
# Each function, with sound values for the arguments that it needs.
CALLS = [
    partial(SVM, **data),
    partial(svmopt.NuSVM, **data),
    partial(svmopt.SVR, **data),
    partial(svmopt.OneClassSVM, X=X),
    partial(svmopt.ElasticNet, l1=1, l2=1),
    partial(svmopt.RBF, gamma=1),
    partial(svmopt.Polynomial, degree=2),
    partial(Solution, svm=svm, alpha=np.zeros(40), b=0),
    partial(Solution(SVM(named, y), alpha=np.zeros(40), b=0).predict, X=named),
    partial(svmopt.build_primal, **data),
    partial(svmopt.build_dual, **data),
    partial(svmopt.build_perceptron, **data),
    partial(svmopt.build_zero_one, **data, bound=1),
    partial(svmopt.solve, svm=svm),
    partial(svmopt.solve, svm=svm, solver="clarabel"),
    partial(svmopt.verify, primal=solution),
    partial(svmopt.certify, primal=solution),
    partial(svmopt.compare, problems=svm, solvers=["clarabel"], forms=["dual"]),
    partial(svmopt.solve_path, svm=svm, Cs=[1]),
    partial(svmopt.cross_validate, svm=svm, Cs=[1], folds=2),
    partial(svmopt.audit, model=SVC().fit(named, y), **data),
    partial(fit),
    partial(fit(named).predict, X=named),
    partial(plot.losses, ax=Figure().subplots()),
    partial(plot.path, solutions=[solution], ax=Figure().subplots()),
    partial(readers.read, path="table.csv"),
]
#: The values of `BAD` that are sound for an argument of this name.
SOUND = {
    "X": {"renamed"},
    "groups": {"words", "NumPy words as objects", "two words", "NumPy words"},
    "y": {"words", "two words", "NumPy words", "NumPy words as objects"},
    "b": {"NumPy number"},
    "Cs": {"numbers"},
    "ps": {"numbers"},
    "solvers": {"options"},  # `compare` makes a row of a backend that refuses its options
    "options": {"options"},
    "n_jobs": {"integer"},  # joblib counts back from the number of cores, down to one
}


def arguments(call):
    names = [*inspect.signature(call.func).parameters]
    return [*names[:-1], *SVMClassifier().get_params()] if call.func is fit else names


def fault(message):
    """Return what is wrong with a message, if anything is."""
    if len(message) > LONGEST or message.count("\n") > 6 or re.search("[\u202e\x1b]", message):
        return f"{len(message):,} characters: {message[:80]!a}"
    return message if re.search(r"\bnp\.(str_|float64)\(", message) else None


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    named.assign(kind=y).to_csv("table.csv", index=False)


def is_worded_for_the_user(error):
    """Return whether an error comes from a check of the input, and not from a use of it.

    Estimators leave some checks to scikit-learn, and Clarabel checks its own options.
    """
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_in_a_check = {"svmopt", "sklearn"} & set(Path(frame.filename).parts[-4:])
    return (is_in_a_check and frame.line.startswith("raise")) or str(error).startswith("Clarabel:")


def fault_of_call(call, name, value):
    """Return what is wrong with how a call treats a bad argument, or None if it is refused well."""
    try:
        with warnings.catch_warnings(action="ignore"):
            call(**{name: value})
    except Exception as error:
        if isinstance(error, OSError) and error.filename is not None:
            return None  # the system's own refusal of a path
        if isinstance(error, ValueError | TypeError) and is_worded_for_the_user(error):
            return fault(str(error))
        return f"a bare {type(error).__name__}: {str(error)[:80]!a}"
    return "accepted"


def cases():
    for call in CALLS:
        function = call.func.__qualname__
        for name in arguments(call):
            yield pytest.param(call, name, id=f"{function}-{name}")


@pytest.mark.parametrize(("call", "name"), list(cases()))
def test_a_bad_argument_gets_a_short_refusal(call, name):
    kinds = BAD.keys() - SOUND.get(name, set())
    if (call.func, name) == (svmopt.OneClassSVM, "X"):
        kinds.remove("matrix")  # with no y, any number of rows is sound
    faults = {kind: fault_of_call(call, name, BAD[kind]) for kind in kinds}
    assert {kind: found for kind, found in faults.items() if found} == {}


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.func.__name__)
def test_each_call_works_without_the_bad_argument(call):
    """Otherwise every refusal above could be of another argument."""
    assert call() is not None


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda value: None, "accepted"),
        (lambda value: value.lower(), "a bare AttributeError"),
        (lambda value: bool(value), "a bare ValueError"),
        (lambda value: np.linalg.inv(value), "a bare LinAlgError"),
    ],
)
def test_a_missing_check_is_noticed(call, expected):
    assert fault_of_call(call, "value", BAD["vector"]).startswith(expected)


def test_a_long_constraint_gets_a_short_refusal():
    primal = svmopt.build_primal(*blobs(40, 30))
    ball = primal.subject_to(sum(cp.square(primal.w[j] - j / 7) for j in range(30)) <= 200)
    ball.solve()
    for check in (lambda problem: svmopt.solve(problem, form="dual"), svmopt.certify):
        with pytest.raises(ValueError, match=r"constraint|works on the primal") as caught:
            check(ball)
        assert fault(str(caught.value)) is None


@pytest.mark.parametrize(
    "line",
    [
        "{}",
        "fit table.csv -o m {}",
        "fit {} -o m",
        "fit table.csv -o {}",
        "predict {} table.csv",
        "compare table.csv --solvers {}",
        "fit table.csv -o m --cv --scoring {}",
        *(
            f"fit table.csv -o m {flag} {{}}"
            for flag in ("-C", "--kernel", "--solver", "--label", "--delimiter", "--encoding")
        ),
    ],
)
def test_the_command_line_refuses_in_a_few_lines(line, capfd):
    assert main(line.format(TEXT).split()) == 2
    assert fault(capfd.readouterr().err.partition("error: ")[2].strip()) is None
