"""``svmopt fit --cv``: the choice of C, and of gamma."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from svmopt.cli.arguments import given
from svmopt.cli.outcome import attributes
from svmopt.data.kernels import kernel_name
from svmopt.display.tables import Table
from svmopt.models.solution import Solution
from svmopt.problems.many_classes import ManyClasses
from svmopt.solving import solve
from svmopt.studies.validation import cross_validate, cross_validate_classes, score_table
from svmopt.verification import verify

_CS = [2.0**k for k in range(-5, 12, 2)]
_GAMMAS = [4.0**k for k in range(-3, 3)]  # times that of --gamma scale
_FIGURES = "scoring Cs scores best_C gammas best_gamma"


def best_solution(args: Namespace, svm: Any) -> tuple[Solution, Table, dict[str, Any]]:
    """Return the answer at the best point, and the scores for people and for ``--json``."""
    validation = cross_validate(svm, args.grid or _CS, **_options(args, svm.kernel))
    solution = validation.solution
    if not verify(solution, tol=args.tol):
        solution = solve(solution.svm, tol=args.tol, start=solution)
    return solution, validation.table(), attributes(validation, _FIGURES)


def best_problem(
    args: Namespace, problem: ManyClasses
) -> tuple[ManyClasses, Table, dict[str, Any]]:
    """Return the problem at the best point, and the scores as `best_solution` does."""
    found = cross_validate_classes(problem, args.grid or _CS, **_options(args, problem.kernel))
    best = replace(problem, C=found.best_C, kernel=found.kernel)
    summary = f"{len(best.labels):,} classes, {kernel_name(best.kernel)}, C={best.C:g}"
    return best, score_table(found, summary), attributes(found, _FIGURES)


def _options(args: Namespace, kernel: Any) -> dict[str, Any]:
    gammas = args.gamma if isinstance(args.gamma, list) else None
    if args.gamma == "search":
        gammas = [kernel.gamma * factor for factor in _GAMMAS]
    return given(
        gammas=gammas, folds=args.cv, scoring=args.scoring, seed=args.seed, n_jobs=args.jobs
    )
