"""Bad input gets an error that says what was seen, and the fix that it suggests works."""

import math
import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from cases.problems import blobs
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from svmopt import RBF, SVM, Polynomial, Precomputed

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)

X = np.array([[3.0, 0], [4, 3], [0, 1], [1, 1]])
y = [1, 1, -1, -1]


def frame(**columns):
    """Return a data frame of four rows, with an age column and these others."""
    return pd.DataFrame({"age": [1.0, 2, 3, 4], **columns})


BAD = [
    ({"X": frame(size=[1, 2, np.nan, 4])}, r"NaN in row 2, column 1 \('size'\)"),
    ({"X": frame(size=pd.array([1, None, 3, 4], "Int64"))}, r"NaN in row 1, column 1 \('size'\)"),
    ({"X": [[1, 2], [3, None], [5, 6], [7, 8]]}, "NaN in row 1, column 1"),
    ({"X": np.ma.masked_equal(X, 4)}, r"X\[1, 0\] is masked"),
    ({"X": frame(city=list("abcd"))}, r"not numeric in column 1 \('city'\): row 0 holds 'a'"),
    ({"X": frame(day=pd.date_range("2020", periods=4))}, r"not numeric in column 1 \('day'\)"),
    ({"X": [[1, 2], [3, 4], [5, "n/a"], [7, 8]]}, "not numeric in column 1: row 2 holds 'n/a'"),
    ({"X": X.astype(str)}, "not numeric in column 0"),
    ({"X": [[1], [2], [10**400], [3]]}, "infinity in row 2, column 0"),
    ({"X": X * 1j}, "complex"),
    ({"X": [[1, 2], [3], [5, 6], [7, 8]]}, "rows of X differ in length"),
    ({"X": X[:, 0]}, r"shape is \(4,\). Use X.reshape\(-1, 1\)"),
    ({"X": X[None]}, r"shape is \(1, 4, 2\)"),
    ({"X": "data.csv"}, "X must be an array.*'data.csv'"),
    ({"X": None}, "X must be an array.*None"),
    ({"X": [], "y": []}, "X is empty"),
    ({"X": X[:0], "y": []}, "X is empty"),
    ({"X": X[:, :0]}, "X is empty"),
    ({"X": pd.DataFrame(), "y": []}, "X is empty"),
    ({"X": sparse.csr_array((0, 2)), "y": []}, "X is empty"),
    ({"X": sparse.csr_array((4, 5_000_000_000))}, "5,000,000,000 columns, and the limit"),
    ({"X": X * 1e200}, "kernel overflows: row 0"),
    ({"X": X * 1e20, "kernel": Polynomial(10)}, "kernel overflows.*lower gamma or the degree"),
    ({"y": ["a"] * 4}, r"one class only \('a'\)"),
    ({"y": [0, 1, 2, 2]}, r"3 labels \(0, 1, 2\).*SVMClassifier"),
    ({"y": y[:3]}, "y has length 3, but X has 4 rows"),
    ({"y": np.eye(4, 2)}, r"y must be a vector of length 4, but it has shape \(4, 2\)"),
    ({"y": None}, "y must be a vector of length 4, but it is None"),
    ({"y": [1, 1, np.nan, np.nan]}, "no label in row 2: it is NaN"),
    ({"y": ["a", None, "b", "b"]}, "no label in row 1"),
    ({"y": ["a", "a", math.nan, math.nan]}, "no label in row 2"),
    ({"y": pd.Series(["a", "b", "b", None], dtype="string")}, "no label in row 3"),
    ({"y": np.array(["2020", "2020", "NaT", "NaT"], "M8[Y]")}, "no label in row 2"),
    ({"y": [1, 1, "1", "1"]}, "mixes labels of types 'int', 'str'"),
    ({"sample_weight": [1, 1, -2, 1]}, r"negative in row 2 \(-2\)"),
    ({"sample_weight": [1, 1, 0, 0]}, "Class -1 has no weight"),
    ({"sample_weight": [1, 1, 1]}, "sample_weight has length 3, but X has 4 rows"),
    ({"sample_weight": [1, math.inf, 1, 1]}, r"sample_weight\[1\] is infinity"),
    ({"sample_weight": [1, 1, 1, "2"]}, r"sample_weight\[3\] is '2'"),
    ({"sample_weight": 2}, "sample_weight must be a vector"),
    ({"p": 0.5}, "p must be finite and at least 1, not 0.5"),
    ({"p": 0.9999999}, "at least 1, not 0.9999999"),
    ({"p": math.inf}, "p must be finite"),
    ({"C": -1}, "C must be at least 0, not -1"),
    ({"C": math.nan}, "C must be a number, not NaN"),
    ({"C": 1e308}, "overflows"),
    ({"C": 10**400}, "C is too large"),
    ({"kernel": Precomputed()}, r"must be square.*\(4, 2\)"),
    ({"X": np.triu(np.ones((4, 4))), "kernel": Precomputed()}, r"not symmetric: X\[0, 1\] is 1"),
    ({"X": np.diag([1, 1, 1, -2]), "kernel": Precomputed()}, "indefinite.*eigenvalue -2"),
]


@pytest.mark.parametrize(("changes", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_values_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        SVM(**{"X": X, "y": y} | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"C": "1"}, "C must be a number, not '1'"),
        ({"C": None}, "C must be a number"),
        ({"p": True}, "p must be a number"),
        ({"C": [1, 2]}, "C must be a number"),
        ({"kernel": "rbf"}, r"kernel must be None \(linear\), RBF\(gamma\)"),
        ({"kernel": Precomputed}, "kernel must be"),
    ],
)
def test_bad_types_are_named(changes, message):
    with pytest.raises(TypeError, match=message):
        SVM(X, y, **changes)


@pytest.mark.parametrize(
    ("kernel", "arguments", "message"),
    [
        (RBF, [0], "gamma must be a finite number above 0"),
        (RBF, [math.nan], "gamma must be"),
        (RBF, ["scale"], r"pass 1 / \(X.shape\[1\] \* X.var\(\)\)"),
        (Polynomial, [2.5], "degree must be a whole number"),
        (Polynomial, [0], "degree must be"),
        (Polynomial, [2, -1], "gamma must be"),
        (Polynomial, [2, 1, -1], "coef0.*not positive semidefinite"),
    ],
)
def test_a_kernel_checks_its_parameters(kernel, arguments, message):
    with pytest.raises(ValueError, match=message):
        kernel(*arguments)


@quick
@given(
    st.integers(0, 5),
    st.integers(0, 3),
    st.sampled_from([(math.nan, "NaN"), (math.inf, "infinity"), (-math.inf, "-infinity")]),
    st.sampled_from([np.array, np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_array]),
)
def test_a_value_that_is_not_finite_is_located(i, j, bad, container):
    X = np.eye(6, 4, k=-2)  # with empty rows, which a sparse matrix skips
    X[i, j], name = bad
    with pytest.raises(ValueError, match=f"holds {name} in row {i}, column {j}"):
        SVM(container(X), [0, 1] * 3)


cells = st.sampled_from([0, 1, 1.5, True, None, math.nan, "a", b"b", 1j, 10**400, Fraction(1, 3)])
nests = st.recursive(cells, lambda inner: st.lists(inner, max_size=3), max_leaves=6)


@quick
@given(
    st.sampled_from(["X", "y", "sample_weight"]), nests | st.lists(cells, min_size=2, max_size=2)
)
def test_any_nest_of_values_gives_a_problem_or_an_error_of_ours(name, value):
    try:
        outcome = SVM(**{"X": [[0], [1]], "y": [0, 1], name: value})
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert re.search(r"\b(X|y|sample_weight)\b", outcome)
    else:
        assert np.isfinite(outcome.X).all()
        assert sorted(outcome.y) == [-1, 1]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_singular_kernel_is_not_refused_for_its_rounding(dtype, scale):
    X, y = blobs(200)
    X = (X * scale).astype(dtype)
    K = SVM(X @ X.T, y, kernel=Precomputed()).X
    assert_array_equal(K, K.T)


def test_symmetrising_mends_an_asymmetric_kernel():
    K = np.eye(4) + 1e-3 * np.eye(4, k=1)
    with pytest.raises(ValueError, match=re.escape("(X + X.T) / 2")):
        SVM(K, y, kernel=Precomputed())
    assert SVM((K + K.T) / 2, y, kernel=Precomputed()).X[1, 0] == 5e-4
