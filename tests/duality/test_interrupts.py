"""Ctrl-C ends a backend's solve, and a backend prints nothing unasked."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from cvxpy.utilities import scopes

from svmopt import SVM, build_primal, compare
from svmopt.builders import backends

# Each solve would never end, since it is asked for a residual of 0 with no limit on its steps.
ENDLESS = {
    "osqp": {"eps_abs": 1e-300, "eps_rel": 0, "max_iter": 2**31 - 1},
    "scs": {"eps_abs": 0, "eps_rel": 0, "max_iters": 2**31 - 1},
    # Steps this short take an interior-point method nowhere.
    "clarabel": {"max_step_fraction": 1e-9, "min_terminate_step_length": 0, "max_iter": 2**31 - 1},
    "ecos": {},  # it always ends, so it is run again and again
}
SCRIPT = """
import os, signal, threading
import numpy as np
from svmopt import SVM, build_dual, compare, solve

signal.signal(signal.SIGINT, signal.default_int_handler)
rng, name, options = np.random.default_rng(0), {name!r}, {options!r}
svm = SVM(rng.normal(size=(600, 40)), rng.integers(2, size=600), C=100)
compare(SVM([[1], [-1]], [1, -1]), [name])
solve(SVM([[1], [-1]], [1, -1]), name)
calls = [
    lambda: solve(svm, name, tol=1e-15, options=options),
    lambda: compare(svm, [name], options={{name: options}}),
    lambda: build_dual(svm).solve(None if name == "clarabel" else name, **options),
]
for call in 4 * calls:
    try:
        threading.Timer(rng.uniform(0.01, 0.15), os.kill, (os.getpid(), signal.SIGINT)).start()
        while True:
            call()
    except KeyboardInterrupt:
        print(end=".")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere SCS and OSQP can forget a signal")
@pytest.mark.parametrize("name", ENDLESS)
def test_each_interrupt_ends_its_solve(name):
    if name not in backends.installed():
        pytest.skip(f"needs {name}")
    script = SCRIPT.format(name=name, options=ENDLESS[name])
    assert subprocess.check_output([sys.executable, "-c", script], timeout=120) == b"." * 12


def test_an_interrupt_on_entering_cvxpys_scope_spoils_no_later_solve(monkeypatch):
    def interrupted(*_, **__):
        scope = scopes.dpp_scope()
        scope.__enter__()
        raise KeyboardInterrupt

    primal = build_primal([[1], [-1]], [1, -1])
    monkeypatch.setattr(primal, "is_dpp", interrupted)
    with pytest.raises(KeyboardInterrupt) as kept:  # as a notebook keeps its last traceback
        primal.solve()
    assert build_primal([[1], [-1]], [1, -1]).solve() == pytest.approx(0.5), kept


def test_osqp_prints_only_when_it_is_verbose(capfd):
    svm = SVM([[0], [1], [3]], [0, 1, 1], C=0)  # no constraint is active, so it cannot polish
    assert all(row.report for row in compare(svm, ["osqp"]))
    assert capfd.readouterr().out == ""
    build_primal(svm).solve("osqp", verbose=True)
    assert "status:" in capfd.readouterr().out


def test_solves_in_threads_leave_stdout_as_it_was():
    before, svm = sys.stdout, SVM([[1], [-1], [0.5]], [1, -1, -1])
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: build_primal(svm).solve("OSQP"), range(24)))
    assert sys.stdout is before


def test_a_problem_solves_as_python_exits():
    script = """import atexit, svmopt
primal = svmopt.build_primal([[1], [-1]], [1, -1])
for name in None, "OSQP": atexit.register(lambda name: print(f"{primal.solve(name):.3f}"), name)"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.count("0.500") == 2


@pytest.mark.parametrize("name", ["CLARABEL", "OSQP"])
def test_cvxpys_own_route_to_a_backend_stays_open(name):
    primal = build_primal([[1], [-1]], [1, -1])
    data, chain, inverse = primal.get_problem_data(name, solver_opts={})
    result = chain.solver.solve_via_data(data, warm_start=False, verbose=False, solver_opts={})
    primal.unpack_results(result, chain, inverse)
    assert primal.value == pytest.approx(0.5, rel=1e-4)


THREADED_FIT = """
import signal, sys, time
import numpy as np
from svmopt import SVMClassifier

signal.signal(signal.SIGINT, signal.default_int_handler)
y = np.arange(1000) % 4
X = np.random.default_rng(0).normal(size=(1000, 15)) + y[:, None] / 4
for _ in range(3):
    SVMClassifier(kernel="linear", solver=sys.argv[1], n_jobs=2).fit(X, y)
    try:
        signal.raise_signal(signal.SIGINT)
        time.sleep(0.2)
        raise SystemExit("Ctrl-C was ignored")
    except KeyboardInterrupt:
        pass
"""


@pytest.mark.skipif(sys.platform == "win32", reason="there they use a console handler")
@pytest.mark.parametrize("solver", ["osqp", "ecos"])
def test_ctrl_c_still_works_after_a_backend_has_run_in_two_threads(solver):
    """After the fit, SIGINT raises KeyboardInterrupt as it did before."""
    if solver not in backends.installed():
        pytest.skip(f"needs {solver}")
    command = [sys.executable, "-c", THREADED_FIT, solver]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
