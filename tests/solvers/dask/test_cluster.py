"""Worker processes, on this machine: the answer, a worker's death, and Ctrl-C."""

import os
import signal
import threading
import time
from pathlib import Path

import pytest
from cases.chunked import holding, in_chunks, overlapping
from distributed import Client

from svmopt import SVM, solve, verify

X, y = overlapping()


@pytest.fixture(scope="module")
def client():
    """Yield a Dask client with two local worker processes."""
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **options) as client:
        yield client


@pytest.mark.parametrize("p", [1, pytest.param(1.5, marks=pytest.mark.slow)])
def test_a_killed_worker_costs_only_time(client, tmp_path, p):
    def read(chunk, log=str(tmp_path / "reads")):
        with open(log, "a") as file:
            file.write(f"{os.getpid()}\n")
        try:
            if len(Path(log).read_text().split()) >= 13:  # in the third pass
                Path(f"{log}.killed").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        except FileExistsError:
            pass
        return chunk

    svm = SVM(in_chunks(X).map_blocks(read, meta=X[:0]), y, p=p)
    found = solve(svm, options=holding(svm, 1200))
    assert (tmp_path / "reads.killed").exists()
    assert str(os.getpid()) not in (tmp_path / "reads").read_text().split()
    assert found.objective == pytest.approx(solve(SVM(X, y, p=p)).objective, rel=1e-9)
    assert verify(found)


def test_ctrl_c_cancels_the_tasks(client, tmp_path):
    def read(chunk, gate=str(tmp_path / "gate")):
        if os.path.exists(gate):
            with open(gate, "a") as file:
                file.write("read\n")
            while os.path.exists(f"{gate}.shut"):
                time.sleep(0.01)
        return chunk

    def interrupt():
        while not gate.read_text():
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread takes Ctrl-C")
    svm = SVM(in_chunks(X, 30).map_blocks(read, meta=X[:0]), y)
    gate = tmp_path / "gate"
    gate.touch()
    shut = tmp_path / "gate.shut"
    shut.touch()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            solve(svm)
        for _ in range(3000):
            if not (
                left := client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
            ):
                break
            time.sleep(0.01)
    finally:
        signal.signal(signal.SIGINT, before)
        shut.unlink()
    assert left == 0
    assert len(gate.read_text().split()) < 10
    assert verify(solve(svm))
