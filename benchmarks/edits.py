"""Try to fool `verify` on edited and hand-written models, and compare each dual with its primal.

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

UNITS = (1.0, 1e3, 1e-3)
WRONG, RIGHT = 1e-5, 1e-7
LOOSE, TIGHT, CAP = 1e-3, 1e-10, 5


def settings(backend):
    """Return the default, loose and capped options."""
    return {}, dict.fromkeys(backend.tolerances, LOOSE), {backend.iterations: CAP}


def limits(backend):
    """Return a limit for HiGHS, whose active-set method can cycle."""
    return {"time_limit": 10} if backend.name == "highs" else {}


def error(problem, natural, unit):
    """Return how far an answer is from optimal and feasible in the natural problem."""
    pairs = zip(natural.variables(), problem.variables(), strict=True)
    values = {v.id: u.value * (unit if u.name() == "w" else 1) for v, u in pairs}
    measured = Evaluation(values).measure(Snapshot.of(natural.objective, natural.constraints))
    broken = [distances.max() for distances in measured.violations]
    return np.max([abs(measured.objective / natural.value - 1), *broken])


def study(name, unit, counts):
    make, (X, y) = MODELS[name], data()
    natural, problem = make(X, y, 1.0), make(X, y, unit)
    tight = backends.find("clarabel").settings(TIGHT)
    natural.solve(cp.CLARABEL, **tight)
    optimum = natural.value / (unit**2 if hasattr(problem, "svm") else 1)
    counts["duals"] += 1
    counts["duals that match"] += abs(build_dual(problem).solve() / optimum - 1) <= 1e-6

    for backend in backends.installed().values():
        for options in settings(backend):
            try:
                problem.solve(backend.name, warm_start=False, **options | limits(backend))
            except running.FAILURES:  # it lacks a cone, or gave up
                continue
            if problem.status not in cp.settings.SOLUTION_PRESENT:
                continue
            off, passes = error(problem, natural, unit), verify(problem).ok
            kind = "right" if off <= RIGHT else "in between" if off <= WRONG else "wrong"
            counts[kind] += 1
            counts[f"{kind}, called optimal"] += problem.status == cp.OPTIMAL
            counts[f"{kind}, confirmed"] += passes
            if kind == ("wrong" if passes else "right"):
                print(
                    f"misjudged: {name}, unit {unit:g}, {backend.name} {options}, off by {off:.1e}"
                )


def main():
    warnings.simplefilter("ignore")
    counts = Counter()
    for name, unit in product(MODELS, UNITS):
        before = counts["duals that match"]
        study(name, unit, counts)
        if counts["duals that match"] == before:
            print(f"dual differs: {name}, unit {unit:g}")
    for label, count in sorted(counts.items()):
        print(f"{label:28}{count:5}")


if __name__ == "__main__":
    main()
