"""A folder of Parquet files means what one file would."""

import json
import os
import socket
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from cases.tables import (
    fit,
    plane,
    python,
    text,
)

from svmopt.readers import partitions

pytestmark = pytest.mark.usefixtures("empty_folder")


def parquet(path, frame):
    """Write a frame as a Parquet file, creating its folder."""
    pytest.importorskip("pyarrow")
    pytest.importorskip("distributed")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.to_parquet(path, index=False)


def test_the_deleted_rows_of_a_delta_table_are_not_read():
    """Expects the 30 rows of the current version, or a refusal that names Delta Lake."""
    frame = plane(60)
    parquet("parts/part-0.parquet", frame[:30])
    parquet("parts/part-1.parquet", frame[30:])
    types = {"a": "double", "b": "double", "label": "long"}
    fields = [{"name": k, "type": v, "nullable": True, "metadata": {}} for k, v in types.items()]
    table = {
        "id": "00000000-0000-0000-0000-000000000000",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": [],
        "configuration": {},
    }

    def add(name):
        file = {"path": name, "size": Path("parts", name).stat().st_size, "partitionValues": {}}
        return {"add": file | {"modificationTime": 0, "dataChange": True}}

    protocol = {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}
    remove = {"remove": {"path": "part-0.parquet", "deletionTimestamp": 1, "dataChange": True}}
    log = [[protocol, {"metaData": table}, add("part-0.parquet")], [remove, add("part-1.parquet")]]
    Path("parts/_delta_log").mkdir()
    for version, actions in enumerate(log):
        text(f"parts/_delta_log/{version:020}.json", *map(json.dumps, actions))
    result = fit("parts", or_refusal="delta")
    if result:
        assert result["problem"]["rows"] == 30


def test_a_parquet_file_in_a_folder_is_known_by_its_content():
    """Expects all 60 rows, with those of a file that has no ending, as Hive names them."""
    frame = plane(60)
    parquet("parts/part-0.parquet", frame[:30])
    parquet("parts/000001_0", frame[30:])
    assert fit("parts")["problem"]["rows"] == 60


@pytest.mark.parametrize(
    ("key", "is_in_files"), [("dose", False), ("label", True)], ids=["Hive", "Polars"]
)
def test_a_partition_column_keeps_its_type(key, is_in_files):
    """Expects the 60 rows and 3 features of one file. Polars keeps the column in the files too."""
    frame = plane(60).assign(dose=np.resize([0.5, 1.5], 60))
    for value, part in frame.groupby(key):
        parquet(f"parts/{key}={value}/0.parquet", part if is_in_files else part.drop(columns=key))
    result = fit("parts")
    assert (result["problem"]["rows"], result["problem"]["features"]) == (60, 3)
    assert result["classes"] == [0, 1]


def test_a_partition_column_does_not_displace_the_label():
    """Expects the classes 0 and 1 of the files' last column, or a refusal that asks for --label."""
    frame = plane(60).rename(columns={"label": "sold"})
    parquet("parts/year=2020/0.parquet", frame[:30])
    parquet("parts/year=2021/0.parquet", frame[30:])
    result = fit("parts", or_refusal="--label")
    if result:
        assert result["classes"] == [0, 1]


LABELS = ["x", "y", "x", "y", "x", "y"]


SIZES = [1.5, 2.5, 3.5, 5.5, 1.5, 2.0]


def write_parquet(path, **columns):
    """Write the columns, with Arrow's own types, and return the path."""
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pq.write_table(pa.table(columns), path)
    return path


def read_folder(path):
    """Read a folder of Parquet files as classification data, with default options."""
    pytest.importorskip("dask.dataframe")
    return partitions.read(str(path), "classification", None, None, [])


def test_parquet_files_may_store_the_same_text_with_or_without_a_dictionary(tmp_path):
    """Expects the rows of both files, whose Parquet schemas are equal."""
    coded = pytest.importorskip("pyarrow").array(LABELS).dictionary_encode()
    write_parquet(tmp_path / "1.parquet", size=SIZES, label=LABELS)
    write_parquet(tmp_path / "2.parquet", size=SIZES, label=coded)
    assert read_folder(tmp_path).labels.tolist() == 2 * LABELS


def test_a_gap_among_booleans_in_a_folder_is_named(tmp_path):
    """Expects an error that gives row 7, where the gap is."""
    write_parquet(tmp_path / "1.parquet", flag=[True, False] * 3, size=SIZES, label=LABELS)
    write_parquet(tmp_path / "2.parquet", flag=[True, None] + [False] * 4, size=SIZES, label=LABELS)
    with pytest.raises(ValueError, match="row 7"):
        read_folder(tmp_path)


def fit_folder(tmp_path, **environment):
    """Return the run of `svmopt fit` on a small folder."""
    folder = tmp_path / "parts"
    folder.mkdir()
    write_parquet(folder / "1.parquet", size=[1.0, 2, 3, 7, 8, 9], label=list("xxxyyy"))
    return python(
        "-m", "svmopt", "fit", folder, "-o", tmp_path / "model.json", env=os.environ | environment
    )


def test_fit_reads_a_folder_where_dask_is_configured_with_a_scheduler(tmp_path):
    """Expects a model, from that scheduler or from a cluster of the command's own."""
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with distributed.LocalCluster(n_workers=1, dashboard_address="127.0.0.1:0", **options) as own:
        run = fit_folder(tmp_path, DASK_SCHEDULER_ADDRESS=own.scheduler_address)
    assert run.returncode == 0, run.stderr


def test_fit_on_a_folder_does_not_want_the_port_of_the_dashboard(tmp_path):
    """Expects no word of a port, as the command asks for no dashboard."""
    pytest.importorskip("distributed")
    with socket.socket() as holder:
        with suppress(OSError):  # a port that is taken already does as well
            holder.bind(("127.0.0.1", 8787))
            holder.listen()
        run = fit_folder(tmp_path)
    assert run.returncode == 0, run.stderr
    assert "8787" not in run.stdout + run.stderr
