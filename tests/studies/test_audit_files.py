"""Audits of files written by the real LIBSVM, and of damaged ones."""

import re
from itertools import combinations

import numpy as np
import pytest
from cases.problems import blobs
from hypothesis import example, given, settings
from hypothesis import strategies as st
from libsvm import svmutil
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from svmopt import audit
from svmopt.storage.libsvm import read_model_file

X, y = blobs(60)
X[abs(X) < 0.3] = 0
# The hard margin between 1 and 3 is f(x) = x - 2, and label 1 comes first.
TEXT = """svm_type c_svc
kernel_type linear
nr_class 2
total_sv 2
rho -2
label 1 2
nr_sv 1 1
SV
0.5 1:1
-0.5 1:3
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("audit") / "model"


def train(path, X, y, options, base=1):
    """Write LIBSVM's model, and return its scores, which favour the earlier label of each pair."""
    rows = [{j: v for j, v in enumerate(row, base) if v} for row in X.tolist()]
    problem = svmutil.svm_problem(y.tolist(), rows, isKernel="-t 4" in options)
    model = svmutil.svm_train(problem, f"-q {options}")
    svmutil.svm_save_model(str(path), model)
    return model.get_labels(), np.array(svmutil.svm_predict([], rows, model, "-q")[2])


@pytest.mark.parametrize("kernel", ["-t 0", "-t 1 -d 2 -r 1", "-t 2 -g 0.7 -b 1"])
@pytest.mark.parametrize("labels", [(1, -1), (-1, 1), (0, 1), (7, 2), (5, 9, -3, 0)], ids=str)
def test_signs_are_right_whichever_label_comes_first(path, kernel, labels):
    y = np.resize(labels, len(X))
    order, scores = train(path, X, y, f"{kernel} -c 2 -e 1e-8")
    for theirs, (first, second) in zip(scores.T, combinations(order, 2), strict=True):
        result = audit(path, X, y, C=2, classes=(first, second))
        assert result.excess < 1e-5
        assert result.changed.size == 0
        expected = theirs if first > second else -theirs
        assert result.optimum.decision_function(X) == pytest.approx(expected, abs=1e-3)


def test_sparse_rows_text_labels_and_indices_from_zero(path):
    train(path, X, y, "-e 1e-6", base=0)
    assert audit(str(path), sparse.csr_array(X), np.where(y > 0, "+1", "-1"), C=1)


def test_a_precomputed_kernel(path):
    K = rbf_kernel(X)
    train(path, np.c_[np.arange(1, 61), K], y, "-t 4 -e 1e-6", base=0)
    assert audit(path, K, y, C=1)
    assert audit(path, np.c_[np.arange(1, 61), K], y, C=1)
    with pytest.raises(ValueError, match="must be square"):
        audit(path, np.c_[np.arange(60), K], y, C=1)
    with pytest.raises(ValueError, match="matches no row"):
        audit(path, K, -y, C=1)


@pytest.mark.parametrize(
    "rows", [np.arange(60)[::-1], np.arange(5, 40), np.r_[:60, 7], np.r_[:9, :9]]
)
def test_serial_numbers_in_any_order_with_gaps_or_repeats(path, rows):
    numbered = np.c_[np.arange(1, 61), rbf_kernel(X)][rows]
    train(path, numbered, y[rows], "-t 4 -e 1e-6", base=0)
    result = audit(path, numbered, y[rows], C=1)
    assert result
    np.testing.assert_allclose(result.optimum.svm.X, rbf_kernel(X[rows]))


def test_repeated_and_conflicting_rows_each_take_one_alpha(path):
    rows, labels = np.r_[X, X, X[:9], np.zeros((2, 3))], np.r_[y, y, -y[:9], 1, -1]
    train(path, rows, labels, "-e 1e-6")
    assert audit(path, rows, labels, C=1)


def test_C_and_class_weights_must_be_those_of_training(path):
    train(path, X, y, "-c 2 -w1 3 -e 1e-6")
    weights = np.where(y > 0, 3, 1)
    assert audit(path, X, y, C=2, sample_weight=weights)
    for C in (1, 4):
        with pytest.raises(ValueError, match=r"show that C was 2\."):
            audit(path, X, y, C=C, sample_weight=weights)
    with pytest.raises(ValueError, match=r"class 1 show that C was .*6\."):
        audit(path, X, y, C=2)
    with pytest.raises(ValueError, match="does not record C"):
        audit(path, X, y)


@pytest.mark.parametrize(
    ("shift", "options", "cause"), [(0, "-e 0.9", "smaller -e"), (3e3, "-t 0", "offset")]
)
def test_a_poor_model_fails_with_its_cause(path, shift, options, cause):
    train(path, X + shift, y, options)
    result = audit(path, X + shift, y, C=1)
    assert not result
    assert cause in result.cause


def test_other_data_is_refused(path):
    train(path, X, y, "")
    for data, labels in [(X * 1.001, y), (X, -y), (X[:20], y[:20]), (X[:, :1], y)]:
        with pytest.raises(ValueError, match="not the data"):
            audit(path, data, labels, C=1)
    assert audit(path, X[::-1], y[::-1], C=1, tol=0.01)  # a file knows rows by their values


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \t\n\n"])
def test_line_ends_and_encodings(path, encoding, end):
    path.write_bytes(TEXT.replace("\n", end).encode(encoding))
    result = audit(path, [[1], [3]], [1, 2], C=1)
    assert (result.objective, result.optimum.b) == pytest.approx((0.5, -2))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (TEXT, "", "ends before"),
        (TEXT, "+1 1:0.5\n", "line 1 starts with '\\+1'"),
        ("svm_type c_svc", "solver_type L2R_LR", "LIBLINEAR"),
        ("c_svc", "svc", "none of LIBSVM's five"),
        ("linear", "sigmoid", "sigmoid kernel"),
        ("linear", "rbf", "lacks gamma"),
        ("rho -2", "rho nan", "line 5 has 'nan'"),
        ("rho -2", "rho -2\nrho 1", "line 6 .* a second time"),
        ("nr_class 2", "nr_class 2000000000", "line 6 gives label 2 values"),
        ("label 1 2", "label 1 1", "listed twice"),
        ("nr_sv 1 1", "nr_sv 3 -1", "does not split"),
        ("-0.5 1:3\n", "", "holds 1 support vectors"),
        ("1:3", "1:3,5", "line 10 has '3,5'"),
        ("1:3", "1", "line 10 .* index:value"),
        ("1:3", "1:3 1:3", "index 1 twice"),
        ("1:3", "5000000000:3", "index 5000000000 outside"),
        ("-0.5", "0.5", "line 10 .* wrong sign"),
        ("-0.5", "-0.4", "do not sum to 0"),
        ("1:3", "1:3.1", "line 10 of the file matches no row"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(path, old, new, message):
    path.write_text(TEXT.replace(old, new))
    with pytest.raises(ValueError, match=message):
        audit(path, [[1], [3]], [1, 2], C=1)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    start=st.integers(0, len(TEXT)),
    length=st.integers(0, 12),
    patch=st.binary(max_size=4) | st.text("0123456789-+.e: \n", max_size=6).map(str.encode),
)
@example(start=0, length=0, patch=b"")
def test_any_edit_gives_a_whole_model_or_a_value_error(path, start, length, patch):
    edited = TEXT.encode()[:start] + patch + TEXT.encode()[start + length :]
    path.write_bytes(edited)
    try:
        model = read_model_file(path)
    except ValueError as error:
        model = str(error)
    if isinstance(model, str):
        assert edited != TEXT.encode()
        assert re.search("LIBSVM model file|audit takes|kernel must be", model)
    else:
        assert model.table.shape == (1, model.vectors.shape[0])
        assert model.table.sum() == pytest.approx(0, abs=1e-5)
