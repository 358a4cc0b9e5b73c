"""Tables with text and gaps, from `fit` to `predict` and `check`, in the shell and in Python."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from svmopt import Solution, load, verify
from svmopt.cli import main

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "x": np.where(rng.random(50) < 0.1, np.nan, rng.normal(size=50).round(4)),
        "colour": rng.choice(["blue", "red", None], 50),
        "ripe": rng.random(50) < 0.5,
    }
)
y = np.where(X.x.fillna(0) + (X.colour == "red") + rng.normal(size=50) / 2 > 0.4, "yes", "no")
TABLE = X.assign(kind=y)


@pytest.fixture
def svmopt(tmp_path, monkeypatch, capfd):
    """Return a function that runs a command beside ``t.csv``, and gives its JSON."""
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)

    def run(line, code=0):
        assert main([*line.split(), "--json"]) == code
        return json.loads(capfd.readouterr().out)

    return run


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_raw_rows_score_as_their_dummies_do_in_svc(svmopt, kernel):
    notes = " ".join(svmopt(f"fit t.csv -o m --standardise --kernel {kernel} --tol 1e-9")["notes"])
    assert "'colour' (3 levels, one of them for gaps), 'ripe' (2 levels)" in notes
    assert f"{X.x.isna().sum()} in 'x' with {X.x.median():g}" in notes
    dummies = scale(
        pd.get_dummies(X.fillna({"x": X.x.median(), "colour": "?"}).astype({"ripe": str}))
    )
    expected = SVC(kernel=kernel, tol=1e-9).fit(dummies, y).decision_function(dummies)
    scores = svmopt("predict m t.csv")["scores"]
    assert scores == pytest.approx(expected, abs=1e-3)
    assert scores == load("m").decision_function(X).tolist()
    assert svmopt("check m t.csv")["ok"]
    assert verify(Solution.from_model(load("m"), X, y))


def test_every_format_gives_the_same_model(svmopt):
    TABLE.to_csv("t.txt", index=False, sep=";", decimal=",", na_rep="NA")
    TABLE.to_excel("t.xlsx", index=False)
    TABLE.to_parquet("t.parquet")
    for kind in ("csv", "txt", "xlsx", "parquet"):
        svmopt(f"fit t.{kind} -o {kind}")
        model, first = load(kind), load("csv")
        assert (model.w.tolist(), model.b) == (first.w.tolist(), first.b)
        assert model.feature_names == first.feature_names
        assert svmopt(f"check csv t.{kind}")["ok"]


def test_every_model_of_a_table_has_an_encoding(svmopt):
    svmopt("fit t.csv -o raw")
    TABLE[["x", "kind"]].dropna().to_csv("plain.csv", index=False)
    svmopt("fit plain.csv -o plain")
    raw, plain = (json.loads(Path(name).read_text()) for name in ("raw", "plain"))
    assert (raw["version"], raw["requires"]) == (2, ["encoding", "spellings"])
    assert (plain["version"], plain["requires"]) == (2, ["encoding"])
    assert load("raw").feature_names[1:4] == ("colour=blue", "colour=red", "colour=?")


def test_an_unseen_level_counts_as_none_and_is_named(svmopt):
    svmopt("fit t.csv -o m")
    Path("new.csv").write_text("ripe,colour,x\nTRUE,mauve,2\n")
    result, model = svmopt("predict m new.csv"), load("m")
    assert "every feature of 'colour': 'mauve' (1 row)" in " ".join(result["notes"])
    assert result["scores"] == pytest.approx([model.w @ [2, 0, 0, 0, 0, 1] + model.b])
    with pytest.warns(UserWarning, match="'mauve'"):
        assert model.decision_function([[2, "mauve", True]]).tolist() == result["scores"]


def test_a_changed_level_is_other_data(svmopt):
    svmopt("fit t.csv -o m")
    TABLE.replace({"colour": {"blue": "red"}}).to_csv("t.csv", index=False)
    assert "not the data" in svmopt("check m t.csv", 2)["error"]


def test_codes_can_be_made_categories(svmopt):
    TABLE.assign(colour=np.arange(50) % 3).to_csv("t.csv", index=False)
    svmopt("fit t.csv -o m --categorical colour")
    assert load("m").feature_names[1:4] == ("colour=0", "colour=1", "colour=2")
    assert svmopt("check m t.csv")["ok"]


def test_a_precomputed_kernel_has_no_gaps(svmopt):
    assert "full matrix" in svmopt("fit t.csv -o m --kernel precomputed", 2)["error"]
    assert not Path("m").exists()
