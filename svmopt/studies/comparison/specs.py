"""The solvers of a study, read from the ways in which a caller may write them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from svmopt.builders import backends
from svmopt.display.words import listing, shown
from svmopt.solving import NATIVE


class Entrant(NamedTuple):
    """A solver under a label: a lower-case name or a user's function, and its options."""

    label: str
    solver: str | Callable[..., Any]
    options: dict[str, Any]


def entrants_of(solvers: Any, options: Any) -> list[Entrant]:
    """Return the solvers, each with its share of `options`. A misspelt name is refused."""
    if isinstance(solvers, Mapping) and solvers:
        found = [_entrant(label, given) for label, given in solvers.items()]
    else:
        hint = ' Anything else takes a label, as in {"mine": function}.'
        found = [_entrant(name, name) for name in names_in(solvers, "solvers", hint)]
    labels = [entrant.label for entrant in found]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise ValueError(f"solvers names {shown(twice[0])} twice. Give each a label of its own.")
    settings = _settings(options, labels)
    return [_with_options(entrant, settings.get(entrant.label, {})) for entrant in found]


def names_in(names: Any, what: str, hint: str = "") -> list[str]:
    """Return one name or several as a list, in lower case and without repeats."""
    names = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(
            f"{what} must hold at least one name, and names only, not {shown(names)}.{hint}"
        )
    return list(dict.fromkeys(name.lower() for name in names))


def _entrant(label: Any, given: Any) -> Entrant:
    if not (isinstance(label, str) and label.strip()):
        raise ValueError(f"A solver's label must be some text, not {shown(label)}.")
    match given:
        case Mapping():  # the label is the solver's name, as in `options`
            return _entrant(label.lower(), (label, given))
        case (solver, Mapping() as options):
            pass
        case _:
            solver, options = given, {}
    if isinstance(solver, str):
        solver = NATIVE if solver.lower() == NATIVE else backends.find(solver).name
    elif not callable(solver):
        raise ValueError(
            f"The solver {shown(label)} is {shown(given)}. Give a name, a (name, options) pair "
            "with the options in a dict, or a function from a statement to a Solution."
        )
    return Entrant(label, solver, dict(options))


def _settings(options: Any, labels: list[str]) -> dict[str, Mapping[str, Any]]:
    compared = listing(labels, str, most=len(backends.installed()) + 1)
    rule = f"options maps a solver that is being compared ({compared}) to its own options"
    if not isinstance(options, Mapping | None):
        raise ValueError(f"{rule}, so it must be a dict of dicts, not {shown(options)}.")
    settings: dict[str, Mapping[str, Any]] = {}
    for given, values in (options or {}).items():
        label = given if given in labels else str(given).lower()
        if label not in labels or not isinstance(values, Mapping):
            raise ValueError(f"{rule}, as a dict, but it holds {shown(given)}: {shown(values)}.")
        if label in settings:
            raise ValueError(
                f"options names {shown(label)} twice, since case is ignored. Merge the two."
            )
        settings[label] = values
    return settings


def _with_options(entrant: Entrant, more: Mapping[str, Any]) -> Entrant:
    if twice := [name for name in more if entrant.options.get(name, more[name]) is not more[name]]:
        raise ValueError(
            f"{shown(entrant.label)} gets {listing(twice)} from both solvers and options. Keep one."
        )
    return entrant._replace(options=entrant.options | dict(more))
