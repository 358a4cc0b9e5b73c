"""The solvers behind cvxpy: what each can take, and what it calls its options."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

import cvxpy as cp

from svmopt.builders.loss import Cones, cones_for
from svmopt.display.words import shown
from svmopt.duality.reference import SHORT_STEPS
from svmopt.errors import Message, Remedy
from svmopt.pickling import public

Options: TypeAlias = dict[str, Any]  # a backend's options, which can be of any type


# A backend measures residuals in its own way, so it is asked for more accuracy than `verify` needs.
# The first attempt asks for this share of tol, or for the usual default if that is tighter.
_SHARE_OF_TOL = 0.01
_USUAL = 1e-8
_TIGHT = 1e-12  # for the second attempt
_ROUNDING = 1e-13  # `solve` asks for no less, since rounding keeps a backend from reaching it


@public
class UnsuitableSolverError(ValueError, cp.SolverError):
    """The solver is unknown, not installed, or cannot take the problem."""


@dataclass(frozen=True)
class Backend:
    """A cvxpy solver: the cones that it takes, and the names of its options.

    Attributes
    ----------
    name : str
        In lower case. A solver that svmopt does not know has a name and no options.
    cones : tuple of str
    tolerances : tuple of str
        The options that set its accuracy, and `tightest` is the least value that they take.
    iterations, seconds : str or None
        The options that limit its iterations and its time.
    default_iterations : int
        Its own limit, for a solver that has no limit on time.
    other_options : dict
        What `solve` sets besides the tolerances.
    """

    name: str
    cones: tuple[Cones, ...] = ("quadratic", "second-order", "power")
    tolerances: tuple[str, ...] = ()
    tightest: float = 0.0
    iterations: str | None = None
    seconds: str | None = None
    default_iterations: int = 0
    other_options: Options = field(default_factory=dict)

    def rounds(self, tol: float) -> list[Options]:
        """Return two sets of solver options: one that aims within `tol`, and a tighter one."""
        return [self.settings(min(_SHARE_OF_TOL * tol, _USUAL)), self.settings(_TIGHT)]

    def settings(self, tolerance: float) -> Options:
        """Return this solver's options, with each tolerance at `tolerance` or its minimum."""
        tolerance = max(tolerance, self.tightest, _ROUNDING)
        return dict.fromkeys(self.tolerances, tolerance) | self.other_options

    def tolerances_in(self, options: Options) -> list[str]:
        """Return the names among a user's `options` that set any of this solver's `tolerances`."""
        names = [*options, *options.get("highs_options", ())]
        shorthand = ["eps"] if self.name == "scs" else []  # cvxpy copies it to both tolerances
        return [name for name in names if name in (*self.tolerances, *shorthand)]


_KNOWN = (
    Backend(
        "clarabel",
        tolerances=("tol_gap_abs", "tol_gap_rel", "tol_feas"),
        iterations="max_iter",
        seconds="time_limit",
        other_options={"accept_unknown": True},  # a stall still leaves a candidate to check
    ),
    Backend(
        "piqp",
        cones=("quadratic",),
        tolerances=("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"),
        iterations="max_iter",
        default_iterations=250,
    ),
    Backend(
        "ecos",
        cones=("quadratic", "second-order"),
        tolerances=("abstol", "reltol", "feastol"),
        iterations="max_iters",
        default_iterations=100,
    ),
    Backend(
        "osqp",
        cones=("quadratic",),
        tolerances=("eps_abs", "eps_rel"),
        iterations="max_iter",
        seconds="time_limit",
        other_options={"max_iter": 25_000, "polishing": True},
    ),
    Backend(
        "scs",
        tolerances=("eps_abs", "eps_rel"),
        iterations="max_iters",
        seconds="time_limit_secs",
        other_options={"max_iters": 25_000},
    ),
    Backend(
        "highs",
        cones=("quadratic",),
        tolerances=("primal_feasibility_tolerance", "dual_feasibility_tolerance"),
        tightest=1e-10,
        iterations="qp_iteration_limit",
        seconds="time_limit",
        other_options={"qp_regularization_value": 0.0},  # the default of 1e-7 changes the problem
    ),
)
_LINEAR_ONLY = ("cbc", "glop", "glpk", "glpk_mi", "pdlp", "scipy")
_OTHER_INTERFACES = ("diffcp", "ecos_bb", "ipopt", "knitro", "uno")

_CAREFUL = SHORT_STEPS | {
    # A large C makes an optimum look like a ray, so its tests for infeasibility are turned off.
    "tol_infeas_abs": 1e-30,
    "tol_infeas_rel": 1e-30,
    # Residuals of 1e-8 swamp a small objective, and a large C magnifies them.
    "tol_gap_abs": 1e-30,
    "tol_gap_rel": 1e-12,
    "tol_feas": 1e-12,
}
#: Clarabel's settings for a plain solve, in turn. The defaults are up to five times as fast.
RETRIES: tuple[Options, ...] = (
    {},
    _CAREFUL,
    _CAREFUL | {"equilibrate_enable": False},  # it scales by the costs, and so can hide w
    # Its regularisation of 1e-8 is absolute, and swamps data in very large or small units.
    _CAREFUL | {"max_step_fraction": 0.7, "static_regularization_constant": 1e-12},
    _CAREFUL | {"max_step_fraction": 0.7, "static_regularization_constant": 1e-16},
)
#: For each status, the options of Clarabel by which a user asks for it.
STOPPING_RULES = {
    cp.OPTIMAL: {"tol_gap_abs", "tol_gap_rel", "tol_feas"},
    cp.USER_LIMIT: {"max_iter", "time_limit"},
}


@cache
def installed() -> dict[str, Backend]:
    """Return the installed solvers that can take an SVM, the most dependable first."""
    names = [name.lower() for name in cp.installed_solvers()]
    backends = {backend.name: backend for backend in _KNOWN if backend.name in names}
    for name in names:
        if name not in (*backends, *_LINEAR_ONLY, *_OTHER_INTERFACES):
            backends[name] = Backend(name)
    return backends


def find(name: str, others: Sequence[str] = ("native",)) -> Backend:
    """Return the installed cvxpy solver of that name, ignoring case.

    Raises UnsuitableSolverError if there is none that can solve an SVM. Its message also offers
    `others`, the caller's solvers that do not go through cvxpy.
    """
    backend = installed().get(name.lower())
    if backend is not None:
        return backend
    if name.lower() in _LINEAR_ONLY:
        problem = f"{name} solves linear programs only, and svmopt needs a quadratic solver."
    elif name.lower() == "libsvm":
        problem = "Only compare runs LIBSVM. To check a fitted SVC, use audit."
    elif any(name.lower() == known.name for known in _KNOWN):
        package = "highspy" if name.lower() == "highs" else name.lower()
        problem = f"The solver {shown(name)} is not installed (pip install {package})."
    else:
        problem = f"There is no installed solver called {shown(name)}."
    raise UnsuitableSolverError(f"{problem} Choose from {', '.join([*others, *installed()])}.")


def require_suitable(name: str, p: float) -> None:
    """Raise UnsuitableSolverError unless this cvxpy solver can take an SVM with exponent p."""
    if name.lower() == "native":
        raise UnsuitableSolverError(
            'The native solver does not go through cvxpy. Use solve(problem.svm, "native").'
        )
    if name.lower() not in _OTHER_INTERFACES:
        require_cones(find(name), p)


def require_accuracy(backend: Backend, accuracy: float | None) -> None:
    """Raise UnsuitableSolverError if `backend` does not take `accuracy` for its tolerances."""
    if accuracy is not None and accuracy < backend.tightest:
        raise UnsuitableSolverError(
            f"{backend.name.upper()} takes no tolerance below {backend.tightest:g}."
        )


def require_cones(backend: Backend, p: float) -> None:
    """Raise if `backend` cannot take the cones of ``xi**p``, naming the backends that can."""
    cones = cones_for(p)
    if cones in backend.cones:
        return
    if "second-order" in backend.cones:
        why = f"has no power cones, which p={p!r} needs unless it is rounded to a small fraction"
    else:
        why = f"solves quadratic programs, and p={p!r} is not one"
    able = " or ".join(f'"{name}"' for name, other in installed().items() if cones in other.cones)
    cause = f"{backend.name.upper()} {why}."
    raise UnsuitableSolverError(Message(cause, Remedy.ABLE_SOLVER, {"solvers": able}))
