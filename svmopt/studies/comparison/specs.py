"""Reading the `solvers`, `options` and `accuracies` arguments of `compare`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from svmopt.builders import backends
from svmopt.data import inputs
from svmopt.display.words import listing, shown
from svmopt.solving import NATIVE
from svmopt.studies.comparison.libsvm import LIBSVM

#: A user's solver. It takes a statement, and its options as keywords, and returns a Solution.
SolverFunction: TypeAlias = Callable[..., object]
Options: TypeAlias = Mapping[str, object]
#: A value of the dict `solvers`: a solver, a solver with options, or options for the key's solver.
SolverArgument: TypeAlias = str | SolverFunction | tuple[str | SolverFunction, Options] | Options

_WITHOUT_CVXPY = (NATIVE, LIBSVM)


class SolverSpec(NamedTuple):
    """One solver to compare: its label, its lower-case name or function, and its options.

    `accuracy` is the value that its tolerances are set to, or None if it keeps its own.
    """

    label: str
    solver: str | SolverFunction
    options: dict[str, Any]
    accuracy: float | None = None


def solver_specs(
    solvers: Iterable[str] | Mapping[str, SolverArgument], options: Mapping[str, Options] | None
) -> list[SolverSpec]:
    """Check the solvers to compare, and return each one's label, name or function, and options.

    `solvers` is a list of names or a dict by label. `options` maps labels to further options.
    """
    if isinstance(solvers, Mapping) and solvers:
        specs = [_spec(label, given) for label, given in solvers.items()]
    else:
        hint = ' Anything else takes a label, as in {"mine": function}.'
        specs = [_spec(name, name) for name in as_names(solvers, "solvers", hint)]
    labels = [spec.label for spec in specs]
    for label in labels:
        if labels.count(label) > 1:
            raise ValueError(f"solvers names {shown(label)} twice. Give each a label of its own.")
    by_label = _options_by_label(options, labels)
    return [_with_options(spec, by_label.get(spec.label, {})) for spec in specs]


def as_accuracies(accuracies: float | Iterable[float] | None) -> tuple[float, ...]:
    """Return one accuracy or several as positive floats without repeats, and None as no floats."""
    if accuracies is None:
        return ()
    if isinstance(accuracies, str) or not isinstance(accuracies, Iterable):
        accuracies = [accuracies]
    checked = tuple(dict.fromkeys(inputs.as_positive(value, "An accuracy") for value in accuracies))
    if not checked:
        raise ValueError("accuracies is empty. Give some, such as [1e-3, 1e-6], or leave it out.")
    return checked


def at_accuracies(spec: SolverSpec, accuracies: tuple[float, ...]) -> list[SolverSpec]:
    """Return a solver once for each accuracy, with all its tolerance options set to that value.

    With no accuracies, or no such option, it is returned once as it is. Raises ValueError if its
    own options already set a tolerance.
    """
    solver = spec.solver
    if not accuracies or (callable(solver) and "tol" not in signature_of(solver).parameters):
        return [spec]
    if solver == NATIVE:  # its tolerance is an argument of `solve`, and not an option
        return [spec._replace(accuracy=accuracy) for accuracy in accuracies]
    if callable(solver) or solver == LIBSVM:
        names: tuple[str, ...] = ("tol",)
        clashes = [name for name in names if name in spec.options]
    else:
        backend = backends.find(solver)
        names = backend.tolerances
        clashes = backend.tolerances_in(spec.options)
    if clashes:
        raise ValueError(
            f"{shown(spec.label)} gets {listing(clashes)} from both its options and accuracies. "
            "Keep one."
        )
    if not names:
        return [spec]
    return [
        spec._replace(options=spec.options | dict.fromkeys(names, accuracy), accuracy=accuracy)
        for accuracy in accuracies
    ]


def signature_of(function: SolverFunction) -> inspect.Signature:
    """Return a function's signature, or one that takes any arguments if it has none."""
    try:
        return inspect.signature(function)
    except ValueError:  # a compiled function need not have one
        return inspect.signature(lambda *arguments, **keywords: None)


def as_names(names: Iterable[str], argument: str, hint: str = "") -> list[str]:
    """Return one name or several as a list, in lower case and without repeats.

    For anything else it raises ValueError, which names the `argument` and ends with `hint`.
    """
    names = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(
            f"{argument} must hold at least one name, and names only, not {shown(names)}.{hint}"
        )
    return list(dict.fromkeys(name.lower() for name in names))


def _spec(label: str, given: object) -> SolverSpec:
    """Check one solver to compare, and return its label, name or function, and options.

    `given` is a name, a function, either in a pair with options, or the options of solver `label`.
    """
    if not (isinstance(label, str) and label.strip()):
        raise ValueError(f"A solver's label must be some text, not {shown(label)}.")
    match given:
        case Mapping():  # the label is the solver's name, as in `options`
            return _spec(label.lower(), (label, given))
        case (solver, Mapping() as options):
            pass
        case _:
            solver = given
            options = {}
    if isinstance(solver, str):
        name = solver.lower()
        solver = name if name in _WITHOUT_CVXPY else backends.find(solver, _WITHOUT_CVXPY).name
    elif not callable(solver):
        raise ValueError(
            f"The solver {shown(label)} is {shown(given)}. Give a name, a (name, options) pair "
            "with the options in a dict, or a function from a statement to a Solution."
        )
    return SolverSpec(label, solver, dict(options))


def _options_by_label(
    options: Mapping[str, Options] | None, labels: list[str]
) -> dict[str, Options]:
    """Check a dict of each solver's options, and return it keyed by the solvers' `labels`.

    A key that is not a label is tried in lower case.
    """
    compared = listing(labels, str, most=len(backends.installed()) + len(_WITHOUT_CVXPY))
    if not isinstance(options, Mapping | None):
        raise ValueError(
            f"options must be a dict of dicts, from each solver that is being compared "
            f"({compared}) to its own options, not {shown(options)}."
        )
    by_label: dict[str, Options] = {}
    for key, values in (options or {}).items():
        label = key if key in labels else str(key).lower()
        if label not in labels or not isinstance(values, Mapping):
            raise ValueError(
                f"options maps a solver that is being compared ({compared}) to its own options, "
                f"as a dict, but it holds {shown(key)}: {shown(values)}."
            )
        if label in by_label:
            raise ValueError(
                f"options names {shown(label)} twice, since case is ignored. Merge the two."
            )
        by_label[label] = values
    return by_label


def _with_options(spec: SolverSpec, options: Options) -> SolverSpec:
    """Return the solver `spec` with `options` added to its own. Raises ValueError on a conflict."""
    clashes = [
        name for name, value in options.items() if spec.options.get(name, value) is not value
    ]
    if clashes:
        raise ValueError(
            f"{shown(spec.label)} gets {listing(clashes)} from both solvers and options. Keep one."
        )
    return spec._replace(options=spec.options | dict(options))
