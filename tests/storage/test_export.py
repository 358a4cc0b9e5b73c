"""What `save(format="libsvm")` writes, loaded and used by the real LIBSVM."""

import os
from itertools import combinations

import numpy as np
import pytest
from cases.problems import blobs
from libsvm import svmutil
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from svmopt import (
    RBF,
    SVM,
    SVR,
    ElasticNet,
    NuSVM,
    OneClassSVM,
    Polynomial,
    Precomputed,
    Solution,
    audit,
    build_primal,
    solve,
)
from svmopt.storage.export import LibsvmMachine, write_libsvm

POINTS, LABELS = blobs(90)
POINTS = np.where(abs(POINTS) < 0.3, 0, POINTS + 1)
POINTS[0] = 0
X, y, NEW = POINTS[:60], LABELS[:60], POINTS[60:]
TARGETS = X @ [1, -2, 0.5] + np.sin(np.arange(60))
KERNELS = {
    "-t 0": None,
    "-t 1 -d 2 -g 0.3 -r 1": Polynomial(2, 0.3),
    "-t 2 -g 0.7": RBF(0.7),
    "-t 4": Precomputed(),
}
PROBLEMS = {
    "-s 0 -c 2": (SVM, [y], {"C": 2}),
    "-s 1 -n 0.7": (NuSVM, [y], {"nu": 0.7}),
    "-s 2 -n 0.3": (OneClassSVM, [], {"nu": 0.3}),
    "-s 3 -p 0.2": (SVR, [TARGETS], {"C": 1, "epsilon": 0.2}),
    "-s 4 -n 0.4": (SVR, [TARGETS], {"C": 1, "nu": 0.4}),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def nodes(rows):
    """Return rows for LIBSVM, with a serial number if they are those of a kernel matrix."""
    if rows.shape[1] == len(X):
        return [dict(enumerate([k, *row])) for k, row in enumerate(rows.tolist(), 1)]
    return [dict(enumerate(row, 1)) for row in rows.tolist()]


def predictions(model, rows):
    """Return LIBSVM's labels and scores, from a model or the path of one."""
    model = svmutil.svm_load_model(str(model)) if isinstance(model, os.PathLike) else model
    labels, _, scores = svmutil.svm_predict([], nodes(rows), model, "-q")
    return np.array(labels), np.squeeze(scores)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_libsvm_predicts_as_we_do_and_scores_as_its_own_model_does(path, problem, kernel):
    (kind, targets, options), is_matrix = PROBLEMS[problem], kernel == "-t 4"
    rows, new = (rbf_kernel(X), rbf_kernel(NEW, X)) if is_matrix else (X, NEW)
    solution = solve(kind(rows, *targets, kernel=KERNELS[kernel], **options), tol=1e-10)
    solution.save(path, format="libsvm")
    labels, scores = predictions(path, new)
    assert labels == pytest.approx(solution.predict(new), abs=1e-11)

    data = svmutil.svm_problem([*targets, y][0].tolist(), nodes(rows), isKernel=is_matrix)
    theirs = svmutil.svm_train(data, f"-q -e 1e-9 {problem} {kernel}")
    assert scores == pytest.approx(predictions(theirs, new)[1], abs=1e-3)
    assert svmutil.svm_load_model(str(path)).get_svm_type() == theirs.get_svm_type()
    if kernel != "-t 0":
        assert audit(path, rows, *targets, **options).excess < 1e-6


def constrained():
    primal = build_primal(X, y)
    return solve(primal.subject_to(primal.w[:2] <= 0.1))


@pytest.mark.parametrize(
    "solution",
    [
        lambda: solve(SVM(X, y, C=0.1, penalty=ElasticNet(1, 0))),
        lambda: solve(SVR(X, TARGETS, p=2, penalty=ElasticNet(3))),
        lambda: solve(SVM(sparse.csr_array(X), y, p=1.5, kernel=RBF(1), intercept=False)),
        lambda: solve(SVM(X + 1e4, y, sample_weight=np.arange(60) % 3)),
        lambda: Solution(SVM(X, y, kernel=RBF(1)), alpha=np.cos(np.arange(60)), b=0.1),
        constrained,
    ],
    ids=["l1", "elastic", "no intercept", "offset", "negative alpha", "constrained"],
)
def test_models_that_libsvm_cannot_train_keep_their_scores(path, solution):
    solution = solution()
    solution.save(path, "libsvm")
    assert predictions(path, NEW)[1] == pytest.approx(solution.decision_function(NEW), abs=1e-10)


def test_a_kernel_that_is_semidefinite_only_once_centred(path):
    K = -abs(X[:, :1] - X[:, 0])
    solution = solve(SVM(K, y, kernel=Precomputed()))
    solution.save(path, "libsvm")
    assert predictions(path, K)[1] == pytest.approx(solution.decision_function(K))


@pytest.mark.parametrize("kernel", [None, RBF(1)])
@pytest.mark.parametrize("b", [-1, 0, 1])
def test_a_constant_model_and_a_score_of_exactly_zero(path, kernel, b):
    solution = Solution(SVM(X, np.where(y > 0, 7.0, -2.0), kernel=kernel), alpha=0 * y, b=b)
    solution.save(path, "libsvm")
    assert "total_sv 0\n" in path.read_text()
    assert predictions(path, NEW)[0].tolist() == solution.predict(NEW).tolist()


def test_a_nu_svm_with_no_margin_to_divide_by(path):
    solution = solve(NuSVM(X, np.arange(60) % 2 == 0, nu=0.05))
    solution.save(path, "libsvm")
    assert solution.is_constant
    assert predictions(path, NEW)[0].tolist() == solution.predict(NEW).tolist()


def test_an_audit_says_that_w_alone_has_no_support_vectors(path):
    solve(SVM(X, y)).save(path, "libsvm")
    with pytest.raises(ValueError, match="holds w alone"):
        audit(path, X, y, C=1)


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_several_classes_share_their_support_vectors(path, kernel):
    classes, codes = np.array([-3, 0, 5, 9]), np.arange(60) % 4
    rows, new = (rbf_kernel(X), rbf_kernel(NEW, X)) if kernel == Precomputed() else (X, NEW)
    machines, scores, votes = [], [], np.zeros((len(new), 4))
    for i, j in combinations(range(4), 2):
        pair = SVM(rows, codes == j, kernel=kernel, sample_weight=np.isin(codes, (i, j)))
        solution = solve(pair, tol=1e-9)
        weights = solution.alpha * pair.y if kernel else solution.w
        machines.append(LibsvmMachine(weights, solution.b, np.arange(60)))
        scores.append(solution.decision_function(new))
        votes[np.arange(len(new)), np.where(scores[-1] > 0, j, i)] += 1
    write_libsvm(path, "c_svc", kernel, classes, machines, rows)

    labels, theirs = predictions(path, new)
    assert theirs == pytest.approx(-np.transpose(scores), abs=1e-6)
    assert labels.tolist() == classes[votes.argmax(axis=1)].tolist()
    assert svmutil.svm_load_model(str(path)).get_nr_sv() <= 60
    assert not kernel or audit(path, rows, classes[codes], C=1, classes=(0, 9))


@pytest.mark.parametrize("intercepts", [(0, 0, 0), (1, -1, 1), (-1, 1, -1)])
def test_scores_of_zero_and_tied_votes_go_to_the_earliest_class(path, intercepts):
    machines = [LibsvmMachine(np.zeros(3), b) for b in intercepts]
    write_libsvm(path, "c_svc", None, np.array([4, 5, 6]), machines)
    assert set(predictions(path, NEW)[0]) == {4}


@pytest.mark.parametrize(
    ("labels", "kernel", "format", "message"),
    [
        (["no", "yes"], None, "libsvm", "cannot hold the label 'no'"),
        (["1", "2"], None, "libsvm", "cannot hold the label '1'"),
        ([0, 0.5], None, "libsvm", "cannot hold the label 0.5"),
        ([0, 2**31], None, "libsvm", "cannot hold the label 2147483648"),
        ([0, 1], rbf_kernel, "libsvm", "kernel that is a function"),
        ([0, 1], None, "onnx", "format must be .* not 'onnx'"),
    ],
)
def test_a_refusal_leaves_the_old_file(path, labels, kernel, format, message):
    path.write_text("old")
    with pytest.raises(ValueError, match=message):
        solve(SVM([[0], [1]], labels, kernel=kernel)).save(path, format)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        solve(SVM(X, y)).save(path, "libsvm")
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]
