"""What the builders cost over a plain cvxpy model, on a9a with Clarabel."""

from datasets import load
from measuring import figure, race, table
from peers import plain_dual, plain_primal

from svmopt import SVM, build_dual, build_primal, solve


def measure(folder):
    X, y = load(folder, "a9a")
    rows = []
    for form, plain, build in (
        ("primal", plain_primal, build_primal),
        ("dual", plain_dual, build_dual),
    ):
        tasks = {
            "plain": lambda plain=plain: plain(X, y)[0].solve("CLARABEL"),
            f"`build_{form}(X, y).solve()`": lambda build=build: build(X, y).solve(),
            f'`solve(SVM(X, y), "clarabel", form="{form}")`': lambda form=form: solve(
                SVM(X, y), "clarabel", form=form
            ),
        }
        times = {name: result[0] for name, result in race(tasks, repeats=3, patience=8).items()}
        base = times.pop("plain")
        rows += [[name, figure(t), figure(base), figure(t / base)] for name, t in times.items()]
    return table(["Call", "Seconds", "Plain model", "Ratio"], rows)
