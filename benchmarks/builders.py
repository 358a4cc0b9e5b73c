"""What the builders cost over a plain cvxpy model, on a9a with Clarabel."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from datasets import load
from measuring import table, three_digits, time_tasks
from peers import plain_dual, plain_primal

from svmopt import SVM, build_dual, build_primal, solve


def measure(folder: Path) -> str:
    """Return a table of the time of each builder, and of `solve`, beside the plain model's."""
    X, y = load(folder, "a9a")

    def solve_plain(model: Callable) -> None:
        """Build a plain cvxpy model, and solve it with Clarabel."""
        problem, _ = model(X, y)
        problem.solve("CLARABEL")

    def solve_built(build: Callable) -> None:
        """Call one of svmopt's builders, and solve its problem."""
        build(X, y).solve()

    def solve_statement(form: str) -> None:
        """Call `solve` with Clarabel on the "primal" or the "dual"."""
        solve(SVM(X, y), "clarabel", form=form)

    rows = []
    for form, plain, build in (
        ("primal", plain_primal, build_primal),
        ("dual", plain_dual, build_dual),
    ):
        tasks = {
            "plain": partial(solve_plain, plain),
            f"`build_{form}(X, y).solve()`": partial(solve_built, build),
            f'`solve(SVM(X, y), "clarabel", form="{form}")`': partial(solve_statement, form),
        }
        timings = time_tasks(tasks, repeats=3, budget=8)
        base = timings.pop("plain").seconds
        for name, (seconds, _) in timings.items():
            rows.append([name, *map(three_digits, (seconds, base, seconds / base))])
    return table(["Call", "Seconds", "Plain model", "Ratio"], rows)
