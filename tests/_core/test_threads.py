"""The thread pool, and the limit on BLAS that goes with it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from svmopt._core import threads


def blas_threads():
    """Return the set of the thread counts of the loaded BLAS libraries."""
    return {get_threads() for get_threads, _ in threads._blas()}


def test_every_process_wide_pool_is_found():
    pools = [i for i in threadpool_info() if i.get("threading_layer") == "pthreads"]
    threads._blas.cache_clear()
    assert len(threads._blas()) == sum(pool["internal_api"] == "openblas" for pool in pools)


@pytest.mark.skipif(not threads._blas(), reason="this BLAS has no process-wide pool")
def test_blas_stays_serial_until_the_last_thread_leaves():
    entered = threading.Event()
    first_left = threading.Event()

    def first():
        seen = pool.submit(threads.with_serial_blas, second)
        entered.wait(60)
        return seen

    def second():
        entered.set()
        first_left.wait(60)
        return blas_threads()

    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        seen = threads.with_serial_blas(first)
        first_left.set()
        assert seen.result() == {1}
        assert blas_threads() == {2}


def test_work_may_share_out_work_of_its_own():
    def total(n):
        return sum(threads.parallel_map(int, range(n)))

    assert threads.parallel_map(total, range(30)) == [n * (n - 1) // 2 for n in range(30)]


def test_results_keep_their_order_and_errors_reach_the_caller():
    assert threads.parallel_map(lambda k: k * k, range(50)) == [k * k for k in range(50)]
    with pytest.raises(ZeroDivisionError):
        threads.parallel_map(lambda k: 1 / (k - 30), range(50))


@pytest.mark.parametrize(("count", "size"), [(0, 4), (1, 4), (8, 4), (9, 4), (5, 0)])
def test_slices_cover_the_range_once(count, size):
    parts = [range(count)[part] for part in threads.slices(count, size)]
    assert [k for part in parts for k in part] == list(range(count))
    assert all(0 < len(part) <= max(size, 1) for part in parts)
