"""No command loses a file, exhausts the memory or ends in a traceback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cases.tables import (
    ROWS,
    command,
    csv,
    fit,
    plane,
    posix,
    saved,
    text,
    workbook,
)

import svmopt
from svmopt.cli import main

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_fit_does_not_overwrite_a_file_that_is_no_model():
    """Expects -o replaces an earlier model, but refuses the test data and leaves it whole."""
    frame = plane(60)
    train, test = csv("train.csv", **frame[:40]), csv("test.csv", **frame[40:])
    fit(train)
    fit(train, "-C", 2)
    before = Path(test).read_bytes()
    result = command("fit", train, "-o", test, or_refusal=r"test\.csv")
    assert Path(test).read_bytes() == before
    assert result is None


linux = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")


def fit_in_2_gib(data, **options):
    """Run ``svmopt fit`` in a process whose memory is limited to 2 GiB."""
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))

    # Threads and memory pools reserve addresses that they never use.
    ones = ["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "ARROW_IO_THREADS", "MALLOC_ARENA_MAX"]
    env = os.environ | dict.fromkeys(ones, "1") | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
    return fit(data, env=env, preexec_fn=limit, timeout=60, **options)


@linux
def test_a_stray_cell_in_a_far_corner_does_not_exhaust_memory():
    """Expects the 10 rows, or a quick refusal that names the cell or the limit."""
    book = workbook(ROWS)
    assert fit_in_2_gib(saved(book, "clean.xlsx"))
    book.active["XFD1048576"] = " "
    result = fit_in_2_gib(saved(book), or_refusal="limit|XFD|1,?048,?576")
    if result:
        assert (result["problem"]["rows"], result["problem"]["features"]) == (10, 2)


@linux
@pytest.mark.parametrize("excess", ["lines", "bytes"])
def test_a_tiny_parquet_file_obeys_the_limits(excess):
    """Expects 21 million rows, or 4 GB of repeated text, are read or refused by their limit."""
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    plane(60).to_parquet("clean.parquet")
    assert fit_in_2_gib("clean.parquet")
    x = labels = np.repeat(np.int8([0, 1]), 10_500_000 if excess == "lines" else 2000)
    if excess == "bytes":
        x = pa.DictionaryArray.from_arrays(labels, ["a" * 10**6, "b" * 10**6])
    options = {"compression": "zstd", "store_schema": False, "dictionary_pagesize_limit": 2**23}
    pq.write_table(pa.table({"x": x, "label": labels}), "tiny.parquet", **options)
    assert Path("tiny.parquet").stat().st_size < 200_000
    result = fit_in_2_gib("tiny.parquet", or_refusal="limit")
    if result:
        assert result["problem"]["rows"] == len(labels)


@posix
def test_ctrl_c_while_the_command_starts_prints_no_traceback():
    """Expects exit code 130 or death by SIGINT, and no traceback."""
    arguments = "-m", "svmopt", "fit", csv("train.csv", **plane(60)), "-o", "model.json"
    with subprocess.Popen(
        [sys.executable, "-X", "importtime", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if line.endswith(" numpy\n"))
        process.send_signal(signal.SIGINT)
        errors = [line for line in process.stderr if not line.startswith("import time:")]
    assert "Traceback" not in "".join(errors)
    assert process.returncode in (130, -signal.SIGINT)


@pytest.mark.filterwarnings("default::svmopt.AccuracyWarning")
def test_a_model_that_fails_its_check_does_not_replace_one_that_passed(monkeypatch):
    """Expects the earlier model as it was, and each failed one beside it."""
    X = np.random.default_rng(0).normal(size=(200, 2))
    train = text("train.csv", "a,b,label", *(f"{a},{b},{int(a * a + b * b > 1.44)}" for a, b in X))
    fit = "fit", train, "-o", "model.json", "--kernel", "rbf", "-C", 100
    assert command(*fit)["ok"]
    good = Path("model.json").read_bytes()
    monkeypatch.setattr("svmopt.solvers.smo.decomposition._SLICE", 1)  # or one step would finish
    for name in ("model.failed.json", "model.failed-2.json"):
        assert main([*map(str, fit), "--time-limit", "1e-9"]) == 1
        assert Path("model.json").read_bytes() == good
        assert svmopt.load(name).C == 100
