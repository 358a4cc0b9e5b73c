"""The frames of Polars, Arrow and Dask keep their rows, names and types."""

import os
import textwrap

import numpy as np
import pytest
from cases.tables import (
    WEEKS,
    or_refusal,
    plane,
    python,
    text,
)

import svmopt
from svmopt import (
    RBF,
    SVM,
    SVMClassifier,
    SVMRegressor,
    solve,
)

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.mark.parametrize("train", [lambda X, y: solve(SVM(X, y, kernel=RBF(1e-31))), None])
def test_polars_datetimes_are_not_raw_ticks(train):
    """Expects one prediction for one instant in any time unit, or a refusal as for pandas."""
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"day": list(WEEKS.to_pydatetime()), "x": np.resize([0.5, 1.5], 40)})
    micro, milli = (frame.cast({"day": pl.Datetime(unit)}) for unit in ("us", "ms"))
    with or_refusal(r"\bday\b"):
        model = (train or SVMClassifier().fit)(micro, np.arange(40) >= 20)
        assert np.mean(model.predict(milli) == model.predict(micro)) == 1


@pytest.mark.parametrize("trained_on", ["pandas", "arrow"])
def test_the_columns_of_an_arrow_table_are_matched_by_name(trained_on):
    """Expects the predictions of the columns in training order, as for pandas and polars."""
    pa = pytest.importorskip("pyarrow")
    frame = plane(100)
    table = pa.Table.from_pandas(frame[["a", "b"]])
    solution = solve(SVM(table if trained_on == "arrow" else frame[["a", "b"]], frame.label))
    solution.save("model.json")
    for model in (solution, svmopt.load("model.json")):
        assert np.mean(model.predict(table.select(["b", "a"])) == frame.label) > 0.95


ORDER = "shuffle|order|align|line up|index"


def dask_frame():
    """Return a pandas frame with a random key column, and the same frame in 12 Dask partitions."""
    dd = pytest.importorskip("dask.dataframe")
    frame = plane().assign(key=np.random.default_rng(1).integers(0, 50, 600))
    return frame, dd.from_pandas(frame, npartitions=12)


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize(("estimator", "y"), [(SVMClassifier, "label"), (SVMRegressor, "a")])
def test_an_estimator_keeps_X_and_y_of_a_shuffle_in_line(estimator, y):
    """Expects a score near 0.99 each time, or the refusal that SVM(X, y) gives."""
    frame, lazy = dask_frame()
    mixed = lazy.shuffle("key", shuffle_method="disk")
    with or_refusal(ORDER):
        for _ in range(5):  # the order is left to chance
            model = estimator(kernel="linear").fit(mixed[["a", "b"]], mixed[y])
            assert model.score(frame[["a", "b"]], frame[y]) > 0.95


def test_a_shuffled_X_is_not_paired_with_labels_in_the_old_order():
    """Expects rows paired by their index, or the refusal that a shuffled y gets."""
    frame, lazy = dask_frame()
    X = lazy.shuffle("key", shuffle_method="tasks")[["a", "b"]]
    with or_refusal(ORDER):
        assert np.mean(solve(SVM(X, lazy.label)).predict(frame[["a", "b"]]) == frame.label) > 0.95


def test_a_persisted_shuffle_is_taken_under_a_client():
    """Expects the optimum, since persist() is what the refusal of a shuffle advises."""
    distributed = pytest.importorskip("distributed")
    frame, lazy = dask_frame()
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None):
        kept = lazy.shuffle("key").persist()
        objective = solve(SVM(kept[["a", "b"]], kept.label)).objective
    assert objective == pytest.approx(solve(SVM(frame[["a", "b"]], frame.label)).objective)


def test_a_local_cluster_does_not_leave_svmopt_on_one_thread():
    """Expects other threads do as much of a prediction after a LocalCluster as before it."""
    pytest.importorskip("distributed")
    code = """
        import time
        import numpy as np
        from distributed import LocalCluster
        from svmopt import RBF, SVM, solve

        def share_of_other_threads():
            every, own = time.process_time(), time.thread_time()
            for _ in range(3):
                solution.predict(X)
            return 1 - (time.thread_time() - own) / (time.process_time() - every)

        if __name__ == "__main__":
            X = np.random.default_rng(0).normal(size=(100_000, 10))
            solution = solve(SVM(X[:1000], np.arange(1000) % 2, kernel=RBF(0.1)))
            print(share_of_other_threads())
            LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None).close()
            print(share_of_other_threads())
    """
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    done = python(text("run.py", textwrap.dedent(code)), env=env | {"OPENBLAS_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stderr
    before, after = map(float, done.stdout.split())
    if before < 0.15:
        pytest.skip("needs two free cores")
    assert after > before / 4


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: solve(SVM(X, y, kernel=RBF(1))).objective,
        lambda X, y: solve(svmopt.NuSVM(X, y, nu=0.5)).objective,
        lambda X, y: solve(SVM(X, y), "clarabel").objective,
        lambda X, y: svmopt.build_dual(X, y).solve(),
    ],
    ids=["kernel", "nu", "backend", "dual"],
)
def test_a_small_dask_array_is_loaded_where_passes_will_not_do(call):
    """Expects the answer in memory for 960 bytes, as cross_validate loads up to 1 GiB."""
    da = pytest.importorskip("dask.array")
    frame = plane(60)
    X, y = frame[["a", "b"]].to_numpy(), frame.label.to_numpy()
    assert call(da.from_array(X, chunks=(20, 2)), y) == pytest.approx(call(X, y), rel=1e-5)


def test_a_persisted_shuffle_is_not_paired_with_labels_in_the_old_order():
    _, lazy = dask_frame()
    X = lazy.shuffle("key", shuffle_method="tasks").persist()[["a", "b"]]
    with pytest.raises(ValueError, match="same index in different orders"):
        SVM(X, lazy.label)
