"""Dask data as input: its shapes, its errors, what is refused, and lazy predictions."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cases.chunked import in_chunks, one_thread, overlapping  # noqa: F401
from scipy import sparse

import svmopt
from svmopt import RBF, SVM, SVR, NuSVM, OneClassSVM, Solution, load, solve, verify
from svmopt.data.dask import Chunked

X, y = overlapping(300)
FRAME = pd.DataFrame(X, columns=list("abcd"))
BEST = solve(SVM(X, y))


def filtered(count):
    """Return X between rows that are then dropped, which leaves unknown and empty chunks."""
    padded = np.r_[np.full((150, 4), 99.0), X, np.full((10, 4), 99.0)]
    D = in_chunks(padded, count)
    return D[D[:, 0] < 99]


SHAPES = {
    "one chunk": lambda: da.from_array(X),
    "split columns": lambda: da.from_array(X, chunks=(70, 3)),
    "empty chunks": lambda: da.from_array(X, chunks=((0, 1, 0, 299, 0), 4)),
    "unknown sizes": lambda: filtered(9),
    "many chunks": lambda: in_chunks(X, 60),
    "frame": lambda: dd.from_pandas(FRAME, 4),
    "nullable frame": lambda: dd.from_pandas(FRAME.astype({"b": "Float64"}), 4),
    "filtered frame": lambda: dd.from_pandas(pd.concat([FRAME * 0, FRAME]), 5, sort=False).query(
        "a != 0"
    ),
    "sparse": lambda: in_chunks(sparse.csr_matrix(X)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_any_chunks_are_the_same_matrix(shape, tmp_path):
    D = SHAPES[shape]()
    M = Chunked(D)
    rows = np.array([299, 0, 7, 7, 150])
    assert M.shape == X.shape
    assert M @ X[0] == pytest.approx(X @ X[0])
    assert y @ M == pytest.approx(y @ X)
    assert (sparse.csr_array(M[rows]).toarray() == X[rows]).all()
    assert (M.ends == [X.min(axis=0), X.max(axis=0)]).all()

    found = solve(SVM(D, da.from_array(y, 77)))
    assert found.objective == pytest.approx(BEST.objective, rel=1e-12)
    assert found.predict(D).compute().tolist() == BEST.predict(X).tolist()
    found.save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert verify(Solution.from_model(model, X, y))
    again = Solution.from_model(model, D, y)
    assert isinstance(again.svm.X, Chunked)
    assert verify(again)


def test_labels_and_weights_may_be_columns_of_the_frame():
    frame = dd.from_pandas(FRAME.assign(kind=np.where(y > 0, "yes", "no"), s=2, on=y > 9), 4)
    found = solve(SVM(frame[[*"abcd", "on"]], frame.kind, sample_weight=frame.s, C=0.5))
    assert found.objective == pytest.approx(BEST.objective, rel=1e-12)
    assert found.svm.feature_names == (*"abcd", "on")
    labels = found.predict(frame[["on", *"dcba"]]).compute()
    assert labels.tolist() == np.where(BEST.predict(X) > 0, "yes", "no").tolist()


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_fault_is_named_by_its_row_in_the_whole(value):
    Z = X.copy()
    Z[[217, 290], 2] = value
    word = "NaN" if np.isnan(value) else "-infinity"
    with pytest.raises(ValueError, match=f"X holds {word} in row 217, column 2,"):
        SVM(in_chunks(Z), y)
    frame = dd.from_pandas(pd.DataFrame(Z, columns=list("abcd")), 7)
    with pytest.raises(ValueError, match=rf"X holds {word} in row 217, column 2 \('c'\)"):
        SVR(frame, y)
    Z[290] = 0
    with pytest.raises(ValueError, match="in row 217, column 2"):
        BEST.predict(in_chunks(Z)).compute()
    with pytest.raises(ValueError, match="In chunk 1: X holds"):
        BEST.predict(dd.from_pandas(pd.DataFrame(Z), 2)).compute()


@pytest.mark.parametrize(
    ("D", "message"),
    [
        (da.ones(300), "has 1 dimension. For one feature"),
        (da.ones((0, 4)), "X is empty"),
        (da.ones((299, 4)), "y has length 300, but X has 299 rows"),
        (da.ones((300, 4), dtype=complex), "complex"),
        (da.full((300, 4), 1e200), "overflows: row 0"),
        (dd.from_pandas(FRAME.assign(e="word"), 2), r"not numeric in column 4 \('e'\): row 0"),
    ],
)
def test_bad_data_is_refused(D, message):
    with pytest.raises(ValueError, match=message):
        SVM(D, y)


def test_categories_are_warned_of_once():
    frame = dd.from_pandas(FRAME.assign(e=pd.Categorical([1, 2, 3] * 100)), 3)
    with pytest.warns(UserWarning, match="categorical") as caught:
        solve(SVM(frame, y))
    assert len(caught) == 1


@pytest.mark.parametrize("change", ["noise", "one entry", "order", "length", "NaN"])
def test_data_that_changes_is_an_error(change):
    Z = X.copy()
    cut = [None]
    D = in_chunks(np.arange(300)[:, None]).map_blocks(lambda i: Z[i[: cut[0], 0]], meta=X[:0])
    svm = SVM(D, y)
    found = solve(svm)
    if change == "length":
        cut[0] = 0
    else:
        new = {"noise": X[-2:] + 0.1, "order": X[[-1, -2]], "NaN": np.nan}
        Z[-2:] = new.get(change, [X[-2], np.nextafter(X[-1], [9, *X[-1, 1:]])])
    for call in lambda: solve(svm), lambda: verify(found), lambda: svmopt.certify(found):
        with pytest.raises(ValueError, match="X has changed since it was first read"):
            call()


@pytest.mark.parametrize(
    "call",
    [
        lambda D: SVM(D, y, kernel=RBF(1)),
        lambda D: SVM(D, y).replace(kernel=RBF(1)),
        lambda D: SVR(D, y, kernel=lambda A, B: A @ B.T),
        lambda D: NuSVM(D, y),
        lambda D: OneClassSVM(D),
        lambda D: svmopt.build_primal(D, y),
        lambda D: svmopt.build_dual(SVM(D, y)),
        lambda D: svmopt.build_perceptron(D, y),
        lambda D: svmopt.build_zero_one(D, y, bound=1),
        lambda D: solve(SVM(D, y), "clarabel"),
        lambda D: solve(SVM(D, y), form="dual"),
        lambda D: svmopt.solve_path(SVM(D, y), [1], solver="osqp"),
        lambda D: svmopt.compare(SVM(D, y), ["native"]),
    ],
)
def test_what_needs_memory_loads_small_data_and_refuses_more(call, monkeypatch):
    assert type(call(in_chunks(X))) is type(call(X))
    monkeypatch.setattr("svmopt.data.dask.MAX_LOADED_BYTES", X.nbytes - 1)
    with pytest.raises(ValueError, match=r"needs X in memory.*X.compute\(\) if it fits"):
        call(in_chunks(X))
    assert call(in_chunks(X).compute()) is not None


def test_a_huge_array_is_refused_without_a_pass():
    with pytest.raises(ValueError, match="limit of 1 GiB"):
        OneClassSVM(da.zeros((10**9, 1000), chunks=(10**7, 1000)))


def test_small_data_is_loaded_for_a_study_and_large_data_is_not(monkeypatch):
    svm = SVM(in_chunks(X), y)
    ours, theirs = (svmopt.cross_validate(s, [0.1, 1]).scores for s in (svm, BEST.svm))
    assert (ours == theirs).all()
    exact = svmopt.solve_exact(SVM(da.from_array(np.array([[3, 3], [4, 3], [1, 1]])), [1, 1, -1]))
    assert exact.b == -2
    monkeypatch.setattr("svmopt.data.dask.MAX_LOADED_BYTES", X.nbytes - 1)
    with pytest.raises(ValueError, match="cross_validate needs X in memory"):
        svmopt.cross_validate(svm, [1])


def test_predictions_compute_nothing_until_asked(tmp_path):
    reads = []
    D = in_chunks(X).map_blocks(lambda chunk: reads.append(1) or chunk, meta=X[:0])
    solve(SVM(X, y, kernel=RBF(1))).save(tmp_path / "rbf.json")
    svmopt.SVMClassifier().fit(X, np.arange(300) % 3).save(tmp_path / "three.json")
    kernel, three = load(tmp_path / "rbf.json"), load(tmp_path / "three.json")
    methods = [BEST.predict, BEST.distance, solve(SVR(X, y)).predict, kernel.decision_function]
    methods += [three.predict, three.scores, three.decision_function]
    lazy = [method(D) for method in methods]
    assert not reads
    for method, found in zip(methods, lazy, strict=True):
        assert (found.shape, found.dtype) == (method(X).shape, method(X).dtype)
        assert found.compute() == pytest.approx(method(X))
    assert BEST.predict(SVM(D, y).X).compute().tolist() == BEST.predict(X).tolist()
    with pytest.raises(ValueError, match="X has 3 columns, and the model needs 4"):
        BEST.predict(D[:, :3])


@pytest.mark.parametrize("how", ["shuffle", "sort_values", "merge"])
@pytest.mark.parametrize("method", ["disk", "tasks"])
def test_labels_that_may_come_in_another_order_are_refused(how, method):
    import dask

    frame = dd.from_pandas(FRAME.assign(k=np.arange(300) % 10, y=y), 3)
    other = [dd.from_pandas(pd.DataFrame({"k": range(10)}), 3)] if how == "merge" else ["k"]
    with dask.config.set({"dataframe.shuffle.method": method}):
        mixed = getattr(frame, how)(*other)
        with pytest.raises(ValueError, match=r"X comes from a Dask shuffle.*frame.persist\(\)"):
            SVM(mixed[list("abcd")], mixed.y)
        mixed = mixed.persist()
    assert solve(SVM(mixed[list("abcd")], mixed.y)).w == pytest.approx(BEST.w)


def test_columns_in_another_order_in_one_chunk_are_refused():
    frame = dd.from_pandas(FRAME, 3).map_partitions(
        lambda part: part.iloc[:, ::-1] if 100 in part.index else part,
        meta=FRAME[:0],
        enforce_metadata=False,
    )
    with pytest.raises(ValueError, match="chunk from row 100 has other columns"):
        SVM(frame, y)


@pytest.mark.parametrize("index", [y > 0, [-1, 3], slice(5), slice(None, None, -7), []])
def test_rows_are_chosen_as_in_numpy(index):
    assert np.array_equal(Chunked(in_chunks(X))[index], X[index])


def test_other_indices_are_refused():
    M = Chunked(in_chunks(X))
    for index in 0, (slice(None), 0):
        with pytest.raises(TypeError, match="whole rows"):
            M[index]
    with pytest.raises(IndexError):
        M[[300]]


def test_proves_reads_chunks_of_data_that_is_too_large_to_load(monkeypatch):
    monkeypatch.setattr("svmopt.data.dask.MAX_LOADED_BYTES", 0)
    rough = svmopt.certify(Solution(BEST.svm, alpha=BEST.alpha, w=BEST.w * 1.1, b=BEST.b))
    assert 0 < rough.proves(X).sum() < len(X)
    assert (rough.proves(in_chunks(X)) == rough.proves(X)).all()


def test_a_masked_entry_is_named_by_its_row_in_the_whole():
    with pytest.raises(ValueError, match=r"X\[217, 1\] is masked"):
        SVM(da.ma.masked_equal(in_chunks(X), X[217, 1]), y)
