"""Dual coordinate ascent, alone and before Newton's method."""

import math
import warnings

import numpy as np
import pytest
from cases.problems import blobs
from cases.statements import SHAPES

from svmopt import SVM, solve, verify
from svmopt.data.rows import DesignMatrix
from svmopt.kkt.verdict import verdict
from svmopt.solvers.clock import Clock
from svmopt.solvers.coordinate_ascent import ascend
from svmopt.solvers.presolve import Iterate, Presolved


def test_a_tiny_C_on_data_that_is_large_both_ways():
    X, y = blobs(700, 450)
    with warnings.catch_warnings(action="error"):
        assert verify(solve(SVM(X, y + (np.arange(700) < 99) > -1, C=1e-8), "native"))


@pytest.mark.parametrize("name", SHAPES)
@np.errstate(all="ignore")
def test_ascent_alone_solves_every_shape(name):
    make, options = SHAPES[name]
    X, y = blobs(30, 200)
    statement, _ = make(X / 14, y, None, **options)
    problem = Presolved(statement.form)
    A = DesignMatrix(problem.X, problem.index, problem.border)
    point = Iterate(np.zeros(len(problem.y)), 0 * problem.q, np.zeros(200))
    for _ in range(40):  # it gives up when progress is slow
        point, _ = ascend(problem, A, point, 1e-9, Clock(math.inf, 1, print))
    assert verdict(problem.postsolve(point), 1e-4)
