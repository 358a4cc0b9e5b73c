"""A folder or pattern of Parquet files gives what one file of the same rows does."""

import os

import numpy as np
import pandas as pd
import pytest
from cases.chunked import overlapping
from distributed import LocalCluster

from svmopt import SVM, load, solve
from svmopt.readers import Layout

X, y = overlapping(600)
TABLE = pd.DataFrame(X * [1, 10, 100, 1], columns=list("abcd")).assign(
    s=np.arange(600) % 3 / 2, label=np.where(y > 0, "yes", "no")
)


@pytest.fixture(scope="module")
def address():
    """Start a local Dask cluster, and yield its scheduler's address."""
    options = {"n_workers": 1, "processes": False, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", protocol="tcp://", **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def on_dask(command, address):
    """Return a function that runs a command line on the local cluster."""
    return lambda line, code=0: command(f"{line} --scheduler {address}", code)


def write(table, folder="parts"):
    """Save a table as one Parquet file, and as a folder of parts of unequal size."""
    os.makedirs(folder)
    table.to_parquet(f"{folder}.parquet")
    for k, (start, stop) in enumerate([(0, 0), (0, 350), (350, 351), (351, None)]):
        table[start:stop].to_parquet(f"{folder}/part-{3**k}.parquet")  # part 27 is after part 9
    with open(f"{folder}/_SUCCESS", "w"):
        pass


@pytest.mark.parametrize(
    "options",
    [
        "--weight s --standardise --class-weight balanced",
        "--ignore s --scale -p 2",
        "--task regression --label d --ignore label --nu 0.5",
    ],
)
def test_fit_predict_and_check(command, on_dask, options):
    write(TABLE)
    theirs = command(f"fit parts.parquet -o one.json {options} --json")
    ours = on_dask(f"fit parts -o many.json {options} --json")
    assert ours.report["primal_objective"] == pytest.approx(theirs.report["primal_objective"], 1e-9)
    assert ours.notes == theirs.notes
    layouts = [Layout.from_json(load(name).reading["layout"]) for name in ("many.json", "one.json")]
    assert layouts[0] == layouts[1]
    command("check many.json parts.parquet")
    on_dask("check one.json parts")
    ours, theirs = (
        on_dask("predict many.json 'parts/p*'"),
        command("predict many.json parts.parquet"),
    )
    assert ours.err == theirs.err
    assert ours.out == theirs.out or np.loadtxt(ours.out.split()) == pytest.approx(
        np.loadtxt(theirs.out.split())
    )


@pytest.mark.slow
def test_a_local_cluster_is_the_default(command):
    write(TABLE)
    assert "passed" in command("fit parts -o model.json --ignore s").out


def test_any_model_predicts_a_folder(command, on_dask):
    write(TABLE.assign(s=list("pq" * 300), label=np.arange(600) % 3)[[*"sdcba", "label"]])
    command("fit parts.parquet -o model.json --kernel rbf --scale")
    ours, theirs = on_dask("predict model.json parts"), command("predict model.json parts.parquet")
    assert ours.out == theirs.out
    assert "accuracy" in ours.err


def test_labels_are_merged_and_booleans_are_numbers(command, on_dask):
    write(
        TABLE.assign(s=y > 0, label=["YES " if k == 500 else x for k, x in enumerate(TABLE.label)])
    )
    found = on_dask("fit parts -o model.json --json")
    assert found.classes == ["no", "yes"]
    assert found.problem["features"] == 5
    command("check model.json parts.parquet")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"b": np.where(np.arange(600) == 412, np.nan, 1.5)}, "", "NaN in row 412, column 1 ('b')"),
        ({"label": [*TABLE.label[:-1], None]}, "", "In row 599, counting from 0, column 6"),
        ({"s": np.where(np.arange(600) == 400, -1, 1)}, "--weight s", "In row 400"),
        ({"s": list("pq" * 300)}, "", "Pass --ignore 5, or store numbers"),
        ({"s": ["1", "2"] * 300}, "", "store numbers"),
        ({}, "--kernel rbf", "--kernel rbf does not apply to Parquet files on Dask"),
        ({}, "--solver osqp", "--solver osqp does not apply"),
        ({}, "--cv", "--cv does not apply"),
        ({}, "--nu 0.5", "--nu does not apply"),
        ({}, "--delimiter ,", "--delimiter does not apply"),
    ],
)
def test_faults_are_named_and_no_model_is_written(on_dask, change, options, message):
    write(TABLE.assign(**change))
    assert message in on_dask(f"fit parts -o model.json {options}", 2).err
    assert not os.path.exists("model.json")


def test_files_that_are_absent_damaged_or_unlike(on_dask):
    write(TABLE)
    assert "No Parquet file is here" in on_dask("fit 'nothing-*' -o model.json", 2).err
    assert "would overwrite the data" in on_dask("fit parts -o parts/part-3.parquet", 2).err
    TABLE.drop(columns="b").to_parquet("parts/part-30.parquet")
    assert "part-30.parquet" in on_dask("fit parts -o model.json", 2).err
    with open("parts/part-30.parquet", "wb") as file:
        file.write(b"PAR1 and no more")
    assert "part-30.parquet" in on_dask("fit parts -o model.json", 2).err


def as_spark(table):
    """Save a table with the temporary folder that Spark leaves, and return its path."""
    write(table, "run=7/[a]/set.parquet")
    write(table, "run=7/[a]/set.parquet/_temporary")
    return "run=7/[a]/set.parquet"


def by_pattern_of_folders(table):
    """Save a table beside a staging folder, and return a pattern that matches both."""
    write(table, "out/set.parquet")
    os.remove("out/set.parquet.parquet")
    write(table, "out/_staging")
    return "out/*"


def by_hive_keys(table):
    """Save a table in ``key=value`` folders, and return its path."""
    table.assign(s=(2 * table.s).astype(int)).to_parquet("hive", partition_cols=["s", "label"])
    return "hive"


def with_other_types_and_orders(table):
    """Save a table with one part of other dtypes and column order. Return its path."""
    write(table)
    table[350:351].astype({"s": int}).iloc[:, ::-1].to_parquet("parts/part-9.parquet")
    return "parts"


def with_numbered_columns_and_an_index(table):
    """Save a table with integer column names and an index. Return its path."""
    write(table.set_axis(range(6), axis=1).set_axis(np.arange(600)[::-1] ** 2))
    return "parts"


def in_small_row_groups(table):
    """Save a table as one file with row groups of seven rows, and return its path."""
    table.to_parquet("ONE.PARQUET", row_group_size=7)
    return "ONE.PARQUET"


@pytest.mark.parametrize(
    "save",
    [
        as_spark,
        by_pattern_of_folders,
        by_hive_keys,
        with_other_types_and_orders,
        with_numbered_columns_and_an_index,
        in_small_row_groups,
    ],
)
def test_folders_as_people_save_them(on_dask, save, monkeypatch):
    monkeypatch.setattr("svmopt.readers.parquets._CHUNK_ENTRIES", 1000)
    found = on_dask(f"fit '{save(TABLE)}' -o model.json --standardise --json")
    features = TABLE.iloc[:, :5]
    known = solve(SVM((features - features.mean()) / features.std(ddof=0), y))
    assert found.report["primal_objective"] == pytest.approx(known.objective, rel=1e-9)


def test_unseen_levels_are_notes(command, on_dask):
    write(TABLE.assign(s=list("pq" * 300)))
    write(TABLE.assign(s=list("pr" * 300)), "new")
    command("fit parts.parquet -o model.json")
    assert "note: Not seen in training" in on_dask("predict model.json new").err
