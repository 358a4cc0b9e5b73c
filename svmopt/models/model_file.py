"""The model file: from a `Model` to a JSON object, and back. See docs/reference/model-file.md.

Version 1 holds a plain SVM on numbers, and is written wherever it will do. Version 2 holds any
statement and any number of classes, as a list of machines over one table of support vectors.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from svmopt.data.inputs import MAX_FEATURES
from svmopt.data.kernels import RBF, Polynomial, Precomputed
from svmopt.models.model import Model, Training
from svmopt.models.multiclass import MulticlassModel
from svmopt.models.parameters import outline_data, read_outline
from svmopt.models.predictor import Predictor
from svmopt.models.preprocessing import Encoding, Scaling
from svmopt.models.voting_file import machines_data, read_machines, voting_data
from svmopt.problems.classification import BinaryClassification
from svmopt.problems.statement import Statement
from svmopt.storage import files
from svmopt.storage.values import Member, from_extended, from_labels, from_matrix, from_vector

#: What version 1 leaves unsaid of its problem.
_PLAIN = {"kind": "svm", "penalty": None, "intercept": True}
_MAX_ROWS = 2**32


def load(path: files.FilePath) -> Model | MulticlassModel:
    """Return the model in a file from `Solution.save`, an estimator or ``svmopt fit``.

    The model predicts with no training data at hand, and gives the scores that the saved solution
    gave, bit for bit. The file is plain JSON, so loading it runs no code.

    Raises
    ------
    ValueError
        If the file is damaged, is no model file, or needs a newer svmopt.
    OSError
        If it cannot be read.

    Examples
    --------
    >>> from svmopt import SVM, Solution
    >>> svm = SVM([[3, 3], [4, 3], [1, 1]], ["yes", "yes", "no"])
    >>> path = getfixture("tmp_path") / "model.json"
    >>> Solution(svm, alpha=[0.25, 0, 0.25], b=-2).save(path)
    >>> load(path).predict([[0, 0], [5, 5]]).tolist()
    ['no', 'yes']
    """
    return files.read(path, decode)


def save(model: Model | MulticlassModel, path: files.FilePath) -> None:
    """Write `model`, replacing `path` whole or not at all."""
    files.write(encode(model), path)


def encode(model: Model | MulticlassModel) -> dict[str, Any]:
    """Return the members of the file that describe the model, in the earliest version that can."""
    problem = outline_data(model.outline) | {"constrained": model._training.is_constrained}
    extensions = {"encoding": model.encoding.to_json()} if model.encoding else {}
    if isinstance(model, MulticlassModel):
        extensions["voting"] = voting_data(model)
        return _second_version(model, problem, extensions) | machines_data(model)
    rows, signed = model._support.tolist(), {"alpha": model._alpha.tolist()}
    signed["y"] = model._y.astype(int).tolist()
    has_vectors = isinstance(model.kernel, RBF | Polynomial)
    vectors = from_matrix(model.predictor.landmarks) if has_vectors else None
    if not extensions and all(problem.get(name) == value for name, value in _PLAIN.items()):
        return {
            "version": 1,
            "problem": {name: problem[name] for name in problem if name not in _PLAIN},
            **_data_members(model),
            "solution": _answer_members(model),
            "support": {"rows": rows, **signed, "vectors": vectors},
        }
    return _second_version(model, problem, extensions) | {
        "support": {"rows": rows, "vectors": vectors},
        "machines": [_answer_members(model) | {"support": list(range(len(rows)))} | signed],
    }


def _second_version(
    model: Model | MulticlassModel, problem: dict[str, Any], extensions: dict[str, Any]
) -> dict[str, Any]:
    requires = [*(model.encoding.extensions if model.encoding else ()), *extensions]
    head = {"version": 2, "requires": list(dict.fromkeys(requires)), "problem": problem}
    return head | extensions | _data_members(model)


def _data_members(model: Model | MulticlassModel) -> dict[str, Any]:
    training, scaling = model._training, model.scaling
    names, weights = model.feature_names, training.sample_weight
    return {
        "classes": None if model.classes is None else from_labels(model.classes),
        "features": {"count": model.width, "names": names and list(map(str, names))},
        "reading": model.reading,
        "scaling": scaling
        and {"centre": from_vector(scaling.centre), "unit": from_vector(scaling.unit)},
        "training": {
            "rows": training.rows,
            "X_sha256": training.X_digest,
            "y_sha256": training.y_digest,
            "sample_weight": None if weights is None else from_vector(weights),
        }
        | ({"dropped_labels": list(training.dropped)} if training.dropped else {}),
    }


def _answer_members(model: Model) -> dict[str, Any]:
    return {
        "solver": model.solver,
        "margin": from_extended(model._per_score),
        "b": model.b,
        **model._variables,
        "w": None if model.w is None else from_vector(model.w),
    } | ({"constant": True} if model.is_constant else {})


def decode(document: dict[str, Any]) -> Model | MulticlassModel:
    """Return the model that `encode` described, or raise ValueError naming the faulty member."""
    root = Member(document, "")
    problem, support, is_first = root["problem"], root["support"], document["version"] == 1
    unsaid = _PLAIN if is_first else {}
    outline = read_outline(Member(problem.of(dict, "an object") | unsaid, problem.path))
    kernel, training = outline.kernel, _training(root["training"], problem, outline)
    d, names = root["features"]["count"].count(MAX_FEATURES), root["features"]["names"]
    feature_names = None if names.is_null else tuple(names.items({str}, d, "strings"))
    if isinstance(kernel, Precomputed):
        root["features"]["count"].require(d == training.rows, "the number of training rows")
        root["scaling"].require(root["scaling"].is_null, "null with a precomputed kernel")
    extensions = [] if is_first else document["requires"]
    shared: dict[str, Any] = {
        "outline": outline,
        "_training": training,
        "scaling": _scaling(root["scaling"], d),
        "encoding": Encoding.from_json(root["encoding"], d) if "encoding" in extensions else None,
        "_reading": None if root["reading"].is_null else root["reading"].of(dict, "an object"),
    }
    if "voting" in extensions:
        problem["kind"].require(isinstance(outline, BinaryClassification), "svm or nu-svm, to vote")
        size = len(root["classes"]["values"].of(list, "a list"))
        root["classes"]["values"].require(size > 2, "more than two labels, to vote")
        machines = read_machines(root, kernel, size, training.rows, d, "rho" in outline.intercepts)
        labels = root["classes"].labels(size)
        return MulticlassModel(
            classes=labels, width=d, feature_names=feature_names, **machines, **shared
        )

    table = support["rows"].increasing(training.rows)
    if is_first:
        answer, signed, places = root["solution"], support, np.arange(len(table))
    else:
        answer = signed = root["machines"].objects(1)[0]
        places = answer["support"].increasing(len(table))
    rows, alpha, y = table[places], *(signed[key].floats(len(places)) for key in ("alpha", "y"))
    signed["y"].require(np.all(abs(y) == 1), "-1 or 1 throughout")
    if kernel is None:
        weights, landmarks = answer["w"].vector(d), None
    elif isinstance(kernel, Precomputed):
        weights, landmarks = alpha * y, rows
    else:
        weights, landmarks = alpha * y, support["vectors"].matrix(len(table), d)[places]
    if answer.flag("constant"):
        weights = np.zeros_like(weights)  # a kernel's sum of alpha y k(x, .) is 0 only to rounding
    b, classes = answer["b"].number(), None if outline.classes is None else root["classes"].labels()

    return Model(
        _per_score=answer["margin"].extended(),
        solver=None if answer["solver"].is_null else answer["solver"].of(str, "a string"),
        _predictor=Predictor(kernel, weights, landmarks, b, classes, d, feature_names),
        _support=rows,
        _alpha=alpha,
        _y=y,
        _variables={name: answer[name].number() for name in outline.intercepts if name != "b"},
        **shared,
    )


def _training(member: Member, problem: Member, outline: Statement) -> Training:
    def digest(key: str) -> str:
        text = member[key].of(str, "a string")
        member[key].require(re.fullmatch("[0-9a-f]{64}", text), "64 hexadecimal digits")
        return text

    n, weights = member["rows"].count(_MAX_ROWS), member["sample_weight"]
    has_dropped = "dropped_labels" in member.value
    return Training(
        rows=n,
        X_digest=digest("X_sha256"),
        y_digest=digest("y_sha256") if hasattr(outline, "y") else None,
        sample_weight=None if weights.is_null else weights.vector(n, signed=False),
        is_constrained=problem["constrained"].of(bool, "true or false"),
        dropped=tuple(
            member["dropped_labels"].items({str}, None, "strings") if has_dropped else ()
        ),
    )


def _scaling(member: Member, d: int) -> Scaling | None:
    if member.is_null:
        return None
    return Scaling(member["centre"].vector(d), member["unit"].vector(d, signed=False))
