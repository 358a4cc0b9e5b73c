"""What release 0.1.0 left in programs and pickles: its module names, and its objects' state."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

#: Each module that has moved, and where its classes and functions are.
MOVED = {
    "auditing": "studies.audit.verdict",
    "auditing.trained": "studies.audit.trained",
    "auditing.verdict": "studies.audit.verdict",
    "comparison": "studies.comparison",
    "estimator": "estimators.classifier",
    "gram": "data.gram",
    "kernels": "data.kernels",
    "kkt.verification": "verification",
    "predictor": "models.predictor",
    "readers.features": "readers.dataset",
    "selection": "studies.path studies.validation",
    "selection.path": "studies.path",
    "selection.validation": "studies.validation",
    "solution": "released models.solution",
    "storage.model": "models.model",
    "storage.scaling": "models.scaling",
    "svm": "problems.svm",
}


class _OldModules:
    """The finder and loader of the modules in `MOVED`."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        is_moved = package == "svmopt" and old in MOVED
        loader: Any = self  # importlib.abc, which has the base class, is slow to import
        return ModuleSpec(name, loader, is_package=True) if is_moved else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return ModuleType(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        for home in MOVED[module.__name__.removeprefix("svmopt.")].split():
            members = vars(import_module(f"svmopt.{home}"))
            vars(module).update({name: members[name] for name in members if name[0] != "_"})


# In first place, since a checkout keeps the folder of a moved package for its __pycache__.
sys.meta_path.insert(0, _OldModules())


class SideConstraints(SimpleNamespace):
    """``g = G @ w + h * b + e <= 0`` at a solution, or 0 if `is_equality`, with `multipliers`."""


def svm_state(old: dict[str, Any]) -> dict[str, Any]:
    """Return the state of an `SVM` as it is now, with nothing cached."""
    kept = {name: value for name, value in old.items() if name[0] != "_"}
    return kept | {"feature_names": old["_feature_names"]}


def solution_state(old: dict[str, Any]) -> dict[str, Any]:
    """Return the state of a `Solution` as it is now, with nothing cached."""
    import numpy as np
    from scipy import sparse

    svm, alpha, w, b, side = old["svm"], old["alpha"], old["w"], old["b"], old.get("_added")
    state = {"svm": svm, "w": alpha * svm.y if w is None else w, "b": np.array([b])}
    state |= {"multipliers": alpha, "solver": old.get("solver"), "added": None, "unstated": side}
    if not isinstance(side, SideConstraints):
        return state
    # Each becomes a row -g >= 0 unless its bound is infinite, and an equality a row g >= 0 too.
    e = side.g - side.G @ w - side.h * b
    identity = sparse.eye_array(len(e), format="csr")
    signs = sparse.vstack([-identity[e > -np.inf], identity[side.is_equality]], format="csr")
    return state | {
        "added": (signs @ side.G, signs @ side.h[:, None], -signs @ e),
        "multipliers": np.r_[alpha, np.maximum(-signs @ side.multipliers, 0)],
        "unstated": None,
    }


def classifier_state(old: dict[str, Any], tournament: Callable[[int], Any]) -> dict[str, Any]:
    """Return the state of an `SVMClassifier`, which knew only pairs, and held a function apart."""
    if "reports_" not in old:  # it is of a later release, or its fit did not end
        return {k: v for k, v in old.items() if k != "fit_status_" or "_reports" in old}
    state = {k: v for k, v in old.items() if k not in ("reports_", "_coef", "_function")}
    coef, kernel = old["_coef"], old.get("_function") or old["_kernel"]
    state |= {"_reports": old["reports_"], "_tournament": tournament(len(old["classes_"]))}
    return state | {"_kernel": kernel, "_normals": None if coef is None else coef.T.copy()}


def optimal_scores_state(old: dict[str, Any]) -> dict[str, Any]:
    """Return the state of a certificate's `OptimalScores` as it is now."""
    import numpy as np

    space, loss, bounds, ball = old["space"], old["loss"], old["bounds"], type(old["shift"])
    if is_linear := hasattr(space, "w"):
        space.w = ball(space.w)
    with np.errstate(all="ignore"):
        score = (space.centre_score if is_linear else space.b) * ball(bounds.stretch) + old["shift"]
    alpha, rows = old["alpha"].nonzero()
    state = {"space": space, "bounds": bounds, "centre_score": score, "b": old["b"]}
    return state | {"v": alpha.signed(loss.y[rows]), "support": loss.rows[rows]}
