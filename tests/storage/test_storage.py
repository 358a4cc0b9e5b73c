"""The model file: what goes in comes out, and anything else is refused."""

import copy
import errno
import hashlib
import json
import math
import os
import pickle
import struct
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from svmopt import RBF, SVM, Polynomial, Precomputed, Solution, build_primal, load, solve, verify
from svmopt.data.arrays import dense
from svmopt.models.preprocessing import standardising, to_unit_range
from svmopt.storage import digests

FIXTURES = Path(__file__).parents[1] / "fixtures"
FRUIT = [[3, 30], [4, 30], [1, 10], [2, 25], [3.5, 12]], ["pear", "pear", "plum", "plum", "plum"]
PAIRS = [[1, 0, 0, 0, 2], [0, 1, 0, 0, 0], [0, 0, -1, 0, 0.5], [-1, 0, 0, 0, 0]], [1, 1, -1, -1]
XOR = [[1, 1], [-1, -1], [1, -1], [-1, 1]], [False, False, True, True]
KEPT = {"model-v1.json": FRUIT, "model-v1-sparse.json": PAIRS, "model-v1-xor.json": XOR}
KEPT |= {
    "model-v2-nu.json": FRUIT,
    "model-v2-regression.json": (FRUIT[0], [1.5, 2, -1, 0.25, 0]),
    "model-v2-one-class.json": PAIRS[:1],
    "model-v2-l1.json": PAIRS,
}

quick = settings(derandomize=True, deadline=None, database=None, max_examples=150)
finite = st.floats(allow_nan=False, allow_infinity=False)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("storage") / "model.json"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def sample(n=40, d=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.3)
    return X, np.where(X.sum(axis=1) + 0.3 * rng.normal(size=n) > 0, "yes", "no")


def textbook(y=(1, 1, -1)):
    return Solution(SVM([[3, 3], [4, 3], [1, 1]], y), alpha=[0.25, 0, 0.25], b=-2)


def write_signed(path, document):
    document = {key: value for key, value in document.items() if key != "checksum"}
    path.write_text(json.dumps(document | {"checksum": digests.checksum(document)}))


def places(value, trail=()):
    """Yield the path to every value inside a document."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*trail, key)
            yield from places(value[key], (*trail, key))


def changed(document, trail, new):
    parent = document = copy.deepcopy(document)
    for key in trail[:-1]:
        parent = parent[key]
    parent[trail[-1]] = new(parent[trail[-1]]) if callable(new) else new
    return document


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "kernel", [None, RBF(0.3), Polynomial(3, 0.7, 0.1), Precomputed()], ids=str
)
def test_a_loaded_model_scores_bit_for_bit_and_can_be_checked_again(path, kernel, store):
    X, y = sample()
    new = np.random.default_rng(1).normal(size=(9, 6))
    if kernel == Precomputed():
        X, new = X @ X.T, new @ X.T
    weights = np.arange(40) % 3
    svm = SVM(store(X), y, C=2, p=1.5, kernel=kernel, sample_weight=weights)
    solution = solve(svm, "clarabel")
    solution.save(path)
    model = load(path)

    for method in ("decision_function", "predict", "distance"):
        ours, theirs = (getattr(it, method)(store(new)) for it in (model, solution))
        assert ours.tobytes() == theirs.tobytes()
    assert (model.C, model.p, model.kernel, model.solver) == (2, 1.5, kernel, "clarabel")
    for copy_of_X in (X, sparse.coo_matrix(X)):
        again = Solution.from_model(model, copy_of_X, list(y))
        assert verify(again)
        assert np.array_equal(again.alpha, solution.alpha)
        assert np.array_equal(again.svm.sample_weight, weights)


@quick
@given(arrays(float, 3, elements=finite), arrays(float, 2, elements=finite), finite)
def test_every_float_round_trips(scratch, alpha, w, b):
    Solution(textbook().svm, alpha=alpha, w=w, b=b).save(scratch)
    model = load(scratch)
    assert (model.alpha.tolist(), model.w.tolist(), model.b) == (alpha.tolist(), w.tolist(), b)


@pytest.mark.parametrize("kernel", [None, RBF(1)], ids=str)
def test_wide_sparse_data_makes_a_small_file(path, kernel):
    X = sparse.csr_array(([1.0, 2.0], ([0, 1], [5, 999_999])))
    solution = Solution(SVM(X, [0, 1], kernel=kernel), alpha=[0.4, 0.4], b=0.1)
    solution.save(path)
    assert path.stat().st_size < 2000
    assert np.array_equal(load(path).decision_function(X), solution.decision_function(X))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", [None, RBF(1), Precomputed()], ids=str)
def test_a_model_without_support_vectors(path, kernel, store):
    X = store(np.eye(2))
    Solution(SVM(X, [0, 1], C=0, kernel=kernel), alpha=[0, 0], b=0.5).save(path)
    assert load(path).decision_function(X).tolist() == [0.5, 0.5]
    assert verify(Solution.from_model(load(path), X, [0, 1]))
    with pytest.raises(ValueError, match="no boundary"):
        load(path).distance(X)


@pytest.mark.parametrize(
    "pair",
    [
        np.array([False, True]),
        np.array([-1, 1], np.int8),
        np.array([2**64 - 2, 2**64 - 1], np.uint64),
        np.array([0.0, 1.0]),
        np.array([0.1, 0.2], np.float32),
        np.array(["1", 'né\n"ü\U0001f600']),
        np.array([b"a", b"\xff\xfe"]),
        np.array(["a", "b"], object),
        np.array([b"a", b"b"], object),
        np.array([0, 10**30], object),
        np.array([False, True], object),
    ],
    ids=ascii,
)
def test_labels_keep_their_type(path, pair):
    textbook(pair[[1, 1, 0]]).save(path)
    predicted = load(path).predict([[0, 0], [5, 5]])
    assert predicted.dtype == pair.dtype
    assert [(type(a), a) for a in predicted] == [(type(a), a) for a in pair]


@pytest.mark.parametrize(
    "pair",
    [
        np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
        np.array([Decimal(1), Decimal(2)]),
        np.array([1, 2.5], object),
    ],
    ids=str,
)
def test_other_labels_are_refused_before_anything_is_written(path, pair):
    with pytest.raises(TypeError, match="cannot hold labels of type"):
        textbook(pair[[1, 1, 0]]).save(path)
    assert not list(path.parent.iterdir())


def test_columns_are_matched_by_name_before_they_are_scaled():
    model = load(FIXTURES / "model-v1.json")
    frame = pd.DataFrame(FRUIT[0], columns=["mass", "width"])[["width", "mass"]]
    assert np.array_equal(model.decision_function(frame), model.decision_function(FRUIT[0]))
    assert verify(Solution.from_model(model, frame, FRUIT[1]))


def test_a_model_is_an_immutable_value_that_prints(path):
    textbook(["<b>", "<b>", "no"]).save(path)
    model = load(path)
    with pytest.raises(AttributeError):
        model.C = 2
    with pytest.raises(ValueError, match="read-only"):
        model.w[0] = 1
    assert repr(pickle.loads(pickle.dumps(model))) == repr(model)
    assert repr(model).startswith("Model (3 x 2, linear, C=1, p=1)")
    assert "&lt;b&gt;" in model._repr_html_()


@pytest.mark.parametrize(
    ("X", "y", "reason"),
    [
        ([[3, 3], [1, 1]], [1, -1], "it is 2 x 2, and that was 3 x 2"),
        ([[3, 3], [4, 3], [1, 1 + 2**-52]], [1, 1, -1], "features differ"),
        ([[4, 3], [3, 3], [1, 1]], [1, 1, -1], "features differ"),
        ([[3, 3], [4, 3], [1, 1]], [1, -1, -1], "some labels differ"),
        ([[3, 3], [4, 3], [1, 1]], [1, 1, 0], "its labels are 0, 1"),
    ],
)
def test_other_data_is_recognised(path, X, y, reason):
    textbook().save(path)
    with pytest.raises(ValueError, match=reason):
        Solution.from_model(load(path), X, y)


@pytest.mark.parametrize("trail", [("vectors", 0, 0), ("y", 0)])
def test_a_check_covers_the_numbers_that_predict(path, trail):
    document = json.loads((FIXTURES / "model-v1-xor.json").read_text())
    write_signed(path, changed(document, ("support", *trail), lambda value: -value))
    with pytest.raises(ValueError, match="support vectors are not the training rows"):
        Solution.from_model(load(path), *XOR)


def test_a_constrained_model_predicts_and_declines_a_check(path):
    primal = build_primal(textbook().svm)
    primal = primal.subject_to(primal.w[0] == 0)
    primal.solve()
    primal.to_solution().save(path)
    assert load(path).predict([[9, 0]]).tolist() == [-1]
    with pytest.raises(ValueError, match="added constraints"):
        Solution.from_model(load(path), primal.svm.X, [1, 1, -1])


# The files in fixtures/ are never written again: they stand for the files that users hold.


@pytest.mark.parametrize("name", KEPT)
def test_kept_files_still_verify(name):
    assert verify(Solution.from_model(load(FIXTURES / name), *KEPT[name]), tol=1e-9)


def test_version_1_files_still_predict():
    xor = load(FIXTURES / "model-v1-xor.json")
    assert (xor.C, xor.decision_function([[2, 3]]).tolist()) == (math.inf, [-6])  # -x1 x2
    fruit = json.loads((FIXTURES / "model-v1.json").read_text())
    scaled = StandardScaler().fit(FRUIT[0], sample_weight=[1, 2, 1, 1, 1]).transform([[5, 20]])
    expected = scaled @ fruit["solution"]["w"] + fruit["solution"]["b"]
    assert load(FIXTURES / "model-v1.json").decision_function([[5, 20]]) == pytest.approx(expected)


def test_the_hashes_are_the_documented_ones():
    document = json.loads((FIXTURES / "model-v1-sparse.json").read_text())
    entries = (struct.pack("<Qd", k, x) for k, x in enumerate(np.ravel(PAIRS[0])) if x)
    X_hash = hashlib.sha256(struct.pack("<QQ", 4, 5) + b"".join(entries))
    assert document["training"]["X_sha256"] == X_hash.hexdigest()
    assert document["training"]["y_sha256"] == hashlib.sha256(b"\1\1\xff\xff").hexdigest()
    one, three = struct.pack("<Q", 1), struct.pack("<Q", 3)
    spelt = b"{" + one + b"s" + one + b"a[" + three + b"d" + struct.pack("<d", 2) + b"tn"
    assert digests.checksum({"a": [2, True, None]}) == hashlib.sha256(spelt).hexdigest()


def test_the_data_hash_does_not_depend_on_storage_or_blocks(monkeypatch):
    X = sample()[0]  # it holds -0.0 too
    whole = digests.matrix_digest(X)
    monkeypatch.setattr(digests, "_BLOCK", 7)
    assert digests.matrix_digest(X) == digests.matrix_digest(sparse.csr_array(X)) == whole
    assert digests.matrix_digest(X.reshape(6, 40)) != whole


def test_the_file_is_strict_json(path):
    Solution(textbook().svm.replace(C=math.inf), alpha=[0, 0, 0], b=0).save(path)
    assert json.loads(path.read_text("ascii"), parse_constant=pytest.fail)["problem"]["C"] == "inf"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_survives_other_editors(path, encoding):
    original = FIXTURES / "model-v1.json"
    text = json.dumps(json.loads(original.read_text()), indent=4, sort_keys=True)
    path.write_bytes(text.replace(".0,", ",").replace("\n", "\r\n").encode(encoding))
    assert repr(load(path)) == repr(load(original))


@pytest.mark.parametrize("name", KEPT)
def test_any_changed_value_is_caught(path, name):
    document = json.loads((FIXTURES / name).read_text())
    for trail in places(document):

        def nudge(value):
            return math.nextafter(value, 9e9) if type(value) in (int, float) else f"{value}x"

        path.write_text(json.dumps(changed(document, trail, nudge)))
        with pytest.raises(ValueError, match=r"checksum|not an svmopt model"):
            load(path)


def test_a_cut_file_is_caught(path):
    data = (FIXTURES / "model-v1.json").read_bytes().rstrip()
    for size in range(0, len(data), 7):
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match=r"cut short|empty"):
            load(path)


@pytest.mark.parametrize("name", KEPT)
def test_a_faulty_writer_gets_a_model_or_a_clear_error(path, name):
    document = json.loads((FIXTURES / name).read_text())
    del document["checksum"]
    refused = 0
    for trail in places(document):
        for wrong in (None, -1, 10**400, 0.5, "x", [], [[]], {}, True):
            write_signed(path, changed(document, trail, wrong))
            try:
                model = load(path)
            except ValueError as error:
                refused += str(path) in str(error)
            else:
                assert model.predict(KEPT[name][0]).shape == (len(KEPT[name][0]),)
    assert refused > 5 * len(list(places(document)))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b'{"format": "svmopt-model", "version": 3}', "version 3.*Upgrade svmopt"),
        (b'{"format": "svmopt-model", "version": 1, "b": NaN}', "holds NaN"),
        (b'{"format": "svmopt-model", "b": 1, "b": 2}', "two members"),
        (b'{"a": ' + b"[" * 100_000, "damaged"),
        (b'{"a": "\xff"}', "damaged"),
        (b'{"name": "a package"}', "not an svmopt model"),
        (b'// mine\n{"format": "svmopt-model"}', "after other text"),
        (b"svm_type c_svc\n", "LIBSVM model"),
        (b"1.5,2,yes\n", "looks like data"),
        (pickle.dumps([1]), "not an svmopt model"),
    ],
    ids=range(10),
)
def test_other_files_are_named_for_what_they_are(path, content, reason):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=reason):
        load(path)


def interrupted(monkeypatch, owner, name, failure, *, after=False, times=1):
    """Make a function raise `failure` in the place of its work, or just after it."""
    work, failures = getattr(owner, name), [failure] * times

    def fail(*args, **options):
        if not failures:
            return work(*args, **options)
        if after and (opened := work(*args, **options)):
            opened.close()
        raise failures.pop()

    monkeypatch.setattr(owner, name, fail)


FAILURES = [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt(), MemoryError()]


@pytest.mark.parametrize("failure", FAILURES, ids=repr)
@pytest.mark.parametrize(
    ("owner", "step", "after"),
    [(Path, "open", True), (os, "chmod", False), (os, "fsync", False), (os, "replace", False)],
)
def test_a_failed_save_leaves_the_old_file_alone(path, monkeypatch, failure, owner, step, after):
    path.write_text("old")
    interrupted(monkeypatch, owner, step, failure, after=after)
    with pytest.raises(type(failure)):
        textbook().save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("second", [PermissionError(), KeyboardInterrupt()], ids=repr)
def test_a_failure_while_tidying_up_hides_no_cause_and_leaves_no_draft(path, monkeypatch, second):
    interrupted(monkeypatch, os, "fsync", FAILURES[0])
    interrupted(monkeypatch, os, "unlink", second)
    with pytest.raises(OSError, match="No space left"):
        textbook().save(path)
    assert not list(path.parent.iterdir())


def test_a_draft_that_cannot_be_removed_is_named(path, monkeypatch):
    interrupted(monkeypatch, os, "replace", FAILURES[0])
    interrupted(monkeypatch, os, "unlink", PermissionError(), times=9)
    with pytest.warns(UserWarning, match="Delete it") as caught, pytest.raises(OSError, match="No"):
        textbook().save(path)
    (draft,) = path.parent.iterdir()
    assert draft.name in str(caught[0].message)


def test_a_limit_on_the_size_of_files_leaves_no_draft(path):
    resource = pytest.importorskip("resource")
    solution, limits = textbook(), resource.getrlimit(resource.RLIMIT_FSIZE)
    solution.save(path)
    old = path.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*model\.json"):
            solution.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [old]


def test_a_write_error_names_the_file_asked_for(path):
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        textbook().save(path.parent / "absent" / "model.json")


@pytest.mark.skipif(os.name != "posix", reason="links, modes and pipes")
def test_links_modes_and_pipes_survive_a_save(path):
    link, pipe = path.with_name("link"), path.with_name("pipe")
    path.touch(0o600)
    link.symlink_to(path)
    textbook().save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, load(path).b) == (True, 0o600, -2)

    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        textbook().save(pipe)
        assert reader.read() == path.read_bytes()


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
@pytest.mark.parametrize(
    ("ours", "theirs"), [(standardising, StandardScaler()), (to_unit_range, MinMaxScaler((-1, 1)))]
)
def test_scalings_match_scikit_learn_on_repeated_rows(ours, theirs, size, store):
    X, copies = sample()[0] + np.eye(6)[0] * 1e4, np.arange(40) % 3
    X[0, 1] = 1e9  # a row of no weight has no say
    expected = theirs.fit(X.repeat(copies, axis=0)).transform(X)
    scaled = ours(store(X * size), copies * 1.0).apply(store(X * size))
    assert dense(scaled) == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("learn", [standardising, to_unit_range])
def test_a_constant_column_is_left_out(learn, store):
    X = store(np.array([[0.1, 0, 1], [0.1, 0, 3]] * 3))
    scaled = learn(X, np.ones(6)).apply(store(np.array([[7.0, 7, 4]])))
    assert dense(scaled) == pytest.approx(np.array([[0, 0, 2]]))
