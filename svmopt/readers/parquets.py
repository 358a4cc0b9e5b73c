"""Read Parquet: one file as a grid, and a folder or pattern of files as one Dask frame.

Both take the types of their columns from `_columns`, so that a table means the same either way.
"""

from __future__ import annotations

import glob
import io
import os
import re
from dataclasses import replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import numpy as np

from svmopt.data.cells import plain_number
from svmopt.display.words import listing, shown
from svmopt.readers import limits
from svmopt.readers.errors import DataFileError, naming, reported
from svmopt.readers.grid import Grid, grid_of_frame

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    import pyarrow as pa
    from pyarrow.dataset import ParquetFileFragment
    from pyarrow.parquet import FileMetaData

MAGIC = b"PAR1"
_ENDINGS = ".parquet", ".parq", ".pq"
_CHUNK_ENTRIES = 2**23  # row groups are read together up to this size, which is 64 MB of floats
_BYTES_PER_CELL = 8
# The files of these formats include deleted rows, which only their logs reveal.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(data: bytes) -> Grid:
    """Return the bytes of one Parquet file as a `Grid` of text cells, column names first."""
    with reported("Parquet file", extra="parquet"):
        import pyarrow as pa
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(io.BytesIO(data))
        table = _unpacked(data, file.metadata)
        fields = _columns(file.schema_arrow)
        columns = [table.column(j).cast(field.type) for j, field in fields.items()]
        frame = _to_pandas(pa.Table.from_arrays(columns, schema=pa.schema(fields.values())))
    return typed_grid(frame, _categories(file.schema_arrow))


def typed_grid(frame: pd.DataFrame, categories: set[str]) -> Grid:
    """Return a data frame from Parquet as a `Grid` of text cells.

    The columns named in `categories` are marked as categorical.
    """
    categorical = frozenset(j for j, name in enumerate(frame.columns) if name in categories)
    return replace(grid_of_frame(frame), categorical=categorical)


def _unpacked(data: bytes, metadata: FileMetaData) -> pa.Table:
    """Decode the bytes of a Parquet file, and return its Arrow table.

    Raises DataFileError if the table would pass the limit on rows, cells or bytes.
    """
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow.parquet import ParquetFile

    groups = [metadata.row_group(k) for k in range(metadata.num_row_groups)]
    chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
    cells = sum(chunk.num_values for chunk in chunks)
    limits.enforce(metadata.num_rows, limits.LINES, "lines")
    limits.enforce(cells, limits.CELLS, "cells")
    size = cells * _BYTES_PER_CELL
    stored = sum(chunk.total_uncompressed_size for chunk in chunks)
    limits.enforce(max(size, stored), limits.BYTES, "bytes after unpacking")

    # Repeated text is left in its dictionary until its full size is known.
    text = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    text -= {chunk.path_in_schema for chunk in chunks if "DELTA" in "".join(chunk.encodings)}
    table = ParquetFile(io.BytesIO(data), read_dictionary=list(text)).read()
    for chunk in (chunk for column in table.columns for chunk in column.chunks):
        if pa.types.is_dictionary(chunk.type) and _is_text(chunk.type.value_type):
            size += pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
    limits.enforce(size, limits.BYTES, "bytes after unpacking")
    return table


def _is_text(kind: pa.DataType) -> bool:
    """Return whether an Arrow type is one of the string or binary types."""
    return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def _columns(schema: pa.Schema) -> dict[int, pa.Field]:
    """Return a file's fields by position, with plain types and a named pandas index first.

    An unnamed index is left out.
    """
    import pyarrow as pa

    index = (schema.pandas_metadata or {}).get("index_columns", [])
    fields = {}
    for j, field in sorted(enumerate(schema), key=lambda item: item[1].name not in index):
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if _is_text(kind):
            kind = pa.large_string() if "string" in str(kind) else pa.large_binary()
        elif pa.types.is_decimal(kind):
            kind = pa.float64()
        if not (field.name in index and field.name.startswith("__")):
            fields[j] = pa.field(field.name, kind)
    return fields


def _categories(schema: pa.Schema) -> set[str]:
    """Return the names of the categorical columns in a Parquet file's schema.

    A categorical column of numbers is known only from the metadata that pandas writes.
    """
    import pyarrow as pa

    described = (schema.pandas_metadata or {}).get("columns", [])
    names = {column["field_name"] for column in described if column["pandas_type"] == "categorical"}
    return names | {field.name for field in schema if pa.types.is_dictionary(field.type)}


def _to_pandas(table: pa.Table) -> pd.DataFrame:
    """Convert an Arrow table to a data frame whose dtypes do not depend on its having nulls."""
    import pandas as pd
    import pyarrow as pa

    def nullable(kind: pa.DataType) -> pd.api.extensions.ExtensionDtype | None:
        """Return the nullable pandas dtype for an Arrow type, or None for the default."""
        if pa.types.is_boolean(kind):
            return pd.BooleanDtype()
        return pd.ArrowDtype(kind) if pa.types.is_nested(kind) or kind == pa.int64() else None

    return table.to_pandas(ignore_metadata=True, types_mapper=nullable)


def is_folder_or_pattern(path: str) -> bool:
    """Return whether `path` is a folder, or a glob pattern that is not itself a file's name."""
    return os.path.isdir(path) or (glob.escape(path) != path and not os.path.lexists(path))


def files_of(path: str) -> list[str]:
    """Return the absolute paths of the Parquet files that `path` names, part 2 before part 10."""
    base = _base(path)
    found = []
    for match in [path] if os.path.exists(path) else glob.glob(path, recursive=True):
        inside = glob.glob(os.path.join(glob.escape(match), "**", "*"), recursive=True)
        found += [match, *filter(_is_parquet, inside)]
    # Spark keeps its unfinished work under names that begin with an underscore.
    files = {
        file
        for file in map(os.path.abspath, found)
        if os.path.isfile(file) and not re.search(r"[/\\]_[^=/\\]*([/\\]|$)", file[len(base) :])
    }
    with naming(path):
        if not files:
            raise DataFileError(
                "No Parquet file is here. Name a file, a folder of Parquet files, or a pattern in "
                "quotes, such as 'data/part-*'."
            )
        _refuse_logged_table(files)
    return sorted(files, key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), name))


def _is_parquet(path: str) -> bool:
    """Return whether a path is a file with Parquet's magic bytes or a Parquet extension."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC or path.lower().endswith(_ENDINGS)


def _refuse_logged_table(files: set[str]) -> None:
    """Raise DataFileError if the files belong to a Delta Lake, Hudi or Iceberg table."""
    for folder in {folder for file in files for folder in Path(file).parents}:
        for pattern, name in _LOGS.items():
            if glob.glob(pattern, root_dir=folder):
                raise DataFileError(
                    f"This is a {name} table, whose files may hold deleted rows. Export its "
                    "current version as plain Parquet."
                )


class Folder(NamedTuple):
    """Many Parquet files as one Dask frame, with the names of some of its columns.

    `categories` are the categorical columns. `partition_keys` are those that come from folders
    named ``key=value``.
    """

    frame: dd.DataFrame
    categories: set[str]
    partition_keys: list[str]


def read_folder(path: str) -> Folder:
    """Return the Parquet files of a folder or glob pattern as one Dask frame, in a `Folder`.

    A folder named ``key=value`` below `path` adds a column, after those of the files.
    """
    with reported("set of Parquet files", extra="dask,parquet"):
        import dask
        import dask.dataframe as dd
        import pyarrow as pa
        import pyarrow.dataset as ds

        files = files_of(path)
        stored, categories = _shared_schema(files)
        keys = _partition_keys(files, _base(path), stored.names)
        dataset = ds.dataset(
            files,
            pa.schema([*stored, *keys]),
            partitioning=ds.partitioning(pa.schema(keys), flavor="hive"),
            partition_base_dir=_base(path),
        )
        schema = dataset.schema
        parts = [part for file in dataset.get_fragments() for part in _parts(file, len(schema))]
        if not parts:
            raise DataFileError("The files have no rows. Export the data again.")
        empty = _to_pandas(schema.empty_table())
        with dask.config.set({"dataframe.convert-string": False}):
            frame = dd.from_map(_read, parts, schema=schema, meta=empty, enforce_metadata=False)
        return Folder(frame, categories, [key.name for key in keys])


def _base(path: str) -> str:
    """Return `path` up to its first wildcard."""
    whole = PurePath(os.path.abspath(path))
    is_literal = os.path.exists(path)
    return next(str(p) for p in (whole, *whole.parents) if is_literal or os.path.isdir(p))


def _shared_schema(files: list[str]) -> tuple[pa.Schema, set[str]]:
    """Return the schema that fits every file, and the names of its categorical columns."""
    import pyarrow as pa
    from pyarrow.parquet import read_schema

    schemas = []
    categories = set()
    for file in files:
        with naming(file), reported("file is not Parquet, or"):
            stored = read_schema(file)
            schemas.append(pa.schema(_columns(stored).values()))
            categories |= _categories(stored)
            unshared = set(schemas[-1].names) ^ set(schemas[0].names)
            if unshared:
                raise DataFileError(
                    f"Only one of this file and {shown(os.path.basename(files[0]))} has the "
                    f"columns {listing(sorted(unshared))}. Give every file the same columns."
                )
    return pa.unify_schemas(schemas, promote_options="permissive"), categories


def _partition_keys(files: list[str], base: str, stored: list[str]) -> list[pa.Field]:
    """Return a field for each ``key=value`` folder whose key is no column of the files."""
    import pyarrow as pa

    values: dict[str, set[str]] = {}
    for folder in {folder for file in files for folder in PurePath(file[len(base) :]).parent.parts}:
        key, sign, value = map(unquote, folder.partition("="))
        if sign and key not in stored:
            values.setdefault(key, set()).update({value} - {_NULL_PARTITION})

    def type_of(entries: set[str]) -> pa.DataType:
        """Return the Arrow type that fits all the values of one partition key."""
        if all(re.fullmatch(r"-?(0|[1-9]\d{0,17})", entry) for entry in entries):
            return pa.int64()
        if entries <= {"true", "false"}:
            return pa.bool_()
        are_numbers = all(plain_number(entry) is not None for entry in entries)
        return pa.float64() if are_numbers else pa.large_string()

    return [pa.field(key, type_of(values[key])) for key in sorted(values)]


def _parts(file: ParquetFileFragment, width: int) -> list[ParquetFileFragment]:
    """Split a Parquet file of `width` columns into runs of row groups, each of about 64 MB.

    Empty row groups are skipped.
    """
    groups = [group for group in file.row_groups if group.num_rows]
    starts = np.cumsum([0, *(group.num_rows for group in groups)])[:-1]
    runs = starts * width // _CHUNK_ENTRIES
    ids = np.array([group.id for group in groups])
    return [file.subset(row_group_ids=ids[runs == run].tolist()) for run in np.unique(runs)]


def _read(
    part: ParquetFileFragment, schema: pa.Schema, columns: list[str] | None = None
) -> pd.DataFrame:
    """Read some row groups of one Parquet file into a data frame, as one Dask partition."""
    with naming(part.path), reported("Parquet file"):
        return _to_pandas(part.to_table(schema=schema, columns=columns))
