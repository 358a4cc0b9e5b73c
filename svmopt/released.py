"""Loading the pickles of earlier releases, which named inner classes and their modules.

Two things make such a pickle load:

- An import hook supplies each class that the pickle names and that has since moved or gone. A
  public class is supplied as itself, and any other as an `OldPart`, which only holds its state.
- `MIGRATIONS` converts the old state of each public class to the plain data of today.

The first release is commit 2413e43, and the second is commit e5f6e7e.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, Self, TypeAlias

State: TypeAlias = dict[str, Any]

#: Each module that an old pickle imports, and the names that it takes from that module.
OLD_NAMES = {
    "_core": "",
    "_core.threads": "parallel_map",
    "auditing": "",
    "auditing.trained": "Trained",
    "auditing.verdict": "Audit",
    "builders.affine": "Affine",
    "builders.backends": "UnsuitableSolverError",
    "builders.conic": "Conic ConicDual",
    "builders.dual": "Dual",
    "builders.internals": "Compiled",
    "builders.interrupts": "_with_callback",
    "builders.primal": "Primal",
    "builders.reference": "Hyperplane",
    "comparison": "Comparison Row",
    "data.chunks": "Chunked",
    "data.gram": "KernelMatrix",
    "data.kernels": "Polynomial Precomputed RBF",
    "estimator": "SVMClassifier",
    "estimators.classifier": "SVMClassifier",
    "estimators.regressor": "SVMRegressor",
    "estimators.search": "SVMClassifierCV",
    "gram": "KernelMatrix",
    "kernels": "Polynomial Precomputed RBF",
    "kkt.confirmation": "ConicReport",
    "kkt.ledger": "Ledger",
    "kkt.proofs.balls": "Ball",
    "kkt.proofs.bounds": "Bounds Multipliers",
    "kkt.proofs.certificate": "Certificate",
    "kkt.proofs.loss": "Loss",
    "kkt.proofs.scores": "OptimalScores",
    "kkt.proofs.spaces": "ChunkedSpace FeatureSpace InputSpace MatrixSpace",
    "kkt.report": "Report",
    "models.committee": "Committee",
    "models.edit": "Edit Evidence",
    "models.encoding": "Encoding Numeric OneHot",
    "models.model": "Model Training",
    "models.multiclass": "MulticlassModel",
    "models.predictor": "Predictor",
    "models.scaling": "Scaling",
    "models.solution": "Solution",
    "predictor": "Predictor",
    "problems.form": "Constraints",
    "problems.loss": "Hinge Power",
    "problems.many_classes": "Tournament",
    "problems.nu_svm": "NuSVM",
    "problems.one_class": "OneClassSVM",
    "problems.penalty": "ElasticNet",
    "problems.svm": "SVM",
    "problems.svr": "SVR",
    "readers.dataset": "Dataset Features Layout",
    "readers.errors": "DataFileError",
    "readers.features": "Features",
    "selection": "",
    "selection.validation": "CrossValidation",
    "solution": "SideConstraints Solution",
    "solvers.exact.answer": "ExactSolution",
    "storage.model": "Model Training",
    "storage.scaling": "Scaling",
    "studies.audit": "",
    "studies.audit.trained": "Trained",
    "studies.audit.verdict": "Audit",
    "studies.comparison": "",
    "studies.comparison.results": "Comparison",
    "studies.comparison.row": "Row",
    "studies.validation": "CrossValidation",
    "svm": "SVM",
}

#: The old inner classes that must load as working objects, and where each one is today.
_WORKING_CLASSES = {
    "Affine": "svmopt.builders.affine.Affine",  # an argument of Dual's constructor
    "Chunked": "svmopt.data.dask.Chunked",  # the X of a statement on Dask data
    "ConicDual": "svmopt.builders.retries.Retried",
    "MulticlassModel": "svmopt.Model",
    "Constraints": "svmopt.problems.form.Constraints",  # a part of Affine
}

#: The name of each `Remedy` by its text in the second release, whose pickles hold that text.
OLD_REMEDIES = {
    "Use solver={solvers}.": "ABLE_SOLVER",
    "Try weights that balance the classes, a kernel, or other features.": "BALANCE",
    "Choose one, as in classes=({first}, {second}).": "CHOOSE_PAIR",
    "Use folds={folds}, or add rows of it.": "FEWER_FOLDS",
    "Use solve(SVM(X, y)) with the linear kernel, or X.compute() if it fits.": "IN_MEMORY",
    "Try a kernel.": "KERNEL",
    "Try a larger nu, or a kernel.": "LARGER_NU",
    "Raise time_limit.": "MORE_TIME",
    "Try a smaller epsilon or a larger nu, larger targets, or a kernel.": "NARROWER_TUBE",
    "Use solve(svm), which works in blocks, or fewer rows.": "NATIVE_SOLVER",
    "The origin lies among the samples: try an RBF kernel, or a larger nu.": "OFF_THE_ORIGIN",
    "Use a smaller C, or math.inf for a hard margin.": "SMALLER_C",
    "Pass svm-train's -c as C, and its -w as each row's sample_weight.": "TRAINING_COSTS",
    "Pass the X, y and sample_weight that it was fitted with.": "TRAINING_DATA",
    "Pass what {trainer} was given with {flag}, by default {name}={default}.": "TRAINING_OPTION",
}


class OldPart(tuple[Any, ...]):
    """A stand-in for an inner object of an old pickle.

    Its items are the constructor's arguments, which for a named tuple are the fields. Its
    attributes are the pickled state.
    """

    def __new__(cls, *arguments: object) -> Self:
        return super().__new__(cls, arguments)


def _old_class(module: str, name: str) -> type:
    """Return the class that loads in the place of ``module.name`` of an old pickle."""
    if name not in OLD_NAMES[module.removeprefix("svmopt.")].split():
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    if name in _WORKING_CLASSES:
        home, _, name = _WORKING_CLASSES[name].rpartition(".")
    else:
        home = "svmopt.readers" if module.startswith("svmopt.readers.") else "svmopt"
    return getattr(import_module(home), name, OldPart)


class _OldNamesLoader(SourceFileLoader):
    """An import loader that adds to a module the class names that old pickles look up in it.

    A module that no longer has a file is created empty, apart from those names.
    """

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """Return a new module that looks up missing names among the classes of old releases."""
        module = ModuleType(spec.name)
        vars(module)["__getattr__"] = partial(_old_class, spec.name)
        return module

    def exec_module(self, module: ModuleType) -> None:
        """Run the module's source file, if it has one."""
        if self.path:
            super().exec_module(module)


class _OldNamesFinder:
    """The import hook for the modules that old pickles name, which supplies their old classes."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Return a spec with our loader for a module that old pickles name, and else None."""
        package, _, module = name.partition(".")
        if package != "svmopt" or module not in OLD_NAMES:
            return None
        spec = PathFinder.find_spec(name, path)
        # A checkout keeps the folder of a deleted package for its __pycache__. That has no origin.
        if spec is None or spec.origin is None:
            return ModuleSpec(name, _OldNamesLoader(name, ""), is_package=True)
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = _OldNamesLoader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _OldNamesFinder())


# Each migration takes a pickled state of any release, and returns today's. They import NumPy and
# SciPy themselves, because ``import svmopt`` loads this module and must not load those.


def _svm(state: State) -> State:
    """Return the pickled state of an `SVM` of any release in the current layout.

    The first release kept its caches and its feature names in private keys.
    """
    if "_feature_names" not in state:
        return state
    arguments = {name: value for name, value in state.items() if not name.startswith("_")}
    return arguments | {"feature_names": state["_feature_names"]}


def _solution(state: State) -> State:
    """Return the pickled state of a `Solution` of any release in the current layout.

    The second release described the constraints and terms that a user added by a named tuple and a
    text. They become one dictionary.
    """
    if "multipliers" not in state:
        state = _first_solution(state)
    text = state.pop("unstated", None)
    if not (text or isinstance(state.get("edit"), tuple)):
        return state
    multipliers, variables, slacks, evidence = state.get("edit", ((), (), None, None))[:4]
    if evidence is not None:
        names = ("objective", "bound", "bound_error", "size", "violation", "violated")
        evidence = dict(zip((*names, "multipliers"), evidence, strict=False))
    edit = {
        "multipliers": multipliers,
        "variables": variables,
        "slacks": slacks,
        "evidence": evidence,
        "text": text,
    }
    return state | {"edit": edit}


def _first_solution(old: State) -> State:
    """Convert the pickled state of a first-release `Solution` to that of the second release.

    Its ``_added`` is None, the text of a constraint that is not affine, or the affine constraints
    ``g = G @ w + h * b + e <= 0`` (``== 0`` where ``is_equality``) with their multipliers.
    """
    import numpy as np
    from scipy import sparse

    svm, alpha, w, b = old["svm"], old["alpha"], old["w"], old["b"]
    added = old.get("_added")
    state = {
        "svm": svm,
        "w": alpha * svm.y if w is None else w,
        "b": np.array([b]),
        "multipliers": alpha,
        "solver": old.get("solver"),
        "added": None,
    }
    if isinstance(added, str | None):
        return state | {"unstated": added}
    # Each becomes a row -g >= 0 unless its bound is infinite, and an equality a row g >= 0 too.
    e = added.g - added.G @ w - added.h * b
    identity = sparse.eye_array(len(e), format="csr")
    signs = sparse.vstack([-identity[e > -np.inf], identity[added.is_equality]], format="csr")
    return state | {
        "added": (signs @ added.G, signs @ added.h[:, None], -signs @ e),
        "multipliers": np.r_[alpha, np.maximum(-signs @ added.multipliers, 0)],
    }


def _report(state: State) -> State:
    """Return the pickled state of a `Report` of any release in the current layout.

    The second release kept the margins, multipliers and other figures of the constraints in a named
    tuple, which becomes a dictionary.
    """
    ledger = state.pop("ledger", None)
    if ledger is None:
        return state
    rows, loss, margin, shortfall, alpha, abs_alpha, shares, slacks, other_shares = ledger
    row_report = {
        "rows": rows,
        "C": loss.C,
        "p": loss.p,
        "weights": loss.weights,
        "margin": margin,
        "shortfall": shortfall,
        "alpha": alpha,
        "abs_alpha": abs_alpha,
        "gap_shares": shares,
        "slacks": slacks,
        "other_gap_shares": other_shares,
    }
    return state | {"row_report": row_report}


def _certificate(state: State) -> State:
    """Return the pickled state of a `Certificate` of any release in the current layout.

    An old state's bounds on the optimal scores are dropped, to be proved again.
    """
    if "_candidate" not in state:
        return state
    candidate = state["_candidate"]
    results = {name: value for name, value in state.items() if not name.startswith("_")}
    return results | {"candidate": candidate, "multipliers": candidate.multipliers}


def _audit(state: State) -> State:
    """Return the pickled state of an `Audit` of any release in the current layout.

    An old state kept the audited model in an object, which becomes a dictionary.
    """
    if "_model" in state:
        state["model"] = vars(state.pop("_model"))
    return state


def _comparison(state: State) -> State:
    """Return the pickled state of a `Comparison` of any release in the current layout.

    An old state kept each row of the table of results in an object, which becomes a dictionary.
    """
    rows = [row if isinstance(row, dict) else vars(row) for row in state["rows"]]
    return state | {"rows": rows}


def _encoding(state: State) -> State:
    """Return the pickled state of an `Encoding` of any release in the current layout.

    An old state kept each column's numeric or one-hot coding in an object, which becomes a
    dictionary.
    """
    rules = []
    for rule in state["rules"]:
        if not isinstance(rule, dict):
            rule = {"kind": "one-hot" if hasattr(rule, "levels") else "numeric", **vars(rule)}
        rules.append(rule)
    return state | {"rules": rules}


def _training(old: Any) -> State:
    """Return an old pickle's record of a model's training data as a dictionary.

    The field ``dropped``, which the first release lacked, is empty by default.
    """
    return {"dropped": ()} | vars(old)


def _model(state: State) -> State:
    """Return the pickled state of a `Model` of any release in the current layout.

    The first release knew only the plain SVM. The second had a separate class for more than two
    classes, and kept the parameters in ``outline``, a problem on two dummy samples.
    """
    import numpy as np

    if "machines" in state:
        return state
    if "committee" in state:
        machines = _voting_machines(state)
        variables = {} if state["rhos"] is None else {"rho": state["rhos"]}
    else:
        machines = _single_machine(state)
        chosen = state.get("_variables", {})
        variables = {name: np.array([value]) for name, value in chosen.items()}
    if "outline" in state:
        kind = type(state["outline"])
        names = [name for name in kind.parameters if name != "sample_weight"]
        values = {name: getattr(state["outline"], name) for name in names}
    else:
        kind = import_module("svmopt").SVM
        values = {"C": state["C"], "p": state["p"], "penalty": None, "intercept": True}
    return {
        "parameters": {"kind": kind, "kernel": machines["kernel"], "values": values},
        "machines": machines,
        "training": _training(state["_training"]),
        "variables": variables,
        "inverse_norm": state.get("_per_score", state.get("margin")),
        "solver_name": state.get("solver"),
        "encoding": state.get("encoding"),
        "scaling": state["scaling"],
        "reading": state["_reading"],
    }


def _single_machine(old: State) -> State:
    """Return the pickled state of `Machines` from that of an old model with one decision function.

    `Machines` holds a model's kernel, support vectors, coefficients and intercepts.
    """
    import numpy as np

    predictor = old["_predictor"]
    is_linear = predictor.kernel is None
    return {
        "kernel": predictor.kernel,
        "n_features": predictor.width,
        "feature_names": predictor.feature_names,
        "classes": predictor.classes,
        "support": old["_support"],
        "support_classes": (old["_y"] > 0).astype(np.intp),
        "support_vectors": predictor.landmarks,
        "dual_coef": (old["_alpha"] * old["_y"])[None],
        "intercepts": np.array([predictor.b]),
        "coef": predictor.weights[:, None] if is_linear else None,
        "constants": () if predictor.weights.any() else (0,),
        "scheme": (2, False),
        "break_ties": False,
    }


def _voting_machines(old: State) -> State:
    """Return the pickled state of `Machines` from that of an old model of more than two classes.

    `Machines` holds the kernel, support vectors, coefficients and intercepts of the binary SVMs.
    """
    import numpy as np

    committee = old["committee"]
    return {
        "kernel": committee.kernel,
        "n_features": old["width"],
        "feature_names": old["feature_names"],
        "classes": old["classes"],
        "support": old["support"],
        "support_classes": np.repeat(np.arange(len(committee.counts)), committee.counts),
        "support_vectors": committee.landmarks,
        "dual_coef": committee.coefficients,
        "intercepts": committee.intercepts,
        "coef": committee.normals,
        "constants": committee.constants,
        "scheme": tuple(committee.tournament),
        "break_ties": old["break_ties"],
    }


def _classifier(state: State) -> State:
    """Return the pickled state of an `SVMClassifier` or `SVMClassifierCV` in the current layout.

    The state may come from any release.
    """
    if "_against_rest" in state:
        return state
    if "_tournament" in state:  # the second release
        _, state["_against_rest"] = state.pop("_tournament")
        state["_coef"] = state.pop("_normals")
        state.setdefault("_constants", ())
        if state["_training"] is not None:
            dropped = state.get("_dropped", ())
            state["_training"] = _training(state["_training"]) | {"dropped": dropped}
    elif "reports_" in state:  # the first, which knew only pairs and held a kernel function apart
        coef = state["_coef"]
        state["_coef"] = None if coef is None else coef.T.copy()
        state["_kernel"] = state.pop("_function", None) or state["_kernel"]
        state["_reports"] = state.pop("reports_")
        state |= {"_against_rest": False, "_constants": (), "_training": None}
    else:  # it was never fitted, or its fit did not end
        state.pop("fit_status_", None)
    return state


def _regressor(state: State) -> State:
    """Return the pickled state of an `SVMRegressor` of any release in the current layout.

    An old state kept the score function and the model as objects, which become plain attributes.
    """
    if "_predictor" not in state:
        return state
    predictor = state.pop("_predictor")
    model = state.pop("_model")  # which is migrated already, and is None with a kernel function
    state["_kernel"] = predictor.kernel
    state["_coef"] = predictor.weights[:, None] if predictor.kernel is None else None
    state["_constants"] = () if predictor.weights.any() else (0,)
    state["_training"] = None
    if model is not None:
        state["_training"] = vars(model.training)
        state["_parameters"] = model.parameters.values
        state["_inverse_norm"] = model.inverse_norm
        state["_solver_name"] = model.solver
    return state


#: The migration of each public class whose state has changed, by the name of the class.
MIGRATIONS: dict[str, Callable[[State], State]] = {
    "Audit": _audit,
    "Certificate": _certificate,
    "Comparison": _comparison,
    "Encoding": _encoding,
    "Model": _model,
    "Report": _report,
    "SVM": _svm,
    "SVMClassifier": _classifier,
    "SVMClassifierCV": _classifier,
    "SVMRegressor": _regressor,
    "Solution": _solution,
}
