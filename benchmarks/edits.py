"""Count the wrong verdicts of `verify` on edited and hand-written models, and check their duals.

    python benchmarks/edits.py

Each answer is also judged in the model's natural units, against a tight solve. It is wrong if its
objective or a constraint is off by more than 1e-5, and right if both are within 1e-7.
"""

import sys
import warnings
from collections import Counter
from itertools import product
from pathlib import Path

import cvxpy as cp
import numpy as np

from svmopt import build_dual, verify
from svmopt.builders import backends, running
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.snapshot import Snapshot

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cases.edits import MODELS, data

UNITS = (1.0, 1e3, 1e-3)  # each model is also stated with its features in these units
WRONG = 1e-5
RIGHT = 1e-7
LOOSE = 1e-3
TIGHT = 1e-10
MAX_ITERATIONS = 5


def option_sets(backend: backends.Backend) -> tuple[dict[str, float], ...]:
    """Return a backend's options for three runs: default, loose tolerances, and few iterations."""
    return {}, dict.fromkeys(backend.tolerances, LOOSE), {backend.iterations: MAX_ITERATIONS}


def limits(backend: backends.Backend) -> dict[str, float]:
    """Return a time limit as options for HiGHS, whose active-set method can cycle."""
    return {"time_limit": 10} if backend.name == "highs" else {}


def error(problem: cp.Problem, natural: cp.Problem, unit: float) -> float:
    """Return the larger of a solved problem's relative objective error and constraint violation.

    Both are measured in `natural`, the same model with unscaled features, solved accurately.
    """
    pairs = zip(natural.variables(), problem.variables(), strict=True)
    values = {v.id: u.value * (unit if u.name() == "w" else 1) for v, u in pairs}
    measured = Evaluation(values).measure(Snapshot.of(natural.objective, natural.constraints))
    violations = [distances.max() for distances in measured.violations]
    return np.max([abs(measured.objective / natural.value - 1), *violations])


def count_verdicts(name: str, unit: float, counts: Counter[str]) -> None:
    """Solve one model with every backend, add the verdicts to `counts`, and print wrong ones."""
    X, y = data()
    natural = MODELS[name](X, y, 1.0)
    problem = MODELS[name](X, y, unit)
    tight = backends.find("clarabel").settings(TIGHT)
    natural.solve(cp.CLARABEL, **tight)
    optimum = natural.value / (unit**2 if hasattr(problem, "svm") else 1)
    counts["duals"] += 1
    counts["duals that match"] += abs(build_dual(problem).solve() / optimum - 1) <= 1e-6

    for backend in backends.installed().values():
        for options in option_sets(backend):
            try:
                problem.solve(backend.name, warm_start=False, **options | limits(backend))
            except running.FAILURES:  # it lacks a cone, or gave up
                continue
            if problem.status not in cp.settings.SOLUTION_PRESENT:
                continue
            distance = error(problem, natural, unit)
            is_verified = verify(problem).ok
            if distance <= RIGHT:
                kind = "right"
            elif distance <= WRONG:
                kind = "in between"
            else:
                kind = "wrong"
            counts[kind] += 1
            counts[f"{kind}, called optimal"] += problem.status == cp.OPTIMAL
            counts[f"{kind}, confirmed"] += is_verified
            if kind == ("wrong" if is_verified else "right"):
                run = f"{name}, unit {unit:g}, {backend.name} {options}"
                print(f"misjudged: {run}, off by {distance:.1e}")


def main() -> None:
    """Run every model in every unit, and print the counts of the verdicts."""
    warnings.simplefilter("ignore")
    counts = Counter()
    for name, unit in product(MODELS, UNITS):
        before = counts["duals that match"]
        count_verdicts(name, unit, counts)
        if counts["duals that match"] == before:
            print(f"dual differs: {name}, unit {unit:g}")
    for label, count in sorted(counts.items()):
        print(f"{label:28}{count:5}")


if __name__ == "__main__":
    main()
