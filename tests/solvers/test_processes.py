"""Ctrl-C and forks during native solves."""

import signal
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and fork")

# The small problem spends its time on the way in and out, and the other on several threads.
PROBLEMS = {
    "linear": "SVM(*blobs(40))",
    "threads": "SVM(*blobs(600), kernel=RBF(1))",
}
START = """
import os, signal, sys, threading, time
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits
from svmopt import RBF, SVM, solve
from svmopt._core import threads
from svmopt.display import progress

def blobs(n):
    y = np.resize([1, -1], n)
    return np.random.default_rng(0).normal(size=(n, 3)) + y[:, None] / 2, y

def setting():
    return [library["num_threads"] for library in threadpool_info()], np.geterr()

progress._is_watched, progress.DELAY = lambda: True, 1000
threadpool_limits(2)
before = setting()
"""


def run(code, problem):
    """Run `code` in a new Python process after one solve of `problem`, and return its output."""
    script = f"{START}\nsvm = {PROBLEMS[problem]}\nsolve(svm)\n{textwrap.dedent(code)}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=240)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@pytest.mark.parametrize("problem", PROBLEMS)
def test_every_interrupt_arrives_and_leaves_nothing_behind(problem):
    code = """
        signal.signal(signal.SIGALRM, signal.default_int_handler)  # as SIGINT, but on a timer
        count = 0
        for delay in np.random.default_rng(0).uniform(0.001, 0.015, 200):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    solve(svm)
                time.sleep(1)
            except KeyboardInterrupt:
                count += 1
            assert setting()[0] == before[0]
            assert not (threads._lock.locked() or threads._holders or progress._bars)
        solve(svm)
        print(count)
    """
    assert run(code, problem) == "200\n"


@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_child_forked_during_a_solve_can_solve(problem):
    code = """
        def work():
            while True:
                solve(svm.replace(C=2))

        threading.Thread(target=work, daemon=True).start()
        for _ in range(40):
            time.sleep(0.001)
            child = os.fork()
            if not child:
                signal.alarm(60)
                solve(svm.replace(C=3))
                os._exit(setting() != before)
            status = os.waitpid(child, 0)[1]
            if status:
                sys.exit(f"a child ended with status {status}")
        os._exit(0)
    """
    run(code, problem)


def test_ctrl_c_stops_a_solve():
    script = """
import signal, numpy as np, svmopt
from svmopt.solvers.clock import Clock
signal.signal(signal.SIGINT, signal.default_int_handler)
Clock.report = lambda self, gap: print("working", flush=True)
rng = np.random.default_rng(0)
X, y = rng.normal(size=(200_000, 5)), rng.random(200_000) < 0.5
svmopt.solve(svmopt.SVM(X, y, kernel=svmopt.RBF(1)))
"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdout=pipe, stderr=pipe) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=120)[1]
        finally:
            child.kill()
