"""The model file: from a `Model` to a JSON object, and back. See docs/reference/model-file.md.

Version 2 is written. It holds a list of machines over one table of support vectors. Version 1,
which holds a plain SVM of two classes, is still read.
"""

from __future__ import annotations

import math
import re
from dataclasses import replace

import numpy as np
from scipy import sparse

from svmopt.data.arrays import Indices, Matrix
from svmopt.data.inputs import MAX_FEATURES
from svmopt.data.kernels import RBF, Kernel, Polynomial, Precomputed
from svmopt.models.machines import Machine, Machines
from svmopt.models.model import Model
from svmopt.models.parameters import Parameters
from svmopt.models.preprocessing import Encoding, Scaling
from svmopt.models.training import Training
from svmopt.problems.classification import SVM, NuSVM
from svmopt.problems.multiclass import MulticlassScheme
from svmopt.problems.regression import SVR
from svmopt.storage import files
from svmopt.storage.values import (
    JsonObject,
    Member,
    labels_to_json,
    matrix_to_json,
    number_to_json,
    vector_to_json,
)

#: The members of ``problem`` that version 1 implies.
_VERSION_1_PROBLEM = {"kind": "svm", "penalty": None, "intercept": True}
_MAX_ROWS = 2**32
# How far a score, and the objective as a share, may move when w is rebuilt from support vectors.
_MAX_REBUILD_ERROR = 1e-10


def load(path: files.FilePath) -> Model:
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


def save(model: Model, path: files.FilePath) -> None:
    """Write `model`, replacing `path` whole or not at all."""
    files.write(encode(model), path)


def encode(model: Model) -> JsonObject:
    """Return the members of the model file, apart from ``format`` and ``checksum``."""
    requires = []
    extensions: JsonObject = {}
    if model.encoding is not None:
        requires += model.encoding.extensions
        extensions["encoding"] = model.encoding.to_json()
    if model.is_multiclass:
        requires.append("voting")
        scheme = "ovr" if model.scheme.against_rest else "ovo"
        extensions["voting"] = {"scheme": scheme, "break_ties": model.break_ties}
    if model.is_expansion:
        requires.append("expansion")
    names = model.feature_names
    return {
        "version": files.VERSION,
        "requires": requires,
        "problem": model.parameters.to_json() | {"constrained": model.training.is_constrained},
        **extensions,
        "classes": None if model.classes is None else labels_to_json(model.classes),
        "features": {"count": model.width, "names": names and list(map(str, names))},
        "reading": model.reading,
        "scaling": _scaling_to_json(model.scaling),
        "training": _training_to_json(model.training),
        **_machines_to_json(model),
    }


def _scaling_to_json(scaling: Scaling | None) -> JsonObject | None:
    """Return the feature scaling as the JSON member ``scaling`` of a model file, or None."""
    if scaling is None:
        return None
    return {"centre": vector_to_json(scaling.centre), "unit": vector_to_json(scaling.unit)}


def _training_to_json(training: Training) -> JsonObject:
    """Return the size, hashes and weights of the training data, as JSON for a model file."""
    weights = training.sample_weight
    members = {
        "rows": training.rows,
        "X_sha256": training.X_digest,
        "y_sha256": training.y_digest,
        "sample_weight": None if weights is None else vector_to_json(weights),
    }
    if training.dropped:
        members["dropped_labels"] = list(training.dropped)
    return members


def _machines_to_json(model: Model) -> JsonObject:
    """Return the support vectors and each binary model's coefficients, as JSON for a model file.

    They are the file's members ``support`` and ``machines``.
    """
    machines = model.machines
    order = np.argsort(machines.support)  # the file lists support vectors by their training row
    place_in_file = np.argsort(order)
    without_w = _machines_without_w(model)
    listed = []
    for k, machine in enumerate(machines):
        members: JsonObject = {}
        if model.inverse_norm is not None:
            members["solver"] = model.solver
            members["margin"] = number_to_json(model.inverse_norm)
        members["b"] = machine.b
        for name, values in model.variables.items():
            members[name] = float(values[k])
        members["w"] = None if machine.w is None or k in without_w else vector_to_json(machine.w)
        if machine.is_constant:
            members["constant"] = True
        increasing = np.argsort(place_in_file[machine.rows])
        rows = machine.rows[increasing]
        y = machines.scheme.sides(k, machines.support_classes[rows])
        members["support"] = place_in_file[rows].tolist()
        members["alpha"] = (y * machine.beta[increasing]).tolist()
        members["y"] = y.astype(int).tolist()
        listed.append(members)

    support: JsonObject = {"rows": machines.support[order].tolist()}
    if model.is_multiclass:
        support["classes"] = machines.support_classes[order].tolist()
    support["vectors"] = None
    if without_w or isinstance(model.kernel, RBF | Polynomial):
        assert machines.support_vectors is not None
        support["vectors"] = matrix_to_json(machines.support_vectors[order])
    return {"support": support, "machines": listed}


def _machines_without_w(model: Model) -> set[int]:
    """Return the indices of the binary models whose w is not saved, but rebuilt on loading.

    With many classes and sparse data, the support vectors often take far fewer numbers than a w for
    each pair. A w is left out only if the sum over the support vectors matches it closely.
    """
    points: Matrix = model.machines.support_vectors
    has_finite_C = model.kind is SVM and math.isfinite(model.C)
    if not (model.is_multiclass and has_finite_C and sparse.issparse(points)):
        return set()
    largest_cost = model.C * model.sample_weight.max()
    chosen = set()
    numbers_saved = 0
    for k, (rows, beta, _, w, _) in enumerate(model.machines):
        if w is None:
            return set()
        score_errors = abs(points @ (w - beta @ points[rows]))
        keeps_scores = score_errors.max(initial=0) <= _MAX_REBUILD_ERROR
        keeps_objective = largest_cost * score_errors[rows].sum() < _MAX_REBUILD_ERROR * w @ w
        if keeps_scores and keeps_objective:
            chosen.add(k)
            numbers_saved += int(np.count_nonzero(w))
    return chosen if points.nnz < numbers_saved else set()


def decode(document: JsonObject) -> Model:
    """Return the model in a parsed model file, or raise ValueError naming the faulty member."""
    root = Member(document, "")
    problem = root["problem"]
    extensions = []
    if document["version"] == 1:
        problem = Member(problem.of(dict, "an object") | _VERSION_1_PROBLEM, problem.path)
    else:
        extensions = document["requires"]
    parameters = Parameters.from_json(problem)
    training = _read_training(root["training"], problem["constrained"], parameters.has_y)
    d = root["features"]["count"].count(MAX_FEATURES)
    if isinstance(parameters.kernel, Precomputed):
        root["features"]["count"].require(d == training.rows, "the number of training rows")
        root["scaling"].require(root["scaling"].is_null, "null with a precomputed kernel")

    # An expansion numbers its other rows after the training rows.
    has_others = "expansion" in extensions and not isinstance(parameters.kernel, Precomputed)
    n = _MAX_ROWS if has_others else training.rows
    inverse_norm = solver = None
    if "voting" in extensions:
        problem["kind"].require(parameters.kind in (SVM, NuSVM), "svm or nu-svm, to vote")
        machines = _read_voting_machines(root, parameters.kernel, n, d)
        answers = root["machines"].objects(len(machines))
    else:
        answer = root["solution"] if document["version"] == 1 else root["machines"].objects(1)[0]
        machines = _read_single_machine(root, answer, parameters, n, d)
        inverse_norm = answer["margin"].number_or_infinity()
        solver = None if answer["solver"].is_null else answer["solver"].of(str, "a string")
        answers = [answer]
    names = root["features"]["names"]
    if not names.is_null:
        machines = replace(machines, feature_names=tuple(names.items({str}, d, "strings")))
    variables = {
        name: np.array([answer[name].number() for answer in answers])
        for name in parameters.variable_names
    }
    return Model(
        parameters,
        machines,
        training,
        variables,
        inverse_norm,
        solver,
        encoding=Encoding.from_json(root["encoding"], d) if "encoding" in extensions else None,
        scaling=_read_scaling(root["scaling"], d),
        reading=None if root["reading"].is_null else root["reading"].of(dict, "an object"),
    )


def _read_single_machine(
    root: Member, answer: Member, parameters: Parameters, n: int, d: int
) -> Machines:
    """Return the one decision function in a two-class, one-class or regression model file.

    `root` is the file's JSON, and `answer` is the member that holds w and b. The support vectors
    have d features, and numbers below n.
    """
    kernel = parameters.kernel
    rows = root["support"]["rows"].increasing(n)
    if root["version"].value == 1:
        multipliers = root["support"]
        places = np.arange(len(rows))
    else:
        multipliers = answer
        places = answer["support"].increasing(len(rows))
    alpha = multipliers["alpha"].floats(len(places))
    y = multipliers["y"].floats(len(places))
    multipliers["y"].require(np.all(abs(y) == 1), "-1 or 1 throughout")
    w = answer["w"].vector(d) if kernel is None else None
    points = None if kernel is None else _read_support_vectors(root["support"], kernel, rows, d)
    is_constant = answer.flag("constant") or not (alpha if w is None else w).any()
    if is_constant and w is not None:
        w = np.zeros(d)
    return Machines(
        kernel=kernel,
        n_features=d,
        feature_names=None,
        classes=None if parameters.kind is SVR else root["classes"].labels(2),
        support=rows[places],
        support_classes=(y > 0).astype(np.intp),
        support_vectors=None if points is None else points[places],
        dual_coef=(alpha * y)[None],
        intercepts=np.array([answer["b"].number()]),
        coef=None if w is None else w[:, None],
        constants=(0,) if is_constant else (),
    )


def _read_voting_machines(root: Member, kernel: Kernel, n: int, d: int) -> Machines:
    """Return the decision function of each binary problem in a multiclass model file.

    `root` is the file's JSON. The support vectors have d features, and numbers below n.
    """
    size = len(root["classes"]["values"].of(list, "a list"))
    root["classes"]["values"].require(size > 2, "more than two labels, to vote")
    scheme = MulticlassScheme(size, root["voting"]["scheme"].choice(["ovo", "ovr"]) == "ovr")
    members = root["machines"].objects(len(scheme))
    support = root["support"]
    rows = support["rows"].increasing(n)
    codes = support["classes"].indices(size, len(rows))
    points = None
    if kernel is not None or not support["vectors"].is_null:
        points = _read_support_vectors(support, kernel, rows, d)

    listed = []
    for k, member in enumerate(members):
        places = member["support"].increasing(len(rows))
        alpha = member["alpha"].floats(len(places))
        y = member["y"].floats(len(places))
        has_right_signs = y.all() and np.array_equal(y, scheme.sides(k, codes[places]))
        member["y"].require(has_right_signs, "the sign that each row's class has in this machine")
        beta = alpha * y
        if kernel is not None:
            w = None
        elif points is not None and member["w"].is_null:
            w = beta @ points[places]
        else:
            w = member["w"].vector(d)
        machine = Machine(places, beta, member["b"].number(), w, member.flag("constant"))
        listed.append(machine.packed())
    classes = root["classes"].labels(size)
    machines = Machines.combine(
        listed, scheme, kernel=kernel, points=points, codes=codes, classes=classes, n_features=d
    )
    break_ties = root["voting"]["break_ties"].boolean()
    return replace(machines, support=rows[machines.support], break_ties=break_ties)


def _read_support_vectors(support: Member, kernel: Kernel, rows: Indices, d: int) -> Matrix:
    """Return the support vectors, of d features, from a model file's JSON member `support`.

    `rows` are their indices in the training data. For a precomputed kernel, those are returned.
    """
    if isinstance(kernel, Precomputed):
        return rows
    return support["vectors"].matrix(len(rows), d)


def _read_training(member: Member, constrained: Member, has_y: bool) -> Training:
    """Return the size, hashes and weights of the training data, from a model file's `member`.

    `constrained` is the member that says whether constraints were added to the primal. `has_y` is
    False for a one-class model, which has no hash of labels.
    """
    n = member["rows"].count(_MAX_ROWS)
    weights = member["sample_weight"]
    dropped = []
    if "dropped_labels" in member.value:
        dropped = member["dropped_labels"].items({str}, None, "strings")
    return Training(
        rows=n,
        X_digest=_read_digest(member["X_sha256"]),
        y_digest=_read_digest(member["y_sha256"]) if has_y else None,
        sample_weight=None if weights.is_null else weights.vector(n, signed=False),
        is_constrained=constrained.boolean(),
        dropped=tuple(dropped),
    )


def _read_digest(member: Member) -> str:
    """Return a SHA-256 hash in hexadecimal, or raise ValueError if the member is none."""
    text = member.of(str, "a string")
    member.require(re.fullmatch("[0-9a-f]{64}", text), "64 hexadecimal digits")
    return text


def _read_scaling(member: Member, d: int) -> Scaling | None:
    """Return the scaling of d features in the member ``scaling``, or None if it is null."""
    if member.is_null:
        return None
    return Scaling(member["centre"].vector(d), member["unit"].vector(d, signed=False))
