"""Dask data for tests, and budgets that force each way of solving it."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse


def in_chunks(X, count=5):
    """Return X as a Dask array of about `count` chunks of rows."""
    chunks = max(X.shape[0] // count, 1), -1
    return da.from_array(X, chunks=chunks, asarray=not sparse.issparse(X))


def holding(svm, rows):
    """Return options for `solve` under which about this many rows fit in memory."""
    return {"cache_size": (rows + 0.5) * (3 * svm.X.nbytes / len(svm.X) + 240) / 2**20}


def overlapping(n=3000, d=4, seed=0, distance=2.0):
    """Return X and y for two overlapping Gaussian classes."""
    rng = np.random.default_rng(seed)
    y = rng.choice([-1.0, 1.0], n)
    return rng.normal(size=(n, d)) + y[:, None] * distance / 2 / np.sqrt(d), y


@pytest.fixture(autouse=True)
def one_thread():
    """Run a test's Dask graphs in the calling thread."""
    import dask

    with dask.config.set(scheduler="synchronous"):
        yield
