"""The model file of several classes."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from svmopt import Solution, SVMClassifier, cli, load, verify
from svmopt.models import machines
from svmopt.problems.multiclass import MulticlassScheme
from svmopt.storage import files

rng = np.random.default_rng(0)
y = np.arange(60) % 4
X = rng.normal(size=(60, 3)) + y[:, None]


@pytest.fixture
def path(tmp_path):
    SVMClassifier().fit(X, y).save(path := tmp_path / "model")
    return path


def test_a_support_vector_is_stored_once_and_the_extension_is_named(path, monkeypatch):
    document = json.loads(path.read_text())
    rows = document["support"]["rows"]
    assert document["support"]["vectors"] == X[rows].tolist()
    assert sum(len(machine["support"]) for machine in document["machines"]) > len(rows)
    monkeypatch.setattr(files, "EXTENSIONS", {"encoding"})
    with pytest.raises(ValueError, match="uses 'voting'"):
        load(path)


def test_sparse_support_vectors_stand_for_every_w(path):
    words, topics = (
        sparse.random_array((60, 900), density=0.01, format="csr", rng=0),
        y + 4 * (X[:, 0] > 1),
    )
    (fitted := SVMClassifier(kernel="linear").fit(words, topics)).save(path)
    assert {machine["w"] for machine in json.loads(path.read_text())["machines"]} == {None}
    model = pickle.loads(pickle.dumps(load(path)))
    assert model.w == pytest.approx(fitted.coef_, abs=1e-9)
    assert all(verify(solution) for _, solution in Solution.from_contests(model, words, topics))


def test_a_file_on_record_keeps_its_meaning():
    model = load(Path(__file__).parents[1] / "fixtures" / "model-v2-voting.json")
    # The margins run from 1 to 3, from 1 to 9 and from 5 to 9, and the earlier class is positive.
    assert model.scores([[1]])[0] == pytest.approx([1, 1, 3])
    assert model.predict([[1.9], [2.1], [7.1]]).tolist() == ["a", "b", "c"]
    contests = Solution.from_contests(model, [[0], [1], [3], [5], [9]], list("aabbc"))
    assert [verify(solution).ok for _, solution in contests] == [True] * 3


def test_other_data_is_refused(path):
    model = load(path)
    for data, labels in [(X + 1e-9, y), (X, y[::-1]), (X[1:], y[1:])]:
        with pytest.raises(ValueError, match="not the data"):
            Solution.from_contests(model, data, labels)
    with pytest.raises(TypeError, match="from_contests"):
        Solution.from_model(model, X, y)


def test_a_moved_support_vector_is_found(path):
    document = files.read(path, dict)
    document["support"]["vectors"][0][0] += 1
    files.write(document, path)
    with pytest.raises(ValueError, match="altered"):
        Solution.from_contests(load(path), X, y)


@pytest.mark.parametrize(
    ("damage", "member"),
    [
        (lambda file: file["machines"].pop(), "machines"),
        (lambda file: file["voting"].update(scheme="dag"), "voting.scheme"),
        (lambda file: file["support"]["classes"].reverse(), r"machines\[0\].y"),
        (lambda file: file["support"].update(vectors=None), "support.vectors"),
        (lambda file: file["classes"]["values"].reverse(), "classes.values"),
        (lambda file: file["requires"].clear(), "machines"),
    ],
)
def test_a_faulty_member_is_named(path, damage, member):
    damage(document := files.read(path, dict))
    files.write(document, path)
    with pytest.raises(ValueError, match=f"{member} must be"):
        load(path)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_predicting_many_classes_takes_memory_by_classes_and_not_by_pairs(kernel, tmp_path):
    rng, classes, rows = np.random.default_rng(0), 40, 30_000
    labels = np.repeat(np.arange(classes), 3)
    points = 5 * rng.normal(size=(classes, 3))[labels] + rng.normal(size=(len(labels), 3)) / 10
    fitted, new = SVMClassifier(kernel=kernel).fit(points, labels), rng.normal(size=(rows, 3))
    fitted.save(tmp_path / "model")
    for model in (fitted, load(tmp_path / "model")):
        for method in (model.predict, model.decision_function):
            tracemalloc.start()
            try:
                method(new)
                peak = tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
            assert peak <= 5 * (8 * rows * classes)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_blocks_of_rows_change_no_prediction_and_no_row_number(kernel, layout, monkeypatch):
    model = SVMClassifier(kernel=kernel, C=100).fit(X / 10, y)
    labels, values = model.predict(X), model.decision_function(X)
    monkeypatch.setattr(machines, "_BLOCK_SCORES", 1)
    monkeypatch.setattr(machines, "_MIN_BLOCK_ROWS", 7)
    assert model.predict(layout(X)).tolist() == labels.tolist()
    assert model.decision_function(layout(X)) == pytest.approx(values)
    with pytest.raises(ValueError, match="row 60 overflows"):
        model.predict(layout(np.vstack([X, [1.7e308, 0, 0]])))


@pytest.mark.parametrize("break_ties", [False, True])
@pytest.mark.parametrize("scheme", [(2, False), (5, False), (5, True)], ids=str)
def test_the_decision_values_show_the_winner(scheme, break_ties):
    scheme = MulticlassScheme(*scheme)
    scores = np.random.default_rng(0).integers(-3, 4, (500, len(scheme))) * 1e3
    winners = scheme.winners_of_decisions(scheme.decisions(scores), break_ties)
    assert winners.tolist() == scheme.winners(scores, break_ties).tolist()


def test_the_command_line_votes_a_block_of_rows_at_a_time(path, monkeypatch, capsys):
    np.savetxt(data := path.with_name("new.csv"), X, delimiter=",")
    expected = load(path).predict(X).tolist()
    heights = []
    scores = machines.Machines.scores
    monkeypatch.setattr(machines, "_BLOCK_SCORES", 1)
    monkeypatch.setattr(machines, "_MIN_BLOCK_ROWS", 25)

    def counted_scores(self, rows, factors):
        heights.append(len(rows))
        return scores(self, rows, factors)

    monkeypatch.setattr(machines.Machines, "scores", counted_scores)
    assert cli.main(["predict", str(path), str(data), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["labels"] == expected
    assert heights == [20, 20, 20]
