"""A printed dual, read back from its text and from its LaTeX, is the problem that is solved."""

import re

import cvxpy as cp
import numpy as np
import pytest
from cases import variants
from cases.printed import states
from cases.problems import blobs
from cases.random_models import RandomModel

from svmopt import (
    RBF,
    SVM,
    SVR,
    ElasticNet,
    NuSVM,
    OneClassSVM,
    Polynomial,
    build_dual,
    build_primal,
)
from svmopt.builders.derived import DerivedDual

X, y = blobs(10, 3)
t = X[:, 0] + y + 3
s = np.resize([1, 2, 0, 0.5, 1], 10)

STATEMENTS = {
    "plain": SVM(X, y, C=2),
    "p=2": SVM(X, y, C=2, p=2, sample_weight=s),
    "p=1.5": SVM(X, y, C=2, p=1.5, sample_weight=s),
    "hard": SVM(X + 3 * y[:, None], y, C=np.inf),
    "elastic net": SVM(X, y, penalty=ElasticNet(0.5, 2), intercept=False),
    "L1": SVM(X, y, penalty=ElasticNet(0.5, 0), sample_weight=s),
    "nu": NuSVM(X, y, nu=0.7),
    "one class": OneClassSVM(X + 2, nu=0.3, sample_weight=s),
    "regression": SVR(X, t, C=2, epsilon=0.25, p=3),
    "regression by nu": SVR(X, t, C=2, nu=0.4, sample_weight=s),
    "RBF": SVM(X, y, kernel=RBF(0.5)),
    "polynomial": NuSVM(X, y, kernel=Polynomial(2, 0.5, 3)),
    "kernel regression": SVR(X, t, kernel=RBF(0.5)),
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_the_dual_of_a_statement(name):
    svm = STATEMENTS[name]
    dual = build_dual(svm)
    # The stock dual is built from the standard form, in other variables than those that it prints.
    textbook = build_primal(svm).textbook().problem
    derived = DerivedDual(textbook)
    assert derived.solve() == pytest.approx(dual.solve(), rel=1e-6)
    source = cp.Problem(textbook.objective, textbook.constraints)
    assert states(dual, derived, source, **({"X": svm.X} if svm.kernel else {}))


@pytest.mark.parametrize("model", variants.MULTIPLIERS, ids=lambda model: model.__name__)
def test_the_dual_of_a_variant(model):
    problem = model(*variants.rows(12, 5))
    dual = build_dual(problem)
    assert states(dual, dual, problem)


def misprinted(seeds):
    problems = {seed: RandomModel(seed).problem for seed in seeds}
    duals = {seed: build_dual(problem) for seed, problem in problems.items()}
    return [seed for seed, dual in duals.items() if not states(dual, dual, problems[seed])]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_the_duals_of_random_models():
    assert misprinted(range(40)) == []


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_the_duals_of_five_hundred_more_random_models():
    assert misprinted(range(40, 550)) == []


class Altered:
    """A printed problem in which a pattern is replaced once, in its text or in its LaTeX."""

    def __init__(self, printed, notation, pattern, replacement):
        self.forms = {"text": str(printed), "latex": printed.to_latex()}
        self.forms[notation], count = re.subn(pattern, replacement, self.forms[notation], count=1)
        assert count == 1

    def __str__(self):
        return self.forms["text"]

    def to_latex(self):
        return self.forms["latex"]


@pytest.mark.parametrize(
    ("notation", "pattern", "replacement"),
    [
        ("text", "1/2 ", ""),
        ("text", " - 1/2", " + 1/2"),
        ("text", "maximize", "minimize"),
        ("text", "alpha_i y_i = 0", "alpha_i = 0"),
        ("text", "y_i = 0", "y_i <= 0"),
        ("text", " <= 2", ""),
        ("text", " <= 2", " <= 2.01"),
        ("text", "y_i y_j ", ""),
        ("latex", r"\\frac\{1\}\{2\}", r"\\frac{1}{4}"),
        ("latex", r"\\le 2", r"\\ge 2"),
    ],
)
def test_a_misprint_is_found(notation, pattern, replacement):
    problem = variants.hinge(*variants.rows(12, 5))
    dual = build_dual(problem)
    assert states(dual, dual, problem)
    assert not states(Altered(dual, notation, pattern, replacement), dual, problem)
